//! A placement of the operator's stands still under a new leader, until it is confirmed.

use super::take_back::{WEB, had, owned};
use super::world::*;
use super::*;

#[test]
fn an_operators_waiter_gets_no_room_and_takes_no_victim_until_it_is_confirmed() {
    let mut fleet = Fleet::in_regions("eu:8");
    let by_operator =
        |request| PlacementRequest { owner: "berth-operator/h/n/o".into(), ..request };
    fleet.apply("acme/low", preemptible(0, workload(6, 1)));
    let seen = "1".parse().unwrap();
    assert_eq!(
        fleet.take_back(by_operator(owned(at(5, app(WEB, 4)), copies(1))), had(Some(seen), "")),
        "WAITING"
    );
    assert!(fleet.obstacle(WEB).1.contains("waits for its operator"));
    assert_eq!(fleet.pass(1), NOTHING);
    fleet.ledger.confirm_placement(&key(WEB), seen);
    assert_eq!(fleet.run_queue(), ["Preempt web low", "Place web"]);
}

#[test]
fn each_new_leader_doubts_an_operators_placement_until_it_is_shown_a_revision_that_it_has() {
    let mut fleet = Fleet::in_regions("eu:8");
    let apply = |fleet: &mut Fleet, owner: &str, replicas| {
        let request = owned(app(WEB, replicas), copies(1));
        fleet.take_back(PlacementRequest { owner: owner.into(), is_forced: true, ..request }, None);
        fleet.placement(WEB).revision()
    };
    let is_doubted = |fleet: &Fleet| fleet.ledger.snapshot().is_unconfirmed(&fleet.placement(WEB));
    let (kept, backup) = (apply(&mut fleet, "berth-operator/h/n/web", 1), fleet.back_up());
    fleet.pass(5);
    let lost = apply(&mut fleet, "berth-operator/h/n/web", 2);
    assert!(!is_doubted(&fleet));
    fleet.restore(backup);
    for (seen, stays_doubted) in [(lost, true), (kept, false)] {
        fleet.ledger.confirm_placement(&key(WEB), seen);
        assert_eq!(is_doubted(&fleet), stays_doubted);
    }
    fleet.restart();
    assert!(is_doubted(&fleet));
    apply(&mut fleet, "terraform", 1);
    assert!(!is_doubted(&fleet));
}

#[test]
fn an_operators_placement_is_preempted_only_once_it_is_confirmed() {
    let mut fleet = Fleet::in_regions("eu:8");
    let request = owned(preemptible(0, app(WEB, 6)), copies(1));
    fleet.take_back(PlacementRequest { owner: "berth-operator/h/n/web".into(), ..request }, None);
    fleet.restart();
    fleet.pass(1);
    assert_eq!(fleet.apply("acme/urgent", at(5, workload(4, 1))), PlacementState::Waiting);
    assert_eq!((fleet.pass(1), fleet.ledger.queue_summary(fleet.now).unconfirmed), (vec![], 1));
    fleet.ledger.confirm_placement(&key(WEB), fleet.placement(WEB).revision());
    assert_eq!(fleet.run_queue(), ["Preempt urgent web", "Place urgent"]);
}
