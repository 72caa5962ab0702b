//! Works out which of an allocation's components are Jobs, and which of those have finished.

use std::time::Duration;

use berth_model::Timestamp;
use berth_model::allocation::{ALLOCATION_LABEL, Allocation, Hold, JobProgress, JobState};
use berth_model::demand::{Component, Runs};
use berth_model::observation::{Job, Observation, Phase, Pod};

use super::census::ComponentPods;

/// One component's Jobs.
#[derive(Clone, Copy, Default)]
struct Tally {
    has_job: bool,
    has_unfinished: bool,
    is_periodic: bool,
    /// These count the pods only of Jobs that are recognisably the component's.
    parallelism: u32,
    wanted: u32,
}

pub(super) struct JobStatus {
    pub(super) progress: JobProgress,
    /// Whether any Job of its own has finished.
    pub(super) has_run: bool,
    tallies: Vec<Tally>,
    /// The components that have no Job left to run, but have not had as many as they declared.
    idle: Vec<usize>,
}

impl JobStatus {
    /// `jobs` is `None` where the cluster's Jobs are not known.
    pub(super) fn of(
        allocation: &Allocation,
        jobs: Option<&[&Job]>,
        census: &[ComponentPods],
    ) -> Self {
        let (components, mut progress) =
            (allocation.demand().components(), allocation.jobs.clone());
        let (mut tallies, mut has_run) = (vec![Tally::default(); components.len()], false);
        for job in jobs.into_iter().flatten() {
            let likeness = allocation.likeness(&job.template);
            let has_vacancy =
                |index: &&usize| tallies[**index].parallelism < components[**index].replicas;
            let nearest = &likeness.components;
            let Some(&index) = nearest.iter().find(has_vacancy).or(nearest.first()) else {
                continue;
            };
            // Once it has finished, it must not be taken for one of an earlier run.
            if progress.prior.is_some_and(|prior| job.create_time <= prior) {
                progress.prior = Some(job.create_time - Duration::from_millis(1));
            }
            let tally = &mut tallies[index];
            tally.has_job = true;
            tally.has_unfinished |= !job.is_finished;
            tally.is_periodic |= job.is_periodic;
            if likeness.is_sure {
                tally.parallelism = tally.parallelism.saturating_add(job.parallelism);
                tally.wanted = tally.wanted.saturating_add(job.wanted);
                has_run |= job.is_finished;
            }
        }

        let mut idle = Vec::new();
        for (index, (component, pods)) in components.iter().zip(census).enumerate() {
            let (old, tally) = (progress.state(component), tallies[index]);
            let has_all = component.runs.is_some() || tally.parallelism >= component.replicas;
            let state = match old {
                None if !tally.has_job => continue,
                Some(JobState::NotAJob) => continue,
                _ if component.runs.is_none() && pods.has_other_pod => JobState::NotAJob,
                _ if tally.is_periodic || component.runs == Some(Runs::OnSchedule) => {
                    JobState::Periodic
                }
                Some(JobState::Periodic) => continue,
                _ if tally.has_unfinished || pods.has_job_pod => JobState::Unfinished,
                Some(JobState::Finished) => continue,
                _ if tally.has_job && has_all => JobState::Finished,
                _ => {
                    idle.extend(jobs.map(|_| index));
                    JobState::Unfinished
                }
            };
            progress.components.insert(component.name.clone(), state);
        }
        Self { progress, has_run, tallies, idle }
    }

    /// The most pods that a component's Jobs can have from now on, if it is a Job. With
    /// `awaits_more`, that allows for Jobs that have yet to be created.
    pub(super) fn most_pods(
        &self,
        index: usize,
        component: &Component,
        awaits_more: bool,
    ) -> Option<u32> {
        let Tally { parallelism, wanted, .. } = self.tallies[index];
        match self.progress.state(component)? {
            JobState::Finished => Some(0),
            JobState::NotAJob => None,
            _ if parallelism == 0 => None,
            _ if awaits_more => {
                Some(wanted.saturating_add(component.replicas.saturating_sub(parallelism)))
            }
            _ => Some(wanted),
        }
    }

    /// For when no hold is left. A Job that was deleted, or never came, is not waited for longer.
    pub(super) fn give_up_waiting(&mut self, components: &[Component]) {
        for index in self.idle.drain(..) {
            self.progress.components.insert(components[index].name.clone(), JobState::Finished);
        }
    }
}

/// Whether `job` is of a version that the hold's rollout replaces, so that its end means nothing.
pub(super) fn is_replaced(job: &Job, allocation: &Allocation, hold: &Hold) -> bool {
    let (create_time, phase) = (job.create_time, Phase::Unknown);
    let first_pod = Pod { create_time, node: None, terminating: false, phase };
    let likeness = allocation.likeness(&job.template);
    hold.rollout.is_some()
        && hold.matches(allocation.demand(), &likeness, &job.template, first_pod).is_empty()
}

/// Starts a new run: the Jobs that have finished by now are not the ones to wait for.
pub(super) fn begin_run(
    allocation: &mut Allocation,
    observation: Option<&Observation>,
    now: Timestamp,
) {
    let Allocation { id, workload, jobs, .. } = allocation;
    jobs.components
        .retain(|name, _| workload.demand.components().iter().any(|it| it.name == *name));
    for state in jobs.components.values_mut().filter(|state| **state == JobState::Finished) {
        *state = JobState::Unfinished;
    }
    let id = id.to_string();
    let is_own = |job: &&Job| match &workload.pods {
        Some(scope) => scope.covers(&job.template),
        None => job.template.labels.get(ALLOCATION_LABEL) == Some(&id),
    };
    jobs.prior = match observation.filter(|it| it.jobs_unread.is_none()) {
        Some(seen) => seen
            .jobs
            .iter()
            .rev()
            .filter(|job| job.is_finished)
            .find(is_own)
            .map(|job| job.create_time),
        None => Some(now),
    };
}
