//! What an observation shows of one allocation: its hold, its Jobs and its drift.

use std::time::Duration;

use berth_model::Timestamp;
use berth_model::allocation::{
    Allocation, AllocationState, Hold, JobProgress, JobState, Observed, Running,
};
use berth_model::demand::Runs;
use berth_model::observation::Job;

use super::drift::{self, Drift};
use super::grace::{self, Turnover};
use super::hold_progress::HoldProgress;
use super::jobs::JobStatus;
use super::ownership::OwnedPod;
use super::{census, observed_demand};
use crate::node_set::NodeSet;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct AllocationStatus {
    /// Terminating ones too.
    pub(super) pods: u32,
    /// Whether it has a pod that is not on its way out, or a Job that has run.
    pub(super) has_started: bool,
    /// The hold, unless it is over.
    pub(super) hold: Option<Hold>,
    pub(super) running: Vec<Running>,
    pub(super) jobs: JobProgress,
    pub(super) observed: Observed,
}

impl AllocationStatus {
    /// `is_stale` is what its cluster's allocations have been told.
    pub(super) fn mark_stale(&mut self, allocation: &Allocation, is_stale: bool) {
        self.observed.is_stale = is_stale && (allocation.state.is_live() || self.pods > 0);
    }
}

/// An [`AllocationStatus`] in the making. Its hold is settled in between, with the others'.
pub(super) struct Review<'a> {
    allocation: &'a Allocation,
    pods: &'a [OwnedPod<'a>],
    node_set: &'a NodeSet,
    as_of: Timestamp,
    grace: Duration,
    jobs: Option<JobStatus>,
    running: Vec<Running>,
}

impl<'a> Review<'a> {
    pub(super) fn new(
        allocation: &'a Allocation,
        pods: &'a [OwnedPod<'a>],
        node_set: &'a NodeSet,
        as_of: Timestamp,
        grace: Duration,
    ) -> Self {
        Self { allocation, pods, node_set, as_of, grace, jobs: None, running: Vec::new() }
    }

    /// Its hold, with the replicas that have just lost their pods, and without those that have one.
    pub(super) fn open_hold(&mut self, jobs: &[&Job]) -> Option<HoldProgress<'a>> {
        use AllocationState::{Active, Expired, Reserved};
        let Self { allocation, pods, node_set, as_of, .. } = *self;
        let mut hold = allocation.hold.clone().filter(|hold| as_of <= hold.expire_time);
        let has_history = !allocation.running.is_empty() || !allocation.jobs.components.is_empty();
        let awaits_job =
            || allocation.demand().components().iter().any(|it| it.runs == Some(Runs::Once));
        if matches!(allocation.state, Reserved | Active | Expired)
            && (has_history || !pods.is_empty() || !jobs.is_empty() || awaits_job())
        {
            hold = self.follow_pods(jobs, hold);
        }

        let mut progress = HoldProgress::new(allocation, hold?);
        let bound = |it: &OwnedPod<'a>| Some((it.group, it.pod, &node_set[it.pod.node?].name));
        progress.replace_with_bound(pods.iter().filter_map(bound).collect());
        for (index, component) in progress.components().iter().enumerate() {
            let awaits_more = !progress.hold.is_grace;
            if let Some(most) =
                self.jobs.as_ref().and_then(|it| it.most_pods(index, component, awaits_more))
            {
                progress.limit(index, most);
            }
        }
        Some(progress)
    }

    fn follow_pods(&mut self, jobs: &[&Job], hold: Option<Hold>) -> Option<Hold> {
        let Self { allocation, pods, node_set, as_of, grace, .. } = *self;
        let (components, census) =
            (allocation.demand().components(), census::take(allocation, pods, node_set));
        let jobs = node_set.observation.jobs_unread.is_none().then_some(jobs);
        let jobs = self.jobs.insert(JobStatus::of(allocation, jobs, &census, hold.as_ref()));
        let turnover = |(index, (component, pods))| {
            let mut turnover =
                Turnover::of(component, allocation.running.get(index), pods, node_set);
            if let Some(most) = jobs.most_pods(index, component, false) {
                turnover.lost.truncate(most.saturating_sub(turnover.running.count()) as usize);
            }
            turnover
        };
        let turnovers: Vec<_> = components.iter().zip(&census).enumerate().map(turnover).collect();
        let hold = if turnovers.iter().any(|it| !it.lost.is_empty()) {
            let newest = pods.iter().map(|owned| owned.pod.create_time).max();
            // A Job that has been deleted is not waited for, or it could never count as finished.
            let is_lasting = |(component, turnover): (_, &Turnover)| {
                !turnover.lost.is_empty()
                    && jobs.progress.state(component).is_none_or(|it| it == JobState::NotAJob)
            };
            let stays = allocation.workload.is_of_placement
                && components.iter().zip(&turnovers).any(is_lasting);
            let until = if stays { Timestamp::NEVER } else { as_of + grace };
            Some(grace::hold_again(hold, components, &turnovers, newest, until))
        } else {
            hold
        };
        if turnovers.iter().any(|it| !it.running.nodes.is_empty()) {
            self.running = turnovers.into_iter().map(|it| it.running).collect();
        }
        hold
    }

    fn has_started(&self) -> bool {
        self.pods.iter().any(|owned| !owned.pod.terminating)
            || self.jobs.as_ref().is_some_and(|jobs| jobs.has_run)
    }

    /// Whether the hold has nothing left to wait for.
    pub(super) fn ends(&self, progress: &HoldProgress<'_>) -> bool {
        progress.is_met() && (progress.hold.is_grace || self.has_started())
    }

    pub(super) fn conclude(mut self, hold: Option<Hold>) -> AllocationStatus {
        let Self { allocation, pods, as_of, grace, .. } = self;
        let has_started = self.has_started();
        if let (Some(jobs), None) = (&mut self.jobs, &hold) {
            jobs.give_up_waiting(allocation.demand().components());
        }
        let jobs = self.jobs.map_or_else(|| allocation.jobs.clone(), |jobs| jobs.progress);
        let mut observed = drift::count(pods);
        if allocation.state.is_live() {
            let is_deploying = hold.as_ref().is_some_and(|hold| !hold.is_grace);
            if (Drift { allocation, jobs: &jobs, is_deploying, as_of, grace }).judge(&mut observed)
            {
                observed.larger_demand =
                    observed_demand::larger(allocation, &observed_demand::staying(pods));
            }
            let has_jobs = || {
                allocation.workload.release_when_finished
                    || allocation.demand().components().iter().any(|it| it.runs == Some(Runs::Once))
                    || pods.iter().any(|owned| owned.group.is_job)
            };
            observed.jobs_unread =
                self.node_set.observation.jobs_unread.clone().filter(|_| has_jobs());
        }
        let pods = pods.len().try_into().unwrap_or(u32::MAX);
        AllocationStatus { pods, has_started, hold, running: self.running, jobs, observed }
    }
}
