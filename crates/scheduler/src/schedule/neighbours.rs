//! The pods that a cluster has or has promised room to, as other pods' rules see them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use berth_model::allocation::Workload;
use berth_model::objects::Lookup;
use berth_model::observation::{PodGroup, PodIdentity, PodRules};
use berth_model::{AllocationId, Operator, Requirement};

use crate::capacity::Held;
use crate::node_set::{Domains, NodeSet};
use crate::work::{self, LOOKUP, Work};

/// The steps of adding one.
const ADDING: usize = 30;
/// Among no more than these, asking each is quicker than an index.
const FEW: usize = 32;

/// Kubernetes counts them differently for each kind of rule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Staying,
    Terminating,
    /// A DaemonSet's pod on a node that is still to come.
    WithNode,
}

/// Pods that are alike.
pub(super) struct Neighbour<'a> {
    pub(super) pod: PodIdentity<'a>,
    pub(super) rules: &'a PodRules,
    /// The allocation whose replicas they are, where it is the one being judged that matters.
    owner: Option<AllocationId>,
    /// Each node, with how many it has.
    pub(super) nodes: Vec<(usize, u32, Presence)>,
}

/// The first so many neighbours, by their value of one label.
#[derive(Default)]
struct ByValue {
    /// By a digest of the value. Two that share one only make a list longer.
    places: HashMap<u64, Vec<usize>>,
    count: usize,
}

/// The indexes hold places in `all`.
pub(crate) struct Neighbours<'a> {
    pub(super) node_set: &'a NodeSet,
    pub(super) work: &'a Work,
    /// Whether it takes every pod. Pods with no rules of their own need only those with an anti-affinity.
    is_whole: bool,
    all: Vec<Neighbour<'a>>,
    /// Those under `None` may be in any.
    by_namespace: HashMap<Option<&'a str>, Vec<usize>>,
    /// For the keys that selectors have asked about.
    by_label: RefCell<HashMap<String, ByValue>>,
    /// Those with an anti-affinity, by a label that each of its terms insists on, if it does.
    repelling: HashMap<Option<(&'a str, &'a str)>, Vec<usize>>,
    with_ports: Vec<usize>,
    of_holds: HashMap<(AllocationId, usize), usize>,
    domains: RefCell<HashMap<String, Domains>>,
}

/// The conditions that only some values of a label meet.
fn insistent(selector: &[Requirement]) -> impl Iterator<Item = &Requirement> {
    selector.iter().filter(|rule| rule.operator == Operator::In)
}

impl<'a> Neighbours<'a> {
    pub(crate) fn none(node_set: &'a NodeSet, work: &'a Work) -> Self {
        Self {
            node_set,
            work,
            is_whole: false,
            all: Vec::new(),
            by_namespace: HashMap::new(),
            by_label: RefCell::default(),
            repelling: HashMap::new(),
            with_ports: Vec::new(),
            of_holds: HashMap::new(),
            domains: RefCell::default(),
        }
    }

    /// The pods that have a node, of the `groups` at these places in the observation.
    pub(crate) fn of_pods(
        node_set: &'a NodeSet,
        work: &'a Work,
        is_whole: bool,
        groups: &[usize],
        owner: impl Fn(usize) -> Option<AllocationId>,
    ) -> Self {
        let mut neighbours = Self { is_whole, ..Self::none(node_set, work) };
        work.spend(ADDING * groups.len());
        for &place in groups {
            let group = &node_set.observation.pod_groups[place];
            if !work.spend(group.pods.len()) {
                break;
            }
            let presence = |is_terminating| {
                if is_terminating { Presence::Terminating } else { Presence::Staying }
            };
            let bound =
                group.pods.iter().filter_map(|pod| Some((pod.node?, 1, presence(pod.terminating))));
            neighbours.add(group.identity(), group.pod_rules(), || (owner(place), bound.collect()));
        }
        for kind in &node_set.templates {
            for (namespace, daemon) in node_set.daemons_of(kind) {
                let (namespace, rules) = (Some(namespace), &daemon.pod_rules);
                let pod = PodIdentity { namespace, labels: &daemon.labels, selected_by: None };
                neighbours.expect_daemon(pod, rules, kind.to_come.clone());
            }
        }
        neighbours
    }

    /// Adds a DaemonSet's pods on nodes that are still to come.
    pub(super) fn expect_daemon(
        &mut self,
        pod: PodIdentity<'a>,
        rules: &'a PodRules,
        nodes: impl Iterator<Item = usize>,
    ) {
        let nodes = nodes.map(|node| (node, 1, Presence::WithNode));
        self.add(pod, rules, || (None, nodes.collect()));
    }

    /// Adds pods that wait for the scheduler, on the nodes that they are expected to get.
    pub(crate) fn expect(
        &mut self,
        group: &'a PodGroup,
        nodes: impl Iterator<Item = usize>,
        owner: Option<AllocationId>,
    ) {
        let mut nodes = nodes.map(|node| (node, 1, Presence::Staying)).peekable();
        if nodes.peek().is_some() {
            self.add(group.identity(), group.pod_rules(), || (owner, nodes.collect()));
        }
    }

    /// Whether [`Self::set_hold`] would keep anything of a workload's.
    pub(crate) fn care_for(&self, workload: &Workload) -> bool {
        self.is_whole
            || workload
                .demand
                .components()
                .iter()
                .any(|it| !it.pod_rules().anti_affinity.is_empty())
    }

    /// Adds an allocation's waiting replicas, or moves them.
    pub(crate) fn set_hold(&mut self, id: AllocationId, workload: &'a Workload, held: &[Held]) {
        for held in held.chunk_by(|one, next| one.component == next.component) {
            let component = &workload.demand.components()[held[0].component];
            let (pod, rules) = (component.identity(workload.pods.as_ref()), component.pod_rules());
            let nodes = held.iter().filter_map(|it| Some((it.node?, it.pods, Presence::Staying)));
            let key = (id, held[0].component);
            self.work.spend(ADDING + held.len());
            if let Some(place) = self.of_holds.get(&key) {
                self.all[*place].nodes = nodes.collect();
            } else if let Some(place) = self.add(pod, rules, || (Some(id), nodes.collect())) {
                self.of_holds.insert(key, place);
            }
        }
    }

    /// `details` gives its owner and its nodes.
    fn add(
        &mut self,
        pod: PodIdentity<'a>,
        rules: &'a PodRules,
        details: impl FnOnce() -> (Option<AllocationId>, Vec<(usize, u32, Presence)>),
    ) -> Option<usize> {
        if rules.anti_affinity.is_empty() && !self.is_whole {
            return None;
        }
        let place = self.all.len();
        for selector in rules.anti_affinity.iter().filter_map(|term| term.selector.as_ref()) {
            let labels = match insistent(selector).next() {
                Some(rule) => {
                    rule.values.iter().map(|value| Some((&*rule.key, &**value))).collect()
                }
                None => vec![None],
            };
            labels
                .into_iter()
                .for_each(|label| self.repelling.entry(label).or_default().push(place));
        }
        self.with_ports.extend((!rules.host_ports.is_empty()).then_some(place));
        self.by_namespace.entry(pod.namespace).or_default().push(place);
        let (owner, nodes) = details();
        self.all.push(Neighbour { pod, rules, owner, nodes });
        Some(place)
    }

    /// Each comes once, and is paid for with the steps that `cost` gives.
    fn among(
        &self,
        mut places: Vec<usize>,
        except: Option<AllocationId>,
        cost: impl Fn(&Neighbour<'_>) -> usize,
    ) -> impl Iterator<Item = &Neighbour<'a>> {
        places.sort_unstable();
        places.dedup();
        let all = places.into_iter().map(|place| &self.all[place]);
        let paid = all.take_while(move |it| self.work.spend(cost(it)));
        paid.filter(move |it| except.is_none() || it.owner != except)
    }

    /// Those that have one of the values which `rule` lists.
    fn labelled(&self, rule: &Requirement) -> Vec<usize> {
        let mut by_label = self.by_label.borrow_mut();
        let ByValue { places, count } = by_label.entry(rule.key.clone()).or_default();
        let key = places.hasher().clone();
        if self.work.spend(2 * LOOKUP * (self.all.len() - *count)) {
            for (place, it) in self.all.iter().enumerate().skip(*count) {
                it.pod
                    .label(&rule.key)
                    .into_iter()
                    .for_each(|value| places.entry(key.hash_one(value)).or_default().push(place));
            }
            *count = self.all.len();
        }
        let found: Vec<_> = rule
            .values
            .iter()
            .filter_map(|value| places.get(&key.hash_one(&**value)))
            .flatten()
            .copied()
            .collect();
        self.work.spend(rule.values.len() + found.len() / 8);
        found
    }

    /// All that may be in `namespace` and match `selector`, and some others, but for one allocation's own.
    pub(super) fn within(
        &self,
        namespace: Option<&'a str>,
        selector: &[Requirement],
        except: Option<AllocationId>,
    ) -> impl Iterator<Item = &Neighbour<'a>> + use<'_, 'a> {
        let listed = |key| self.by_namespace.get(&key).map_or(&[][..], Vec::as_slice);
        let near = namespace.map(|_| [listed(namespace), listed(None)]);
        let count = near.map_or(self.all.len(), |[own, any]| own.len() + any.len());
        let labelled =
            insistent(selector).take_while(|_| count > FEW).map(|rule| self.labelled(rule));
        let places = match (labelled.min_by_key(Vec::len), near) {
            (Some(labelled), _) if labelled.len() < count => labelled,
            _ if !self.work.spend(count) => Vec::new(),
            (_, Some(near)) => near.concat(),
            (_, None) => (0..count).collect(),
        };
        let cost = 1 + selector.iter().map(|rule| LOOKUP + rule.values.len()).sum::<usize>();
        self.among(places, except, move |_| cost)
    }

    pub(super) fn with_ports(
        &self,
        except: Option<AllocationId>,
    ) -> impl Iterator<Item = &Neighbour<'a>> {
        self.among(self.with_ports.clone(), except, |it| 1 + it.rules.host_ports.len())
    }

    /// Those whose anti-affinity selects `pod`, each with the topology key of a term that does.
    pub(super) fn repelling(
        &self,
        pod: PodIdentity<'a>,
        except: Option<AllocationId>,
        lookup: Lookup<'a>,
    ) -> impl Iterator<Item = (&'a str, &Neighbour<'a>)> {
        let labels =
            pod.all_labels().map(Some).chain([None]).take_while(|_| !self.repelling.is_empty());
        let places =
            labels.filter_map(|label| self.repelling.get(&label)).flatten().copied().collect();
        self.among(places, except, |it| work::of_pod_rules(it.rules)).flat_map(move |other| {
            let terms = other.rules.anti_affinity.iter();
            let terms = terms.filter(move |term| term.selects(other.pod.namespace, pod, &lookup));
            terms.map(move |term| (term.topology_key.as_str(), other))
        })
    }

    pub(crate) fn repel(&self, pod: PodIdentity<'a>, lookup: Lookup<'a>) -> bool {
        !self.repelling.is_empty() && self.repelling(pod, None, lookup).next().is_some()
    }

    pub(super) fn domains(&self, key: &str) -> Domains {
        let read = || self.node_set.domains(key, || self.work.spend(LOOKUP * self.node_set.len()));
        Arc::clone(self.domains.borrow_mut().entry(key.into()).or_insert_with(read))
    }
}
