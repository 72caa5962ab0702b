//! One settlement of a cluster: cut loose from the ledger, run, and merged back into it.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::cluster::NodeTemplate;
use berth_model::observation::{Observation, ObservationChanges, ReportVersion};
use berth_model::{AllocationId, ClusterName, Timestamp};
use imbl::ordmap::DiffItem;

use super::Ledger;
use super::backlog::{Backlog, ROWS_AT_ONCE, rows_of};
use super::follow::{changed_state, note_times};
use super::relocation::is_open;
use super::reports::Sighting;
use super::settle::{settle, settle_one};
use super::status::AllocationStatus;
use crate::capacity::{Capacity, Held};
use crate::cluster_entry::{Allocations, ObservedState};
use crate::node_set::NodeSet;

/// The steps of settling one allocation, and one node, pod or other object.
const STEPS_AN_ALLOCATION: u64 = 100;
const STEPS_AN_OBJECT: u64 = 20;
/// With more allocations changed than these, a merge is no small step.
const MOST_MERGED: usize = 4 * ROWS_AT_ONCE;

/// All that is needed to work out a cluster's free capacity. It borrows nothing.
pub struct Settlement {
    pub(super) cluster: ClusterName,
    pub(super) serial: u64,
    observation: Arc<Observation>,
    changes: Vec<Arc<ObservationChanges>>,
    version: ReportVersion,
    time: Timestamp,
    templates: Vec<NodeTemplate>,
    allocations: Allocations,
    replicas: u64,
    is_stale: bool,
    grace: Duration,
}

/// Its result.
pub struct Settled {
    pub(super) cluster: ClusterName,
    pub(super) serial: u64,
    templates: Vec<NodeTemplate>,
    allocations: Allocations,
    /// `None` if the changes did not suit the observation. After a merge, the state that it replaced.
    observed: Option<ObservedState>,
    /// The allocations that may have changed, but for those in the backlog.
    statuses: Vec<(Arc<Allocation>, AllocationStatus)>,
    /// Whether the merge has left a replica on a node that it cannot have.
    pub(super) has_displaced: bool,
}

impl Settled {
    pub(super) fn observation(&self) -> Option<&Arc<Observation>> {
        Some(self.observed.as_ref()?.capacity.observation())
    }
}

impl Settlement {
    /// About how many steps it takes, unless that is more than `limit`.
    pub fn steps_up_to(&self, limit: u64) -> Option<u64> {
        let Observation { nodes, pod_groups, jobs, objects, .. } = &*self.observation;
        let edits =
            self.changes.iter().map(|it| it.nodes.len() + it.pod_groups.len() + it.jobs.len());
        let listed = nodes.len() + jobs.len() + objects.count() + edits.sum::<usize>();
        let to_come: u64 = self.templates.iter().map(|it| u64::from(it.max_nodes)).sum();
        let steps = STEPS_AN_ALLOCATION * (1 + self.allocations.len() as u64)
            + STEPS_AN_OBJECT * (listed as u64 + to_come + self.replicas);
        let add = |steps: u64, pods: usize| {
            Some(steps + STEPS_AN_OBJECT * pods as u64).filter(|it| *it <= limit)
        };
        let added = self.changes.iter().flat_map(|changes| changes.added_groups());
        pod_groups
            .iter()
            .chain(added)
            .map(|group| 1 + group.pods.len())
            .try_fold(add(steps, 0)?, add)
    }

    pub fn run(self) -> Settled {
        let Self {
            cluster, serial, version, time, templates, allocations, is_stale, grace, ..
        } = self;
        let mut changes = self.changes.iter();
        let observation =
            changes.try_fold(self.observation, |it, changes| it.changed(changes).map(Arc::new));
        let (observed, statuses, has_displaced) = (None, Vec::new(), false);
        let mut settled =
            Settled { cluster, serial, templates, allocations, observed, statuses, has_displaced };
        let Some(observation) = observation else { return settled };

        let all: Vec<_> = settled.allocations.values().cloned().collect();
        let outcome =
            settle(&Arc::new(NodeSet::new(observation, &settled.templates)), &all, time, grace);
        let observed = settled.observed.insert(ObservedState {
            version,
            time,
            capacity: outcome.capacity,
            ownership: Arc::new(outcome.ownership),
            due: None,
            has_unassigned: outcome.has_unassigned,
            backlog: Backlog::default(),
            settlement: serial,
        });
        let mut rows = 0;
        for (allocation, mut status) in all.into_iter().zip(outcome.statuses) {
            note_times(observed, &status, grace);
            status.mark_stale(&allocation, is_stale);
            let is_changed =
                |may_return| changed_state(&allocation, &status, || may_return).is_some();
            if !is_changed(false) {
                // Only the ledger knows whether an expired one may come back.
                settled.statuses.extend(is_changed(true).then_some((allocation, status)));
            } else if rows < ROWS_AT_ONCE {
                rows += rows_of(&allocation);
                settled.statuses.push((allocation, status));
            } else {
                observed.backlog.defer(allocation, status, &mut observed.capacity);
            }
        }
        settled
    }
}

/// Whether one of an allocation's replicas is held on a node that has gone, closed or been filled.
fn is_displaced(capacity: &Capacity, allocation: &Allocation) -> bool {
    let mut held = capacity.holds.get(&allocation.id).into_iter().flat_map(|holding| &holding.held);
    held.any(|Held { component, node, .. }| {
        let component = &allocation.demand().components()[*component];
        let is_kept =
            |node: usize| is_open(&capacity.node_set[node], &capacity.free[node], component);
        !component.is_daemon && !node.is_some_and(is_kept)
    })
}

impl Ledger {
    /// Of the cluster as `sighting` shows it or, given none, as it was last settled.
    pub(super) fn settlement(
        &mut self,
        name: &ClusterName,
        sighting: Option<&Sighting>,
    ) -> Option<Settlement> {
        self.settlement_serial += 1;
        let entry = self.clusters.get(name)?;
        let observed = entry.observed.as_ref();
        let whole = sighting
            .and_then(|it| it.whole.as_ref())
            .or(observed.map(|it| it.capacity.observation()));
        let (version, time) =
            sighting.map(|it| (it.version, it.time)).or(observed.map(|it| (it.version, it.time)))?;
        Some(Settlement {
            cluster: name.clone(),
            serial: self.settlement_serial,
            observation: Arc::clone(whole?),
            changes: sighting.map(|it| it.changes.clone()).unwrap_or_default(),
            version,
            time,
            templates: entry.cluster.settings.node_templates.clone(),
            allocations: entry.allocations.clone(),
            replicas: entry.pods.declared.unsigned_abs(),
            is_stale: entry.is_marked_stale == Some(true),
            grace: self.config.grace,
        })
    }

    /// On a snapshot, settles a cluster as if it had been observed otherwise, within the allowance.
    pub(super) fn suppose_observed(
        &mut self,
        name: &ClusterName,
        seen: Observation,
        now: Timestamp,
    ) {
        let Some(mut settlement) = self.settlement(name, None) else { return };
        settlement.observation = Arc::new(seen);
        self.effort.spend(settlement.steps_up_to(u64::MAX).unwrap_or(u64::MAX));
        if !self.effort.has_run_out() {
            self.take_in(&mut settlement.run(), true, now);
        }
    }

    /// Replaces the cluster's capacity, with the holds that calls have made meanwhile. Unless it
    /// `insists`, it changes nothing and returns false if one of those has lost its node.
    pub(super) fn take_in(&mut self, settled: &mut Settled, insists: bool, now: Timestamp) -> bool {
        let (name, grace) = (&settled.cluster.clone(), self.config.grace);
        let Some((entry, observed)) = self.clusters.get(name).zip(settled.observed.as_mut()) else {
            return false;
        };
        let changed = settled.allocations.diff(&entry.allocations).map(|change| match change {
            DiffItem::Add(id, _)
            | DiffItem::Remove(id, _)
            | DiffItem::Update { new: (id, _), .. } => *id,
        });
        let changed: Vec<AllocationId> = changed.collect();
        if entry.cluster.settings.node_templates != settled.templates
            || (changed.len() > MOST_MERGED && !insists)
        {
            return false;
        }

        let mut reviewed = Vec::new();
        for id in changed {
            let holding = entry.allocations.get(&id).and_then(|allocation| {
                let (pods, jobs) = self.belongings(entry, observed, allocation);
                let (status, holding) = settle_one(
                    &observed.capacity,
                    allocation,
                    (&pods, &jobs),
                    observed.time,
                    grace,
                );
                reviewed.push((Arc::clone(allocation), status));
                holding
            });
            observed.capacity.replace(id, holding, observed.has_unassigned);
        }
        settled.has_displaced = reviewed.iter().any(|(it, _)| is_displaced(&observed.capacity, it));
        if settled.has_displaced && !insists {
            return false;
        }
        for (allocation, status) in &reviewed {
            note_times(observed, status, grace);
            observed.note_hold_unchecked(allocation.id, now);
        }

        if !observed.backlog.is_empty() {
            self.behind.insert(name.clone());
        }
        let (new, old) = (settled.observed.take(), self.observed(name).cloned());
        let mut statuses = std::mem::take(&mut settled.statuses);
        statuses.retain(|(allocation, _)| self.is_unchanged(allocation));
        // The new state has their holds as they are to be.
        self.set_observed(name, None);
        for (allocation, status) in statuses.into_iter().chain(reviewed) {
            self.follow(&allocation, status, now);
        }
        self.set_observed(name, new);
        settled.observed = old;
        true
    }
}
