//! Filters, node fit, turns and the choice of pool.

use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::decision::RejectionReason::*;
use berth_model::decision::*;
use berth_model::health::*;
use berth_model::observation::*;
use berth_model::pool::*;
use berth_model::*;
use berth_scheduler::Fault;

use crate::fleet::*;

fn by(strategy: Strategy) -> Workload {
    Workload { strategy: Some(strategy), ..workload(1, 1) }
}

fn weigh(fleet: &mut Fleet, weights: &[(&str, i32)]) {
    for (cluster, weight) in weights {
        fleet.update(
            cluster,
            ClusterPatch { weight: Some((*weight).try_into().unwrap()), ..Default::default() },
        );
    }
}

#[test]
fn each_filter_gives_its_reason_and_its_figures() {
    let mut fleet = Fleet::new(&[&[4_i64, 4][..]; 12]);
    fleet.wait(121);
    for cluster in "abcdefghijk".chars() {
        fleet.heartbeat(&cluster.to_string());
    }
    let request = Workload {
        pool: Some(name("p")),
        exclude_clusters: [name("b")].into(),
        cluster_selector: name("name!=c"),
        spread_group: Some(name("db")),
        ..workload(2, 3)
    };
    fleet.allocate(Workload {
        cluster_selector: name("name=d"),
        spread_group: Some(name("db")),
        ..workload(1, 1)
    });
    let members = ["b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
    fleet.add_pool(
        "p",
        &members,
        PoolSettings { admission_threshold: Some(name("0.5")), ..Default::default() },
    );
    fleet
        .update("e", ClusterPatch { state: Some(ClusterState::Maintenance), ..Default::default() });
    let failure = fleet.report("f", ReportBody::Failed("route: refused".into()));
    fleet.deliver(failure);
    fleet.change("g", |g| g.nodes[0].ready = false);
    fleet.add_pod("h", pod(None, 4, Some(0)));
    fleet.update(
        "i",
        ClusterPatch { storage_capacity: Some(Some(Bytes(1 << 30))), ..Default::default() },
    );
    fleet.add_pod("j", pod(None, 3, Some(0)));
    fleet.add_pod("k", pod(None, 2, Some(0)));

    let rejections = fleet.dry_run(request.clone()).rejections;
    let said: Vec<_> =
        rejections.iter().map(|r| (r.cluster.as_str(), r.reason, r.message.as_str())).collect();
    let expected = [
        (
            "k",
            NoNodeFits,
            "no node fits replica 2 of 2 of app: 2 nodes short of cpu (3 needed, at most 2 free)",
        ),
        ("j", InsufficientResources, "short of cpu (6 needed, 5 free)"),
        ("i", InsufficientStorage, "short of storage (2Gi needed, 1Gi free)"),
        ("h", OverThreshold, "cpu utilisation is 50%, and the threshold is 50%"),
        ("g", NodesNotReady, "1 of 2 nodes are ready, and 80% must be"),
        ("l", ObservationStale, "its observation is 121 s old"),
        ("f", ProbeFailed, "its last probe failed: route: refused"),
        ("e", NotActive, "its state is MAINTENANCE"),
        ("d", RejectionReason::SpreadGroup, "it has an allocation of spread group db"),
        ("c", SelectorMismatch, "it does not match the selector name!=c"),
        ("b", Excluded, "the request excludes it"),
        ("a", NotInPool, "it is not in pool p"),
    ];
    assert_eq!(said, expected);

    let recorded = fleet.decide(request);
    assert_eq!(recorded.rejections, rejections[..10]);
    assert_eq!(recorded.other_rejections, [(Excluded, 1), (NotInPool, 1)].into());
}

#[test]
fn a_closed_gate_stops_placements() {
    let fleet = Fleet::new(&[&[4]]);
    let mut cluster = fleet.ledger.cluster(&name("a")).unwrap().clone();
    cluster.closed_gates.insert("bootstrap".into(), "it has not finished".into());
    let config = berth_scheduler::LedgerConfig {
        step_work: u64::MAX,
        moves: Default::default(),
        epoch: 1,
        seed: 1,
        grace: GRACE,
        thresholds: berth_scheduler::Thresholds::all(name("1")),
    };
    let gated = berth_scheduler::Ledger::load(
        config,
        berth_model::records::Records { clusters: vec![cluster], ..Default::default() },
    );
    let decision = gated.dry_run(workload(1, 1).into(), fleet.now).unwrap();
    assert_eq!(decision.rejections[0].message, "the gate bootstrap is closed: it has not finished");
}

#[test]
fn four_of_five_ready_nodes_are_enough() {
    let mut fleet = Fleet::new(&[&[4; 5]]);
    fleet.change("a", |a| a.nodes[0].ready = false);
    assert!(fleet.fits(workload(4, 4)) && !fleet.fits(workload(5, 4)));
}

#[test]
fn a_recorded_decision_lists_ten_candidates_and_a_dry_run_all_that_fit() {
    let mut fleet = Fleet::new(&[&[8_i64][..]; 12]);
    fleet.register("split", &[1; 4]);
    let dry = fleet.dry_run(workload(1, 2));
    assert_eq!((dry.candidates.len(), dry.rejections.len(), dry.id), (12, 1, None));
    assert!(fleet.commit() && fleet.dry_run(workload(1, 2)) == dry && !fleet.commit());
    let real = fleet.decide(workload(1, 2));
    assert_eq!((&real.candidates[..], real.rejections.len()), (&dry.candidates[..10], 0));
}

#[test]
fn a_large_fleet_is_ranked_in_order_however_far_down_the_fit_is() {
    let mut fleet = Fleet::new(&[]);
    for step in 0..40 {
        // Names and weights come in two different orders.
        let (cluster, weight) = (format!("c{:02}", step * 17 % 40), step * 7 % 40 + 1);
        fleet.register(&cluster, if weight > 20 { &[1; 8] } else { &[8] });
        weigh(&mut fleet, &[(&cluster, weight)]);
    }
    let weights = |decision: Decision| -> Vec<i32> {
        decision.candidates.iter().map(|candidate| candidate.weight.get()).collect()
    };
    let of = |cores| Workload { strategy: Some(Strategy::WeightedResource), ..workload(1, cores) };
    assert_eq!(weights(fleet.dry_run(of(1))), Vec::from_iter((1..=40).rev()));
    assert_eq!(weights(fleet.decide(of(2))), Vec::from_iter((11..=20).rev()));

    // The heaviest could now grow to fit, which still ranks it behind all that have room.
    let heaviest = fleet.dry_run(of(1)).cluster().unwrap().to_string();
    fleet.declare(&heaviest, vec![crate::shorthand::template("auto", 4, 1)]);
    assert_eq!(weights(fleet.dry_run(of(2))), Vec::from_iter((1..=20).rev().chain([40])));
}

#[test]
fn a_replica_goes_to_the_node_that_stays_emptiest_not_the_tightest() {
    let mut fleet = Fleet::new(&[&[2, 8, 4]]);
    fleet.allocate(workload(3, 2));
    assert_eq!(fleet.free_by_node("a"), [2, 4, 2]);
}

#[test]
fn balance_counts_as_much_as_free_room() {
    // After the replica, n0 has shares of 0.9 and 0.3 (sum 1.3), and n1 of 0.5 and 0.5 (sum 1.5).
    let mut fleet = Fleet::new(&[&[10, 10]]);
    let taking = |cores: i64, gibibytes: i64, node| PodGroup {
        requests: Resources::new(Millicores(cores * 1000), Bytes(gibibytes << 30), 1),
        ..pod(None, 0, Some(node))
    };
    fleet.add_pod("a", taking(0, 28, 0));
    fleet.add_pod("a", taking(4, 20, 1));
    fleet.allocate(workload(1, 1));
    assert_eq!(fleet.free_by_node("a"), [10, 5]);
}

#[test]
fn components_that_fit_only_in_another_order_are_placed_with_a_warning() {
    let mut fleet = Fleet::new(&[&[4, 1]]);
    let decision = fleet.decide(workload_of(vec![spec(1, 1), spec(1, 4)]));
    assert_eq!(fleet.free_by_node("a"), [0, 0]);
    assert!(decision.warnings[0].to_string().ends_with("app-2, app"), "{:?}", decision.warnings);
}

#[test]
fn pods_that_overrun_one_node_take_nothing_from_another() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    fleet.add_pod("a", pod(None, 100, Some(0)));
    assert!(fleet.fits(workload(1, 4)) && !fleet.fits(workload(5, 1)));
}

#[test]
fn ties_go_to_the_lower_load_and_then_the_name() {
    let mut fleet = Fleet::new(&[&[64], &[64], &[64]]);
    fleet.add_pod("a", pod(None, 1, Some(0)));
    let ranking: Vec<_> = fleet.dry_run(workload(1, 1)).candidates;
    assert!(ranking.iter().all(|candidate| candidate.score == ranking[0].score));
    assert_eq!(ranking.iter().map(|c| c.cluster.as_str()).collect::<String>(), "bca");
}

#[test]
fn round_robin_skips_the_ineligible_and_turns_per_pool_across_a_restart() {
    let mut fleet = Fleet::new(&[&[64], &[1], &[64]]);
    fleet.add_pool("p", &["a", "c"], PoolSettings::default());
    let (of_fleet, of_pool) =
        (by(Strategy::RoundRobin), Workload { pool: Some(name("p")), ..by(Strategy::RoundRobin) });
    assert_eq!(fleet.turns(&of_fleet, 6), "abcaca");
    assert_eq!(fleet.turns(&of_pool, 2), "ac");
    assert!(
        fleet
            .decide(Workload { strategy: of_fleet.strategy, ..workload(1, 99) })
            .allocation
            .is_none()
    );
    fleet.restart();
    fleet.observe_all();
    assert_eq!(fleet.turns(&of_fleet, 2) + &fleet.turns(&of_pool, 1), "caa");
}

#[test]
fn weighted_turns_are_exact_in_any_six_calls_whatever_the_load() {
    let mut fleet = Fleet::new(&[&[40], &[400], &[20], &[64]]);
    weigh(&mut fleet, &[("a", 3), ("b", 2), ("d", 0)]);
    fleet.add_pod("c", pod(None, 5, Some(0)));
    let mut turns = fleet.turns(&by(Strategy::WeightedRoundRobin), 28);
    fleet.restart();
    fleet.observe_all();
    turns += &fleet.turns(&by(Strategy::WeightedRoundRobin), 32);
    assert_eq!(turns, "abacba".repeat(10));
}

#[test]
fn a_change_of_weight_starts_the_weighted_turns_afresh() {
    let mut fleet = Fleet::new(&[&[64], &[64]]);
    weigh(&mut fleet, &[("a", 1000), ("b", 1000)]);
    fleet.turns(&by(Strategy::WeightedRoundRobin), 1);
    weigh(&mut fleet, &[("a", 2), ("b", 1)]);
    assert_eq!(fleet.turns(&by(Strategy::WeightedRoundRobin), 6), "abaaba");
}

#[test]
fn a_reported_failure_ranks_its_cluster_last_for_two_minutes() {
    let mut fleet = Fleet::new(&[&[8], &[1]]);
    weigh(&mut fleet, &[("a", 9)]);
    let id = fleet.allocate(workload(1, 1));
    fleet.ledger.report_failure(id, "no image".into(), Fault::Cluster, false, fleet.now).unwrap();
    fleet.restart();
    fleet.observe_all();
    let ranking = |fleet: &Fleet| {
        fleet
            .dry_run(workload(1, 1))
            .candidates
            .iter()
            .map(|c| (c.cluster.to_string(), c.health))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        ranking(&fleet),
        [("b".into(), HealthStatus::Healthy), ("a".into(), HealthStatus::Degraded)]
    );
    assert!(fleet.fits(workload(1, 8)), "it is not excluded");
    fleet.wait(120);
    fleet.observe_all();
    assert_eq!(ranking(&fleet)[0], ("a".into(), HealthStatus::Healthy));
}

#[test]
fn a_request_without_a_pool_takes_the_default_then_the_lowest_priority_then_the_fleet() {
    let mut fleet = Fleet::new(&[&[8]]);
    let pool = |fleet: &Fleet| fleet.dry_run(workload(1, 1)).pool.map(|pool| pool.to_string());
    let ranked = |priority| PoolSettings { priority: Some(priority), ..Default::default() };
    fleet.add_pool("unranked", &["a"], PoolSettings::default());
    fleet.add_pool("off", &["a"], PoolSettings { disabled: true, ..ranked(-9) });
    assert_eq!(pool(&fleet), None);
    for (pool, priority) in [("high", 5), ("older", 0), ("newer", 0)] {
        fleet.add_pool(pool, &["a"], ranked(priority));
    }
    assert_eq!(pool(&fleet).unwrap(), "older");
    fleet.add_pool("usual", &["a"], PoolSettings { is_default: true, ..Default::default() });
    assert_eq!(pool(&fleet).unwrap(), "usual");

    let disable = PoolPatch { disabled: Some(true), ..Default::default() };
    fleet.ledger.update_pool(&name("usual"), "", disable, fleet.now).unwrap();
    assert_eq!(pool(&fleet).unwrap(), "older");
    assert_eq!(
        texts(&fleet.dry_run(workload(1, 1)).warnings),
        ["the default pool usual is disabled, and was passed over"]
    );
}

#[test]
fn parts_of_a_request_that_had_no_effect_are_warned_of() {
    let fleet = Fleet::new(&[&[8]]);
    let in_europe = |strategy| Workload { preferred_region: Some(name("eu")), ..by(strategy) };
    assert!(
        fleet.dry_run(in_europe(Strategy::BinPack)).warnings[0]
            .to_string()
            .starts_with("preferred_region counts only under")
    );
    assert_eq!(
        fleet.dry_run(in_europe(Strategy::RegionBased)).fallback_reason.unwrap(),
        "a is outside the preferred region eu"
    );
    let with_typo = Workload { exclude_clusters: [name("aa")].into(), ..workload(1, 1) };
    assert_eq!(
        texts(&fleet.dry_run(with_typo).warnings),
        ["exclude_clusters names no cluster: aa"]
    );
}
