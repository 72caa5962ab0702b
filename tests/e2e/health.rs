//! Probes, health and its history.

use anyhow::{Result, ensure};
use berth_proto::v1::HealthStatus::{Degraded, Healthy, Unhealthy, Unknown};
use berth_proto::v1::*;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, Signal, eventually};
use serde_json::json;
use tonic::Code;
use tonic_types::StatusExt;

use crate::calls::*;
use crate::deployment::{Berth, Mode, get};

in_both_modes! {
    a_dead_cluster_is_skipped_at_once_and_unhealthy_after_three_probes
    an_inactive_cluster_is_not_probed_until_it_is_active_again
}

async fn health_becomes(berth: &Berth, name: &str, status: HealthStatus) -> Result<Health> {
    eventually(async || {
        let health = berth.cluster(name).await?.health.unwrap();
        ensure!(health.status() == status, "{health:?}");
        Ok(health)
    })
    .await
}

async fn probe(berth: &Berth, name: &str) -> Result<Health, tonic::Status> {
    let reply =
        berth.client.clusters().probe_cluster(ProbeClusterRequest { name: name.into() }).await?;
    Ok(reply.into_inner().cluster.unwrap().health.unwrap())
}

async fn a_dead_cluster_is_skipped_at_once_and_unhealthy_after_three_probes(
    mode: Mode,
) -> Result<()> {
    let berth = Berth::start_with(mode, &[("BERTH_PROBE_INTERVAL", "1m")]).await?;
    let mut plane = ControlPlane::start(NodeSpec::several(5, "4", "16Gi")).await?;
    berth.register(cluster("a"), &plane).await?;
    let (before, after) = (health_becomes(&berth, "a", Healthy).await?, probe(&berth, "a").await?);
    assert_ne!(before.probe_time, after.probe_time);
    plane
        .patch(
            "/api/v1/nodes/node-1/status",
            json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
        )
        .await?;
    assert_eq!(health_becomes(&berth, "a", Degraded).await?.message, "4 of 5 nodes are ready");
    assert!(berth.fits(request(1, "1")).await?);

    plane.signal(Signal::KILL)?;
    let is_skipped = async || {
        ensure!(!berth.fits(request(1, "1")).await?);
        Ok(())
    };
    eventually(is_skipped).await?;
    assert_eq!(
        berth.cluster("a").await?.health.unwrap().status(),
        Degraded,
        "one failure is not a verdict"
    );
    let status = berth.allocate(request(1, "1")).await.unwrap_err();
    assert!(status.message().contains("a: its last probe failed: route: "), "{status}");
    assert!(status.code() == Code::Unavailable && status.get_details_retry_info().is_some());
    probe(&berth, "a").await?;
    assert_eq!(probe(&berth, "a").await?.status(), Unhealthy);
    assert_eq!(berth.cluster("a").await?.state(), ClusterState::Active);

    let (mut history, mut query) = (
        Vec::new(),
        ListHealthHistoryRequest { cluster: "a".into(), page_size: 1, ..Default::default() },
    );
    while history.is_empty() || !query.page_token.is_empty() {
        let page = berth.client.clusters().list_health_history(query.clone()).await?.into_inner();
        history.extend(page.records.iter().map(|record| record.health.as_ref().unwrap().status()));
        query.page_token = page.next_page_token;
    }
    history.dedup();
    assert_eq!(history, [Unhealthy, Degraded, Healthy]);
    Ok(())
}

async fn an_inactive_cluster_is_not_probed_until_it_is_active_again(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let set = async |state: ClusterState| {
        berth.update(Cluster { state: state.into(), ..cluster("a") }, &["state"]).await
    };
    set(ClusterState::Maintenance).await?;
    assert_eq!(probe(&berth, "a").await?.status(), Healthy);
    assert_eq!(
        berth.dry_run(request(1, "1")).await?.rejections[0].reason(),
        RejectionReason::NotActive
    );

    assert_eq!(set(ClusterState::Inactive).await?.health.unwrap().status(), Unknown);
    assert_eq!(refusal(probe(&berth, "a").await).0, Code::FailedPrecondition);
    eventually(async || {
        berth
            .logs()
            .contains("no longer watching")
            .then_some(())
            .ok_or(anyhow::anyhow!("still watched"))
    })
    .await?;
    plane.add_pod(PodSpec::new("meanwhile", "1", "1Gi").on("node-1")).await?;
    set(ClusterState::Active).await?;
    assert_eq!(eventually(async || berth.millicores("a").await).await?, [1000, 0, 3000]);
    Ok(())
}

#[tokio::test]
async fn a_hung_cluster_delays_no_other_and_comes_back_by_itself() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let nodes = || NodeSpec::several(1, "4", "16Gi");
    let (mut hung, sound) =
        tokio::try_join!(ControlPlane::start(nodes()), berth.add(cluster("sound"), nodes()))?;
    berth.register(cluster("hung"), &hung).await?;
    hung.signal(Signal::STOP)?;
    sound.add_pod(PodSpec::new("new", "1", "1Gi").on("node-1")).await?;
    berth.millicores_become("sound", [1000, 0, 3000]).await?;
    let message = probe(&berth, "hung").await?.message;
    assert!(message.contains("route: no answer in 5 s"), "{message}");
    assert_eq!(berth.allocate(request(1, "1")).await?.cluster, "sound");

    hung.signal(Signal::CONT)?;
    hung.add_pod(PodSpec::new("new", "2", "1Gi").on("node-1")).await?;
    berth.millicores_become("hung", [2000, 0, 2000]).await?;
    health_becomes(&berth, "hung", Healthy).await?;
    assert!(berth.fits(pinned("hung", request(1, "1"))).await?);
    Ok(())
}

#[tokio::test]
async fn a_list_of_many_pages_is_counted_whole() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let plane =
        ControlPlane::start([NodeSpec::new("big", "8", "64Gi").resource("pods", "1000")]).await?;
    let pods = (0..501).map(|number| PodSpec::new(&format!("pod-{number}"), "1m", "1Mi").on("big"));
    for pod in pods {
        plane.add_pod(pod).await?;
    }
    berth.register(cluster("a"), &plane).await?;
    assert_eq!(berth.millicores("a").await?, [501, 0, 7499]);
    Ok(())
}

#[tokio::test]
async fn a_busy_cluster_stays_healthy_through_bookmarks_and_renewed_watches() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    plane.add_pod(PodSpec::new("before", "1", "1Gi").on("node-1")).await?;
    // Sixty probes take 30 s, and a watch is renewed after 20.
    let has_outlived_a_watch = async || {
        let metrics = get(&berth.http[0], "/metrics").await?;
        assert!(!metrics.contains(r#"outcome="failed""#), "{}", berth.logs());
        let count =
            metrics.lines().find(|line| line.starts_with("berth_probe_duration_seconds_count"));
        ensure!(count.and_then(|line| line.rsplit(' ').next()?.parse::<u32>().ok()) >= Some(60));
        Ok(())
    };
    eventually(has_outlived_a_watch).await?;
    plane.add_pod(PodSpec::new("after", "1", "1Gi").on("node-1")).await?;
    berth.millicores_become("a", [2000, 0, 2000]).await
}
