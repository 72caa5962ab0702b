//! A replica that loses its pod is held again, for a while.

use berth_model::allocation::Workload;
use berth_model::demand::*;
use berth_model::observation::*;

use crate::fleet::*;
use crate::shorthand::*;

fn terminate(fleet: &mut Fleet, place: usize) {
    fleet.change("a", |a| a.pod_groups[place].pods[0].terminating = true);
}

#[test]
fn an_evicted_replica_is_held_on_its_node_until_its_successor_comes() {
    let mut fleet = Fleet::new(&[&[4, 8]]);
    let id = fleet.run(3, &[0, 1]);
    terminate(&mut fleet, 0);
    assert_eq!(fleet.cores("a"), [6, 0, 6]);
    fleet.remove_pod("a", 0);
    assert_eq!((fleet.cores("a"), fleet.free_by_node("a")), ([3, 3, 6], vec![1, 5]));
    fleet.start(id, 3, 1);
    assert_eq!((fleet.free_by_node("a"), &fleet.get(id).hold), (vec![4, 2], &None));
}

#[test]
fn under_recreate_the_room_is_counted_once_throughout() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.run(3, &[0, 0]);
    (0..2).for_each(|place| terminate(&mut fleet, place));
    for expected in [[3, 3, 2], [0, 6, 2]] {
        fleet.remove_pod("a", 0);
        assert_eq!(fleet.cores("a"), expected);
    }
    fleet.arrive(pod(Some(id), 3, None));
    assert_eq!(fleet.cores("a"), [3, 3, 2]);
}

#[test]
fn a_replica_that_is_drained_from_its_node_is_held_elsewhere_while_it_still_terminates() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    fleet.run(3, &[0]);
    fleet.change("a", |a| a.nodes[0].cordoned = true);
    terminate(&mut fleet, 0);
    assert_eq!(fleet.free_by_node("a"), [0, 1]);
}

#[test]
fn each_loss_gets_the_whole_grace_period_and_no_more() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.run(2, &[0, 0, 0]);
    for (wait, held) in [(GRACE.as_secs() - 1, 2), (GRACE.as_secs() - 1, 4)] {
        fleet.remove_pod("a", 0);
        fleet.wait(wait);
        fleet.heartbeat("a");
        assert_eq!(fleet.cores("a")[1], held);
    }
    fleet.wait(2);
    fleet.heartbeat("a");
    fleet.observe("a");
    assert_eq!(fleet.cores("a"), [2, 0, 6]);
}

#[test]
fn a_new_leader_keeps_the_hold_and_notices_a_loss_that_came_between_leaders() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.run(3, &[0, 0]);
    fleet.restart();
    fleet.remove_pod("a", 0);
    let until = fleet.get(id).hold.as_ref().unwrap().expire_time;
    fleet.tick(5);
    fleet.restart();
    fleet.observe("a");
    assert_eq!(
        (fleet.cores("a"), fleet.get(id).hold.as_ref().unwrap().expire_time),
        ([3, 3, 2], until)
    );
}

#[test]
fn a_loss_late_in_the_first_hold_outlasts_it() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(Workload { hold_ttl: ttl(60), ..workload(2, 2) });
    fleet.start(id, 2, 0);
    fleet.wait(59);
    fleet.remove_pod("a", 0);
    fleet.wait(100);
    fleet.heartbeat("a");
    assert_eq!(fleet.cores("a")[1], 4);
}

#[test]
fn only_declared_replicas_that_had_a_pod_are_held_again() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.run(2, &[0, 0]);
    (0..3).for_each(|_| fleet.start(id, 2, 0));
    fleet.change("a", |a| a.pod_groups.truncate(2));
    assert_eq!(fleet.get(id).hold, None);
    fleet.change("a", |a| a.pod_groups.clear());
    assert_eq!(fleet.cores("a")[1], 4);

    let short = fleet.allocate(Workload { hold_ttl: ttl(1), ..workload(3, 1) });
    fleet.start(short, 1, 0);
    fleet.wait(2);
    fleet.heartbeat("a");
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.cores("a")[1], 4 + 1);
}

#[test]
fn nothing_is_held_again_for_a_paused_or_ended_allocation_or_after_a_shrink() {
    let changes: [fn(&mut Fleet, _); 3] = [
        |fleet, id| drop(fleet.ledger.pause(id, fleet.now).unwrap()),
        |fleet, id| drop(fleet.ledger.release(id, fleet.now).unwrap()),
        |fleet, id| drop(fleet.resize(id, 0, 3)),
    ];
    for change in changes {
        let mut fleet = Fleet::new(&[&[8]]);
        let id = fleet.run(3, &[0, 0]);
        fleet.remove_pod("a", 0);
        change(&mut fleet, id);
        fleet.remove_pod("a", 0);
        assert_eq!(fleet.cores("a"), [0, 0, 8]);
    }
}

#[test]
fn neither_a_small_pod_nor_another_components_surplus_hides_a_loss() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.allocate(workload_of(vec![spec(1, 4), spec(1, 1)]));
    [4, 1, 1, 1].into_iter().for_each(|cores| fleet.start(id, cores, 0));
    fleet.arrive(PodGroup { controller: "sidekick".into(), ..pod(Some(id), 3, Some(0)) });
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.cores("a")[1], 4);
}

#[test]
fn a_controllers_pod_that_is_smaller_than_declared_is_held_again_too() {
    let mut fleet = Fleet::new(&[&[16]]);
    let id = fleet.allocate(Workload { hold_ttl: ttl(1), ..workload(2, 4) });
    (0..2).for_each(|_| {
        fleet.arrive(PodGroup { controller: "web".into(), ..pod(Some(id), 3, Some(0)) })
    });
    fleet.wait(2);
    fleet.heartbeat("a");
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.cores("a"), [3, 4, 9]);
}

#[test]
fn a_successor_that_fits_nowhere_does_not_hide_the_loss_of_a_smaller_pod() {
    let mut fleet = Fleet::new(&[&[4, 2]]);
    let id = fleet.allocate(Workload { hold_ttl: ttl(1), ..workload(1, 4) });
    let of_web = |cores, node| PodGroup { controller: "web".into(), ..pod(Some(id), cores, node) };
    fleet.arrive(of_web(3, Some(0)));
    fleet.wait(2);
    fleet.heartbeat("a");
    fleet.change("a", |a| a.pod_groups = vec![of_web(4, None), pod(None, 1, Some(0))]);
    assert_eq!(fleet.cores("a")[1], 4);
}

#[test]
fn a_daemon_is_held_again_on_its_node_unless_that_is_gone() {
    let mut fleet = Fleet::new(&[&[4, 4, 4]]);
    let id = fleet.allocate(manifests(vec![Component {
        is_daemon: true,
        ..declared("agent", Runs::Always, 0, 3)
    }]));
    (0..3).for_each(|node| fleet.arrive(pod_of("agent", 3, node)));
    fleet.change("a", |a| drop((a.nodes.pop(), a.pod_groups.pop())));
    assert_eq!(fleet.get(id).hold, None);
    fleet.remove_pod("a", 0);
    assert_eq!((fleet.cores("a"), fleet.free_by_node("a")), ([3, 3, 2], vec![1, 1]));
}
