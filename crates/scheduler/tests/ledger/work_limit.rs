//! Requests that would take too long to check.

use berth_model::allocation::Workload;
use berth_model::demand::{Component, Demand, NodeTerm};
use berth_model::*;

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
fn a_request_past_the_limit_is_refused_with_the_limit_and_the_cluster_and_changes_nothing() {
    let mut fleet = fleet();
    let id = fleet.allocate(on("b", workload(1, 1)));
    fleet.commit();
    let (Fleet { ledger, now, .. }, request) = (&mut fleet, || on("b", choosy(3)).into());
    let resize = berth_scheduler::Resize { demand: choosy(3).demand, ..resize_to(Vec::new()) };
    for error in [
        ledger.dry_run(request(), *now).unwrap_err(),
        ledger.allocate(request(), *now).unwrap_err(),
        ledger.resize(id, resize, false, *now).unwrap_err(),
    ] {
        assert_eq!(error.reason, Reason::WorkLimitExceeded);
        assert!(error.message.contains("work limit of 200 million steps, on cluster b"), "{error}");
    }
    assert!(!fleet.commit());
    assert!(fleet.fits(on("a", choosy(3))));
}

#[test]
fn a_rehearsal_that_passes_the_limit_is_not_repeated() {
    let mut fleet = fleet();
    let (_outside, mut call) = (Outside::of(&mut fleet), Call::allocate(on("b", choosy(3))));
    assert_eq!(call.attempt(&mut fleet), None);
    assert_eq!(call.attempt(&mut fleet).unwrap().unwrap_err().reason, Reason::WorkLimitExceeded);
}
