//! The operations on an environment.

mod abandon;
mod allocation;
mod budget;
mod context;
mod delete;
mod deploy;
mod moving;
mod pause;
mod revert;
mod rollout;

use berth_model::operation::OperationKind;
use berth_operations::{Failure, Run};

use super::EnvironmentInput;

/// Does an operation of any of the [`berth_model::environment::OPERATION_KINDS`].
pub async fn perform(run: &Run) -> Result<(), Failure> {
    let input: EnvironmentInput = run.input()?;
    match run.spec.task.kind {
        OperationKind::PauseEnvironment => pause::pause(run, &input).await,
        OperationKind::ResumeEnvironment => pause::resume(run, &input).await,
        OperationKind::DeleteEnvironment => delete::delete(run, &input).await,
        OperationKind::MoveEnvironment => Box::pin(moving::perform(run, &input)).await,
        _ => Box::pin(deploy::deploy(run, &input)).await,
    }
}
