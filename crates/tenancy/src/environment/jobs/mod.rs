//! The operations on an environment.

mod abandon;
mod delete;
mod deploy;
mod pause;
mod revert;
mod room;
mod visit;

use berth_core::OperationKind;
use berth_operations::{Failure, Run};

use super::Order;

/// Does an operation of any of the [`super::KINDS`].
pub async fn perform(run: &Run) -> Result<(), Failure> {
    let order: Order = run.input()?;
    match run.commission.task.kind {
        OperationKind::PauseEnvironment => pause::pause(run, &order).await,
        OperationKind::ResumeEnvironment => pause::resume(run, &order).await,
        OperationKind::DeleteEnvironment => delete::delete(run, &order).await,
        _ => Box::pin(deploy::deploy(run, &order)).await,
    }
}
