//! A resize or a resume while some of the allocation's pods wait for the scheduler.

use berth_model::AllocationId;
use berth_model::decision::Outcome::{Placed, Refused};
use berth_model::demand::ComponentSpec;
use berth_model::observation::PodGroup;
use proptest::prelude::*;

use crate::fleet::*;
use crate::outside::{Call, Outside};
use crate::shorthand::*;

/// An allocation of these replicas of one core, whose pods are all Pending.
fn deployed(fleet: &mut Fleet, replicas: i32) -> AllocationId {
    let id = fleet.allocate(workload(replicas, 1));
    (0..replicas).for_each(|_| fleet.arrive(pod(Some(id), 1, None)));
    id
}

#[test]
fn scaling_up_needs_room_only_for_the_added_replicas() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = deployed(&mut fleet, 3);
    assert_eq!(fleet.resize(id, 5, 1).outcome, Refused);
    assert_eq!(fleet.resize(id, 4, 1).outcome, Placed);
    assert_eq!(fleet.cores("a"), [3, 1, 0]);
}

#[test]
fn a_resume_needs_no_more_room_than_the_pods_have() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = deployed(&mut fleet, 3);
    fleet.ledger.pause(id, fleet.now).unwrap();
    fleet.ledger.resume(id, None, fleet.now).unwrap();
    assert!(fleet.get(id).hold.is_some());
    assert_eq!(fleet.cores("a"), [3, 0, 1]);
}

#[test]
fn pods_that_wait_for_a_new_node_call_for_no_second_one() {
    let mut fleet = Fleet::new(&[&[0]]);
    fleet.declare("a", vec![template("auto", 4, 2)]);
    let id = deployed(&mut fleet, 3);
    let decision = fleet.resize(id, 4, 1);
    assert_eq!(Vec::from_iter(decision.scale_ups.iter().map(|it| it.nodes)), [1]);
}

#[test]
fn a_daemons_pod_is_the_replica_of_its_node() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(daemon(3));
    fleet.arrive(PodGroup { is_daemon: true, ..pod(Some(id), 3, None) });
    let own = ComponentSpec { is_daemon: true, ..spec(1, 3) };
    let added = ComponentSpec { name: "added".into(), ..spec(1, 1) };
    assert_eq!(fleet.redeploy(id, resize_to(vec![own, added])).outcome, Placed);
    assert_eq!(fleet.cores("a"), [3, 1, 0]);
}

#[test]
fn what_a_pod_takes_beyond_its_replica_stays_taken() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(workload(1, 1));
    fleet.arrive(PodGroup { controller: "app".into(), ..pod(Some(id), 3, None) });
    assert_eq!(fleet.resize(id, 3, 1).outcome, Refused);
    assert_eq!(fleet.resize(id, 2, 1).outcome, Placed);
}

#[test]
fn a_pod_that_has_taken_anothers_held_room_does_not_keep_it() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(workload(1, 2));
    fleet.allocate(workload(1, 2));
    (0..2).for_each(|_| fleet.arrive(pod(Some(id), 2, None)));
    assert_eq!(fleet.resize(id, 2, 2).outcome, Refused);
}

proptest! {
    #![proptest_config(seeded(200, 25))]

    #[test]
    fn a_pending_pod_counts_as_if_it_ran_where_its_replica_was_held(
        nodes in prop::collection::vec(2..7i64, 1..5),
        (before, pods) in (1..7i32).prop_flat_map(|it| (Just(it), 0..=it as usize)),
        (cores, added) in (1..3i64, 0..6i32),
        is_large: bool,
    ) {
        let outcome = |are_bound: bool| {
            let mut fleet = Fleet::new(&[&nodes]);
            let id = fleet.decide(workload(before, cores)).allocation?;
            let held = fleet.get(id).hold.as_ref().unwrap().assignments[0].clone();
            let held = held.iter().flat_map(|(node, count)| {
                std::iter::repeat_n(node.as_str()[1..].parse().unwrap(), *count as usize)
            });
            for node in held.take(pods) {
                fleet.arrive(pod(Some(id), cores, Some(node).filter(|_| are_bound)));
            }
            let mut outside = if is_large { Outside::of(&mut fleet) } else { Outside::default() };
            let mut call = Call::resize(id, resize_to(vec![spec(before + added, cores)]));
            let resized = (0..3).find_map(|_| call.attempt(&mut fleet)).unwrap().unwrap();
            let free = fleet.free_by_node("a");
            outside.observe_all(&mut fleet);
            Some((resized.decision.outcome, free, fleet.free_by_node("a")))
        };
        prop_assert_eq!(outcome(false), outcome(true));
    }
}
