//! Probers that die, and clusters that cannot be followed.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use berth_proto::v1::*;
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, PodSpec, Signal, User, eventually};
use http::Method;
use serde_json::{Value, json};

use super::rig::{CLUSTERS, Program, Rig, nodes};
use crate::calls::*;

/// Waits until the running probers have these numbers of clusters.
async fn shares_become(rig: &Rig, shares: &str) -> Result<()> {
    eventually(async || {
        let seen = rig.query(
            "SELECT string_agg(share::text, ' ') FROM (
                SELECT count(*) AS share FROM assignments JOIN leases ON holder = prober
                WHERE expire_time > extract(epoch FROM now()) * 1000 GROUP BY prober
            ) AS shares",
        )?;
        ensure!(seen == shares, "the shares are {seen:?}");
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn probers_share_the_clusters_and_take_over_from_each_other() -> Result<()> {
    let mut rig = Rig::with_clusters().await?;
    for (old, signal) in [Signal::KILL, Signal::TERM].into_iter().enumerate() {
        rig.survives(&format!("a second prober, and {signal:?} for the first"), async |rig| {
            rig.probers.push(Program::start(&rig.berth, "berth-prober").await?);
            shares_become(rig, "1 1").await?;
            let shared = SystemTime::now();
            for name in CLUSTERS {
                rig.is_observed_after(name, shared).await?;
            }
            rig.probers[old].signal(signal)?;
            ensure!(rig.probers[old].ended().await? == (signal == Signal::TERM));
            shares_become(rig, "2").await
        })
        .await?;
    }
    Ok(())
}

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";

/// A kubeconfig for a new ServiceAccount that may read the cluster.
async fn account(plane: &ControlPlane, name: &str) -> Result<String> {
    plane.request(Method::POST, ACCOUNTS, json!({"metadata": {"name": name}})).await?;
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    });
    let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
    plane.request(Method::POST, bindings, binding).await?;
    let path = format!("{ACCOUNTS}/{name}/token");
    let issued = plane.request(Method::POST, &path, json!({"spec": {}})).await?;
    let mut kubeconfig = plane.kubeconfig(User::Berth)?;
    kubeconfig["users"][0]["user"]["token"] = issued["status"]["token"].clone();
    Ok(kubeconfig.to_string())
}

/// Cluster `a` is passed over for `cause`, while `b` is observed and serves the callers.
async fn only_b_serves(rig: &Rig, cause: &str) -> Result<()> {
    let is_skipped = async || {
        let rejections = rig.berth.dry_run(request(1, "1")).await?.rejections;
        let a = rejections.iter().find(|rejection| rejection.cluster == "a").context("a fits")?;
        ensure!(a.reason() == RejectionReason::ProbeFailed && a.message.contains(cause), "{a:?}");
        Ok(())
    };
    eventually(is_skipped).await?;
    let placed = "SELECT count(*) FROM allocations WHERE cluster = 'a'";
    let before = rig.query(placed)?;
    rig.is_observed_after("b", SystemTime::now()).await?;
    rig.callers.are_served().await?;
    ensure!(rig.query(placed)? == before, "something was placed on a");
    Ok(())
}

/// It takes no cpu, so that it fits in a full cluster.
fn pod(name: &str) -> PodSpec {
    PodSpec::new(name, "0", "1Mi").on("node-1")
}

async fn pods_become(rig: &Rig, name: &str, pods: i64) -> Result<()> {
    eventually(async || {
        let requested = rig.berth.resources(name).await?.total.and_then(|total| total.requested);
        ensure!(
            requested.as_ref().is_some_and(|requested| requested.pods == pods),
            "{requested:?}"
        );
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cluster_may_hang_revoke_its_token_or_expire_a_watch() -> Result<()> {
    let (mut rig, mut a, b) = tokio::try_join!(
        Rig::start(),
        ControlPlane::start(nodes()),
        ControlPlane::borrow(nodes())
    )?;
    let (front, first) = (Front::start(&b, User::Berth).await?, account(&a, "first").await?);
    // A new binding takes a moment to count.
    eventually(async || Ok(rig.berth.register_with(cluster("a"), first.clone()).await?)).await?;
    rig.berth.register_with(cluster("b"), front.kubeconfig().to_string()).await?;

    rig.survives("a hung cluster", async |rig| {
        a.signal(Signal::STOP)?;
        only_b_serves(rig, "no answer").await?;
        a.signal(Signal::CONT)
    })
    .await?;

    rig.survives("a revoked token", async |rig| {
        a.request(Method::DELETE, &format!("{ACCOUNTS}/first"), Value::Null).await?;
        only_b_serves(rig, "credentials: the server refused them").await?;
        a.add_pod(pod("meanwhile")).await?;
        let request = UpdateClusterRequest {
            cluster: Some(cluster("a")),
            kubeconfig: account(&a, "second").await?,
            ..Default::default()
        };
        let update =
            async || Ok(rig.berth.client.clusters().update_cluster(request.clone()).await?);
        eventually(update).await?;
        pods_become(rig, "a", 1).await
    })
    .await?;

    rig.survives("an expired watch", async |rig| {
        b.add_pod(pod("before")).await?;
        pods_become(rig, "b", 1).await?;
        let missed = async {
            b.delete_pods("default").await?;
            b.add_pod(pod("missed-1")).await?;
            b.add_pod(pod("missed-2")).await
        };
        front.expire_watches(missed).await?;
        pods_become(rig, "b", 2).await?;
        b.add_pod(pod("after")).await?;
        pods_become(rig, "b", 3).await
    })
    .await
}
