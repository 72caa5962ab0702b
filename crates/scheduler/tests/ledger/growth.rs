//! Clusters whose autoscaler can add nodes.

use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::demand::*;
use berth_model::observation::*;

use crate::fleet::*;
use crate::shorthand::*;

fn scale_ups(decision: &Decision) -> Vec<(&str, u32)> {
    decision.scale_ups.iter().map(|up| (up.template.as_str(), up.nodes)).collect()
}

/// Existing nodes, nodes to come, and how many of those are needed.
fn growth(fleet: &Fleet) -> [u32; 3] {
    let growth = fleet.ledger.cluster_usage(&name("a"), fleet.now).unwrap().growth.remove(0);
    [growth.existing, growth.to_come, growth.expected]
}

#[test]
fn a_kind_at_zero_nodes_takes_the_pods_that_tolerate_it_and_no_others() {
    let mut fleet = Fleet::new(&[&[]]);
    let mut gpu = NodeTemplate { taints: vec![name("gpu:NoSchedule")], ..template("gpu", 8, 2) };
    gpu.allocatable.set_extended(&name("nvidia.com/gpu"), 1);
    fleet.declare("a", vec![gpu]);
    assert_eq!(
        objection(&fleet.dry_run(workload(1, 1))),
        "no node fits app: 2 tainted with gpu, counting 2 still to come"
    );

    let mut training = spec(2, 1);
    training.requests.insert("nvidia.com/gpu".into(), "1".into());
    training.rules.tolerations.push(Toleration::parse("gpu", "Exists", "", "").unwrap());
    training.rules.node_selector = labels(&[("kind", "gpu")]);
    let decision = fleet.decide(workload_of(vec![training]));
    assert_eq!((scale_ups(&decision), growth(&fleet)), (vec![("gpu", 2)], [0, 2, 2]));
    assert!(decision.warnings[0].to_string().starts_with("a scale-up is expected"));
}

#[test]
fn a_full_cluster_is_under_its_threshold_while_it_can_grow() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.add_pod("a", pod(None, 4, Some(0)));
    assert_eq!(fleet.dry_run(workload(1, 1)).rejections[0].reason, RejectionReason::OverThreshold);
    fleet.declare("a", vec![template("auto", 4, 3)]);
    let decision = fleet.dry_run(workload(3, 2));
    assert_eq!(decision.candidates[0].utilisation.cpu, 0.25);
    assert_eq!(scale_ups(&decision), [("auto", 2)], "a new node is filled before the next");
}

#[test]
fn a_new_node_has_its_size_less_the_daemons_seen_on_its_kind() {
    let mut fleet = Fleet::new(&[&[4]]);
    let auto = template("auto", 8, 2);
    let daemon = |cores, node| PodGroup { is_daemon: true, ..pod(None, cores, Some(node)) };
    fleet.change("a", |a| {
        add_node(a, &auto);
        a.pod_groups.extend([daemon(4, 0), daemon(1, 1), daemon(1, 1), pod(None, 6, Some(1))]);
    });
    fleet.declare("a", vec![auto]);
    assert_eq!(growth(&fleet), [1, 1, 0]);
    assert_eq!([6, 7].map(|cores| fleet.fits(workload(1, cores))), [true, false]);
}

#[test]
fn a_cluster_with_room_now_ranks_before_one_that_must_grow() {
    let mut fleet = Fleet::new(&[&[1], &[2]]);
    fleet.declare("a", vec![template("auto", 16, 10)]);
    let weight = Some(100.try_into().unwrap());
    fleet.update("a", ClusterPatch { weight, ..Default::default() });
    let ranking = fleet.dry_run(workload(1, 2)).candidates;
    let ranking: Vec<_> = ranking.iter().map(|c| (c.cluster.as_str(), c.needs_scale_up)).collect();
    assert_eq!(ranking, [("b", false), ("a", true)]);
    assert_eq!(fleet.turns(&workload(1, 2), 3), "baa");
    assert_eq!(scale_ups(&fleet.decide(workload(1, 1))), [], "an existing node comes first");
}

#[test]
fn holds_never_pass_the_maximum_as_nodes_arrive_or_the_leader_changes() {
    let mut fleet = Fleet::new(&[&[]]);
    let auto = template("auto", 4, 3);
    fleet.declare("a", vec![auto.clone()]);
    let ids = [(); 3].map(|()| fleet.allocate(workload(1, 3)));
    for (node, id) in ids.into_iter().enumerate() {
        fleet.restart();
        fleet.observe("a");
        assert!(!fleet.fits(workload(1, 2)));
        fleet.change("a", |a| add_node(a, &auto));
        assert_eq!(
            (fleet.free_by_node("a"), fleet.assignments(id, 0)),
            (vec![1; 3], format!("n{node}:1"))
        );
        fleet.start(id, 3, node);
    }
    assert_eq!((growth(&fleet), fleet.cores("a")), ([3, 0, 0], [9, 0, 3]));
}

#[test]
fn a_node_that_arrives_takes_what_was_held_in_its_place() {
    let mut fleet = Fleet::new(&[&[]]);
    let auto = template("auto", 8, 2);
    fleet.declare("a", vec![auto.clone()]);
    for cores in [5, 6, 3, 2] {
        fleet.allocate(workload(1, cores));
    }
    fleet.change("a", |a| add_node(a, &auto));
    assert_eq!(fleet.free_by_node("a"), [0, 0]);
}

#[test]
fn a_node_that_is_still_starting_counts_against_the_maximum() {
    let mut fleet = Fleet::new(&[&[1, 1, 1, 1]]);
    let auto = template("auto", 4, 1);
    fleet.declare("a", vec![auto.clone()]);
    let id = fleet.allocate(workload(1, 4));
    fleet.change("a", |a| {
        add_node(a, &auto);
        a.nodes[4].ready = false;
    });
    assert_eq!((growth(&fleet), fleet.cores("a")[1]), ([1, 0, 0], 4));
    fleet.change("a", |a| a.nodes[4].ready = true);
    assert_eq!(fleet.assignments(id, 0), "n4:1");
}

#[test]
fn a_pending_pod_takes_room_on_the_node_that_it_will_bring() {
    let mut fleet = Fleet::new(&[&[1]]);
    fleet.declare("a", vec![template("auto", 4, 1)]);
    let id = fleet.allocate(workload(1, 2));
    fleet.add_pod("a", pod(Some(id), 2, None));
    fleet.add_pod("a", pod(None, 2, None));
    assert_eq!((fleet.cores("a"), growth(&fleet)), ([4, 0, 1], [0, 1, 1]));
}

#[test]
fn a_resize_may_count_on_a_scale_up() {
    let mut fleet = Fleet::new(&[&[2]]);
    let id = fleet.run(2, &[0]);
    fleet.declare("a", vec![template("auto", 4, 1)]);
    assert_eq!(scale_ups(&fleet.resize(id, 3, 2)), [("auto", 1)]);
    assert_eq!(fleet.resize(id, 4, 2).outcome, Outcome::Refused);
}

#[test]
fn templates_that_could_not_be_kept_to_are_refused() {
    let problem = |templates: &[NodeTemplate]| NodeTemplate::check_all(templates).unwrap_err().0;
    assert_eq!(problem(&[template("x", 1, 1), template("x", 2, 1)]), "two are named x");
    assert_eq!(problem(&[template("x", 1, 5001)]), "5001 nodes in all; the limit is 5000");
    assert_eq!(problem(&vec![template("x", 1, 1); 33]), "has 33 entries; the limit is 32");
    let stranger = NodeTemplate { selector: name("kind=y"), ..template("x", 1, 1) };
    assert!(stranger.check().unwrap_err().0.ends_with("would not match kind=y"));
}
