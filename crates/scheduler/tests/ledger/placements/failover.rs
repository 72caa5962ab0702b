//! Leaving a cluster that is down.

use berth_model::cluster::ClusterState;
use berth_model::health::HealthStatus;

use super::world::*;
use super::*;
use crate::shorthand::*;

const WEB: &str = "acme/web";

fn with_web(clusters: &str) -> Fleet {
    let mut fleet = Fleet::in_regions(clusters);
    assert_eq!(fleet.launch(WEB, 2, failing_over(60, copies(1))), "PLACED a:2");
    fleet
}

impl Fleet {
    fn standing_after(&mut self, seconds: u64) -> String {
        self.pass(seconds);
        self.standing(WEB)
    }
}

#[test]
fn only_an_unbroken_outage_moves_it_and_only_if_it_asks() {
    let mut fleet = with_web("eu:16 eu:4 eu:4");
    fleet.launch("acme/stays", 1, copies(1));
    for _ in 0..5 {
        fleet.lose("a");
        assert_eq!(fleet.standing_after(55), "PLACED a:2");
        fleet.lose("");
    }
    fleet.lose("a");
    assert_eq!(fleet.standing_after(60), "PLACED a:2 b:2");
    assert_eq!(
        (fleet.sync(WEB), fleet.standing("acme/stays")),
        ("PLACED b:2".into(), "PLACED a:1".into())
    );
}

#[test]
fn the_highest_priorities_get_the_room_at_the_rate_and_the_rest_move_when_there_is_more() {
    let mut fleet = Fleet::in_regions("eu:15");
    // Neither in the order of their age, nor against it.
    for priority in (0..15).map(|it| it * 7 % 15) {
        let placement = format!("acme/p{priority}");
        fleet.ask(&placement, at(priority, app(&placement, 1)), failing_over(60, copies(1)));
    }
    fleet.register("b", &[6]);
    fleet.register("c", &[4]);
    fleet.lose("a");
    let places =
        |range: std::ops::Range<i32>| Vec::from_iter(range.rev().map(|it| format!("Place p{it}")));
    assert_eq!(fleet.pass(60), places(10..15));
    assert_eq!(fleet.pass(1), places(5..10));
    assert_eq!(fleet.pass(1), NOTHING);
    assert_eq!((fleet.queue().len(), fleet.standing("acme/p4")), (5, "DEGRADED a:1".into()));
    assert_eq!(fleet.obstacle("acme/p4").0, WaitReason::Room);

    fleet.restart();
    fleet.register("d", &[3]);
    assert_eq!(fleet.pass(1), places(2..5));
    fleet.lose("");
    fleet.run_queue();
    assert_eq!((fleet.queue().len(), fleet.standing("acme/p1")), (0, "PLACED a:1".into()));
}

#[test]
fn nothing_moves_while_most_of_the_fleet_is_down_or_as_it_comes_back() {
    let mut fleet = with_web("eu:8 eu:4 eu:4");
    for down in ["abc", "ab"] {
        fleet.lose(down);
        assert_eq!(fleet.standing_after(600), "DEGRADED a:2");
        assert_eq!(fleet.obstacle(WEB).0, WaitReason::FailoverPaused);
    }
    assert!(fleet.obstacle(WEB).1.contains("2 of 3 clusters are unhealthy"));
    fleet.lose("a");
    assert_eq!(fleet.standing_after(30), "DEGRADED a:2");
    fleet.lose("");
    assert_eq!(fleet.standing_after(60), "PLACED a:2");
}

#[test]
fn it_goes_on_once_the_brake_is_off_and_a_drain_is_not_braked() {
    let ways_out: [fn(&mut Fleet); 3] = [
        |fleet| fleet.lose("a"),
        |fleet| drop(fleet.drain("a")),
        |fleet| fleet.set_state("b", ClusterState::Inactive),
    ];
    for way_out in ways_out {
        let mut fleet = with_web("eu:8 eu:2 eu:4");
        fleet.lose("ab");
        fleet.pass(600);
        way_out(&mut fleet);
        assert_eq!(fleet.standing_after(60), "PLACED a:2 c:2");
    }
}

#[test]
fn nothing_moves_while_no_prober_reports() {
    let mut fleet = with_web("eu:8 eu:4");
    fleet.lose("a");
    fleet.tick(61);
    fleet.run_queue();
    assert_eq!(fleet.standing(WEB), "DEGRADED a:2");
    assert!(fleet.obstacle(WEB).1.contains("no prober reports"));
}

#[test]
fn a_cluster_that_returns_late_has_pods_left_behind_and_must_stay_up_to_get_it_back() {
    let mut fleet = with_web("eu:8 eu:4");
    let old = fleet.id_of(WEB);
    fleet.lose("a");
    fleet.pass(60);
    fleet.lose("");
    assert_eq!(fleet.standing_after(600), "PLACED a:2 b:2");
    fleet.lose("a");
    assert_eq!(fleet.sync(WEB), "PLACED b:2");

    fleet.lose("b");
    assert_eq!((fleet.get(old).observed_replicas, fleet.cores("a")), (2, [2, 0, 6]));
    assert_eq!(fleet.standing_after(600), "DEGRADED b:2");
    fleet.lose("ab");
    fleet.lose("b");
    fleet.set_pods(WEB, "a", 0, 0);
    assert_eq!(fleet.standing_after(30), "DEGRADED b:2");
    fleet.restart();
    assert_eq!(fleet.standing_after(30), "DEGRADED b:2");
    assert_eq!(fleet.standing_after(60), "PLACED a:2 b:2");
}

#[test]
fn it_prefers_a_cluster_that_has_not_just_been_down_and_goes_on_if_the_new_one_dies() {
    let mut fleet = with_web("eu:8 eu:6 eu:2 eu:1 eu:1");
    fleet.lose("b");
    fleet.lose("a");
    assert_eq!(fleet.standing_after(60), "PLACED a:2 c:2");
    fleet.lose("ac");
    assert_eq!(fleet.standing_after(60), "PLACED a:2 b:2");
}

#[test]
fn the_only_pods_that_run_are_not_given_up() {
    let mut fleet = with_web("eu:8 eu:4");
    fleet.lose("a");
    fleet.pass(60);
    fleet.set_pods(WEB, "b", 2, 1);
    assert_eq!(fleet.standing_after(7200), "PLACED a:2 b:2");
    fleet.register("c", &[2]);
    assert_eq!(fleet.drain("b")[0].replacement, None);
    assert_eq!(fleet.standing_after(60), "DEGRADED a:2 b:2");
    fleet.set_state("c", ClusterState::Maintenance);
    fleet.set_pods(WEB, "b", 2, 0);
    assert_eq!(fleet.standing_after(3600), "DEGRADED a:2");
}

#[test]
fn it_keeps_to_its_regions_and_preempts_like_any_waiter() {
    let mut fleet = Fleet::in_regions("eu:8 us:8 us:8 eu:2");
    fleet.apply("dev/low", on("d", preemptible(-1, workload(2, 1))));
    assert_eq!(fleet.launch(WEB, 2, failing_over(60, by_region(copies(2)))), "PLACED a:2 b:2");
    fleet.lose("a");
    assert_eq!(fleet.pass(60), ["Preempt web low", "Place web"]);
    assert_eq!(fleet.sync(WEB), "PLACED b:2 d:2");
}

#[test]
fn the_shares_of_two_clusters_are_shared_out_together() {
    let mut fleet = Fleet::in_regions("eu:8 eu:2");
    assert_eq!(fleet.launch(WEB, 10, failing_over(60, divided(2, 2))), "PLACED a:8 b:2");
    ["c", "d", "e"].iter().for_each(|it| fleet.register(it, &[5]));
    fleet.lose("ab");
    fleet.pass(60);
    assert_eq!((fleet.used("cpu"), fleet.sync(WEB)), ("10".into(), "PLACED c:5 d:5".into()));
}

#[test]
fn a_wait_to_move_to_one_cluster_gives_way_to_a_failover_unless_it_was_asked_for_in_the_outage() {
    for (is_down_already, standing) in [(false, "PLACED a:2 c:2"), (true, "DEGRADED a:2")] {
        let mut fleet = with_web("eu:8 eu:1 eu:4");
        fleet.lose(if is_down_already { "a" } else { "" });
        assert_eq!(fleet.ask_to_move(WEB, "", "b").unwrap(), "DEGRADED a:2");
        fleet.lose("a");
        assert_eq!(fleet.standing_after(60), standing);
    }
}

#[test]
fn a_move_preempts_nobody_on_a_cluster_that_has_yet_to_recover() {
    let mut fleet = with_web("eu:8 eu:2");
    fleet.apply("dev/low", on("b", preemptible(-1, workload(2, 1))));
    let mut report = fleet.observation("b");
    report.health.status = HealthStatus::Unhealthy;
    fleet.deliver(report);
    fleet.drain("a");
    assert_eq!(fleet.run_queue(), NOTHING);
    assert_eq!(fleet.pass(10), ["Preempt web low", "Place web"]);
}
