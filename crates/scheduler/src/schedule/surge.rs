//! Whether the rules among a component's own pods leave a node for a rollout's surge.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::demand::{Component, Demand};
use berth_model::observation::{AffinityTerm, PodGroup, PodIdentity};
use berth_model::{ComponentName, Operator, Requirement, Resources};

use super::{Applicant, Layout, Neighbours, Outgoing, Surroundings, Trial};
use crate::capacity::Placeholders;

/// Their values differ from one version of a pod template to the next.
const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];

/// How an old pod bears on those that take over from it. With `matchLabelKeys`, or with another
/// port or other labels, it may not at all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bearing {
    /// The topology keys by which it and a new one keep apart. `None` is a host port.
    apart_by: Vec<Option<String>>,
    /// Whether the new ones' rules about each other count it as one of them.
    pub(super) is_counted: bool,
}

impl Bearing {
    /// `place` is that of the new ones in their demand.
    pub(crate) fn of(old: &PodGroup, new: &Component, place: usize) -> Self {
        if new.pod.is_none() {
            return Self { apart_by: Vec::new(), is_counted: true };
        }
        let selecting = |terms: &[AffinityTerm], pod: PodIdentity<'_>| {
            let selects =
                |it: &&AffinityTerm| it.selector.as_ref().is_some_and(|it| pod.matches(it));
            Vec::from_iter(terms.iter().filter(selects).map(|term| Some(term.topology_key.clone())))
        };
        let (before, after) = (old.pod_rules(), new.pod_rules());
        let mut apart_by = selecting(&after.anti_affinity, old.identity());
        apart_by.extend(after.port_shared_with(before).map(|_| None));
        let is_counted = match keeps_apart(new, place) {
            true => !apart_by.is_empty(),
            false => after.spread.iter().all(|it| {
                old.identity().matches(&it.selector) || !new.identity(None).matches(&it.selector)
            }),
        };
        apart_by.extend(selecting(&before.anti_affinity, new.identity(None)));
        Self { apart_by, is_counted }
    }
}

fn keeps_apart(component: &Component, place: usize) -> bool {
    component.peers.avoid.iter().any(|rule| rule.components.contains(&place))
}

/// Whether its pods would keep apart from those of its next version too.
fn keeps_versions_apart<'a>(component: &'a Component, applicant: Applicant<'a>) -> bool {
    let (rules, own) = (component.pod_rules(), applicant.identity(component));
    let is_revision =
        |it: &Requirement| it.operator == Operator::In && REVISION_LABELS.contains(&&*it.key);
    let spans_versions = |term: &AffinityTerm| {
        term.selects(own.namespace, own, &applicant.lookup)
            && !term.selector.iter().flatten().any(is_revision)
    };
    !rules.host_ports.is_empty() || rules.anti_affinity.iter().any(spans_versions)
}

impl Trial<'_> {
    fn old_pods(&self, index: usize) -> impl Iterator<Item = &Outgoing> {
        self.existing.outgoing.iter().filter(move |pod| pod.successor == Some(index))
    }

    /// How much of its surge could have a node beside its old pods, however much room there were.
    /// The rest stays Pending until they have gone, and so takes nobody's room.
    pub(crate) fn possible_surge(&self, index: usize) -> u32 {
        if !self.has_node_beside_old_pods(index) {
            0
        } else if self.old_pods(index).any(|pod| pod.bearing.is_counted) {
            self.spare_nodes(index)
        } else {
            self.demand.components()[index].surge()
        }
    }

    fn has_node_beside_old_pods(&self, index: usize) -> bool {
        let mut closed = BTreeMap::<_, BTreeSet<_>>::new();
        let (node_set, rules) = (&*self.capacity.node_set, &self.demand.components()[index].rules);
        let neighbours = Neighbours::none(node_set, self.work);
        let domain = |key: Option<&str>, node: usize| {
            key.map_or(u32::try_from(node).ok(), |it| neighbours.domains(it)[node])
        };
        for Outgoing { node, bearing, .. } in self.old_pods(index) {
            for key in bearing.apart_by.iter().map(Option::as_deref) {
                closed.entry(key).or_default().extend(domain(key, *node));
            }
        }
        let is_open = |node| {
            closed.iter().all(|(key, all)| domain(*key, node).is_none_or(|it| !all.contains(&it)))
        };
        let mut nodes = node_set.iter().enumerate();
        closed.is_empty() || nodes.any(|(at, node)| rules.obstacle(node).is_none() && is_open(at))
    }

    /// For how many of its surge its pods' rules about each other leave a node.
    fn spare_nodes(&self, index: usize) -> u32 {
        let (component, applicant) = (&self.demand.components()[index], self.applicant());
        if !keeps_apart(component, index) || component.surge() == 0 {
            return component.surge();
        }
        let weightless: Demand = self.demand.changed(|_, it| {
            (it.requests, it.peers.spread) = (Resources::default(), Vec::new());
            it.pod = None;
        });
        let node_set = &*self.capacity.node_set;
        let free = vec![Resources::default(); self.capacity.free.len()];
        let (neighbours, placeholders) =
            (&Neighbours::none(node_set, self.work), &Placeholders::new());
        let around = Surroundings { free: &free, placeholders, neighbours, applicant };
        let mut layout = Layout::new(around, weightless.components());
        layout.assign_up_to(index, component.replicas + component.surge()).ok();
        layout.assigned(index).saturating_sub(component.replicas)
    }

    /// The components whose rollouts would wait for ever.
    pub(super) fn never_rolling(&self) -> Vec<ComponentName> {
        let is_stuck = |(index, component): &(usize, &Component)| {
            component.must_surge() == Some(true)
                && keeps_versions_apart(component, self.applicant())
                && self.spare_nodes(*index) == 0
        };
        let stuck = self.demand.components().iter().enumerate().filter(is_stuck);
        stuck.map(|(_, component)| component.name.clone()).collect()
    }
}
