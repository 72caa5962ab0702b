//! The ledger's invariants, over seeded runs of random events.

use berth_core::ledger::Confirmation;
use berth_core::{
    ALLOCATION_LABEL, AllocationId, Error, HoldTtl, Observation, Strategy as Placing, Workload,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::fleet::*;

const CLUSTERS: [&str; 3] = ["a", "b", "c"];
const NODES: [&[i64]; 3] = [&[4, 4, 8], &[16], &[2, 2, 6, 6]];

#[derive(Clone, Debug)]
enum Event {
    Allocate {
        replicas: i32,
        cores: i64,
        application: Option<u8>,
        is_spread: bool,
        strategy: Placing,
    },
    Confirm(Index, bool),
    Release(Index),
    Fail(Index),
    /// The scheduler binds one more of an allocation's pods, on any node that really has room.
    StartPod(Index, Index),
    StopPods(Index),
    Observe(&'static str),
    Wait(u64),
    Restart,
    ForeignPod(&'static str, i64, Option<Index>),
    ToggleCordon(&'static str, Index),
    Replace(usize),
}

/// What callers do who go through Berth.
fn orderly_event() -> impl Strategy<Value = Event> {
    let strategies = &[
        Placing::WeightedResource,
        Placing::BinPack,
        Placing::RoundRobin,
        Placing::WeightedRoundRobin,
    ][..];
    let allocate =
        (1..4, 1_i64..5, prop::option::of(0_u8..4), prop::bool::weighted(0.2), select(strategies));
    prop_oneof![
        6 => allocate.prop_map(|(replicas, cores, application, is_spread, strategy)| {
            Event::Allocate { replicas, cores, application, is_spread, strategy }
        }),
        1 => any::<(Index, bool)>().prop_map(|(which, created)| Event::Confirm(which, created)),
        2 => any::<Index>().prop_map(Event::Release),
        1 => any::<Index>().prop_map(Event::Fail),
        6 => any::<(Index, Index)>().prop_map(|(which, node)| Event::StartPod(which, node)),
        1 => any::<Index>().prop_map(Event::StopPods),
        5 => select(&CLUSTERS[..]).prop_map(Event::Observe),
        1 => (1_u64..50).prop_map(Event::Wait),
        1 => Just(Event::Restart),
    ]
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        24 => orderly_event(),
        2 => (select(&CLUSTERS[..]), 1_i64..4, any::<Option<Index>>()).prop_map(|(c, cores, node)| Event::ForeignPod(c, cores, node)),
        1 => (select(&CLUSTERS[..]), any::<Index>()).prop_map(|(cluster, node)| Event::ToggleCordon(cluster, node)),
        1 => (0..CLUSTERS.len()).prop_map(Event::Replace),
    ]
}

struct World {
    fleet: Fleet,
    ids: Vec<AllocationId>,
}

fn pods_of(cluster: &Observation, id: AllocationId) -> i64 {
    let id = id.to_string();
    cluster
        .pod_groups
        .iter()
        .filter(|group| group.labels.get(ALLOCATION_LABEL) == Some(&id))
        .count() as i64
}

fn bound_cores(cluster: &Observation, node: usize) -> i64 {
    let on_node = cluster.pod_groups.iter().filter(|group| group.pods[0].node == Some(node));
    on_node.map(|group| group.requests.cpu.0 / 1000).sum()
}

impl World {
    fn new() -> Self {
        Self { fleet: Fleet::new(&NODES), ids: Vec::new() }
    }

    /// Applies an event, and checks what must hold after any.
    fn step(&mut self, event: &Event) {
        self.fleet.commit();
        if self.apply(event).is_err() {
            assert!(!self.fleet.commit(), "a refused call changed something");
        }
        assert_eq!(self.fleet.ledger.audit(), [""; 0]);
    }

    fn apply(&mut self, event: &Event) -> Result<(), Error> {
        let Self { fleet, ids } = self;
        let now = fleet.now;
        match *event {
            Event::Allocate { replicas, cores, application, is_spread, strategy } => {
                let workload = Workload {
                    application: application.map(|number| name(&number.to_string())),
                    spread_group: is_spread.then(|| name("group")),
                    strategy: Some(strategy),
                    hold_ttl: HoldTtl::try_from(std::time::Duration::from_secs(60)).unwrap(),
                    ..workload(replicas, cores)
                };
                let foretold = fleet.ledger.dry_run(workload.clone().into(), now)?;
                let placement = fleet.ledger.allocate(workload.into(), now)?;
                assert_eq!(placement.decision.cluster(), foretold.cluster());
                if let Some(new) = placement.allocation {
                    let usage = fleet.ledger.cluster_usage(&new.cluster, now)?;
                    let spots = &new.hold.as_ref().unwrap().spots[0];
                    let mut used =
                        usage.nodes.iter().filter(|entry| spots.contains_key(&entry.node.name));
                    assert!(
                        used.all(|entry| entry.node.is_usable() && entry.usage.free.cpu.0 >= 0)
                    );
                    assert!(
                        usage.total.free.cpu.0 >= 0
                            && spots.values().sum::<u32>() == replicas as u32
                    );
                    ids.push(new.id);
                }
            }
            Event::Observe(cluster) => fleet.observe(cluster),
            Event::Wait(seconds) => fleet.wait(seconds),
            Event::Restart => {
                fleet.restart();
                fleet.observe_all();
            }
            Event::ForeignPod(cluster, cores, node) => {
                let cluster = fleet.clusters.get_mut(cluster).unwrap();
                cluster.pod_groups.push(pod(
                    None,
                    cores,
                    node.map(|node| node.index(cluster.nodes.len())),
                ));
            }
            Event::ToggleCordon(cluster, node) => {
                node.get_mut(&mut fleet.clusters.get_mut(cluster).unwrap().nodes).cordoned ^= true
            }
            Event::Replace(index) => {
                let moved = fleet.ledger.delete_cluster(&name(CLUSTERS[index]), "", true, now)?;
                ids.extend(moved.iter().filter_map(|moved| Some(moved.replacement.as_ref()?.id)));
                fleet.wait(1);
                fleet.register(CLUSTERS[index], NODES[index]);
            }
            _ if ids.is_empty() => {}
            Event::Confirm(which, pods_created) => {
                fleet.ledger.confirm(
                    *which.get(ids),
                    Confirmation { application: None, pods_created },
                    now,
                )?;
            }
            Event::Release(which) => drop(fleet.ledger.release(*which.get(ids), now)?),
            Event::Fail(which) => {
                let (_, placement) =
                    fleet.ledger.report_failure(*which.get(ids), String::new(), true, now)?;
                ids.extend(placement.and_then(|placement| placement.decision.allocation));
            }
            Event::StartPod(which, node) => {
                let allocation = fleet.get(*which.get(ids));
                let component = &allocation.workload.demand.components()[0];
                let (cores, cluster) = (
                    component.requests.cpu.0 / 1000,
                    fleet.clusters.get_mut(allocation.cluster.as_str()).unwrap(),
                );
                let has_room = |index: &usize| {
                    bound_cores(cluster, *index) + cores
                        <= cluster.nodes[*index].allocatable.cpu.0 / 1000
                };
                let roomy: Vec<_> = (0..cluster.nodes.len()).filter(has_room).collect();
                let is_awaited = allocation.hold.is_some()
                    && pods_of(cluster, allocation.id) < component.replicas.into();
                if is_awaited && !roomy.is_empty() {
                    cluster.pod_groups.push(pod(
                        Some(allocation.id),
                        cores,
                        Some(*node.get(&roomy)),
                    ));
                }
            }
            Event::StopPods(which) => {
                let id = which.get(ids).to_string();
                for cluster in fleet.clusters.values_mut() {
                    cluster
                        .pod_groups
                        .retain(|group| group.labels.get(ALLOCATION_LABEL) != Some(&id));
                }
            }
        }
        Ok(())
    }

    /// Cores that pods take, and cores that holds still wait for, counted without the ledger's sums.
    fn recount(&self, name: &str) -> [i64; 2] {
        let cluster = &self.fleet.clusters[name];
        let waiting = self
            .ids
            .iter()
            .map(|id| self.fleet.get(*id))
            .filter(|a| a.cluster.as_str() == name && a.hold.is_some());
        let held = waiting.map(|allocation| {
            let component = &allocation.workload.demand.components()[0];
            (i64::from(component.replicas) - pods_of(cluster, allocation.id))
                * component.requests.cpu.0
                / 1000
        });
        [(0..cluster.nodes.len()).map(|node| bound_cores(cluster, node)).sum(), held.sum()]
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn room_is_counted_exactly_once_and_never_promised_twice(events in prop::collection::vec(orderly_event(), 1..80)) {
        let mut world = World::new();
        for event in &events {
            world.step(event);
            // An allocation that is given up while its pods are unseen is outside the promise.
            if matches!(event, Event::Release(_) | Event::Fail(_)) {
                world.fleet.observe_all();
            }
            if let Event::Observe(cluster) = event {
                let ([requested, held], size) = (world.recount(cluster), world.fleet.total(cluster).allocatable.cpu.0 / 1000);
                prop_assert_eq!(world.fleet.cores(cluster), [requested, held, size - requested - held]);
                prop_assert!(requested + held <= size);
            }
        }
    }

    #[test]
    fn a_leader_loaded_from_the_records_has_the_same_accounts(events in prop::collection::vec(any_event(), 1..80)) {
        let mut world = World::new();
        events.iter().for_each(|event| world.step(event));
        let (mut sitting, mut loaded) = (world.fleet.clone(), world.fleet);
        loaded.restart();
        sitting.observe_all();
        loaded.observe_all();
        for cluster in CLUSTERS.map(name) {
            prop_assert_eq!(sitting.ledger.cluster_usage(&cluster, sitting.now), loaded.ledger.cluster_usage(&cluster, loaded.now));
        }
        for id in world.ids {
            prop_assert_eq!(sitting.get(id), loaded.get(id));
        }
    }
}
