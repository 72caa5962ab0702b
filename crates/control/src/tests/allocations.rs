//! An allocation's life.

use berth_model::Reason;
use berth_model::allocation::AllocationState;
use berth_model::decision::Warning;
use berth_scheduler::{Fault, Resize};

use super::rig::*;
use crate::allocate::{Allocate, Inherit};
use crate::allocations::{ReportFailure, ResizeAllocation, ResizeMode};

#[tokio::test(start_paused = true)]
async fn an_allocation_is_durable_when_it_is_answered_and_a_retry_gets_the_same() {
    let rig = Rig::start(&[4]).await;
    let keyed = Box::new(Allocate { key: Some(request_key("id", 1)), ..*command(3) });
    let first = rig.control.allocate(keyed.clone(), caller()).await.unwrap();
    assert_eq!(rig.control.allocation(first.allocation.id).await.unwrap(), *first.allocation);

    let rig = rig.restart().await;
    let again = rig.control.allocate(keyed, caller()).await.unwrap();
    assert_eq!((again.allocation, again.decision), (first.allocation, first.decision));
    assert_eq!((rig.free_cores("a").await, rig.rows().await), (1, [1, 1, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_recorded_and_a_dry_run_is_not() {
    let rig = Rig::start(&[4]).await;
    let corrected = Box::new(Allocate { warnings: vec![Warning::DefaultDemand], ..*command(3) });
    let planned = rig.control.dry_run(corrected).await.unwrap();
    assert_eq!(
        (planned.cluster(), &planned.warnings[..]),
        (Some(&name("a")), &[Warning::DefaultDemand][..])
    );
    assert_eq!((rig.free_cores("a").await, rig.rows().await), (4, [0, 0, 0]));

    let refusal = rig.control.allocate(command(5), caller()).await.unwrap_err();
    assert_eq!(refusal.reason, Reason::NothingFits);
    assert_eq!(rig.control.decision(refusal.decision.unwrap()).await.unwrap().caller, "tester");
}

#[tokio::test(start_paused = true)]
async fn a_replacement_keeps_the_tenant_and_takes_the_demand_only_if_it_inherits() {
    let rig = Rig::start(&[8, 4]).await;
    let old = rig.allocate(3).await;
    for (inherit, cores) in [(None, 1), (Some(Inherit { demand: true, hold_ttl: true }), 3)] {
        let mut moving = Box::new(Allocate { replaces: Some(old.id), inherit, ..*command(1) });
        std::sync::Arc::make_mut(&mut moving.workload).tenant = None;
        let planned = rig.control.dry_run(moving).await.unwrap();
        assert_ne!(planned.cluster().unwrap(), &old.cluster);
        assert_eq!(
            (&planned.workload.tenant, &planned.workload.demand),
            (&old.workload.tenant, &demand(cores))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_resize_that_does_not_fit_is_an_error_except_in_a_dry_run() {
    let rig = Rig::start(&[8]).await;
    let id = rig.allocate(1).await.id;
    let resize = async |cores, mode| {
        let resize = Resize {
            demand: demand(cores),
            pod_overhead: None,
            pays_overhead: false,
            hold_ttl: None,
            restarts_all: false,
        };
        let command = ResizeAllocation { id, resize, mode, may_charge: true, warnings: Vec::new() };
        rig.control.resize(command, no_key()).await
    };
    assert_eq!(new(resize(9, ResizeMode::DryRun).await).allocation, None);
    assert!(new(resize(3, ResizeMode::DryRun).await).allocation.is_some());
    assert_eq!(resize(9, ResizeMode::Normal).await.unwrap_err().reason, Reason::NothingFits);
    assert_eq!((rig.free_cores("a").await, rig.rows().await), (7, [1, 2, 0]));

    new(resize(3, ResizeMode::Normal).await);
    assert_eq!((rig.free_cores("a").await, rig.rows().await), (5, [1, 3, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_paused_allocation_resumes_only_when_its_capacity_is_free_again() {
    let rig = Rig::start(&[4]).await;
    let id = rig.allocate(3).await.id;
    assert_eq!(new(rig.control.pause(id, false, no_key()).await).state, AllocationState::Paused);
    let other = rig.allocate(3).await.id;
    let resume = async || rig.control.resume(id, None, no_key()).await;
    assert_eq!(resume().await.unwrap_err().reason, Reason::NothingFits);

    new(rig.control.release(other, no_key()).await);
    assert!(new(resume().await).decision.is_some());
    assert!(new(resume().await).decision.is_none(), "it is no longer paused");
    assert_eq!(rig.free_cores("a").await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_failure_report_stands_though_no_other_cluster_fits() {
    let rig = Rig::start(&[4]).await;
    let id = rig.allocate(3).await.id;
    let report =
        ReportFailure { id, message: "no image".into(), fault: Fault::Cluster, reallocate: true };
    let report = new(rig.control.report_failure(report, no_key()).await);
    assert!(report.replacement.allocation.is_none() && report.replacement.decision.is_some());
    assert_eq!(rig.control.allocation(id).await.unwrap().state, AllocationState::Failed);
}

#[tokio::test(start_paused = true)]
async fn an_allocation_that_the_leader_has_dropped_is_fetched_when_a_call_names_it() {
    let rig = Rig::start(&[4]).await;
    let id = rig.allocate(1).await.id;
    let released = new(rig.control.release(id, no_key()).await);
    pass(2 * DAY);
    let rig = rig.restart().await;
    let in_memory = rig.control.leader.call(move |state| state.ledger.allocation(id)).await;
    assert_eq!(in_memory.unwrap_err().reason, Reason::AllocationNotFound);
    assert_eq!(new(rig.control.release(id, no_key()).await), released);
}
