//! Brings one cluster to the state that a tenant should be in.

use berth_model::tenant::TENANT_LABEL;
use berth_model::{Namespace, StorageUser, TenantName};
use berth_operations::{Failure, FailureReason, Run, unless_unknown};
use berth_proto::internal::{CatchUpRequest, ListPresencesRequest, Presence};
use berth_store::Cause;

use super::context::ClusterContext;
use super::failures::Failures;
use super::namespaces::{self, Target};
use super::{Direction, leader, restore, stop, wanted};

const READ: &str = "read the tenant";
pub(super) const FIND: &str = "find namespaces";
const ELSEWHERE: &str = "check other namespaces";
const RECORD: &str = "record the cluster's state";

pub(super) async fn perform(run: &Run, direction: Direction) -> Result<(), Failure> {
    run.plan([READ, FIND]);
    run.plan(direction.steps());
    run.plan((direction == Direction::Suspend).then_some(ELSEWHERE));
    run.plan([RECORD]);
    let read = || async {
        let tenant = wanted(run, direction).await?;
        Ok((tenant.user(), tenant.generation, tenant.name))
    };
    let (user, generation, tenant): (StorageUser, u64, TenantName) = run.step(READ, read).await?;
    let cause = Cause::Tenant(tenant.clone());

    match direction {
        Direction::Suspend => {
            let find = || async {
                let context = ClusterContext::open(run).await?;
                let mut targets = context.restrained(&cause).await?;
                targets.extend(labelled(&context, &tenant, direction).await?);
                targets.extend(adopted(&context).await?);
                let mut writes = Vec::new();
                for target in &targets {
                    writes.push(context.restraints().add(&target.subject(), &cause));
                }
                run.apply(writes).await.map(|()| Vec::from_iter(targets))
            };
            let (targets, mut failures) = (run.step(FIND, find).await?, Failures::default());
            failures.check(stop::stop(run, &cause, &targets, &user).await);
            failures
                .check(run.step(ELSEWHERE, || require_none_outside(run, &tenant, &targets)).await);
            failures.finish()?;
        }
        Direction::Resume => {
            let find = || async {
                let context = ClusterContext::open(run).await?;
                context.scope(&cause, labelled(&context, &tenant, direction).await?).await
            };
            restore::restore(run, &cause, &run.step(FIND, find).await?, &user).await?;
        }
    }
    run.step(RECORD, || async {
        let request = CatchUpRequest { claim: Some(run.claim()), generation };
        Ok(leader(run).await?.catch_up(request).await.map(drop)?)
    })
    .await
}

async fn labelled(
    context: &ClusterContext<'_>,
    tenant: &TenantName,
    direction: Direction,
) -> Result<Vec<Target>, Failure> {
    let mut targets = Vec::new();
    for namespace in namespaces::owned(&context.objects, Some(tenant)).await? {
        let target = Target::of(&namespace);
        if !namespaces::is_system(&namespace) {
            targets.push(target);
        } else if direction == Direction::Suspend {
            context.run.warn(&namespaces::never_suspended(&target.name));
        }
    }
    Ok(targets)
}

/// Where the tenant's allocations are. A leader of 0.1.0 does not say.
async fn presences(run: &Run) -> Result<Vec<Presence>, Failure> {
    let request = ListPresencesRequest { claim: Some(run.claim()) };
    let reply = unless_unknown(leader(run).await?.list_presences(request).await)?;
    Ok(reply.map(|it| it.presences).unwrap_or_default())
}

/// The namespaces that were adopted for the tenant, and have no label to say otherwise.
async fn adopted(context: &ClusterContext<'_>) -> Result<Vec<Target>, Failure> {
    let mut targets = Vec::new();
    for presence in presences(context.run).await?.into_iter().filter(|it| it.adopted) {
        let found =
            namespaces::read(&context.objects, &Namespace::trusted(presence.namespace)).await?;
        targets.extend(found.iter().filter(|it| namespaces::is_unclaimed(it)).map(Target::of));
    }
    Ok(targets)
}

/// Anyone can allocate into a namespace, so that alone is no reason to stop what runs there.
async fn require_none_outside(
    run: &Run,
    tenant: &TenantName,
    stopped: &[Target],
) -> Result<(), Failure> {
    let mut failures = Failures::default();
    for Presence { namespace, pods, .. } in presences(run).await? {
        let name = Namespace::trusted(namespace);
        if pods == 0 || stopped.iter().any(|target| target.name == name) {
            continue;
        }
        let context = ClusterContext::open(run).await?;
        let advice = match namespaces::read(&context.objects, &name).await? {
            Some(found) if namespaces::is_unclaimed(&found) => {
                format!("if all of it is the tenant's, label it {TENANT_LABEL}={tenant}")
            }
            Some(_) => "it is not the tenant's, so stop them yourself".into(),
            None => continue,
        };
        let pods = if pods == 1 { "1 pod".into() } else { format!("{pods} pods") };
        let message = format!("the tenant still runs {pods} in the namespace {name}: {advice}");
        failures.check(Err::<(), _>(Failure::new(FailureReason::PodsRemain, message)));
    }
    failures.finish()
}
