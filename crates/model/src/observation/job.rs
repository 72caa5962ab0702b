//! A Job, as far as it tells whether an allocation's work is done.

use super::PodGroup;
use crate::Timestamp;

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
