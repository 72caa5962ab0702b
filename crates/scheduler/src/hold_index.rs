//! Finds the holds that concern one workload, without a look at all of a cluster's.

use std::collections::BTreeSet;

use berth_model::allocation::Workload;
use berth_model::observation::AffinityTerm;
use berth_model::{AllocationId, Namespace};
use imbl::OrdSet;

/// What may be true of a hold. None is of one that has only replicas and their requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trait {
    /// It has pods that a selector can tell from others, or objects that a quota counts.
    Present,
    /// Its pods have an anti-affinity.
    Repels,
    RepelsUnlabelled,
    HasDaemon,
    HasPorts,
    HasClaims,
}

/// With no namespace, it may concern any. With no id, it marks where a range begins.
type Key = (Trait, Option<Namespace>, Option<AllocationId>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct HoldIndex(OrdSet<Key>);

fn traits(workload: &Workload) -> BTreeSet<(Trait, Option<&str>)> {
    let (mut traits, scope) = (BTreeSet::new(), workload.pods.as_ref());
    let mut note = |holds: bool, what, namespace| traits.extend(holds.then_some((what, namespace)));
    for component in workload.demand.components() {
        let (rules, home) = (component.pod_rules(), component.identity(scope).namespace);
        let is_local = rules.anti_affinity.iter().all(AffinityTerm::is_local);
        note(home.is_some() || component.pod.is_some(), Trait::Present, home);
        note(!rules.anti_affinity.is_empty(), Trait::Repels, home.filter(|_| is_local));
        note(rules.repels_unlabelled(), Trait::RepelsUnlabelled, None);
        note(component.is_daemon, Trait::HasDaemon, None);
        note(!rules.host_ports.is_empty(), Trait::HasPorts, None);
    }
    note(crate::schedule::claims_anything(workload), Trait::HasClaims, None);
    note(scope.is_some(), Trait::Present, scope.map(|scope| scope.namespace.as_str()));
    for namespace in workload.demand.brought.iter().flat_map(|brought| brought.counts.keys()) {
        note(!namespace.is_empty(), Trait::Present, Some(namespace));
    }
    traits
}

fn keys(id: AllocationId, workload: &Workload) -> impl Iterator<Item = Key> {
    let key = move |(what, namespace): (_, Option<&str>)| {
        (what, namespace.map(Namespace::trusted), Some(id))
    };
    traits(workload).into_iter().map(key)
}

impl HoldIndex {
    pub(crate) fn insert(&mut self, id: AllocationId, workload: &Workload) {
        self.0.extend(keys(id, workload));
    }

    pub(crate) fn remove(&mut self, id: AllocationId, workload: &Workload) {
        keys(id, workload).for_each(|key| drop(self.0.remove(&key)));
    }

    /// A hold comes once for each of its namespaces.
    pub(crate) fn all(&self, what: Trait) -> impl Iterator<Item = AllocationId> {
        let from = self.0.range((what, None, None)..);
        from.take_while(move |key| key.0 == what).filter_map(|key| key.2)
    }

    /// With `None`, those that may concern any namespace.
    pub(crate) fn within(
        &self,
        what: Trait,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = AllocationId> + use<'_> {
        let namespace = namespace.map(Namespace::trusted);
        let from = self.0.range((what, namespace.clone(), None)..);
        from.take_while(move |key| key.0 == what && key.1 == namespace).filter_map(|key| key.2)
    }
}
