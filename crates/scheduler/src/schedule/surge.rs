//! How many pods beyond its replicas a component's own rules leave a node for.

use berth_model::Resources;
use berth_model::demand::{Component, Demand};
use berth_model::observation::AffinityTerm;
use berth_model::{ComponentName, Operator, Requirement};

use super::{Applicant, Layout, Neighbours, Surroundings, Trial};
use crate::capacity::Placeholders;

/// Their values differ from one version of a pod template to the next.
const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];

fn is_of_one_revision(selector: &[Requirement]) -> bool {
    selector.iter().any(|it| it.operator == Operator::In && REVISION_LABELS.contains(&&*it.key))
}

/// Whether a component's rules about its own pods count those of its last version too. With
/// `matchLabelKeys` they need not.
pub(super) fn minds_old_pods<'a>(component: &'a Component, applicant: Applicant<'a>) -> bool {
    let (rules, own) = (component.pod_rules(), applicant.identity(component));
    let is_about_own = |term: &&AffinityTerm| term.selects(own.namespace, own, &applicant.lookup);
    let terms = rules.anti_affinity.iter().filter(is_about_own).flat_map(|term| &term.selector);
    let mut selectors: Vec<_> = terms.collect();
    if selectors.is_empty() {
        selectors.extend(rules.spread.iter().map(|constraint| &constraint.selector));
    }
    selectors.is_empty()
        || !rules.host_ports.is_empty()
        || !selectors.into_iter().all(|selector| is_of_one_revision(selector))
}

impl Trial<'_> {
    /// How much of its surge could have a node, however much room there were. The rest stays
    /// Pending until old pods have gone, and so takes nobody's room.
    pub(crate) fn possible_surge(&self, index: usize) -> u32 {
        let (component, applicant) = (&self.demand.components()[index], self.applicant());
        let keeps_apart = component.peers.avoid.iter().any(|it| it.components.contains(&index));
        if !keeps_apart || component.surge() == 0 || !minds_old_pods(component, applicant) {
            return component.surge();
        }
        let weightless: Demand = self.demand.changed(|_, it| {
            (it.requests, it.peers.spread) = (Resources::default(), Vec::new());
            it.pod = None;
        });
        let node_set = &*self.capacity.node_set;
        let free = vec![Resources::default(); self.capacity.free.len()];
        let (neighbours, placeholders) = (&Neighbours::none(node_set), &Placeholders::new());
        let around = Surroundings { free: &free, placeholders, neighbours, applicant };
        let mut layout = Layout::new(around, weightless.components());
        layout.assign_up_to(index, component.replicas + component.surge()).ok();
        layout.assigned(index).saturating_sub(component.replicas)
    }

    /// The components whose rollouts would wait for ever.
    pub(super) fn never_rolling(&self) -> Vec<ComponentName> {
        let is_stuck = |(index, component): &(usize, &Component)| {
            component.must_surge() == Some(true) && self.possible_surge(*index) == 0
        };
        let stuck = self.demand.components().iter().enumerate().filter(is_stuck);
        stuck.map(|(_, component)| component.name.clone()).collect()
    }
}
