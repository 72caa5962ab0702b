//! Who goes first.

use std::num::NonZeroU32;

use berth_model::cluster::ClusterState;
use berth_model::demand::ComponentSpec;
use berth_model::placement::PlacementState::{Placed, Waiting};
use berth_model::tenant::TenantPatch;

use super::*;
use crate::shorthand::*;

fn set_share(fleet: &mut Fleet, tenant: &str, share: u32) {
    let patch = TenantPatch { share: Some(NonZeroU32::new(share)), ..Default::default() };
    fleet.ledger.update_tenant(&name(tenant), "", patch).unwrap();
}

#[test]
fn the_order_is_priority_then_share_then_age_and_survives_a_change_of_leader() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.apply("rich/has", workload(1, 6));
    fleet.apply("poor/has", workload(1, 2));
    for (placement, priority) in [
        ("rich/r1", 0),
        ("poor/p1", 0),
        ("none/n1", 0),
        ("poor/p2", 0),
        ("zero/z1", 0),
        ("none/n2", 0),
        ("rich/urgent", 1),
        ("none/idle", -1),
    ] {
        fleet.apply(placement, at(priority, workload(1, 1)));
    }
    let order = ["urgent", "n1", "z1", "n2", "p1", "p2", "r1", "idle"];
    assert_eq!(fleet.queue(), order);
    fleet.restart();
    fleet.observe_all();
    assert_eq!(fleet.queue(), order);
    set_share(&mut fleet, "rich", 4);
    assert_eq!(fleet.queue(), ["urgent", "n1", "z1", "n2", "r1", "p1", "p2", "idle"]);
}

#[test]
fn room_that_appears_at_once_is_shared_out_by_weight() {
    let mut fleet = Fleet::new(&[&[9]]);
    set_share(&mut fleet, "double", 2);
    fleet.fill(&[9]);
    for tenant in ["single", "double"] {
        (0..9).for_each(|number| {
            _ = fleet.apply(&format!("{tenant}/{tenant}{number}"), workload(1, 1))
        });
    }
    fleet.fill(&[0]);
    let admitted = fleet.run_queue();
    assert_eq!(
        ["single", "double"].map(|tenant| admitted.iter().filter(|it| it.contains(tenant)).count()),
        [3, 6]
    );
}

#[test]
fn a_share_is_of_the_resource_of_which_the_tenant_has_most() {
    let mut fleet = Fleet::new(&[&[100]]);
    fleet.change("a", |a| a.nodes[0].allocatable.set_extended(&name("nvidia.com/gpu"), 2));
    let gpu = ComponentSpec {
        requests: [("nvidia.com/gpu".into(), "1".into())].into(),
        ..Default::default()
    };
    fleet.apply("gpus/has", workload_of(vec![gpu]));
    fleet.apply("cpus/has", workload(1, 40));
    fleet.apply("gpus/g", workload(1, 80));
    fleet.apply("cpus/c", workload(1, 80));
    assert_eq!(fleet.queue(), ["c", "g"]);
}

#[test]
fn a_new_placement_passes_a_waiter_that_does_not_fit_and_not_one_that_has_just_come_to() {
    let mut fleet = Fleet::new(&[&[4]]);
    let blocker = fleet.allocate(workload(1, 3));
    fleet.apply("acme/old", workload(1, 3));
    fleet.apply("acme/small", workload(1, 1));
    assert_eq!(fleet.run_queue(), ["Place small"]);

    fleet.ledger.release(blocker, fleet.now).unwrap();
    assert_eq!(fleet.apply("acme/new", workload(1, 3)), Waiting);
    assert_eq!(fleet.obstacle("acme/old").0, WaitReason::Turn);
    assert_eq!(fleet.run_queue(), ["Place old"]);
    fleet.delete("acme/old");
    assert_eq!(fleet.apply("acme/urgent", at(1, workload(1, 3))), Placed);
}

#[test]
fn a_task_that_comes_too_late_gives_no_room_twice_and_is_found_again() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.fill(&[4]);
    fleet.apply("acme/first", workload(1, 3));
    fleet.apply("acme/second", workload(1, 2));
    fleet.fill(&[0]);
    let tasks = fleet.survey();
    fleet.allocate(workload(1, 2));
    assert!(fleet.ledger.perform(&tasks[0], fleet.now).decisions.is_empty());
    assert_eq!((fleet.run_queue(), fleet.cores("a")), (vec!["Place second".into()], [0, 4, 0]));
}

/// Waiters of one core each, for whom nodes of 100 cores have just opened.
fn long_queue(waiters: usize, nodes: usize) -> Fleet {
    let mut fleet = Fleet::new(&[&vec![100; nodes]]);
    fleet.set_state("a", ClusterState::Maintenance);
    for number in 0..waiters {
        let request = request(&format!("acme/w{number}"), workload(1, 1), Terms::default());
        fleet.ledger.apply_placement(&request, fleet.now).unwrap();
    }
    fleet.set_state("a", ClusterState::Active);
    fleet
}

#[test]
fn more_waiters_than_one_survey_takes_are_all_admitted_in_order() {
    let mut fleet = long_queue(4300, 42);
    let tasks = fleet.survey();
    assert!(tasks.len() < 4200, "one survey took all that fit");
    let decisions = tasks.iter().flat_map(|it| fleet.ledger.perform(it, fleet.now).decisions);
    let admitted = [summary(&Vec::from_iter(decisions)), fleet.run_queue()].concat();
    assert_eq!(admitted, Vec::from_iter((0..4200).map(|it| format!("Place w{it}"))));
}

#[test]
fn one_tenants_costly_waiters_sit_out_and_hold_up_no_other_tenant() {
    let mut fleet = Fleet::new(&[&[3; 2000]]);
    fleet.set_state("a", ClusterState::Maintenance);
    // Each fails only at its last replica, and no two are alike.
    for number in 0..60 {
        fleet.apply(&format!("heavy/h{number}"), at(1, workload(2001 + number, 2)));
    }
    fleet.apply("heavy/last", at(1, on("a", workload(1, 1))));
    fleet.apply("light/web", workload(1, 1));
    fleet.set_state("a", ClusterState::Active);
    let first = fleet.survey();
    let decisions = first.iter().flat_map(|it| fleet.ledger.perform(it, fleet.now).decisions);
    assert_eq!(summary(&Vec::from_iter(decisions)), ["Place web"]);
    assert_eq!(Vec::from_iter((0..8).flat_map(|_| fleet.run_queue())), ["Place last"]);
}

#[test]
fn a_long_queue_is_handed_over_whole_and_in_order() {
    let mut fleet = long_queue(1100, 11);
    let tasks = fleet.survey();
    let decisions = tasks.iter().flat_map(|it| fleet.ledger.perform(it, fleet.now).decisions);
    let expected = Vec::from_iter((0..1100).map(|number| format!("Place w{number}")));
    assert_eq!((tasks.len(), summary(&Vec::from_iter(decisions))), (1100, expected));
}
