//! Spaces out the attempts at work that stays undone.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

const MOST_DOUBLINGS: u32 = 6;

/// Says when each piece of work is next due: at once, and then after ever longer gaps.
pub(super) struct Backoff<K> {
    first_gap: Duration,
    attempts: HashMap<K, (u32, Instant)>,
}

impl<K: Eq + Hash> Backoff<K> {
    /// The gaps grow from `first_gap` to 64 times that.
    pub(super) fn new(first_gap: Duration) -> Self {
        Self { first_gap, attempts: HashMap::new() }
    }

    pub(super) fn is_due(&self, work: &K) -> bool {
        self.attempts.get(work).is_none_or(|(_, due)| *due <= Instant::now())
    }

    pub(super) fn tried(&mut self, work: K) {
        let count = self.attempts.get(&work).map_or(0, |(count, _)| MOST_DOUBLINGS.min(count + 1));
        self.attempts.insert(work, (count, Instant::now() + self.first_gap * (1 << count)));
    }

    /// Forgets the work that is no longer to be done.
    pub(super) fn retain(&mut self, is_undone: impl Fn(&K) -> bool) {
        self.attempts.retain(|work, _| is_undone(work));
    }
}
