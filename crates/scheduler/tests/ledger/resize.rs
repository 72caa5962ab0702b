//! What a resize holds, and when it is refused.

use berth_model::allocation::AllocationState::{Active, Reserved};
use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::demand::*;
use berth_model::pool::*;
use berth_model::*;
use berth_scheduler::Resize;

use crate::fleet::*;
use crate::shorthand::*;

fn part(name: &str, replicas: i32, cores: i64) -> ComponentSpec {
    ComponentSpec { name: name.into(), ..spec(replicas, cores) }
}

#[test]
fn growing_holds_the_difference_and_the_surge_until_the_new_pods_exist() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.run(1, &[0, 0, 0]);
    let decision = fleet.resize(id, 3, 4);
    assert_eq!((decision.action, decision.allocation), (Action::Resize, Some(id)));
    assert_eq!(fleet.cores("a"), [3, 10, 3]);
    fleet.restart();
    fleet.observe("a");
    assert_eq!(fleet.cores("a"), [3, 10, 3]);

    for (started, retired) in [([7, 6, 3], [6, 7, 3]), ([10, 3, 3], [9, 4, 3])] {
        fleet.start(id, 4, 0);
        assert_eq!(fleet.cores("a"), started);
        fleet.remove_pod("a", 0);
        assert_eq!(fleet.cores("a"), retired);
    }
    fleet.start(id, 4, 0);
    assert_eq!((fleet.cores("a"), &fleet.get(id).hold), ([13, 0, 3], &None));
}

#[test]
fn a_new_pod_of_the_old_size_replaces_nothing() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.run(1, &[0, 0, 0]);
    fleet.resize(id, 3, 4);
    fleet.remove_pod("a", 0);
    fleet.start(id, 1, 0);
    assert_eq!(fleet.cores("a"), [3, 10, 3]);
}

#[test]
fn a_new_pod_that_waits_for_the_scheduler_is_counted_once() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.run(1, &[0, 0, 0]);
    fleet.resize(id, 3, 4);
    fleet.add_pod("a", born(fleet.now, pod(Some(id), 4, None)));
    assert_eq!(fleet.cores("a"), [7, 6, 3]);
}

#[test]
fn the_surge_is_the_components_own_and_a_database_has_none() {
    let database = ComponentSpec { kind: ComponentKind::Database, ..spec(3, 4) };
    let surging = |surge| ComponentSpec { surge: Some(surge), ..spec(3, 4) };
    for (spec, held) in [(database, 9), (surging(0), 9), (surging(2), 11), (surging(50), 12)] {
        let mut fleet = Fleet::new(&[&[16]]);
        let id = fleet.run(1, &[0, 0, 0]);
        fleet.redeploy(id, resize_to(vec![spec]));
        assert_eq!(fleet.cores("a")[1], held);
    }
}

#[test]
fn scaling_holds_only_the_added_replicas() {
    let mut fleet = Fleet::new(&[&[8, 8]]);
    let id = fleet.run(2, &[0, 1, 1]);
    fleet.resize(id, 5, 2);
    assert_eq!(fleet.cores("a"), [6, 4, 6]);
    for replicas in [3, 1, 0] {
        fleet.resize(id, replicas, 2);
        assert_eq!((fleet.cores("a"), &fleet.get(id).hold), ([6, 0, 10], &None));
    }
}

#[test]
fn a_rollout_at_the_same_size_holds_the_surge_and_tells_pods_by_age() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.run(2, &[0, 0]);
    fleet.redeploy(id, Resize { restarts_all: true, ..resize_to(vec![spec(2, 2)]) });
    assert_eq!(fleet.cores("a"), [4, 2, 10]);
    fleet.start(id, 2, 0);
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.cores("a"), [4, 2, 10]);
    fleet.start(id, 2, 0);
    assert_eq!((fleet.cores("a"), &fleet.get(id).hold), ([6, 0, 10], &None));
}

#[test]
fn an_old_pod_does_not_pass_for_another_component_that_takes_its_size() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.allocate(workload_of(vec![part("web", 1, 1), part("jobs", 1, 2)]));
    fleet.start(id, 1, 0);
    fleet.start(id, 2, 0);
    fleet.redeploy(id, resize_to(vec![part("web", 1, 2), part("jobs", 1, 4)]));
    fleet.start(id, 4, 0);
    assert_eq!(fleet.cores("a"), [7, 2, 7]);
}

#[test]
fn the_room_of_a_surplus_pod_goes_to_a_new_component_in_whatever_order_pods_are_listed() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    let id = fleet.run(4, &[0, 1]);
    fleet.change("a", |a| a.pod_groups.reverse());
    fleet.redeploy(id, resize_to(vec![part("app", 1, 4), part("jobs", 1, 3)]));
    assert_eq!((fleet.cores("a"), fleet.assignments(id, 1).as_str()), ([8, 0, 0], "n1:1"));
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.free_by_node("a"), [0, 1]);
}

#[test]
fn a_reserved_allocation_trades_its_hold_for_the_new_one() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(workload(3, 2));
    fleet.resize(id, 2, 4);
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([0, 8, 0], Reserved));
}

#[test]
fn growth_that_does_not_fit_is_refused_and_changes_nothing() {
    let mut fleet = Fleet::new(&[&[12], &[2]]);
    let id = fleet.run(1, &[0, 0, 0]);
    fleet.commit();
    let decision = fleet.resize(id, 3, 4);
    assert_eq!(
        objection(&decision),
        "no node fits replica 3 of 3 of app: 1 node short of cpu (4 needed, at most 3 free)"
    );
    assert!(decision.id.is_some() && !fleet.commit());

    fleet.limit_storage("a", 5);
    let storing = ComponentSpec { storage: "6Gi".into(), ..spec(3, 1) };
    let decision = fleet.redeploy(id, resize_to(vec![storing]));
    assert_eq!(objection(&decision), "short of storage (4Gi needed, 3Gi free)");
}

#[test]
fn a_dry_run_decides_and_holds_nothing() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.run(1, &[0]);
    fleet.commit();
    let foreseen = fleet.ledger.resize(id, resize_to(vec![spec(2, 4)]), true, fleet.now).unwrap();
    assert_eq!((foreseen.decision.id, foreseen.allocation.unwrap().demand().replicas()), (None, 2));
    assert_eq!((fleet.cores("a"), fleet.commit()), ([1, 0, 15], false));
}

#[test]
fn neither_a_threshold_nor_maintenance_stops_a_resize() {
    let mut fleet = Fleet::new(&[&[16]]);
    let (admission_threshold, is_default) = (Some(name("0.1")), true);
    let settings = PoolSettings { admission_threshold, is_default, ..Default::default() };
    fleet.add_pool("tight", &["a"], settings);
    let id = fleet.run(4, &[0]);
    assert!(!fleet.fits(workload(1, 1)));
    fleet.set_state("a", ClusterState::Maintenance);
    assert_eq!(fleet.resize(id, 4, 4).refusal(), None);
    assert_eq!(fleet.cores("a"), [4, 12, 0]);
}

#[test]
fn shrinking_on_a_full_cluster_goes_without_its_surge() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    let id = fleet.run(4, &[0, 1]);
    let decision = fleet.resize(id, 2, 3);
    assert!(
        decision.warnings[0].to_string().starts_with("no room is held for the rollout's surge")
    );
    assert_eq!(fleet.cores("a"), [8, 0, 0]);
    fleet.remove_pod("a", 1);
    assert_eq!(fleet.free_by_node("a"), [0, 1]);
}

#[test]
fn shrinking_succeeds_on_nodes_that_are_closed_and_with_no_fresh_observation() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    let id = fleet.run(4, &[0, 1]);
    fleet.change("a", |a| a.nodes.iter_mut().for_each(|node| node.cordoned = true));
    assert_eq!(fleet.resize(id, 2, 3).refusal(), None);
    assert_eq!(fleet.assignments(id, 0), "n0:1 n1:1");

    fleet.wait(200);
    assert_eq!(fleet.resize(id, 2, 4).outcome, Outcome::Unavailable);
    assert_eq!(fleet.resize(id, 2, 2).refusal(), None);
    fleet.restart();
    assert_eq!(fleet.resize(id, 1, 1).refusal(), None);
}

#[test]
fn shrinking_takes_back_no_room_that_has_gone_to_another() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.run(1, &[0]);
    fleet.redeploy(id, Resize { hold_ttl: Some(ttl(10)), ..resize_to(vec![spec(1, 6)]) });
    fleet.wait(11);
    fleet.heartbeat("a");
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([1, 0, 7], Active));
    fleet.allocate(workload(1, 7));
    assert_eq!(
        fleet.resize(id, 1, 3).warnings[0].to_string(),
        "no room is held for 1 of its replicas"
    );
    assert_eq!(fleet.cores("a"), [1, 7, 0]);
}

#[test]
fn an_ended_allocation_cannot_be_resized() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(workload(1, 1));
    fleet.ledger.release(id, fleet.now).unwrap();
    let refused = fleet.ledger.resize(id, resize_to(vec![spec(1, 1)]), false, fleet.now);
    assert_eq!(refused.unwrap_err().reason, Reason::ForbiddenTransition);
}
