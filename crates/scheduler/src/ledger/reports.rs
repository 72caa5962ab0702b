//! Takes in the probers' reports, and moves allocations on by what they show.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState};
use berth_model::observation::{Checked, Observation, ProbeId, Report, ReportBody, ReportVersion};
use berth_model::{ClusterId, ClusterName, Timestamp};

use super::Ledger;
use super::backlog::{Backlog, ROWS_AT_ONCE, rows_of};
use super::settle::settle;
use super::status::AllocationStatus;
use crate::cluster_entry::{LastReport, ObservedState, Results};
use crate::node_set::NodeSet;

impl Ledger {
    /// Greater than every probe id before it.
    pub fn new_probe_id(&mut self) -> ProbeId {
        self.probes += 1;
        ProbeId { epoch: self.config.epoch, serial: self.probes }
    }

    /// The clusters whose prober must be asked for an observation.
    pub fn clusters_to_observe(&self) -> Vec<ClusterId> {
        let lacking = self
            .clusters
            .iter()
            .filter(|entry| entry.needs_observation && entry.cluster.is_probed());
        lacking.map(|entry| entry.cluster.id).collect()
    }

    /// Whether waiting longer for the cluster's answer to `probe` is of no use.
    pub fn has_answered(&self, cluster: ClusterId, probe: ProbeId) -> bool {
        let entry = self.clusters.by_id(cluster).filter(|entry| entry.cluster.is_probed());
        entry.is_none_or(|entry| {
            entry.last_report.as_ref().is_some_and(|last| last.answers >= probe)
        })
    }

    /// Takes a report, unless it is late, repeated, or older than this leader.
    pub fn receive(&mut self, report: Report, now: Timestamp) {
        let Report { cluster, version, answers, made_at, interval, health, body, checked } = report;
        let Some(entry) = self.clusters.by_id(cluster) else { return };
        let (name, last) = (entry.cluster.name.clone(), entry.last_report.as_ref());
        if !entry.cluster.is_probed() || last.is_some_and(|last| version <= last.version) {
            return;
        }
        // An earlier leader may have ended a hold on seeing pods that this report lacks.
        if entry.observed.is_none() && answers.epoch != self.config.epoch {
            return self.set_field(&name, |entry| &mut entry.needs_observation, true);
        }

        let (time, mut needs_observation, mut failure) = (made_at.min(now), false, None);
        let results = match checked {
            Some(Checked::Found { revision, checks }) => {
                Some(Results { version, revision, stop: checks.placement_stop(), checks })
            }
            Some(Checked::Unchanged(named)) => {
                needs_observation = entry.results().is_none_or(|results| results.version != named);
                entry.results().cloned()
            }
            None => None,
        };
        match (body, &entry.observed) {
            (ReportBody::Failed(cause), _) => failure = Some(cause),
            (ReportBody::Observed(observation), _) => {
                self.apply_observation(&name, observation, version, time, now)
            }
            (ReportBody::Unchanged(named), Some(observed)) if observed.version == named => {
                let is_due = observed.due.is_some_and(|due| time > due);
                self.edit_observed(&name, |observed| observed.time = time);
                if is_due {
                    self.settle_again(&name, now);
                }
            }
            (ReportBody::Unchanged(_), _) => needs_observation = true,
        }
        let report = LastReport { version, answers, time, interval, health, failure, results };
        self.set_field(&name, |entry| &mut entry.last_report, Some(report));
        self.set_field(&name, |entry| &mut entry.needs_observation, needs_observation);
        self.mark_staleness(&name, now);
    }

    /// Offers capacity that has just been freed to held replicas that have no node.
    pub(super) fn assign_freed_capacity(&mut self, name: &ClusterName, now: Timestamp) {
        if self.observed(name).is_some_and(|observed| observed.has_unassigned) {
            self.settle_again(name, now);
        }
    }

    /// Also has the next heartbeat notice the pods that go on running.
    pub(super) fn follow_pause(&mut self, name: &ClusterName, now: Timestamp) {
        self.edit_observed(name, |observed| observed.resettle_after(now));
        self.assign_freed_capacity(name, now);
    }

    fn observed(&self, name: &ClusterName) -> Option<&ObservedState> {
        self.clusters.get(name)?.observed.as_ref()
    }

    pub(super) fn settle_again(&mut self, name: &ClusterName, now: Timestamp) {
        if let Some(&ObservedState { version, time, ref capacity, .. }) = self.observed(name) {
            self.apply_observation(name, Arc::clone(capacity.observation()), version, time, now);
        }
    }

    /// Replaces a cluster's capacity with that of `observation`, which was true at `time`.
    fn apply_observation(
        &mut self,
        name: &ClusterName,
        observation: Arc<Observation>,
        version: ReportVersion,
        time: Timestamp,
        now: Timestamp,
    ) {
        let Ok(entry) = self.entry(name) else { return };
        let (allocations, is_stale) =
            (self.allocations_on(entry), entry.is_marked_stale == Some(true));
        let node_set = Arc::new(NodeSet::new(observation, &entry.cluster.settings.node_templates));
        let settlement = settle(&node_set, &allocations, time, self.config.grace);
        let (capacity, has_unassigned) = (settlement.capacity, settlement.has_unassigned);
        let (backlog, mut rows) = (Backlog::default(), 0);
        let mut observed =
            ObservedState { version, time, capacity, due: None, has_unassigned, backlog };
        for (allocation, mut status) in allocations.iter().zip(settlement.statuses) {
            if let Some(hold) = &status.hold {
                observed.resettle_after(hold.expire_time);
            }
            let drift_time = status.observed.differs_since.map(|since| since + self.config.grace);
            if let Some(drift_time) = drift_time.filter(|drift_time| time <= *drift_time) {
                observed.resettle_after(drift_time);
            }
            status.observed.is_stale = is_stale && (allocation.state.is_live() || status.pods > 0);
            if rows >= ROWS_AT_ONCE {
                if self.state_if_changed(allocation, &status).is_some() {
                    observed.backlog.defer(allocation, status, &mut observed.capacity);
                }
            } else if let Some(new) = self.followed(allocation, status, now) {
                rows += rows_of(allocation);
                self.write_observed(allocation, new, now);
            }
        }
        if !observed.backlog.is_empty() {
            self.behind.insert(name.clone());
        }
        self.set_observed(name, Some(observed));
    }

    /// The state that `status` gives an allocation, unless it changes nothing in it.
    fn state_if_changed(
        &self,
        old: &Allocation,
        status: &AllocationStatus,
    ) -> Option<AllocationState> {
        let state = match old.state {
            AllocationState::Reserved if status.has_started => AllocationState::Active,
            AllocationState::Reserved if status.hold.is_none() => AllocationState::Expired,
            AllocationState::Expired if status.has_started && self.may_return(old) => {
                AllocationState::Active
            }
            state => state,
        };
        let AllocationStatus { pods, hold, running, jobs, observed, .. } = status;
        let running = if state == AllocationState::Active { &running[..] } else { &[] };
        let is_changed = (state, *pods, hold, running)
            != (old.state, old.observed_replicas, &old.hold, &old.running)
            || (jobs, observed) != (&old.jobs, &old.observed);
        is_changed.then_some(state)
    }

    /// The allocation as `status` shows it, if that is another than it was.
    pub(super) fn followed(
        &self,
        old: &Allocation,
        status: AllocationStatus,
        now: Timestamp,
    ) -> Option<Allocation> {
        let state = self.state_if_changed(old, &status)?;
        let AllocationStatus { pods, hold, mut running, jobs, observed, .. } = status;
        running.retain(|_| state == AllocationState::Active);
        let mut new = Allocation {
            observed_replicas: pods,
            hold,
            running,
            jobs,
            observed,
            ..Allocation::clone(old)
        };
        if state == AllocationState::Active {
            (new.state, new.end_time) = (state, None);
            new.message.clear();
            if new.workload.release_when_finished && new.has_finished() {
                new.end(AllocationState::Released, "its Jobs have finished".into(), now);
            }
        } else if state != old.state {
            new.end(state, "no pod appeared before the hold ran out".into(), now);
        }
        Some(new)
    }
}
