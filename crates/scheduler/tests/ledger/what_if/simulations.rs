//! Losing clusters, and adding nodes.

use berth_model::observation::PodGroup;
use berth_model::placement::PlacementState;
use berth_scheduler::{SimulatedPlacement, Tally};

use super::*;
use crate::placements::{at, preemptible};
use crate::shorthand::*;

fn names(placements: &Tally<SimulatedPlacement>) -> Vec<String> {
    let name = |it: &SimulatedPlacement| format!("{} {}", it.key, listed(&it.clusters));
    placements.first.iter().map(name).collect()
}

#[test]
fn nothing_moves_to_another_lost_cluster_and_what_is_stranded_says_why() {
    let mut fleet = Fleet::new(&[&[8], &[8], &[4]]);
    fleet.set_state("c", cluster::ClusterState::Maintenance);
    let ids = [3, 3, 1].map(|cores| fleet.allocate(workload(1, cores)));
    fleet.set_state("c", cluster::ClusterState::Active);
    fleet.commit();
    let simulation = fleet.simulate(&losing("name!=c"));
    assert_eq!(
        (simulation.lost.len(), simulation.moved.count, simulation.stranded.count),
        (2, 2, 1)
    );
    assert!(simulation.moved.first.iter().all(|it| it.outcome == Ok(name("c"))));
    let stranded = &simulation.stranded.first[0];
    assert_eq!(stranded.allocation.id, ids[1]);
    assert_eq!(
        stranded.outcome.clone().unwrap_err(),
        "nothing fits: c: cpu utilisation is 100%, and the threshold is 100%; a: it is lost; b: it is lost"
    );
    assert_eq!(fleet.simulate(&losing("")), Simulation::default());
    assert!(!fleet.commit());
}

#[test]
fn a_move_that_is_under_way_saves_nothing_if_it_leads_to_a_cluster_that_is_lost_or_down() {
    let mut fleet = Fleet::new(&[&[8], &[8], &[4]]);
    fleet.allocate(workload(1, 1));
    fleet.set_state("c", cluster::ClusterState::Maintenance);
    fleet.ledger.drain_cluster(&name("a"), Default::default(), fleet.now).unwrap();
    fleet.set_state("c", cluster::ClusterState::Active);
    let from_a = |fleet: &Fleet, lose| {
        let Simulation { moved, stranded, .. } = fleet.simulate(&losing(lose));
        let mut all = moved.first.into_iter().chain(stranded.first);
        all.find(|it| it.allocation.cluster.as_str() == "a").unwrap().outcome
    };
    assert_eq!(from_a(&fleet, "name=a"), Ok(name("b")));
    assert_eq!(from_a(&fleet, "name!=c"), Err("it is moving to b, which is lost too".into()));
    fleet.set_state("b", cluster::ClusterState::Inactive);
    assert_eq!(from_a(&fleet, "name=a"), Err("it is moving to b, which is down".into()));
}

#[test]
fn new_nodes_admit_waiters_in_the_queues_order() {
    let mut fleet = Fleet::new(&[&[2]]);
    for (placement, priority) in [("ml/low", 0), ("ml/high", 5), ("ml/next", 1)] {
        assert_eq!(fleet.apply(placement, at(priority, workload(1, 8))), PlacementState::Waiting);
    }
    let simulation = fleet.simulate(&adding("a", &template("big", 8, 0), 2));
    assert_eq!(names(&simulation.admitted), ["ml/high a", "ml/next a"]);
    assert_eq!((simulation.added_nodes, simulation.waiting.count), (2, 1));
    let left = &simulation.waiting.first[0];
    assert_eq!(left.key.to_string(), "ml/low");
    assert!(left.message.starts_with("it waits for room"), "{}", left.message);
    assert_eq!(fleet.queue().len(), 3);
}

#[test]
fn a_new_node_loses_its_daemons_share_and_pending_pods_take_it_first() {
    let mut fleet = Fleet::new(&[&[4]]);
    let kind = NodeTemplate { labels: Labels::default(), ..template("same", 4, 0) };
    fleet.add_pod("a", PodGroup { is_daemon: true, ..pod(None, 1, Some(0)) });
    fleet.add_pod("a", pod(None, 3, Some(0)));
    fleet.apply("ml/whole", workload(1, 4));
    fleet.apply("ml/most", workload(1, 3));
    assert_eq!(names(&fleet.simulate(&adding("a", &kind, 1)).admitted), ["ml/most a"]);
    fleet.add_pod("a", pod(None, 3, None));
    let admitted = [1, 2].map(|count| fleet.simulate(&adding("a", &kind, count)).admitted.count);
    assert_eq!(admitted, [0, 1]);
}

#[test]
fn a_kind_may_be_a_clusters_own_template_and_must_be_found() {
    let mut fleet = Fleet::new(&[&[2], &[2]]);
    fleet.declare("b", vec![template("big", 8, 1)]);
    fleet.apply("ml/train", workload(3, 8));
    let declared = |kind: &str, count| {
        let (clusters, kind) = (Selector::default(), NodeKind::Declared(name(kind)));
        Scenario { additions: vec![NodeAddition { clusters, kind, count }], ..losing("") }
    };
    assert_eq!(names(&fleet.simulate(&declared("big", 3)).admitted), ["ml/train b"]);
    // They count against the autoscaler's maximum, as real ones would.
    assert_eq!(fleet.simulate(&declared("big", 2)).admitted.count, 0);
    for (scenario, problem) in [
        (
            declared("bog", 1),
            "add_nodes[0]: selects no observed cluster that has a node template named bog",
        ),
        (
            adding("z", &template("big", 8, 0), 1),
            "add_nodes[0]: selects no cluster that has been observed",
        ),
        (declared("big", 100_001), "add_nodes: 100001 nodes in all; the limit is 100000"),
    ] {
        assert_eq!(fleet.try_to_simulate(&scenario, AMPLE).unwrap_err().message, problem);
    }
}

#[test]
fn a_displaced_placement_may_preempt() {
    let mut fleet = Fleet::new(&[&[4], &[4]]);
    fleet.apply("shop/web", at(9, workload(1, 4)));
    fleet.apply("dev/batch", preemptible(0, workload(1, 4)));
    let simulation = fleet.simulate(&losing("name=a"));
    assert_eq!((simulation.stranded.count, simulation.waiting.count), (1, 1));
    assert_eq!(names(&simulation.preempted), ["dev/batch b"]);
    assert_eq!(names(&simulation.admitted), ["shop/web b"]);
}

#[test]
fn what_the_work_limit_leaves_untried_is_not_called_stranded() {
    let mut fleet = Fleet::new(&[&[9], &[9], &[30]]);
    fleet.set_state("c", cluster::ClusterState::Maintenance);
    (0..18).for_each(|_| _ = fleet.allocate(workload(1, 1)));
    fleet.set_state("c", cluster::ClusterState::Active);
    let mut untried = Vec::new();
    for allowance in (0..100_000).step_by(1000) {
        let simulation = fleet.try_to_simulate(&losing("name!=c"), allowance).unwrap();
        assert_eq!(
            (simulation.stranded.count, simulation.moved.count + simulation.untried),
            (0, 18)
        );
        assert_eq!(simulation.is_incomplete, simulation.untried > 0);
        untried.push(simulation.untried);
    }
    untried.dedup();
    assert_eq!(untried, [18, 9, 0]);
}
