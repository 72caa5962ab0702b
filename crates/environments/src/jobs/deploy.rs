//! Deploys a revision, stage by stage.

use std::time::Duration;

use berth_model::Reason;
use berth_model::environment::{Environment, EnvironmentState};
use berth_operations::{Failure, Retry, Run};
use berth_proto::v1;
use secrecy::SecretString;

use super::allocation::{allocate, place_of};
use super::context::{
    CONTROL_PLANE, EnvironmentContext, find, follow, forbidden, parse, require_unsuspended,
};
use crate::deployer::{Deployer, Jobs};
use crate::ready::{references, until_ready};
use crate::stage::{STAGES, Stage};
use crate::{EnvironmentInput, Manifests};

/// How many clusters a first deploy tries.
const MAX_CLUSTERS: usize = 3;

/// A deploy on one cluster.
pub(super) struct Attempt<'a> {
    pub(super) context: EnvironmentContext<'a>,
    pub(super) manifests: &'a Manifests,
    /// From 1.
    number: usize,
}

/// Steps on a later cluster have names of their own, such as `stateful:2`.
fn step_name(name: &str, attempt: usize) -> String {
    if attempt == 1 { name.into() } else { format!("{name}:{attempt}") }
}

pub(super) async fn deploy(run: &Run, input: &EnvironmentInput) -> Result<(), Failure> {
    input.warnings.iter().for_each(|warning| run.warn(warning));
    let text = run.payload().await?;
    let manifests = parse(&input.key, text.clone()).await?;
    run.cleanup("allocate", || place(run, input, &manifests)).await?;
    let mut number = 1;
    loop {
        follow(run, &input.key).await?;
        let before = run.cleanup(&step_name("begin", number), || begin(run, input, &text)).await?;
        let context = EnvironmentContext::new(run, input, before, input.deploy_timeout());
        let attempt = Attempt { context, manifests: &manifests, number };
        let (failure, has_changed) = match attempt.prepare().await {
            // The ledger may have taken a resize whose answer was not waited for.
            Err(failure) => (failure.clone(), failure.is_cancellation() && failure.step == "room"),
            Ok(()) => match attempt.context.holding(attempt.roll_out()).await {
                Ok(()) => return attempt.finish().await,
                Err(failure) => (failure, true),
            },
        };
        if attempt.context.before.current().is_some() {
            return match has_changed {
                true => attempt.revert(failure).await,
                false => attempt.context.end(attempt.context.before.state, Err(failure)).await,
            };
        }
        attempt.abandon(failure, number < MAX_CLUSTERS).await?;
        number += 1;
    }
}

/// The request has allocated, unless this is a retry or has waited behind a deletion or a failure.
async fn place(run: &Run, input: &EnvironmentInput, manifests: &Manifests) -> Result<(), Failure> {
    if run.store().environment(&input.key).await?.is_some() {
        return Ok(());
    }
    let request = v1::AllocateRequest {
        request_id: run.request_id("allocate"),
        ..input.allocate_request(manifests.demand())
    };
    let allocation = match allocate(run, request).await {
        Err(failure)
            if failure.is(Reason::ApplicationTaken) && find(run, &input.key).await.is_ok() =>
        {
            return Ok(());
        }
        allocation => allocation?,
    };
    let (id, cluster) = place_of(&allocation)?;
    let environment = input.environment(id, cluster, run.spec.id, berth_runtime::now());
    run.apply(vec![run.store().put_environment(&environment)?]).await
}

/// Stores the revision, and returns the environment as it was.
async fn begin(
    run: &Run,
    input: &EnvironmentInput,
    text: &SecretString,
) -> Result<Environment, Failure> {
    let (store, operation) = (run.store(), run.spec.id);
    require_unsuspended(run, &input.key).await?;
    let mut environment = find(run, &input.key).await?;
    if environment.state == EnvironmentState::Paused {
        return Err(forbidden(&input.key, "is paused: resume it first"));
    }
    // A step's result is stored with every renewal, so it has only what the steps need.
    let mut before = environment.clone();
    before.revisions.retain(|revision| Some(revision.number) == environment.current());
    if before.state == EnvironmentState::Deploying {
        // An earlier attempt at this step got as far as its write.
        before.state = EnvironmentState::Running;
    }

    let number = environment.revise(operation, input.restores, berth_runtime::now());
    (environment.state, environment.operation) = (EnvironmentState::Deploying, operation);
    environment.message.clear();
    let mut writes = vec![store.put_manifests(&environment, number, text)?];
    for old in environment.forget_old_revisions() {
        writes.push(store.delete_manifests(&environment, old));
    }
    writes.push(store.put_environment(&environment)?);
    run.apply(writes).await?;
    Ok(before)
}

impl Attempt<'_> {
    pub(super) fn name(&self, step: &str) -> String {
        step_name(step, self.number)
    }

    /// The steps that change nothing that runs.
    async fn prepare(&self) -> Result<(), Failure> {
        let Self { context, manifests, .. } = self;
        let (run, managed) = (context.run, &context.managed);
        let stages = STAGES.map(|stage| stage.name);
        let plan =
            [&["namespace", "check", "room", "quota"][..], &stages, &["verify", "prune"]].concat();
        run.plan(plan.into_iter().map(|step| self.name(step)).collect::<Vec<_>>());

        let set_up = || async {
            let (objects, wait) =
                (context.objects().await?, context.wait_for(CONTROL_PLANE.max(context.timeout)));
            managed.claim(&objects, context.input.pod_security, None, wait).await?;
            managed.require_open(&objects).await?;
            managed.admit(&objects).await?;
            managed.until_admitted(&context.deployer(&objects).await?.objects, wait).await
        };
        run.step(&self.name("namespace"), set_up).await?;
        let check = || async {
            let objects = context.objects().await?;
            context
                .deployer(&objects)
                .await?
                .check(&context.with_claims(&objects, manifests).await?)
                .await
        };
        run.step(&self.name("check"), check).await?;
        let reserve_capacity = || async {
            context
                .reserve_capacity(&context.with_claims(&context.objects().await?, manifests).await?)
                .await
        };
        run.step(&self.name("room"), reserve_capacity).await
    }

    async fn roll_out(&self) -> Result<(), Failure> {
        let Self { context, manifests, .. } = self;
        let widen = || async {
            context.amend(|environment| environment.kinds.extend(manifests.kinds())).await?;
            context.widen_quota(&context.objects().await?).await
        };
        context.run.step(&self.name("quota"), widen).await?;
        for stage in STAGES {
            context.run.step(&self.name(stage.name), || self.start(stage)).await?;
        }
        let verify = || async {
            let all = references(manifests.objects());
            Ok(until_ready(&context.objects().await?, all, context.wait()).await?)
        };
        context.run.step(&self.name("verify"), verify).await
    }

    async fn start(&self, stage: Stage) -> Result<(), Failure> {
        let (context, objects) = (&self.context, self.context.objects().await?);
        let manifests = context.with_claims(&objects, self.manifests).await?;
        let deployer = context.deployer(&objects).await?;
        for wave in stage.waves {
            let wanted = manifests.of_wave(*wave);
            for object in &wanted {
                deployer
                    .put(object, Jobs::Run, context.wait_for(CONTROL_PLANE.max(context.timeout)))
                    .await?;
            }
            until_ready(&objects, references(wanted), context.wait()).await?;
        }
        Ok(())
    }

    /// The revision is good from here on, so what fails now is only warned of.
    async fn finish(&self) -> Result<(), Failure> {
        let Self { context, manifests, .. } = self;
        let run = context.run;
        let tidy = || async {
            context
                .amend(|environment| {
                    environment.conclude(run.spec.id, Ok(()));
                    environment.timeout = context.timeout;
                })
                .await?;
            context.end_hold().await?;
            let objects = context.objects().await?;
            let has_pruned = context.prune(&context.deployer(&objects).await?, manifests).await;
            context.fit_quota(&objects).await?;
            has_pruned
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
        context.end(EnvironmentState::Running, Ok(())).await
    }
}

impl EnvironmentContext<'_> {
    /// Deletes what `manifests` lack, and returns whether there was any. What is refused is warned
    /// of, and left for the next deploy.
    pub(super) async fn prune(
        &self,
        deployer: &Deployer<'_>,
        manifests: &Manifests,
    ) -> Result<bool, Failure> {
        let leftovers = deployer.leftovers(&self.environment().await?.kinds, manifests).await?;
        let mut is_complete = true;
        for live in &leftovers {
            match deployer.objects.delete_live(live).await.map_err(Failure::from) {
                Err(failure) if failure.retry == Retry::Never => {
                    is_complete = false;
                    self.run.warn(&format!("not pruned: {failure}"));
                }
                deleted => deleted?,
            }
        }
        if is_complete {
            self.amend(|environment| environment.kinds = manifests.kinds()).await?;
        }
        Ok(!leftovers.is_empty())
    }

    /// Waits for the pods of the workloads that have been deleted.
    pub(super) async fn until_orphans_end(&self, timeout: Duration) -> Result<(), Failure> {
        Ok(self.until_stopped(&self.objects().await?, timeout, |owner| owner.is_deleted()).await?)
    }
}
