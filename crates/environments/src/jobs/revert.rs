//! Takes an environment back to its last good revision, after a deploy has failed.

use std::time::Duration;

use berth_model::environment::EnvironmentState;
use berth_operations::{Failure, Retry};

use super::context::{CONTROL_PLANE, EnvironmentContext};
use super::rollout::Attempt;
use crate::deployer::Jobs;
use crate::hooks::outlasts_rollback;
use crate::ready::{references, until_ready};
use crate::stage::STAGES;

/// How long a rollback looks for ready pods. It is short, since a suspension may be waiting for it.
const QUICK_CHECK: Duration = Duration::from_secs(3);
/// How long the failed revision's pods keep their room, beyond the rollback's two waits.
const OVERLAP: Duration = Duration::from_mins(5);

impl Attempt<'_> {
    /// Returns `failure`, with what became of the environment.
    pub(super) async fn revert(&self, failure: Failure) -> Result<(), Failure> {
        let (context, run) = (&self.context, self.context.run);
        let revision = context.before.current().unwrap_or_default();
        let recover = || context.holding(context.recover(CONTROL_PLANE.max(context.timeout)));
        let reverted = match run.cleanup("roll-back", || context.put_back()).await {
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
        context.end(state, Err(Failure { message, ..failure })).await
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
        let ceilings = self.allow(&manifests, Some(self.timeout * 2 + OVERLAP)).await?;
        let (deployer, mut refusal) = (self.deployer(&objects).await?, None);
        let (scaling, wait) = (manifests.scaling(&ceilings), self.wait_for(CONTROL_PLANE));
        self.lay_ground(&deployer, &manifests, &ceilings).await?;
        for stage in STAGES {
            for wave in stage.waves {
                for object in manifests.of_wave(*wave) {
                    match deployer.put(object, Jobs::Drop, scaling, wait).await {
                        Err(failure) if failure.retry == Retry::Never => {
                            refusal = refusal.or(Some(failure))
                        }
                        put => put?,
                    }
                }
            }
        }
        self.prune(&deployer, |live| {
            outlasts_rollback(live).unwrap_or_else(|| manifests.keeps(live))
        })
        .await?;
        match refusal {
            Some(failure) => Err(failure),
            None => Ok(self.recover(QUICK_CHECK).await.is_ok()),
        }
    }

    async fn recover(&self, timeout: Duration) -> Result<(), Failure> {
        let objects = self.objects().await?;
        let manifests = self.last_good(&objects).await?;
        let services = references(manifests.objects().iter().filter(|it| it["kind"] != "Job"));
        until_ready(&objects, services, self.wait_for(timeout)).await?;
        self.until_orphans_end(timeout).await?;
        // If this is refused, the hold only lasts longer.
        self.settle_hold(&manifests).await.ok();
        self.allow(&manifests, None).await.map(drop)
    }
}
