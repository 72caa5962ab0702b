//! Stores what observations change in an allocation a little later, so that a rollout costs few writes.
//!
//! Only what a new leader can work out again from its first observation waits here. That includes
//! where a hold's replicas are, so long as nothing that is stored rests on it: a commit with any of a
//! cluster's allocations has all of that cluster's holds as they are.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{Allocation, Running};
use berth_model::{AllocationId, ClusterName, Timestamp};

use super::inbox::Inbox;
use super::{Ledger, ROWS_AT_ONCE};
use crate::cluster_entry::ClusterEntry;

/// With the prober's second and the tick's, it keeps stored figures less than 10 s old.
const DELAY: Duration = Duration::from_secs(5);
/// Bounds a tick after a large cluster, or the probers, have gone silent.
const MARKS_A_TICK: usize = 4 * ROWS_AT_ONCE;

/// An allocation that differs from its stored form.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Unsaved {
    due: Timestamp,
    stored: Arc<Allocation>,
}

/// Whether a new leader, or a caller, cannot do with the `stored` form for a few seconds.
/// A pod that is lost meanwhile must be held until `grace_end`.
fn is_urgent(stored: &Allocation, new: &Allocation, grace_end: Timestamp) -> bool {
    let is_covered =
        stored.hold.as_ref().is_some_and(|it| !it.is_grace && it.expire_time >= grace_end);
    let running = |it: &Allocation| it.running.iter().map(Running::count).sum::<u32>();
    let (before, after) = (stored.observed_replicas, new.observed_replicas);
    (stored.state, &stored.jobs) != (new.state, &new.jobs)
        || stored.observed.is_drifted != new.observed.is_drifted
        || (stored.hold.is_some() && new.hold.is_none())
        // A new leader must know of the pod, to hold its room if it is gone by then.
        || (running(new) > running(stored) && !is_covered)
        // Callers wait for the first pod, for all of them, and for the last to go.
        || (before != after && (before == 0 || after == 0 || after == new.demand().replicas()))
}

impl Ledger {
    /// To be called every second: notices silent clusters, has those settled that withhold room, and
    /// writes what has waited long enough.
    pub fn tick(&mut self, now: Timestamp) {
        let (since, mut marks) = (*self.first_tick.get_or_insert(now), 0);
        let is_unmarked = |entry: &&ClusterEntry| {
            let name = &entry.cluster.name;
            (entry.staleness_to_mark(since, now).is_some() || self.marking.contains_key(name))
                && !self.inboxes.get(name).is_some_and(Inbox::is_running)
        };
        for name in self.names_of(is_unmarked) {
            if marks < MARKS_A_TICK {
                marks += self.mark_staleness(&name, now);
            }
        }
        let withholds = |entry: &&ClusterEntry| {
            entry.observed.iter().any(|it| !it.capacity.withheld.is_empty())
        };
        self.names_of(withholds).iter().for_each(|name| self.want_settlement(name));
        self.watch_brake(now);

        let due = self.unsaved.iter().filter(|(_, unsaved)| unsaved.due <= now);
        self.save(due.map(|(id, _)| *id).take(ROWS_AT_ONCE).collect());
    }

    fn names_of(&self, is_wanted: impl Fn(&&ClusterEntry) -> bool) -> Vec<ClusterName> {
        self.clusters.iter().filter(is_wanted).map(|entry| entry.cluster.name.clone()).collect()
    }

    fn save(&mut self, ids: Vec<AllocationId>) {
        for id in ids {
            self.set(|ledger| &mut ledger.unsaved, id, None);
            if let Some(allocation) = self.allocations.get(id).cloned() {
                self.write(allocation);
            }
        }
    }

    /// Adds the holds that the pending changes may rest on, and all of them once they are many, so
    /// that they never fill a commit.
    pub(super) fn save_holds(&mut self) {
        let are_many = self.unsaved_holds.len() > ROWS_AT_ONCE / 4;
        if !are_many && (self.unsaved_holds.is_empty() || self.changes.allocations.is_empty()) {
            return;
        }
        let written: BTreeSet<_> =
            self.changes.allocations.values().map(|it| &it.cluster).collect();
        let holds =
            self.unsaved_holds.extract_if(.., |_, cluster| are_many || written.contains(cluster));
        let ids = holds.map(|(id, _)| id).filter(|id| self.unsaved.contains_key(id)).collect();
        self.save(ids);
    }

    /// Tells a cluster's allocations when it stops or starts answering, a commit's worth at a time.
    /// Returns how many it told.
    pub(super) fn mark_staleness(&mut self, name: &ClusterName, now: Timestamp) -> usize {
        let (since, last) = (self.first_tick.unwrap_or(now), self.marking.remove(name));
        let Some(entry) = self.clusters.get(name) else { return 0 };
        let (is_stale, start) =
            match (entry.staleness_to_mark(since, now), last.zip(entry.is_marked_stale)) {
                (Some(is_stale), _) => (is_stale, Unbounded),
                (None, Some((last, is_stale))) => (is_stale, Excluded(last)),
                (None, None) => return 0,
            };
        let rest = entry.allocations.range((start, Unbounded)).map(|(_, allocation)| allocation);
        let untold =
            rest.filter(|it| it.observed.is_stale != is_stale && it.idle_since().is_none());
        let untold: Vec<_> = untold.take(ROWS_AT_ONCE).cloned().collect();
        for old in &untold {
            let mut new = Allocation::clone(old);
            new.observed.is_stale = is_stale;
            self.write_by(old, new, now);
        }
        self.marking.extend(untold.get(ROWS_AT_ONCE - 1).map(|last| (name.clone(), last.id)));
        self.set_field(name, |entry| &mut entry.is_marked_stale, Some(is_stale));
        untold.len()
    }

    /// Takes what an observation has changed in an allocation.
    pub(super) fn write_observed(
        &mut self,
        old: &Arc<Allocation>,
        new: Allocation,
        now: Timestamp,
    ) {
        let stored = self.unsaved.get(&old.id).map_or(old, |unsaved| &unsaved.stored);
        if is_urgent(stored, &new, now + DELAY + self.config.grace) {
            return self.write(Arc::new(new));
        }
        if old.hold != new.hold {
            self.set(|ledger| &mut ledger.unsaved_holds, old.id, Some(old.cluster.clone()));
        }
        self.write_by(old, new, now + DELAY);
    }

    fn write_by(&mut self, old: &Arc<Allocation>, new: Allocation, due: Timestamp) {
        let unsaved = match self.unsaved.get(&old.id) {
            Some(earlier) => Unsaved { due: due.min(earlier.due), ..earlier.clone() },
            None => Unsaved { due, stored: Arc::clone(old) },
        };
        self.set(|ledger| &mut ledger.unsaved, old.id, Some(unsaved));
        self.enter(Arc::new(new));
    }
}
