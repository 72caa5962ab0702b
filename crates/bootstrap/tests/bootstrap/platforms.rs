//! Bootstraps of clusters that are not fresh, whole and permissive.

use std::process::Command;

use anyhow::Result;
use berth_bootstrap::{Bootstrap, Change, ObjectRef, Step};
use berth_kube::objects::{items, text};
use berth_model::FailureReason;
use berth_testkit::{NodeSpec, User, eventually, output_of};
use serde_json::{Value, json};

use crate::cluster::{Cluster, apply, bootstrap, connect, core, grant};
use crate::fixtures::{of_kind, profile, rendered};

const GROWING: &str = "
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: stand-in.berth.dev, allowVolumeExpansion: true,
 metadata: {name: growing, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}}
";

#[tokio::test]
async fn neither_rancher_nor_a_node_that_is_down_nor_a_grown_claim_stops_a_bootstrap() -> Result<()>
{
    let cluster = Cluster::start(2).await?;
    apply(&cluster.objects, GROWING).await?;
    cluster
        .plane
        .add_nodes([NodeSpec::new("down", "4", "8Gi").not_ready().tainted("down")])
        .await?;
    cluster.kubelet.stop_on("down");
    let rules = berth_testkit::shipped_rules(&["placement", "bootstrap", "logging"])?;
    grant(&cluster.objects, &rules).await?;
    cluster.plane.imitate_rancher().await?;
    let client = &connect(&cluster.plane, User::Guest).await?;
    bootstrap(client, &profile("extends: logging\ntimeoutSeconds: 60"), "one").await?;

    let claims = [("berth-build", "registry-data"), ("berth-logging", "elasticsearch-data")];
    let grown = json!({"requests": {"storage": "30Gi"}});
    for (namespace, name) in claims {
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
        cluster.plane.patch(&path, json!({"spec": {"resources": grown}})).await?;
    }
    let with_shipper = |image: &str, seconds: u32| {
        let addon = format!("{{name: logging, values: {{shipperImage: {image}}}}}");
        profile(&format!("extends: logging\ntimeoutSeconds: {seconds}\naddons: [{addon}]"))
    };
    let newer = &with_shipper("newer", 60);
    let plan = Bootstrap { client, profile: newer, password: &"one".into() }.dry_run().await?;
    let changed = plan.iter().filter(|it| it.change != Change::Unchanged);
    assert_eq!(Vec::from_iter(changed.map(|it| &it.object.kind)), ["DaemonSet"]);
    bootstrap(client, newer, "one").await?;
    for (namespace, name) in claims {
        let claim = cluster.get(&core("PersistentVolumeClaim", namespace, name)).await?;
        assert_eq!(claim["spec"]["resources"], grown);
    }
    let pods = cluster.pods(Some("berth-logging")).await?;
    let has_shipped = |pod: &&Value| {
        pod["spec"]["containers"][0]["image"] == "newer" && pod["status"]["phase"] == "Running"
    };
    assert_eq!(pods.iter().filter(has_shipped).count(), 2);

    // A node that is ready is still waited for.
    cluster.kubelet.hold_pods(|pod| pod["spec"]["nodeName"] != "node-1");
    let stuck = Bootstrap { client, profile: &with_shipper("newest", 2), password: &"one".into() };
    let error = stuck.run(&Step::Addon("logging".into()), &|_| ()).await.unwrap_err();
    assert!(error.message.contains("DaemonSet berth-logging/berth-log-shipper"), "{error}");
    a_node_that_is_down_stops_only_a_change_to_the_nodes(&cluster).await
}

async fn a_node_that_is_down_stops_only_a_change_to_the_nodes(cluster: &Cluster) -> Result<()> {
    cluster.kubelet.hold_pods(|_| false);
    cluster.kubelet.start_on("down");
    let (client, k3s) = (&cluster.admin, &profile("extends: k3s\ntimeoutSeconds: 60"));
    for step in [Step::NodeNamespace, Step::Mirror] {
        Bootstrap { client, profile: k3s, password: &"one".into() }.run(&step, &|_| ()).await?;
    }
    cluster.kubelet.hold_pods(|pod| pod["spec"]["nodeName"] == "down");
    let pods = "/api/v1/namespaces/berth-nodes/pods?fieldSelector=spec.nodeName%3Ddown";
    cluster.plane.request(http::Method::DELETE, pods, Value::Null).await?;
    let mirror = ObjectRef::new("apps/v1", "DaemonSet", Some("berth-nodes"), "registry-mirror");
    eventually(async || {
        let status = &cluster.get(&mirror).await?["status"];
        anyhow::ensure!(status["numberAvailable"] == 2 && status["updatedNumberScheduled"] == 3);
        Ok(())
    })
    .await?;
    Bootstrap { client, profile: k3s, password: &"one".into() }.run(&Step::Mirror, &|_| ()).await?;

    cluster.kubelet.stop_on("down");
    let change = async |settings: &str| {
        let profile = &profile(&format!("extends: k3s\n{settings}"));
        Bootstrap { client, profile, password: &"two".into() }.run(&Step::Mirror, &|_| ()).await
    };
    for node in ["node-1", "node-2"] {
        let labelled = json!({"metadata": {"labels": {"works": "well"}}});
        cluster.plane.patch(&format!("/api/v1/nodes/{node}"), labelled).await?;
    }
    // The controller waits for a deleted pod, also on a node that it no longer selects.
    let without_it = "nodes: {selector: {works: well}}";
    for selector in ["", without_it] {
        let cause = "the node down is not ready, so the pod registry-mirror-";
        eventually(async || match change(&format!("timeoutSeconds: 1\n{selector}")).await {
            Err(error)
                if error.message.contains(cause) && error.message.ends_with("cannot end") =>
            {
                Ok(())
            }
            other => anyhow::bail!("{other:?}"),
        })
        .await?;
    }
    cluster.plane.request(http::Method::DELETE, pods, json!({"gracePeriodSeconds": 0})).await?;
    Ok(change(&format!("timeoutSeconds: 60\n{without_it}")).await?)
}

#[tokio::test]
async fn on_openshift_the_registry_asks_for_no_user_unless_the_profile_does() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    cluster.plane.imitate_openshift().await?;
    let unset = "extends: logging\naddons: [{name: logging, values: {runAsUser: null}}]";
    bootstrap(&cluster.admin, &profile(unset), "one").await?;
    let registry = ObjectRef::new("apps/v1", "Deployment", Some("berth-build"), "registry");
    let pod = &cluster.get(&registry).await?["spec"]["template"];
    assert_eq!(pod["metadata"]["annotations"]["openshift.io/required-scc"], "restricted-v2");

    let fixed = profile("timeoutSeconds: 1\nregistry: {runAsUser: 1000}");
    eventually(async || match bootstrap(&cluster.admin, &fixed, "one").await {
        Err(error) if error.reason == FailureReason::ObjectRefused => Ok(()),
        other => anyhow::bail!("{other:?}"),
    })
    .await
}

#[test]
fn the_registrys_user_can_be_set_or_unset_and_the_default_is_stored_as_it_always_was() {
    for (given, id) in
        [("auto", json!(1000)), ("7", json!(7)), ("none", json!(null)), ("~", json!(null))]
    {
        let profile = profile(&format!("registry: {{runAsUser: {given}}}"));
        let stored = json!(profile);
        assert_eq!(stored["settings"]["registry"].get("runAsUser").is_none(), given == "auto");
        let objects = rendered(&serde_json::from_value(stored).unwrap(), &Step::Registry, "x");
        let context =
            &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["securityContext"];
        assert_eq!(["runAsUser", "runAsGroup", "fsGroup"].map(|it| &context[it]), [&id; 3]);
    }
}

/// The URL and the body of each call that the hook makes.
fn calls_of_elasticsearchs_hook(values: &str) -> Result<Vec<(String, Value)>> {
    let profile = profile(&format!("extends: full\naddons: [{{name: logging, values: {values}}}]"));
    let objects = rendered(&profile, &Step::Addon("logging".into()), "x");
    let container = &of_kind(&objects, "StatefulSet")["spec"]["template"]["spec"]["containers"][0];
    let hook: Vec<_> =
        items(&container["lifecycle"]["postStart"]["exec"]["command"]).map(text).collect();
    // It prints its last two arguments, and dials nothing.
    let curl = r#"curl() { shift $(($# - 2)); printf '["%s", %s]' "$2" "$1"; }"#;
    let mut shell = Command::new(hook[0]);
    shell.args([hook[1], &format!("{curl}\n{}", hook[2])]);
    shell.envs(items(&container["env"]).map(|it| (text(&it["name"]), text(&it["value"]))));
    let said = output_of(&mut shell)?;
    Ok(serde_json::Deserializer::from_str(&said).into_iter().collect::<Result<_, _>>()?)
}

#[test]
fn elasticsearch_is_told_to_delete_old_indexes_before_it_is_ready() -> Result<()> {
    let deletion = json!({"delete": {"min_age": "14d", "actions": {"delete": {}}}});
    for (values, phases) in [("{}", deletion), ("{retention: null}", json!({}))] {
        let [(url, policy), (_, template)] = &calls_of_elasticsearchs_hook(values)?[..] else {
            panic!("{values}")
        };
        assert_eq!(policy["policy"]["phases"], phases);
        assert_eq!(template["index_patterns"], json!(["kubernetes-*"]));
        let name = text(&template["template"]["settings"]["index.lifecycle.name"]);
        assert!(url.ends_with(&format!(":9200/_ilm/policy/{name}")), "{url}");
    }
    Ok(())
}
