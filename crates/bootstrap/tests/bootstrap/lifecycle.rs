//! Bootstraps from start to end, with a real scheduler and real controllers.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use berth_bootstrap::{Bootstrap, Change, Data, ObjectRef, Profile, Step, summary};
use berth_kube::objects::text;
use berth_kube::workloads::Rollout;
use berth_testkit::{User, eventually};
use serde_json::{Value, json};

use crate::cluster::{Cluster, apply, bootstrap, connect, core, grant, unbootstrap};
use crate::fixtures::{files_of, shipped, with_addon};

async fn only_these_are_left(cluster: &Cluster, expected: &[&str]) -> Result<()> {
    eventually(async || {
        let left = Vec::from_iter(cluster.versions().await?.into_keys());
        let pods = cluster.pods(None).await?;
        ensure!(left == expected && pods.is_empty(), "{left:?} and {} pods", pods.len());
        Ok(())
    })
    .await
}

/// What a dry run would do, but for what it would leave unchanged.
async fn planned(
    cluster: &Cluster,
    profile: &Profile,
    password: &str,
) -> Result<BTreeMap<String, Change>> {
    let bootstrap = Bootstrap { client: &cluster.admin, profile, password: &password.into() };
    let plan = bootstrap.dry_run().await?;
    for secret in plan.iter().filter(|planned| planned.object.kind == "Secret") {
        let values = secret.manifest.iter().flat_map(|manifest| manifest["data"].as_object());
        assert!(values.flatten().all(|(_, value)| value == "***"), "{}", secret.object);
    }
    let changes = plan.into_iter().filter(|planned| planned.change != Change::Unchanged);
    Ok(changes.map(|planned| (planned.object.to_string(), planned.change)).collect())
}

#[tokio::test]
async fn each_shipped_profile_installs_repeats_repairs_and_leaves_only_data() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    grant(&cluster.objects, &berth_testkit::shipped_rules(&["bootstrap", "logging"])?).await?;
    let guest = connect(&cluster.plane, User::Guest).await?;
    eventually(async || Ok(guest.objects().list("v1", "Secret", None, "").await?)).await?;
    let mut data = vec!["Namespace berth-build", "PersistentVolumeClaim berth-build/registry-data"];

    for (name, client) in [("default", &guest), ("k3s", &guest), ("logging", &cluster.admin)] {
        let profile = shipped(name);
        bootstrap(client, &profile, "one").await?;
        for workload in summary(&profile).workloads {
            assert_eq!(cluster.objects.rollout(&workload).await?, Rollout::Done, "{workload}");
        }
        let mut first = cluster.versions().await?;
        // Controllers copy the label to these, and write them in their own time.
        first.retain(|object, _| !object.starts_with("Endpoint"));
        bootstrap(client, &profile, "one").await?;
        let mut second = cluster.versions().await?;
        second.retain(|object, _| !object.starts_with("Endpoint"));
        assert_eq!(first, second, "{name}");
        assert_eq!(planned(&cluster, &profile, "one").await?, BTreeMap::new());

        let service = core("Service", "berth-build", "registry");
        let deleted = cluster.get(&service).await?;
        cluster.objects.delete(&service, text(&deleted["metadata"]["uid"])).await?;
        let account = core("ServiceAccount", "berth-build", "builder");
        let drift = json!({"automountServiceAccountToken": true});
        cluster
            .plane
            .patch("/api/v1/namespaces/berth-build/serviceaccounts/builder", drift)
            .await?;
        bootstrap(client, &profile, "one").await?;
        assert_eq!(cluster.get(&account).await?["automountServiceAccountToken"], false);
        let service = cluster.get(&service).await?;
        assert_eq!(service["spec"]["ports"][0]["port"], 5000);
        if name == "k3s" {
            let settings = cluster.get(&core("Secret", "berth-nodes", "registry-mirror")).await?;
            let ip = text(&service["spec"]["clusterIP"]);
            assert_eq!(files_of(&settings)["endpoint"], format!("http://{ip}:5000"));
        }

        unbootstrap(client, Data::Keep).await?;
        if name == "logging" {
            data.insert(1, "Namespace berth-logging");
            data.push("PersistentVolumeClaim berth-logging/elasticsearch-data");
        }
        only_these_are_left(&cluster, &data).await?;
    }
    unbootstrap(&guest, Data::Delete).await?;
    only_these_are_left(&cluster, &[]).await
}

fn mode(pod: &Value) -> &str {
    text(&pod["metadata"]["annotations"]["berth.dev/mode"])
}

async fn agents(cluster: &Cluster) -> Result<Vec<Value>> {
    cluster.pods(Some("berth-nodes")).await
}

/// Drops `work` once it has stalled on a held pod in `held` mode, and returns every node's mode.
async fn modes_when_stalled(
    cluster: &Cluster,
    held: &'static str,
    waits: &Mutex<Vec<String>>,
    work: impl Future,
) -> Result<Vec<String>> {
    cluster.kubelet.hold_pods(move |pod| mode(pod) == held);
    waits.lock().unwrap().clear();
    let stalled = eventually(async || {
        let is_stall = |wait: &&String| wait.ends_with("1 of 3 pods updated, 2 available");
        ensure!(waits.lock().unwrap().iter().filter(is_stall).count() >= 3, "{waits:?}");
        let mut modes = Vec::from_iter(agents(cluster).await?.iter().map(|pod| mode(pod).into()));
        modes.sort();
        ensure!(modes.contains(&held.to_owned()), "{modes:?}");
        Ok(modes)
    });
    let modes = tokio::select! {
        _ = work => panic!("it did not wait for the held node"),
        modes = stalled => modes,
    };
    cluster.kubelet.hold_pods(|_| false);
    modes
}

#[tokio::test]
async fn nodes_change_one_at_a_time_from_first_install_to_removal() -> Result<()> {
    let cluster = Cluster::start(3).await?;
    let (client, k3s, password) = (&cluster.admin, &shipped("k3s"), &"one".into());
    let waits = Mutex::new(Vec::new());
    let on_wait = |wait: &str| waits.lock().unwrap().push(wait.to_owned());
    let install = Bootstrap { client, profile: k3s, password };
    for step in [Step::Build, Step::Registry, Step::NodeNamespace] {
        install.run(&step, &|_| ()).await?;
    }
    let work = install.run(&Step::Mirror, &on_wait);
    assert_eq!(
        modes_when_stalled(&cluster, "install", &waits, work).await?,
        ["idle", "idle", "install"]
    );
    bootstrap(client, k3s, "one").await?;
    assert!(agents(&cluster).await?.iter().all(|pod| mode(pod) == "install"));

    // A new password is shown masked, and then reaches the registry and every node.
    let plan = planned(&cluster, k3s, "two").await?;
    let Change::Update(fields) = &plan["Secret berth-build/registry-auth"] else {
        panic!("{plan:?}")
    };
    assert_eq!(
        json!([fields[0].path, fields[0].before, fields[0].after]),
        json!(["data.htpasswd", "***", "***"])
    );
    let before = cluster.pods(None).await?;
    bootstrap(client, k3s, "two").await?;
    let settings = cluster.get(&core("Secret", "berth-nodes", "registry-mirror")).await?;
    assert!(files_of(&settings)["configs"].contains("\"two\""));
    assert_eq!(before.len(), 4);
    for pod in before {
        assert_eq!(cluster.get(&ObjectRef::of(&pod)?).await?, Value::Null);
    }

    let without_mirror = Bootstrap { profile: &shipped("default"), ..install };
    let work = without_mirror.run(&Step::Prune, &on_wait);
    assert_eq!(
        modes_when_stalled(&cluster, "remove", &waits, work).await?,
        ["install", "install", "remove"]
    );
    Ok(())
}

const FULL: &str = "
registry: {nodePort: {enabled: true}}
nodes: {dns: {enabled: true}}
addons: [{name: widgets, namespace: tools, createNamespace: true, files: [addons/own.yaml]}]
obsolete:
- {apiVersion: v1, kind: ConfigMap, namespace: default, name: old}
- {apiVersion: gone.example/v1, kind: Gone, name: never}
";
const WIDGETS: &str = "
{apiVersion: toys.example/v1, kind: Widget, metadata: {name: first}}
---
{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: sesame}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: toys}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.toys.example}
spec:
  group: toys.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";
const ALREADY_THERE: &str = "
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: old}}
---
apiVersion: v1
kind: Service
metadata: {namespace: kube-system, name: rke2-coredns, labels: {k8s-app: kube-dns}}
spec:
  selector: {app: coredns}
  ports: [{name: udp, port: 53, protocol: UDP, targetPort: 1053}, {name: metrics, port: 9153}]
";

#[tokio::test]
async fn optional_steps_are_planned_installed_and_pruned_but_for_data() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    apply(&cluster.objects, ALREADY_THERE).await?;
    let full = with_addon(FULL, WIDGETS);
    let mut plan = planned(&cluster, &full, "one").await?;
    assert_eq!(plan.remove("ConfigMap default/old"), Some(Change::Delete));
    assert!(plan.contains_key("Widget tools/first") && plan.values().all(|c| *c == Change::Create));
    assert_eq!(cluster.versions().await?, BTreeMap::new());

    bootstrap(&cluster.admin, &full, "one").await?;
    assert_eq!(planned(&cluster, &full, "one").await?, BTreeMap::new());
    let node_port = cluster.get(&core("Service", "berth-build", "registry-node-port")).await?;
    assert_eq!(node_port["spec"]["ports"][0]["nodePort"], 30500);
    let dns = &cluster.get(&core("Service", "kube-system", "berth-node-dns")).await?["spec"];
    assert_eq!(dns["selector"], json!({"app": "coredns"}));
    assert_eq!(
        dns["ports"],
        json!([{"name": "udp", "protocol": "UDP", "port": 5353, "targetPort": 1053}])
    );
    let settings = cluster.get(&core("Secret", "berth-nodes", "node-dns")).await?;
    assert_eq!(files_of(&settings)["address"], text(&dns["clusterIP"]));

    let theirs =
        "{apiVersion: toys.example/v1, kind: Widget, metadata: {namespace: default, name: theirs}}";
    apply(&cluster.objects, theirs).await?;
    let smaller =
        with_addon("registry: {claim: other, nodePort: {enabled: true, name: outside}}", "");
    let mut plan = planned(&cluster, &smaller, "one").await?;
    plan.retain(|_, change| *change == Change::Delete);
    let mut expected = cluster.versions().await?;
    bootstrap(&cluster.admin, &smaller, "one").await?;
    let left = cluster.versions().await?;
    expected.retain(|object, _| !left.contains_key(object) && !object.starts_with("Endpoint"));
    assert_eq!(Vec::from_iter(plan.keys()), Vec::from_iter(expected.keys()));
    for gone in ["Widget tools/first", "Secret tools/key", "Namespace berth-nodes"] {
        assert!(plan.contains_key(gone), "{gone}");
    }
    for kept in [
        "PersistentVolumeClaim berth-build/registry-data",
        "PersistentVolumeClaim tools/toys",
        "CustomResourceDefinition widgets.toys.example",
    ] {
        assert!(left.contains_key(kept), "{kept}");
    }
    only_what_it_made_is_touched(&cluster, &smaller).await
}

/// They are applied as an environment's objects are, with Berth as their field manager.
const COPIES: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {berth.dev/tenant: acme}}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: pull, labels: {berth.dev/bootstrap: credentials}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: shop, name: stuck, labels: {berth.dev/bootstrap: addon}, finalizers: [example.com/hold]}
";

async fn only_what_it_made_is_touched(cluster: &Cluster, profile: &Profile) -> Result<()> {
    apply(&cluster.objects, COPIES).await?;
    let forget = json!({"metadata": {"annotations": {"berth.dev/bootstrap-namespaces": null}}});
    for namespace in ["berth-build", "tools"] {
        // As 0.1.0 left it.
        cluster.plane.patch(&format!("/api/v1/namespaces/{namespace}"), forget.clone()).await?;
    }
    bootstrap(&cluster.admin, profile, "one").await?;

    apply(&cluster.objects, &COPIES.replace("shop", "blog").replace("berth.dev/tenant", "team"))
        .await?;
    bootstrap(&cluster.admin, profile, "one").await?;
    unbootstrap(&cluster.admin, Data::Delete).await?;
    let left =
        ["ConfigMap blog/stuck", "ConfigMap shop/stuck", "Secret blog/pull", "Secret shop/pull"];
    only_these_are_left(cluster, &left).await
}
