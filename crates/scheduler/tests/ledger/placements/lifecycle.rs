//! Applying, changing and ending one placement.

use berth_model::allocation::AllocationState::{Active, Released, Reserved};
use berth_model::cluster::ClusterState;
use berth_model::demand::{ComponentSpec, Runs};
use berth_model::placement::PlacementState::{Degraded, Expired, Finished, Placed, Waiting};
use berth_model::pool::PoolSettings;
use berth_scheduler::{Fault, MAX_WAITING_A_TENANT};

use super::*;
use crate::shorthand::*;
use crate::tenants::{acme, of_acme};

#[test]
fn it_waits_for_room_and_the_same_spec_again_changes_nothing() {
    let mut fleet = Fleet::new(&[&[4]]);
    let blocker = fleet.allocate(workload(1, 3));
    assert_eq!(fleet.apply("acme/web", workload(1, 2)), Waiting);
    let why = "it waits for room: nothing fits: a: short of cpu (2 needed, 1 free)";
    assert_eq!(fleet.obstacle("acme/web"), (WaitReason::Room, why.into()));

    for state in [Waiting, Placed] {
        fleet.restart();
        fleet.observe_all();
        let again =
            fleet.try_to_apply(&request("acme/web", workload(1, 2), Terms::default())).unwrap();
        assert_eq!((again.change, fleet.run_queue()), (PlacementChange::Unchanged, vec![]));
        assert_eq!((fleet.state("acme/web"), fleet.commit()), (state, false));
        fleet.ledger.release(blocker, fleet.now).unwrap();
        fleet.run_queue();
    }
    assert_eq!((fleet.listed("acme/web"), fleet.cores("a")), ("a".into(), [0, 2, 2]));
    fleet.delete("acme/web");
    assert_eq!(fleet.cores("a"), [0, 0, 4]);
    assert!(!fleet.ledger.delete_placement(&key("acme/web"), "", fleet.now).unwrap());
}

#[test]
fn its_room_is_held_however_long_its_pods_take_to_come_or_to_come_back() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.apply("acme/web", workload(1, 2));
    let id = fleet.id_of("acme/web");
    fleet.after(100 * HOUR);
    assert_eq!((fleet.get(id).state, fleet.cores("a")), (Reserved, [0, 2, 2]));
    fleet.start(id, 2, 0);
    fleet.remove_pods_of(id);
    fleet.after(100 * HOUR);
    assert_eq!((fleet.get(id).state, fleet.cores("a")), (Active, [0, 2, 2]));
}

#[test]
fn growth_that_does_not_fit_waits_and_the_old_size_stays() {
    let mut fleet = Fleet::new(&[&[4], &[2]]);
    fleet.deploy("acme/web", workload(1, 2), &[0]);
    let (id, blocker) = (fleet.id_of("acme/web"), fleet.allocate(on("a", workload(1, 1))));
    assert_eq!(fleet.apply("acme/web", at(7, workload(2, 2))), Degraded);
    assert_eq!((fleet.get(id).demand().replicas(), fleet.get(id).workload.priority), (1, 7));
    assert_eq!((fleet.queue(), fleet.run_queue()), (vec!["web".into()], vec![]));
    assert_eq!(fleet.apply("acme/web", workload(1, 2)), Placed);
    assert_eq!(fleet.apply("acme/web", workload(2, 2)), Degraded);

    fleet.ledger.release(blocker, fleet.now).unwrap();
    assert_eq!(fleet.run_queue(), ["Resize web"]);
    assert_eq!((fleet.state("acme/web"), fleet.id_of("acme/web")), (Placed, id));
    fleet.after(100 * HOUR);
    assert_eq!(fleet.cores("a"), [2, 2, 0]);
}

#[test]
fn it_takes_over_the_allocation_of_its_name_which_is_then_changed_only_through_it() {
    let mut fleet = Fleet::new(&[&[4], &[4]]);
    let id = fleet.allocate(of_acme(named("web", workload(1, 2))));
    let applied =
        fleet.try_to_apply(&request("acme/web", workload(1, 2), Terms::default())).unwrap();
    assert_eq!(summary(&applied.progress.decisions), ["Adopt web"]);
    fleet.after(HOUR);
    assert_eq!((fleet.id_of("acme/web"), fleet.get(id).state), (id, Reserved));

    let (own, now) = (fleet.get(id), fleet.now);
    for refusal in [
        fleet.ledger.resize(id, resize_to(vec![spec(2, 2)]), false, now).unwrap_err(),
        fleet.ledger.pause(id, now).unwrap_err(),
        fleet.ledger.allocate(replacing(&own), now).unwrap_err(),
    ] {
        assert_eq!(refusal.reason, Reason::ForbiddenTransition);
        assert!(refusal.message.contains("belongs to placement acme/web"), "{refusal}");
    }
}

#[test]
fn a_takeover_that_cannot_be_made_changes_nothing() {
    let mut fleet = Fleet::new(&[&[4]]);
    let paused = fleet.allocate(of_acme(named("paused", workload(1, 1))));
    fleet.ledger.pause(paused, fleet.now).unwrap();
    fleet.allocate(of_acme(named("scoped", in_namespace("", workload(1, 1)))));
    fleet.commit();
    for (placement, cause) in [
        ("acme/paused", "is paused"),
        ("acme/scoped", "spec.namespace: cannot change from \"default\""),
    ] {
        let error =
            fleet.try_to_apply(&request(placement, workload(1, 1), Terms::default())).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
        assert!(!fleet.commit());
    }
}

#[test]
fn a_waiter_keeps_its_name() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.apply("acme/web", workload(1, 8));
    let taken =
        fleet.ledger.allocate(of_acme(named("web", workload(1, 1))).into(), fleet.now).unwrap_err();
    assert_eq!(taken.message, "application \"web\" is a waiting placement");
    fleet.allocate(named("web", workload(1, 1)));
}

#[test]
fn after_a_release_or_a_failure_it_is_placed_again_and_elsewhere_if_it_can_be() {
    let mut fleet = Fleet::new(&[&[8], &[4]]);
    fleet.apply("acme/web", workload(1, 2));
    fleet.ledger.release(fleet.id_of("acme/web"), fleet.now).unwrap();
    assert_eq!((fleet.state("acme/web"), fleet.listed("acme/web")), (Waiting, "".into()));
    assert_eq!(
        (fleet.run_queue(), fleet.listed("acme/web")),
        (vec!["Place web".into()], "a".into())
    );

    let fail = |fleet: &mut Fleet, reallocate| {
        let id = fleet.id_of("acme/web");
        fleet
            .ledger
            .report_failure(id, "no".into(), Fault::Application, reallocate, fleet.now)
            .unwrap()
    };
    let (failed, again) = fail(&mut fleet, true);
    assert_eq!(
        [failed.replaced_by, again.unwrap().decision.allocation],
        [Some(fleet.id_of("acme/web")); 2]
    );
    assert_eq!(fleet.listed("acme/web"), "b");
    fleet.set_state("a", ClusterState::Maintenance);
    fail(&mut fleet, false);
    fleet.run_queue();
    assert_eq!(fleet.listed("acme/web"), "b");
}

#[test]
fn the_deletion_of_its_cluster_places_it_again_or_makes_it_wait() {
    let mut fleet = Fleet::new(&[&[8], &[2]]);
    fleet.apply("acme/one", on("a", workload(1, 2)));
    fleet.apply("acme/two", workload(1, 2));
    let moved = fleet.ledger.delete_cluster(&name("a"), "", true, fleet.now).unwrap();
    assert_eq!(Vec::from_iter(moved.iter().map(|it| it.replacement.is_some())), [false, true]);
    assert_eq!((fleet.state("acme/one"), fleet.listed("acme/two")), (Waiting, "b".into()));
    fleet.register("a", &[2]);
    assert_eq!(fleet.run_queue(), ["Place one"]);
}

#[test]
fn one_of_only_jobs_finishes_keeps_its_cluster_and_runs_there_again_when_its_demand_changes() {
    let mut fleet = Fleet::new(&[&[8], &[4]]);
    let job = |replicas| manifests(vec![declared("train", Runs::Once, replicas, 3)]);
    fleet.apply("acme/train", job(1));
    let id = fleet.id_of("acme/train");
    fleet.run_job("train", 1, 3);
    fleet.finish_job();
    assert_eq!((fleet.state("acme/train"), fleet.get(id).state), (Finished, Released));
    assert_eq!((fleet.listed("acme/train"), fleet.used("cpu")), ("a".into(), "0".into()));
    assert_eq!(
        [fleet.apply("acme/train", job(1)), fleet.apply("acme/train", at(5, job(1)))],
        [Finished; 2]
    );

    let blocker = fleet.allocate(on("a", workload(1, 7)));
    let mut smaller = job(1);
    smaller.demand.component_mut(0).requests.cpu = Millicores(2000);
    assert_eq!(
        (fleet.apply("acme/train", smaller), fleet.listed("acme/train")),
        (Waiting, "a".into())
    );
    fleet.ledger.release(blocker, fleet.now).unwrap();
    assert_eq!(fleet.run_queue(), ["Place train"]);
    fleet.after(HOUR);
    assert_eq!((fleet.state("acme/train"), fleet.cores("a")), (Placed, [0, 2, 6]));
}

#[test]
fn the_order_of_its_jobs_does_not_make_a_finished_one_run_again() {
    let mut fleet = Fleet::new(&[&[8]]);
    let jobs = |names: [&str; 2]| manifests(names.map(|it| declared(it, Runs::Once, 1, 3)).into());
    fleet.apply("acme/train", jobs(["one", "two"]));
    ["one", "two"].into_iter().for_each(|job| fleet.run_job(job, 1, 3));
    fleet.finish_job();
    assert_eq!(fleet.apply("acme/train", jobs(["two", "one"])), Finished);
}

#[test]
fn a_timeout_ends_the_wait_and_retention_deletes_only_what_has_no_owner() {
    let mut fleet = Fleet::new(&[&[4]]);
    let terms = Terms { wait_timeout: Some(Duration::from_mins(1)), ..Terms::default() };
    let owned = PlacementRequest {
        owner: "git".into(),
        ..request("acme/owned", workload(1, 4), terms.clone())
    };
    fleet.deploy("acme/growing", workload(1, 1), &[0]);
    for request in [
        request("acme/late", workload(1, 4), terms.clone()),
        owned.clone(),
        request("acme/growing", workload(5, 1), terms.clone()),
    ] {
        fleet.try_to_apply(&request).unwrap();
    }
    fleet.after(Duration::from_secs(58));
    assert_eq!(fleet.queue().len(), 3);
    fleet.after(Duration::from_secs(2));
    assert_eq!(["acme/late", "acme/growing"].map(|it| fleet.state(it)), [Expired, Degraded]);
    assert_eq!(fleet.try_to_apply(&owned).unwrap().change, PlacementChange::Unchanged);
    assert_eq!(fleet.queue(), NOTHING);

    assert!(!fleet.ledger.delete_ended_placements(fleet.now - HOUR, fleet.now));
    assert!(fleet.ledger.delete_ended_placements(fleet.now + HOUR, fleet.now));
    fleet.restart();
    assert_eq!(
        ["acme/late", "acme/owned", "acme/growing"]
            .map(|it| fleet.ledger.placement(&key(it)).is_ok()),
        [false, true, true]
    );
}

#[test]
fn an_owner_keeps_others_out_unless_they_force() {
    let mut fleet = Fleet::new(&[&[4]]);
    let by = |owner: &str, is_forced| PlacementRequest {
        owner: owner.into(),
        is_forced,
        ..request("acme/web", workload(1, 1), Terms::default())
    };
    fleet.try_to_apply(&by("git", false)).unwrap();
    for other in ["ci", ""] {
        assert_eq!(
            fleet.try_to_apply(&by(other, false)).unwrap_err().message,
            "owner: placement acme/web is managed by \"git\""
        );
    }
    assert_eq!(fleet.try_to_apply(&by("ci", true)).unwrap().change, PlacementChange::Changed);
    let refusal = fleet.ledger.delete_placement(&key("acme/web"), "git", fleet.now).unwrap_err();
    assert_eq!(
        (refusal.reason, fleet.placement("acme/web").generation),
        (Reason::OwnedByAnother, 1)
    );
}

#[test]
fn each_obstacle_is_named_and_the_waiter_is_tried_when_it_goes() {
    type Change = fn(&mut Fleet);
    let cases: [(WaitReason, &str, Change, Change); 5] = [
        (WaitReason::Quota, "over its quota", |it| it.limit(&[("cpu", "1")]), |it| it.limit(&[])),
        (
            WaitReason::Suspension,
            "acme is suspended",
            |it| it.ledger.suspend_tenant(&acme(), it.now),
            |it| it.ledger.resume_tenant(&acme(), false),
        ),
        (
            WaitReason::Cluster,
            "its state is MAINTENANCE",
            |it| it.set_state("a", ClusterState::Maintenance),
            |it| it.set_state("a", ClusterState::Active),
        ),
        (WaitReason::Cluster, "s old", |it| it.wait(300), |it| it.heartbeat("a")),
        (
            WaitReason::NeverFits,
            "even if they were empty: a: no node fits app: 4 nodes short of cpu (2 needed, at most 1 free)",
            |it| it.change("a", |a| a.nodes = nodes(&[1; 4])),
            |it| it.change("a", |a| a.nodes = nodes(&[2])),
        ),
    ];
    for (reason, words, block, unblock) in cases {
        let mut fleet = Fleet::new(&[&[4]]);
        block(&mut fleet);
        assert_eq!((fleet.apply("acme/web", workload(1, 2)), fleet.run_queue()), (Waiting, vec![]));
        let found = fleet.obstacle("acme/web");
        assert!(found.0 == reason && found.1.contains(words), "{found:?}");
        unblock(&mut fleet);
        assert_eq!(fleet.run_queue(), ["Place web"], "{words}");
    }
}

#[test]
fn quota_that_is_freed_on_one_cluster_admits_a_waiter_on_another() {
    let mut fleet = Fleet::new(&[&[4], &[4]]);
    fleet.add_pool("only-b", &["b"], PoolSettings::default());
    fleet.limit(&[("cpu", "2")]);
    let other = fleet.allocate(of_acme(on("a", workload(1, 2))));
    fleet.apply("acme/web", Workload { pool: Some(name("only-b")), ..workload(1, 2) });
    assert_eq!(fleet.run_queue(), NOTHING);
    fleet.ledger.release(other, fleet.now).unwrap();
    assert_eq!(
        (fleet.run_queue(), fleet.listed("acme/web")),
        (vec!["Place web".into()], "b".into())
    );

    let astray = request(
        "acme/astray",
        Workload { pool: Some(name("none")), ..workload(1, 1) },
        Terms::default(),
    );
    assert_eq!(fleet.try_to_apply(&astray).unwrap_err().reason, Reason::PoolNotFound);
}

#[test]
fn a_suspension_takes_no_cluster_away() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.apply("acme/web", preemptible(0, workload(1, 2)));
    fleet.ledger.suspend_tenant(&acme(), fleet.now);
    fleet.apply("other/urgent", at(9, workload(1, 4)));
    assert_eq!((fleet.state("acme/web"), fleet.listed("acme/web")), (Degraded, "a".into()));
    fleet.delete("other/urgent");
    fleet.ledger.resume_tenant(&acme(), false);
    fleet.retake("a").unwrap();
    fleet.after(100 * HOUR);
    assert_eq!((fleet.state("acme/web"), fleet.cores("a")), (Placed, [0, 2, 2]));
}

#[test]
fn only_declared_storage_keeps_a_placement_from_being_preemptible() {
    let with = |storage: &str, abandons_volumes| {
        let workload = preemptible(
            0,
            workload_of(vec![ComponentSpec { storage: storage.into(), ..spec(1, 1) }]),
        );
        let terms = Terms { abandons_volumes, ..Terms::default() };
        PlacementSpec::new(&key("acme/db"), workload, terms, &[]).err().and_then(|it| it.field)
    };
    assert_eq!(
        [with("", false), with("5Gi", true), with("5Gi", false)],
        [None, None, Some("spec.preemptible".into())]
    );
}

#[test]
fn past_its_limit_a_tenant_can_add_no_waiter_and_another_tenant_can() {
    let mut fleet = Fleet::new(&[&[4]]);
    for number in 0..MAX_WAITING_A_TENANT {
        let request = request(&format!("acme/w{number}"), workload(1, 8), Terms::default());
        fleet.ledger.apply_placement(&request, fleet.now).unwrap();
    }
    let refusal =
        fleet.try_to_apply(&request("acme/more", workload(1, 8), Terms::default())).unwrap_err();
    assert_eq!(refusal.reason, Reason::QueueFull);
    for (placement, cores) in [("acme/w0", 9), ("other/more", 8), ("acme/fits", 1)] {
        fleet
            .ledger
            .apply_placement(&request(placement, workload(1, cores), Terms::default()), fleet.now)
            .unwrap();
    }
    assert_eq!(fleet.run_queue(), ["Place fits"]);
}

#[test]
fn what_a_leader_of_0_1_0_did_to_its_allocation_is_followed() {
    let mut fleet = Fleet::new(&[&[4], &[4]]);
    fleet.apply("acme/released", workload(1, 1));
    fleet.apply("acme/moved", workload(1, 1));
    let [released, moved] = ["acme/released", "acme/moved"].map(|it| fleet.id_of(it));
    let placements = fleet.forget_placements();
    for id in [released, moved] {
        fleet.ledger.release(id, fleet.now).unwrap();
    }
    let successor = fleet.allocate(of_acme(named("moved", workload(1, 1))));
    fleet.remember_placements(placements);
    assert_eq!(fleet.run_queue(), ["Place released", "Adopt moved"]);
    assert_eq!(fleet.id_of("acme/moved"), successor);
}
