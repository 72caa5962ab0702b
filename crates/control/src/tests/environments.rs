//! Starting work on an environment.

use berth_environments::EnvironmentInput;
use berth_model::Reason;
use berth_model::environment::{EnvironmentKey, EnvironmentState};
use berth_model::operation::OperationKind;
use berth_suspension::Direction;

use super::operations::set;
use super::rig::*;
use crate::environments::{Deploy, Deploying};
use crate::{Reply, Result};

pub fn input() -> EnvironmentInput {
    EnvironmentInput::new(
        EnvironmentKey { tenant: name("acme"), name: name("shop") },
        None,
        Default::default(),
    )
}

pub async fn deploy(rig: &Rig, cores: i64) -> Result<Reply<Deploying>> {
    let mut allocate = *command(cores);
    std::sync::Arc::make_mut(&mut allocate.workload).application = Some(name("shop"));
    let deploy = Deploy { input: input(), manifests: "kind: Pod".into(), allocate };
    rig.control.deploy_environment(deploy, no_key()).await
}

#[tokio::test(start_paused = true)]
async fn a_first_deploy_stores_its_allocation_operation_and_environment_together() {
    let rig = Rig::start(&[4]).await;
    assert_eq!(deploy(&rig, 5).await.unwrap_err().reason, Reason::NothingFits);
    assert_eq!(rig.rows().await, [0, 1, 0]);
    let missing = rig.control.environment(&input().key).await.unwrap_err();
    assert_eq!(missing.reason, Reason::EnvironmentNotFound);

    let operation = new(deploy(&rig, 3).await).operation.spec.id;
    let stored = rig.control.environment(&input().key).await.unwrap();
    assert_eq!((stored.state, stored.operation), (EnvironmentState::Pending, operation));
    assert_eq!(rig.control.allocation(stored.allocation).await.unwrap().cluster, stored.cluster);
}

#[tokio::test(start_paused = true)]
async fn two_first_deploys_at_once_share_one_allocation_and_one_lane() {
    let rig = Rig::start(&[4, 4]).await;
    let (first, second) = tokio::join!(deploy(&rig, 1), deploy(&rig, 1));
    assert_eq!(new(first).operation.spec.task.lane, new(second).operation.spec.task.lane);
    assert_eq!(rig.rows().await, [1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_suspended_tenants_environment_can_only_be_deleted() {
    let rig = Rig::start(&[4]).await;
    new(deploy(&rig, 1).await);
    set(&rig, Direction::Suspend).await;
    let change = async |kind| rig.control.change_environment(kind, input(), no_key()).await;
    assert_eq!(
        change(OperationKind::PauseEnvironment).await.unwrap_err().reason,
        Reason::TenantSuspended
    );
    assert_eq!(deploy(&rig, 1).await.unwrap_err().reason, Reason::TenantSuspended);
    assert_eq!(new(change(OperationKind::DeleteEnvironment).await).spec.task.subject, "shop");
}

#[tokio::test(start_paused = true)]
async fn a_restore_needs_an_earlier_good_revision() {
    let rig = Rig::start(&[4]).await;
    new(deploy(&rig, 1).await);
    let refusal = rig.control.restore_environment(input(), no_key()).await.unwrap_err();
    assert!(refusal.message.ends_with("has no earlier good revision"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn an_allocation_that_has_ended_gets_no_credentials() {
    let rig = Rig::start(&[4]).await;
    let id = rig.allocate(1).await.id;
    new(rig.control.release(id, no_key()).await);
    let refusal = rig.control.issue_credentials(id, DAY).await.err().unwrap();
    assert_eq!(refusal.reason, Reason::ForbiddenTransition);
}
