//! Moving an environment: after a drain, with volumes, from a dead cluster and from a deleted one.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::kubelet::Fault;
use berth_testkit::{Signal, eventually, output_of};

use super::rig::*;
use super::samples::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_environment_moves_into_held_room_and_leaves_only_its_data() -> Result<()> {
    let (berth, mut a, b) =
        tokio::try_join!(Berth::start(Mode::Embedded), Site::start(), Site::start())?;
    a.join(&berth, Cluster { weight: Some(9), ..cluster("a") }).await?;
    b.join(&berth, cluster("b")).await?;
    let acme = Acme(&berth);
    // Neither the quota nor a cluster has room for two copies.
    acme.says("tenant update acme --quota cpu=5", 0, &[]);
    acme.save(&shop([web(4, "web:1", "1")]))?;
    acme.says("env deploy acme/shop -f app.yaml -n shop", 0, &["runs on a"]);

    a_move_that_fails_leaves_it_where_it_was(&acme, &a, &b).await?;
    it_takes_the_room_that_a_drain_holds(&acme, &a, &b).await?;
    its_claims_stay_behind_if_it_may_leave_them(&acme, &a, &b).await?;
    it_leaves_a_dead_cluster_which_is_cleaned_when_it_returns(&acme, &mut a, &b).await?;
    it_leaves_a_deleted_cluster_whose_credentials_were_revoked(&acme, &a, &b).await
}

async fn held_room(acme: &Acme<'_>) -> Result<String> {
    Ok(acme.0.allocation(&acme.get("shop").await?.allocation_id).await?.replaced_by)
}

async fn until_gone(site: &Site) -> Result<()> {
    eventually(async || {
        ensure!(!site.has_namespace("shop").await?);
        Ok(())
    })
    .await
}

async fn a_move_that_fails_leaves_it_where_it_was(
    acme: &Acme<'_>,
    a: &Site,
    b: &Site,
) -> Result<()> {
    let before = acme.get("shop").await?;
    acme.says("env move acme/shop --to c", 1, &["there is no cluster named c"]);
    acme.says("env move acme/shop --to a", 1, &["is on a already"]);
    acme.says("env move acme/shop -l tier=gold", 3, &["failed at place"]);
    b.kubelet.break_image("web:1", Fault::ImagePull);
    acme.says("env move acme/shop --timeout 3s", 1, &["failed at stateless", "it stays on a"]);
    b.kubelet.mend_image("web:1");
    let after = acme.get("shop").await?;
    assert_eq!(
        (after.state(), &after.cluster, &after.allocation_id),
        (before.state(), &before.cluster, &before.allocation_id)
    );
    assert_eq!(a.images("shop").await?, ["web:1"; 4]);
    acme.comes_to_use("cpu", "4").await?;
    until_gone(b).await?;
    acme.0.millicores_become("b", [0, 0, 8000]).await
}

async fn it_takes_the_room_that_a_drain_holds(acme: &Acme<'_>, a: &Site, b: &Site) -> Result<()> {
    acme.says("cluster drain a", 0, &["berth env move"]);
    let held = held_room(acme).await?;
    b.kubelet.hold_pods(|_| true);
    let id = acme.says("env move acme/shop --no-wait", 0, &[]);
    let operation = Operation { id, ..Default::default() };
    acme.until_waiting(&operation, "waiting for Deployment").await?;
    assert_eq!(
        a.images("shop").await?,
        ["web:1"; 4],
        "the old copy stays until the new one is ready"
    );
    b.kubelet.hold_pods(|_| false);
    acme.success_of(&operation).await?;
    let moved = acme.get("shop").await?;
    assert_eq!((&*moved.cluster, &moved.allocation_id, moved.revision), ("b", &held, 1));
    assert_eq!((a.images("shop").await?.len(), b.images("shop").await?.len()), (0, 4));
    acme.says("allocate rest --tenant acme --cpu 1 --dry-run", 0, &[]);
    until_gone(a).await?;
    acme.0
        .update(Cluster { state: ClusterState::Active.into(), ..cluster("a") }, &["state"])
        .await?;
    Ok(())
}

async fn its_claims_stay_behind_if_it_may_leave_them(
    acme: &Acme<'_>,
    a: &Site,
    b: &Site,
) -> Result<()> {
    acme.deploy("shop", shop([web(1, "web:1", "1"), database("db:1")])).await?;
    acme.says("env move acme/shop", 1, &["has volumes (data-db-0)", "--leave-data"]);
    acme.says("env move acme/shop --leave-data", 0, &["its claims stay on b", "runs on a"]);
    assert_eq!(a.images("shop").await?, ["db:1", "web:1"]);
    assert_eq!(b.names("shop", "persistentvolumeclaims").await?, ["data-db-0"]);
    for resource in
        ["pods", "secrets", "services", "apps:statefulsets", "networking.k8s.io:ingresses"]
    {
        assert_eq!(b.names("shop", resource).await?, [""; 0]);
    }
    acme.comes_to_use("cpu", "1500m").await?;
    acme.comes_to_use("storage", "2Gi").await
}

async fn it_leaves_a_dead_cluster_which_is_cleaned_when_it_returns(
    acme: &Acme<'_>,
    a: &mut Site,
    b: &Site,
) -> Result<()> {
    let claim = async || {
        anyhow::Ok(
            b.read("shop", "persistentvolumeclaims/data-db-0").await?["metadata"]["uid"].take(),
        )
    };
    let left = claim().await?;
    a.plane.signal(Signal::STOP)?;
    acme.says(
        "env move acme/shop --leave-data",
        0,
        &["a does not answer", "the claims that it left on b", "runs on b"],
    );
    assert_eq!((b.images("shop").await?.len(), claim().await?), (2, left));
    acme.comes_to_use("cpu", "1500m").await?;
    a.plane.signal(Signal::CONT)?;
    a.comes_to_run("shop", &[]).await?;
    assert_eq!(a.names("shop", "persistentvolumeclaims").await?, ["data-db-0"]);
    eventually(async || {
        ensure!(acme.0.fits(pinned("a", request(1, "4"))).await?);
        Ok(())
    })
    .await
}

async fn it_leaves_a_deleted_cluster_whose_credentials_were_revoked(
    acme: &Acme<'_>,
    a: &Site,
    b: &Site,
) -> Result<()> {
    let own = output_of(acme.0.command("berth")?.args(["env", "credentials", "shop"]))?;
    acme.says("env pause acme/shop", 0, &[]);
    assert!(
        !acme.says("cluster delete b --reassign", 0, &["acme/shop paused b"]).contains("revoke")
    );
    assert_eq!(b.names("shop", "rbac.authorization.k8s.io:rolebindings").await?, [""; 0]);
    until_revoked(&own).await?;
    let held = held_room(acme).await?;
    acme.says(
        "env move acme/shop --leave-data",
        0,
        &["b is no longer registered", "is paused on a"],
    );
    assert_eq!((acme.get("shop").await?.allocation_id, a.images("shop").await?.len()), (held, 0));
    acme.says("env resume acme/shop", 0, &[]);
    assert_eq!(a.images("shop").await?, ["db:1", "web:1"]);

    acme.says("env credentials shop", 0, &[]);
    a.grant(|rule| rule["verbs"] = serde_json::json!(["get", "list", "watch"]))?;
    eventually(async || {
        ensure!(a.kubectl("auth can-i delete rolebindings --as guest", "").is_err());
        Ok(())
    })
    .await?;
    acme.says(
        "cluster delete a --reassign",
        3,
        &["could not revoke the credentials", "in each: shop"],
    );
    Ok(())
}
