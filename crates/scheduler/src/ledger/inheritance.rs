//! What an allocation's next demand keeps of its last one.

use berth_model::demand::{Demand, PeerRules};

/// `new`, in which a component that is not from manifests keeps what only they can say of its
/// predecessor of that name in `old`. Otherwise scaling by number would forget an anti-affinity.
/// One that is from manifests keeps what only a dry run can say.
pub(super) fn with_rules_of(old: &Demand, new: &Demand) -> Demand {
    let (before, after) = (old.components(), new.components());
    let place = |from: &usize| after.iter().position(|c| c.name == before[*from].name);
    let mut demand = new.changed(|_, component| {
        let Some(namesake) = before.iter().find(|old| old.name == component.name) else {
            old.common_sidecars().inspect(|sidecars| component.expect_sidecars(sidecars));
            return;
        };
        if component.template.is_some() || !component.peers.is_empty() {
            if component.verified().is_none() {
                component.admit_like(namesake);
            }
            return;
        }
        // A client that reads, changes and writes sends back even a default storage.
        if component.storage == namesake.storage {
            component.has_volumes = namesake.has_volumes;
        }
        (component.template, component.runs) = (namesake.template, namesake.runs);
        component.pod.clone_from(&namesake.pod);
        if component.requests != namesake.requests {
            component.outdate_verification();
        }
        component.pod_labels = namesake.pod_labels.clone();
        component.rules.affinity.clone_from(&namesake.rules.affinity);
        component.peers = namesake.peers.clone();
        let PeerRules { avoid, spread } = &mut component.peers;
        let avoided = avoid.iter_mut().map(|rule| &mut rule.components);
        for named in avoided.chain(spread.iter_mut().map(|rule| &mut rule.components)) {
            *named = named.iter().filter_map(place).collect();
        }
    });
    demand.brought = demand.brought.or_else(|| old.brought.clone());
    demand
}
