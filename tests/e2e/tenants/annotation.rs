//! A billing system that speaks only Kubernetes.

use anyhow::{Context, Result, ensure};
use berth_proto::v1::{AllocateRequest, AllocationState, ListOperationsRequest};
use berth_testkit::eventually;
use http::Method;
use serde_json::{Value, json};

use super::calls::*;
use super::rig::{Rig, path};
use crate::calls::request;
use crate::deployment::{Berth, Mode};

const KEY: &str = "billing.example.com/status";

async fn ask(rig: &Rig, namespace: &str, value: &str) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {KEY: value}}});
    rig.plane.patch(&format!("/api/v1/namespaces/{namespace}"), patch).await
}

async fn comes_to_say(rig: &Rig, namespace: &str, value: &str) -> Result<()> {
    eventually(async || {
        let found = rig.get(&format!("/api/v1/namespaces/{namespace}")).await?;
        ensure!(found["metadata"]["annotations"][KEY] == value, "{found}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_annotation_suspends_one_namespace_and_cannot_resume_a_tenant() -> Result<()> {
    let (mut berth, rig) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &[("BERTH_TENANT_SWEEP_INTERVAL", "1s")]),
        Rig::start()
    )?;
    rig.register(&berth).await?;
    let in_shop = AllocateRequest { namespace: "shop".into(), ..for_acme(request(3, "100m")) };
    let shop = berth.allocate(in_shop).await?.id;
    ask(&rig, "kube-system", "Suspend").await?;
    rig.add_namespace("ignored", "acme").await?;
    ask(&rig, "ignored", "whatever").await?;
    tokio::try_join!(rig.add_shop("shop"), rig.add_shop("blog"))?;
    berth.allocation_becomes(&shop, AllocationState::Active, 3).await?;
    comes_to_say(&rig, "ignored", "whatever").await.context("it is off until it is turned on")?;
    said(&berth, &format!("cluster update eu --status-annotation={KEY} --namespace-prefix ns-"))
        .await?;
    comes_to_say(&rig, "ignored", "Normal").await?;

    berth.kill();
    ask(&rig, "shop", "Suspend").await?;
    berth.restart().await?;
    rig.comes_to_run("shop", "").await?;
    settled(&berth).await?;
    berth.allocation_becomes(&shop, AllocationState::Paused, 0).await?;
    assert!(!rig.minio.serves("acme"));
    assert_eq!(rig.running("blog").await?, "tool web web");

    // With no tenant, the namespace's name is its user's, less the cluster's prefix.
    rig.minio.add_user("fresh")?;
    let fresh = json!({"metadata": {"name": "ns-fresh", "annotations": {KEY: "Suspend"}}});
    rig.post("/api/v1/namespaces", fresh).await?;
    eventually(async || (!rig.minio.serves("fresh")).then_some(()).context("it is enabled"))
        .await?;
    assert_eq!(operations(&berth).await?.len(), 1, "what is suspended is not suspended again");

    // A quota that is deleted comes back, whether or not the annotation is still there.
    let is_over = async || {
        let all =
            berth.client.operations().list_operations(ListOperationsRequest::default()).await?;
        all.into_inner()
            .operations
            .iter()
            .all(|it| it.end_time.is_some())
            .then_some(())
            .context("one runs")
    };
    eventually(is_over).await?;
    ask(&rig, "ns-fresh", "Normal").await?;
    let quotas = ["shop", "ns-fresh"].map(|it| path(it, "resourcequotas/berth-suspended"));
    for quota in &quotas {
        rig.plane.request(Method::DELETE, quota, Value::Null).await?;
    }
    for quota in &quotas {
        eventually(async || rig.get(quota).await).await?;
    }

    // The tenant's resume leaves what the annotation holds.
    succeeds(&berth, &suspend(&berth, "acme").await?).await?;
    let warnings = succeeds(&berth, &resume(&berth, "acme").await?).await?;
    assert!(
        warnings.contains(&"eu: namespace shop stays suspended by its annotation".into()),
        "{warnings:?}"
    );
    rig.comes_to_run("blog", "tool web web").await?;
    assert_eq!(berth.allocation(&shop).await?.state(), AllocationState::Paused);
    assert!(rig.running("shop").await?.is_empty() && !rig.minio.serves("acme"));

    // And the annotation leaves what the tenant's suspension holds.
    succeeds(&berth, &suspend(&berth, "acme").await?).await?;
    ask(&rig, "shop", "Resume").await?;
    let is_raised = async || {
        let newest = operations(&berth).await?.remove(0);
        (newest.subject == "shop").then_some(newest.id).context("it has not been raised")
    };
    assert_eq!(fails(&berth, &eventually(is_raised).await?).await?.reason, "TENANT_SUSPENDED");
    rig.get(&path("shop", "resourcequotas/berth-suspended")).await?;

    succeeds(&berth, &resume(&berth, "acme").await?).await?;
    comes_to_say(&rig, "shop", "Normal").await?;
    rig.comes_to_run("shop", "tool web web").await?;
    berth.allocation_becomes(&shop, AllocationState::Active, 3).await?;
    assert!(rig.minio.serves("acme"));
    assert!(rig.list("kube-system", "resourcequotas").await?.is_empty());
    Ok(())
}
