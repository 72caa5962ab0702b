//! Takes an environment back to its last good revision, after a deploy has failed.

use std::time::Duration;

use berth_kube::objects::Objects;
use berth_model::budget::Ceilings;
use berth_model::environment::EnvironmentState;
use berth_operations::{Failure, Retry};

use super::context::{CONTROL_PLANE, EnvironmentContext};
use super::rollout::Attempt;
use crate::Manifests;
use crate::deployer::Jobs;
use crate::hooks::outlasts_rollback;
use crate::ready::{references, until_ready};
use crate::scaling::Scaling;
use crate::stage::STAGES;

/// How long a rollback looks for ready pods. It is short, since a suspension may be waiting for it.
const QUICK_CHECK: Duration = Duration::from_secs(3);
/// How long the failed revision's pods keep their room, beyond the rollback's three waits.
const OVERLAP: Duration = Duration::from_mins(5);

impl Attempt<'_> {
    /// Returns `failure`, with what became of the environment.
    pub(super) async fn revert(&self, failure: Failure) -> Result<(), Failure> {
        let (context, run) = (&self.context, self.context.run);
        let revision = context.before.current().unwrap_or_default();
        let recover = || context.holding(context.recover(CONTROL_PLANE.max(context.timeout)));
        let reverted = match run.cleanup("roll-back", || context.put_back()).await {
            Ok(false) => {
                let recovered = match failure.is_cancellation() {
                    true => Err(failure.clone()),
                    false => run.step("recover", recover).await,
                };
                if recovered.is_err() {
                    let scale_up = || async {
                        context
                            .scale_up(&context.objects().await?, &context.as_written().await?)
                            .await
                    };
                    run.cleanup("scale-up", scale_up).await.ok();
                }
                recovered
            }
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
        let ceilings = self.allow(&manifests, Some(self.timeout * 3 + OVERLAP)).await?;
        let (deployer, mut refusal) = (self.deployer(&objects).await?, None);
        let (scaling, wait) = (manifests.scaling(&ceilings), self.wait_for(CONTROL_PLANE));
        self.lay_ground(&deployer, &manifests, &ceilings).await?;
        for stage in STAGES {
            for wave in stage.waves {
                for object in manifests.of_wave(*wave) {
                    let held = deployer.held_back(object, scaling).await?;
                    let (object, scaling) =
                        held.as_ref().map_or((object, scaling), |it| (it, Scaling::NONE));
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

    /// Gives the Deployments that were held back all their replicas. Returns whether there were any.
    async fn scale_up(&self, objects: &Objects, manifests: &Manifests) -> Result<bool, Failure> {
        let (deployer, no_ceilings) = (self.deployer(objects).await?, Ceilings::new());
        // One grows to its autoscaler's minimum at most, which no ceiling lowers.
        let (scaling, mut has_grown) = (manifests.scaling(&no_ceilings), false);
        for object in manifests.objects() {
            if deployer.growing(object, scaling).await?.is_some() {
                deployer.put(object, Jobs::Drop, scaling, self.wait_for(CONTROL_PLANE)).await?;
                has_grown = true;
            }
        }
        Ok(has_grown)
    }

    async fn recover(&self, timeout: Duration) -> Result<(), Failure> {
        let objects = self.objects().await?;
        let manifests = self.last_good(&objects).await?;
        let services = references(manifests.objects().iter().filter(|it| it["kind"] != "Job"));
        until_ready(&objects, services.clone(), self.wait_for(timeout)).await?;
        if self.scale_up(&objects, &manifests).await? {
            until_ready(&objects, services, self.wait_for(timeout)).await?;
        }
        self.until_orphans_end(timeout).await?;
        // If this is refused, the hold only lasts longer.
        self.settle_hold(&manifests).await.ok();
        self.allow(&manifests, None).await.map(drop)
    }
}
