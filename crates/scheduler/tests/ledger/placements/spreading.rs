//! A whole copy on each of several clusters.

use berth_model::cluster::ClusterPatch;
use berth_model::decision::RejectionReason;
use berth_model::demand::Runs;
use berth_scheduler::Fault;
use proptest::prelude::*;

use super::world::*;
use super::*;
use crate::shorthand::*;

#[test]
fn it_gets_one_cluster_in_each_region_or_none_and_says_which_region_lacks_room() {
    let mut fleet = Fleet::in_regions("eu:8 eu:8 us:4 :16");
    let applied = fleet.try_to_apply(&request("acme/web", workload(3, 1), by_region(copies(2))));
    let decisions = applied.unwrap().progress.decisions;
    assert_eq!(fleet.standing("acme/web"), "PLACED a:3 c:3");
    let set = |it: &Decision| {
        Vec::from_iter(
            it.members.iter().map(|it| format!("{} {}", it.cluster, it.domain.as_ref().unwrap())),
        )
    };
    assert_eq!(Vec::from_iter(decisions.iter().map(set)), [["a eu", "c us"]; 2]);
    let spread = decisions[1].rejections.iter().filter(|it| it.reason == RejectionReason::SpreadBy);
    assert_eq!(
        Vec::from_iter(spread.map(|it| &it.message)),
        ["it has the same region as a", "it has no region, by which the placement is spread"]
    );

    assert_eq!(fleet.ask("acme/api", workload(2, 1), by_region(copies(2))), "WAITING");
    assert_eq!((fleet.cores("a"), fleet.cores("b")), ([0, 3, 5], [0, 0, 8]));
    let (reason, message) = fleet.obstacle("acme/api");
    assert_eq!(reason, WaitReason::Room);
    assert!(
        message.contains("only b would do, and there is no room in region us; c: short of cpu"),
        "{message}"
    );
    fleet.delete("acme/web");
    assert_eq!(fleet.run_queue(), ["Place api", "Place api"]);

    assert_eq!(fleet.ask("acme/wide", workload(1, 1), by_region(copies(3))), "WAITING");
    let (reason, message) = fleet.obstacle("acme/wide");
    assert_eq!(reason, WaitReason::NeverFits);
    assert!(message.contains("no other region has a cluster that it may use"), "{message}");
}

#[test]
fn it_grows_on_all_its_clusters_or_on_none() {
    let mut fleet = Fleet::in_regions("eu:8 us:4");
    fleet.ask("acme/web", workload(2, 1), by_region(copies(2)));
    let blocker = fleet.allocate(on("b", workload(2, 1)));
    assert_eq!(fleet.ask("acme/web", workload(3, 1), by_region(copies(2))), "DEGRADED a:2 b:2");
    assert!(fleet.obstacle("acme/web").1.contains("no room in region us"));
    fleet.ledger.release(blocker, fleet.now).unwrap();
    assert_eq!(fleet.run_queue(), ["Resize web", "Resize web"]);
    assert_eq!(fleet.standing("acme/web"), "PLACED a:3 b:3");
}

#[test]
fn fewer_copies_keep_those_that_serve_and_go_only_with_the_growth_of_the_rest() {
    let mut fleet = Fleet::in_regions("eu:8 eu:3 eu:8 eu:8");
    fleet.launch("acme/web", 2, copies(4));
    assert_eq!(fleet.ask("acme/web", app("acme/web", 9), copies(2)), "DEGRADED a:2 b:2 c:2 d:2");
    fleet.lose("a");
    assert_eq!(fleet.ask("acme/web", app("acme/web", 4), copies(2)), "PLACED b:2 c:4 d:4");
    assert_eq!(fleet.sync("acme/web"), "PLACED c:4 d:4");
}

#[test]
fn one_that_loses_a_cluster_keeps_the_others_and_gets_another_in_a_free_region() {
    let mut fleet = Fleet::in_regions("eu:8 eu:8 us:4 us:2");
    assert_eq!(fleet.ask("acme/web", workload(2, 1), by_region(copies(2))), "PLACED a:2 c:2");
    let failed = fleet.id_on("acme/web", "c");
    let (old, again) = fleet
        .ledger
        .report_failure(failed, "no".into(), Fault::Application, true, fleet.now)
        .unwrap();
    assert_eq!(old.replaced_by, again.unwrap().allocation.map(|it| it.id));
    assert_eq!(fleet.standing("acme/web"), "PLACED a:2 d:2");

    fleet.allocate(on("c", workload(4, 1)));
    fleet.ledger.delete_cluster(&name("d"), "", true, fleet.now).unwrap();
    assert_eq!((fleet.run_queue(), fleet.standing("acme/web")), (vec![], "DEGRADED a:2".into()));
}

#[test]
fn a_quota_counts_every_copy() {
    let mut fleet = Fleet::in_regions("eu:8 us:8");
    fleet.limit(&[("cpu", "5")]);
    assert_eq!(fleet.ask("acme/web", workload(3, 1), copies(2)), "WAITING");
    assert_eq!((fleet.obstacle("acme/web").0, fleet.after(PATIENCE)), (WaitReason::Quota, vec![]));
    fleet.limit(&[("cpu", "6")]);
    fleet.run_queue();
    assert_eq!(
        (fleet.standing("acme/web"), fleet.used("cpu")),
        ("PLACED a:3 b:3".into(), "6".into())
    );
}

#[test]
fn room_is_saved_on_all_the_clusters_that_it_needs() {
    let mut fleet = Fleet::in_regions("eu:4 us:4");
    let blocker = fleet.allocate(on("b", workload(2, 1)));
    fleet.ask("acme/web", workload(1, 4), by_region(copies(2)));
    assert_eq!(fleet.after(PATIENCE), ["Nominate web"]);
    assert_eq!(fleet.nominated("acme/web"), "a: n0, b: n0");
    assert!(!fleet.fits(workload(1, 1)));
    fleet.restart();
    fleet.observe_all();
    fleet.ledger.release(blocker, fleet.now).unwrap();
    assert_eq!(fleet.run_queue(), ["Place web", "Place web"]);
}

#[test]
fn it_preempts_only_if_the_whole_set_will_fit_and_keeps_what_is_free_meanwhile() {
    let mut fleet = Fleet::in_regions("eu:4 us:4 asia:4");
    fleet.deploy("dev/low", on("b", preemptible(-1, workload(1, 3))), &[0]);
    fleet.allocate(on("c", workload(1, 3)));
    let victim = fleet.id_of("dev/low");
    assert_eq!(fleet.ask("acme/web", workload(1, 2), by_region(copies(3))), "WAITING");
    assert_eq!(fleet.state("dev/low"), PlacementState::Placed);

    fleet.ask("acme/web", workload(1, 2), by_region(copies(2)));
    assert_eq!(
        (fleet.nominated("acme/web"), fleet.listed("dev/low")),
        ("a: n0, b: n0".into(), String::new())
    );
    assert!(!fleet.fits(on("a", workload(1, 3))));
    fleet.remove_pods_of(victim);
    assert_eq!(fleet.run_queue(), ["Place web", "Place web"]);
}

#[test]
fn a_victim_loses_only_the_cluster_that_is_needed() {
    let mut fleet = Fleet::in_regions("eu:4 us:4");
    fleet.ask("dev/low", preemptible(-1, workload(1, 3)), copies(2));
    assert_eq!(fleet.ask("acme/web", on("b", workload(1, 2)), copies(1)), "PLACED b:1");
    assert_eq!(fleet.standing("dev/low"), "DEGRADED a:1");
}

#[test]
fn jobs_that_have_finished_on_one_cluster_run_there_again_only_for_other_work() {
    let mut fleet = Fleet::in_regions("eu:8 us:8");
    let job = |replicas| manifests(vec![declared("train", Runs::Once, replicas, 3)]);
    fleet.ask("acme/train", job(1), copies(2));
    let first = fleet.id_on("acme/train", "a");
    fleet.run_job("train", 1, 3);
    fleet.finish_job();
    assert_eq!(fleet.ask("acme/train", at(5, job(1)), copies(2)), "PLACED a:1 b:1");
    assert_eq!((fleet.id_on("acme/train", "a"), fleet.cores("a")), (first, [0, 0, 8]));
    assert_eq!(fleet.ask("acme/train", job(2), copies(2)), "PLACED a:2 b:2");
    assert_eq!(fleet.cores("a"), [0, 6, 2]);
}

#[test]
fn two_clusters_that_come_to_share_a_region_are_parted() {
    let mut fleet = Fleet::in_regions("eu:8 us:8 asia:4");
    fleet.launch("acme/web", 2, by_region(copies(2)));
    fleet.update("b", ClusterPatch { region: Some(Some(name("eu"))), ..Default::default() });
    fleet.run_queue();
    assert_eq!(fleet.standing("acme/web"), "PLACED a:2 b:2 c:2");
    assert_eq!(fleet.sync("acme/web"), "PLACED a:2 c:2");
}

#[test]
fn a_spec_that_cannot_be_met_anywhere_is_refused_with_its_field() {
    let with_volumes = || {
        let mut workload = app("acme/web", 1);
        workload.demand.component_mut(0).has_volumes = true;
        workload
    };
    let job = manifests(vec![declared("app", Runs::Once, 2, 1)]);
    for (workload, terms, field, words) in [
        (workload(1, 1), copies(101), "spec.min_clusters", "from 1 to 100"),
        (workload(1, 1), Terms { min_clusters: 2, ..copies(1) }, "spec.max_clusters", "below"),
        (workload(2, 1), divided(3, 3), "spec.divide", "each of 3 clusters needs one"),
        (
            workload(2, 1),
            Terms { divide: [name("web")].into(), ..copies(2) },
            "spec.divide",
            "which are app",
        ),
        (daemon(1), divided(1, 2), "spec.divide", "on each node"),
        (job, divided(1, 2), "spec.divide", "is a Job"),
        (workload(1, 1), failing_over(5, copies(1)), "spec.failover_after", "namespace"),
        (with_volumes(), failing_over(5, copies(1)), "spec.failover_after", "abandon_volumes"),
    ] {
        let error = PlacementSpec::new(&key("acme/web"), workload, terms, &[]).unwrap_err();
        assert_eq!(error.field.as_deref(), Some(field));
        assert!(error.message.contains(words), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(100, 5))]

    #[test]
    fn it_is_placed_exactly_when_enough_regions_have_a_cluster_with_room(
        clusters in prop::collection::vec((0..4, 1..6), 1..7),
        count in 1..4_usize,
        replicas in 1..6,
    ) {
        let text = Vec::from_iter(clusters.iter().map(|(region, cores)| format!("r{region}:{cores}")));
        let mut fleet = Fleet::in_regions(&text.join(" "));
        fleet.ask("acme/web", workload(replicas, 1), by_region(copies(count)));
        let roomy = BTreeSet::from_iter(clusters.iter().filter(|it| it.1 >= replicas).map(|it| it.0));
        let regions = BTreeSet::from_iter(fleet.listed("acme/web").bytes().map(|it| clusters[usize::from(it - b'a')].0));
        let expected = if roomy.len() >= count { count } else { 0 };
        prop_assert_eq!((regions.len(), fleet.listed("acme/web").len()), (expected, expected));
    }
}
