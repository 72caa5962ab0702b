//! Pods that take more or less than was declared.

use berth_model::allocation::*;
use berth_model::demand::*;
use berth_model::*;

use crate::fleet::*;
use crate::shorthand::*;
use crate::tenants::of_acme;

/// Two replicas of one core, with a surge of one, and a quota of four cores.
fn running(clusters: &[&[i64]]) -> (Fleet, AllocationId) {
    let mut fleet = Fleet::new(clusters);
    fleet.limit(&[("cpu", "4")]);
    let id = fleet.allocate(on("a", of_acme(manifests(vec![declared("web", Runs::Always, 2, 1)]))));
    scale(&mut fleet, 2);
    (fleet, id)
}

fn scale(fleet: &mut Fleet, pods: usize) {
    let pod = born(fleet.now, pod_of("web", 1, 0));
    fleet.change("a", |a| a.pod_groups.resize(pods, pod));
}

fn charged_and_drifted(fleet: &Fleet, id: AllocationId) -> (i64, bool) {
    (fleet.used("cpu").parse().unwrap(), fleet.get(id).observed.is_drifted)
}

fn outlast_grace(fleet: &mut Fleet) {
    fleet.wait(GRACE.as_secs() + 1);
    fleet.heartbeat("a");
}

fn shape(demand: &Demand) -> Vec<(&str, u32, i64)> {
    demand
        .components()
        .iter()
        .map(|it| (it.name.as_str(), it.replicas, it.requests.cpu.0 / 1000))
        .collect()
}

#[test]
fn past_the_surge_all_is_charged_at_once_and_only_growth_is_refused() {
    let (mut fleet, id) = running(&[&[64]]);
    scale(&mut fleet, 3);
    assert_eq!(charged_and_drifted(&fleet, id), (2, false));
    scale(&mut fleet, 20);
    fleet.restart();
    assert_eq!(charged_and_drifted(&fleet, id), (20, true));
    fleet.observe("a");
    assert_eq!(
        fleet.decide(of_acme(workload(1, 1))).refusal().unwrap().reason,
        Reason::QuotaExceeded
    );
    assert_eq!(fleet.resize(id, 21, 1).refusal().unwrap().reason, Reason::QuotaExceeded);
    assert_eq!(fleet.resize(id, 1, 1).refusal(), None);
    scale(&mut fleet, 1);
    assert_eq!(charged_and_drifted(&fleet, id), (1, false));
}

#[test]
fn a_smaller_difference_is_drift_only_once_it_has_lasted() {
    for pods in [1, 3] {
        let (mut fleet, id) = running(&[&[64]]);
        scale(&mut fleet, pods);
        fleet.wait(GRACE.as_secs() - 1);
        fleet.heartbeat("a");
        assert_eq!(charged_and_drifted(&fleet, id), (2, false));
        outlast_grace(&mut fleet);
        assert_eq!(charged_and_drifted(&fleet, id), (2, true));
    }
}

#[test]
fn pods_that_have_yet_to_follow_a_shrink_are_charged_and_have_not_drifted() {
    let mut fleet = Fleet::new(&[&[64]]);
    let id = fleet.allocate(of_acme(workload(8, 1)));
    (0..8).for_each(|_| fleet.start(id, 1, 0));
    fleet.resize(id, 2, 1);
    assert_eq!(charged_and_drifted(&fleet, id), (8, false));
    outlast_grace(&mut fleet);
    assert_eq!(charged_and_drifted(&fleet, id), (8, true));
}

#[test]
fn terminating_pods_and_a_declared_overhead_are_no_drift() {
    let mut fleet = Fleet::new(&[&[64]]);
    let pod_overhead = Some(Resources::new(Millicores(2000), Bytes(0), 0));
    let id = fleet.allocate(Workload { pod_overhead, ..of_acme(workload(1, 1)) });
    (0..4).for_each(|_| fleet.start(id, 3, 0));
    fleet
        .change("a", |a| a.pod_groups[1..].iter_mut().for_each(|it| it.pods[0].terminating = true));
    outlast_grace(&mut fleet);
    assert_eq!(charged_and_drifted(&fleet, id), (1, false));
}

#[test]
fn pods_that_run_on_through_a_pause_are_charged_after_the_grace_period() {
    let (mut fleet, id) = running(&[&[64]]);
    fleet.ledger.pause(id, fleet.now).unwrap();
    fleet.heartbeat("a");
    assert_eq!(charged_and_drifted(&fleet, id), (0, false));
    outlast_grace(&mut fleet);
    assert_eq!(charged_and_drifted(&fleet, id), (2, true));
}

#[test]
fn a_resize_to_the_observed_size_declares_what_runs_whatever_the_quota() {
    let (mut fleet, id) = running(&[&[24]]);
    scale(&mut fleet, 20);
    fleet.arrive(pod_of("cache", 4, 0));
    let resized =
        fleet.ledger.resize_to_observed(id, false, fleet.now).unwrap().allocation.unwrap();
    assert_eq!(shape(&resized.workload.demand), [("web", 20, 1), ("cache", 1, 4)]);
    assert_eq!((charged_and_drifted(&fleet, id), &resized.hold), ((24, false), &None));
    fleet.remove_pod("a", 19);
    assert_eq!(fleet.cores("a"), [23, 1, 0]);

    fleet.change("a", |a| a.pod_groups.clear());
    let refusal = fleet.ledger.resize_to_observed(id, false, fleet.now).unwrap_err();
    assert_eq!(refusal.reason, Reason::NoPods);
}

#[test]
fn a_drain_holds_the_larger_size_even_of_a_cluster_that_has_died() {
    let mut fleet = Fleet::new(&[&[64]]);
    fleet.limit(&[("cpu", "4")]);
    fleet.allocate(of_acme(manifests(vec![declared("web", Runs::Always, 2, 1)])));
    scale(&mut fleet, 20);
    fleet.register("b", &[8]);
    fleet.register("c", &[32]);
    fleet.restart();
    ["b", "c"].into_iter().for_each(|cluster| fleet.observe(cluster));
    let moved = fleet.ledger.drain_cluster(&name("a"), ttl(60), fleet.now).unwrap().remove(0);
    assert_eq!((fleet.cores("c")[1], fleet.used("cpu")), (20, "20".into()));
    assert!(texts(&moved.warnings)[0].starts_with("its pods request more than was declared"));
}

#[test]
fn a_drain_holds_no_less_than_was_declared() {
    let mut fleet = Fleet::new(&[&[64]]);
    fleet.allocate(manifests(vec![declared("web", Runs::Always, 2, 1)]));
    scale(&mut fleet, 1);
    (0..2).for_each(|_| outlast_grace(&mut fleet));
    fleet.register("b", &[8]);
    fleet.ledger.drain_cluster(&name("a"), ttl(60), fleet.now).unwrap();
    assert_eq!(fleet.cores("b")[1], 2);
}
