//! Moves allocations on by what an observation shows of them, and has a cluster's room follow a call.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{Allocation, AllocationState};
use berth_model::observation::{Job, PodGroup};
use berth_model::{AllocationId, ClusterName, Namespace, Timestamp};

use super::Ledger;
use super::ownership::{self, OwnedPod, Ownership};
use super::settle::settle_one;
use super::status::AllocationStatus;
use crate::cluster_entry::{ClusterEntry, ObservedState};
use crate::node_set::NodeSet;

/// A namespace with more groups or allocations than these is not attributed afresh for one call.
const FEW: usize = 200;

/// The state that `status` gives an allocation, unless it changes nothing in it.
pub(super) fn changed_state(
    old: &Allocation,
    status: &AllocationStatus,
    may_return: impl FnOnce() -> bool,
) -> Option<AllocationState> {
    let state = match old.state {
        AllocationState::Reserved if status.has_started => AllocationState::Active,
        AllocationState::Reserved if status.hold.is_none() => AllocationState::Expired,
        AllocationState::Expired if status.has_started && may_return() => AllocationState::Active,
        state => state,
    };
    let AllocationStatus { pods, hold, running, jobs, observed, .. } = status;
    let running = if state == AllocationState::Active { &running[..] } else { &[] };
    let is_changed = (state, *pods, hold, running)
        != (old.state, old.observed_replicas, &old.hold, &old.running)
        || (jobs, observed) != (&old.jobs, &old.observed);
    is_changed.then_some(state)
}

/// Has the cluster settled again once time alone would change `status`.
pub(super) fn note_times(observed: &mut ObservedState, status: &AllocationStatus, grace: Duration) {
    if let Some(hold) = &status.hold {
        observed.resettle_after(hold.expire_time);
    }
    let drift_time = status.observed.differs_since.map(|since| since + grace);
    if let Some(drift_time) = drift_time.filter(|drift_time| observed.time <= *drift_time) {
        observed.resettle_after(drift_time);
    }
}

impl Ledger {
    /// Offers capacity that has just been freed to held replicas that have no node. On a large
    /// cluster it is withheld for them, until the next tick has that settled.
    pub(super) fn assign_freed_capacity(&mut self, name: &ClusterName, now: Timestamp) {
        if self.observed(name).is_some_and(|observed| observed.has_unassigned) {
            self.settle_in_place(name, now);
        }
    }

    /// Also has the next heartbeat notice the pods that go on running.
    pub(super) fn follow_pause(&mut self, name: &ClusterName, now: Timestamp) {
        self.edit_observed(name, |observed| observed.resettle_after(now));
        self.assign_freed_capacity(name, now);
    }

    /// For an allocation that has a new demand or a new hold. A large cluster's others are left to
    /// the next report.
    pub(super) fn follow_change(&mut self, name: &ClusterName, id: AllocationId, now: Timestamp) {
        if self.settle_in_place(name, now) {
            return;
        }
        let Some(entry) = self.clusters.get(name) else { return };
        let Some((observed, allocation)) =
            entry.observed.as_ref().zip(entry.allocations.get(&id).cloned())
        else {
            return;
        };
        let ((pods, jobs), grace) =
            (self.belongings(entry, observed, &allocation), self.config.grace);
        let (status, holding) =
            settle_one(&observed.capacity, &allocation, (&pods, &jobs), observed.time, grace);
        self.set_hold(name, id, holding);
        self.edit_observed(name, |observed| {
            note_times(observed, &status, grace);
            observed.resettle_after(now);
            observed.note_hold_unchecked(id, now);
        });
        self.follow(&allocation, status, now);
    }

    pub(super) fn follow(
        &mut self,
        old: &Arc<Allocation>,
        status: AllocationStatus,
        now: Timestamp,
    ) {
        if let Some(new) = self.followed(old, status, now) {
            self.write_observed(old, new, now);
        }
    }

    /// The allocation as `status` shows it, if that is another than it was.
    pub(super) fn followed(
        &self,
        old: &Allocation,
        mut status: AllocationStatus,
        now: Timestamp,
    ) -> Option<Allocation> {
        status.mark_stale(old, self.clusters.get(&old.cluster)?.is_marked_stale == Some(true));
        let state = changed_state(old, &status, || self.may_return(old))?;
        let AllocationStatus { pods, hold, mut running, jobs, observed, .. } = status;
        running.retain(|_| state == AllocationState::Active);
        let mut new = Allocation {
            observed_replicas: pods,
            hold,
            running,
            jobs,
            observed,
            ..Allocation::clone(old)
        };
        if state == AllocationState::Active {
            (new.state, new.end_time) = (state, None);
            new.message.clear();
            new.end_if_finished(now);
        } else if state != old.state {
            new.end(state, "no pod appeared before the hold ran out".into(), now);
        }
        Some(new)
    }

    /// An allocation's pods and Jobs.
    pub(super) fn belongings<'a>(
        &self,
        entry: &ClusterEntry,
        observed: &'a ObservedState,
        allocation: &Allocation,
    ) -> (Vec<OwnedPod<'a>>, Vec<&'a Job>) {
        let (id, node_set) = (allocation.id, &*observed.capacity.node_set);
        let of = |ownership: &Ownership| {
            (ownership.pods(id, &node_set.observation), ownership.jobs(id, &node_set.observation))
        };
        let Some(scope) = &allocation.workload.pods else { return of(&observed.ownership) };
        let namespace = scope.namespace.as_str();
        let mut jobs =
            node_set.index.jobs_in(namespace).iter().map(|job| &node_set.observation.jobs[*job]);
        let mut neighbours = self.allocations.naming(&scope.namespace, &entry.cluster.name);
        let is_small = node_set.index.groups_in(namespace).len() + jobs.len() <= FEW
            && neighbours.nth(FEW).is_none();
        if !is_small && observed.ownership.knows(allocation) {
            return of(&observed.ownership);
        }
        if node_set.groups_of(scope).next().is_none()
            && !jobs.any(|job| scope.covers(&job.template))
        {
            return of(&observed.ownership);
        }
        let (allocations, found) = self.attribute_namespace(entry, node_set, &scope.namespace);
        of(&Ownership::of(&allocations, &found.pods, &found.jobs))
    }

    /// The allocations that may have pods in one namespace, and which of them has each pod there.
    pub(super) fn attribute_namespace<'a>(
        &self,
        entry: &ClusterEntry,
        node_set: &'a NodeSet,
        namespace: &Namespace,
    ) -> (Vec<Arc<Allocation>>, ownership::Attribution<'a>) {
        let (observation, name) = (&*node_set.observation, namespace.as_str());
        let (groups, jobs) = (node_set.index.groups_in(name), node_set.index.jobs_in(name));
        let templates = jobs.iter().map(|job| &observation.jobs[*job].template);
        let labelled = node_set
            .groups_in(name)
            .map(|(_, group)| group)
            .chain(templates)
            .filter_map(PodGroup::labelled_for);
        let mut ids: Vec<_> =
            self.allocations.naming(namespace, &entry.cluster.name).chain(labelled).collect();
        ids.sort_unstable();
        ids.dedup();
        let allocations: Vec<_> =
            ids.iter().filter_map(|id| entry.allocations.get(id).cloned()).collect();
        let found = ownership::attribute_some(
            observation,
            groups.iter().copied(),
            jobs.iter().copied(),
            &allocations,
        );
        (allocations, found)
    }
}
