//! Bootstraps, suspensions, and what their workers ask of the leader.

use std::collections::BTreeSet;

use berth_model::Reason;
use berth_model::allocation::AllocationState;
use berth_model::cluster::Bootstrap;
use berth_model::operation::{Operation, OperationState};
use berth_store::Claim;
use berth_suspension::Direction;

use super::rig::*;
use crate::bootstrap::BootstrapOptions;
use crate::tenants::SetSuspension;

pub async fn set(rig: &Rig, direction: Direction) -> Operation {
    let command = SetSuspension { tenant: name("acme"), direction, force: false };
    new(rig.control.set_suspension(command, no_key()).await).0
}

async fn claim(rig: &Rig, operation: &Operation) -> Claim {
    rig.control.store.claim_operation(operation.spec.id).await.unwrap().unwrap().0
}

async fn bootstrap(rig: &Rig) -> Operation {
    let options = BootstrapOptions { profile: None, registry_password: None };
    new(rig.control.bootstrap(name("a"), options, no_key()).await)
}

#[tokio::test(start_paused = true)]
async fn a_bootstrap_that_is_cancelled_before_it_begins_has_failed_and_can_be_retried() {
    let rig = Rig::start(&[4]).await;
    let state = async || rig.control.cluster(name("a")).await.unwrap().cluster.bootstrap;
    let first = bootstrap(&rig).await.spec;
    let retry = async || rig.control.retry_operation(first.id, no_key()).await;
    assert_eq!(retry().await.unwrap_err().reason, Reason::ForbiddenTransition);

    rig.control.cancel_operation(first.id).await.unwrap();
    assert_eq!(state().await, Bootstrap::Failed);
    let second = new(retry().await).spec;
    assert_eq!((second.task, second.origin.retry_of), (first.task, Some(first.id)));
    assert_eq!(state().await, Bootstrap::InProgress);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_profile_is_refused_with_those_that_exist() {
    let rig = Rig::start(&[4]).await;
    let options = BootstrapOptions { profile: Some("gold".into()), registry_password: None };
    let refusal = rig.control.bootstrap(name("a"), options, no_key()).await.unwrap_err();
    assert!(
        refusal.message.starts_with("profile: there is no profile \"gold\"; these exist: default")
    );
    assert_eq!(rig.rows().await, [0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_has_been_replaced_changes_nothing() {
    let rig = Rig::start(&[4]).await;
    let operation = bootstrap(&rig).await;
    let first = claim(&rig, &operation).await;
    rig.control.store.release_claim(first).await.unwrap();
    let second = claim(&rig, &operation).await;

    let close = async |claim| {
        let outcome = rig.control.set_gate(claim, "upgrade".into(), Some("nodes".into())).await;
        let cluster = rig.control.cluster(name("a")).await.unwrap().cluster;
        (outcome.map_err(|error| error.reason), cluster.closed_gates.contains_key("upgrade"))
    };
    assert_eq!(close(first).await, (Err(Reason::ForbiddenTransition), false));
    assert_eq!(close(second).await, (Ok(()), true));
}

#[tokio::test(start_paused = true)]
async fn a_suspension_pauses_the_tenant_and_a_resume_cancels_it() {
    let rig = Rig::start(&[4]).await;
    let id = rig.allocate(3).await.id;
    set(&rig, Direction::Suspend).await;
    assert_eq!(rig.control.allocation(id).await.unwrap().state, AllocationState::Paused);
    let refusal = rig.control.allocate(command(1), caller()).await.unwrap_err();
    assert_eq!(refusal.reason, Reason::TenantSuspended);
    assert_eq!(rig.control.tenants(Some(false), None, 10).await.unwrap().len(), 0);

    set(&rig, Direction::Resume).await;
    let states: Vec<_> = rig.operations().await.iter().map(|it| it.state).collect();
    assert_eq!(states, [OperationState::Pending, OperationState::Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_resume_holds_capacity_for_all_of_a_tenants_allocations_or_for_none() {
    let rig = Rig::start(&[4]).await;
    tokio::join!(rig.allocate(2), rig.allocate(2));
    set(&rig, Direction::Suspend).await;
    let mut other = command(1);
    std::sync::Arc::make_mut(&mut other.workload).tenant = None;
    let other = rig.control.allocate(other, caller()).await.unwrap().allocation.id;
    set(&rig, Direction::Resume).await;
    let task = Direction::Resume.on_cluster(name("acme"), name("a"));
    let operation = new(rig.control.start_operation(task, None, None, no_key()).await);
    let claim = claim(&rig, &operation).await;
    let reacquire = async || rig.control.reacquire_capacity(claim, BTreeSet::new(), caller()).await;

    let refusal = reacquire().await.unwrap_err();
    assert_eq!((refusal.reason, rig.free_cores("a").await), (Reason::NothingFits, 3));
    assert_eq!(rig.rows().await[1], 4, "the refusal alone is added to the three placements");

    new(rig.control.release(other, no_key()).await);
    reacquire().await.unwrap();
    assert_eq!(rig.free_cores("a").await, 0);
    let generation = rig.control.tenant(name("acme")).await.unwrap().tenant.generation;
    rig.control.catch_up(claim, generation).await.unwrap();
    assert!(rig.control.tenant(name("acme")).await.unwrap().tenant.lagging.is_empty());
}
