//! How many more fit, what runs out, and what is left.

use berth_model::cluster::ClusterState;
use berth_model::decision::RejectionReason;
use berth_model::demand::{ComponentSpec, Taint};
use berth_model::pool::PoolSettings;
use berth_model::tenant::TenantPatch;

use super::*;
use crate::shorthand::*;
use crate::tenants::{acme, of_acme};

/// For each cluster: its copies, what runs out, and the free and unusable cores.
fn rows(estimate: &Estimate) -> Vec<String> {
    let row = |(cluster, it): (&ClusterName, &berth_scheduler::ClusterCapacity)| {
        let scarce = it.scarce_resource.as_deref().unwrap_or("-");
        format!("{cluster} {} {scarce} {}/{}", it.copies, it.unusable.cpu, it.free.cpu)
    };
    estimate.clusters.iter().map(row).collect()
}

#[test]
fn copies_are_counted_node_by_node_and_the_scraps_are_unusable() {
    let mut fleet = Fleet::new(&[&[5, 5, 5], &[8], &[2, 2]]);
    fleet.add_pod("b", pod(None, 1, Some(0)));
    fleet.commit();
    let estimate = fleet.estimate(named("shop", workload(1, 3)));
    assert_eq!((estimate.copies, estimate.is_lower_bound), (5, false));
    assert_eq!(rows(&estimate), ["a 3 cpu 6/6", "b 2 cpu 1/1", "c 0 cpu 0/4"]);
    // A node that could take half of a copy is not too full for its pod.
    assert_eq!(rows(&fleet.estimate(workload(2, 3)))[0], "a 1 cpu 4/9");
    assert!(!fleet.commit());
}

#[test]
fn what_runs_out_first_is_named() {
    let mut fleet = Fleet::new(&[&[8, 8]]);
    fleet.change("a", |it| {
        it.nodes[0].allocatable.set_named("nvidia.com/gpu", "3".parse().unwrap())
    });
    let scarce = |fleet: &Fleet, requests: &[(&str, &str)]| {
        let requests =
            requests.iter().map(|(name, it)| (name.to_string(), it.to_string())).collect();
        let estimate =
            fleet.estimate(workload_of(vec![ComponentSpec { requests, ..Default::default() }]));
        let own = estimate.clusters.into_values().next().unwrap();
        (own.copies, own.scarce_resource.unwrap(), own.unusable.get_named("nvidia.com/gpu"))
    };
    assert_eq!(scarce(&fleet, &[("memory", "20Gi")]), (2, "memory".into(), 3));
    assert_eq!(scarce(&fleet, &[("nvidia.com/gpu", "2")]), (1, "nvidia.com/gpu".into(), 1));
    assert_eq!(scarce(&fleet, &[("cpu", "1m"), ("memory", "1Mi")]), (220, "pods".into(), 3));
    assert_eq!(rows(&fleet.estimate(daemon(3))), ["a 2 cpu 0/4"]);
    fleet.limit_storage("a", 5);
    assert_eq!(scarce(&fleet, &[("cpu", "1")]), (2, "storage".into(), 0));
}

#[test]
fn nodes_that_have_no_gpu_are_not_fragmented_by_an_application_that_needs_one() {
    let mut fleet = Fleet::new(&[&[8, 8]]);
    fleet.change("a", |it| {
        it.nodes[0].allocatable.set_named("nvidia.com/gpu", "3".parse().unwrap())
    });
    let mut train = spec(1, 1);
    train.requests.insert("nvidia.com/gpu".into(), "2".into());
    assert_eq!(rows(&fleet.estimate(workload_of(vec![train]))), ["a 1 nvidia.com/gpu 7/15"]);
}

#[test]
fn what_a_threshold_or_a_taint_keeps_free_is_not_fragmentation() {
    let mut fleet = Fleet::new(&[&[10], &[4, 4]]);
    fleet.change("b", |it| it.nodes[1].taints.push(name::<Taint>("gpu:NoSchedule")));
    let settings = PoolSettings { admission_threshold: Some(name("0.6")), ..Default::default() };
    fleet.add_pool("p", &["a", "b"], settings);
    let estimate = fleet.estimate(Workload { pool: Some(name("p")), ..workload(1, 3) });
    assert_eq!(rows(&estimate), ["a 2 cpu 0/4", "b 1 cpu 1/5"]);
}

#[test]
fn a_quota_ends_the_count_while_clusters_have_room() {
    let mut fleet = Fleet::new(&[&[8], &[1]]);
    fleet.limit(&[("cpu", "5")]);
    let estimate = fleet.estimate(of_acme(workload(1, 2)));
    assert_eq!(rows(&estimate), ["a 2 - 0/4", "b 0 cpu 0/1"]);
    assert!(estimate.over_quota.unwrap().contains("cpu (2 more needed, 4 of 5 used)"));
    assert_eq!(estimate.clusters[&name::<ClusterName>("a")].limit, None);
}

#[test]
fn only_the_clusters_that_it_may_use_are_listed_and_a_closed_one_says_why() {
    let mut fleet = Fleet::new(&[&[4], &[4], &[4]]);
    fleet.add_pool("own", &["a", "b"], PoolSettings::default());
    let patch = TenantPatch { pools: Some([name("own")].into()), ..Default::default() };
    fleet.ledger.update_tenant(&acme(), "", patch).unwrap();
    fleet.set_state("b", ClusterState::Maintenance);
    let estimate = fleet.estimate(of_acme(workload(1, 2)));
    assert_eq!(rows(&estimate), ["a 2 cpu 0/0", "b 0 - 0/0"]);
    let limit = estimate.clusters[&name::<ClusterName>("b")].limit.as_ref().unwrap();
    assert_eq!(limit.reason, RejectionReason::NotActive);
}

#[test]
fn nodes_that_an_autoscaler_would_add_count_and_are_shown() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.declare("a", vec![template("big", 7, 2), template("tiny", 1, 5)]);
    let estimate = fleet.estimate(workload(1, 3));
    assert_eq!(rows(&estimate), ["a 5 cpu 3/3"]);
    assert_eq!(
        (estimate.clusters[&name::<ClusterName>("a")].new_nodes, estimate.warnings),
        (2, Vec::new())
    );
}

#[test]
fn a_count_that_is_cut_short_says_so_and_is_never_too_high() {
    let fleet = Fleet::new(&[&[20, 20], &[20]]);
    let mut counts = Vec::new();
    for allowance in (0..250_000).step_by(5000) {
        let estimate =
            fleet.ledger.snapshot().estimate(workload(1, 1).into(), false, allowance, fleet.now);
        let Estimate { copies, is_lower_bound, .. } = estimate.unwrap();
        assert!(copies == 60 || (is_lower_bound && copies < 60), "{allowance}: {copies}");
        counts.push((copies, is_lower_bound));
    }
    assert_eq!((counts[0], counts[49]), ((0, true), (60, false)));
}
