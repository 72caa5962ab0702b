//! Spreads over many commits the changes that one event makes to very many allocations. A single
//! commit of them all could outlast the leader's lease, and would do so again on every retry.
//!
//! An allocation that waits here is unchanged in memory too, and keeps the room of its old hold. So
//! no answer rests on what is not stored, and a new leader finds the same work to do.

use std::sync::Arc;

use berth_model::allocation::Allocation;
use berth_model::{ClusterName, Timestamp};

use super::Ledger;
use super::hold_progress::HoldProgress;
use super::status::AllocationStatus;
use crate::capacity::Capacity;

/// About how many allocations one step may change. One of several components counts for as many.
pub const ROWS_AT_ONCE: usize = 2000;

pub(super) fn rows_of(allocation: &Allocation) -> usize {
    allocation.demand().components().len().max(1)
}

/// The first of `all` that come to `rows`.
pub(super) fn first_rows<'a>(
    all: impl Iterator<Item = &'a Arc<Allocation>>,
    mut rows: usize,
) -> Vec<Arc<Allocation>> {
    let has_room = |it: &&Arc<Allocation>| {
        let had = rows;
        rows = rows.saturating_sub(rows_of(it));
        had > 0
    };
    all.take_while(has_room).cloned().collect()
}

/// What a cluster's observation shows, and has yet to be made of its allocations.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Backlog {
    all: Arc<Vec<(Arc<Allocation>, AllocationStatus)>>,
    /// How many of them no longer wait.
    done: usize,
    /// Whether some of them need room that they do not hold yet, so that none may be promised.
    pub(crate) closes_cluster: bool,
}

/// Makes `capacity` hold what `allocation` says, as if none of its pods had come.
fn hold_as_stored(capacity: &mut Capacity, allocation: &Allocation) {
    capacity.release(allocation.id);
    if let Some(hold) = allocation.hold.clone() {
        let holding = HoldProgress::new(allocation, hold).holding(&capacity.node_set);
        capacity.hold(allocation.id, holding);
    }
}

impl Backlog {
    pub(super) fn defer(
        &mut self,
        old: Arc<Allocation>,
        status: AllocationStatus,
        capacity: &mut Capacity,
    ) {
        if status.hold != old.hold {
            self.closes_cluster |= status.hold.is_some();
            hold_as_stored(capacity, &old);
        }
        Arc::make_mut(&mut self.all).push((old, status));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.done == self.all.len()
    }
}

impl Ledger {
    /// How much the next commit may have to write, to compare with [`ROWS_AT_ONCE`].
    pub fn pending_rows(&self) -> usize {
        self.rows_written + self.unsaved_holds.len()
    }

    /// Makes the next of the changes that wait. Call it before each commit, under no savepoint.
    pub fn catch_up(&mut self, now: Timestamp) {
        debug_assert_eq!(self.undo.depth, 0, "a backlog cannot be put back");
        loop {
            if let Some(tenant) = self.pausing.pop_first() {
                self.pause_tenant(&tenant, now);
            } else if let Some(cluster) = self.behind.pop_first() {
                self.follow_backlog(&cluster, now);
            } else {
                return self.catch_up_placements(now);
            }
            if self.pending_rows() >= ROWS_AT_ONCE {
                return;
            }
        }
    }

    fn follow_backlog(&mut self, name: &ClusterName, now: Timestamp) {
        let (mut rows, mut due, mut is_last) = (0, Vec::new(), false);
        self.edit_observed(name, |observed| {
            while rows < ROWS_AT_ONCE
                && let Some(next) = observed.backlog.all.get(observed.backlog.done)
            {
                rows += rows_of(&next.0);
                due.push(next.clone());
                observed.backlog.done += 1;
            }
            is_last = observed.backlog.is_empty();
        });
        if due.is_empty() {
            return;
        }
        // One that a call has changed meanwhile is left to the settlement at the end.
        due.retain(|(old, _)| self.is_unchanged(old));
        for (old, status) in due {
            let Some(new) = self.followed(&old, status, now) else { continue };
            if new.hold != old.hold {
                self.edit_observed(name, |observed| hold_as_stored(&mut observed.capacity, &new));
            }
            self.write(Arc::new(new));
        }
        if !is_last {
            self.behind.insert(name.clone());
        } else if !self.settle_in_place(name, now) {
            self.want_settlement(name);
        }
    }
}
