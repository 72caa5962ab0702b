//! A cluster that a ClusterClass made, which hosts its own Cluster API of before 1.12.

use anyhow::{Result, ensure};
use berth_testkit::machines::{MachineApi, crd};
use berth_testkit::{PodSpec, eventually};
use serde_json::{Map, Value, json};

use super::calls::{assert_refused, group};
use super::rig::Rig;

/// Its machines' template has no taints.
async fn install_older_api(rig: &Rig) -> Result<()> {
    let api_version = rig.api.api_version();
    let mut crds = ["MachineDeployment", "MachineSet", "Machine", "Cluster"]
        .map(|kind| crd(api_version, kind, true))
        .to_vec();
    crds.push(crd(&format!("controlplane.{api_version}"), "KubeadmControlPlane", true));
    let (free, text) = (
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
        json!({"type": "string"}),
    );
    let object = |fields: &[(&str, &Value)]| {
        let fields: Map<_, _> =
            fields.iter().map(|(name, it)| (name.to_string(), (*it).clone())).collect();
        json!({"type": "object", "properties": fields})
    };
    let machine = object(&[
        ("clusterName", &text),
        ("version", &text),
        ("bootstrap", &free),
        ("infrastructureRef", &free),
    ]);
    let spec = object(&[
        ("clusterName", &text),
        ("replicas", &json!({"type": "integer"})),
        ("paused", &json!({"type": "boolean"})),
        ("selector", &free),
        ("template", &object(&[("metadata", &free), ("spec", &machine)])),
    ]);
    crds[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        object(&[("spec", &spec), ("status", &free)]);
    rig.host.install_crds(&crds).await
}

#[tokio::test]
async fn what_a_topology_owns_is_changed_through_the_cluster() -> Result<()> {
    let mut rig = Rig::bare(MachineApi::ClusterApiV1beta1).await?;
    install_older_api(&rig).await?;
    rig.configure("eu").await?;
    rig.create(group("eu-md-x7k", 1)).await?;
    let tainted = rig.patch("eu-md-x7k", json!({"taints": ["a:NoSchedule"]})).await;
    assert_refused(tainted, "INVALID_FIELD", "this release of Cluster API has none");

    let (cluster, entry) =
        (rig.path("clusters/eu"), json!({"name": "md", "class": "worker", "replicas": 1}));
    let topology = json!({"version": "v1.33.5", "workers": {"machineDeployments": [entry]}});
    rig.host.patch(&cluster, json!({"spec": {"topology": topology}})).await?;
    let labels = json!({"topology.cluster.x-k8s.io/owned": "", "topology.cluster.x-k8s.io/deployment-name": "md"});
    rig.edit("eu-md-x7k", json!({"metadata": {"labels": labels}})).await?;
    let topology = async || anyhow::Ok(rig.read(&cluster).await?["spec"]["topology"].take());

    rig.patch("eu-md-x7k", json!({"replicas": 2})).await?;
    let entries = json!([{"name": "md", "class": "worker", "replicas": 2}]);
    assert_eq!(topology().await?["workers"]["machineDeployments"], entries);
    let older = rig.patch("eu-md-x7k", json!({"kubeletVersion": "1.32.0"})).await;
    assert_refused(older, "FORBIDDEN_TRANSITION", "edit spec.topology of Cluster default/eu");
    assert_refused(rig.delete("eu-md-x7k", "").await, "FORBIDDEN_TRANSITION", "ClusterClass");
    rig.becomes_ready("eu-md-x7k").await?;

    // From here the test plays the topology's controller.
    let upgrade = rig.upgrade("1.34.1", false).await?.operation.unwrap();
    eventually(async || {
        ensure!(topology().await?["version"] == "v1.34.1");
        Ok(())
    })
    .await?;
    assert_eq!(rig.read(&rig.control_plane_path()).await?["spec"]["version"], "v1.33.5");
    rig.run_version("1.34.1");
    rig.report_control_plane("1.34.1").await?;
    rig.waits_for(&upgrade, "eu-md-x7k to be given the version 1.34.1").await?;
    rig.edit("eu-md-x7k", json!({"spec": {"template": {"spec": {"version": "v1.34.1"}}}})).await?;
    rig.succeeds(&upgrade).await?;
    assert_eq!(rig.kubelets().await?, ["v1.34.1"; 2]);

    let node = rig.machines("eu-md-x7k").await?.remove(0).node.unwrap().name;
    let pod =
        PodSpec::new("capi", "1", "1Gi").labels([("cluster.x-k8s.io/provider", "cluster-api")]);
    rig.host.add_pod(pod.on(&node)).await?;
    assert_refused(rig.pause(true).await, "FORBIDDEN_TRANSITION", "default/capi");
    Ok(())
}
