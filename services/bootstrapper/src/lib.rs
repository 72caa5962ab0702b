//! The bootstrapper: the worker that does all of Berth's long work in clusters.

mod bootstrap;

use anyhow::Result;
use berth_model::operation::OperationKind as Kind;
pub use berth_operations::WorkerSettings;
use berth_operations::{Failure, Run};
use berth_runtime::Process;
use futures::FutureExt;
use futures::future::BoxFuture;

/// Starts the bootstrapper's tasks on `process`.
pub fn start(process: &mut Process, settings: &WorkerSettings) -> Result<()> {
    berth_operations::start(process, settings, perform)
}

fn perform(run: &Run) -> BoxFuture<'_, Result<(), Failure>> {
    match run.spec.task.kind {
        Kind::Bootstrap => bootstrap::install(run).boxed(),
        Kind::Unbootstrap => bootstrap::remove(run).boxed(),
        Kind::DeployEnvironment
        | Kind::MoveEnvironment
        | Kind::PauseEnvironment
        | Kind::ResumeEnvironment
        | Kind::DeleteEnvironment => berth_environments::perform(run).boxed(),
        Kind::SuspendTenant
        | Kind::ResumeTenant
        | Kind::SuspendNamespaces
        | Kind::ResumeNamespaces => berth_suspension::perform(run).boxed(),
        Kind::WaitForWorkers
        | Kind::UpgradeCluster
        | Kind::PauseCluster
        | Kind::ResumeCluster
        | Kind::TearDownCluster => berth_machines::perform(run).boxed(),
    }
}
