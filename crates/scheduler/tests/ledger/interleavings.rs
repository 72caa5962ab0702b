//! Seeded runs in which calls, rehearsals, reports and settlements overtake each other.

use berth_model::allocation::{Allocation, Workload};
use berth_model::pool::Strategy as Placing;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::fleet::*;
use crate::outside::{Call, Outside};
use crate::shorthand::*;
use crate::world::{CLUSTERS, Event, World};

#[derive(Clone, Debug)]
enum Step {
    Allocate(i32, i64, Placing),
    Resize(Index, i32, i64),
    Attempt(Index),
    Report(&'static str),
    Finish(Index),
    Tick,
    Event(Event),
}

/// Those of callers who go through Berth, and keep their sizes.
fn orderly_step() -> impl Strategy<Value = Step> {
    let strategy = select(&[Placing::WeightedResource, Placing::BinPack, Placing::RoundRobin][..]);
    prop_oneof![
        6 => (1..4, 1_i64..5, strategy).prop_map(|(replicas, cores, by)| Step::Allocate(replicas, cores, by)),
        10 => any::<Index>().prop_map(Step::Attempt),
        4 => select(&CLUSTERS[..]).prop_map(Step::Report),
        4 => any::<Index>().prop_map(Step::Finish),
        1 => Just(Step::Tick),
        5 => any::<(Index, Index)>().prop_map(|(which, node)| Step::Event(Event::StartPod(which, node))),
        2 => any::<Index>().prop_map(|which| Step::Event(Event::Release(which))),
        1 => select(&CLUSTERS[..]).prop_map(|it| Step::Event(Event::Autoscale(it))),
        1 => select(&CLUSTERS[..]).prop_map(|it| Step::Event(Event::AddNode(it))),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    let cluster = || select(&CLUSTERS[..]);
    let event = prop_oneof![
        (cluster(), 1_i64..4, any::<Option<Index>>())
            .prop_map(|(it, cores, node)| Event::ForeignPod(it, cores, node)),
        (cluster(), any::<Index>()).prop_map(|(it, node)| Event::ToggleCordon(it, node)),
        any::<Index>().prop_map(Event::RetirePod),
        any::<Index>().prop_map(Event::StopPods),
        any::<Index>().prop_map(Event::Pause),
    ];
    prop_oneof![
        12 => orderly_step(),
        2 => (any::<Index>(), 0..5, 1_i64..5).prop_map(|(which, replicas, cores)| Step::Resize(which, replicas, cores)),
        2 => event.prop_map(Step::Event),
    ]
}

struct Run {
    world: World,
    outside: Outside,
    calls: Vec<Call>,
}

impl Run {
    fn new() -> Self {
        let mut world = World::new();
        Self { outside: Outside::of(&mut world.fleet), world, calls: Vec::new() }
    }

    fn step(&mut self, step: &Step) {
        let Self { world: World { fleet, ids, .. }, outside, calls } = self;
        match *step {
            Step::Allocate(replicas, cores, by) => {
                calls.push(Call::allocate(Workload {
                    strategy: Some(by),
                    ..workload(replicas, cores)
                }));
                self.attempt(self.calls.len() - 1);
            }
            Step::Resize(which, replicas, cores) if !ids.is_empty() => {
                calls.push(Call::resize(*which.get(ids), resize_to(vec![spec(replicas, cores)])));
                self.attempt(self.calls.len() - 1);
            }
            Step::Attempt(which) if !calls.is_empty() => {
                self.attempt(which.index(self.calls.len()))
            }
            Step::Report(cluster) => outside.report(fleet, cluster),
            Step::Finish(which) if !outside.settled.is_empty() => {
                outside.finish(fleet, which.index(outside.settled.len()));
            }
            Step::Tick => fleet.tick(1),
            Step::Event(ref event) => {
                // Room that is given up while its pods are unseen is outside the promise.
                if let Event::Release(which) = event {
                    self.world.apply(&Event::StopPods(*which)).unwrap();
                }
                self.world.apply(event).ok();
            }
            _ => {}
        }
        self.outside.begin(&mut self.world.fleet);
        self.world.fleet.commit();
        assert_eq!(self.world.fleet.ledger.audit(), [""; 0]);
    }

    fn attempt(&mut self, which: usize) {
        let World { fleet, ids, .. } = &mut self.world;
        let before = CLUSTERS.map(|cluster| fleet.free_by_node(cluster));
        let Some(result) = self.calls[which].attempt(fleet) else { return };
        self.calls.remove(which);
        for (cluster, before) in CLUSTERS.iter().zip(before) {
            let mut nodes = before.into_iter().zip(fleet.free_by_node(cluster));
            assert!(
                nodes.all(|(before, after)| after >= before.min(0)),
                "a node of {cluster} is overdrawn"
            );
        }
        let made = result.ok().and_then(|it| it.allocation).map(|it| it.id);
        ids.extend(made.filter(|id| !ids.contains(id)));
    }

    fn come_to_rest(&mut self) {
        for _ in 0..100 {
            (0..self.calls.len()).rev().for_each(|which| self.attempt(which));
            self.outside.finish_all(&mut self.world.fleet);
        }
        let endless = Vec::from_iter(self.calls.iter().map(|call| &call.deferrals));
        assert!(endless.is_empty(), "some calls have no end: {endless:?}");
        self.outside.observe_all(&mut self.world.fleet);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn room_is_never_promised_twice_whatever_overtakes_what(steps in prop::collection::vec(orderly_step(), 1..150)) {
        let mut run = Run::new();
        for step in &steps {
            run.step(step);
            for cluster in CLUSTERS {
                let ([requested, held], fleet) = (run.world.recount(cluster), &run.world.fleet);
                let templates = &fleet.ledger.cluster(&name(cluster)).unwrap().settings.node_templates;
                let own = fleet.clusters[cluster].nodes.iter().filter(|node| node.labels.is_empty());
                let size = own.map(|node| node.allocatable.cpu.0 / 1000).sum::<i64>() + 8 * templates.len() as i64;
                prop_assert!(requested + held <= size, "{requested} + {held} of {size} on {cluster}");
            }
        }
        run.come_to_rest();
        for cluster in CLUSTERS {
            prop_assert_eq!(&run.world.fleet.cores(cluster)[..2], run.world.recount(cluster));
        }
    }

    #[test]
    fn every_call_ends_and_the_accounts_are_those_of_a_leader_that_settles_in_place(steps in prop::collection::vec(any_step(), 1..150)) {
        let mut run = Run::new();
        steps.iter().for_each(|step| run.step(step));
        run.come_to_rest();
        let World { mut fleet, ids, .. } = run.world;
        let accounts = |fleet: &Fleet| {
            let of = |id| {
                let Allocation { state, observed_replicas, hold, .. } = &*fleet.get(id);
                (*state, *observed_replicas, hold.is_some())
            };
            (CLUSTERS.map(|cluster| fleet.cores(cluster)), Vec::from_iter(ids.iter().copied().map(of)))
        };
        fleet.tick(5);
        run.outside.observe_all(&mut fleet);
        fleet.tick(5);
        let before = accounts(&fleet);
        fleet.restart_with(u64::MAX);
        fleet.observe_all();
        prop_assert_eq!(before, accounts(&fleet));
    }
}
