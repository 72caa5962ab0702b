//! How far an allocation's Jobs have come. It is kept, since a finished Job may be deleted.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::demand::Component;
use crate::observation::{Job, JobKey};
use crate::{ComponentName, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobProgress {
    /// Finished Jobs that were created up to then, by the cluster's clock, are from an earlier run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prior: Option<Timestamp>,
    /// The components that a Job has been seen for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub components: BTreeMap<ComponentName, JobState>,
    /// Its newest Jobs. They stay its own after it has ended, so that they finish no other allocation.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub own: BTreeSet<JobKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Unfinished,
    Finished,
    /// Its hold ended before it appeared. That counts as finished, but it may yet have to run.
    Missed,
    /// A CronJob runs it, so it never finishes.
    Periodic,
    /// It has had pods of no Job, so a Job that resembles it is not its own.
    NotAJob,
}

impl JobProgress {
    pub fn state(&self, component: &Component) -> Option<JobState> {
        self.components.get(&component.name).copied()
    }

    pub fn is_of_this_run(&self, job: &Job) -> bool {
        !job.is_finished || self.prior < Some(job.create_time)
    }

    pub fn has_finished(&self, component: &Component) -> bool {
        matches!(self.state(component), Some(JobState::Finished | JobState::Missed))
    }

    pub fn has_missed(&self) -> bool {
        self.components.values().any(|state| *state == JobState::Missed)
    }

    /// For a new hold, which waits for those Jobs again.
    pub fn forget_missed(&mut self) {
        self.components.retain(|_, state| *state != JobState::Missed);
    }
}
