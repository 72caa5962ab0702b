//! Applies a revision on one cluster: its hooks, and its objects stage by stage.

use std::time::Duration;

use berth_kube::objects::{DynamicObject, ObjectRef, text};
use berth_model::AllocationId;
use berth_model::budget::Ceilings;
use berth_operations::{Failure, Retry};
use serde_json::Value;

use super::context::EnvironmentContext;
use crate::Manifests;
use crate::deployer::{Deployer, Jobs};
use crate::hooks::Phase;
use crate::ready::{references, until_ready, until_succeeded};
use crate::scaling::{Scaling, is_autoscaler};
use crate::stage::{STAGES, Stage, Wave, is_run_once};

/// How many waits a rollout has besides its hooks, and the time for its calls.
const WAITS: u32 = 11;
const MARGIN: Duration = Duration::from_mins(30);

/// A deploy on one cluster.
pub(super) struct Attempt<'a> {
    pub(super) context: EnvironmentContext<'a>,
    pub(super) manifests: &'a Manifests,
    /// From 1.
    pub(super) number: usize,
}

/// Steps on a later cluster have names of their own, such as `stateful:2`.
pub(super) fn step_name(name: &str, attempt: usize) -> String {
    if attempt == 1 { name.into() } else { format!("{name}:{attempt}") }
}

impl Attempt<'_> {
    pub(super) fn name(&self, step: &str) -> String {
        step_name(step, self.number)
    }

    fn hook_step(&self, phase: Phase) -> Option<&'static str> {
        self.manifests.hooks(phase).next().map(|_| phase.step())
    }

    /// The steps that change nothing that runs. The namespace may be a `predecessor`'s.
    pub(super) async fn prepare(&self, predecessor: Option<AllocationId>) -> Result<(), Failure> {
        let Self { context, manifests, .. } = self;
        let run = context.run;
        let plan = (["namespace", "check", "room", "quota"].into_iter())
            .chain(self.hook_step(Phase::Pre))
            .chain(STAGES.map(|stage| stage.name))
            .chain(["verify"])
            .chain(self.hook_step(Phase::Post))
            .chain(["prune"]);
        run.plan(plan.map(|step| self.name(step)));

        let set_up = || async {
            let (objects, level) = (context.objects().await?, context.input.policy.pod_security);
            context.managed.claim(&objects, level, predecessor, context.patient_wait()).await?;
            context.admit(&objects).await
        };
        run.step(&self.name("namespace"), set_up).await?;
        let check = || async {
            let objects = context.objects().await?;
            let manifests = context.with_claims(&objects, manifests).await?;
            context.deployer(&objects).await?.check(&manifests).await
        };
        run.step(&self.name("check"), check).await?;
        let reserve_capacity = || async {
            let manifests = context.with_claims(&context.objects().await?, manifests).await?;
            context.reserve_capacity(&manifests).await
        };
        run.step(&self.name("room"), reserve_capacity).await
    }

    pub(super) async fn roll_out(&self) -> Result<(), Failure> {
        let Self { context, manifests, .. } = self;
        let widen = || async {
            context.amend(|environment| environment.kinds.extend(manifests.kinds())).await?;
            let waits = manifests.running_hooks().fold(WAITS, |waits, _| waits + 1);
            let ceilings = context.allow(manifests, Some(context.timeout * waits + MARGIN)).await?;
            // 0.1.0 can resume the operation only if this step has no result.
            Ok(Some(ceilings).filter(|it| !it.is_empty()))
        };
        let ceilings = &context.run.step(&self.name("quota"), widen).await?.unwrap_or_default();
        self.run_hooks(Phase::Pre, ceilings).await?;
        for stage in STAGES {
            context.run.step(&self.name(stage.name), || self.start(stage, ceilings)).await?;
        }
        let verify = || async {
            let all = references(manifests.objects());
            Ok(until_ready(&context.objects().await?, all, context.wait()).await?)
        };
        context.run.step(&self.name("verify"), verify).await?;
        self.run_hooks(Phase::Post, ceilings).await
    }

    async fn run_hooks(&self, phase: Phase, ceilings: &Ceilings) -> Result<(), Failure> {
        let (context, Some(step)) = (&self.context, self.hook_step(phase)) else { return Ok(()) };
        let run_all = || async {
            let objects = context.objects().await?;
            let manifests = context.with_claims(&objects, self.manifests).await?;
            let mut deployer = context.deployer(&objects).await?;
            for hook in manifests.hooks(phase) {
                let object = hook.for_run(&format!("{}/{phase}", context.run.spec.id));
                deployer
                    .put(&object, Jobs::Run, manifests.scaling(ceilings), context.patient_wait())
                    .await?;
                if is_run_once(&object) {
                    until_succeeded(&objects, &ObjectRef::of(&object)?, context.wait()).await?;
                    // A token is good for two waits.
                    deployer = context.deployer(&objects).await?;
                }
            }
            Ok(())
        };
        context.run.step(&self.name(step), run_all).await
    }

    async fn start(&self, stage: Stage, ceilings: &Ceilings) -> Result<(), Failure> {
        let (context, objects) = (&self.context, self.context.objects().await?);
        let manifests = context.with_claims(&objects, self.manifests).await?;
        let scaling = manifests.scaling(ceilings);
        for wave in stage.waves {
            let deployer = context.deployer(&objects).await?;
            if *wave == Wave::Configuration {
                context.lay_ground(&deployer, &manifests, ceilings).await?;
            }
            let wanted = manifests.of_wave(*wave);
            self.shrink_first(&deployer, &wanted, scaling).await?;
            for object in &wanted {
                deployer.put(object, Jobs::Run, scaling, context.patient_wait()).await?;
            }
            until_ready(&objects, references(wanted), context.wait()).await?;
        }
        Ok(())
    }

    /// Rolls a wave out without its autoscalers, if it has Deployments that must be held back.
    async fn shrink_first(
        &self,
        deployer: &Deployer<'_>,
        wave: &[&Value],
        scaling: Scaling<'_>,
    ) -> Result<(), Failure> {
        let mut all = Vec::new();
        for object in
            wave.iter().filter(|it| !is_autoscaler(text(&it["apiVersion"]), text(&it["kind"])))
        {
            all.push((*object, deployer.held_back(object, scaling).await?));
        }
        if all.iter().all(|(_, held)| held.is_none()) {
            return Ok(());
        }
        for (object, held) in &all {
            let (object, scaling) =
                held.as_ref().map_or((*object, scaling), |it| (it, Scaling::NONE));
            deployer.put(object, Jobs::Run, scaling, self.context.patient_wait()).await?;
        }
        let held = references(all.iter().filter_map(|(_, held)| held.as_ref()));
        Ok(until_ready(deployer.own, held, self.context.wait()).await?)
    }

    /// The revision is good from here on, so what fails now is only warned of.
    pub(super) async fn tidy_up(&self) {
        let (context, run) = (&self.context, self.context.run);
        let tidy = || async {
            context
                .amend(|environment| {
                    environment.conclude(run.spec.id, Ok(()));
                    environment.timeout = context.timeout;
                })
                .await?;
            let objects = context.objects().await?;
            let lasting = context.with_claims(&objects, self.manifests).await?.on(None);
            if self.manifests.runs_hook_pods() {
                context.shrink_to(&lasting).await?;
            }
            context.end_hold().await?;
            let deployer = context.deployer(&objects).await?;
            let pruned = context.prune(&deployer, |live| lasting.keeps(live)).await;
            if pruned.as_ref().is_ok_and(|pruned| pruned.is_complete) {
                let kept = lasting.kept_kinds();
                context
                    .amend(|environment| environment.kinds.retain(|kind| kept.contains(kind)))
                    .await?;
            }
            context
                .bound_autoscalers(&deployer, &lasting, &context.allow(&lasting, None).await?)
                .await?;
            Ok(pruned?.has_deleted)
        };
        let tidied = match run.cleanup(&self.name("prune"), tidy).await {
            Ok(true) => {
                run.step(&self.name("drain"), || context.until_orphans_end(context.timeout)).await
            }
            other => other.map(drop),
        };
        if let Err(failure) = tidied {
            run.warn(&format!("the revision runs, but tidying up after it failed: {failure}"));
        }
    }
}

pub(super) struct Pruned {
    has_deleted: bool,
    is_complete: bool,
}

impl EnvironmentContext<'_> {
    /// Removes the autoscalers that would undo the new replica counts, and makes what a hook of an
    /// install would have left.
    pub(super) async fn lay_ground(
        &self,
        deployer: &Deployer<'_>,
        manifests: &Manifests,
        ceilings: &Ceilings,
    ) -> Result<(), Failure> {
        let mut kinds = self.environment().await?.kinds;
        kinds.retain(|(api_version, kind)| is_autoscaler(api_version, kind));
        for live in deployer.leftovers(&kinds, |live| manifests.keeps(live)).await? {
            deployer.delete(&live).await?;
        }
        for object in manifests.lasting_hooks() {
            deployer.supply(object, manifests.scaling(ceilings), self.patient_wait()).await?;
        }
        Ok(())
    }

    /// Gives each autoscaler the maximum that the budget now allows.
    pub(super) async fn bound_autoscalers(
        &self,
        deployer: &Deployer<'_>,
        manifests: &Manifests,
        ceilings: &Ceilings,
    ) -> Result<(), Failure> {
        for object in manifests.objects() {
            if is_autoscaler(text(&object["apiVersion"]), text(&object["kind"])) {
                deployer
                    .put(object, Jobs::Run, manifests.scaling(ceilings), self.patient_wait())
                    .await?;
            }
        }
        Ok(())
    }

    /// Deletes what was applied and is not to stay. What is refused is warned of, and left for the
    /// next deploy.
    pub(super) async fn prune(
        &self,
        deployer: &Deployer<'_>,
        stays: impl Fn(&DynamicObject) -> bool,
    ) -> Result<Pruned, Failure> {
        let leftovers = deployer.leftovers(&self.environment().await?.kinds, stays).await?;
        let mut pruned = Pruned { has_deleted: !leftovers.is_empty(), is_complete: true };
        for live in &leftovers {
            match deployer.delete(live).await.map_err(Failure::from) {
                Err(failure) if failure.retry == Retry::Never => {
                    pruned.is_complete = false;
                    self.run.warn(&format!("not pruned: {failure}"));
                }
                deleted => deleted?,
            }
        }
        Ok(pruned)
    }

    /// Waits for the pods of the workloads that have been deleted.
    pub(super) async fn until_orphans_end(&self, timeout: Duration) -> Result<(), Failure> {
        Ok(self.until_stopped(&self.objects().await?, timeout, |owner| owner.is_deleted()).await?)
    }
}
