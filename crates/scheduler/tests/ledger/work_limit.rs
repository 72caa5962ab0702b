//! Requests that would take too long to check.

use berth_model::allocation::Workload;
use berth_model::cluster::ClusterPatch;
use berth_model::decision::RejectionReason;
use berth_model::demand::{Component, ComponentSpec, Demand, NodeTerm};
use berth_model::*;
use berth_scheduler::Resize;

use crate::fleet::*;
use crate::outside::{Call, Outside};
use crate::shorthand::*;

/// Each of its components has to compare each node with 20,000 values.
fn choosy(components: usize) -> Workload {
    let values: Vec<_> = (0..20_000).map(|number| number.to_string()).collect();
    let component = |number: usize| {
        let mut component =
            Component::new(name(&format!("c{number}")), 1, pod(None, 1, None).requests);
        let rule = Requirement {
            key: format!("k{number}"),
            operator: Operator::NotIn,
            values: values.clone(),
        };
        component.rules.affinity.push(NodeTerm { labels: vec![rule], names: Vec::new() });
        component
    };
    Workload::new(Demand::new((0..components).map(component).collect()).unwrap())
}

fn fleet() -> Fleet {
    let mut fleet = Fleet::new(&[&[64], &[64; 5000]]);
    fleet.change("b", |b| b.nodes.sort_by_key(|node| node.name.clone()));
    fleet
}

#[test]
fn a_request_past_the_limit_is_refused_with_the_limit_and_the_cluster() {
    let mut fleet = fleet();
    let id = fleet.allocate(on("b", workload(1, 1)));
    let resize = Resize { demand: choosy(3).demand, ..resize_to(Vec::new()) };
    let request = || on("b", choosy(3));
    for decision in [fleet.dry_run(request()), fleet.decide(request()), fleet.redeploy(id, resize)]
    {
        let Error { reason, message, .. } = decision.refusal().unwrap();
        assert_eq!(reason, Reason::WorkLimitExceeded);
        assert!(message.contains(": b: ") && message.contains("200 million steps"), "{message}");
    }
    assert_eq!(fleet.cores("b")[1], 1);
}

#[test]
fn a_cluster_past_the_limit_is_passed_over_in_place_and_after_one_rehearsal() {
    let mut fleet = fleet();
    fleet.update("b", ClusterPatch { weight: 100.try_into().ok(), ..Default::default() });
    let in_place = fleet.decide(choosy(3));
    let (_outside, mut call) = (Outside::of(&mut fleet), Call::allocate(choosy(3)));
    assert_eq!(call.attempt(&mut fleet), None);
    for decision in [in_place, call.attempt(&mut fleet).unwrap().unwrap().decision] {
        let outcome = (decision.cluster(), decision.rejections[0].reason);
        assert_eq!(outcome, (Some(&name("a")), RejectionReason::WorkLimit));
    }
}

#[test]
fn an_allocation_whose_cluster_has_grown_past_the_limit_can_still_shrink() {
    let mut fleet = Fleet::new(&[&[64]]);
    let id = fleet.allocate(choosy(3));
    fleet.declare("a", vec![template("auto", 64, 5000)]);
    let resize = Resize { demand: choosy(2).demand, ..resize_to(Vec::new()) };
    assert_eq!((fleet.redeploy(id, resize).refusal(), fleet.cores("a")[1]), (None, 2));
}

#[test]
fn the_most_components_and_replicas_are_within_the_limit_on_many_nodes_or_on_just_enough() {
    for (nodes, replicas) in [(5000, 1), (5000, 50), (700, 50), (150, 1)] {
        let mut fleet = Fleet::new(&[&[]]);
        fleet.declare("a", vec![template("auto", 16, nodes)]);
        let part = |number| ComponentSpec { name: format!("c{number}"), ..spec(replicas, 1) };
        let decision = fleet.dry_run(workload_of((0..200).map(part).collect()));
        assert_eq!(decision.refusal(), None, "{replicas} each on {nodes}");
    }
}
