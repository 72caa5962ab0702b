//! Keeps each call that the leader makes short, whatever it has to fit.
//!
//! A call is first [attempted](Ledger::attempt) with a small allowance of work. If that runs out it
//! is undone, and [rehearsed](Ledger::rehearse) on a snapshot by another thread. The next attempt
//! then takes each fit from the rehearsal, and only rechecks it. A call whose fits keep going out
//! of date takes the cluster's [`Turn`], and other calls and settlements wait for it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use berth_model::ClusterName;
use berth_model::allocation::{Allocation, Workload};
use berth_model::cluster::Cluster;
use imbl::ordmap::DiffItem;

use super::Ledger;
use super::cluster_index::ClusterIndex;
use super::turns::{Turn, Wait};
use crate::cluster_entry::ClusterEntry;
use crate::schedule::may_interfere;
use crate::work::{WORK_LIMIT, Work};

/// The steps of a decision besides its fits.
const DECIDING: u64 = 1000;
/// A recheck that would take more counts as a conflict.
const RECHECKING: u64 = 200_000;

/// Why a call was undone.
#[derive(Debug, PartialEq)]
pub enum Deferral {
    /// It needs a rehearsal.
    TooMuchWork,
    /// It needs another, since this cluster has changed.
    Conflict(ClusterName),
    Wait(Wait),
}

/// What a call has gathered over its earlier attempts.
#[derive(Clone, Default)]
pub struct Preparation {
    pub rehearsal: Option<Arc<Rehearsal>>,
    pub turn: Option<Turn>,
    /// A refusal waits once for room that is withheld. More may be withheld by then.
    pub has_waited_for_room: bool,
}

type Finding = Arc<dyn Any + Send + Sync>;

/// What a call found on a snapshot, in order.
pub struct Rehearsal {
    findings: Vec<Finding>,
    /// As they were before the call.
    clusters: ClusterIndex,
}

struct Replay {
    rehearsal: Arc<Rehearsal>,
    next: usize,
    /// What other calls have been given on a cluster since the snapshot.
    granted: HashMap<ClusterName, Vec<Arc<Allocation>>>,
    conflict: Option<ClusterName>,
}

#[derive(Default)]
enum Script {
    #[default]
    None,
    Recording(Vec<Finding>),
    Replaying(Replay),
}

/// The state of the present call. Outside an attempt or a rehearsal, it does all its work in place.
#[derive(Default)]
pub(super) struct Effort {
    /// `None` is no limit but each decision's.
    allowance: Cell<Option<u64>>,
    /// Every step so far, whatever the allowance.
    spent: Cell<u64>,
    script: RefCell<Script>,
    deferral: RefCell<Option<Deferral>>,
    /// Set in an attempt, which alone can wait.
    pub(super) preparation: Option<Preparation>,
}

impl Effort {
    pub(super) fn defer(&self, deferral: Deferral) {
        self.deferral.borrow_mut().get_or_insert(deferral);
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.preparation.as_ref().is_some_and(|it| it.rehearsal.is_some())
    }

    /// For one decision.
    pub(super) fn begin_work(&self) -> Work {
        Work::up_to(match self.allowance.get() {
            None => WORK_LIMIT,
            Some(_) if self.deferral.borrow().is_some() => 0,
            Some(left) => left.min(WORK_LIMIT),
        })
    }

    pub(super) fn spent(&self) -> u64 {
        self.spent.get()
    }

    /// For work beside a decision's, which cannot be stopped.
    pub(super) fn spend(&self, steps: u64) {
        self.spent.set(self.spent().saturating_add(steps));
        self.allowance.set(self.allowance.get().map(|left| left.saturating_sub(steps)));
    }

    pub(super) fn has_run_out(&self) -> bool {
        self.deferral.borrow().is_some() || self.allowance.get() == Some(0)
    }

    /// For a search that would otherwise take its lack of time for a lack of room.
    pub(super) fn must_stop(&self) -> bool {
        if self.allowance.get() == Some(0) {
            self.defer(Deferral::TooMuchWork);
        }
        self.has_run_out()
    }

    pub(super) fn end_work(&self, work: &Work) {
        let left = self.allowance.get();
        self.spend(work.spent() + DECIDING);
        if work.is_over() && left.is_some_and(|left| left < WORK_LIMIT) {
            let conflict = match &*self.script.borrow() {
                Script::Replaying(replay) => replay.conflict.clone(),
                Script::None | Script::Recording(_) => None,
            };
            self.defer(conflict.map_or(Deferral::TooMuchWork, Deferral::Conflict));
        }
    }

    /// In a rehearsal, keeps a finding for the next attempt.
    pub(super) fn record<T: Any + Send + Sync>(&self, finding: impl FnOnce() -> T) {
        if let Script::Recording(findings) = &mut *self.script.borrow_mut() {
            findings.push(Arc::new(finding()));
        }
    }

    /// The rehearsal's next finding that `is_wanted` takes.
    pub(super) fn recall<T: Any + Send + Sync>(
        &self,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Option<Arc<T>> {
        let Script::Replaying(Replay { rehearsal, next, .. }) = &mut *self.script.borrow_mut()
        else {
            return None;
        };
        let rest = &rehearsal.findings[*next..];
        let place = rest.iter().position(|it| it.downcast_ref().is_some_and(&is_wanted))?;
        *next += place + 1;
        Arc::clone(&rest[place]).downcast().ok()
    }

    /// What `find` gives, or gave in the rehearsal for the same `key`. It may be out of date, so it
    /// must only guide a step that is checked itself.
    pub(super) fn remember<K, T>(&self, key: K, find: impl FnOnce() -> T) -> T
    where
        K: Any + PartialEq + Send + Sync,
        T: Any + Clone + Send + Sync,
    {
        let found = self.recall(|it: &(K, T)| it.0 == key).map_or_else(find, |it| it.1.clone());
        self.record(|| (key, found.clone()));
        found
    }

    /// Whether a recalled fit of `workload` can be used, given whether its room `is_there`.
    pub(super) fn confirms(
        &self,
        entry: &ClusterEntry,
        workload: &Workload,
        is_there: bool,
    ) -> bool {
        let work = &Work::up_to(RECHECKING);
        let Script::Replaying(replay) = &mut *self.script.borrow_mut() else { return false };
        let (name, then) =
            (&entry.cluster.name, replay.rehearsal.clusters.get(&entry.cluster.name));
        let stands = then
            .filter(|then| is_there && fits_alike(&then.cluster, &entry.cluster))
            .is_some_and(|then| {
                let granted = replay
                    .granted
                    .entry(name.clone())
                    .or_insert_with(|| granted_since(then, entry));
                entry.observed.iter().all(|observed| {
                    let node_set = &observed.capacity.node_set;
                    !granted
                        .iter()
                        .any(|other| may_interfere(workload, &other.workload, node_set, work))
                })
            });
        if !stands {
            // What is decided in its place is news to the rest of the rehearsal.
            replay.granted.clear();
            replay.conflict = Some(name.clone());
        }
        stands
    }
}

/// The filters are applied afresh, so the other settings need not be the same.
fn fits_alike(then: &Cluster, now: &Cluster) -> bool {
    then.id == now.id
        && then.settings.pod_overhead == now.settings.pod_overhead
        && then.settings.node_templates == now.settings.node_templates
}

fn granted_since(then: &ClusterEntry, now: &ClusterEntry) -> Vec<Arc<Allocation>> {
    let granted = then.allocations.diff(&now.allocations).filter_map(|change| match change {
        DiffItem::Add(_, new) => Some(new),
        DiffItem::Update { old: (_, old), new: (_, new) } => {
            let [before, after] = [old, new].map(|it| Some(&it.hold.as_ref()?.assignments));
            let has_moved = after.is_some() && before != after;
            (has_moved || old.workload != new.workload).then_some(new)
        }
        DiffItem::Remove(..) => None,
    });
    granted.filter(|it| it.state.is_live()).cloned().collect()
}

impl Ledger {
    /// Makes a call within [`super::LedgerConfig::step_work`], or undoes it and says what it needs.
    pub fn attempt<T>(
        &mut self,
        preparation: Preparation,
        call: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Deferral> {
        let replay = |rehearsal| {
            Script::Replaying(Replay {
                rehearsal,
                next: 0,
                granted: HashMap::new(),
                conflict: None,
            })
        };
        self.effort = Effort {
            allowance: Some(self.config.step_work).into(),
            script: preparation.rehearsal.clone().map(replay).unwrap_or_default().into(),
            preparation: Some(preparation),
            ..Effort::default()
        };
        let savepoint = self.savepoint();
        let result = call(self);
        let Some(deferral) = std::mem::take(&mut self.effort).deferral.into_inner() else {
            self.keep(savepoint);
            return Ok(result);
        };
        self.roll_back_to(savepoint);
        if let Deferral::Wait(Wait::Room { cluster, .. }) = &deferral {
            self.want_settlement(cluster);
        }
        Err(deferral)
    }

    /// Starts afresh with an allowance. The caller puts back what this returns.
    pub(super) fn limit_effort(&mut self, allowance: u64) -> Effort {
        std::mem::replace(
            &mut self.effort,
            Effort { allowance: Some(allowance).into(), ..Effort::default() },
        )
    }

    /// Makes a call on this [snapshot](Self::snapshot). `None` if it takes more steps than `allowance`.
    pub fn within<T>(
        mut self,
        allowance: Option<u64>,
        call: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        self.effort.allowance.set(allowance);
        let result = call(&mut self);
        self.effort.deferral.get_mut().is_none().then_some(result)
    }

    /// Like [`Self::within`], for a call that is then to be attempted.
    pub fn rehearse<T>(
        self,
        allowance: Option<u64>,
        call: impl FnOnce(&mut Self) -> T,
    ) -> Option<Rehearsal> {
        let clusters = self.clusters.snapshot();
        self.within(allowance, |ledger| {
            *ledger.effort.script.get_mut() = Script::Recording(Vec::new());
            call(ledger);
            let findings = match ledger.effort.script.take() {
                Script::Recording(findings) => findings,
                Script::None | Script::Replaying(_) => Vec::new(),
            };
            Rehearsal { findings, clusters }
        })
    }

    /// A [trial](Self::trial) that only warns of what is ahead, so that a rehearsal's result will do.
    pub(super) fn foresee<T: Any + Clone + Send + Sync>(
        &mut self,
        call: impl FnOnce(&mut Self) -> T,
    ) -> T {
        if let Some(foreseen) = self.effort.recall(|_: &T| true) {
            return T::clone(&foreseen);
        }
        let script = self.effort.script.take();
        let result = self.trial(call);
        *self.effort.script.get_mut() = script;
        self.effort.record(|| result.clone());
        result
    }
}
