//! Savepoints: an undo log, so that several steps can be tried and then kept or taken back.
//!
//! Every change to the ledger records its own inverse with [`UndoLog::record`]. The inverse owns the
//! value that was replaced, so a step costs what it touched and nothing is copied for it. A
//! cluster's observed state is as large as the cluster, so a savepoint owns at most one of each.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use berth_model::{AllocationId, ClusterName};

use super::Ledger;
use crate::capacity::Holding;
use crate::cluster_entry::{ClusterEntry, ObservedState};

/// A state that the ledger can return to. End it with [`Ledger::keep`] or
/// [`Ledger::roll_back_to`], which also end any savepoint that was made after it.
#[derive(Debug)]
#[must_use = "the undo log grows until the savepoint is kept or rolled back"]
pub struct Savepoint {
    steps: usize,
    /// How many savepoints were open around it.
    depth: usize,
    /// [`UndoLog::replaced`] of the savepoint around it.
    replaced: BTreeSet<ClusterName>,
}

type Undo = Box<dyn FnOnce(&mut Ledger) + Send + Sync>;

#[derive(Default, derive_more::Debug)]
#[debug("{} step(s) under {depth} savepoint(s)", steps.len())]
pub(super) struct UndoLog {
    steps: Vec<Undo>,
    /// The clusters whose whole observed state the innermost savepoint would put back.
    replaced: BTreeSet<ClusterName>,
    /// How many savepoints are open. With none, nothing is logged.
    pub(super) depth: usize,
    /// Rises with every change, and with every change that is undone.
    pub(super) revision: u64,
}

impl UndoLog {
    /// `undo` runs on the state just after the change, and must not itself record anything.
    pub(super) fn record(&mut self, undo: impl FnOnce(&mut Ledger) + Send + Sync + 'static) {
        self.revision += 1;
        if self.depth > 0 {
            self.steps.push(Box::new(undo));
        }
    }
}

impl Ledger {
    /// Marks the present state. Savepoints nest.
    pub fn savepoint(&mut self) -> Savepoint {
        self.undo.depth += 1;
        let replaced = mem::take(&mut self.undo.replaced);
        Savepoint { steps: self.undo.steps.len(), depth: self.undo.depth - 1, replaced }
    }

    /// Undoes everything since `savepoint`, its pending changes included. The ids and probe ids
    /// that were given out meanwhile are never given out again.
    pub fn roll_back_to(&mut self, savepoint: Savepoint) {
        while self.undo.steps.len() > savepoint.steps
            && let Some(undo) = self.undo.steps.pop()
        {
            undo(self);
            self.undo.revision += 1;
        }
        self.keep(savepoint);
    }

    /// Accepts everything since `savepoint`. An enclosing savepoint can still undo it.
    pub fn keep(&mut self, savepoint: Savepoint) {
        self.undo.depth = self.undo.depth.min(savepoint.depth);
        self.undo.replaced = savepoint.replaced;
        if self.undo.depth == 0 {
            self.undo.steps.clear();
        }
    }

    /// Runs `f`, and undoes all that it changed.
    pub fn trial<T>(&mut self, f: impl FnOnce(&mut Self) -> T) -> T {
        let savepoint = self.savepoint();
        let result = f(self);
        self.roll_back_to(savepoint);
        result
    }

    /// Sets an entry of one of the ledger's maps or, given `None`, removes it.
    pub(super) fn set<K: Ord + Clone + Send + Sync + 'static, V: Send + Sync + 'static>(
        &mut self,
        map: fn(&mut Self) -> &mut BTreeMap<K, V>,
        key: K,
        value: Option<V>,
    ) {
        let put = move |ledger: &mut Self, key, value| match value {
            Some(value) => map(ledger).insert(key, value),
            None => map(ledger).remove(&key),
        };
        let old = put(self, key.clone(), value);
        self.undo.record(move |ledger| drop(put(ledger, key, old)));
    }

    /// Changes a cluster's entry, if there is one. `undo` gets what `change` returned.
    pub(super) fn edit_entry<T: Send + Sync + 'static>(
        &mut self,
        name: &ClusterName,
        change: impl FnOnce(&mut ClusterEntry) -> T,
        undo: impl FnOnce(&mut ClusterEntry, T) + Send + Sync + 'static,
    ) {
        let Some(position) = self.clusters.position(name) else { return };
        let old = change(self.clusters.at_mut(position));
        self.undo.record(move |ledger| undo(ledger.clusters.at_mut(position), old));
    }

    /// Replaces one field of a cluster's entry.
    pub(super) fn set_field<T: Send + Sync + 'static>(
        &mut self,
        name: &ClusterName,
        field: fn(&mut ClusterEntry) -> &mut T,
        value: T,
    ) {
        let replace = |entry: &mut ClusterEntry| mem::replace(field(entry), value);
        self.edit_entry(name, replace, move |entry, old| *field(entry) = old);
    }

    /// Replaces a cluster's whole observed state.
    pub(super) fn set_observed(&mut self, name: &ClusterName, new: Option<ObservedState>) {
        self.change_observed(name, |state| mem::replace(state, new), |state, old| *state = old);
        self.undo.replaced.insert(name.clone());
    }

    /// Logs nothing where a rollback will put the whole state back anyway.
    fn change_observed<T: Send + Sync + 'static>(
        &mut self,
        name: &ClusterName,
        change: impl FnOnce(&mut Option<ObservedState>) -> T,
        undo: impl FnOnce(&mut Option<ObservedState>, T) + Send + Sync + 'static,
    ) {
        let logged = self.undo.steps.len();
        self.edit_entry(name, |it| change(&mut it.observed), |it, old| undo(&mut it.observed, old));
        if self.undo.replaced.contains(name) {
            self.undo.steps.truncate(logged);
        }
    }

    /// Changes the times and the flag of a cluster's observed state. Under a savepoint, `change`
    /// must leave the rest alone: see [`Self::set_hold`].
    pub(super) fn edit_observed(
        &mut self,
        name: &ClusterName,
        change: impl FnOnce(&mut ObservedState),
    ) {
        let change = |state: &mut Option<ObservedState>| {
            let old = state.as_ref().map(|state| (state.time, state.due, state.has_unassigned));
            state.as_mut().map(change).and(old)
        };
        self.change_observed(name, change, |state, old| {
            if let Some((state, old)) = state.as_mut().zip(old) {
                (state.time, state.due, state.has_unassigned) = old;
            }
        });
    }

    /// Replaces the capacity that is held for an allocation or, given `None`, frees it.
    pub(super) fn set_hold(
        &mut self,
        name: &ClusterName,
        id: AllocationId,
        hold: Option<Arc<Holding>>,
    ) {
        let change = move |state: &mut Option<ObservedState>| {
            let ObservedState { capacity, has_unassigned, .. } = state.as_mut()?;
            let withheld = capacity.withheld.clone();
            Some((capacity.replace(id, hold, *has_unassigned), withheld))
        };
        self.change_observed(name, change, move |state, old| {
            if let Some((state, (hold, withheld))) = state.as_mut().zip(old) {
                state.capacity.replace(id, hold, false);
                state.capacity.restore_withheld(withheld);
            }
        });
    }
}
