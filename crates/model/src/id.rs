//! Ids that sort by the time they were made, so that a table's index only grows at its end.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Timestamp;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(derive_more::Display)]
        pub struct $name(pub Uuid);

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

id! {
    AllocationId
}
id! {
    DecisionId
}
id! {
    /// Names one registration of a cluster. A name can be used again; this cannot.
    ClusterId
}
id! {
    OperationId
}
id! {
    /// An age in the queue: the older is the lesser, and no two are equal.
    Ticket
}

impl Ticket {
    pub const FIRST: Self = Self(Uuid::nil());
    pub const LAST: Self = Self(Uuid::max());
}

/// Makes strictly increasing version 7 UUIDs from the time and a seed.
#[derive(Clone, Debug)]
pub struct IdSource {
    /// Milliseconds, followed by a 12-bit counter.
    tick: u64,
    state: u64,
}

impl IdSource {
    pub fn new(seed: u64) -> Self {
        Self { tick: 0, state: seed }
    }

    pub fn next(&mut self, now: Timestamp) -> Uuid {
        self.tick = (self.tick + 1).max(now.0.unsigned_abs() << 12);
        // A full-period linear congruence: ids must differ between leaders, not be secret.
        self.state = self.state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        let mut rest = [0; 10];
        rest[..2].copy_from_slice(&(self.tick & 0xfff).to_be_bytes()[6..]);
        rest[2..].copy_from_slice(&self.state.to_be_bytes());
        uuid::Builder::from_unix_timestamp_millis(self.tick >> 12, &rest).into_uuid()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_increase_within_a_millisecond_and_when_the_clock_steps_back() {
        let mut source = IdSource::new(7);
        let times = std::iter::repeat_n(5_000, 10_000).chain([1_000, 9_000]);
        let ids: Vec<_> = times.map(|now| source.next(Timestamp(now))).collect();
        assert!(ids.is_sorted_by(|a, b| a < b));
    }
}
