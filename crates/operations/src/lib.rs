//! Durable operations: steps that are recorded, retried, and resumed by another worker.
//!
//! A job is a plain function of a [`Run`]. After a crash it is called again from its start, and
//! each [`Run::step`] that has ended returns its recorded result. So every side effect of a job
//! belongs inside a step, and a step must be safe to repeat and to drop at any await.

mod failure;
mod journal;
mod link;
mod run;
mod worker;

pub use berth_model::FailureReason;
use serde::Serialize;

pub use self::failure::{Failure, Retry};
pub use self::link::{LeaderLink, connect, kubeconfig, unless_unknown};
pub use self::run::Run;
pub use self::worker::{Job, WorkerSettings, start};

/// A value as a task's `input`, which [`Run::input`] reads back.
pub fn input(value: &impl Serialize) -> String {
    // Only a map whose keys are not text can fail, and reading this back then says so.
    serde_json::to_string(value).unwrap_or_default()
}
