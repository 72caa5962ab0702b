//! Which objects count, for how many pods and how much storage.

use serde_json::{Value, json};

use crate::{deployment, one, read, refusal, with, workload};

fn plain(kind: &str, name: &str, spec: Value) -> Value {
    workload(kind, name, spec, json!({}))
}

fn claim_spec(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

fn claim(name: &str, size: &str) -> Value {
    let head =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}});
    with(head, claim_spec(size))
}

fn owned(object: Value, kind: &str, name: &str) -> Value {
    with(object, json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name}]}}))
}

fn queued() -> Value {
    json!({"labels": {"kueue.x-k8s.io/queue-name": "team"}})
}

fn summary(objects: &[Value]) -> Vec<String> {
    read(objects).0.iter().map(|c| format!("{} x{} {}", c.name, c.replicas, c.storage)).collect()
}

#[test]
fn each_kind_has_its_own_count_of_pods_and_its_own_surge() {
    let surge =
        |most: Value| json!({"replicas": 10, "strategy": {"rollingUpdate": {"maxSurge": most}}});
    for (kind, spec, expected) in [
        ("Deployment", json!({}), (1, 1)),
        ("Deployment", json!({"replicas": 0}), (0, 0)),
        ("Deployment", json!({"replicas": 5}), (5, 2)),
        ("Deployment", surge(json!(0)), (10, 0)),
        ("Deployment", surge(json!("41%")), (10, 5)),
        ("Deployment", surge(json!(99)), (10, 10)),
        ("Deployment", json!({"strategy": {"type": "Recreate"}}), (1, 0)),
        ("StatefulSet", json!({"replicas": 3}), (3, 0)),
        ("ReplicaSet", json!({"replicas": 2}), (2, 0)),
        ("ReplicationController", json!({"replicas": 2}), (2, 0)),
        ("Job", json!({"completions": 9}), (1, 0)),
        ("Job", json!({"parallelism": 4}), (4, 0)),
        ("Job", json!({"parallelism": 4, "completions": 2}), (2, 0)),
        ("Job", json!({"suspend": true}), (0, 0)),
        (
            "CronJob",
            json!({"jobTemplate": {"metadata": queued(), "spec": {"suspend": true}}}),
            (1, 0),
        ),
        ("CronJob", json!({"jobTemplate": {"metadata": queued()}, "suspend": true}), (0, 0)),
        ("CronJob", json!({"jobTemplate": {"spec": {"parallelism": 3}}}), (3, 0)),
        ("CronJob", json!({"suspend": true}), (0, 0)),
        ("DaemonSet", json!({}), (0, 0)),
        ("Pod", json!({}), (1, 0)),
    ] {
        let component = one(plain(kind, "a", spec.clone()));
        assert_eq!((component.replicas, component.surge.unwrap()), expected, "{kind} {spec}");
        assert_eq!(component.is_daemon, kind == "DaemonSet");
        assert_eq!(component.pod_labels.get("app"), Some("a"));
    }
}

#[test]
fn a_suspended_job_that_waits_in_a_queue_counts_in_full() {
    let job = plain("Job", "train", json!({"suspend": true, "parallelism": 4}));
    let (components, warnings) = read(&[with(job, json!({"metadata": queued()}))]);
    assert_eq!((components[0].replicas, warnings.len()), (4, 0));
}

#[test]
fn a_workload_that_contradicts_itself_is_refused() {
    let stuck = json!({"strategy": {"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 0}}});
    for (spec, end) in [
        (stuck, "maxUnavailable: may not be 0 when maxSurge is 0"),
        (
            json!({"selector": {"matchLabels": {"app": "b"}}}),
            "does not match the template's labels",
        ),
    ] {
        let refusal = refusal(plain("Deployment", "a", spec));
        assert!(refusal.ends_with(end), "{refusal}");
    }
}

#[test]
fn a_listing_of_a_namespace_counts_each_thing_once() {
    let pod = |name, kind, owner| owned(plain("Pod", name, json!({})), kind, owner);
    let template = with(claim_spec("1Gi"), json!({"metadata": {"name": "data"}}));
    let done = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    let listing = [
        pod("web-6d4-x", "ReplicaSet", "web-6d4"),
        pod("web-777-x", "ReplicaSet", "web-777"),
        pod("db-0", "StatefulSet", "db"),
        pod("report-123-x", "Job", "report-123"),
        pod("stray-1-x", "ReplicaSet", "stray-1"),
        with(plain("Pod", "evicted", json!({})), json!({"status": {"phase": "Failed"}})),
        plain("Deployment", "web", json!({"replicas": 2})),
        owned(plain("ReplicaSet", "web-6d4", json!({"replicas": 2})), "Deployment", "web"),
        plain("StatefulSet", "db", json!({"replicas": 2, "volumeClaimTemplates": [template]})),
        plain("CronJob", "report", json!({})),
        owned(plain("Job", "report-123", json!({})), "CronJob", "report"),
        with(plain("Job", "migrate", json!({})), done),
        claim("data-db-0", "1Gi"),
        claim("data-db-1", "1Gi"),
        claim("data-db-2", "1Gi"),
        claim("data-db-01", "3Gi"),
    ];
    assert_eq!(
        summary(&listing),
        [
            "stray-1-x x1 0",
            "web x2 0",
            "db x2 2Gi",
            "report x1 0",
            "data-db-2 x0 1Gi",
            "data-db-01 x0 3Gi"
        ]
    );
}

#[test]
fn the_last_of_a_repeated_object_wins() {
    let web = |replicas| plain("Deployment", "web", json!({"replicas": replicas}));
    let elsewhere = with(web(7), json!({"metadata": {"namespace": "other"}}));
    assert_eq!(summary(&[web(2), elsewhere, web(3)]), ["web x3 0", "web-deployment x7 0"]);
}

#[test]
fn component_names_are_distinct_label_values() {
    let long = format!("{}.{}", "a".repeat(62), "b".repeat(100));
    let generated = json!({"metadata": {"name": null, "generateName": "run-"}});
    let named =
        |kind, name: &str| with(plain(kind, "a", json!({})), json!({"metadata": {"name": name}}));
    let job = with(plain("Job", "a", json!({})), generated);
    let objects = [
        named("Pod", &long),
        named("Job", &long),
        named("Pod", "é"),
        job.clone(),
        job.clone(),
        job,
    ];
    let names: Vec<_> = read(&objects).0.iter().map(|c| c.name.to_string()).collect();
    let (first, second) = ("a".repeat(62), format!("{}-job", "a".repeat(59)));
    assert_eq!(names, [&first, &second, "pod", "run", "run-job", "run-job-2"]);
}

#[test]
fn an_ephemeral_volume_counts_for_each_replica() {
    let volumes = json!({"volumes": [{"ephemeral": {"volumeClaimTemplate": claim_spec("2Gi")}}]});
    let web = workload("Deployment", "web", json!({"replicas": 3}), volumes);
    let made = owned(claim("web-6d4-x-tmp", "2Gi"), "Pod", "web-6d4-x");
    assert_eq!(summary(&[web, made]), ["web x3 6Gi"]);
}

#[test]
fn many_claims_are_folded_into_one_component() {
    let claims: Vec<_> = (0..300).map(|n| claim(&format!("c{n}"), "1Gi")).collect();
    assert_eq!(summary(&claims), ["claims x0 300Gi"]);
    assert_eq!(read(&claims).1, ["the manifests hold no workload, so no room is held for pods"]);
}

#[test]
fn only_helm_hooks_that_an_install_or_an_upgrade_runs_count() {
    let hook = |name, when| {
        with(
            plain("Job", name, json!({})),
            json!({"metadata": {"annotations": {"helm.sh/hook": when}}}),
        )
    };
    let hooks = [hook("migrate", "pre-delete,pre-upgrade"), hook("check", "test")];
    assert_eq!(summary(&hooks), ["migrate x1 0"]);
    assert_eq!(
        read(&hooks).1,
        ["Job/check: not counted: a Helm hook that no install or upgrade runs"]
    );
}

#[test]
fn other_kinds_are_named_only_if_they_bear_on_scheduling() {
    let other = |version, kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec});
    let (components, warnings) = read(&[
        deployment("web", json!({})),
        with(plain("StatefulSet", "x", json!({})), json!({"apiVersion": "apps.kruise.io/v1beta1"})),
        other("postgresql.example.com/v1", "Cluster", json!({"instances": 3})),
        other("autoscaling/v2", "HorizontalPodAutoscaler", json!({})),
        other("v1", "LimitRange", json!({})),
        other("v1", "Service", json!({"ports": []})),
        other("cert-manager.io/v1", "Certificate", json!({"secretName": "x"})),
    ]);
    let subjects: Vec<_> = warnings.iter().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(components.len(), 1);
    assert_eq!(subjects, ["StatefulSet/x, Cluster/x", "HorizontalPodAutoscaler/x"]);
}

#[test]
fn a_request_over_the_limits_is_refused() {
    let many: String =
        (0..201).map(|n| deployment(&format!("w{n}"), json!({})).to_string()).collect();
    assert_eq!(refusal(many), "document 201, line 1: there are 201 workloads; the limit is 200");
    assert_eq!(
        refusal(plain("Deployment", "a", json!({"replicas": 10_001}))),
        "10001 replicas in all; the limit is 10000"
    );
}
