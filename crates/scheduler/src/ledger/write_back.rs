//! Stores what only describes an allocation's pods a little later, so that a rollout costs few writes.
//!
//! Nothing that is promised waits here. A leader that loses these changes works them out again from
//! its first observation.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{Allocation, Running};
use berth_model::{ClusterName, Timestamp};

use super::Ledger;

/// With the prober's second and the tick's, it keeps stored figures less than 10 s old.
const DELAY: Duration = Duration::from_secs(5);
/// Bounds the commit after a large cluster, or the probers, have gone silent.
const WRITES_A_TICK: usize = 2000;

/// An allocation that differs from its stored form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Unsaved {
    due: Timestamp,
    /// As stored.
    observed_replicas: u32,
}

impl Ledger {
    /// To be called every second: notices silent clusters, and writes what has waited long enough.
    pub fn tick(&mut self, now: Timestamp) {
        let since = *self.first_tick.get_or_insert(now);
        let unmarked =
            self.clusters.iter().filter(|entry| entry.staleness_to_mark(since, now).is_some());
        for name in unmarked.map(|entry| entry.cluster.name.clone()).collect::<Vec<_>>() {
            self.mark_staleness(&name, now);
        }

        let due = self.unsaved.iter().filter(|(_, unsaved)| unsaved.due <= now);
        for id in due.map(|(id, _)| *id).take(WRITES_A_TICK).collect::<Vec<_>>() {
            self.set(|ledger| &mut ledger.unsaved, id, None);
            if let Some(allocation) = self.allocations.get(id).cloned() {
                self.write(allocation);
            }
        }
    }

    /// Tells a cluster's allocations when it stops or starts answering.
    pub(super) fn mark_staleness(&mut self, name: &ClusterName, now: Timestamp) {
        let since = self.first_tick.unwrap_or(now);
        let Some(is_stale) =
            self.clusters.get(name).and_then(|it| it.staleness_to_mark(since, now))
        else {
            return;
        };
        self.set_field(name, |entry| &mut entry.is_marked_stale, Some(is_stale));
        let Ok(entry) = self.entry(name) else { return };
        for old in self.allocations_on(entry) {
            if old.observed.is_stale != is_stale && old.idle_since().is_none() {
                let mut new = Allocation::clone(&old);
                new.observed.is_stale = is_stale;
                self.write_at(&old, new, now);
            }
        }
    }

    /// Takes what an observation has changed in an allocation.
    pub(super) fn write_observed(&mut self, old: &Allocation, new: Allocation, now: Timestamp) {
        let stored =
            self.unsaved.get(&old.id).map_or(old.observed_replicas, |it| it.observed_replicas);
        let count = |it: &Allocation| it.running.iter().map(Running::count).sum::<u32>();
        let is_urgent = (old.state, &old.hold, &old.jobs) != (new.state, &new.hold, &new.jobs)
            || old.observed.is_drifted != new.observed.is_drifted
            // A new leader must know of the pod, to hold its room if it is gone by then.
            || (count(&new) > count(old) && new.hold.as_ref().is_none_or(|hold| hold.is_grace))
            // Callers wait for the first pod, for all of them, and for the last to go.
            || (stored != new.observed_replicas
                && (stored == 0 || [0, new.demand().replicas()].contains(&new.observed_replicas)));
        if is_urgent {
            self.write(Arc::new(new));
        } else {
            self.write_at(old, new, now + DELAY);
        }
    }

    fn write_at(&mut self, old: &Allocation, new: Allocation, due: Timestamp) {
        let first = Unsaved { due, observed_replicas: old.observed_replicas };
        let unsaved =
            self.unsaved.get(&old.id).map_or(first, |it| Unsaved { due: due.min(it.due), ..*it });
        self.set(|ledger| &mut ledger.unsaved, old.id, Some(unsaved));
        self.enter(Arc::new(new));
    }
}
