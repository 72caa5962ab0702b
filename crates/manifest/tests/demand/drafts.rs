//! What is sent in a dry run, and what is made of the answer.

use berth_manifest::{Reader, Reading};
use serde_json::{Value, json};

use crate::{deployment, with, workload};

fn read(object: &Value) -> Reading {
    Reader { wants_drafts: true, ..Reader::default() }.read(&object.to_string()).unwrap()
}

#[test]
fn a_secret_is_sent_with_its_keys_and_none_of_its_values_which_are_checked_here() {
    let applied =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "team": "a"});
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "annotations": applied},
        "data": {"key": "aHVudGVy\nMg=="}, "stringData": {"text": "hunter2"},
    });
    let sent: Value = serde_json::from_slice(&read(&secret).drafts.others[0].json).unwrap();
    assert_eq!(
        [&sent["metadata"]["annotations"], &sent["data"], &sent["stringData"]],
        [&json!({"team": "a"}), &json!({"key": "e30="}), &json!({"text": "{}"})]
    );
    for (bad, problem) in [
        (json!({"data": {"key": "hunter2"}}), "data: has a value that is not base64"),
        (
            json!({"stringData": {"text": 1234}}),
            "stringData: has a value that is not text: put it in quotes",
        ),
        (json!({"data": "hunter2"}), "data: must be a mapping"),
    ] {
        let reader = Reader { wants_drafts: true, ..Reader::default() };
        let refusal = reader.read(&with(secret.clone(), bad).to_string()).err().unwrap();
        assert_eq!(refusal.to_string(), format!("document 1, line 1, {problem}"));
    }
}

#[test]
fn a_ray_head_is_asked_about_with_its_autoscaler_and_a_database_is_left_to_its_operator() {
    let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "ray:2"}]}}});
    let spec = json!({"headGroupSpec": head, "enableInTreeAutoscaling": true});
    let object = |version, kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec});
    let pods = read(&object("ray.io/v1", "RayCluster", spec)).drafts.offspring.pods;
    let sent: Value = serde_json::from_slice(&pods[0].to_json()).unwrap();
    assert_eq!(sent["spec"]["containers"][1]["image"], "ray:2");
    let database = read(&object("postgresql.cnpg.io/v1", "Cluster", json!({}))).drafts.offspring;
    assert_eq!((database.pods.len(), database.built_by_operators.len()), (0, 1));
}

#[test]
fn a_pod_has_its_templates_annotations_and_an_owner_and_a_workload_with_none_has_no_draft() {
    let inject = json!({"annotations": {"sidecar.example.com/inject": "true"}});
    let web =
        with(deployment("web", json!({})), json!({"spec": {"template": {"metadata": inject}}}));
    let sent: Value =
        serde_json::from_slice(&read(&web).drafts.offspring.pods[0].to_json()).unwrap();
    assert_eq!(sent["metadata"]["annotations"], inject["annotations"]);
    assert_eq!(sent["metadata"]["ownerReferences"][0]["kind"], "ReplicaSet");
    assert!(read(&with(web, json!({"spec": {"replicas": 0}}))).drafts.offspring.pods.is_empty());
}

#[test]
fn the_answer_gives_the_size_the_ports_and_the_nodes_but_a_daemon_keeps_its_own_nodes() {
    for (kind, is_tolerant) in [("Deployment", true), ("DaemonSet", false)] {
        let Reading { demand, drafts, .. } = read(&workload(kind, "web", json!({}), json!({})));
        let mut pod: Value = serde_json::from_slice(&drafts.offspring.pods[0].to_json()).unwrap();
        let proxy = json!({"name": "proxy", "restartPolicy": "Always", "ports": [{"hostPort": 15001}], "resources": {"requests": {"cpu": "250m"}}});
        pod["spec"]["initContainers"] = json!([proxy]);
        pod["spec"]["tolerations"] = json!([{"key": "spot", "operator": "Exists"}]);
        let written = &demand.components()[0];
        let admitted =
            drafts.offspring.pods[0].admitted(written, written, &pod.to_string()).unwrap();
        assert_eq!((admitted.requests.cpu.0, admitted.pod_rules().host_ports.len()), (1250, 1));
        assert_eq!(admitted.verified().unwrap().sidecars.len(), 1);
        let tolerates =
            admitted.rules.tolerations.iter().any(|it| it.key.as_deref() == Some("spot"));
        assert_eq!(tolerates, is_tolerant);
    }
}

#[test]
fn a_groups_claim_template_becomes_a_volume_that_a_pod_may_have() {
    let spec = json!({"resources": {"requests": {"storage": "1Gi"}}});
    let group = json!({
        "workerTemplate": {"spec": {"containers": [{}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}],
    });
    let set = json!({
        "apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet",
        "metadata": {"name": "x"}, "spec": {"leaderWorkerTemplate": group},
    });
    let sent: Value =
        serde_json::from_slice(&read(&set).drafts.offspring.pods[0].to_json()).unwrap();
    let volume = json!({"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}});
    assert_eq!(sent["spec"]["volumes"], json!([volume]));
}
