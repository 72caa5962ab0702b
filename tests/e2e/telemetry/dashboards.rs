//! The shipped dashboards, alerts and list of metrics, against a working system.

use std::collections::BTreeSet;

use berth_proto::v1::tenant_service_client::TenantServiceClient;
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, User};
use regex::Regex;
use serde_json::{Value, json};

use super::prometheus::Prometheus;
use super::*;
use crate::calls::{cluster, map, request};
use crate::deployment::{Mode, get};
use crate::gitops::rig::{Hub, WEB, start_operator};
use crate::placements::cores;

/// Each panel's queries, with Grafana's variables filled in.
fn panel_queries() -> Result<Vec<String>> {
    let mut queries = Vec::new();
    for dashboard in shipped_dashboards()?.values() {
        for panel in panels(dashboard).filter(|it| it["type"] != "row") {
            let targets = panel["targets"].as_array().filter(|targets| !targets.is_empty());
            for target in targets.with_context(|| format!("{panel} asks for nothing"))? {
                let query = target["expr"].as_str().unwrap();
                let query = query.replace("$cluster", ".+").replace("$tenant", ".+");
                queries.push(query.replace("$__rate_interval", "10m").replace("$__range", "3h"));
            }
        }
    }
    Ok(queries)
}

/// The names of the metrics and labels in a query.
fn names_in(query: &str) -> Result<BTreeSet<String>> {
    let bare = Regex::new(r#""[^"]*"|\[\w+\]|\w+ ?\(|\b(and|or|sum|min|max|count)\b"#)?;
    let (bare, name) = (bare.replace_all(query, " "), Regex::new(r"[a-z_]\w*")?);
    Ok(name.find_iter(&bare).map(|found| found.as_str().into()).collect())
}

/// One placement gives way to another, and returns when that is deleted.
async fn preempt(berth: &Berth) -> Result<()> {
    let mut spec = cores("2");
    spec.components[0].replicas = Some(2);
    berth.apply("dev/low", PlacementSpec { preemptible: true, ..spec.clone() }).await?;
    berth.apply("shop/high", PlacementSpec { priority: 1, ..spec }).await?;
    for name in ["shop/high", "dev/low"] {
        berth.placement_becomes(name, PlacementState::Placed).await?;
        berth.delete_placement(name).await?;
    }
    Ok(())
}

/// Limits each resource that has a panel, and one of them to nothing.
async fn set_quota(berth: &Berth) -> Result<()> {
    let quota = map(&[
        ("cpu", "4"),
        ("memory", "8Gi"),
        ("storage", "100Gi"),
        ("applications", "10"),
        ("nvidia.com/gpu", "0"),
    ]);
    let tenant = Tenant { name: "acme".into(), quota, ..Default::default() };
    let update = UpdateTenantRequest { tenant: Some(tenant), ..Default::default() };
    TenantServiceClient::new(berth.client.channel()).update_tenant(update).await?;
    Ok(())
}

/// Placements, a refusal, a probe on request and a bootstrap that fails.
async fn work(berth: &Berth) -> Result<()> {
    preempt(berth).await?;
    berth.allocate(AllocateRequest { tenant: "acme".into(), ..request(1, "500m") }).await?;
    berth.allocate(request(1, "3500m")).await.unwrap_err();
    let mut clusters = berth.client.clusters();
    clusters.probe_cluster(ProbeClusterRequest { name: "a".into() }).await?;
    let order = BootstrapClusterRequest { name: "b".into(), ..Default::default() };
    let begun = clusters.bootstrap_cluster(order).await?.into_inner().operation;
    ensure!(outcome(berth, begun).await? == OperationState::Failed);
    Ok(())
}

#[tokio::test]
async fn every_panel_has_data_and_alerts_follow_faults() -> Result<()> {
    let nodes =
        ["n1", "n2"].map(|name| NodeSpec::new(name, "3", "8Gi").resource("nvidia.com/gpu", "1"));
    let (mut berth, plane, other, hub) = tokio::try_join!(
        Berth::start_with(Mode::Separate, &[("BERTH_STEP_ATTEMPTS", "1")]),
        ControlPlane::borrow(nodes),
        ControlPlane::borrow(NodeSpec::several(1, "1", "1Gi")),
        Hub::start(),
    )?;
    hub.serve(&mut berth)?;
    let operator = start_operator(&berth).await?;
    // It is refused, so it changes no count of placements.
    hub.create(WEB, json!({"components": [{"requests": {"cpu": "none"}}]})).await?;
    let prometheus = Prometheus::scraping(&berth, &operator.http).await?;
    plane.add_pod(PodSpec::new("web", "250m", "1Gi").on("n1")).await?;
    berth.register(cluster("a"), &plane).await?;
    // Its bootstrap fails, so it takes no placements.
    let front = Front::start(&other, User::Berth).await?;
    front.answer("/api/v1/namespaces/berth-build", 403, "");
    let request_b = RegisterClusterRequest {
        cluster: Some(cluster("b")),
        kubeconfig: front.kubeconfig().to_string(),
        ..Default::default()
    };
    let begun = berth.client.clusters().register_cluster(request_b).await?.into_inner().operation;
    assert_eq!(outcome(&berth, begun).await?, OperationState::Failed);

    set_quota(&berth).await?;
    // A rate needs two different samples.
    work(&berth).await?;
    prometheus.comes_to("up", &[1.0; 4]).await?;
    prometheus.comes_to("berth_cluster_placements_total", &[4.0]).await?;
    prometheus.comes_to("berth_operation_duration_seconds_count", &[2.0]).await?;
    prometheus.comes_to("sum(berth_ready)", &[4.0]).await?;
    work(&berth).await?;
    berth.apply("ml/huge", cores("64")).await?;
    for (query, value) in [
        (r#"berth_cluster_cpu_cores{cluster="a", state="requested"}"#, 0.25),
        (r#"berth_cluster_cpu_cores{cluster="a", state="held"}"#, 1.0),
        (r#"berth_cluster_cpu_cores{cluster="a", state="free"}"#, 4.75),
        (r#"berth_cluster_memory_bytes{cluster="a", state="free"} / 2^30"#, 13.0),
        (r#"berth_cluster_pods{cluster="a", state="held"}"#, 2.0),
        (
            r#"berth_cluster_other_resources{cluster="a", resource="nvidia.com/gpu", state="free"}"#,
            2.0,
        ),
        (r#"berth_cluster_storage_bytes{cluster="a"} / 2^30"#, 4.0),
        (r#"berth_cluster_utilization_ratio{cluster="a", resource="memory"}"#, 3.0 / 16.0),
        (r#"berth_cluster_nodes{cluster="a", state="ready"}"#, 2.0),
        (r#"berth_cluster_applications{cluster="a"}"#, 2.0),
        (r#"berth_placements{state="WAITING"}"#, 1.0),
        (r#"berth_tenant_used{tenant="acme", resource="cpu"}"#, 1.0),
        (r#"berth_tenant_quota{tenant="acme", resource="memory"} / 2^30"#, 8.0),
        (r#"berth_tenant_quota{tenant="acme", resource="nvidia.com/gpu"}"#, 0.0),
        ("berth_tenants_left_out", 0.0),
        ("berth_queue_length", 1.0),
        ("berth_preemptions_total", 2.0),
        (r#"berth_refusals_total{reason="NO_NODE_FITS"}"#, 2.0),
        (r#"berth_operations_ended_total{kind="bootstrap", outcome="FAILED"}"#, 3.0),
        ("count(count by (stream) (berth_stream_lag_seconds_count))", 3.0),
        (
            r#"sum(berth_stream_lag_seconds_bucket{le="60"}) / sum(berth_stream_lag_seconds_count)"#,
            1.0,
        ),
    ] {
        prometheus.comes_to(query, &[value]).await?;
    }
    let mut queries = panel_queries()?;
    for query in &queries {
        eventually(async || {
            let values = prometheus.values(query).await?;
            ensure!(values.iter().any(|value| value.is_finite()), "{query} is {values:?}");
            Ok(())
        })
        .await?;
    }

    prometheus.raises(&["BerthOperationFailed"]).await?;
    let rules = prometheus.rules().await?;
    let is_raised = |rule: &&Value| rule["state"] != "inactive";
    let wakes = rules.iter().filter(is_raised).find(|rule| {
        rule["labels"]["severity"] == "critical" && rule["name"] != "BerthNothingFits"
    });
    assert_eq!(wakes, None);
    queries.extend(rules.iter().map(|rule| rule["query"].as_str().unwrap().to_owned()));
    let metrics = prometheus.names("label/__name__/values").await?;
    // Prometheus forgets a label whose value is empty.
    let (page, label) = (get(&berth.http[0], "/metrics").await?, Regex::new(r#"(\w+)=""#)?);
    let mut labels = prometheus.names("labels").await?;
    labels.extend(label.captures_iter(&page).map(|found| found[1].to_owned()));
    for query in &queries {
        prometheus.values(query).await?;
        let names = names_in(query)?;
        assert!(!names.is_disjoint(&metrics), "{query}");
        assert!(names.is_subset(&(&metrics | &labels)), "{query} has {names:?}");
    }
    assert!(
        labels.iter().all(|label| !label.contains("application") && !label.contains("allocation"))
    );

    let scraped = prometheus.read("metadata").await?;
    let scraped: BTreeSet<_> = scraped.as_object().unwrap().keys().map(String::as_str).collect();
    let (manual, row) = (shipped("docs/telemetry.md")?, Regex::new(r"(?m)^\| `([a-z]+_\w+)` \|")?);
    let listed = row.captures_iter(&manual).map(|found| found.extract::<1>().1[0]).collect();
    assert_eq!(scraped, listed, "docs/telemetry.md lists other metrics than there are");

    for _ in 0..4 {
        berth.allocate(request(1, "3500m")).await.unwrap_err();
    }
    prometheus.raises(&["BerthNothingFits"]).await?;
    front.answer("/api/v1/nodes", 500, "");
    prometheus.raises(&["BerthClusterUnhealthy"]).await?;
    let of_another_hub = ApplyPlacementRequest {
        name: "web".into(),
        owner: "berth-operator/another/shop/web".into(),
        spec: Some(cores("1")),
        ..Default::default()
    };
    berth.client.placements().apply_placement(of_another_hub).await?;
    berth.restart().await?;
    prometheus.raises(&["BerthPlacementsUnconfirmed"]).await?;
    assert!(berth.placement("web").await?.message.contains("has not confirmed it"));
    berth.backing.iter_mut().for_each(|(_, redis)| redis.stop());
    prometheus.raises(&["BerthRedisNotWritable"]).await?;
    berth.servers.truncate(1);
    prometheus.raises(&["BerthNoProber", "BerthNoBootstrapper"]).await?;
    berth.kill();
    prometheus.raises(&["BerthNoLeader", "BerthOperatorNotReady"]).await
}

#[test]
fn compose_mounts_files_that_exist_and_publishes_on_loopback_only() -> Result<()> {
    let compose: Value = serde_saphyr::from_str(&shipped("deploy/compose.yaml")?)?;
    let scrape = shipped("deploy/prometheus/prometheus.yaml")?;
    let deploy = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy");
    let services = compose["services"].as_object().unwrap();
    for (name, service) in services {
        let list =
            |field| service[field].as_array().into_iter().flatten().filter_map(Value::as_str);
        assert!(list("ports").all(|port| port.starts_with("127.0.0.1:")), "{name}");
        for (source, _) in list("volumes").filter_map(|volume| volume.split_once(':')) {
            assert!(
                compose["volumes"].get(source).is_some() || deploy.join(source).exists(),
                "{source}"
            );
        }
    }
    for name in ["allocator", "prober", "bootstrapper"] {
        let address = services[name]["environment"]["BERTH_HTTP_LISTEN"].as_str().unwrap();
        assert!(scrape.contains(&address.replace("0.0.0.0", name)), "{name} is not scraped");
    }
    Ok(())
}
