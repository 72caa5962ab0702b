//! Counts what happened, so that the simulation cannot pass by doing nothing.

use std::collections::BTreeMap;

use strum::{EnumIter, IntoEnumIterator};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Event {
    Allocated,
    Moved,
    Confirmed,
    Resized,
    ResizedWithoutSurge,
    Paused,
    Resumed,
    Released,
    Expired,
    RefusedForRoom,
    RetryReplayed,
    RetryTookEffect,
    PodEvicted,
    PodLeftPending,
    JobFinished,
    StrangerInScope,
    StrangerElsewhere,
    NodeNotReady,
    NodeCordoned,
    HeldForReplacement,
    Heartbeat,
    ReportLost,
    ReportLate,
    ReportRepeated,
    ChangeLostBeforeCommit,
    ReplyLostAfterCommit,
    LeaderChanged,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Events<E>(BTreeMap<E, u64>);

impl<E> Default for Events<E> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<E: Copy + Ord + IntoEnumIterator> Events<E> {
    pub fn count(&mut self, event: E) {
        *self.0.entry(event).or_default() += 1;
    }

    pub fn add(&mut self, other: Self) {
        for (event, count) in other.0 {
            *self.0.entry(event).or_default() += count;
        }
    }

    pub fn of(&self, event: E) -> u64 {
        self.0.get(&event).map_or(0, |count| *count)
    }

    pub fn rarer_than(&self, least: u64) -> Vec<E> {
        E::iter().filter(|event| self.of(*event) < least).collect()
    }
}
