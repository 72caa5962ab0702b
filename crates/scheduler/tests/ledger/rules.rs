//! Anti-affinity, topology spread, daemons and the overhead of sidecars.

use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::demand::*;
use berth_model::*;
use berth_scheduler::Resize;

use crate::fleet::*;
use crate::shorthand::*;

const HOSTNAME: &str = "kubernetes.io/hostname";

/// One cluster, whose nodes have these cores and zones. An empty zone is none.
fn zoned(nodes: &[(i64, &str)]) -> Fleet {
    let mut fleet = Fleet::new(&[&nodes.iter().map(|(cores, _)| *cores).collect::<Vec<_>>()]);
    fleet.change("a", |a| {
        for (node, (_, zone)) in a.nodes.iter_mut().zip(nodes) {
            let all = [(HOSTNAME, node.name.as_str()), ("zone", zone)];
            node.labels = labels(&all[..if zone.is_empty() { 1 } else { 2 }]);
        }
    });
    fleet
}

/// The first component has the rules.
fn ruled(specs: Vec<ComponentSpec>, peers: PeerRules) -> Workload {
    let mut components = workload_of(specs).demand.components().to_vec();
    components[0].peers = peers;
    Workload::new(Demand::new(components).unwrap())
}

fn avoiding(key: &str, component: usize) -> PeerRules {
    let rule = Avoidance { topology_key: Some(key.into()), components: vec![component] };
    PeerRules { avoid: vec![rule], spread: Vec::new() }
}

fn over_zones(replicas: i32, min_domains: u32) -> Workload {
    let rule = Spread {
        topology_key: "zone".into(),
        max_skew: 1,
        min_domains,
        honors_affinity: true,
        honors_taints: false,
        components: vec![0],
    };
    ruled(vec![spec(replicas, 1)], PeerRules { avoid: Vec::new(), spread: vec![rule] })
}

fn daemon(cores: i64) -> ComponentSpec {
    ComponentSpec { name: "agent".into(), is_daemon: true, ..spec(1, cores) }
}

fn sidecar(cores: i64) -> Option<Resources> {
    Some(Resources::new(Millicores(cores * 1000), Bytes(0), 0))
}

#[test]
fn replicas_that_avoid_each_other_need_a_domain_each() {
    let mut fleet = zoned(&[(16, "x"), (2, "x"), (2, "y")]);
    let apart = |replicas, key| ruled(vec![spec(replicas, 1)], avoiding(key, 0));
    assert_eq!(
        objection(&fleet.dry_run(apart(4, HOSTNAME))),
        "no node fits replica 4 of 4 of app: 3 ruled out by an anti-affinity or a host port among its own pods"
    );
    assert_eq!([2, 3].map(|replicas| fleet.fits(apart(replicas, "zone"))), [true, false]);
    let id = fleet.allocate(apart(3, HOSTNAME));
    assert_eq!(fleet.assignments(id, 0), "n0:1 n1:1 n2:1");

    fleet.declare("a", vec![template("auto", 8, 5)]);
    assert_eq!(fleet.dry_run(apart(5, HOSTNAME)).scale_ups[0].nodes, 2);
}

#[test]
fn anti_affinity_binds_the_avoided_component_too() {
    let mut fleet = zoned(&[(16, ""), (2, "")]);
    let id = fleet.allocate(ruled(vec![spec(1, 1), spec(2, 1)], avoiding(HOSTNAME, 1)));
    assert_eq!([0, 1].map(|component| fleet.assignments(id, component)), ["n0:1", "n1:2"]);
}

#[test]
fn a_replica_that_loses_its_node_still_keeps_apart() {
    let mut fleet = zoned(&[(16, ""), (8, ""), (2, "")]);
    let id = fleet.allocate(ruled(vec![spec(2, 1)], avoiding(HOSTNAME, 0)));
    fleet.change("a", |a| a.nodes[1].cordoned = true);
    assert_eq!(fleet.assignments(id, 0), "n0:1 n2:1");
}

#[test]
fn the_surge_of_replicas_that_keep_apart_needs_a_node_of_its_own() {
    let mut fleet = zoned(&[(8, ""), (8, "")]);
    let apart = |cores, surge| {
        ruled(vec![ComponentSpec { surge, ..spec(2, cores) }], avoiding(HOSTNAME, 0))
    };
    let id = fleet.allocate(apart(1, None));
    (0..2).for_each(|node| fleet.start(id, 1, node));
    let outcomes = [None, Some(0)].map(|surge| {
        let resize = Resize { demand: apart(2, surge).demand, ..resize_to(Vec::new()) };
        fleet.redeploy(id, resize).outcome
    });
    assert_eq!((outcomes, fleet.cores("a")), ([Outcome::Refused, Outcome::Placed], [2, 2, 12]));
}

#[test]
fn a_resize_by_numbers_keeps_the_rules_that_manifests_gave() {
    let mut fleet = zoned(&[(8, ""), (8, "")]);
    let id = fleet.allocate(ruled(vec![spec(1, 1)], avoiding(HOSTNAME, 0)));
    let jobs = || ComponentSpec { name: "jobs".into(), ..spec(3, 1) };
    let outcomes = [3, 2]
        .map(|replicas| fleet.redeploy(id, resize_to(vec![jobs(), spec(replicas, 1)])).outcome);
    assert_eq!(outcomes, [Outcome::Refused, Outcome::Placed]);

    let demand = workload(3, 1).demand.components()[0].clone();
    let demand = Demand::new(vec![Component { template: Some(1), ..demand }]).unwrap();
    let from_manifests = Resize { demand, ..resize_to(Vec::new()) };
    assert_eq!(fleet.redeploy(id, from_manifests).refusal(), None);
}

#[test]
fn a_spread_is_bounded_by_its_smallest_zone_and_uses_no_node_outside_one() {
    let mut fleet = zoned(&[(16, "x"), (2, "y"), (64, "")]);
    assert_eq!(
        objection(&fleet.dry_run(over_zones(6, 1))),
        "no node fits replica 6 of 6 of app: 1 node short of cpu (1 needed, at most 0 free), \
         2 ruled out by its topology spread"
    );
    assert_eq!([2, 3].map(|replicas| fleet.fits(over_zones(replicas, 3))), [true, false]);
    let id = fleet.allocate(over_zones(5, 1));
    assert_eq!(fleet.assignments(id, 0), "n0:3 n1:2");
}

#[test]
fn a_daemon_needs_room_on_each_node_that_it_may_run_on() {
    let mut fleet = Fleet::new(&[&[8, 2, 1]]);
    assert_eq!(
        objection(&fleet.dry_run(workload_of(vec![daemon(2)]))),
        "agent runs on every node, and n2 is short of cpu (2 needed, 1 free)"
    );
    fleet.change("a", |a| a.nodes[2].taints.push(name("infra:NoSchedule")));
    let id = fleet.allocate(workload_of(vec![daemon(2)]));
    assert_eq!((fleet.free_by_node("a"), fleet.get(id).demand().replicas()), (vec![6, 0, 1], 2));
    (0..2).for_each(|node| fleet.start(id, 2, node));
    assert_eq!((fleet.cores("a"), &fleet.get(id).hold), ([4, 0, 7], &None));

    assert_eq!(fleet.redeploy(id, resize_to(vec![daemon(3)])).outcome, Outcome::Refused);
    assert_eq!(fleet.redeploy(id, resize_to(vec![daemon(1)])).refusal(), None);
    assert_eq!(fleet.cores("a"), [4, 0, 7]);
}

#[test]
fn a_daemon_brings_no_node_but_takes_room_on_those_that_come() {
    let mut fleet = Fleet::new(&[&[1]]);
    fleet.declare("a", vec![template("auto", 4, 3)]);
    assert_eq!(fleet.dry_run(workload_of(vec![daemon(1)])).scale_ups, []);
    assert!(!fleet.fits(workload_of(vec![daemon(1), spec(1, 4)])));
    let id = fleet.allocate(workload_of(vec![daemon(1), spec(1, 3)]));
    assert_eq!(fleet.assignments(id, 0), "auto+1:1 n0:1");
}

#[test]
fn a_requests_overhead_overrides_its_clusters() {
    let mut fleet = Fleet::new(&[&[16]]);
    fleet.update("a", ClusterPatch { pod_overhead: Some(sidecar(1)), ..Default::default() });
    assert!(!fleet.fits(workload(1, 16)));
    for (pod_overhead, held) in [(None, 6), (sidecar(3), 10), (sidecar(0), 4)] {
        let id = fleet.allocate(Workload { pod_overhead, ..workload(2, 2) });
        assert_eq!(fleet.cores("a")[1], held);
        fleet.ledger.release(id, fleet.now).unwrap();
    }
}

#[test]
fn a_rise_in_the_clusters_overhead_changes_no_hold_and_forbids_no_shrinking() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.update("a", ClusterPatch { pod_overhead: Some(sidecar(1)), ..Default::default() });
    let id = fleet.allocate(workload(2, 3));
    fleet.start(id, 4, 0);
    fleet.update("a", ClusterPatch { pod_overhead: Some(sidecar(3)), ..Default::default() });
    fleet.observe("a");
    assert_eq!(fleet.cores("a"), [4, 4, 0]);
    assert_eq!(fleet.resize(id, 2, 2).refusal(), None);
    assert!(fleet.cores("a")[2] >= 0, "it takes no room that is not there");
}
