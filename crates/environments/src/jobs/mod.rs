//! The operations on an environment.

mod abandon;
mod allocation;
mod context;
mod delete;
mod deploy;
mod pause;
mod revert;

use berth_model::operation::OperationKind;
use berth_operations::{Failure, Run};

use super::EnvironmentInput;

/// Does an operation of any of the [`super::KINDS`].
pub async fn perform(run: &Run) -> Result<(), Failure> {
    let input: EnvironmentInput = run.input()?;
    match run.spec.task.kind {
        OperationKind::PauseEnvironment => pause::pause(run, &input).await,
        OperationKind::ResumeEnvironment => pause::resume(run, &input).await,
        OperationKind::DeleteEnvironment => delete::delete(run, &input).await,
        _ => Box::pin(deploy::deploy(run, &input)).await,
    }
}
