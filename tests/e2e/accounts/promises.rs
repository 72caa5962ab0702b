//! A stray pod, a node's flap and a lost pod each leave the room promised.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, PodSpec, Signal, eventually};
use http::Method;
use serde_json::json;

use super::rig::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode};
use crate::environments::samples::web;

#[tokio::test]
async fn neither_a_stray_pod_nor_an_eviction_nor_a_new_leader_gives_a_replicas_room_away()
-> Result<()> {
    let (mut berth, mut site) = tokio::try_join!(
        Berth::start_with(Mode::Separate, &[NO_THRESHOLD]),
        Site::start(NodeSpec::several(1, "4", "16Gi")),
    )?;
    berth.register(cluster("a"), &site.plane).await?;
    let (deployment, rival) = (web(1, "web:1", "3"), request(1, "3"));
    let id = berth
        .allocate(AllocateRequest {
            namespace: "default".into(),
            ..application("shop", &deployment)
        })
        .await?
        .id;
    site.plane.add_pod(PodSpec::new("migrate", "10m", "16Mi").labels([("job", "migrate")])).await?;
    berth.millicores_become("a", [10, 3000, 990]).await?;
    assert_eq!(refusal(berth.allocate(rival.clone()).await).1, "NOTHING_FITS");
    site.plane.delete_pods("default").await?;
    site.create("default", &deployment).await?;
    let is_running =
        |it: &Allocation, seen: &Observed| it.hold_expire_time.is_none() && seen.ready_pods == 1;
    berth.comes_to(&id, is_running).await?;

    let pod = site.running_pod("default").await?;
    site.controllers.signal(Signal::STOP)?;
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.rsplit('/').next()}});
    site.plane.request(Method::POST, &format!("{pod}/eviction"), eviction).await?;
    eventually(async || {
        let [requested, _, free] = berth.millicores("a").await?;
        assert_eq!(free, 1000, "the room must not come free, even for a moment");
        ensure!(requested == 0);
        Ok(())
    })
    .await?;
    berth.restart().await?;
    berth.millicores_become("a", [0, 3000, 1000]).await?;
    assert_eq!(refusal(berth.allocate(rival.clone()).await).1, "NOTHING_FITS");
    site.controllers.signal(Signal::CONT)?;
    berth.comes_to(&id, is_running).await?;

    // This time the pod goes while there is no leader.
    berth.kill();
    site.controllers.signal(Signal::STOP)?;
    site.plane.delete_pods("default").await?;
    berth.restart().await?;
    berth.millicores_become("a", [0, 3000, 1000]).await?;
    berth.output("allocation pause shop").await?;
    assert!(berth.fits(rival).await?);
    Ok(())
}

#[tokio::test]
async fn a_replica_is_held_while_a_recreate_rollout_has_no_pod_for_it() -> Result<()> {
    let (berth, site) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &[NO_THRESHOLD]),
        Site::start(NodeSpec::several(1, "4", "16Gi")),
    )?;
    berth.register(cluster("a"), &site.plane).await?;
    let mut deployment = web(1, "web:1", "3");
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    berth.allocate(application("shop", &deployment)).await?;
    site.create("shop", &deployment).await?;
    berth.millicores_become("a", [3000, 0, 1000]).await?;

    // The API server refuses a pod whose priority class does not exist.
    let path = "/apis/apps/v1/namespaces/shop/deployments/web";
    let with_class = |name| json!({"spec": {"template": {"spec": {"priorityClassName": name}}}});
    site.plane.patch(path, with_class(Some("missing"))).await?;
    berth.millicores_become("a", [0, 3000, 1000]).await?;
    assert_eq!(refusal(berth.allocate(request(1, "3")).await).1, "NOTHING_FITS");
    site.plane.patch(path, with_class(None)).await?;
    berth.millicores_become("a", [3000, 0, 1000]).await
}

#[tokio::test]
async fn a_per_node_replica_is_still_held_after_its_node_was_closed_for_a_while() -> Result<()> {
    let berth = Berth::start_with(Mode::Embedded, &[NO_THRESHOLD]).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(2, "4", "16Gi")).await?;
    berth.allocate(request_for(Component { per_node: true, ..component(1, "3", "1Gi") })).await?;
    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    let cordoned = |flag| json!({"spec": {"unschedulable": flag}});
    for (path, closing, opening) in [
        ("node-2/status", ready("False"), ready("True")),
        ("node-1", cordoned(true), cordoned(false)),
    ] {
        plane.patch(&format!("/api/v1/nodes/{path}"), closing).await?;
        berth.millicores_become("a", [0, 3000, 1000]).await?;
        plane.patch(&format!("/api/v1/nodes/{path}"), opening).await?;
        berth.millicores_become("a", [0, 6000, 2000]).await?;
        assert_eq!(refusal(berth.allocate(request(1, "3")).await).1, "NOTHING_FITS");
    }
    Ok(())
}
