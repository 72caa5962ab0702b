//! Waiting, upgrading, pausing and resuming.

use std::time::Duration;

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::machines::{Fate, MachineApi};
use berth_testkit::{PodSpec, eventually};
use futures::future::try_join_all;
use serde_json::json;

use super::calls::{assert_refused, eu, group};
use super::rig::{Rig, VERSION};
use crate::calls::{pinned, request};
use crate::deployment::Mode;

const NEXT: &str = "1.34.1";

with_each_api!(a_cluster_is_waited_for_upgraded_paused_and_resumed);

async fn a_cluster_is_waited_for_upgraded_paused_and_resumed(api: MachineApi) -> Result<()> {
    // Once is enough for the separate worker and PostgreSQL.
    let mode = if api == MachineApi::MachineController { Mode::Separate } else { Mode::Embedded };
    let mut rig = Rig::start(api, mode).await?;
    a_wait_ends_when_the_workers_are_ready_or_time_is_up(&rig).await?;
    blockers_refuse_an_upgrade_and_a_dry_run_changes_nothing(&rig).await?;
    let upgrade = the_control_plane_goes_first(&rig).await?;
    a_killed_upgrade_goes_on_and_stops_at_a_failure(&mut rig, &upgrade).await?;
    a_pause_remembers_the_sizes_and_a_resume_restores_them(&rig).await?;
    settings_lose_no_change_and_go_with_their_cluster(&rig).await
}

async fn settings_lose_no_change_and_go_with_their_cluster(rig: &Rig) -> Result<()> {
    let changes = match rig.is_cluster_api() {
        true => [json!({"failureDomain": "new-1"}), json!({"bootstrapSecret": "new-2"})],
        false => [json!({"settings": {"a": "new-1"}}), json!({"instanceType": "new-2"})],
    };
    try_join_all(changes.map(|cloud| rig.patch_settings(json!({"defaults": {"cloud": cloud}}))))
        .await?;
    assert_eq!(format!("{:?}", rig.settings().await?).matches("new-").count(), 2);

    let delete = DeleteClusterRequest { name: eu(), ..Default::default() };
    rig.berth.client.clusters().delete_cluster(delete).await?;
    rig.berth
        .register_with(crate::calls::cluster("eu"), rig.front.kubeconfig().to_string())
        .await?;
    let defaults = Some(NodeGroupDefaults::default());
    assert_eq!(
        rig.settings().await?,
        MachineSettings { cluster: eu(), defaults, ..Default::default() }
    );
    Ok(())
}

async fn versions(rig: &Rig) -> Result<Vec<String>> {
    Ok(rig.list().await?.into_iter().map(|group| group.kubelet_version).collect())
}

async fn takes_placements(rig: &Rig) -> Result<()> {
    eventually(async || {
        let decision = rig.berth.dry_run(pinned("eu", request(1, "1"))).await?;
        ensure!(decision.outcome() == Outcome::Placed, "{decision:?}");
        Ok(())
    })
    .await
}

async fn a_wait_ends_when_the_workers_are_ready_or_time_is_up(rig: &Rig) -> Result<()> {
    rig.controller().set_fate("b", Fate::Hang);
    let a = NodeGroup { min_replicas: Some(1), max_replicas: Some(4), ..group("a", 2) };
    let all = [a, group("b", 1), group("c", 1), group("d", 1)];
    try_join_all(all.map(|group| rig.create(group))).await?;
    let for_all = rig.wait(WaitForWorkersRequest::default()).await?;
    rig.waits_for(&for_all, "b: 0 of 1 machines are ready").await?;
    // It is not held up by the first.
    let for_a = WaitForWorkersRequest { node_group: "a".into(), ..Default::default() };
    rig.succeeds(&rig.wait(for_a).await?).await?;
    rig.controller().set_fate("b", Fate::Join);
    rig.succeeds(&for_all).await?;
    assert_eq!(rig.kubelets().await?.len(), 5);

    let timeout = Some(berth_proto::duration(Duration::from_millis(1)));
    let brief = WaitForWorkersRequest { timeout, ..Default::default() };
    for (request, cause) in [
        (
            WaitForWorkersRequest { version: "1.34".into(), ..brief.clone() },
            "runs 1.33.5, to reach 1.34",
        ),
        (WaitForWorkersRequest { min_workers: 6, ..brief }, "6 workers, of which 5 have joined"),
    ] {
        let error = rig.fails(&rig.wait(request).await?).await?;
        assert!(error.reason == "TIMED_OUT" && error.message.contains(cause), "{error:?}");
    }
    takes_placements(rig).await
}

async fn blockers_refuse_an_upgrade_and_a_dry_run_changes_nothing(rig: &Rig) -> Result<()> {
    assert_refused(rig.upgrade("1.35.0", false).await, "UPGRADE_BLOCKED", "skips a minor version");
    assert_refused(rig.upgrade("1.32.0", false).await, "UPGRADE_BLOCKED", "is a downgrade");
    assert_refused(rig.upgrade("next", false).await, "INVALID_FIELD", "is not a version");
    rig.patch("c", json!({"paused": true})).await?;
    let blockers = rig.upgrade(NEXT, true).await?.plan.unwrap().blockers;
    assert_eq!(blockers, ["the node group c is paused, so it would never roll out"]);
    rig.patch("c", json!({"paused": false})).await?;

    let UpgradeClusterResponse { operation: None, plan: Some(plan) } =
        rig.upgrade(NEXT, true).await?
    else {
        panic!("a dry run gives a plan and starts nothing")
    };
    let by = if rig.is_cluster_api() {
        ControlPlaneUpgrade::ClusterApi
    } else {
        ControlPlaneUpgrade::External
    };
    assert_eq!((plan.control_plane(), plan.blockers.len()), (by, 0));
    assert_eq!(plan.node_groups.iter().map(|group| &*group.name).collect::<String>(), "abcd");
    if rig.is_cluster_api() {
        assert_refused(rig.upgrade("1.34", true).await, "INVALID_FIELD", "name the patch");
        assert_eq!(rig.read(&rig.control_plane_path()).await?["spec"]["version"], "v1.33.5");
    }
    Ok(())
}

async fn the_control_plane_goes_first(rig: &Rig) -> Result<Operation> {
    let waiting = match rig.is_cluster_api() {
        true => "Cluster API has yet to bring KubeadmControlPlane default/eu to 1.34.1",
        false => "the operator or the provider to upgrade the control plane from 1.33.5 to 1.34.1",
    };
    let first = rig.upgrade(NEXT, false).await?.operation.unwrap();
    rig.waits_for(&first, waiting).await?;
    let refused =
        format!("{:?}", rig.berth.dry_run(pinned("eu", request(1, "1"))).await?.rejections);
    assert!(refused.contains("being upgraded to 1.34.1"), "{refused}");
    let (mut operations, id) = (rig.berth.client.operations(), first.id.clone());
    operations
        .cancel_operation(CancelOperationRequest { id: id.clone(), ..Default::default() })
        .await?;
    rig.ends(&first, OperationState::Cancelled).await?;
    takes_placements(rig).await?;

    let again =
        operations.retry_operation(RetryOperationRequest { id, ..Default::default() }).await?;
    let again = again.into_inner().operation.unwrap();
    rig.waits_for(&again, waiting).await?;
    assert_eq!(versions(rig).await?, [VERSION; 4]);
    rig.controller().set_fate("b", Fate::Hang);
    if !rig.is_cluster_api() {
        // Its only API server restarts.
        rig.front.answer("/version", 503, "");
        rig.waits_for(&again, "status 503").await?;
    }
    rig.run_version(NEXT);
    if rig.is_cluster_api() {
        assert_eq!(rig.read(&rig.control_plane_path()).await?["spec"]["version"], "v1.34.1");
        rig.report_control_plane(NEXT).await?;
    }
    Ok(again)
}

async fn a_killed_upgrade_goes_on_and_stops_at_a_failure(
    rig: &mut Rig,
    upgrade: &Operation,
) -> Result<()> {
    rig.waits_for(upgrade, "b: 0 of 1 machines are ready on 1.34.1").await?;
    assert_eq!(versions(rig).await?, [NEXT, NEXT, VERSION, VERSION]);
    let finished = (rig.object("a").await?, rig.machines("a").await?);
    rig.berth.kill();
    rig.controller().set_fate("b", Fate::Join);
    rig.controller().set_fate("c", Fate::Fail("no such image".into()));
    rig.berth.restart().await?;

    let ended = rig.ends(upgrade, OperationState::Failed).await?;
    let error = ended.error.unwrap();
    assert_eq!((&*error.step, &*error.reason), ("node group c", "MACHINE_FAILED"));
    assert!(error.message.ends_with("no such image"), "{error:?}");
    let attempts = |name| ended.steps.iter().find(|step| step.name == name).unwrap().attempts;
    assert_eq!(["node group a", "node group b", "node group d"].map(attempts), [1, 2, 0]);
    assert_eq!(versions(rig).await?, [NEXT, NEXT, NEXT, VERSION]);
    takes_placements(rig).await?;

    let plan = rig.upgrade(NEXT, true).await?.plan.unwrap();
    assert_eq!(plan.control_plane(), ControlPlaneUpgrade::Done);
    assert_eq!(plan.node_groups.iter().map(|group| &*group.name).collect::<String>(), "cd");
    rig.controller().set_fate("c", Fate::Join);
    rig.becomes_ready("c").await?;
    // With no patch, the groups get the control plane's.
    rig.succeeds(&rig.upgrade("1.34", false).await?.operation.unwrap()).await?;
    assert_eq!(rig.kubelets().await?, ["v1.34.1"; 5]);
    assert_eq!((rig.object("a").await?, rig.machines("a").await?), finished);
    Ok(())
}

async fn a_pause_remembers_the_sizes_and_a_resume_restores_them(rig: &Rig) -> Result<()> {
    let sizes = async || {
        let size = |group: NodeGroup| (group.replicas(), group.min_replicas, group.max_replicas);
        anyhow::Ok(rig.list().await?.into_iter().map(size).collect::<Vec<_>>())
    };
    takes_placements(rig).await?;
    let (mut before, live) =
        (sizes().await?, rig.berth.allocate(pinned("eu", request(1, "1"))).await?);
    assert_refused(rig.pause(false).await, "CLUSTER_IN_USE", "has live allocations");
    if !rig.is_cluster_api() {
        let node = rig.machines("b").await?.remove(0).node.unwrap().name;
        let pod = PodSpec::new("machine-controller-7d9", "1", "1Gi").in_namespace("kube-system");
        rig.host.add_pod(pod.clone().on(&node)).await?;
        assert_refused(rig.pause(true).await, "FORBIDDEN_TRANSITION", "could never be resumed");
        rig.host.delete_pods("kube-system").await?;
        rig.host.add_pod(pod.on("a-control-plane-node")).await?;
    }
    rig.succeeds(&rig.pause(true).await?).await?;
    assert_eq!(rig.berth.cluster("eu").await?.state(), ClusterState::Maintenance);
    assert_eq!((sizes().await?, rig.kubelets().await?.len()), (vec![(0, None, None); 4], 0));

    rig.berth.release(&live.id).await?;
    rig.succeeds(&rig.pause(false).await?).await?;
    let settings = rig.settings().await?;
    let remembered = NodeGroupSize { replicas: 2, min_replicas: Some(1), max_replicas: Some(4) };
    assert_eq!((settings.paused, settings.remembered_sizes["a"]), (true, remembered));

    rig.delete("d", "").await?;
    rig.patch("c", json!({"replicas": 2})).await?;
    (before[2].0, _) = (2, before.pop());
    rig.controller().set_fate("b", Fate::Hang);
    let resume = rig.resume().await?;
    rig.waits_for(&resume, "b: 0 of 1").await?;
    assert_eq!(rig.berth.cluster("eu").await?.state(), ClusterState::Maintenance);
    rig.controller().set_fate("b", Fate::Join);
    assert_eq!(rig.succeeds(&resume).await?.warnings, ["the node group d has been deleted"]);
    assert_eq!((sizes().await?, rig.kubelets().await?.len()), (before, 5));
    assert!(!rig.settings().await?.paused);
    takes_placements(rig).await?;
    assert!(rig.succeeds(&rig.resume().await?).await?.warnings[0].contains("was not paused"));
    Ok(())
}
