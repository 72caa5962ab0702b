//! Rules among running and held pods, and the pods that take no room.

use berth_model::decision::Outcome;
use berth_model::objects::{DaemonSet, PriorityClass};
use berth_model::observation::{AffinityTerm, PodRules};

use super::*;

pub(super) fn listening(name: &str, replicas: u32) -> Value {
    having(name, replicas, json!({"containers": [{"ports": [{"hostPort": 80}]}]}))
}

pub(super) fn with_term(name: &str, replicas: u32, kind: &str, other: &str) -> Value {
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": other}}});
    having(name, replicas, json!({"affinity": {kind: {REQUIRED: [term]}}}))
}

fn with_traits(traits: PodTraits, pod: PodGroup) -> PodGroup {
    PodGroup { namespace: name("other"), traits: Some(Arc::new(traits)), ..pod }
}

#[test]
fn a_hold_moves_when_another_pod_takes_its_host_port() {
    let mut fleet = cluster(&[4, 4]);
    let [one, other] = ["one", "other"].map(|name| fleet.allocate(app(&[listening(name, 1)])));
    assert_eq!([one, other].map(|id| fleet.assignments(id, 0)), ["n0:1", "n1:1"]);
    fleet.arrive(replica(&listening("one", 1), 1));
    assert_eq!(fleet.assignments(other, 0), "n0:1");
    assert_eq!(
        fleet.refuses(&[listening("third", 1)]),
        "no node fits third: 2 with host port 80 taken"
    );
}

#[test]
fn a_pending_pod_keeps_the_host_port_of_the_replica_that_it_replaces() {
    let mut fleet = cluster(&[4]);
    fleet.allocate(app(&[listening("one", 1)]));
    fleet.arrive(PodGroup { pods: pod(None, 1, None).pods, ..replica(&listening("one", 1), 0) });
    assert_eq!(fleet.cores("a"), [1, 0, 3]);
    assert!(!fleet.fits(app(&[listening("other", 1)])));
}

#[test]
fn a_hold_attracts_repels_and_counts_in_a_spread_also_after_a_restart() {
    let mut fleet = cluster(&[8, 2]);
    fleet.allocate(app(&[with_term("db", 1, "podAntiAffinity", "web")]));
    fleet.restart();
    fleet.observe("a");
    let spread = json!({"topologyKey": "zone", "maxSkew": 1, "labelSelector": {"matchLabels": {"app": "db"}}});
    for (workload, expected) in [
        (plain("web", 1, 1), "n1:1"),
        (with_term("cache", 3, "podAffinity", "db"), "n0:3"),
        (having("db", 1, json!({"topologySpreadConstraints": [spread]})), "n1:1"),
    ] {
        let id = fleet.allocate(app(&[workload]));
        assert_eq!(fleet.assignments(id, 0), expected);
    }
}

#[test]
fn components_have_the_labels_that_their_selector_insists_on() {
    let mut fleet = cluster(&[4]);
    fleet.arrive(replica(&with_term("db", 1, "podAntiAffinity", "web"), 0));
    let fits = |fleet: &Fleet, selector| fleet.fits(in_namespace(selector, workload(1, 1)));
    assert_eq!(["app=web", "app=api", ""].map(|it| fits(&fleet, it)), [false, true, true]);

    let term = AffinityTerm {
        topology_key: HOST.into(),
        selector: Some(Vec::new()),
        namespace_selector: Some(Vec::new()),
        ..Default::default()
    };
    let rules = PodRules { anti_affinity: vec![term], ..Default::default() };
    fleet.arrive(with_traits(PodTraits { rules, ..Default::default() }, pod(None, 1, Some(0))));
    assert!(!fleet.fits(workload(1, 1)), "that pod shares its node with none");
}

#[test]
fn a_resize_is_not_in_its_own_way_but_a_new_port_is_checked() {
    let mut fleet = cluster(&[4, 4]);
    let apart = |replicas| with_term("web", replicas, "podAntiAffinity", "web");
    let id = fleet.allocate(app(&[apart(1)]));
    fleet.arrive(replica(&apart(1), 0));
    assert_eq!(
        [3, 2].map(|it| fleet.roll(id, &[apart(it)]).outcome),
        [Outcome::Refused, Outcome::Placed]
    );

    for node in [0, 1] {
        fleet
            .arrive(PodGroup { namespace: name("other"), ..replica(&listening("proxy", 1), node) });
    }
    assert!(objection(&fleet.roll(id, &[listening("web", 1)])).contains("host port 80 taken"));
}

#[test]
fn a_placeholder_gives_way_last_and_only_to_a_pod_that_may_preempt_it() {
    let mut fleet = cluster(&[8, 2]);
    fleet.put::<PriorityClass>("polite", json!({"value": 5, "preemptionPolicy": "Never"}));
    fleet.put::<PriorityClass>("low", json!({"value": -10}));
    let spare = PodTraits { low_priority: Some(-10), ..Default::default() };
    fleet.arrive(with_traits(spare.clone(), pod(None, 8, Some(0))));
    let of_class = |class| app(&[deployment("web", 1, 3, json!({"priorityClassName": class}))]);
    assert_eq!(["", "polite", "low"].map(|it| fleet.fits(of_class(it))), [true, false, false]);
    let id = fleet.allocate(workload(3, 1));
    assert_eq!(fleet.assignments(id, 0), "n0:1 n1:2");

    fleet
        .ledger
        .adopt(
            berth_scheduler::Adoption {
                pods: allocation::PodScope { namespace: name("other"), selector: name("") },
                ..adoption("a", "")
            },
            false,
            fleet.now,
        )
        .unwrap();
    assert!(!fleet.fits(of_class("")), "Berth counts on evicting no allocation's pod");
}

#[test]
fn a_pod_that_waits_for_something_else_than_room_takes_none_unless_it_is_an_allocations() {
    let unclaimed = PodTraits { claims: vec!["gone".into()], ..Default::default() };
    for traits in [unclaimed, PodTraits { is_stuck: true, ..Default::default() }] {
        let mut fleet = cluster(&[4]);
        fleet.arrive(with_traits(traits.clone(), pod(None, 3, None)));
        assert_eq!(fleet.cores("a"), [0, 0, 4]);
        let id = fleet.allocate(workload(1, 3));
        fleet.arrive(with_traits(traits, pod(Some(id), 3, None)));
        assert_eq!(fleet.cores("a"), [3, 0, 1]);
    }
}

#[test]
fn a_cordoned_node_serves_those_that_tolerate_it_and_takes_nothing_from_the_others() {
    let mut fleet = cluster(&[2, 8]);
    fleet.change("a", |a| a.nodes[1].cordoned = true);
    let tolerant = |cores| {
        app(&[deployment("web", 1, cores, json!({"tolerations": [{"operator": "Exists"}]}))])
    };
    fleet.allocate(tolerant(7));
    assert_eq!((fleet.cores("a"), fleet.fits(tolerant(3))), ([0, 0, 2], false));
    assert_eq!([1, 2].map(|cores| fleet.fits(daemon(cores))), [true, false]);
    fleet.change("a", |a| a.nodes[0].cordoned = true);
    assert_eq!((fleet.fits(tolerant(2)), fleet.fits(workload(1, 1))), (true, false));
}

#[test]
fn a_new_node_has_its_kinds_shared_labels_and_the_daemons_that_select_it() {
    let mut fleet = cluster(&[1, 1]);
    fleet.change("a", |a| {
        for (node, zone) in a.nodes.iter_mut().zip(["x", "y"]) {
            node.labels = labels(&[("kind", "auto"), ("disk", "ssd"), ("zone", zone)]);
        }
    });
    fleet.declare("a", vec![template("auto", 8, 3)]);
    for (name, cpu, disk) in [("here", 1000, "ssd"), ("elsewhere", 4000, "hdd")] {
        let rules = json!({"node_selector": {"disk": disk}});
        let ports = json!({"host_ports": [{"number": 80, "protocol": "TCP"}]});
        fleet.put::<DaemonSet>(
            name,
            json!({"requests": {"cpu": cpu}, "rules": rules, "pod_rules": ports}),
        );
    }
    let fits = |cores, pod| fleet.fits(app(&[deployment("web", 1, cores, pod)]));
    let on = |key: &str, value: &str| json!({"nodeSelector": {key: value}});
    assert_eq!([7, 8].map(|cores| fits(cores, on("disk", "ssd"))), [true, false]);
    assert!(!fits(2, on("zone", "x")));
    assert!(!fits(2, json!({"containers": [{"ports": [{"hostPort": 80}]}]})));
}

#[test]
fn a_requests_own_daemon_keeps_to_its_rules_on_a_new_node_too() {
    let mut fleet = cluster(&[1]);
    fleet.declare("a", vec![template("auto", 8, 1)]);
    let as_daemon = |mut workload: Value| {
        workload["kind"] = "DaemonSet".into();
        workload
    };
    let fits = |agent| fleet.fits(app(&[as_daemon(agent), plain("web", 1, 2)]));
    let avoiding = |other| with_term("agent", 1, "podAntiAffinity", other);
    assert_eq!(["db", "web"].map(|other| fits(avoiding(other))), [true, false]);
    let over = |key| {
        having(
            "agent",
            1,
            json!({"topologySpreadConstraints": [{"topologyKey": key, "maxSkew": 1}]}),
        )
    };
    assert_eq!([HOST, "zone", "rack"].map(|key| fits(over(key))), [true, false, false]);
}

#[test]
fn a_held_daemon_takes_its_room_and_its_port_on_nodes_to_come_and_calls_for_none() {
    let mut fleet = cluster(&[2]);
    fleet.declare("a", vec![template("auto", 8, 2)]);
    let mut agent = listening("agent", 1);
    agent["kind"] = "DaemonSet".into();
    let id = fleet.allocate(app(&[agent]));
    assert_eq!(fleet.assignments(id, 0), "n0:1");
    assert_eq!([7, 8].map(|cores| fleet.fits(app(&[plain("web", 1, cores)]))), [true, false]);
    assert!(!fleet.fits(app(&[listening("web", 1)])));
    fleet.ledger.release(id, fleet.now).unwrap();
    assert!(fleet.fits(app(&[plain("web", 1, 8)])));
}

#[test]
fn a_preference_or_a_tie_that_could_part_pods_that_must_be_together_is_named() {
    let preferring = |mut workload: Value| {
        let affinity = &mut workload["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
        *affinity = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1}]});
        workload
    };
    let is_named = |cores: &[i64], objects: &[Value]| {
        reasons(&cluster(cores).dry_run(app(objects))).contains(&"PREFERENCES_NOT_CHECKED")
    };
    let (db, cache) = (|| plain("db", 1, 2), || with_term("cache", 1, "podAffinity", "db"));
    assert!(is_named(&[4, 2], &[preferring(db()), cache()]));
    assert!(!is_named(&[4, 3], &[preferring(db()), cache()]));
    assert!(!is_named(&[4, 1], &[preferring(db()), cache()]));
    assert!(!is_named(&[4, 2], &[db(), cache()]));
    let mut pinned = cache();
    pinned["spec"]["template"]["spec"]["nodeSelector"] = json!({"zone": "z0"});
    let with_rival = |cores| is_named(&[16, cores], &[db(), pinned.clone()]);
    assert_eq!([16, 4].map(with_rival), [true, false]);
    let together = [preferring(with_term("db", 3, "podAffinity", "db"))];
    assert_eq!([2, 3].map(|cores| is_named(&[4, cores], &together)), [true, false]);
}

#[test]
fn a_rule_may_name_one_pod_of_a_stateful_set() {
    let mut db = plain("db", 1, 1);
    db["kind"] = "StatefulSet".into();
    let labels = json!({"statefulset.kubernetes.io/pod-name": "db-0"});
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": labels}});
    let with = |kind: &str| {
        app(&[db.clone(), having("web", 1, json!({"affinity": {kind: {REQUIRED: [term]}}}))])
    };
    let fleet = cluster(&[4]);
    assert_eq!(
        ["podAffinity", "podAntiAffinity"].map(|kind| fleet.fits(with(kind))),
        [true, false]
    );
    assert!(reasons(&fleet.dry_run(with("podAffinity"))).contains(&"POD_RULES_NOT_CHECKED"));
}

#[test]
fn a_component_that_even_the_hardest_first_strands_goes_to_the_front() {
    let mut fleet = cluster(&[4]);
    fleet.declare("a", vec![template("auto", 8, 1)]);
    let pinned = having("web", 1, json!({"nodeSelector": {"zone": "z0"}}));
    let decision = fleet.dry_run(app(&[with_term("cache", 1, "podAntiAffinity", "web"), pinned]));
    assert!(texts(&decision.warnings)[0].ends_with("web, cache"), "{decision:?}");
}

#[test]
fn too_few_nodes_to_keep_replicas_apart_comes_before_a_lack_of_room() {
    let mut fleet = cluster(&[4]);
    fleet.arrive(pod_of("api", 3, 0));
    let cause = fleet.refuses(&[with_term("web", 2, "podAntiAffinity", "web")]);
    assert!(cause.starts_with("even if it were empty, no node fits replica 2 of 2"), "{cause}");
}

#[test]
fn the_hardest_is_judged_with_the_requests_own_daemons_in_place() {
    let mut agent = with_term("agent", 1, "podAntiAffinity", "db");
    agent["kind"] = "DaemonSet".into();
    agent["spec"]["template"]["spec"]["nodeSelector"] = json!({"zone": "z0"});
    let decision = cluster(&[16, 3]).dry_run(app(&[plain("web", 1, 3), plain("db", 1, 1), agent]));
    assert!(texts(&decision.warnings)[0].ends_with("agent, db, web"), "{decision:?}");
}

#[test]
fn an_operators_pods_take_over_from_their_own_components() {
    let template = |cores| plain("x", 1, cores)["spec"]["template"].clone();
    let workers = json!([{"groupName": "g", "replicas": 2, "template": template(2)}]);
    let spec = json!({"headGroupSpec": {"template": template(2)}, "workerGroupSpecs": workers});
    let ray = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "x"}, "spec": spec});
    let mut fleet = cluster(&[8]);
    fleet.change("a", |a| a.objects = Arc::new(objects::ClusterObjects::unread(&"".into())));
    let id = fleet.allocate(app(&[ray]));
    for (kind, group, cores) in
        [("worker", "g", [2, 4, 2]), ("worker", "g", [4, 2, 2]), ("head", "headgroup", [6, 0, 2])]
    {
        let labels =
            labels(&[("ray.io/cluster", "x"), ("ray.io/node-type", kind), ("ray.io/group", group)]);
        fleet.arrive(PodGroup { labels, ..pod_of("x", 2, 0) });
        assert_eq!(fleet.cores("a"), cores);
    }
    assert_eq!(fleet.get(id).hold, None);
}
