//! Checks the ledger's running counts against a count from nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_model::AllocationId;
use berth_model::allocation::AllocationState;

use super::allocation_index::AllocationIndex;
use super::writing::{footprint, manifests_of};
use super::{Ledger, PodTotals};
use crate::capacity::Capacity;
use crate::cluster_entry::ClusterEntry;

impl Ledger {
    /// Every way in which the ledger contradicts itself. It is empty unless Berth has a bug.
    pub fn audit(&self) -> Vec<String> {
        let mut faults = [self.audit_tenants(), self.audit_placements()].concat();
        let mut recount = AllocationIndex::default();
        let mut places = BTreeSet::new();
        for allocation in self.allocations.iter() {
            let (id, state, workload) = (allocation.id, allocation.state, &allocation.workload);
            let mut require = |holds: bool, fault: &str| {
                if !holds {
                    faults.push(format!("allocation {id} is {state}, but {fault}"));
                }
            };
            require(
                state.is_live() == allocation.end_time.is_none(),
                "its end time says otherwise",
            );
            require(state.is_live() || allocation.hold.is_none(), "holds room");
            require(
                state != AllocationState::Reserved || allocation.hold.is_some(),
                "holds no room",
            );
            if state.is_live() {
                let partner = self.partner_of(allocation).map(|partner| partner.id);
                let mut with_same_name = recount
                    .with_same_name(workload)
                    .filter(|a| a.state.is_live() && !workload.is_sibling_of(&a.workload));
                require(with_same_name.all(|other| Some(other.id) == partner), "its name is taken");
                require(self.clusters.contains(&allocation.cluster), "its cluster is gone");
                let place = workload
                    .spread_group
                    .as_ref()
                    .map(|g| (&workload.tenant, g, &allocation.cluster));
                require(place.is_none_or(|place| places.insert(place)), "is not spread");
            }
            recount.insert(Arc::clone(allocation));
        }
        if recount != self.allocations {
            faults.push("the indexes differ from a recount".into());
        }

        let defaults: Vec<_> =
            self.clusters().filter(|cluster| cluster.settings.is_default).collect();
        let wanted = usize::from(self.clusters().any(|cluster| cluster.is_active()));
        if defaults.len() != wanted || !defaults.iter().all(|cluster| cluster.is_active()) {
            faults.push("the default is not exactly one active cluster".into());
        }
        for entry in self.clusters.iter() {
            let fault = self.audit_cluster(entry).err();
            faults.extend(fault.map(|fault| format!("cluster {}: {fault}", entry.cluster.name)));
        }
        faults
    }

    fn audit_cluster(&self, entry: &ClusterEntry) -> Result<(), &'static str> {
        let own = || {
            self.allocations.iter().filter(|allocation| allocation.cluster == entry.cluster.name)
        };
        let counts =
            own().map(|a| footprint(a)).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        if counts != (entry.applications, entry.claimed_storage) {
            return Err("its applications or storage differ from a recount");
        }
        if own().fold(PodTotals::default(), |sum, a| sum + PodTotals::of(a)) != entry.pods {
            return Err("its allocations' pods differ from a recount");
        }
        if !entry.allocations.values().all(|listed| self.is_unchanged(listed)) {
            return Err("it lists an allocation as that no longer is");
        }
        let with_manifests: BTreeSet<_> =
            own().filter_map(|a| manifests_of(a).map(|_| a.id)).collect();
        if !with_manifests.iter().eq(entry.manifests.keys()) {
            return Err("its allocations' manifests differ from a recount");
        }
        let Some(capacity) = entry.observed.as_ref().map(|observed| &observed.capacity) else {
            return Ok(());
        };
        let holders: BTreeSet<AllocationId> =
            own().filter(|a| a.hold.is_some()).map(|a| a.id).collect();
        if !holders.iter().eq(capacity.holds.keys()) {
            return Err("its holds are not those of its allocations");
        }
        let mut recount =
            Capacity::new(Arc::clone(&capacity.node_set), capacity.unrequested.clone());
        recount.placeholders.clone_from(&capacity.placeholders);
        recount.expected.clone_from(&capacity.expected);
        for (id, hold) in &capacity.holds {
            recount.hold(*id, hold.clone());
        }
        capacity.withheld.iter().for_each(|(node, amount)| recount.withhold(*node, amount));
        if recount != *capacity {
            return Err("its free room differs from a recount");
        }
        Ok(())
    }
}
