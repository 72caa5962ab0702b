//! An observation's changes turn the one before it into exactly that observation.
#![cfg(test)]

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::objects::{ClusterObjects, StorageClass};
use berth_model::observation::*;
use berth_model::*;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn node(number: u8, ready: bool) -> Node {
    let (name, size) = (NodeName::trusted(format!("n{number:03}")), Resources::default());
    let (labels, taints) = Default::default();
    Node { name, labels, taints, ready, cordoned: false, capacity: size.clone(), allocatable: size }
}

fn group(kind: u8, nodes: impl IntoIterator<Item = Option<usize>>) -> PodGroup {
    let pod =
        |node| Pod { create_time: Timestamp(0), node, terminating: false, phase: Phase::Ready };
    PodGroup {
        namespace: Namespace::trusted("default"),
        labels: Labels::default(),
        requests: Resources::new(Millicores(kind.into()), Bytes(0), 1),
        rules: Default::default(),
        traits: None,
        controller: "".into(),
        is_daemon: false,
        is_job: false,
        pods: nodes.into_iter().map(pod).collect(),
    }
}

/// Of so few kinds of part that two of them have many in common.
fn observation() -> impl Strategy<Value = Observation> {
    let nodes = btree_map(0_u8..6, prop::bool::weighted(0.9), 0..6);
    let groups = vec((0_u8..3, vec(0_u8..7, 1..3)), 0..8);
    let classes = prop::option::weighted(0.8, btree_map("[ab]", any::<bool>(), 0..3));
    (nodes, groups, vec(0_u32..3, 0..3), classes).prop_map(|(nodes, groups, jobs, classes)| {
        let places: BTreeMap<_, _> = nodes.keys().zip(0..).collect();
        let job = |wanted| Job {
            template: group(0, []),
            create_time: Timestamp(0),
            parallelism: 1,
            wanted,
            is_finished: false,
            is_periodic: false,
        };
        let mut objects = ClusterObjects::unread(&"forbidden".into());
        if let Some(classes) = &classes {
            objects.storage_classes = Default::default();
            for (name, can_grow) in classes {
                let mut class = StorageClass::default();
                class.allow_volume_expansion = *can_grow;
                objects.storage_classes.set(name.clone(), Some(class));
            }
        }
        let group =
            |(kind, on): (u8, Vec<u8>)| group(kind, on.iter().map(|it| places.get(it).copied()));
        Observation {
            nodes: nodes.iter().map(|(number, ready)| node(*number, *ready)).collect(),
            pod_groups: groups.into_iter().map(group).collect(),
            jobs: jobs.into_iter().map(job).collect(),
            jobs_unread: classes.is_none().then(|| "forbidden".into()),
            objects: Arc::new(objects),
            lacks_traits: false,
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_observation_of_a_series_is_rebuilt_from_changes_alone(series in vec(observation(), 2..6)) {
        let (mut outline, mut rebuilt) = (Outline::of(&series[0]), series[0].clone());
        for next in &series[1..] {
            let changes;
            (changes, outline) = outline.changes_to(next);
            rebuilt = rebuilt.changed(&changes).unwrap();
            prop_assert_eq!(&rebuilt, next);
        }
    }
}

#[test]
fn a_new_node_is_all_that_is_sent_though_it_changes_the_number_of_every_other() {
    let cluster = |first: u8| Observation {
        nodes: (first..100).map(|number| node(number, true)).collect(),
        pod_groups: (1..100).map(|number| group(number, [Some((number - first).into())])).collect(),
        ..Default::default()
    };
    let (changes, _) = Outline::of(&cluster(1)).changes_to(&cluster(0));
    let (nodes, pod_groups) =
        (vec![Edit::Add(node(0, true).into()), Edit::Keep(0..99)], vec![Edit::Keep(0..99)]);
    assert_eq!(changes, ObservationChanges { nodes, pod_groups, ..Default::default() });
}
