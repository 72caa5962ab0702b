//! The operations on an environment.

mod abandon;
mod context;
mod delete;
mod deploy;
mod pause;
mod revert;
mod room;

use berth_model::operation::OperationKind;
use berth_operations::{Failure, Run};

use super::EnvironmentInput;

/// Does an operation of any of the [`super::KINDS`].
pub async fn perform(run: &Run) -> Result<(), Failure> {
    let order: EnvironmentInput = run.input()?;
    match run.spec.task.kind {
        OperationKind::PauseEnvironment => pause::pause(run, &order).await,
        OperationKind::ResumeEnvironment => pause::resume(run, &order).await,
        OperationKind::DeleteEnvironment => delete::delete(run, &order).await,
        _ => Box::pin(deploy::deploy(run, &order)).await,
    }
}
