//! Writes an allocation, and keeps in step every count and record that depends on it.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::{AllocationId, ClusterName};

use super::{Ledger, PodTotals, backlog};
use crate::cluster_entry::ClusterEntry;

/// What an allocation adds to its cluster's applications and claimed storage.
pub(super) fn footprint(allocation: &Allocation) -> (u32, i128) {
    if !allocation.state.is_live() {
        return (0, 0);
    }
    let is_running = allocation.state != AllocationState::Paused;
    (is_running.into(), allocation.workload.demand.storage().0.into())
}

pub(super) fn manifests_of(allocation: &Allocation) -> Option<&Arc<Workload>> {
    Some(&allocation.workload)
        .filter(|it| allocation.state.is_live() && it.demand.brought.is_some())
}

impl Ledger {
    pub(super) fn edit_allocation(
        &mut self,
        old: &Allocation,
        change: impl FnOnce(&mut Allocation),
    ) -> Arc<Allocation> {
        let mut new = old.clone();
        change(&mut new);
        let has_changed = new != *old;
        let new = Arc::new(new);
        if has_changed {
            self.write(Arc::clone(&new));
        }
        new
    }

    pub(super) fn write(&mut self, new: Arc<Allocation>) {
        self.rows_written += backlog::rows_of(&new);
        self.set(|ledger| &mut ledger.changes.allocations, new.id, Some(Arc::clone(&new)));
        if self.unsaved.contains_key(&new.id) {
            self.set(|ledger| &mut ledger.unsaved, new.id, None);
        }
        self.enter(Arc::clone(&new));
        self.follow_allocation(&new);
    }

    pub(super) fn enter(&mut self, new: Arc<Allocation>) {
        if new.hold.is_none()
            && self.observed(&new.cluster).is_some_and(|it| it.capacity.holds.contains_key(&new.id))
        {
            self.set_hold(&new.cluster, new.id, None);
        }
        self.set_allocation(&new.cluster, new.id, Some(Arc::clone(&new)));
    }

    /// Replaces an allocation in memory or, given `None`, drops it, and keeps its cluster's counts
    /// in step.
    pub(super) fn set_allocation(
        &mut self,
        cluster: &ClusterName,
        id: AllocationId,
        new: Option<Arc<Allocation>>,
    ) {
        let old = self.swap_allocation(id, new.clone());
        let (old_applications, old_storage) = old.as_deref().map(footprint).unwrap_or_default();
        let (new_applications, new_storage) = new.as_deref().map(footprint).unwrap_or_default();
        let totals =
            |it: &Option<Arc<Allocation>>| it.as_deref().map(PodTotals::of).unwrap_or_default();
        let more_pods = totals(&new) - totals(&old);
        self.undo.record(move |ledger| drop(ledger.swap_allocation(id, old)));

        let put = move |entry: &mut ClusterEntry,
                        (listed, manifests, applications, storage, pods)| {
            let was_listed = match listed {
                Some(allocation) => entry.allocations.insert(id, allocation),
                None => entry.allocations.remove(&id),
            };
            let had = match manifests {
                Some(workload) => entry.manifests.insert(id, workload),
                None if entry.manifests.contains_key(&id) => entry.manifests.remove(&id),
                None => None,
            };
            let old = (was_listed, had, entry.applications, entry.claimed_storage, entry.pods);
            (entry.applications, entry.claimed_storage, entry.pods) = (applications, storage, pods);
            old
        };
        let change = |entry: &mut ClusterEntry| {
            let manifests = new.as_deref().and_then(manifests_of).cloned();
            // An ended allocation may be from an earlier cluster of the same name.
            let listed = new.filter(|new| {
                new.state.is_live()
                    || new.create_time >= entry.cluster.create_time
                    || entry.allocations.contains_key(&id)
            });
            let applications = entry.applications + new_applications - old_applications;
            let storage = entry.claimed_storage + new_storage - old_storage;
            put(entry, (listed, manifests, applications, storage, entry.pods + more_pods))
        };
        self.edit_entry(cluster, change, move |entry, old| _ = put(entry, old));
    }
}
