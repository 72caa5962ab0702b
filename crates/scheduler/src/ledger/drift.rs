//! Compares what an allocation's pods request with what it declared.

use std::time::Duration;

use berth_model::allocation::{Allocation, AllocationState, JobProgress, JobState, Observed};
use berth_model::demand::{Component, Runs};
use berth_model::observation::Phase;
use berth_model::{Resources, Timestamp};

use super::ownership::OwnedPod;

/// The counts and sums alone.
pub(super) fn count(pods: &[OwnedPod<'_>]) -> Observed {
    let mut observed = Observed::default();
    for OwnedPod { group, pod, .. } in pods.iter().filter(|owned| !owned.pod.terminating) {
        observed.requests += &group.requests;
        observed.ready += u32::from(pod.phase == Phase::Ready);
        observed.pending += u32::from(pod.phase == Phase::Pending || pod.node.is_none());
        observed.lacks_readiness |= pod.phase == Phase::Unknown;
    }
    observed
}

/// What the unfinished components take with their overhead, given each one's number of pods.
fn most(
    allocation: &Allocation,
    jobs: &JobProgress,
    pods: impl Fn(&Component) -> u32,
) -> Resources {
    let mut total = Resources::default();
    for component in allocation.demand().components().iter().filter(|it| !jobs.has_finished(it)) {
        total += &component.requests.times(pods(component));
    }
    // Nobody is charged for pod slots.
    total.pods = i64::MAX;
    total
}

/// The most that its pods may request during a rollout.
pub(super) fn with_surge(allocation: &Allocation, jobs: &JobProgress) -> Resources {
    most(allocation, jobs, |component| component.replicas + component.surge())
}

/// How many pods each component has at the least. A Job's come and go.
pub(super) fn least_replicas(
    allocation: &Allocation,
    jobs: &JobProgress,
) -> impl Iterator<Item = u32> {
    let (declared, laid) = (&allocation.workload.demand, allocation.demand());
    declared.components().iter().zip(laid.components()).map(|(declared, laid)| {
        let is_steady = declared.runs.is_none_or(|runs| runs == Runs::Always)
            && jobs.state(declared).is_none_or(|state| state == JobState::NotAJob);
        let least = declared.pod.as_ref().and_then(|pod| pod.least_replicas);
        if is_steady { laid.replicas.min(least.unwrap_or(u32::MAX)) } else { 0 }
    })
}

/// What those pods request.
fn least(allocation: &Allocation, jobs: &JobProgress) -> Resources {
    let (mut total, declared) = (Resources::default(), allocation.workload.demand.components());
    for (declared, count) in declared.iter().zip(least_replicas(allocation, jobs)) {
        total += &declared.stated_requests().times(count);
    }
    total
}

#[derive(Clone, Copy)]
pub(super) struct Drift<'a> {
    pub(super) allocation: &'a Allocation,
    pub(super) jobs: &'a JobProgress,
    /// Whether it has a hold for a first deploy or a rollout.
    pub(super) is_deploying: bool,
    pub(super) as_of: Timestamp,
    pub(super) grace: Duration,
}

impl Drift<'_> {
    /// Fills in whether the pods have drifted, and returns whether that is to above the demand.
    pub(super) fn judge(&self, observed: &mut Observed) -> bool {
        let (Self { allocation, jobs, .. }, requests) = (*self, &observed.requests);
        if self.is_deploying && requests.pods == 0 {
            return false;
        }
        let is_paused = allocation.state == AllocationState::Paused;
        let is_above = !most(allocation, jobs, |component| component.replicas).covers(requests);
        let differs = if is_paused {
            requests.pods > 0
        } else {
            is_above || !requests.covers(&least(allocation, jobs))
        };
        if !differs {
            return false;
        }
        let old = &allocation.observed;
        observed.differs_since =
            (!self.is_deploying).then(|| old.differs_since.unwrap_or(self.as_of));
        let is_overdue =
            observed.differs_since.is_some_and(|since| self.as_of > since + self.grace);
        observed.resized_from = old.resized_from.clone().filter(|_| !is_overdue);
        let mut explained = with_surge(allocation, jobs);
        observed.resized_from.iter().for_each(|before| explained += before);
        observed.is_drifted = is_overdue || !explained.covers(requests);
        observed.is_drifted && is_above
    }
}
