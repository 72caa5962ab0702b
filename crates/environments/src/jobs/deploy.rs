//! Deploys a revision, stage by stage.

use std::time::Duration;

use berth_kube::dynamic::ObjectRef;
use berth_model::Reason;
use berth_model::environment::{Environment, EnvironmentState};
use berth_operations::{Failure, Retry, Run};
use berth_proto::v1;
use secrecy::SecretString;

use super::context::{
    CONTROL_PLANE, EnvironmentContext, find, follow, forbidden, parse, require_unsuspended,
};
use super::room::{allocate, place_of};
use crate::deployer::{Deployer, Jobs};
use crate::ready::until_ready;
use crate::stage::{STAGES, Stage};
use crate::workloads::{Workloads, uid};
use crate::{EnvironmentInput, Manifests};

/// How many clusters a first deploy tries.
const MAX_CLUSTERS: usize = 3;

/// A deploy on one cluster.
pub(super) struct Attempt<'a> {
    pub(super) visit: EnvironmentContext<'a>,
    pub(super) manifests: &'a Manifests,
    /// From 1.
    number: usize,
}

/// Steps on a later cluster have names of their own, such as `stateful:2`.
fn step_name(name: &str, attempt: usize) -> String {
    if attempt == 1 { name.into() } else { format!("{name}:{attempt}") }
}

pub(super) async fn deploy(run: &Run, order: &EnvironmentInput) -> Result<(), Failure> {
    order.warnings.iter().for_each(|warning| run.warn(warning));
    let text = run.payload().await?;
    let manifests = parse(&order.key, text.clone()).await?;
    run.cleanup("allocate", || place(run, order, &manifests)).await?;
    let mut number = 1;
    loop {
        follow(run, &order.key).await?;
        let before = run.cleanup(&step_name("begin", number), || begin(run, order, &text)).await?;
        let visit = EnvironmentContext::new(run, order, before, order.deploy_timeout());
        let attempt = Attempt { visit, manifests: &manifests, number };
        let (failure, has_changed) = match attempt.prepare().await {
            // The ledger may have taken a resize whose answer was not waited for.
            Err(failure) => (failure.clone(), failure.is_cancellation() && failure.step == "room"),
            Ok(()) => match attempt.visit.holding(attempt.roll_out()).await {
                Ok(()) => return attempt.finish().await,
                Err(failure) => (failure, true),
            },
        };
        if attempt.visit.before.current().is_some() {
            return match has_changed {
                true => attempt.revert(failure).await,
                false => attempt.visit.end(attempt.visit.before.state, Err(failure)).await,
            };
        }
        attempt.abandon(failure, number < MAX_CLUSTERS).await?;
        number += 1;
    }
}

/// The request has allocated, unless this is a retry or has waited behind a deletion or a failure.
async fn place(run: &Run, order: &EnvironmentInput, manifests: &Manifests) -> Result<(), Failure> {
    if run.store().environment(&order.key).await?.is_some() {
        return Ok(());
    }
    let request = v1::AllocateRequest {
        request_id: run.request_id("allocate"),
        ..order.allocate_request(manifests.demand())
    };
    let allocation = match allocate(run, request).await {
        Err(failure)
            if failure.is(Reason::ApplicationTaken) && find(run, &order.key).await.is_ok() =>
        {
            return Ok(());
        }
        allocation => allocation?,
    };
    let (id, cluster) = place_of(&allocation)?;
    let environment = order.environment(id, cluster, run.spec.id, berth_runtime::now());
    run.apply(vec![run.store().put_environment(&environment)?]).await
}

/// Stores the revision, and returns the environment as it was.
async fn begin(
    run: &Run,
    order: &EnvironmentInput,
    text: &SecretString,
) -> Result<Environment, Failure> {
    let (store, operation) = (run.store(), run.spec.id);
    require_unsuspended(run, &order.key).await?;
    let mut environment = find(run, &order.key).await?;
    if environment.state == EnvironmentState::Paused {
        return Err(forbidden(&order.key, "is paused: resume it first"));
    }
    // A step's result is stored with every renewal, so it has only what the steps need.
    let mut before = environment.clone();
    before.revisions.retain(|revision| Some(revision.number) == environment.current());
    if before.state == EnvironmentState::Deploying {
        // An earlier attempt at this step got as far as its write.
        before.state = EnvironmentState::Running;
    }

    let number = environment.revise(operation, order.restores, berth_runtime::now());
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
        let Self { visit, manifests, .. } = self;
        let (run, home) = (visit.run, &visit.home);
        let stages = STAGES.map(|stage| stage.name);
        let plan =
            [&["namespace", "check", "room", "quota"][..], &stages, &["verify", "prune"]].concat();
        run.plan(plan.into_iter().map(|step| self.name(step)).collect::<Vec<_>>());

        let furnish = || async {
            let (objects, wait) =
                (visit.objects().await?, visit.wait_for(CONTROL_PLANE.max(visit.timeout)));
            home.claim(&objects, visit.order.pod_security, None, wait).await?;
            home.require_open(&objects).await?;
            home.admit(&objects).await?;
            home.until_admitted(&visit.deployer(&objects).await?.objects, wait).await
        };
        run.step(&self.name("namespace"), furnish).await?;
        let check = || async {
            let objects = visit.objects().await?;
            visit
                .deployer(&objects)
                .await?
                .check(&visit.with_claims(&objects, manifests).await?)
                .await
        };
        run.step(&self.name("check"), check).await?;
        let take_room = || async {
            visit.take_room(&visit.with_claims(&visit.objects().await?, manifests).await?).await
        };
        run.step(&self.name("room"), take_room).await
    }

    async fn roll_out(&self) -> Result<(), Failure> {
        let Self { visit, manifests, .. } = self;
        let widen = || async {
            visit.amend(|environment| environment.kinds.extend(manifests.kinds())).await?;
            visit.widen_quota(&visit.objects().await?).await
        };
        visit.run.step(&self.name("quota"), widen).await?;
        for stage in STAGES {
            visit.run.step(&self.name(stage.name), || self.start(stage)).await?;
        }
        let verify = || async {
            let all: Vec<_> = manifests.objects().iter().collect();
            Ok(until_ready(&visit.objects().await?, &all, visit.wait()).await?)
        };
        visit.run.step(&self.name("verify"), verify).await
    }

    async fn start(&self, stage: Stage) -> Result<(), Failure> {
        let (visit, objects) = (&self.visit, self.visit.objects().await?);
        let manifests = visit.with_claims(&objects, self.manifests).await?;
        let deployer = visit.deployer(&objects).await?;
        for wave in stage.waves {
            let wanted = manifests.of_wave(*wave);
            for object in &wanted {
                deployer
                    .put(object, Jobs::Run, visit.wait_for(CONTROL_PLANE.max(visit.timeout)))
                    .await?;
            }
            until_ready(&objects, &wanted, visit.wait()).await?;
        }
        Ok(())
    }

    /// The revision is good from here on, so what fails now is only warned of.
    async fn finish(&self) -> Result<(), Failure> {
        let Self { visit, manifests, .. } = self;
        let run = visit.run;
        let tidy = || async {
            visit
                .amend(|environment| {
                    environment.conclude(run.spec.id, Ok(()));
                    environment.timeout = visit.timeout;
                })
                .await?;
            visit.end_hold().await?;
            let objects = visit.objects().await?;
            let has_pruned = visit.prune(&visit.deployer(&objects).await?, manifests).await;
            visit.fit_quota(&objects).await?;
            has_pruned
        };
        let tidied = match run.cleanup(&self.name("prune"), tidy).await {
            Ok(true) => {
                run.step(&self.name("drain"), || visit.until_orphans_end(visit.timeout)).await
            }
            other => other.map(drop),
        };
        if let Err(failure) = tidied {
            run.warn(&format!("the revision runs, but tidying up after it failed: {failure}"));
        }
        visit.end(EnvironmentState::Running, Ok(())).await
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
            let reference = ObjectRef::of(live)?;
            match deployer.objects.delete(&reference, uid(live)).await.map_err(Failure::from) {
                Err(failure) if failure.retry == Retry::Never => {
                    is_complete = false;
                    self.run.warn(&format!("not pruned: {failure}"));
                }
                deleted => drop(deleted?),
            }
        }
        if is_complete {
            self.amend(|environment| environment.kinds = manifests.kinds()).await?;
        }
        Ok(!leftovers.is_empty())
    }

    /// Waits for the pods of the workloads that have been deleted.
    pub(super) async fn until_orphans_end(&self, timeout: Duration) -> Result<(), Failure> {
        let (objects, wait) = (self.objects().await?, self.wait_for(timeout));
        Ok(Workloads::until_stopped(&objects, &self.home.namespace, wait, |keeper| {
            keeper.is_going()
        })
        .await?)
    }
}
