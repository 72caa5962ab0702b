//! Works out which of an allocation's components are Jobs, and which of those have finished.

use std::time::Duration;

use berth_model::Timestamp;
use berth_model::allocation::{Allocation, AllocationState, Hold, JobProgress, JobState};
use berth_model::demand::{Component, Runs};
use berth_model::observation::{Job, Phase, Pod};

use super::census::ComponentPods;
use crate::node_set::NodeSet;

/// Bounds an allocation's record.
const REMEMBERED_JOBS: usize = 200;

/// One component's Jobs.
#[derive(Clone, Copy, Default)]
struct Tally {
    has_job: bool,
    has_unfinished: bool,
    is_periodic: bool,
    wanted: u32,
    /// These count only the Jobs that are recognisably the component's.
    sure_parallelism: u32,
    sure_wanted: u32,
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
        hold: Option<&Hold>,
    ) -> Self {
        let components = allocation.demand().components();
        let (progress, tallies) =
            (allocation.jobs.clone(), vec![Tally::default(); components.len()]);
        let mut status = Self { progress, has_run: false, tallies, idle: Vec::new() };
        if let Some(jobs) = jobs {
            let newest = jobs.iter().rev().filter(|job| !job.is_periodic).take(REMEMBERED_JOBS);
            status.progress.own = newest.map(|job| job.key()).collect();
            let is_current = |job: &&&Job| {
                allocation.jobs.is_of_this_run(job)
                    && !hold.is_some_and(|it| is_replaced(job, allocation, it))
            };
            jobs.iter().filter(is_current).for_each(|job| status.count(allocation, job));
        }

        for (index, (component, pods)) in components.iter().zip(census).enumerate() {
            let (old, tally) = (status.progress.state(component), status.tallies[index]);
            let has_all = component.runs.is_some() || tally.sure_parallelism >= component.replicas;
            // Pods that were lost before any Job was seen were no Job's.
            let had_pods = allocation.running.get(index).is_some_and(|it| it.count() > 0);
            let has_lost_pods =
                (had_pods && !pods.has_job_pod) || hold.is_some_and(|it| it.is_grace);
            let has_had_other_pod = pods.has_other_pod || (old.is_none() && has_lost_pods);
            let (runs_once, has_pod) = (component.runs == Some(Runs::Once), pods.sure.count() > 0);
            let is_idle = jobs.is_some() && !has_pod;
            let state = match old {
                None if runs_once && has_pod && !tally.has_job => JobState::Unfinished,
                None if !tally.has_job => {
                    let is_awaited = runs_once && allocation.state == AllocationState::Active;
                    status.idle.extend((is_awaited && is_idle).then_some(index));
                    continue;
                }
                Some(JobState::NotAJob) => continue,
                _ if component.runs.is_none() && has_had_other_pod => JobState::NotAJob,
                _ if tally.is_periodic || component.runs == Some(Runs::OnSchedule) => {
                    JobState::Periodic
                }
                Some(JobState::Periodic) => continue,
                _ if tally.has_unfinished || pods.has_job_pod => JobState::Unfinished,
                _ if tally.has_job && has_all => JobState::Finished,
                Some(JobState::Finished | JobState::Missed) if !pods.has_other_pod => continue,
                _ => {
                    status.idle.extend(is_idle.then_some(index));
                    JobState::Unfinished
                }
            };
            status.progress.components.insert(component.name.clone(), state);
        }
        status
    }

    fn count(&mut self, allocation: &Allocation, job: &Job) {
        let (components, likeness) =
            (allocation.demand().components(), allocation.likeness(&job.template));
        let has_vacancy =
            |index: &&usize| self.tallies[**index].sure_parallelism < components[**index].replicas;
        let nearest = &likeness.components;
        let Some(&index) = nearest.iter().find(has_vacancy).or(nearest.first()) else { return };
        // Once it has finished, it must not be taken for one of an earlier run.
        if self.progress.prior.is_some_and(|prior| job.create_time <= prior) {
            self.progress.prior = Some(job.create_time - Duration::from_millis(1));
        }
        let tally = &mut self.tallies[index];
        tally.has_job = true;
        tally.has_unfinished |= !job.is_finished;
        tally.is_periodic |= job.is_periodic;
        tally.wanted = tally.wanted.saturating_add(job.wanted);
        if likeness.is_sure {
            tally.sure_parallelism = tally.sure_parallelism.saturating_add(job.parallelism);
            tally.sure_wanted = tally.sure_wanted.saturating_add(job.wanted);
            self.has_run |= job.is_finished;
        }
    }

    /// The most pods that a component's Jobs can have from now on, if it is a Job. With
    /// `awaits_more`, that allows for Jobs that have yet to be created.
    pub(super) fn most_pods(
        &self,
        index: usize,
        component: &Component,
        awaits_more: bool,
    ) -> Option<u32> {
        let tally = self.tallies[index];
        let to_come = component.replicas.saturating_sub(tally.sure_parallelism);
        match self.progress.state(component)? {
            JobState::Finished | JobState::Missed => Some(0),
            JobState::NotAJob => None,
            _ if !tally.has_job => None,
            _ if awaits_more => Some(tally.sure_wanted.saturating_add(to_come)),
            _ => Some(tally.wanted),
        }
    }

    /// For when no hold is left. A Job that was deleted, or never came, is not waited for longer.
    pub(super) fn give_up_waiting(&mut self, components: &[Component]) {
        for index in self.idle.drain(..) {
            let state = self.progress.components.entry(components[index].name.clone());
            state.and_modify(|seen| *seen = JobState::Finished).or_insert(JobState::Missed);
        }
    }
}

/// Whether `job` is of a version that the hold's rollout replaces, so that its end means nothing.
fn is_replaced(job: &Job, allocation: &Allocation, hold: &Hold) -> bool {
    let (create_time, phase) = (job.create_time, Phase::Unknown);
    let first_pod = Pod { create_time, node: None, terminating: false, phase };
    let likeness = allocation.likeness(&job.template);
    hold.rollout.is_some()
        && hold.matches(allocation.demand(), &likeness, &job.template, first_pod).is_empty()
}

/// Starts a new run: the Jobs that have finished by now are not the ones to wait for.
pub(super) fn begin_run(allocation: &mut Allocation, node_set: Option<&NodeSet>, now: Timestamp) {
    let Allocation { id, workload, jobs, .. } = allocation;
    jobs.components
        .retain(|name, _| workload.demand.components().iter().any(|it| it.name == *name));
    for state in jobs.components.values_mut().filter(|state| **state == JobState::Finished) {
        *state = JobState::Unfinished;
    }
    let is_own =
        |job: &&Job| workload.pods.as_ref().is_none_or(|scope| scope.covers(&job.template));
    let newest = |seen: &NodeSet| {
        let near =
            seen.index.jobs_near(*id, workload).iter().map(|job| &seen.observation.jobs[*job]);
        near.rev().filter(|job| job.is_finished).find(is_own).map(|job| job.create_time)
    };
    // A Job's time has whole seconds.
    let unknown = Some(now - Duration::from_secs(1));
    jobs.prior = node_set.filter(|it| it.observation.jobs_unread.is_none()).map_or(unknown, newest);
}
