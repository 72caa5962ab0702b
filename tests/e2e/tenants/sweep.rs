//! Suspension as a desired state: failures, late clusters, drift, and requests that cross.

use anyhow::Result;
use berth_proto::v1::OperationState;
use berth_testkit::members::Front;
use berth_testkit::{Minio, User};
use http::Method;
use serde_json::{Value, json};

use super::calls::*;
use super::rig::{Rig, path};
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

#[tokio::test]
async fn every_cluster_comes_to_the_state_that_was_asked_for_last() -> Result<()> {
    let settings = [("BERTH_TENANT_SWEEP_INTERVAL", "500ms"), ("BERTH_STEP_ATTEMPTS", "2")];
    let (berth, rig) =
        tokio::try_join!(Berth::start_with(Mode::Embedded, &settings), Rig::start())?;
    let front = Front::start(&rig.plane, User::Guest).await?;
    rig.register_through(&berth, front.kubeconfig()).await?;
    let other = berth_testkit::ControlPlane::borrow([]).await?;
    let away = Front::start(&other, User::Berth).await?;
    berth.register_with(cluster("away"), away.kubeconfig().to_string()).await?;
    tokio::try_join!(rig.add_shop("shop"), rig.add_shop("blog"))?;

    // One cluster, one namespace's step and MinIO all fail, and the rest is done.
    away.answer("/api/v1/namespaces", 503, "");
    front.answer(&path("blog", "deployments"), 403, "");
    let secret = path("default", "secrets/minio");
    rig.plane.patch(&secret, json!({"stringData": {"rootPassword": "wrong-password"}})).await?;
    let failed = suspend(&berth, "acme").await?;
    let error = fails(&berth, &failed).await?;
    for words in
        ["away: ", "may not list deployments.apps in the namespace blog", "SignatureDoesNotMatch"]
    {
        assert!(error.message.contains(words), "{error:?}");
    }
    rig.comes_to_run("shop", "").await?;
    rig.comes_to_run("blog", "").await?;
    assert_eq!(acme(&berth).await?.lagging_clusters, ["away", "eu"]);

    away.pass("/api/v1/namespaces");
    front.pass(&path("blog", "deployments"));
    rig.plane.patch(&secret, json!({"stringData": {"rootPassword": Minio::PASSWORD}})).await?;
    settled(&berth).await?;
    assert!(!rig.minio.serves("acme"));

    // A namespace joins the tenant, and another loses its quota.
    rig.add_namespace("late", "nobody").await?;
    rig.add_pod("late", "tool").await?;
    let owner = |tenant: Value| json!({"metadata": {"labels": {"berth.dev/tenant": tenant}}});
    rig.plane.patch("/api/v1/namespaces/late", owner("acme".into())).await?;
    rig.comes_to_run("late", "").await?;
    settled(&berth).await?;
    let quota = path("shop", "resourcequotas/berth-suspended");
    rig.plane.request(Method::DELETE, &quota, Value::Null).await?;
    berth_testkit::eventually(async || rig.get(&quota).await).await?;
    settled(&berth).await?;

    // What was stopped is started again, whatever its label says by then.
    rig.plane.patch("/api/v1/namespaces/late", owner(Value::Null)).await?;
    front.hang("/api/v1/namespaces");
    let overtaken = resume(&berth, "acme").await?;
    suspend(&berth, "acme").await?;
    front.pass("/api/v1/namespaces");
    let last = resume(&berth, "acme").await?;
    assert_eq!(berth.operation_ended(&overtaken).await?.state(), OperationState::Cancelled);
    succeeds(&berth, &last).await?;
    for (namespace, apps) in [("shop", "tool web web"), ("blog", "tool web web"), ("late", "tool")]
    {
        rig.comes_to_run(namespace, apps).await?;
    }
    assert!(rig.minio.serves("acme"));
    let (code, output) = run(&berth, &format!("operation retry {failed}")).await?;
    assert!(code == 1 && output.contains("resumed"), "{output}");

    // A user who was disabled before stays so, and one who does not exist is no error.
    rig.minio.mc(Minio::ADMIN, &["admin", "user", "disable", "it", "acme"])?;
    said(&berth, "tenant update other --object-storage-user acme").await?;
    for line in ["suspend other", "resume other", "suspend nobody", "resume nobody"] {
        said(&berth, &format!("tenant {line}")).await?;
    }
    assert!(!rig.minio.serves("acme"));
    Ok(())
}
