//! Replicas that are shared out among clusters.

use berth_model::demand::{ComponentSpec, PodTemplate, Runs};
use berth_scheduler::Preparation;
use proptest::prelude::*;

use super::world::*;
use super::*;
use crate::shorthand::*;

fn part(component: &str, replicas: i32, cores: i64) -> ComponentSpec {
    ComponentSpec { name: component.into(), ..spec(replicas, cores) }
}

impl Fleet {
    fn scale(&mut self, replicas: i32, terms: Terms) -> String {
        self.ask("acme/web", app("acme/web", replicas), terms)
    }

    /// By cluster, each component's.
    fn shares(&self) -> Vec<Vec<u32>> {
        let mut all = self.status("acme/web").allocations;
        all.sort_by_key(|it| it.cluster.clone());
        all.iter()
            .map(|it| it.demand().components().iter().map(|it| it.replicas).collect())
            .collect()
    }
}

#[test]
fn it_takes_the_fewest_clusters_and_shares_as_evenly_as_their_room_permits() {
    for (replicas, terms, standing) in [
        (8, divided(1, 3), "PLACED b:8"),
        (8, divided(2, 3), "PLACED b:4 c:4"),
        (13, divided(1, 3), "PLACED b:8 c:5"),
        (14, divided(1, 3), "PLACED a:2 b:7 c:5"),
        (3, divided(3, 3), "PLACED a:1 b:1 c:1"),
        (0, divided(2, 3), "PLACED a:0 b:0"),
        (10, by_region(divided(1, 3)), "PLACED a:2 b:8"),
        (11, by_region(divided(1, 3)), "WAITING"),
    ] {
        assert_eq!(Fleet::in_regions("us:2 eu:8 eu:5").scale(replicas, terms), standing);
    }
}

#[test]
fn a_refusal_says_how_many_would_fit_and_where() {
    let mut fleet = Fleet::in_regions("us:4 eu:8 asia:4");
    let blocker = fleet.allocate(on("c", workload(4, 1)));
    assert_eq!(fleet.scale(14, by_region(divided(1, 3))), "WAITING");
    let (reason, message) = fleet.obstacle("acme/web");
    let figures = "room for 12 of the 14 replicas of app (8 on b, 4 on a), and there is no room in region asia";
    assert!(reason == WaitReason::Room && message.contains(figures), "{message}");
    fleet.ledger.release(blocker, fleet.now).unwrap();
    fleet.run_queue();
    assert_eq!(fleet.standing("acme/web"), "PLACED a:4 b:6 c:4");
    fleet.scale(17, divided(1, 3));
    assert_eq!(fleet.obstacle("acme/web").0, WaitReason::NeverFits);
}

#[test]
fn scaling_moves_no_replica_and_an_unchanged_spec_changes_nothing() {
    let mut fleet = Fleet::in_regions("eu:8 eu:6 eu:2");
    let blockers =
        [fleet.allocate(on("b", workload(4, 1))), fleet.allocate(on("c", workload(1, 1)))];
    assert_eq!(fleet.launch("acme/web", 9, divided(2, 3)), "PLACED a:7 b:2");
    blockers.into_iter().for_each(|it| drop(fleet.ledger.release(it, fleet.now).unwrap()));
    fleet.commit();
    assert_eq!((fleet.scale(9, divided(2, 3)), fleet.commit()), ("PLACED a:7 b:2".into(), false));
    for (replicas, standing) in [
        (12, "PLACED a:7 b:5"),
        (15, "PLACED a:7 b:6 c:2"),
        (17, "DEGRADED a:7 b:6 c:2"),
        (14, "PLACED a:6 b:6 c:2"),
        (10, "PLACED a:5 b:5"),
        (2, "PLACED a:1 b:1"),
    ] {
        assert_eq!(fleet.scale(replicas, divided(2, 3)), standing);
        fleet.sync("acme/web");
    }
}

#[test]
fn in_an_outage_it_shrinks_where_it_is_down_and_grows_where_it_is_up() {
    let mut fleet = Fleet::in_regions("eu:8 us:8");
    fleet.launch("acme/web", 8, divided(2, 2));
    fleet.lose("a");
    fleet.pass(600);
    assert_eq!(fleet.scale(10, divided(2, 2)), "PLACED a:4 b:6");
    assert_eq!(fleet.scale(7, divided(2, 2)), "PLACED a:1 b:6");
}

#[test]
fn larger_pods_leave_a_cluster_only_as_far_as_they_must() {
    let mut fleet = Fleet::in_regions("eu:12 eu:10");
    let blocker = fleet.allocate(on("b", workload(9, 1)));
    assert_eq!(fleet.ask("acme/web", workload(8, 1), divided(2, 2)), "PLACED a:7 b:1");
    fleet.ledger.release(blocker, fleet.now).unwrap();
    assert_eq!(fleet.ask("acme/web", workload(8, 2), divided(2, 2)), "PLACED a:6 b:2");
}

#[test]
fn more_clusters_share_afresh_and_fewer_take_over_before_one_is_dropped() {
    let mut fleet = Fleet::in_regions("eu:9 eu:9 eu:9");
    fleet.limit(&[("cpu", "9")]);
    assert_eq!(fleet.launch("acme/web", 9, divided(1, 1)), "PLACED a:9");
    assert_eq!(fleet.scale(9, divided(3, 3)), "PLACED a:3 b:3 c:3");
    assert_eq!(fleet.used("cpu"), "15");
    fleet.sync("acme/web");
    assert_eq!(
        (fleet.scale(9, divided(1, 2)), fleet.used("cpu")),
        ("PLACED a:5 b:4 c:3".into(), "9".into())
    );
    assert_eq!(fleet.sync("acme/web"), "PLACED a:5 b:4");
}

#[test]
fn each_cluster_has_all_of_the_components_that_are_not_divided() {
    let mut fleet = Fleet::in_regions("eu:6 eu:6 eu:2");
    let parts = vec![part("app", 3, 1), part("worker", 3, 1), part("cache", 1, 3)];
    let terms = Terms { divide: [name("app"), name("worker")].into(), ..divided(1, 3) };
    fleet.ask("acme/web", workload_of(parts), terms);
    assert_eq!(fleet.shares(), [[2, 1, 1], [1, 2, 1]]);
}

#[test]
fn claims_go_with_their_replicas() {
    let mut fleet = Fleet::in_regions("eu:4 eu:4");
    let mut set = declared("app", Runs::Always, 5, 1);
    (set.storage, set.pod) = (Bytes(5 << 30), Some(PodTemplate::default().into()));
    fleet.ask("acme/web", manifests(vec![set]), divided(2, 2));
    assert_eq!(fleet.get(fleet.id_on("acme/web", "b")).demand().storage(), Bytes(2 << 30));
    assert_eq!(fleet.used("storage"), "5Gi");
}

#[test]
fn it_preempts_only_for_what_the_free_room_cannot_take() {
    let mut fleet = Fleet::in_regions("eu:7 us:10");
    for index in 0..10 {
        fleet.apply(&format!("dev/low-{index}"), on("b", preemptible(-1, workload(1, 1))));
    }
    assert_eq!(fleet.scale(10, divided(1, 2)), "PLACED a:7 b:3");
    assert_eq!(fleet.queue().len(), 3);
}

#[test]
fn room_is_saved_for_a_division_that_can_never_be_even() {
    let mut fleet = Fleet::in_regions("eu:8 us:2");
    let blocker = fleet.allocate(on("a", workload(1, 1)));
    fleet.scale(10, divided(1, 2));
    assert_eq!(fleet.after(PATIENCE), ["Nominate web"]);
    assert!(!fleet.fits(workload(1, 1)));
    fleet.ledger.release(blocker, fleet.now).unwrap();
    fleet.run_queue();
    assert_eq!(fleet.standing("acme/web"), "PLACED a:8 b:2");
}

#[test]
fn one_rehearsal_is_enough_for_a_change_that_is_too_much_work_for_the_loop() {
    let mut fleet = Fleet::in_regions("eu:8 eu:6 eu:5 eu:12");
    fleet.restart_with(1);
    let mut outside = crate::outside::Outside::default();
    fleet.observe_all();
    outside.finish_all(&mut fleet);
    for (workload, terms) in [
        (workload(21, 1), divided(1, 4)),
        (Workload { exclude_clusters: [name("b")].into(), ..workload(23, 1) }, divided(1, 4)),
        (workload(4, 1), copies(1)),
    ] {
        let (request, now) = (request("acme/web", workload, terms), fleet.now);
        let mut expected = fleet.ledger.snapshot();
        expected.apply_placement(&request, now).unwrap();
        let apply = |it: &mut berth_scheduler::Ledger| it.apply_placement(&request, now).unwrap();
        fleet.ledger.attempt(Preparation::default(), apply).unwrap_err();
        let rehearsal = fleet.ledger.snapshot().rehearse(None, apply).map(Arc::new);
        // Another call takes an id in between.
        fleet.decide(self::workload(99, 1));
        fleet.ledger.attempt(Preparation { rehearsal, ..Default::default() }, apply).unwrap();
        let clusters =
            expected.placement(&request.key).unwrap().parts.iter().map(|it| it.cluster.to_string());
        assert_eq!(fleet.listed("acme/web"), String::from_iter(clusters));
        outside.finish_all(&mut fleet);
    }
}

/// The least largest share, and the number of clusters, of the divisions over the fewest.
fn best_by_trying_all(
    clusters: &[(i32, u32)],
    replicas: u32,
    (min, max): (usize, usize),
) -> Option<(usize, u32)> {
    let sets = (1..1_u32 << clusters.len()).map(|set| {
        Vec::from_iter(
            clusters.iter().enumerate().filter(|(index, _)| set >> index & 1 == 1).map(|it| *it.1),
        )
    });
    let allowed = sets.filter(|set| {
        (min..=max.min(replicas as usize)).contains(&set.len())
            && BTreeSet::from_iter(set.iter().map(|it| it.0)).len() == set.len()
    });
    let largest = |set: &[(i32, u32)]| {
        (1..=replicas).find(|most| set.iter().map(|it| it.1.min(*most)).sum::<u32>() >= replicas)
    };
    allowed.filter_map(|set| Some((set.len(), largest(&set)?))).min()
}

proptest! {
    #![proptest_config(seeded(200, 6))]

    #[test]
    fn a_division_is_found_whenever_there_is_one_and_none_is_narrower_or_more_even(
        clusters in prop::collection::vec((0..5, 1..9_u32), 1..7),
        (min, more) in (1..4_usize, 0..3_usize),
        replicas in 3..20_u32,
    ) {
        let text = Vec::from_iter(clusters.iter().map(|(region, cores)| format!("r{region}:{cores}")));
        let mut fleet = Fleet::in_regions(&text.join(" "));
        fleet.scale(replicas as i32, by_region(divided(min, min + more)));
        let shares = fleet.shares().concat();
        let found = shares.iter().max().map(|largest| (shares.len(), *largest));
        prop_assert_eq!(found, best_by_trying_all(&clusters, replicas, (min, min + more)));
        prop_assert!(shares.is_empty() || (shares.iter().sum::<u32>() == replicas && !shares.contains(&0)));
    }
}

#[test]
fn without_divide_the_other_cluster_serves_until_the_one_that_stays_has_all_replicas_ready() {
    let mut fleet = Fleet::in_regions("eu:9 eu:9");
    fleet.limit(&[("cpu", "8")]);
    fleet.launch("acme/web", 8, divided(2, 2));
    assert_eq!(
        (fleet.scale(8, copies(1)), fleet.used("cpu")),
        ("PLACED a:8 b:4".into(), "8".into())
    );
    fleet.pass(7200);
    assert_eq!(fleet.standing("acme/web"), "PLACED a:8 b:4");
    assert_eq!(fleet.sync("acme/web"), "PLACED a:8");
}

#[test]
fn no_change_of_spec_takes_a_replica_from_its_volume_unless_that_is_allowed() {
    for (terms, standing) in [(copies(1), "PLACED a:4"), (divided(3, 3), "PLACED a:2 b:1 c:1")] {
        let (mut fleet, mut set) = (Fleet::in_regions("eu:9 eu:9 eu:9"), app("acme/web", 4));
        set.demand.component_mut(0).has_volumes = true;
        fleet.ask("acme/web", set.clone(), divided(2, 2));
        assert_eq!(fleet.ask("acme/web", set.clone(), terms.clone()), "DEGRADED a:2 b:2");
        assert!(fleet.obstacle("acme/web").1.contains("set abandon_volumes"));
        assert_eq!(fleet.after(PATIENCE), NOTHING);
        assert_eq!(fleet.ask("acme/web", set, Terms { abandons_volumes: true, ..terms }), standing);
    }
}
