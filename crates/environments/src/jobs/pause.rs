//! Stops an environment's services and frees their compute, and undoes that.

use berth_kube::dynamic::{ObjectRef, Objects};
use berth_model::environment::EnvironmentState;
use berth_operations::{Failure, Run};
use serde_json::Value;

use super::context::{EnvironmentContext, forbidden};
use crate::deployer::Jobs;
use crate::ready::until_ready;
use crate::stage::{STATEFUL, STATELESS, Stage, Wave, kind_of};
use crate::workloads::{Keeper, Workloads, is_finished, is_leaving, uid};
use crate::{EnvironmentInput, switch};

pub(super) async fn pause(run: &Run, order: &EnvironmentInput) -> Result<(), Failure> {
    let visit = EnvironmentContext::begin(run, order, EnvironmentState::Pausing).await?;
    run.plan(["survey", STATELESS.name, STATEFUL.name, "verify", "room"]);
    if let Err(refusal) = run.step("survey", || visit.require_stoppable()).await {
        return visit.end(visit.before.state, Err(refusal)).await;
    }
    let steps = async {
        for stage in [STATELESS, STATEFUL] {
            run.step(stage.name, || visit.stop(stage)).await?;
        }
        let verify = || async {
            let objects = visit.objects().await?;
            Ok(Workloads::until_stopped(&objects, &visit.home.namespace, visit.wait(), |_| true)
                .await?)
        };
        run.step("verify", verify).await?;
        run.cleanup("room", || visit.pause_room()).await
    };
    let outcome = steps.await;
    let state = if outcome.is_ok() { EnvironmentState::Paused } else { EnvironmentState::Failed };
    visit.end(state, outcome).await
}

pub(super) async fn resume(run: &Run, order: &EnvironmentInput) -> Result<(), Failure> {
    let visit = EnvironmentContext::begin(run, order, EnvironmentState::Resuming).await?;
    run.plan(["room", "quota", STATEFUL.name, STATELESS.name]);
    let take_room = || async {
        let objects = visit.objects().await?;
        let gone =
            || forbidden(&order.key, "has lost its namespace: delete it, and deploy it again");
        visit.home.find(&objects).await?.ok_or_else(gone)?;
        visit.home.require_open(&objects).await?;
        visit.take_room(&visit.last_good(&objects).await?).await
    };
    if let Err(refusal) = run.step("room", take_room).await {
        // A cancel may have come just after the ledger's yes.
        if visit.before.state == EnvironmentState::Paused && refusal.is_cancellation() {
            run.cleanup("give-back", || visit.pause_room()).await?;
        }
        return visit.end(visit.before.state, Err(refusal)).await;
    }
    let steps = async {
        run.step("quota", || async { visit.fit_quota(&visit.objects().await?).await }).await?;
        for stage in [STATEFUL, STATELESS] {
            run.step(stage.name, || visit.restart(stage)).await?;
        }
        run.cleanup("confirm", || visit.end_hold()).await
    };
    let outcome = visit.holding(steps).await;
    let state = if outcome.is_ok() { EnvironmentState::Running } else { EnvironmentState::Failed };
    visit.end(state, outcome).await
}

fn is_running_pod(live: &Value) -> bool {
    live["kind"] == "Pod" && !is_finished(live) && !is_leaving(live)
}

impl EnvironmentContext<'_> {
    pub(super) async fn workloads(&self, objects: &Objects) -> Result<Workloads, Failure> {
        Ok(Workloads::read(objects, &self.home.namespace).await?)
    }

    /// Stopping half of an environment for a pause that cannot succeed helps nobody.
    async fn require_stoppable(&self) -> Result<(), Failure> {
        let objects = self.objects().await?;
        self.home.require_open(&objects).await?;
        let (manifests, all) = (self.last_good(&objects).await?, self.workloads(&objects).await?);
        let obstacle = all.running_pods().find_map(|(pod, keeper)| match keeper {
            Keeper::Unknown => Some((pod, "which an operator runs")),
            Keeper::Workload(own) if is_running_pod(own) && !manifests.has(own) => {
                Some((pod, "which has no controller and is not in its manifests"))
            }
            _ => None,
        });
        let Some((pod, why)) = obstacle else { return Ok(()) };
        let problem = format!("cannot be paused while it has {}, {why}", ObjectRef::of(pod)?);
        Err(forbidden(&self.order.key, &problem))
    }

    async fn stop(&self, stage: Stage) -> Result<(), Failure> {
        let objects = self.objects().await?;
        for wave in stage.waves.iter().rev() {
            for live in self.workloads(&objects).await?.of_wave(*wave) {
                switch::stop(&objects, live).await?;
                if is_running_pod(live) {
                    objects.delete(&ObjectRef::of(live)?, uid(live)).await?;
                }
            }
            // These are read once no CronJob can start another.
            for job in self.workloads(&objects).await?.cron_runs(*wave) {
                switch::stop(&objects, job).await?;
            }
            let is_of_wave = |keeper: &Keeper<'_>| match keeper {
                Keeper::Workload(live) => Wave::of(live) == *wave,
                Keeper::Gone | Keeper::Unknown => false,
            };
            Workloads::until_stopped(&objects, &self.home.namespace, self.wait(), is_of_wave)
                .await?;
        }
        Ok(())
    }

    async fn restart(&self, stage: Stage) -> Result<(), Failure> {
        let objects = self.objects().await?;
        let (manifests, deployer) =
            (self.last_good(&objects).await?, self.deployer(&objects).await?);
        for wave in stage.waves {
            for pod in manifests.of_wave(*wave) {
                if kind_of(pod) == ("", "Pod")
                    && !objects
                        .get(&ObjectRef::of(pod)?)
                        .await?
                        .is_some_and(|live| is_finished(&live))
                {
                    deployer.put(pod, Jobs::Run, self.wait()).await?;
                }
            }
            let all = self.workloads(&objects).await?;
            let mut wanted = all.of_wave(*wave);
            for live in wanted.iter().copied().chain(all.cron_runs(*wave)) {
                switch::start(&objects, live).await?;
            }
            wanted.retain(|live| !is_finished(live));
            until_ready(&objects, &wanted, self.wait()).await?;
        }
        Ok(())
    }
}
