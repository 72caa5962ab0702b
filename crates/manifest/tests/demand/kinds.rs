//! Operators' kinds. The counts are those that each operator's documentation gives.

use berth_manifest::{Kinds, Reader};
use berth_model::demand::Component;
use serde_json::{Value, json};

use crate::{deployment, one, read, read_with, refusal, with, workload};

fn resource(version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec})
}

fn cpu(cores: u32) -> Value {
    json!({"requests": {"cpu": cores}})
}

fn template(cores: u32) -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": cpu(cores)}]}})
}

/// Each component as `name replicas+surge x cpu`.
fn brief(components: &[Component]) -> String {
    let line =
        |it: &Component| format!("{} {}+{}x{}", it.name, it.replicas, it.surge(), it.requests.cpu);
    components.iter().map(line).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn expect(version: &str, kind: &str, base: &Value, variants: &[(Value, &str)]) {
    for (spec, expected) in variants {
        let object = resource(version, kind, with(base.clone(), spec.clone()));
        assert_eq!(brief(&read(&[object]).0), *expected, "{kind} {spec}");
    }
}

fn at_most(object: &Value) -> String {
    brief(
        &read_with(&Reader { counts_max_replicas: true, ..Reader::default() }, &object.to_string())
            .0,
    )
}

#[test]
fn a_rollout_surges_by_its_strategy_and_may_borrow_a_deployments_template() {
    let strategy = |strategy| json!({"replicas": 8, "strategy": strategy});
    expect(
        "argoproj.io/v1alpha1",
        "Rollout",
        &json!({"template": template(2)}),
        &[
            (json!({}), "x 1+1x2"),
            (strategy(json!({"canary": {}})), "x 8+2x2"),
            (strategy(json!({"canary": {"maxSurge": 3}})), "x 8+3x2"),
            (strategy(json!({"canary": {"trafficRouting": {"nginx": {}}}})), "x 8+8x2"),
            (strategy(json!({"blueGreen": {"activeService": "x"}})), "x 8+8x2"),
        ],
    );

    let reference = json!({"workloadRef": {"kind": "Deployment", "name": "x"}});
    let rollout = resource("argoproj.io/v1alpha1", "Rollout", reference);
    let idle = workload("Deployment", "x", json!({"replicas": 0}), json!({}));
    let target = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "x"});
    let bounds = json!({"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 4});
    let scaler = resource("autoscaling/v2", "HorizontalPodAutoscaler", bounds);
    assert_eq!(brief(&read(&[idle, rollout.clone(), scaler]).0), "x-deployment 0+0x1, x 4+1x1");
    let warnings = read(&[deployment("other", json!({})), rollout]).1;
    assert_eq!(warnings, ["Rollout/x: its pods are not counted: Berth finds no template for them"]);
}

#[test]
fn ray_has_a_head_and_clamped_groups_of_hosts() {
    let cluster = |group| {
        let group = with(json!({"groupName": "gpu", "template": template(4)}), group);
        json!({"headGroupSpec": {"template": template(1)}, "workerGroupSpecs": [group]})
    };
    let scaled = with(
        cluster(json!({"replicas": 1, "maxReplicas": 5})),
        json!({"enableInTreeAutoscaling": true}),
    );
    expect(
        "ray.io/v1",
        "RayCluster",
        &json!({}),
        &[
            (cluster(json!({})), "x-head 1+0x1, x-gpu 0+0x4"),
            (cluster(json!({"replicas": 2, "numOfHosts": 4})), "x-head 1+0x1, x-gpu 8+0x4"),
            (cluster(json!({"replicas": 1, "minReplicas": 3})), "x-head 1+0x1, x-gpu 3+0x4"),
            (cluster(json!({"replicas": 9, "maxReplicas": 5})), "x-head 1+0x1, x-gpu 5+0x4"),
            (cluster(json!({"replicas": 9, "suspend": true})), "x-head 1+0x1"),
            (with(scaled.clone(), json!({"suspend": true})), "x-head 0+0x1500m, x-gpu 0+0x4"),
            (scaled.clone(), "x-head 1+0x1500m, x-gpu 1+0x4"),
            (
                with(scaled.clone(), json!({"autoscalerOptions": {"resources": cpu(2)}})),
                "x-head 1+0x3, x-gpu 1+0x4",
            ),
        ],
    );
    assert_eq!(
        at_most(&resource("ray.io/v1", "RayCluster", scaled)),
        "x-head 1+0x1500m, x-gpu 5+0x4"
    );

    let two = cluster(json!({"replicas": 2}));
    expect(
        "ray.io/v1",
        "RayJob",
        &json!({"rayClusterSpec": two}),
        &[
            (json!({}), "x-head 1+0x1, x-gpu 2+0x4, x 1+0x500m"),
            (json!({"submissionMode": "HTTPMode"}), "x-head 1+0x1, x-gpu 2+0x4"),
            (json!({"submissionMode": "SidecarMode"}), "x-head 1+0x1500m, x-gpu 2+0x4"),
            (
                json!({"clusterSelector": {"ray.io/cluster": "a"}, "submitterPodTemplate": template(2)}),
                "x 1+0x2",
            ),
        ],
    );
    expect(
        "ray.io/v1",
        "RayService",
        &json!({"rayClusterConfig": two}),
        &[
            (json!({}), "x-head 1+1x1, x-gpu 2+2x4"),
            (json!({"upgradeStrategy": {"type": "None"}}), "x-head 1+0x1, x-gpu 2+0x4"),
        ],
    );
}

#[test]
fn a_job_set_multiplies_jobs_by_their_parallelism_and_counts_while_it_is_queued() {
    let jobs = |replicas: Value, spec| {
        let job = json!({"spec": with(json!({"template": template(2)}), spec)});
        json!({"replicatedJobs": [{"name": "w", "replicas": replicas, "template": job}]})
    };
    let suspended = with(jobs(3.into(), json!({})), json!({"suspend": true}));
    expect(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        &json!({}),
        &[
            (jobs(Value::Null, json!({"completions": 9})), "x-w 1+0x2"),
            (jobs(3.into(), json!({"parallelism": 4})), "x-w 12+0x2"),
            (jobs(3.into(), json!({"parallelism": 4, "completions": 2})), "x-w 6+0x2"),
            (suspended.clone(), "x-w 0+0x2"),
        ],
    );
    let queued = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "team"}}});
    assert_eq!(
        one(with(resource("jobset.x-k8s.io/v1alpha2", "JobSet", suspended), queued)).replicas,
        3
    );
}

#[test]
fn a_leader_worker_set_has_a_leader_in_each_group() {
    let group = |group| json!({"replicas": 2, "leaderWorkerTemplate": group});
    let surge = json!({"rolloutStrategy": {"rollingUpdateConfiguration": {"maxSurge": 1}}});
    let base = json!({"leaderWorkerTemplate": {"workerTemplate": template(4)}});
    expect(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        &base,
        &[
            (json!({}), "x 1+0x4"),
            (group(json!({"size": 4})), "x 2+0x4, x-worker 6+0x4"),
            (
                with(group(json!({"size": 4, "leaderTemplate": template(1)})), surge),
                "x 2+1x1, x-worker 6+3x4",
            ),
        ],
    );
}

#[test]
fn a_training_job_has_pods_for_each_role() {
    let roles = json!({"Master": {"template": template(1)}, "Worker": {"replicas": 3, "template": template(4)}});
    for (kind, field) in [
        ("PyTorchJob", "pytorchReplicaSpecs"),
        ("TFJob", "tfReplicaSpecs"),
        ("XGBoostJob", "xgbReplicaSpecs"),
        ("PaddleJob", "paddleReplicaSpecs"),
        ("JAXJob", "jaxReplicaSpecs"),
        ("MXJob", "mxReplicaSpecs"),
    ] {
        expect(
            "kubeflow.org/v1",
            kind,
            &json!({field: roles}),
            &[
                (json!({}), "x-master 1+0x1, x-worker 3+0x4"),
                (json!({"runPolicy": {"suspend": true}}), "x-master 0+0x1, x-worker 0+0x4"),
            ],
        );
    }
    let elastic = json!({"pytorchReplicaSpecs": roles, "elasticPolicy": {"maxReplicas": 8}});
    let elastic = resource("kubeflow.org/v1", "PyTorchJob", elastic);
    assert_eq!(at_most(&elastic), "x-master 1+0x1, x-worker 8+0x4");
    assert_eq!(one(elastic).pod_labels.get("training.kubeflow.org/replica-type"), Some("master"));

    let mpi = json!({"mpiReplicaSpecs": {"Launcher": roles["Master"], "Worker": roles["Worker"]}});
    expect(
        "kubeflow.org/v2beta1",
        "MPIJob",
        &mpi,
        &[(json!({}), "x-launcher 1+0x1, x-worker 3+0x4")],
    );
    expect(
        "trainer.kubeflow.org/v1alpha1",
        "TrainJob",
        &json!({"trainer": {"numNodes": 4}}),
        &[(json!({"trainer": {"resourcesPerNode": cpu(2)}}), "x 4+0x2"), (json!({}), "")],
    );
}

#[test]
fn a_postgres_cluster_has_disks_for_each_instance_and_may_keep_them_apart() {
    let cluster = |more| {
        let spec = json!({"instances": 3, "resources": cpu(2), "storage": {"size": "10Gi"}});
        resource("postgresql.cnpg.io/v1", "Cluster", with(spec, more))
    };
    let plain = one(cluster(json!({})));
    assert_eq!(
        (brief(std::slice::from_ref(&plain)), plain.storage.to_string()),
        ("x 3+0x2".into(), "30Gi".into())
    );
    assert!(plain.peers.is_empty() && plain.has_volumes);

    let by_template = json!({"pvcTemplate": {"resources": {"requests": {"storage": "2Gi"}}}});
    let disks = json!({"walStorage": by_template, "tablespaces": [{"storage": {"size": "1Gi"}}]});
    assert_eq!(one(cluster(disks)).storage.to_string(), "39Gi");
    let required = json!({"podAntiAffinityType": "required", "nodeSelector": {"disk": "ssd"}});
    let apart = one(cluster(json!({"affinity": required})));
    assert_eq!(
        (&apart.peers.avoid[0].components[..], apart.rules.node_selector.get("disk")),
        (&[0][..], Some("ssd"))
    );
    let off = json!({"affinity": with(required, json!({"enablePodAntiAffinity": false}))});
    assert!(one(cluster(off)).peers.is_empty());
    let asleep = json!({"metadata": {"annotations": {"cnpg.io/hibernation": "on"}}});
    assert_eq!(one(with(cluster(json!({})), asleep)).replicas, 0);

    let pod = json!({"spec": {"containers": [{"name": "pgbouncer", "resources": cpu(1)}]}});
    expect(
        "postgresql.cnpg.io/v1",
        "Pooler",
        &json!({"instances": 2}),
        &[(json!({"template": pod}), "x 2+1x1")],
    );
}

#[test]
fn prometheus_has_a_reloader_in_each_replica_of_each_shard() {
    let reloader = json!({"name": "config-reloader", "resources": {"limits": {"cpu": "100m"}}});
    let base = json!({"replicas": 2, "resources": cpu(1)});
    expect(
        "monitoring.coreos.com/v1",
        "Prometheus",
        &base,
        &[
            (json!({}), "prometheus-x 2+0x1010m"),
            (json!({"shards": 3, "thanos": {"resources": cpu(1)}}), "prometheus-x 6+0x2010m"),
            (
                json!({"containers": [reloader, {"name": "proxy", "resources": cpu(2)}]}),
                "prometheus-x 2+0x3100m",
            ),
        ],
    );
    expect(
        "monitoring.coreos.com/v1alpha1",
        "PrometheusAgent",
        &base,
        &[(json!({}), "prom-agent-x 2+0x1010m"), (json!({"mode": "DaemonSet"}), "")],
    );

    let small = json!({"resources": {"limits": {"memory": "100Mi"}}});
    let refusal = refusal(resource("monitoring.coreos.com/v1", "Alertmanager", small));
    assert!(refusal.ends_with("200Mi, the operator's default, is above its limit of 100Mi"));

    let claim = json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}});
    let spec = json!({"replicas": 3, "storage": {"volumeClaimTemplate": claim}});
    let manager = one(resource("monitoring.coreos.com/v1", "Alertmanager", spec));
    assert_eq!(
        [manager.requests.memory, manager.storage].map(|it| it.to_string()),
        ["250Mi", "15Gi"]
    );
}

#[test]
fn settings_that_a_description_leaves_out_are_warned_of() {
    let jobs =
        json!({"replicatedJobs": [{"name": "w", "template": {"spec": {"template": template(1)}}}]});
    let set = resource("jobset.x-k8s.io/v1alpha2", "JobSet", jobs);
    let exclusive = json!({"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}});
    let trainer = json!({"trainer": {"resourcesPerNode": cpu(1)}});
    assert_eq!(read(std::slice::from_ref(&set)).1, [""; 0]);
    for object in [
        with(set.clone(), json!({"metadata": exclusive})),
        with(set, json!({"spec": {"volumeClaimPolicies": [{}]}})),
        resource("trainer.kubeflow.org/v1alpha1", "TrainJob", trainer),
    ] {
        let (components, warnings) = read(&[object]);
        assert!(components.len() == 1 && warnings[0].ends_with("does not see"), "{warnings:?}");
    }
}

#[test]
fn what_an_operator_has_made_is_not_counted_again() {
    let prometheus = resource("monitoring.coreos.com/v1", "Prometheus", json!({}));
    let owned = |object, version, kind, name| {
        with(
            object,
            json!({"metadata": {"ownerReferences": [{"apiVersion": version, "kind": kind, "name": name}]}}),
        )
    };
    let set = workload("StatefulSet", "prometheus-x", json!({}), json!({}));
    let pod = workload("Pod", "prometheus-x-0", json!({}), json!({}));
    let listing = [
        owned(pod, "apps/v1", "StatefulSet", "prometheus-x"),
        owned(set, "monitoring.coreos.com/v1", "Prometheus", "x"),
        prometheus,
    ];
    assert_eq!(brief(&read(&listing).0), "prometheus-x 1+0x10m");
}

#[test]
fn a_bad_field_is_refused_with_its_own_line() {
    let head = "apiVersion: postgresql.cnpg.io/v1\nkind: Cluster\nmetadata: {name: x}\nspec:\n";
    for (rest, start) in [
        ("  instances: three", "document 1, line 5, spec.instances: must be a whole number"),
        (
            "  resources:\n    requests:\n      cpu: 2x",
            "document 1, line 7, pod.spec.containers[0].resources.requests.cpu: \"2x\" is not",
        ),
        ("  instances: 10001", "document 1, line 1: \"x\" has 10001 pods; the limit is 10000"),
        ("  affinity: []", "document 1, line 5, spec.affinity: must be a mapping"),
    ] {
        let refusal = refusal(format!("{head}{rest}"));
        assert!(refusal.starts_with(start), "{refusal}");
    }
}

#[test]
fn a_description_replaces_a_shipped_one_and_a_bad_one_is_refused() {
    let file = |pods: &str| format!("- group: ray.io\n  kind: RayCluster\n  pods: [{pods}]");
    let mut kinds = Kinds::default();
    kinds
        .add(&file("{template: $(spec.pod), replicas: {$product: [$(spec.a), {$sum: [1, 2]}]}}"))
        .unwrap();
    let object = resource("ray.io/v1", "RayCluster", json!({"a": 2, "pod": template(1)}));
    assert_eq!(brief(&read_with(&Reader::of(&kinds), &object.to_string()).0), "x 6+0x1");

    for (text, problem) in [
        (file("{}"), "template"),
        (file("{template: $(spec.pod}"), "has a $( with no )"),
        (file("{template: $(spec..pod)}"), "is not a path"),
        (file("{template: $(sepc.pod)}"), "\"sepc\" is neither metadata, spec nor a variable"),
        (file("{template: $(item.pod)}"), "$(item) is used outside an each"),
        (file("{template: spec.pod}"), "as in $(spec.template)"),
        (file("{template: $(spec.pod), replicas: spec.size}"), "as in $(spec.template)"),
        (file("{template: {$head: [1]}}"), "$head is no function: there are $first,"),
        (file("{template: {$if: [1]}}"), "$if takes a list of two or three values"),
        (file("").replace("ray.io", "ray.io/v1"), "a domain with no version"),
    ] {
        let error = Kinds::default().add(&text).unwrap_err();
        assert!(error.contains(problem), "{text}: {error}");
    }
}
