//! A Job, as far as it tells whether an allocation's work is done.

use std::sync::Arc;

use super::PodGroup;
use crate::{Namespace, Timestamp};

/// Kueue keeps what has this label suspended until it is its turn, and then starts it.
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

/// Tells a Job from an earlier one of its name. Older ones sort first.
pub type JobKey = (Timestamp, Namespace, Arc<str>);

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// What its pods are like. It lists none.
    pub template: PodGroup,
    /// By its cluster's clock.
    pub create_time: Timestamp,
    /// The most pods that it runs at once.
    pub parallelism: u32,
    /// How many pods it should have now: fewer as its completions run out, and none once it has finished.
    pub wanted: u32,
    /// Whether it is Complete or Failed.
    pub is_finished: bool,
    /// Whether a CronJob made it, so that another will follow.
    pub is_periodic: bool,
}

impl Job {
    pub fn key(&self) -> JobKey {
        (self.create_time, self.template.namespace.clone(), Arc::clone(&self.template.controller))
    }
}
