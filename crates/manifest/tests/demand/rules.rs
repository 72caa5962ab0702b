//! Rules about nodes, and about the other pods of the request.

use serde_json::{Value, json};

use crate::{deployment, one, read, refusal, with, workload};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn avoiding(term: Value) -> Value {
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [with(json!({"topologyKey": "zone"}), term)]}}})
}

fn app(names: &[&str]) -> Value {
    json!({"labelSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": names}]}})
}

fn in_namespace(namespace: &str, object: Value) -> Value {
    with(object, json!({"metadata": {"namespace": namespace}}))
}

#[test]
fn a_node_name_narrows_every_term_of_the_affinity() {
    let zone = json!({"key": "zone", "operator": "In", "values": ["a"]});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [zone]}, {}]});
    let pod = json!({"nodeName": "n1", "affinity": {"nodeAffinity": {REQUIRED: terms}}});
    let name = json!({"key": "metadata.name", "operator": "In", "values": ["n1"]});
    assert_eq!(
        json!(one(deployment("a", pod)).rules.affinity),
        json!([{"labels": [zone], "names": [name]}, {"labels": [], "names": []}])
    );
}

#[test]
fn a_daemon_has_the_tolerations_that_its_controller_adds() {
    let tolerates = |pod, taint: &str| {
        let rules = one(workload("DaemonSet", "a", json!({}), pod)).rules;
        rules.tolerations.iter().any(|t| t.key == Some(format!("node.kubernetes.io/{taint}")))
    };
    assert!(tolerates(json!({}), "disk-pressure"));
    assert!(!tolerates(json!({}), "network-unavailable"));
    assert!(tolerates(json!({"hostNetwork": true}), "network-unavailable"));
}

#[test]
fn anti_affinity_names_the_components_that_it_selects() {
    let everything = json!({"labelSelector": {}});
    let by_name = json!({"matchLabels": {"kubernetes.io/metadata.name": "two"}});
    for (term, avoided) in [
        (app(&["web"]), vec![0]),
        (app(&["web", "db"]), vec![0, 1]),
        (app(&["web", "legacy"]), vec![0]),
        (app(&["cache"]), vec![]),
        (json!({}), vec![]),
        (everything.clone(), vec![0, 1]),
        (with(everything.clone(), json!({"namespaces": ["two"]})), vec![2]),
        (with(everything.clone(), json!({"namespaceSelector": {}})), vec![0, 1, 2]),
        (with(everything.clone(), json!({"namespaceSelector": by_name})), vec![2]),
        (with(everything.clone(), json!({"matchLabelKeys": ["pod-template-hash"]})), vec![0]),
        (with(everything.clone(), json!({"mismatchLabelKeys": ["app"]})), vec![1]),
    ] {
        let (components, _) = read(&[
            in_namespace("one", deployment("web", avoiding(term.clone()))),
            in_namespace("one", deployment("db", json!({}))),
            in_namespace("two", deployment("cache", json!({}))),
        ]);
        let found: Vec<_> =
            components[0].peers.avoid.iter().flat_map(|a| a.components.clone()).collect();
        assert_eq!(found, avoided, "{term}");
    }
}

#[test]
fn only_a_hard_spread_is_kept_with_its_policies() {
    let hard = with(
        app(&["web"]),
        json!({"topologyKey": "zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    let soft = with(hard.clone(), json!({"whenUnsatisfiable": "ScheduleAnyway"}));
    let tuned =
        json!({"minDomains": 3, "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"});
    let pod = json!({"topologySpreadConstraints": [hard, soft, with(hard.clone(), tuned)]});
    let spread = one(deployment("web", pod)).peers.spread;
    let found: Vec<_> = (spread.iter())
        .map(|s| (s.max_skew, s.min_domains, s.honors_affinity, s.honors_taints, &s.components[..]))
        .collect();
    assert_eq!(found, [(2, 1, true, false, &[0][..]), (2, 3, false, true, &[0])]);
}

#[test]
fn pods_that_want_one_host_port_avoid_each_other() {
    let wants = |name, port, on_host| {
        deployment(name, json!({"hostNetwork": on_host, "containers": [{"ports": [port]}]}))
    };
    let (components, _) = read(&[
        wants("any", json!({"hostPort": 80}), false),
        wants("first", json!({"hostPort": 80, "hostIP": "10.0.0.1"}), false),
        wants("second", json!({"containerPort": 80, "hostIP": "10.0.0.2"}), true),
        wants("udp", json!({"hostPort": 80, "protocol": "UDP"}), false),
        wants("inside", json!({"containerPort": 80}), false),
    ]);
    let on_node = |places: Value| json!([{"topology_key": null, "components": places}]);
    let expected = [json!([0, 1, 2]), json!([0, 1]), json!([0, 2]), json!([3])].map(on_node);
    let avoided: Vec<_> = components.iter().map(|c| json!(c.peers.avoid)).collect();
    assert_eq!(avoided, [&expected[..], &[json!([])]].concat());
}

#[test]
fn a_rule_that_an_api_server_would_refuse_is_refused() {
    for (pod, end) in [
        (json!({"tolerations": [{"operator": "Equals"}]}), "is not Equal or Exists"),
        (avoiding(json!({"topologyKey": null})), "topologyKey: is required"),
        (avoiding(app(&[])), "values: is required"),
        (
            json!({"topologySpreadConstraints": [{"topologyKey": "z"}]}),
            "maxSkew: must be 1 or more",
        ),
        (json!({"affinity": []}), "affinity: must be a mapping"),
        (avoiding(json!({"labelSelector": {"app": "a"}})), "labels go under matchLabels"),
        (
            avoiding(json!({"labelSelector": {"matchExpressions": [{"operator": "Gt"}]}})),
            "must be In, NotIn, Exists or DoesNotExist",
        ),
        (json!({"containers": [{"ports": [{"hostPort": 70000}]}]}), "from 1 to 65535"),
        (
            json!({"containers": [{"ports": [{"hostPort": 80, "protocol": "tcp"}]}]}),
            "protocol: must be TCP, UDP or SCTP",
        ),
        (json!({"volumes": [{"persistentVolumeClaim": {}}]}), "claimName: is required"),
    ] {
        let refusal = refusal(deployment("a", pod));
        assert!(refusal.ends_with(end), "{refusal}");
    }
}

#[test]
fn a_word_that_would_pass_for_the_default_is_refused() {
    let size = json!({"requests": {"storage": "1Gi"}});
    for (version, kind, body, cause) in [
        (
            "v1",
            "PersistentVolumeClaim",
            json!({"spec": {"accessModes": ["RWO"], "resources": size}}),
            "accessModes[0]: must be ReadWriteOnce,",
        ),
        ("v1", "ResourceQuota", json!({"spec": {"scopes": ["All"]}}), "must be Terminating,"),
        (
            "v1",
            "LimitRange",
            json!({"spec": {"limits": [{"type": "container"}]}}),
            "type: must be Container,",
        ),
        (
            "storage.k8s.io/v1",
            "StorageClass",
            json!({"volumeBindingMode": "Later"}),
            "must be Immediate or WaitForFirstConsumer",
        ),
        ("scheduling.k8s.io/v1", "PriorityClass", json!({"value": "1"}), "expected a whole number"),
    ] {
        let head = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}});
        let refusal = refusal(with(head, body));
        assert!(refusal.contains(cause), "{refusal}");
    }
}
