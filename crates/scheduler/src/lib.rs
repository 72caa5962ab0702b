//! Chooses clusters (filter, score, fit) and keeps the ledger of what is promised on them.
//!
//! Nothing here does I/O or reads a clock: the time is an argument, and what must be stored comes
//! back from [`Ledger::take_changes`].

mod capacity;
mod cluster_entry;
mod hold_index;
mod ledger;
mod node_set;
mod observation_index;
mod schedule;
mod work;

pub use ledger::*;
pub use schedule::{Acceptance, Answer, Thresholds, Verification};
