//! Brings one cluster to the state that a tenant should be in.

use berth_model::{StorageUser, TenantName};
use berth_operations::{Failure, Run};
use berth_proto::internal::CatchUpRequest;
use berth_store::Cause;

use super::context::ClusterContext;
use super::namespaces::{self, Target};
use super::{Direction, leader, restore, stop, wanted};

const READ: &str = "read the tenant";
pub(super) const FIND: &str = "find namespaces";
const RECORD: &str = "record the cluster's state";

pub(super) async fn perform(run: &Run, direction: Direction) -> Result<(), Failure> {
    run.plan([READ, FIND]);
    run.plan(direction.steps());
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
                let targets = labelled(&context, &tenant, direction).await?;
                let mut writes = Vec::new();
                for target in &targets {
                    writes.push(context.restraints().add(&target.subject(), &cause));
                }
                run.apply(writes).await.map(|()| targets)
            };
            stop::stop(run, &cause, &run.step(FIND, find).await?, &user).await?;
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
