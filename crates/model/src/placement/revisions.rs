//! A placement's latest revisions, by which it can tell a caller who is behind it from one who saw
//! changes that a restore has undone. A count could not: a restored placement counts on.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Part, Placement};
use crate::{Invalid, Timestamp, quote};

/// So many changes may follow a restore before the owner notices it.
const KEPT: usize = 32;

/// When a change was made, or just after the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub(super) Timestamp);

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0.0)
    }
}

impl FromStr for Revision {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let time = i64::from_str_radix(text, 16).ok().map(Timestamp);
        let time = time.filter(|it| (Timestamp(0)..Timestamp::NEVER).contains(it));
        time.map(Self).ok_or_else(|| Invalid(format!("{} is no placement's revision", quote(text))))
    }
}

impl Placement {
    pub fn revision(&self) -> Revision {
        self.revisions.last().copied().unwrap_or(Revision(self.create_time))
    }

    /// Gives it a new revision if it differs from `old` in what a deploy tool acts on.
    pub fn revise(&mut self, old: &Self) {
        let id = |part: &Part| (part.allocation, part.state);
        let is_same = (self.generation, self.decision, &self.owner)
            == (old.generation, old.decision, &old.owner)
            && (self.moves.len(), self.has_given_up) == (old.moves.len(), old.has_given_up)
            && self.parts.iter().map(id).eq(old.parts.iter().map(id));
        if !is_same {
            let Revision(Timestamp(last)) = self.revision();
            self.remember(Revision(self.update_time.max(Timestamp(last + 1))));
        }
    }

    /// Makes a revision one of its own.
    pub fn remember(&mut self, revision: Revision) {
        if let Err(place) = self.revisions.binary_search(&revision) {
            self.revisions.insert(place, revision);
        }
        // Only an owner comes back with what it has seen.
        let kept = if self.owner.is_empty() { 1 } else { KEPT };
        self.revisions.drain(..self.revisions.len().saturating_sub(kept));
    }

    /// One from its lifetime that is older than all that it keeps is taken for its own.
    pub fn has_forgotten(&self, seen: Revision) -> bool {
        let is_recent = self.revisions.first().is_some_and(|oldest| *oldest < seen);
        !self.revisions.contains(&seen) && (is_recent || seen.0 < self.create_time)
    }
}
