//! Leaving a cluster because of a drain, a changed selector or a request.

use berth_model::allocation::AllocationState::Released;
use berth_model::cluster::{ClusterPatch, ClusterState};
use berth_model::demand::{PodTemplate, Runs};
use berth_scheduler::MoveAction;

use super::world::*;
use super::*;
use crate::shorthand::*;
use crate::tenants::acme;

const WEB: &str = "acme/web";

fn moving(clusters: &str) -> Fleet {
    let mut fleet = Fleet::in_regions(clusters);
    assert_eq!(fleet.launch(WEB, 2, copies(1)), "PLACED a:2");
    assert_eq!(fleet.ask_to_move(WEB, "", "b").unwrap(), "PLACED a:2 b:2");
    fleet
}

#[test]
fn it_lists_both_clusters_until_every_new_pod_is_ready_and_is_charged_once() {
    let mut fleet = Fleet::in_regions("eu:8 eu:4");
    fleet.limit(&[("cpu", "2"), ("applications", "1")]);
    fleet.launch(WEB, 2, copies(1));
    let old = fleet.id_of(WEB);
    assert_eq!(fleet.ask_to_move(WEB, "", "").unwrap(), "PLACED a:2 b:2");
    assert_eq!((fleet.cores("b"), fleet.used("cpu")), ([0, 2, 2], "2".into()));
    fleet.set_pods(WEB, "b", 2, 1);
    fleet.pass(600);
    assert_eq!(fleet.status(WEB).readiness, [Some(Readiness { ready: 1, wanted: 2 })]);
    fleet.set_pods(WEB, "b", 2, 2);
    fleet.run_queue();
    assert_eq!((fleet.standing(WEB), fleet.used("cpu")), ("PLACED b:2".into(), "2".into()));
    let old = fleet.get(old);
    assert_eq!(
        (old.state, old.observed_replicas, &*old.message),
        (Released, 2, "its placement has moved to b")
    );

    assert_eq!(fleet.ask_to_move(WEB, "b", "").unwrap(), "DEGRADED b:2");
    assert!(fleet.obstacle(WEB).1.contains("its pods there have not gone"));
    assert_eq!(fleet.ask_to_move(WEB, "b", "a").unwrap(), "PLACED a:2");
}

#[test]
fn only_pods_that_are_recognisably_its_own_end_a_move() {
    let charted = || {
        manifests(vec![declared("api", Runs::Always, 1, 2), declared("worker", Runs::Always, 1, 2)])
    };
    let by_hand = || in_namespace("", workload(2, 2));
    let (api, worker, other, small) =
        (pod_of("api", 2, 0), pod_of("worker", 2, 0), pod_of("other", 2, 0), pod_of("other", 1, 0));
    for (workload, before, after, has_moved) in [
        (charted(), vec![], vec![&api, &worker], true),
        (charted(), vec![&api, &worker], vec![], true),
        (charted(), vec![], vec![&api, &api], false),
        (charted(), vec![], vec![&api, &other], false),
        (by_hand(), vec![], vec![&other, &other], true),
        (by_hand(), vec![&other, &other], vec![], false),
        (by_hand(), vec![], vec![&small, &small], false),
    ] {
        let mut fleet = Fleet::in_regions("eu:40 eu:12");
        fleet.ask(WEB, workload, copies(1));
        before.into_iter().for_each(|it| fleet.add_pod("b", born(fleet.now, it.clone())));
        fleet.ask_to_move(WEB, "", "").unwrap();
        after.into_iter().for_each(|it| fleet.add_pod("b", born(fleet.now, it.clone())));
        fleet.run_queue();
        assert_eq!(fleet.listed(WEB), if has_moved { "b" } else { "ab" });
    }
}

#[test]
fn a_share_needs_its_part_of_the_fewest_pods_that_its_autoscaler_allows() {
    let mut fleet = Fleet::in_regions("eu:9 eu:9 eu:6");
    let mut scaled = declared("app", Runs::Always, 12, 1);
    scaled.pod = Some(PodTemplate { least_replicas: Some(4), ..Default::default() }.into());
    fleet.ask(WEB, manifests(vec![scaled]), divided(2, 2));
    assert_eq!(fleet.ask_to_move(WEB, "a", "c").unwrap(), "PLACED a:6 b:6 c:6");
    assert_eq!(fleet.status(WEB).readiness, [Some(Readiness { ready: 0, wanted: 2 })]);
}

#[test]
fn a_job_that_ends_unseen_on_the_new_cluster_replaces_only_one_that_is_down() {
    for (down, standing) in [("", "PLACED b:1"), ("b", "FINISHED a:1")] {
        let mut fleet = Fleet::in_regions("eu:4 eu:40");
        fleet.ask(WEB, manifests(vec![declared("train", Runs::Once, 1, 3)]), copies(1));
        assert_eq!(fleet.ask_to_move(WEB, "b", "").unwrap(), "PLACED a:1 b:1");
        fleet.lose(down);
        fleet.run_job("train", 1, 3);
        fleet.finish_job();
        fleet.run_queue();
        assert_eq!(fleet.standing(WEB), standing);
    }
}

#[test]
fn a_spec_that_is_taken_back_calls_its_move_off_and_a_deleted_target_ends_a_wait() {
    let mut fleet = Fleet::in_regions("eu:9 eu:9 eu:1");
    fleet.launch(WEB, 6, divided(2, 2));
    assert_eq!(fleet.ask(WEB, app(WEB, 6), divided(1, 1)), "PLACED a:6 b:3");
    assert_eq!(fleet.ask(WEB, at(1, app(WEB, 6)), divided(1, 1)), "PLACED a:6 b:3");
    assert_eq!(fleet.ask(WEB, app(WEB, 6), divided(2, 2)), "PLACED a:3 b:3");
    assert_eq!(fleet.ask_to_move(WEB, "a", "c").unwrap(), "DEGRADED a:3 b:3");
    fleet.ledger.delete_cluster(&name("c"), "", false, fleet.now).unwrap();
    fleet.run_queue();
    assert_eq!(fleet.standing(WEB), "PLACED a:3 b:3");
}

#[test]
fn a_move_whose_pods_never_become_ready_keeps_the_old_cluster_and_gives_its_room_back() {
    let mut fleet = moving("eu:8 eu:4");
    fleet.set_pods(WEB, "b", 1, 0);
    fleet.pass(3500);
    assert_eq!(fleet.standing(WEB), "PLACED a:2 b:2");
    fleet.pass(100);
    assert_eq!((fleet.standing(WEB), fleet.cores("b")), ("PLACED a:2".into(), [1, 0, 3]));
    let abandoned = fleet.placement(WEB).abandoned.clone().unwrap();
    assert_eq!(
        (abandoned.to, abandoned.readiness),
        (vec![name("b")], Some(Readiness { ready: 0, wanted: 2 }))
    );
    assert_eq!(fleet.get(fleet.id_of(WEB)).replaced_by, None);
}

#[test]
fn a_drain_that_is_abandoned_tries_another_cluster_at_once_and_the_same_one_later() {
    let mut fleet = Fleet::in_regions("eu:8 eu:6 eu:4");
    fleet.launch(WEB, 2, copies(1));
    fleet.drain("a");
    let after_an_hour = |fleet: &mut Fleet| (fleet.pass(3600), fleet.standing(WEB)).1;
    assert_eq!(after_an_hour(&mut fleet), "PLACED a:2 c:2");
    fleet.allocate(on("b", workload(6, 1)));
    fleet.wait(3600);
    fleet.set_state("b", ClusterState::Maintenance);
    assert_eq!((fleet.pass(0), fleet.standing(WEB)).1, "DEGRADED a:2");
    assert_eq!(after_an_hour(&mut fleet), "PLACED a:2 c:2");
}

#[test]
fn a_suspension_or_a_silent_cluster_does_not_end_a_move() {
    let mut fleet = moving("eu:8 eu:4");
    fleet.tick(7200);
    fleet.run_queue();
    assert_eq!(fleet.listed(WEB), "ab");
    fleet.ledger.suspend_tenant(&acme(), fleet.now);
    fleet.pass(7200);
    fleet.ledger.resume_tenant(&acme(), false);
    ["a", "b"].iter().for_each(|it| drop(fleet.retake(it)));
    fleet.pass(60);
    assert_eq!(fleet.standing(WEB), "PLACED a:2 b:2");
}

#[test]
fn a_drain_gives_the_room_to_the_highest_and_the_rest_wait_until_it_is_undone() {
    let mut fleet = Fleet::in_regions("eu:8 eu:2");
    for (placement, priority) in [("acme/low", 1), ("acme/high", 9), ("acme/middle", 5)] {
        fleet.apply(placement, at(priority, on("a", workload(2, 1))));
        fleet.apply(placement, at(priority, workload(2, 1)));
    }
    fleet.set_state("a", ClusterState::Maintenance);
    assert_eq!(fleet.run_queue(), NOTHING);
    let moved = fleet.drain("a");
    assert_eq!(
        Vec::from_iter(moved.iter().map(|it| it.replacement.is_some())),
        [false, true, false]
    );
    assert!(moved.iter().all(|it| it.decision.as_ref().unwrap().id.is_some()));
    assert_eq!(fleet.queue(), ["middle", "low"]);
    fleet.register("c", &[2]);
    assert_eq!(fleet.run_queue(), ["Place middle"]);

    fleet.set_state("a", ClusterState::Active);
    fleet.run_queue();
    let all = ["acme/low", "acme/middle", "acme/high"].map(|it| fleet.standing(it));
    assert_eq!(all, ["PLACED a:2", "PLACED a:2 c:2", "PLACED a:2 b:2"]);
}

#[test]
fn one_with_volumes_moves_only_once_it_abandons_them() {
    let mut fleet = Fleet::in_regions("eu:8 eu:4");
    let mut database = app(WEB, 1);
    database.demand.component_mut(0).has_volumes = true;
    fleet.ask(WEB, database.clone(), copies(1));
    assert!(fleet.ask_to_move(WEB, "", "").unwrap_err().message.contains("abandon_volumes"));
    let refusal = fleet.drain("a").remove(0).decision.unwrap().refusal().unwrap();
    assert!(refusal.message.starts_with("placement acme/web has volumes"), "{refusal}");
    assert_eq!(
        (fleet.run_queue(), fleet.queue(), fleet.standing(WEB)),
        (vec![], vec![], "DEGRADED a:1".into())
    );
    assert_eq!(
        fleet.ask(WEB, database, Terms { abandons_volumes: true, ..copies(1) }),
        "PLACED a:1 b:1"
    );
}

#[test]
fn a_selector_or_a_label_that_changes_moves_it_and_with_no_room_nothing_is_given_up() {
    let mut fleet = Fleet::in_regions("eu:8 us:4 eu:4");
    let within = |region: &str| Workload {
        cluster_selector: name(&format!("region={region}")),
        ..app(WEB, 2)
    };
    let terms = Terms { wait_timeout: Some(Duration::from_secs(1)), ..copies(1) };
    fleet.ask(WEB, within("eu"), terms.clone());
    assert_eq!(fleet.ask(WEB, within("asia"), terms.clone()), "DEGRADED a:2");
    fleet.pass(60);
    assert_eq!(fleet.queue(), ["web"]);
    assert_eq!(fleet.ask(WEB, within("us"), terms.clone()), "PLACED a:2 b:2");
    assert_eq!(fleet.ask(WEB, within("eu"), terms), "PLACED a:2");
    fleet.update("a", ClusterPatch { region: Some(None), ..Default::default() });
    fleet.run_queue();
    assert_eq!(fleet.sync(WEB), "PLACED c:2");
}

#[test]
fn a_move_starts_over_if_its_new_cluster_is_lost_and_ends_if_its_old_one_is() {
    let mut fleet = Fleet::in_regions("eu:8 eu:6 eu:4 eu:2");
    fleet.launch(WEB, 2, copies(1));
    fleet.drain("a");
    fleet.drain("b");
    assert_eq!(fleet.standing(WEB), "PLACED a:2 c:2");
    fleet.ledger.delete_cluster(&name("c"), "", true, fleet.now).unwrap();
    fleet.run_queue();
    assert_eq!(fleet.standing(WEB), "PLACED a:2 d:2");
    fleet.drain("d");
    assert_eq!(fleet.standing(WEB), "DEGRADED a:2 d:2");
    fleet.set_state("d", ClusterState::Active);
    fleet.ledger.release(fleet.id_on(WEB, "a"), fleet.now).unwrap();
    fleet.run_queue();
    assert_eq!((fleet.standing(WEB), fleet.placement(WEB).moves.len()), ("PLACED d:2".into(), 0));
}

#[test]
fn a_request_is_checked_can_be_repeated_and_can_be_cancelled() {
    let mut fleet = moving("eu:8 eu:4 eu:4");
    fleet.commit();
    assert_eq!(
        (fleet.ask_to_move(WEB, "a", "").unwrap(), fleet.commit()),
        ("PLACED a:2 b:2".into(), false)
    );
    for (from, to, words) in [
        ("", "c", "cancel that first"),
        ("b", "", "still moving"),
        ("c", "", "nothing running on c"),
    ] {
        let error = fleet.ask_to_move(WEB, from, to).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
    assert_eq!(fleet.send_move(WEB, "", MoveAction::Cancel).unwrap(), "PLACED a:2");
    assert_eq!(fleet.cores("b"), [0, 0, 4]);
    for (to, words) in [("a", "leaving it"), ("nowhere", "not among")] {
        let error = fleet.ask_to_move(WEB, "", to).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

#[test]
fn growth_that_does_not_fit_holds_up_no_move() {
    let mut fleet = Fleet::in_regions("eu:8 us:3 eu:6");
    fleet.launch(WEB, 2, by_region(copies(2)));
    assert_eq!(fleet.ask(WEB, app(WEB, 4), by_region(copies(2))), "DEGRADED a:2 b:2");
    fleet.drain("a");
    assert_eq!(fleet.sync(WEB), "DEGRADED b:2 c:4");
}

#[test]
fn a_share_goes_to_several_clusters_within_the_quota_and_comes_back_if_abandoned() {
    let mut fleet = Fleet::in_regions("eu:6 eu:8 eu:3");
    fleet.limit(&[("cpu", "10")]);
    assert_eq!(fleet.launch(WEB, 10, divided(2, 2)), "PLACED a:5 b:5");
    assert_eq!(fleet.ask_to_move(WEB, "a", "").unwrap(), "PLACED a:5 b:7 c:3");
    fleet.restart();
    assert_eq!((fleet.pass(60), fleet.used("cpu")), (vec![], "10".into()));
    fleet.pass(3600);
    assert_eq!((fleet.standing(WEB), fleet.used("cpu")), ("PLACED a:5 b:5".into(), "10".into()));
    fleet.ask_to_move(WEB, "a", "").unwrap();
    assert_eq!((fleet.sync(WEB), fleet.used("cpu")), ("PLACED b:7 c:3".into(), "10".into()));
}

#[test]
fn a_job_that_finishes_during_its_move_does_not_run_again_and_a_cron_job_moves_at_once() {
    let mut fleet = Fleet::in_regions("eu:8 eu:4");
    fleet.ask(WEB, manifests(vec![declared("train", Runs::Once, 1, 3)]), copies(1));
    fleet.run_job("train", 1, 3);
    assert_eq!(fleet.ask_to_move(WEB, "", "").unwrap(), "PLACED a:1 b:1");
    fleet.finish_job();
    fleet.run_queue();
    assert_eq!((fleet.standing(WEB), fleet.cores("b")), ("FINISHED a:1".into(), [0, 0, 4]));

    fleet.ask("acme/cron", manifests(vec![declared("backup", Runs::OnSchedule, 1, 1)]), copies(1));
    assert_eq!(fleet.ask_to_move("acme/cron", "", "").unwrap(), "PLACED b:1");
}

#[test]
fn a_move_ends_once_a_smaller_spec_has_no_use_for_its_new_cluster() {
    let mut fleet = Fleet::in_regions("eu:8 eu:8 eu:4");
    fleet.launch(WEB, 2, copies(2));
    assert_eq!(fleet.ask_to_move(WEB, "a", "").unwrap(), "PLACED a:2 b:2 c:2");
    assert_eq!(fleet.ask(WEB, app(WEB, 2), copies(1)), "PLACED b:2");
}

#[test]
fn a_drain_outlasts_a_move_for_another_reason() {
    let mut fleet = moving("eu:8 eu:2 eu:4");
    fleet.drain("a");
    assert_eq!(fleet.send_move(WEB, "", MoveAction::Cancel).unwrap(), "PLACED a:2 c:2");
    fleet.set_state("a", ClusterState::Active);
    fleet.run_queue();
    fleet.set_state("a", ClusterState::Maintenance);
    assert_eq!(fleet.send_move(WEB, "", MoveAction::Cancel).unwrap(), "PLACED a:2");
}

#[test]
fn a_request_for_a_cluster_that_is_then_drained_is_over() {
    let mut fleet = moving("eu:8 eu:4 eu:4");
    fleet.drain("b");
    assert_eq!(fleet.standing(WEB), "PLACED a:2");
}
