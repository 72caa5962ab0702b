//! Takes an environment back to its last good revision, after a deploy has failed.

use std::time::Duration;

use berth_model::environment::EnvironmentState;
use berth_operations::{Failure, Retry};

use super::context::{CONTROL_PLANE, EnvironmentContext};
use super::deploy::Attempt;
use crate::deployer::Jobs;
use crate::ready::until_ready;
use crate::stage::STAGES;

/// All that a suspension, which waits for a cancelled deploy, is kept waiting for pods.
const GLANCE: Duration = Duration::from_secs(3);

impl Attempt<'_> {
    /// Returns `failure`, with what became of the environment.
    pub(super) async fn revert(&self, failure: Failure) -> Result<(), Failure> {
        let (visit, run) = (&self.visit, self.visit.run);
        let revision = visit.before.current().unwrap_or_default();
        let recover = || visit.holding(visit.recover(CONTROL_PLANE.max(visit.timeout)));
        let reverted = match run.cleanup("roll-back", || visit.put_back()).await {
            Ok(false) if !failure.is_cancellation() => run.step("recover", recover).await,
            put_back => put_back.map(drop),
        };
        let (state, sequel) = match reverted {
            Err(second) if !second.is_cancellation() => (
                EnvironmentState::Failed,
                format!("going back to revision {revision} failed too: {second}"),
            ),
            _ => (EnvironmentState::Running, format!("went back to revision {revision}")),
        };
        let message = format!("{}; {sequel}", failure.message.trim_end_matches('.'));
        visit.end(state, Err(Failure { message, ..failure })).await
    }
}

impl EnvironmentContext<'_> {
    /// Applies every stage at once, and needs no pod to start. Returns whether all is ready already.
    async fn put_back(&self) -> Result<bool, Failure> {
        let objects = self.objects().await?;
        let manifests = self.last_good(&objects).await?;
        match self.resize_back(&manifests).await {
            Err(failure) if failure.retry == Retry::Never => {
                self.run.warn(&format!(
                    "the allocation keeps the size of the failed revision: {failure}"
                ));
            }
            resized => resized?,
        }
        self.widen_quota(&objects).await?;
        let (deployer, mut refusal) = (self.deployer(&objects).await?, None);
        for stage in STAGES {
            for wave in stage.waves {
                for object in manifests.of_wave(*wave) {
                    match deployer.put(object, Jobs::Drop, self.wait_for(CONTROL_PLANE)).await {
                        Err(failure) if failure.retry == Retry::Never => {
                            refusal = refusal.or(Some(failure))
                        }
                        put => put?,
                    }
                }
            }
        }
        self.prune(&deployer, &manifests).await?;
        match refusal {
            Some(failure) => Err(failure),
            None => Ok(self.recover(GLANCE).await.is_ok()),
        }
    }

    async fn recover(&self, timeout: Duration) -> Result<(), Failure> {
        let objects = self.objects().await?;
        let manifests = self.last_good(&objects).await?;
        let services: Vec<_> =
            manifests.objects().iter().filter(|object| object["kind"] != "Job").collect();
        until_ready(&objects, &services, self.wait_for(timeout)).await?;
        self.until_orphans_end(timeout).await?;
        // If this is refused, the hold only lasts longer.
        self.settle_room(&manifests).await.ok();
        self.fit_quota(&objects).await
    }
}
