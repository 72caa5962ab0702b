//! What Berth may not read is named, and what changes in a cluster is followed.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::{ControlPlane, NodeSpec, User, eventually, shipped_rules};
use http::Method;
use serde_json::{Value, json};
use tonic::Code;

use super::generator::{object, pod_spec, workload};
use super::request_of;
use crate::calls::{cluster, refusal};
use crate::deployment::{Berth, Mode};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub(super) async fn grant(plane: &ControlPlane, feature: &str) -> Result<()> {
    let role = json!({"metadata": {"name": feature}, "rules": shipped_rules(&[feature])?});
    plane.request(Method::POST, &format!("{RBAC}/clusterroles"), role).await?;
    let binding = json!({
        "metadata": {"name": feature},
        "roleRef": {"kind": "ClusterRole", "name": feature},
        "subjects": [{"kind": "User", "name": "guest"}],
    });
    plane.request(Method::POST, &format!("{RBAC}/clusterrolebindings"), binding).await.map(drop)
}

async fn comes_to_refuse(
    berth: &Berth,
    request: &AllocateRequest,
    cause: Option<&str>,
) -> Result<()> {
    eventually(async || {
        let decision = berth.dry_run(request.clone()).await?;
        let said = decision.rejections.first().map(|rejection| rejection.message.as_str());
        ensure!(said == cause, "{decision:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_cluster_without_the_role_is_placed_on_with_warnings_until_it_is_granted() -> Result<()> {
    let nodes = NodeSpec::several(1, "4", "16Gi");
    let (berth, plane) =
        tokio::try_join!(Berth::start(Mode::Separate), ControlPlane::start(nodes))?;
    grant(&plane, "placement").await?;
    let (quotas, hard) = (
        "/api/v1/namespaces/default/resourcequotas",
        |cpu| json!({"spec": {"hard": {"cpu": cpu}}}),
    );
    plane.request(Method::POST, quotas, object("v1", "ResourceQuota", "team", hard("1"))).await?;
    let kubeconfig = plane.kubeconfig(User::Guest)?.to_string();
    eventually(async || Ok(berth.register_with(cluster("a"), kubeconfig.clone()).await?)).await?;
    eventually(async || berth.resources("a").await).await?;

    let web = workload("Deployment", "web", 1, pod_spec("2"));
    let request = request_of(std::slice::from_ref(&web), "default");
    let reply = berth.try_allocate(AllocateRequest { dry_run: true, ..request.clone() }).await?;
    let reasons: Vec<_> =
        reply.warning_details.iter().map(|it| (&*it.reason, it.not_checked)).collect();
    assert_eq!(reasons, [("QUOTA_NOT_CHECKED", true), ("LIMIT_RANGE_NOT_CHECKED", true)]);
    let remedy = "the user may not list resourcequotas; apply deploy/rbac/fit.yaml";
    assert!(reply.allocation.is_some() && reply.warnings[0].ends_with(remedy), "{reply:?}");
    let strict = AllocateRequest { strict: true, ..request.clone() };
    assert_eq!(
        refusal(berth.allocate(strict.clone()).await),
        (Code::ResourceExhausted, "NOTHING_FITS".into())
    );
    assert_eq!(
        berth.dry_run(strict.clone()).await?.rejections[0].reason(),
        RejectionReason::NotChecked
    );

    grant(&plane, "fit").await?;
    let over = "the ResourceQuota team is short of cpu (2 needed, 1 left)";
    comes_to_refuse(&berth, &request, Some(over)).await?;
    plane.patch(&format!("{quotas}/team"), hard("2")).await?;
    comes_to_refuse(&berth, &strict, None).await?;

    let request =
        request_of(&[web, object("example.com/v1", "Widget", "one", json!({}))], "default");
    comes_to_refuse(&berth, &request, Some(r#"it does not serve "Widget" in "example.com/v1""#))
        .await?;
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"plural": "widgets", "kind": "Widget"});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]});
    let definition: Value = json!({"metadata": {"name": "widgets.example.com"}, "spec": spec});
    plane
        .request(
            Method::POST,
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            definition,
        )
        .await?;
    comes_to_refuse(&berth, &request, None).await
}
