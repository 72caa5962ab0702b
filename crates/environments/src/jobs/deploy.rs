//! Deploys a revision, and finds a first one its cluster.

use berth_model::environment::{Environment, EnvironmentState};
use berth_model::{Namespace, Reason};
use berth_operations::{Failure, Run};
use berth_proto::v1;
use secrecy::SecretString;

use super::allocation::{allocate, place_of};
use super::context::{EnvironmentContext, find, follow, forbidden, parse, require_unsuspended};
use super::rollout::{Attempt, step_name};
use crate::{EnvironmentInput, Manifests, Occasion};

/// How many clusters a first deploy tries.
const MAX_CLUSTERS: usize = 3;

pub(super) async fn deploy(run: &Run, input: &EnvironmentInput) -> Result<(), Failure> {
    input.warnings.iter().for_each(|warning| run.warn(warning));
    let text = run.payload().await?;
    let stored = run.store().environment(&input.key).await?;
    let namespace = stored.map_or_else(|| input.home(), |stored| stored.namespace);
    let manifests =
        parse((&input.key, &namespace), text.clone(), Some(input.policy.clone())).await?;
    // A revision that is restored has had its hooks.
    let on = |occasion| manifests.clone().on(input.restores.is_none().then_some(occasion));
    run.cleanup("allocate", || async { place(run, input, &on(Occasion::Install)).await }).await?;
    let mut number = 1;
    loop {
        follow(run, &input.key).await?;
        let before = run
            .cleanup(&step_name("begin", number), || begin(run, input, &namespace, &text))
            .await?;
        let manifests = on(before.current().map_or(Occasion::Install, |_| Occasion::Upgrade));
        let context = EnvironmentContext::new(run, input, before, input.deploy_timeout());
        let attempt = Attempt { context, manifests: &manifests, number };
        let (failure, has_changed) = match attempt.prepare(None).await {
            // The ledger may have taken a resize whose answer was not waited for.
            Err(failure) => (failure.clone(), failure.is_cancellation() && failure.step == "room"),
            Ok(()) => match attempt.context.holding(attempt.roll_out()).await {
                Ok(()) => {
                    attempt.tidy_up().await;
                    return attempt.context.end(EnvironmentState::Running, Ok(())).await;
                }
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
    namespace: &Namespace,
    text: &SecretString,
) -> Result<Environment, Failure> {
    let (store, operation) = (run.store(), run.spec.id);
    require_unsuspended(run, &input.key).await?;
    let mut environment = find(run, &input.key).await?;
    if environment.state == EnvironmentState::Paused {
        return Err(forbidden(&input.key, "is paused: resume it first"));
    }
    if environment.namespace != *namespace {
        return Err(forbidden(&input.key, "has been deployed in another namespace meanwhile"));
    }
    let mut before = environment.clone().at_current();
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
