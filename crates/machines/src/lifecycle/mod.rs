//! A cluster's life cycle, as operations: wait, upgrade, pause, resume and tear down.
//!
//! A retry starts a job with no call in front of it, so each job checks for itself whatever its
//! call did.

mod pause;
mod plan;
mod readiness;
mod teardown;
mod upgrade;
mod wait;

use std::sync::OnceLock;
use std::time::Duration;

use berth_kube::objects::{Pending, Wait};
use berth_model::cluster::Cluster;
use berth_model::operation::OperationKind;
use berth_model::{Error, Reason};
use berth_operations::{Failure, FailureReason, Retry, Run};
use tokio::sync::OnceCell;

pub use self::pause::{Pause, Paused, Resume};
pub use self::plan::{ControlPlaneStep, GroupStep, Plan};
pub use self::teardown::{Addon, Remnant, TearDown};
pub use self::upgrade::Upgrade;
pub use self::wait::WaitForWorkers;
use crate::{Fleet, MachineApi};

/// Does an operation of one of this crate's kinds.
pub async fn perform(run: &Run) -> Result<(), Failure> {
    let job = Job { run };
    match run.spec.task.kind {
        OperationKind::WaitForWorkers => run.input::<WaitForWorkers>()?.perform(job).await,
        OperationKind::UpgradeCluster => run.input::<Upgrade>()?.perform(job).await,
        OperationKind::PauseCluster => run.input::<Pause>()?.perform(job).await,
        OperationKind::ResumeCluster => run.input::<Resume>()?.perform(job).await,
        OperationKind::TearDownCluster => run.input::<TearDown>()?.perform(job).await,
        other => Err(Error::new(Reason::Internal, format!("{other} is not about machines")).into()),
    }
}

/// A run, with what all of these jobs need.
#[derive(Clone, Copy)]
struct Job<'a> {
    run: &'a Run,
}

impl<'a> Job<'a> {
    fn fleet(self) -> Fleet<'a> {
        Fleet { store: self.run.store(), dialer: self.run.dialer() }
    }

    async fn cluster(self) -> Result<Cluster, Failure> {
        self.run.cluster(self.run.cluster_name()?).await
    }

    async fn open(self) -> Result<MachineApi, Failure> {
        Ok(self.fleet().open(&self.cluster().await?).await?)
    }

    /// For a wait, which opens the API at its first look, or at the first one that is answered.
    async fn open_once(self, api: &OnceCell<MachineApi>) -> Result<&MachineApi, Failure> {
        api.get_or_try_init(|| self.open()).await
    }

    /// Does `work` with the gate closed, and opens it again however that ends.
    async fn without_placements(
        self,
        gate: &str,
        reason: &str,
        work: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let run = self.run;
        let outcome = match run.step("close the gate", || run.close_gate(gate, reason)).await {
            Ok(()) => work.await,
            failed => failed,
        };
        outcome.and(run.cleanup("open the gate", || run.open_gate(gate)).await)
    }

    /// Looks until nothing is pending. An outage is waited out, since an upgrade brings one.
    async fn until<F>(self, timeout: Duration, look: impl Fn() -> F) -> Result<(), Failure>
    where
        F: Future<Output = Result<Option<Pending>, Failure>>,
    {
        let (fatal, on_wait) = (OnceLock::new(), |message: &str| self.run.waiting(message));
        let patient_look = || async {
            Ok(match look().await {
                Ok(pending) => pending,
                Err(failure) if failure.retry == Retry::Never => {
                    fatal.get_or_init(|| failure);
                    None
                }
                Err(failure) => Some(Pending::new(format!("an answer: {failure}"))),
            })
        };
        let waited = Wait { timeout, on_wait: &on_wait }.until(patient_look).await;
        waited.map_err(|error| Failure::new(FailureReason::TimedOut, error.to_string()))?;
        fatal.into_inner().map_or(Ok(()), Err)
    }
}
