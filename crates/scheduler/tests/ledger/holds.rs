//! How pods replace held replicas, and how holds keep their room meanwhile.

use berth_model::allocation::AllocationState::{Active, Reserved};
use berth_model::allocation::*;
use berth_model::demand::*;
use berth_model::observation::*;
use berth_model::*;

use crate::fleet::*;
use crate::shorthand::in_namespace;

#[test]
fn each_pod_replaces_one_replica_and_the_last_ends_the_hold() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    let id = fleet.allocate(workload(3, 2));
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([0, 6, 2], Reserved));
    fleet.add_pod("a", pod(Some(id), 2, Some(1)));
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([2, 4, 2], Active));
    fleet.add_pod("a", pod(Some(id), 2, None));
    assert_eq!(fleet.cores("a"), [4, 2, 2]);
    fleet.add_pod("a", pod(Some(id), 2, Some(1)));
    assert_eq!(fleet.cores("a"), [6, 0, 2]);
    fleet.change("a", |a| a.pod_groups[1].pods[0].node = Some(0));
    assert_eq!(
        (fleet.cores("a"), &fleet.get(id).hold, fleet.get(id).observed_replicas),
        ([6, 0, 2], &None, 3)
    );
}

#[test]
fn a_replica_is_held_again_if_its_pod_goes_before_the_rest_come() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(workload(2, 2));
    fleet.add_pod("a", pod(Some(id), 2, Some(0)));
    fleet.change("a", |a| a.pod_groups[0].pods[0].terminating = true);
    assert_eq!(fleet.cores("a"), [2, 4, 2]);
    fleet.change("a", |a| a.pod_groups.clear());
    assert_eq!(fleet.cores("a"), [0, 4, 4]);
}

#[test]
fn a_pod_replaces_the_replica_nearest_in_size_unless_it_names_its_component() {
    let mut fleet = Fleet::new(&[&[32]]);
    let id = fleet.allocate(workload_of(vec![spec(1, 1), spec(1, 4), spec(1, 9)]));
    fleet.add_pod("a", pod(Some(id), 5, Some(0)));
    assert_eq!(fleet.cores("a")[1], 1 + 9);
    fleet.add_pod("a", pod(Some(id), 4, Some(0)));
    assert_eq!(fleet.cores("a")[1], 1 + 9, "a surplus pod cancels no other component's room");
    let hint = labels(&[(ALLOCATION_LABEL, &id.to_string()), (COMPONENT_LABEL, "app")]);
    fleet.change("a", |a| a.pod_groups = vec![PodGroup { labels: hint, ..pod(None, 9, Some(0)) }]);
    assert_eq!(fleet.cores("a")[1], 4 + 9);
}

#[test]
fn a_hold_moves_when_another_allocations_pod_lands_on_its_node() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    let (first, second) = (fleet.allocate(workload(1, 4)), fleet.allocate(workload(1, 3)));
    fleet.add_pod("a", pod(Some(second), 3, Some(0)));
    assert_eq!(fleet.free_by_node("a"), [1, 0]);
    assert_eq!(fleet.get(first).hold.as_ref().unwrap().assignments, [[(name("n1"), 1)].into()]);
    assert!(fleet.commit());
    fleet.observe("a");
    assert!(!fleet.commit(), "the same observation again changes nothing");
}

#[test]
fn a_hold_whose_node_has_gone_still_counts_and_takes_the_first_room_that_comes_free() {
    let mut fleet = Fleet::new(&[&[4, 4, 2]]);
    let (first, _) = (fleet.allocate(workload(1, 4)), fleet.allocate(workload(1, 4)));
    fleet.change("a", |a| drop(a.nodes.remove(1)));
    assert_eq!(fleet.cores("a"), [0, 8, -2]);
    assert!(!fleet.fits(workload(1, 1)));
    fleet.ledger.release(first, fleet.now).unwrap();
    assert_eq!(fleet.free_by_node("a"), [0, 2]);
}

#[test]
fn held_replicas_keep_their_nodes_across_a_restart() {
    let mut fleet = Fleet::new(&[&[4, 4, 8]]);
    let gone = fleet.allocate(workload(1, 6));
    fleet.allocate(workload(2, 2));
    fleet.ledger.release(gone, fleet.now).unwrap();
    assert_eq!(fleet.free_by_node("a"), [2, 2, 8]);
    fleet.restart();
    fleet.observe("a");
    assert_eq!(fleet.free_by_node("a"), [2, 2, 8]);
}

#[test]
fn an_unbound_pod_takes_room_only_if_it_could_be_scheduled() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    fleet.add_pod("a", pod(None, 5, None));
    let choosy = NodeRules { node_selector: labels(&[("disk", "ssd")]), ..Default::default() };
    fleet.add_pod("a", PodGroup { rules: choosy, ..pod(None, 1, None) });
    assert_eq!(fleet.cores("a"), [0, 0, 8]);
    fleet.add_pod("a", pod(None, 3, None));
    assert_eq!(fleet.free_by_node("a"), [1, 4]);
}

#[test]
fn an_unbound_pod_that_no_node_could_take_replaces_nothing() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(workload(1, 2));
    fleet.add_pod("a", pod(Some(id), 5, None));
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([0, 2, 2], Active));
}

#[test]
fn pods_are_recognised_by_namespace_and_selector_without_a_label() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.allocate(in_namespace("app=web", workload(2, 2)));
    let web = PodGroup { labels: labels(&[("app", "web")]), ..pod(None, 2, Some(0)) };
    fleet.add_pod("a", pod(Some(id), 1, Some(0)));
    fleet.add_pod("a", PodGroup { namespace: name("other"), ..web.clone() });
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([3, 4, 9], Reserved));
    fleet.add_pod("a", web);
    assert_eq!((fleet.cores("a"), fleet.get(id).observed_replicas), ([5, 2, 9], 1));
}

#[test]
fn one_pod_never_replaces_replicas_of_two_allocations() {
    let mut fleet = Fleet::new(&[&[16]]);
    let ids = [(); 2].map(|()| fleet.allocate(in_namespace("", workload(1, 2))));
    fleet.add_pod("a", pod(None, 2, Some(0)));
    assert_eq!(
        (fleet.cores("a"), ids.map(|id| fleet.get(id).state)),
        ([2, 2, 12], [Active, Reserved])
    );
    fleet.add_pod("a", pod(None, 2, Some(0)));
    assert_eq!(fleet.cores("a"), [4, 0, 12]);
}

#[test]
fn a_pod_from_before_the_allocation_stands_in_only_while_it_runs() {
    let mut fleet = Fleet::new(&[&[16]]);
    fleet.add_pod("a", pod(None, 2, Some(0)));
    let id = fleet.allocate(in_namespace("", workload(1, 2)));
    fleet.heartbeat("a");
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([2, 0, 14], Active));
    fleet.restart();
    fleet.change("a", |a| a.pod_groups.clear());
    assert_eq!(fleet.cores("a"), [0, 2, 14]);

    let mut successor = pod(None, 2, Some(0));
    successor.pods[0].create_time = Timestamp(1000);
    fleet.add_pod("a", successor);
    assert_eq!((fleet.cores("a"), &fleet.get(id).hold), ([2, 0, 14], &None));
}

#[test]
fn a_smaller_pod_from_before_the_allocation_replaces_nothing() {
    let mut fleet = Fleet::new(&[&[16]]);
    fleet.add_pod("a", pod(None, 1, Some(0)));
    fleet.allocate(in_namespace("", workload(1, 9)));
    fleet.heartbeat("a");
    assert_eq!(fleet.cores("a"), [1, 9, 6]);
}

#[test]
fn unbound_pods_keep_their_replicas_nodes_in_whatever_order_they_are_listed() {
    let mut fleet = Fleet::new(&[&[20, 4]]);
    fleet.add_pod("a", pod(None, 10, Some(0)));
    let id = fleet.allocate(workload_of(vec![spec(1, 9), spec(1, 3)]));
    fleet.change("a", |a| a.pod_groups.extend([pod(Some(id), 3, None), pod(Some(id), 9, None)]));
    fleet.observe("a");
    assert_eq!((fleet.cores("a"), fleet.free_by_node("a")), ([22, 0, 2], vec![1, 1]));
}
