//! Calls and reports that cross each other, while their fits and settlements run elsewhere.

use berth_model::cluster::{ClusterPatch, ClusterState};
use berth_model::decision::Outcome;
use berth_model::observation::*;
use berth_scheduler::{Deferral, Wait};

use crate::fleet::*;
use crate::outside::{Call, Outside};
use crate::shorthand::*;

fn large(clusters: &[&[i64]]) -> (Fleet, Outside) {
    let mut fleet = Fleet::new(clusters);
    let outside = Outside::of(&mut fleet);
    (fleet, outside)
}

fn rehearsed(fleet: &mut Fleet, mut call: Call) -> Call {
    assert_eq!((call.attempt(fleet), &call.deferrals[..]), (None, &[Deferral::TooMuchWork][..]));
    call
}

fn add(fleet: &mut Fleet, pod: PodGroup) {
    fleet.clusters.get_mut("a").unwrap().pod_groups.push(born(fleet.now, pod));
}

#[test]
fn a_fit_that_takes_too_long_changes_nothing_and_is_then_taken_from_its_rehearsal() {
    let (mut fleet, mut outside) = large(&[&[4, 4]]);
    fleet.commit();
    let mut call = rehearsed(&mut fleet, Call::allocate(workload(2, 3)));
    assert_eq!((fleet.commit(), fleet.cores("a")), (false, [0, 0, 8]));

    outside.allocate(&mut fleet, workload(1, 1)).unwrap();
    let id = call.attempt(&mut fleet).unwrap().unwrap().decision.allocation.unwrap();
    assert_eq!((fleet.assignments(id, 0), fleet.cores("a")), ("n0:1 n1:1".into(), [0, 7, 1]));
}

#[test]
fn two_rehearsals_that_found_the_same_room_do_not_both_get_it() {
    let (mut fleet, mut outside) = large(&[&[4], &[4]]);
    let calls = [(); 3].map(|()| rehearsed(&mut fleet, Call::allocate(workload(1, 3))));
    let clusters = calls.map(|mut call| {
        outside.complete(&mut fleet, &mut call).allocation.map(|it| it.cluster.to_string())
    });
    assert_eq!(clusters, [Some("a".into()), Some("b".into()), None]);
}

#[test]
fn a_rehearsal_yields_to_a_pod_or_a_cordon_that_was_observed_since() {
    let changes: [fn(&mut Observation); 2] =
        [|a| a.pod_groups.push(pod(None, 2, Some(0))), |a| a.nodes[0].cordoned = true];
    for change in changes {
        let (mut fleet, mut outside) = large(&[&[4, 3]]);
        let mut call = rehearsed(&mut fleet, Call::allocate(workload(1, 3)));
        change(fleet.clusters.get_mut("a").unwrap());
        outside.observe_all(&mut fleet);
        let id = outside.complete(&mut fleet, &mut call).decision.allocation.unwrap();
        assert_eq!(fleet.assignments(id, 0), "n1:1");
    }
}

#[test]
fn a_rehearsal_outlasts_a_change_of_settings_unless_that_bears_on_it() {
    let sidecar = Some(Some(pod(None, 2, None).requests));
    for (patch, expected) in [
        (ClusterPatch { description: Some("new".into()), ..Default::default() }, (1, 3)),
        (ClusterPatch { pod_overhead: sidecar, ..Default::default() }, (2, 5)),
        (ClusterPatch { state: Some(ClusterState::Maintenance), ..Default::default() }, (1, 0)),
    ] {
        let (mut fleet, mut outside) = large(&[&[8]]);
        let mut call = rehearsed(&mut fleet, Call::allocate(workload(1, 3)));
        fleet.update("a", patch);
        outside.complete(&mut fleet, &mut call);
        assert_eq!((call.deferrals.len(), fleet.cores("a")[1]), expected);
    }
}

#[test]
fn a_call_that_keeps_losing_its_nodes_takes_a_turn_and_only_that_clusters_calls_wait() {
    let (mut fleet, mut outside) = large(&[&[4, 4, 4, 4], &[4]]);
    let whole_node = || on("a", workload(1, 4));
    let mut slow = rehearsed(&mut fleet, Call::allocate(whole_node()));
    for _ in 0..2 {
        outside.allocate(&mut fleet, whole_node()).unwrap();
        assert_eq!(slow.attempt(&mut fleet), None);
    }
    let mut quick = rehearsed(&mut fleet, Call::allocate(whole_node()));
    assert_eq!(quick.attempt(&mut fleet), None);
    assert_eq!(quick.deferrals[1], Deferral::Wait(Wait::Turn(name("a"))));
    outside.allocate(&mut fleet, on("b", workload(1, 4))).unwrap();

    slow.attempt(&mut fleet).unwrap().unwrap().allocation.unwrap();
    outside.complete(&mut fleet, &mut quick).allocation.unwrap();
    assert_eq!(fleet.free_by_node("a"), [0; 4]);
}

#[test]
fn reports_that_come_during_a_settlement_share_the_next_one() {
    let (mut fleet, mut outside) = large(&[&[64]]);
    for _ in 0..30 {
        add(&mut fleet, pod(None, 1, Some(0)));
        outside.report(&mut fleet, "a");
    }
    assert_eq!((outside.settled.len(), fleet.cores("a")), (1, [0, 0, 64]));
    assert_eq!((outside.finish_all(&mut fleet), fleet.cores("a")), (2, [30, 0, 34]));
}

#[test]
fn changes_that_follow_a_lost_report_are_not_applied_and_a_whole_observation_is_asked_for() {
    let (mut fleet, mut outside) = large(&[&[8]]);
    add(&mut fleet, pod(None, 1, Some(0)));
    let lost = outside.next_report(&mut fleet, "a");
    add(&mut fleet, pod(None, 2, Some(0)));
    outside.observe_all(&mut fleet);
    assert_eq!(
        (fleet.cores("a"), fleet.ledger.clusters_to_observe()),
        ([0, 0, 8], vec![lost.cluster])
    );
    outside.observe_all(&mut fleet);
    assert_eq!((fleet.cores("a"), fleet.ledger.clusters_to_observe()), ([3, 0, 5], vec![]));
}

#[test]
fn changes_that_do_not_suit_their_observation_are_not_applied() {
    let (mut fleet, mut outside) = large(&[&[8]]);
    let mut report = outside.next_report(&mut fleet, "a");
    let ReportBody::Changed(_, changes) = &mut report.body else { panic!("{report:?}") };
    *changes = ObservationChanges { nodes: vec![Edit::Keep(0..2)], ..Default::default() }.into();
    fleet.deliver(report.clone());
    outside.finish_all(&mut fleet);
    assert_eq!(
        (fleet.cores("a"), fleet.ledger.clusters_to_observe()),
        ([0, 0, 8], vec![report.cluster])
    );
}

#[test]
fn a_settlement_keeps_the_holds_that_were_made_and_ended_while_it_ran() {
    let (mut fleet, mut outside) = large(&[&[16]]);
    let [started, ended] =
        [1, 2].map(|cores| outside.allocate(&mut fleet, workload(1, cores)).unwrap());
    add(&mut fleet, pod(Some(started), 1, Some(0)));
    outside.report(&mut fleet, "a");
    fleet.ledger.release(ended, fleet.now).unwrap();
    fleet.allocate(workload(1, 4));
    assert_eq!((outside.finish_all(&mut fleet), fleet.cores("a")), (1, [1, 4, 11]));
}

#[test]
fn a_hold_on_a_node_that_a_running_settlement_finds_full_is_moved() {
    let (mut fleet, mut outside) = large(&[&[4, 3]]);
    add(&mut fleet, pod(None, 4, Some(0)));
    outside.report(&mut fleet, "a");
    let id = fleet.allocate(workload(1, 3));
    assert_eq!(fleet.assignments(id, 0), "n0:1");
    outside.finish_all(&mut fleet);
    assert_eq!((fleet.assignments(id, 0), fleet.free_by_node("a")), ("n1:1".into(), vec![0, 0]));
}

#[test]
fn freed_room_goes_first_to_a_replica_that_has_lost_its_node_and_the_rest_to_the_next_caller() {
    let (mut fleet, mut outside) = large(&[&[2, 8, 1]]);
    let [leaving, homeless] =
        [8, 2].map(|cores| outside.allocate(&mut fleet, workload(1, cores)).unwrap());
    add(&mut fleet, pod(None, 1, Some(0)));
    outside.observe_all(&mut fleet);
    fleet.ledger.release(leaving, fleet.now).unwrap();

    let mut call = Call::allocate(workload(1, 6));
    assert_eq!(outside.complete(&mut fleet, &mut call).decision.outcome, Outcome::Placed);
    assert!(call.deferrals.iter().any(|it| matches!(it, Deferral::Wait(Wait::Room { .. }))));
    assert_eq!(
        (fleet.assignments(homeless, 0), fleet.free_by_node("a")),
        ("n1:1".into(), vec![1, 0, 1])
    );
}

#[test]
fn a_resize_takes_its_room_with_no_settlement_and_yields_to_a_hold_that_came_first() {
    let (mut fleet, mut outside) = large(&[&[8]]);
    let id = outside.allocate(&mut fleet, workload(1, 2)).unwrap();
    let to = |replicas| Call::resize(id, resize_to(vec![spec(replicas, 2)]));
    let mut call = rehearsed(&mut fleet, to(2));
    assert_eq!(call.attempt(&mut fleet).unwrap().unwrap().decision.outcome, Outcome::Placed);
    assert_eq!((outside.finish_all(&mut fleet), fleet.cores("a")), (0, [0, 4, 4]));

    let mut call = rehearsed(&mut fleet, to(4));
    outside.allocate(&mut fleet, workload(1, 1)).unwrap();
    assert_eq!(outside.complete(&mut fleet, &mut call).decision.outcome, Outcome::Refused);
    assert_eq!(fleet.cores("a"), [0, 5, 3]);
}

#[test]
fn a_snapshot_is_not_changed_by_later_calls_and_changes_nothing() {
    let mut fleet = Fleet::new(&[&[4]]);
    let mut snapshot = fleet.ledger.snapshot();
    fleet.allocate(workload(1, 3));
    assert!(snapshot.allocate(workload(1, 4).into(), fleet.now).unwrap().allocation.is_some());
    assert_eq!(
        (fleet.cores("a"), fleet.ledger.audit(), snapshot.audit()),
        ([0, 3, 1], vec![], vec![])
    );
}
