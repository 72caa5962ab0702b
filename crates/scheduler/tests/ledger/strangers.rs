//! No pod and no passing fault of a node takes away room that is held.

use berth_model::allocation::COMPONENT_LABEL;
use berth_model::demand::*;
use berth_model::observation::*;
use berth_model::*;
use berth_scheduler::Resize;

use crate::fleet::*;
use crate::shorthand::*;

fn web(replicas: u32, cores: i64) -> Component {
    declared("web", Runs::Always, replicas, cores)
}

#[test]
fn only_a_pod_that_is_recognisably_the_replica_gives_back_more_than_it_takes() {
    let hinted = labels(&[(COMPONENT_LABEL, "web")]);
    let bare = |pod: PodGroup| PodGroup { controller: "".into(), ..pod };
    let of = |controller: &str, pod: PodGroup| PodGroup { controller: controller.into(), ..pod };
    for (what, pod, held) in [
        ("a small pod with other labels", pod_of("debug", 1, 0), 3),
        ("a pod of the same size with other labels", pod_of("debug", 3, 0), 3),
        ("one that waits for the scheduler", pod(None, 1, None), 3),
        (
            "a Job's with the same labels",
            PodGroup { is_job: true, ..of("migrate", pod_of("web", 3, 0)) },
            3,
        ),
        ("another controller's with the same labels", of("worker", pod_of("web", 1, 0)), 2),
        ("its controller's, made smaller", pod_of("web", 1, 0), 0),
        ("a bare one with its labels", bare(pod_of("web", 1, 0)), 0),
        ("a chart's test pod, which requests nothing", bare(pod_of("web", 0, 0)), 3),
        ("one that names it", PodGroup { labels: hinted.clone(), ..pod_of("other", 1, 0) }, 0),
    ] {
        let mut fleet = Fleet::new(&[&[8]]);
        fleet.allocate(manifests(vec![web(1, 3)]));
        fleet.arrive(pod);
        assert_eq!(fleet.cores("a")[1], held, "{what}");
    }
}

#[test]
fn a_smaller_pod_stands_for_part_of_a_plain_component_while_it_runs_on_the_same_node() {
    let mut fleet = Fleet::new(&[&[4, 2]]);
    let id = fleet.allocate(workload(1, 3));
    fleet.start(id, 1, 0);
    fleet.start(id, 1, 1);
    assert_eq!(fleet.free_by_node("a"), [1, 1]);
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.free_by_node("a"), [1, 1]);
    fleet.start(id, 3, 0);
    assert_eq!((fleet.cores("a"), &fleet.get(id).hold), ([4, 0, 2], &None));
}

#[test]
fn a_pod_needs_no_request_that_was_only_a_default() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(workload(1, 3));
    let requests = Resources::new(Millicores(3000), Bytes(0), 1);
    fleet.arrive(PodGroup { requests, ..pod(Some(id), 3, Some(0)) });
    assert_eq!(fleet.get(id).hold, None);
}

#[test]
fn a_stray_pod_is_not_taken_for_a_rollouts_surge_or_for_one_that_makes_way() {
    for is_from_manifests in [true, false] {
        let mut fleet = Fleet::new(&[&[16]]);
        let plain = in_namespace("", workload(2, 3));
        let workload = if is_from_manifests { manifests(vec![web(2, 3)]) } else { plain };
        let (demand, id) = (workload.demand.clone(), fleet.allocate(workload));
        fleet.arrive(pod(None, 1, Some(0)));
        (0..2).for_each(|_| fleet.arrive(pod_of("web", 3, 0)));
        fleet.redeploy(id, Resize { demand, restarts_all: true, ..resize_to(Vec::new()) });
        assert_eq!(fleet.cores("a")[1], if is_from_manifests { 3 } else { 2 });
    }
}

#[test]
fn allocations_that_share_a_namespace_each_get_the_pods_with_their_labels() {
    let mut fleet = Fleet::new(&[&[16]]);
    let ids =
        ["web", "api"].map(|it| fleet.allocate(manifests(vec![declared(it, Runs::Always, 1, 2)])));
    (0..2).for_each(|_| fleet.arrive(pod_of("api", 2, 0)));
    assert_eq!(ids.map(|id| fleet.get(id).observed_replicas), [0, 2]);
    assert_eq!(fleet.cores("a"), [4, 2, 10]);
}

#[test]
fn a_daemons_replica_outlasts_whatever_closes_its_node_for_a_while() {
    let flaps: [fn(&mut Observation); 4] = [
        |a| a.nodes[1].ready = false,
        |a| a.nodes[1].cordoned = true,
        |a| a.nodes[1].taints.push(name("node.kubernetes.io/disk-pressure:NoSchedule")),
        |a| drop(a.nodes.remove(1)),
    ];
    for flap in flaps {
        let mut fleet = Fleet::new(&[&[4, 4]]);
        fleet.allocate(daemon(3));
        fleet.change("a", flap);
        fleet.restart();
        fleet.change("a", |a| a.nodes = nodes(&[4, 4]));
        assert_eq!(fleet.free_by_node("a"), [1, 1]);
    }
}

#[test]
fn a_daemons_replica_on_a_closed_node_takes_nothing_from_the_others() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    fleet.allocate(daemon(3));
    fleet.change("a", |a| a.nodes[1].cordoned = true);
    assert_eq!(fleet.cores("a"), [0, 3, 1]);
}

#[test]
fn a_daemons_pod_replaces_only_the_replica_of_its_own_node() {
    let mut fleet = Fleet::new(&[&[4, 4, 4]]);
    fleet.change("a", |a| a.nodes[2].cordoned = true);
    let id = fleet.allocate(daemon(3));
    fleet.start(id, 3, 2);
    let pin = NodeTerm {
        names: vec![Requirement {
            key: "name".into(),
            operator: Operator::In,
            values: vec!["n1".into()],
        }],
        ..Default::default()
    };
    let rules = NodeRules { affinity: vec![pin], ..Default::default() };
    fleet.arrive(PodGroup { rules, ..pod(Some(id), 3, None) });
    fleet.change("a", |a| a.nodes[2].cordoned = false);
    assert_eq!((fleet.cores("a"), fleet.free_by_node("a")), ([6, 3, 3], vec![1, 1, 1]));
}
