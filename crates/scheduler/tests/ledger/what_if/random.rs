//! On seeded fleets, the answer is what then happens.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::allocation::HoldTtl;
use berth_model::cluster::{ClusterPatch, ClusterState};
use berth_model::demand::{ComponentSpec, Taint};
use berth_model::observation::Node;
use berth_model::placement::{PlacementState, Terms};
use berth_model::pool::{PoolSettings, Strategy};
use fastrand::Rng;

use super::*;
use crate::placements::request;
use crate::shorthand::*;
use crate::tenants::acme;

const SEEDS: u64 = 150;
const STRATEGIES: [Strategy; 4] =
    [Strategy::LeastLoaded, Strategy::BinPack, Strategy::RoundRobin, Strategy::LeastApps];

fn one_in(dice: &mut Rng, cases: u32) -> bool {
    dice.u32(..cases) == 0
}

fn application(dice: &mut Rng) -> Workload {
    let component = |dice: &mut Rng, is_daemon| {
        let mut component = ComponentSpec { is_daemon, ..spec(dice.i32(1..=3), dice.i64(1..=4)) };
        component.requests.insert("memory".into(), format!("{}Gi", dice.u32(1..=12)));
        if is_daemon {
            component.requests = [("cpu".into(), "500m".into())].into();
        } else if one_in(dice, 6) {
            component.rules.node_selector = labels(&[("kind", "big")]);
        }
        component
    };
    let mut components = vec![component(dice, false)];
    components.extend(one_in(dice, 3).then(|| component(dice, false)));
    components.extend(one_in(dice, 10).then(|| component(dice, true)));
    Workload {
        tenant: dice.bool().then(acme),
        strategy: dice.choice(STRATEGIES),
        spread_group: one_in(dice, 10).then(|| name("apart")),
        cluster_selector: name(if one_in(dice, 6) { "region!=r0" } else { "" }),
        priority: dice.i32(0..3),
        ..workload_of(components)
    }
}

/// Up to six clusters in three regions, partly filled by pods, allocations and placements.
fn fleet(dice: &mut Rng) -> Fleet {
    let sizes = |dice: &mut Rng| Vec::from_iter((0..dice.u32(1..6)).map(|_| dice.i64(2..20)));
    let sizes = Vec::from_iter((0..dice.u32(2..=6)).map(|_| sizes(dice)));
    let mut fleet = Fleet::new(&Vec::from_iter(sizes.iter().map(Vec::as_slice)));
    let clusters = Vec::from_iter(fleet.clusters.keys().cloned());
    for cluster in &clusters {
        let patch = ClusterPatch {
            region: Some(Some(name(&format!("r{}", dice.u32(..3))))),
            storage_capacity: Some(one_in(dice, 5).then(|| Bytes(dice.i64(4..40) << 30))),
            node_templates: one_in(dice, 4).then(|| vec![template("big", 12, dice.u32(1..4))]),
            ..Default::default()
        };
        fleet.update(cluster, patch);
        fleet.change(cluster, |it| {
            for (place, node) in it.nodes.iter_mut().enumerate() {
                node.taints.extend(one_in(dice, 8).then(|| name::<Taint>("own:NoSchedule")));
                node.cordoned = one_in(dice, 10);
                it.pod_groups.extend(dice.bool().then(|| pod(None, dice.i64(1..3), Some(place))));
            }
        });
    }
    if dice.bool() {
        let admission_threshold = Some(name("0.8"));
        let settings = PoolSettings { admission_threshold, is_default: true, ..Default::default() };
        fleet.add_pool("all", &Vec::from_iter(clusters.iter().map(String::as_str)), settings);
    }
    if one_in(dice, 3) {
        fleet.limit(&[("cpu", &dice.u32(20..80).to_string())]);
    }
    for number in 0..dice.u32(..14) {
        let workload = application(dice);
        if one_in(dice, 3) {
            let workload = Workload { spread_group: None, ..workload };
            fleet
                .try_to_apply(&request(&format!("acme/p{number}"), workload, Terms::default()))
                .unwrap();
        } else {
            fleet.decide(workload);
        }
    }
    fleet.run_queue();
    if one_in(dice, 6) {
        fleet.set_state(&clusters[0], ClusterState::Maintenance);
    }
    fleet
}

#[test]
fn the_estimate_is_what_allocate_then_admits() {
    let (mut copies, mut ends) = (0, BTreeSet::new());
    for seed in 0..SEEDS {
        let dice = &mut Rng::with_seed(seed);
        let (mut fleet, workload) = (fleet(dice), application(dice));
        let estimate = fleet.estimate(workload.clone());
        let mut admitted = BTreeMap::<ClusterName, u32>::new();
        for number in 0.. {
            let decision = fleet.decide(named(&format!("copy-{number}"), workload.clone()));
            let Some(cluster) = decision.cluster() else { break };
            *admitted.entry(cluster.clone()).or_default() += 1;
            // A cluster goes on reporting while its copies come.
            fleet.observe(cluster.as_str());
        }
        let foreseen = estimate.clusters.iter().map(|(name, it)| (name.clone(), it.copies));
        assert_eq!(BTreeMap::from_iter(foreseen.filter(|it| it.1 > 0)), admitted, "seed {seed}");
        assert_eq!(estimate.copies, admitted.values().sum::<u32>(), "seed {seed}");
        copies += estimate.copies;
        ends.extend(estimate.clusters.values().map(|it| it.limit.as_ref().map(|it| it.reason)));
    }
    assert!(copies > 500 && ends.len() >= 7, "{copies} copies, stopped by {ends:?}");
}

#[test]
fn a_simulated_loss_is_what_drains_then_do() {
    let mut totals = [0, 0];
    for seed in 0..SEEDS {
        let dice = &mut Rng::with_seed(seed);
        let (mut fleet, region) = (fleet(dice), format!("r{}", dice.u32(..3)));
        let simulation = fleet.simulate(&losing(&format!("region={region}")));
        let lost = fleet.ledger.clusters().filter(|it| it.label("region") == Some(&region));
        let lost = Vec::from_iter(lost.map(|it| it.name.clone()));
        lost.iter().for_each(|it| fleet.set_state(it.as_str(), ClusterState::Maintenance));
        let mut drained = BTreeMap::new();
        for cluster in &lost {
            for moved in fleet.ledger.drain_cluster(cluster, HoldTtl::default(), fleet.now).unwrap()
            {
                drained.insert(moved.old.id, moved.replacement.map(|it| it.cluster.clone()));
            }
            fleet.commit();
        }
        let all = simulation.moved.first.iter().chain(&simulation.stranded.first);
        let foreseen = all.map(|it| (it.allocation.id, it.outcome.clone().ok()));
        assert_eq!(
            (BTreeMap::from_iter(foreseen), &simulation.lost),
            (drained, &lost),
            "seed {seed}"
        );
        totals = [totals[0] + simulation.moved.count, totals[1] + simulation.stranded.count];
    }
    assert!(totals.iter().all(|total| *total > 40), "moved and stranded: {totals:?}");
}

#[test]
fn a_simulated_purchase_admits_those_that_the_real_nodes_then_do() {
    let mut total = 0;
    for seed in 0..SEEDS {
        let dice = &mut Rng::with_seed(seed);
        let (mut fleet, kind, count) = (fleet(dice), template("big", 12, 0), dice.u32(1..4));
        for number in 0..6 {
            let workload = Workload { spread_group: None, ..application(dice) };
            fleet
                .try_to_apply(&request(&format!("ml/w{number}"), workload, Terms::default()))
                .unwrap();
        }
        fleet.run_queue();
        let (waiters, simulation) = (fleet.queue(), fleet.simulate(&adding("b", &kind, count)));
        fleet.change("b", |it| {
            let node = |number| Node {
                name: name(&format!("z{number}")),
                labels: kind.labels.clone(),
                ..nodes(&[12]).remove(0)
            };
            it.nodes.extend((0..count).map(node));
        });
        fleet.run_queue();
        let foreseen =
            simulation.admitted.first.iter().map(|it| (it.key.to_string(), listed(&it.clusters)));
        let full_name =
            |own: &String| format!("{}/{own}", if own.starts_with('w') { "ml" } else { "acme" });
        let admitted =
            waiters.iter().map(full_name).filter(|it| fleet.state(it) == PlacementState::Placed);
        let admitted = BTreeMap::from_iter(admitted.map(|it| (it.clone(), fleet.listed(&it))));
        assert_eq!(BTreeMap::from_iter(foreseen), admitted, "seed {seed}");
        assert_eq!(simulation.waiting.count, fleet.queue().len(), "seed {seed}");
        total += admitted.len();
    }
    assert!(total > 100, "{total}");
}
