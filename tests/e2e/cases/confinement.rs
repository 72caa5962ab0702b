//! What a tenant's token may learn through `verify`.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{Admission, ControlPlane, PodSpec, Webhook};
use http::Method;
use serde_json::{Value, json};

use super::generator::object;
use super::request_of;
use super::verify::{config, plane, verifying, web};
use crate::access::rig::Secured;
use crate::calls::cluster;

async fn add_namespace(plane: &ControlPlane, name: &str, labels: Value) -> Result<()> {
    let namespace = json!({"metadata": {"name": name, "labels": labels}});
    plane.request(Method::POST, "/api/v1/namespaces", namespace).await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_tenants_token_learns_nothing_of_another_namespace() -> Result<()> {
    let (rig, plane) = tokio::try_join!(Secured::embedded(), plane())?;
    let webhook = Webhook::start(&plane).await?;
    add_namespace(&plane, "acme-shop", json!({"berth.dev/tenant": "acme"})).await?;
    add_namespace(&plane, "rival-shop", json!({"berth.dev/tenant": "rival"})).await?;
    add_namespace(&plane, "rival-jobs", json!({})).await?;
    for namespace in ["acme-shop", "rival-shop", "rival-jobs", "kube-system", "default"] {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps");
        let locked = json!({"metadata": {"name": "plans"}, "immutable": true});
        plane.request(Method::POST, &path, locked).await?;
    }
    add_namespace(&plane, "legacy", json!({})).await?;
    plane.add_pod(PodSpec::new("old", "100m", "1Mi").in_namespace("legacy")).await?;
    rig.berth.register(cluster("a"), &plane).await?;
    let rivals =
        AllocateRequest { tenant: "rival".into(), ..request_of(&[web("app")], "rival-jobs") };
    rig.berth.allocate(rivals).await?;

    let acme = rig.visitor("acme-ci", "ALLOCATOR", json!({"tenants": ["acme"]}))?.client()?;
    let said = async |objects: &[Value], home: &str| {
        let request = AllocateRequest { dry_run: true, ..verifying(objects, home) };
        let decision = acme.allocator().allocate(request).await?.into_inner().decision.unwrap();
        let refusals = decision.rejections.into_iter().map(|it| it.message);
        let gaps =
            decision.warning_details.into_iter().filter(|it| it.reason.starts_with("ADMISSION"));
        anyhow::Ok(refusals.chain(gaps.map(|it| it.message)).collect::<String>())
    };
    let changed = |namespace| {
        let rest = json!({"metadata": {"namespace": namespace}, "immutable": false});
        object("v1", "ConfigMap", "plans", rest)
    };
    // Only in its own does it learn of an object that is there, which this one may not change.
    let locked = "ConfigMap \"plans\" is invalid: immutable: Forbidden";
    assert!(said(&[changed("acme-shop")], "default").await?.contains(locked));
    assert_eq!(said(&[changed("default")], "default").await?, "");

    let confined = "ConfigMap/plans: a tenant may ask only about its own namespaces";
    for other in ["rival-shop", "rival-jobs", "kube-system", "absent"] {
        let said = said(&[config(other, "plans")], "acme-shop").await?;
        assert!(said.ends_with(confined), "{other}: {said}");
    }
    // An allocation with no selector covers the pods that are there, whoever made them.
    acme.allocator().allocate(request_of(&[web("app")], "legacy")).await?;
    let calls = webhook.calls();
    let refusal = said(&[web("app")], "rival-shop").await.unwrap_err().to_string();
    assert!(refusal.contains("rival-shop is someone else's"), "{refusal}");
    for home in ["kube-system", "legacy"] {
        let said = said(&[web("app"), config(home, "plans")], home).await?;
        assert!(said.ends_with(confined) && webhook.calls() == calls, "{home}: {said}");
    }
    let claimed = object(
        "v1",
        "Namespace",
        "rival-shop",
        json!({"metadata": {"labels": {"berth.dev/tenant": "acme"}}}),
    );
    let forged = said(&[claimed, config("rival-shop", "plans")], "acme-shop").await?;
    assert!(forged.ends_with(&format!("Namespace/rival-shop, {confined}")), "{forged}");

    for (clash, is_shown) in
        [("acme-shop/old", true), ("rival-shop/web", false), ("web.rival-jobs", false)]
    {
        webhook.set(Admission::Deny(format!("its host is taken by {clash}")));
        let said = said(&[web("app")], "acme-shop").await?;
        assert_eq!(
            (said.contains(clash), said.contains("withheld")),
            (is_shown, !is_shown),
            "{said}"
        );
    }
    Ok(())
}
