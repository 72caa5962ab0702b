//! Stops an environment's services and frees their compute, and undoes that.

use berth_kube::objects::{ObjectExt, ObjectRef};
use berth_kube::workloads::{Kind, Scale, Workload};
use berth_model::budget::Ceilings;
use berth_model::environment::EnvironmentState;
use berth_operations::{Failure, Run};

use super::context::{EnvironmentContext, forbidden};
use crate::EnvironmentInput;
use crate::deployer::Jobs;
use crate::hooks::is_hook;
use crate::ready::until_ready;
use crate::stage::{STATEFUL, STATELESS, Stage, Wave, kind_of};
use crate::workloads::RootOwner;

pub(super) async fn pause(run: &Run, input: &EnvironmentInput) -> Result<(), Failure> {
    let context = EnvironmentContext::begin(run, input, EnvironmentState::Pausing).await?;
    run.plan(["survey", STATELESS.name, STATEFUL.name, "verify", "room"]);
    if let Err(refusal) = run.step("survey", || context.require_stoppable()).await {
        return context.end(context.before.state, Err(refusal)).await;
    }
    context.end_paused("").await
}

pub(super) async fn resume(run: &Run, input: &EnvironmentInput) -> Result<(), Failure> {
    let context = EnvironmentContext::begin(run, input, EnvironmentState::Resuming).await?;
    run.plan(["room", "quota", STATEFUL.name, STATELESS.name]);
    let reserve_capacity = || async {
        let objects = context.objects().await?;
        let gone =
            || forbidden(&input.key, "has lost its namespace: delete it, and deploy it again");
        context.managed.find(&objects).await?.ok_or_else(gone)?;
        context.admit(&objects).await?;
        context.reserve_capacity(&context.last_good(&objects).await?).await
    };
    if let Err(refusal) = run.step("room", reserve_capacity).await {
        // A cancel may have come just after the ledger's yes.
        if context.before.state == EnvironmentState::Paused && refusal.is_cancellation() {
            run.cleanup("give-back", || context.pause_allocation()).await?;
        }
        return context.end(context.before.state, Err(refusal)).await;
    }
    let steps = async {
        let allow = || async {
            let objects = context.objects().await?;
            let manifests = context.last_good(&objects).await?;
            let ceilings = context.allow(&manifests, None).await?;
            context
                .bound_autoscalers(&context.deployer(&objects).await?, &manifests, &ceilings)
                .await?;
            // 0.1.0 can resume the operation only if this step has no result.
            Ok(Some(ceilings).filter(|it| !it.is_empty()))
        };
        let ceilings = run.step("quota", allow).await?.unwrap_or_default();
        for stage in [STATEFUL, STATELESS] {
            run.step(stage.name, || context.restart(stage, &ceilings)).await?;
        }
        run.cleanup("confirm", || context.end_hold()).await
    };
    let outcome = context.holding(steps).await;
    let state = if outcome.is_ok() { EnvironmentState::Running } else { EnvironmentState::Failed };
    context.end(state, outcome).await
}

fn is_running_pod(live: &Workload) -> bool {
    live.kind() == Kind::Pod && !live.is_finished() && !live.is_terminating()
}

impl EnvironmentContext<'_> {
    /// Stopping half of an environment for a pause that cannot succeed helps nobody.
    async fn require_stoppable(&self) -> Result<(), Failure> {
        let objects = self.objects().await?;
        self.managed.require_open(&objects).await?;
        let (manifests, all) = (self.last_good(&objects).await?, self.workloads(&objects).await?);
        let obstacle = all.running_pods().find_map(|(pod, owner)| match owner {
            RootOwner::Unknown => Some((pod, "which an operator runs")),
            RootOwner::Workload(own)
                if is_running_pod(own) && !manifests.keeps(own) && !is_hook(own) =>
            {
                Some((pod, "which has no controller and is not in its manifests"))
            }
            _ => None,
        });
        let Some((pod, why)) = obstacle else { return Ok(()) };
        let problem = format!("cannot be paused while it has {}, {why}", ObjectRef::of_live(pod));
        Err(forbidden(&self.input.key, &problem))
    }

    /// Stops everything and ends the operation. The names of the steps start with `prefix`.
    pub(super) async fn end_paused(&self, prefix: &str) -> Result<(), Failure> {
        let outcome = self.stop_all(prefix).await;
        let state =
            if outcome.is_ok() { EnvironmentState::Paused } else { EnvironmentState::Failed };
        self.end(state, outcome).await
    }

    async fn stop_all(&self, prefix: &str) -> Result<(), Failure> {
        let name = |step| format!("{prefix}{step}");
        for stage in [STATELESS, STATEFUL] {
            self.run.step(&name(stage.name), || self.stop(stage)).await?;
        }
        let verify = || async {
            Ok(self.until_stopped(&self.objects().await?, self.timeout, |_| true).await?)
        };
        self.run.step(&name("verify"), verify).await?;
        let give_up_room = || async {
            self.pause_allocation().await?;
            self.allow_no_pod(&self.objects().await?).await
        };
        self.run.cleanup(&name("room"), give_up_room).await
    }

    async fn stop(&self, stage: Stage) -> Result<(), Failure> {
        let objects = self.objects().await?;
        for wave in stage.waves.iter().rev() {
            for live in self.workloads(&objects).await?.of_wave(*wave) {
                objects.pause(live).await?;
                if is_running_pod(live) {
                    objects.delete_live(live).await?;
                }
            }
            // These are read once no CronJob can start another.
            for job in self.workloads(&objects).await?.cron_runs(*wave) {
                objects.pause(job).await?;
            }
            let is_of_wave = |owner: &RootOwner<'_>| match owner {
                RootOwner::Workload(live) => Wave::of_live(live) == *wave,
                RootOwner::Gone | RootOwner::Unknown => false,
            };
            self.until_stopped(&objects, self.timeout, is_of_wave).await?;
        }
        Ok(())
    }

    async fn restart(&self, stage: Stage, ceilings: &Ceilings) -> Result<(), Failure> {
        let objects = self.objects().await?;
        let (manifests, deployer) =
            (self.last_good(&objects).await?, self.deployer(&objects).await?);
        let scaling = manifests.scaling(ceilings);
        for wave in stage.waves {
            let mut pods = manifests.of_wave(*wave);
            pods.retain(|object| kind_of(object) == ("", "Pod"));
            for pod in pods {
                if objects.workload(&ObjectRef::of(pod)?).await?.is_none_or(|it| !it.is_finished())
                {
                    deployer.put(pod, Jobs::Run, scaling, self.wait()).await?;
                }
            }
            let all = self.workloads(&objects).await?;
            let mut wanted = all.of_wave(*wave);
            for live in wanted.iter().copied().chain(all.cron_runs(*wave)) {
                objects.unpause(live).await?;
            }
            // The tenant's quota may have less headroom than it had before the pause.
            for live in self.workloads(&objects).await?.of_wave(*wave) {
                if let Some(replicas) = scaling.cut(live) {
                    objects
                        .set_scale(live, Scale::Replicas { replicas, deletes_claims: false })
                        .await?;
                }
            }
            wanted.retain(|live| !live.is_finished() && !is_hook(live));
            let wanted = wanted.into_iter().map(|live| ObjectRef::of_live(live)).collect();
            until_ready(&objects, wanted, self.wait()).await?;
        }
        Ok(())
    }
}
