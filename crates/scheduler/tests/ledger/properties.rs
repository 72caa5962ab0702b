//! The ledger's invariants, over seeded runs of random events.

use berth_model::pool::Strategy as Placing;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::fleet::*;
use crate::world::{CLUSTERS, Event, World};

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
        1 => any::<Index>().prop_map(Event::Pause),
        1 => any::<Index>().prop_map(Event::Resume),
        1 => any::<Index>().prop_map(Event::Move),
        1 => select(&CLUSTERS[..]).prop_map(Event::Drain),
        1 => select(&CLUSTERS[..]).prop_map(Event::Autoscale),
        1 => select(&CLUSTERS[..]).prop_map(Event::AddNode),
    ]
}

/// The same, with resizes and the rollouts that follow them.
fn rolling_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        6 => orderly_event(),
        2 => (any::<Index>(), 0..5, 1_i64..5).prop_map(|(which, replicas, cores)| Event::Resize(which, replicas, cores)),
        3 => any::<(Index, Index)>().prop_map(|(which, node)| Event::StartPod(which, node)),
        1 => any::<Index>().prop_map(Event::RetirePod),
    ]
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        24 => rolling_event(),
        1 => select(&CLUSTERS[..]).prop_map(Event::Adopt),
        2 => (select(&CLUSTERS[..]), 1_i64..4, any::<Option<Index>>()).prop_map(|(c, cores, node)| Event::ForeignPod(c, cores, node)),
        1 => (select(&CLUSTERS[..]), any::<Index>()).prop_map(|(cluster, node)| Event::ToggleCordon(cluster, node)),
        1 => (0..CLUSTERS.len()).prop_map(Event::Replace),
    ]
}

pub fn tenant_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        30 => any_event(),
        1 => (0_i64..30).prop_map(Event::Limit),
        1 => Just(Event::SuspendTenant),
        4 => select(&CLUSTERS[..]).prop_map(Event::ResumeTenant),
    ]
}

proptest! {
    #![proptest_config(seeded(200, 2))]

    #[test]
    fn room_is_counted_exactly_once_and_never_promised_twice(events in prop::collection::vec(orderly_event(), 1..80)) {
        let mut world = World::new();
        for event in &events {
            world.step(event);
            if let Event::Observe(cluster) = event {
                let ([requested, held], size) = (world.recount(cluster), world.fleet.total(cluster).allocatable.cpu.0 / 1000);
                prop_assert_eq!(world.fleet.cores(cluster), [requested, held, size - requested - held]);
                prop_assert!(requested + held <= size);
            }
        }
    }

    #[test]
    fn a_rollout_has_the_room_that_it_needs_and_none_of_anothers(events in prop::collection::vec(rolling_event(), 1..120)) {
        let mut world = World::new();
        for event in &events {
            world.step(event);
            if let Event::Observe(cluster) = event {
                let [requested, held, free] = world.fleet.cores(cluster);
                prop_assert_eq!(requested, world.recount(cluster)[0]);
                prop_assert!(held >= world.growth_to_come(cluster));
                prop_assert!(free >= 0);
            }
        }
    }

    #[test]
    fn a_tenants_demand_never_grows_past_its_quota_and_is_all_its_use_once_its_pods_are_gone(events in prop::collection::vec(tenant_event(), 1..100)) {
        let (mut world, mut limit, mut before) = (World::new(), 0, 0);
        for event in [Event::Limit(12)].iter().chain(&events) {
            world.step(event);
            if let Event::Limit(cores) = event {
                limit = *cores;
            }
            let (cores, used) = (world.tenants_cores(), world.fleet.used("cpu").parse().unwrap());
            prop_assert!(cores <= used && cores <= limit.max(before));
            before = used;
        }
        CLUSTERS.iter().for_each(|cluster| world.fleet.change(cluster, |it| it.pod_groups.clear()));
        prop_assert_eq!(world.fleet.used("cpu"), world.tenants_cores().to_string());
    }

    #[test]
    fn a_leader_loaded_from_the_records_has_the_same_accounts(events in prop::collection::vec(any_event(), 1..80)) {
        let [mut world, mut twin] = [World::new(), World::new()];
        events.iter().for_each(|event| world.step(event));
        events.iter().for_each(|event| twin.step(event));
        let (mut sitting, mut loaded) = (twin.fleet, world.fleet);
        sitting.tick(5);
        loaded.tick(5);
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
