//! The least that any waiter of a line needs, so that a survey can pass over the whole line.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::{Resources, Timestamp};

use super::PlacementIndex;
use super::index::{Line, Waiter};

/// A waiter that leaves does not raise its line's floor, so they are all worked out anew this often.
const RENEW_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Floors {
    /// What each waiter needs on one node, at least.
    by_line: BTreeMap<Line, Resources>,
    renew_time: Timestamp,
}

impl Floors {
    pub(super) fn of(&self, line: &Line) -> Option<&Resources> {
        self.by_line.get(line)
    }

    pub(super) fn add(&mut self, line: &Line, waiter: &Waiter) {
        // Growth may need less than a pod.
        let nothing = Resources::default();
        let need = if waiter.placement.is_live() { &nothing } else { &waiter.largest };
        match self.by_line.get_mut(line) {
            Some(floor) if need.covers(floor) => {}
            Some(floor) => *floor = floor.at_most(need),
            None => drop(self.by_line.insert(line.clone(), need.clone())),
        }
    }

    pub(super) fn renew_if_due(&mut self, placements: &PlacementIndex, now: Timestamp) {
        if now.since(self.renew_time) >= RENEW_EVERY {
            *self = Self { renew_time: now, ..Self::default() };
            placements.queue.iter().for_each(|((line, _), waiter)| self.add(line, waiter));
        }
    }
}
