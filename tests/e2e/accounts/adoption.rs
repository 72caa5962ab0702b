//! Adopting with what the pods and the namespace say, and draining what was adopted.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, PodSpec};
use serde_json::json;

use super::rig::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode};
use crate::environments::samples::{claim, web, workload};

const ZONE: &str = "topology.kubernetes.io/zone";

fn in_region(name: &str, region: &str) -> Cluster {
    Cluster { region: region.into(), ..cluster(name) }
}

fn over_zones(zones: [&str; 2]) -> Vec<NodeSpec> {
    NodeSpec::several(2, "8", "16Gi")
        .into_iter()
        .zip(zones)
        .map(|(node, zone)| node.label(ZONE, zone))
        .collect()
}

#[tokio::test]
async fn what_is_adopted_keeps_its_rules_tenant_storage_and_bounds_through_a_drain() -> Result<()> {
    let (berth, site) =
        tokio::try_join!(Berth::start(Mode::Embedded), Site::start(over_zones(["x", "y"])))?;
    let (mut apart, mut spread) =
        (web(2, "web:1", "1"), workload("Deployment", "worker", 2, "worker:1", "1"));
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    apart["spec"]["template"]["spec"]["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    spread["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([{
        "topologyKey": ZONE, "maxSkew": 1, "minDomains": 2, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "worker"}},
    }]);
    for object in [&apart, &spread, &claim("data")] {
        site.create("shop", object).await?;
    }
    site.plane
        .patch(
            "/api/v1/namespaces/shop",
            json!({"metadata": {"labels": {"berth.dev/tenant": "acme"}}}),
        )
        .await?;
    berth.register(in_region("home", "eu"), &site.plane).await?;
    berth.millicores_become("home", [4000, 0, 12_000]).await?;
    let (_one_node, _one_zone, far, _outside) = tokio::try_join!(
        berth.add(
            in_region("one-node", "eu"),
            [NodeSpec::new("big", "64", "64Gi").label(ZONE, "x")]
        ),
        berth.add(in_region("one-zone", "eu"), over_zones(["x", "x"])),
        berth.add(in_region("far", "us"), over_zones(["x", "y"])),
        berth.add(in_region("outside", "eu"), over_zones(["x", "y"])),
    )?;
    berth.create_pool(pool("prod", &["home", "one-node", "one-zone", "far"])).await?;

    berth
        .comes_to_say(
            "adopt home --dry-run",
            "claims of 1Gi, which are not counted; to count them, set --storage-from-claims",
        )
        .await?;
    berth
        .comes_to_say(
            "adopt home --dry-run",
            "berth.dev/tenant=acme, which is not used; to use it, set --tenant-from-namespace",
        )
        .await?;
    let said = berth
        .output("adopt home --tenant-from-namespace --storage-from-claims --pool prod -l region")
        .await?;
    assert!(!said.contains("warning"), "{said}");
    assert_eq!(
        (berth.charged("cpu").await?, berth.charged("storage").await?),
        ("4".into(), "1Gi".into())
    );

    let decision = berth.output("allocation move shop --dry-run").await?;
    for reason in
        ["ruled out by an anti-affinity", "ruled out by its topology spread", "not in pool prod"]
    {
        assert!(decision.contains(reason), "{decision}");
    }
    let plan = berth.output("cluster drain home --dry-run").await?;
    for words in [
        "acme/shop far",
        "acme/shop: it has volumes, whose data stays on home",
        "acme/shop: it leaves the region eu for us",
    ] {
        assert!(plan.contains(words), "{plan}");
    }

    site.plane.add_pod(PodSpec::new("wiki", "1", "1Gi").on("node-1")).await?;
    far.add_pod(PodSpec::new("wiki", "1", "1Gi").on("node-1")).await?;
    berth.comes_to_say("adopt home -n default", "Adopted 1 application").await?;
    berth.comes_to_say("adopt far", "as default-far").await?;
    far.add_pod(PodSpec::new("later", "1", "1Gi").on("node-1")).await?;
    berth.comes_to_say("adopt far", "Adopted 0 applications").await?;
    for other in ["one-node", "one-zone", "outside"] {
        berth.output(&format!("cluster update {other} --state maintenance")).await?;
    }
    berth
        .comes_to_say("cluster drain far --dry-run", "default-far: on its new cluster, allocation")
        .await
}
