//! What Berth says of a pod without asking, compared with what a real API server says.

use anyhow::Result;
use berth_testkit::{ControlPlane, NodeSpec, eventually};
use http::Method;
use serde_json::{Value, json};
use tonic::Code;

use super::generator::{pod_spec, workload};
use super::request_of;
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// `container` and `spec` are merge patches.
fn pod(mut base: Value, container: &Value, spec: &Value) -> Value {
    json_patch::merge(&mut base["containers"][0], container);
    json_patch::merge(&mut base, spec);
    base
}

fn security_variants() -> Vec<Value> {
    let mut hardened = pod_spec("1");
    hardened["securityContext"] =
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    hardened["containers"][0]["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let contexts = [
        json!({"privileged": true, "allowPrivilegeEscalation": true}),
        json!({"allowPrivilegeEscalation": null}),
        json!({"capabilities": {"add": ["NET_BIND_SERVICE"]}}),
        json!({"capabilities": {"add": ["CHOWN"]}}),
        json!({"capabilities": {"add": ["NET_ADMIN"]}}),
        json!({"capabilities": {"drop": ["all"]}}),
        json!({"runAsUser": 0}),
        json!({"runAsUser": 1000}),
        json!({"runAsNonRoot": false}),
        json!({"seccompProfile": {"type": "Unconfined"}}),
        json!({"appArmorProfile": {"type": "Unconfined"}}),
        json!({"appArmorProfile": {"type": "RuntimeDefault"}}),
        json!({"seLinuxOptions": {"type": "spc_t"}}),
        json!({"seLinuxOptions": {"type": "container_t", "level": "s0"}}),
        json!({"seLinuxOptions": {"role": "admin"}}),
    ];
    let containers = [
        json!({"ports": [{"containerPort": 80, "hostPort": 80}]}),
        json!({"ports": [{"containerPort": 80, "hostPort": 0}]}),
        json!({"livenessProbe": {"tcpSocket": {"port": 80, "host": "db"}}}),
    ];
    let sysctl = |name| json!({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}});
    let specs = [
        json!({}),
        json!({"hostNetwork": true}),
        json!({"hostPID": true}),
        json!({"hostIPC": true}),
        json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}),
        json!({"volumes": [{"name": "v", "nfs": {"server": "files", "path": "/"}}]}),
        json!({"volumes": [{"name": "v", "emptyDir": {}}, {"name": "w"}]}),
        json!({"securityContext": {"runAsNonRoot": null}}),
        json!({"securityContext": {"seccompProfile": null}}),
        json!({"initContainers": [{"name": "i", "image": "i"}]}),
        sysctl("net.ipv4.tcp_syncookies"),
        sysctl("kernel.msgmax"),
    ];
    let none = &json!({});
    let containers =
        contexts.into_iter().map(|it| json!({"securityContext": it})).chain(containers);
    let of_containers = containers.map(|it| pod(hardened.clone(), &it, none));
    let of_specs = specs.iter().map(|it| pod(hardened.clone(), none, it));
    of_containers.chain(of_specs).chain([pod_spec("1")]).collect()
}

fn validity_variants() -> Vec<Value> {
    let resources =
        |requests, limits| json!({"resources": {"requests": requests, "limits": limits}});
    let gpu = |count| json!({"nvidia.com/gpu": count});
    let containers = [
        resources(json!({}), json!({"cpu": "999m"})),
        resources(json!({}), json!({"cpu": "1000m"})),
        resources(json!({"memory": "1Gi"}), json!({"memory": "1G"})),
        resources(gpu(1), gpu(2)),
        resources(gpu(1), gpu(1)),
        resources(gpu(1), json!({})),
        resources(json!({}), gpu(1)),
        resources(json!({"hugepages-2Mi": "2Mi"}), json!({})),
    ];
    let terms =
        |terms| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
    let rule = |list: &str, key, operator, values| {
        terms(json!([{list: [{"key": key, "operator": operator, "values": values}]}]))
    };
    let avoiding = |value| {
        let selector =
            json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [value]}]});
        json!({"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", "labelSelector": selector}]}}})
    };
    let on_host = |port| json!({"hostNetwork": true, "containers": [{"name": "c", "image": "app", "ports": [{"containerPort": 80, "hostPort": port}]}]});
    let specs = [
        terms(json!([])),
        terms(Value::Null),
        terms(json!([{}])),
        json!({"affinity": {"nodeAffinity": {}}}),
        rule("matchExpressions", "disk", "NotIn", json!(["not a label!"])),
        rule("matchExpressions", "disk", "NotIn", json!([""])),
        rule("matchExpressions", "not a key", "Exists", json!([])),
        rule("matchExpressions", "cores", "Gt", json!(["many"])),
        rule("matchFields", "metadata.name", "In", json!(["a"])),
        rule("matchFields", "metadata.name", "In", json!(["a", "b"])),
        rule("matchFields", "spec.podCIDR", "In", json!(["a"])),
        avoiding("db"),
        avoiding("d b"),
        on_host(80),
        on_host(81),
        json!({"initContainers": [{"name": "i", "image": "i", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}]}),
        json!({"resources": {"requests": {"cpu": 3}, "limits": {"cpu": 2}}}),
    ];
    let none = &json!({});
    let of_containers = containers.iter().map(|it| pod(pod_spec("1"), it, none));
    of_containers.chain(specs.iter().map(|it| pod(pod_spec("1"), none, it))).collect()
}

#[tokio::test]
async fn berth_refuses_and_warns_of_the_very_pods_that_an_api_server_refuses() -> Result<()> {
    let nodes = NodeSpec::several(1, "4", "16Gi");
    let (berth, plane) =
        tokio::try_join!(Berth::start(Mode::Embedded), ControlPlane::start(nodes))?;
    for level in ["baseline", "restricted"] {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        let namespace = json!({"metadata": {"name": level, "labels": labels}});
        plane.request(Method::POST, "/api/v1/namespaces", namespace).await?;
    }
    berth.register(cluster("a"), &plane).await?;
    let refusal = async |pod: &Value, namespace: &str| {
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        plane.request(Method::POST, &path, pod.clone()).await.err().map(|it| it.to_string())
    };
    let pods = |specs: Vec<Value>| specs.into_iter().map(|it| workload("Pod", "web", 1, it));
    eventually(async || berth.resources("a").await).await?;

    for pod in pods(security_variants()) {
        for level in ["default", "baseline", "restricted"] {
            let real = refusal(&pod, level).await;
            assert!(real.iter().all(|it| it.contains("violates PodSecurity")), "{real:?}");
            let warnings =
                berth.dry_run(request_of(std::slice::from_ref(&pod), level)).await?.warning_details;
            let is_warned = warnings.iter().any(|it| it.reason == "POD_SECURITY_NOT_CHECKED");
            assert_eq!(is_warned, real.is_some(), "{level}: {pod}: {warnings:?}, {real:?}");
        }
    }
    for pod in pods(validity_variants()) {
        let real = refusal(&pod, "default").await;
        let ours = berth.dry_run(request_of(std::slice::from_ref(&pod), "default")).await.err();
        let expected = real.as_ref().map(|_| Code::InvalidArgument);
        assert_eq!(ours.as_ref().map(|it| it.code()), expected, "{pod}: {ours:?}, {real:?}");
    }
    Ok(())
}
