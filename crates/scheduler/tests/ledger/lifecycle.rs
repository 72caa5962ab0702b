//! An allocation's states, its name and its request id.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::AllocationState::{Active, Expired, Failed, Released, Reserved};
use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::observation::*;
use berth_model::pool::*;
use berth_model::*;
use berth_scheduler::Confirmation;
use berth_scheduler::Fault;

use crate::fleet::*;

const TTL: u64 = 15 * 60;

fn named(application: &str) -> Workload {
    Workload { application: Some(name(application)), ..workload(1, 2) }
}

fn expired(fleet: &mut Fleet, workload: Workload) -> AllocationId {
    let id = fleet.allocate(workload);
    fleet.wait(TTL);
    fleet.heartbeat("a");
    assert_eq!(fleet.get(id).state, Expired);
    id
}

#[test]
fn no_timer_ends_a_hold_without_a_sighting_made_after_its_deadline() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(workload(1, 2));
    fleet.wait(TTL - 1);
    let early = fleet.observation("a");
    fleet.wait(10);
    fleet.deliver(early);
    let failure = fleet.report("a", ReportBody::Failed("down".into()));
    fleet.deliver(failure);
    fleet.ledger.forget_idle(fleet.now);
    assert_eq!((fleet.get(id).state, fleet.cores("a")), (Reserved, [0, 2, 2]));
    fleet.observe("a");
    assert_eq!((fleet.get(id).state, fleet.cores("a")), (Expired, [0, 0, 4]));
}

#[test]
fn a_confirmed_allocation_keeps_its_hold_to_its_ttl_or_thirty_seconds_after_pods_created() {
    for (pods_created, lasts) in [(false, TTL), (true, 30)] {
        let mut fleet = Fleet::new(&[&[4]]);
        let id = fleet.allocate(workload(1, 2));
        let confirm = |fleet: &mut Fleet| {
            fleet
                .ledger
                .confirm(id, Confirmation { application: None, pods_created }, fleet.now)
                .unwrap()
        };
        confirm(&mut fleet);
        fleet.wait(lasts - 1);
        fleet.heartbeat("a");
        confirm(&mut fleet);
        assert_eq!(fleet.cores("a"), [0, 2, 2]);
        fleet.wait(1);
        fleet.heartbeat("a");
        assert_eq!((fleet.get(id).state, fleet.cores("a")), (Active, [0, 0, 4]));
    }
}

#[test]
fn extending_never_shortens_a_hold_and_cannot_bring_one_back() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(workload(1, 2));
    let extend = |fleet: &mut Fleet, id, seconds| {
        let ttl = Duration::from_secs(seconds).try_into().unwrap();
        fleet
            .ledger
            .extend_hold(id, Some(ttl), fleet.now)
            .map(|a| a.hold.as_ref().map(|hold| hold.expire_time))
    };
    let until = fleet.now + Duration::from_secs(3600);
    assert_eq!(
        (extend(&mut fleet, id, 3600), extend(&mut fleet, id, 1)),
        (Ok(Some(until)), Ok(Some(until)))
    );
    let late = expired(&mut fleet, workload(1, 2));
    assert_eq!(fleet.get(id).state, Reserved);
    assert_eq!(extend(&mut fleet, late, 60).unwrap_err().reason, Reason::ForbiddenTransition);
    fleet.add_pod("a", pod(Some(id), 2, Some(0)));
    assert_eq!(extend(&mut fleet, id, 60), Ok(None), "its pods have come, which is no error");
}

#[test]
fn late_pods_revive_an_expired_allocation_unless_something_has_succeeded_it() {
    let mut fleet = Fleet::new(&[&[64]]);
    let spread = || Workload { spread_group: Some(name("db")), ..workload(1, 2) };
    let ids = [named("alone"), named("succeeded"), named("released"), spread()]
        .map(|w| expired(&mut fleet, w));
    let successor = fleet.allocate(named("succeeded"));
    fleet.ledger.release(successor, fleet.now).unwrap();
    fleet.ledger.release(ids[2], fleet.now).unwrap();
    fleet.allocate(spread());
    fleet.restart();
    for id in ids {
        fleet.add_pod("a", pod(Some(id), 2, Some(0)));
    }
    let seen = ids.map(|id| (fleet.get(id).state, fleet.get(id).observed_replicas));
    assert_eq!(seen, [(Active, 1), (Expired, 1), (Released, 1), (Expired, 1)]);
}

#[test]
fn an_application_has_one_live_allocation_in_each_tenant() {
    let mut fleet = Fleet::new(&[&[64]]);
    let first = fleet.allocate(named("shop"));
    fleet.allocate(Workload { tenant: Some(name("other")), ..named("shop") });
    assert_eq!(
        fleet.ledger.allocate(named("shop").into(), fleet.now).unwrap_err().reason,
        Reason::ApplicationTaken
    );

    let unnamed = fleet.allocate(workload(1, 1));
    let confirm = |fleet: &mut Fleet, application| {
        let confirmation =
            Confirmation { application: Some(name(application)), pods_created: false };
        fleet
            .ledger
            .confirm(unnamed, confirmation, fleet.now)
            .map(drop)
            .map_err(|error| error.reason)
    };
    assert_eq!(confirm(&mut fleet, "shop"), Err(Reason::ApplicationTaken));
    fleet.ledger.release(first, fleet.now).unwrap();
    assert_eq!(confirm(&mut fleet, "shop"), Ok(()));
    assert_eq!(confirm(&mut fleet, "blog"), Err(Reason::ForbiddenTransition));
}

#[test]
fn a_spread_group_binds_only_within_its_tenant_and_while_live() {
    let mut fleet = Fleet::new(&[&[64]]);
    let member = |tenant| Workload {
        tenant: Some(name(tenant)),
        spread_group: Some(name("db")),
        ..workload(1, 1)
    };
    let id = fleet.allocate(member("one"));
    assert!(!fleet.fits(member("one")) && fleet.fits(member("two")));
    fleet.ledger.release(id, fleet.now).unwrap();
    assert!(fleet.fits(member("one")));
}

#[test]
fn storage_is_claimed_for_as_long_as_an_allocation_is_live() {
    let mut fleet = Fleet::new(&[&[64]]);
    fleet.update(
        "a",
        ClusterPatch { storage_capacity: Some(Some(Bytes(3 << 30))), ..Default::default() },
    );
    let id = fleet.allocate(workload(1, 1));
    fleet.add_pod("a", pod(Some(id), 1, Some(0)));
    assert!(!fleet.fits(workload(1, 1)));
    fleet.ledger.release(id, fleet.now).unwrap();
    assert!(fleet.fits(workload(1, 1)));
}

#[test]
fn a_failed_workload_never_returns_to_a_cluster_that_it_failed_on() {
    let mut fleet = Fleet::new(&[&[8], &[8]]);
    let first = fleet.allocate(named("shop"));
    let fail = |fleet: &mut Fleet, id| {
        fleet.ledger.report_failure(id, "no image".into(), Fault::Cluster, true, fleet.now).unwrap()
    };
    let (failed, scheduled) = fail(&mut fleet, first);
    let second = scheduled.unwrap().allocation.unwrap();
    assert_eq!((failed.state, failed.replaced_by), (Failed, Some(second.id)));
    assert_eq!((second.cluster.as_str(), second.replaces), ("b", Some(first)));
    assert_eq!(fail(&mut fleet, first), (failed, None), "a repeat places nothing");

    let refusal = fail(&mut fleet, second.id).1.unwrap().decision;
    assert!(refusal.rejections.iter().all(|r| r.message == "this workload has failed there"));
    assert_eq!((refusal.rejections.len(), fleet.cores("b")), (2, [0, 0, 8]));
}

#[test]
fn a_failed_workload_stays_out_of_other_pools_when_its_own_is_gone() {
    let mut fleet = Fleet::new(&[&[8], &[8]]);
    fleet.add_pool("p", &["a"], PoolSettings::default());
    let id = fleet.allocate(Workload { pool: Some(name("p")), ..workload(1, 1) });
    fleet.ledger.delete_pool(&name("p"), "").unwrap();
    let decision = fleet
        .ledger
        .report_failure(id, String::new(), Fault::Cluster, true, fleet.now)
        .unwrap()
        .1
        .unwrap()
        .decision;
    assert_eq!(
        (decision.allocation, decision.rejections[1].message.as_str()),
        (None, "there is no pool named p")
    );
}

#[test]
fn an_ended_allocation_cannot_be_confirmed_and_a_released_one_cannot_fail() {
    let mut fleet = Fleet::new(&[&[8]]);
    let ids = [
        expired(&mut fleet, workload(1, 1)),
        fleet.allocate(workload(1, 1)),
        fleet.allocate(workload(1, 1)),
    ];
    let (ledger, now) = (&mut fleet.ledger, fleet.now);
    ledger.release(ids[1], now).unwrap();
    ledger.report_failure(ids[2], String::new(), Fault::Cluster, false, now).unwrap();
    for id in ids {
        assert_eq!(
            ledger.confirm(id, Confirmation::default(), now).unwrap_err().reason,
            Reason::ForbiddenTransition
        );
    }
    assert_eq!(
        ledger
            .report_failure(ids[1], String::new(), Fault::Cluster, false, now)
            .unwrap_err()
            .reason,
        Reason::ForbiddenTransition
    );
    assert_eq!(ids.map(|id| ledger.release(id, now).unwrap().state), [Released, Released, Failed]);
}

#[test]
fn a_request_id_is_remembered_for_a_day_after_its_allocation_ends() {
    let mut fleet = Fleet::new(&[&[8]]);
    let key = RequestKey { id: name("r-1"), digest: 7 };
    let id = fleet
        .ledger
        .allocate(
            berth_scheduler::AllocationRequest { key: Some(key.clone()), ..workload(1, 1).into() },
            fleet.now,
        )
        .unwrap()
        .allocation
        .unwrap()
        .id;
    let released = fleet.ledger.release(id, fleet.now).unwrap();
    fleet.restart();
    fleet.wait(24 * 3600);
    fleet.ledger.forget_idle(fleet.now);
    assert_eq!(fleet.ledger.repeated(None, &key), Ok(Some(Arc::clone(&released))));
    assert_eq!(
        fleet.ledger.repeated(None, &RequestKey { digest: 8, ..key.clone() }).unwrap_err().reason,
        Reason::RequestIdReused
    );

    fleet.wait(1);
    fleet.ledger.forget_idle(fleet.now);
    assert_eq!(fleet.ledger.repeated(None, &key), Ok(None));
    assert_eq!(fleet.ledger.release(id, fleet.now).unwrap_err().reason, Reason::AllocationNotFound);
    fleet.ledger.recall(Allocation::clone(&released));
    assert_eq!(fleet.ledger.release(id, fleet.now), Ok(released));
}

#[test]
fn an_allocation_that_took_the_name_is_never_offered_as_a_replacement() {
    let mut fleet = Fleet::new(&[&[8], &[8]]);
    let old = expired(&mut fleet, named("shop"));
    let new = fleet.allocate(named("shop"));
    for _ in 0..2 {
        let (failed, scheduled) = fleet
            .ledger
            .report_failure(old, String::new(), Fault::Cluster, true, fleet.now)
            .unwrap();
        assert_eq!((failed.state, failed.replaced_by), (Failed, None));
        let message = &scheduled.unwrap().decision.rejections[0].message;
        assert!(message.contains(&format!("already has the live allocation {new}")), "{message}");
    }
}
