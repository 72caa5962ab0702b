//! Upgrades, nodes and crash loops, which are read from the cluster on request.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, User, eventually};
use http::Method;
use serde_json::{Value, json};
use tonic::Code;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

const PODS: &str = "/api/v1/namespaces/default/pods";

async fn add_pod(plane: &ControlPlane, name: &str, app: &str, status: Value) -> Result<()> {
    plane.add_pod(PodSpec::new(name, "1m", "1Mi").on("node-1").labels([("app", app)])).await?;
    plane.patch(&format!("{PODS}/{name}/status"), json!({"status": status})).await
}

#[tokio::test]
async fn a_real_disruption_budget_blocks_an_upgrade_until_it_heals() -> Result<()> {
    let (berth, plane) = tokio::try_join!(
        Berth::start(Mode::Embedded),
        ControlPlane::start(NodeSpec::several(1, "4", "8Gi"))
    )?;
    let _controllers = plane.start_controllers()?;
    berth.register(cluster("a"), &plane).await?;
    let check = async |target: &str| {
        let request = CheckUpgradeRequest { cluster: "a".into(), target_version: target.into() };
        berth.maintenance().check_upgrade(request).await.map(|reply| reply.into_inner())
    };
    assert_eq!(refusal(check("latest").await).0, Code::InvalidArgument);
    let downgrade = check("1.9").await?;
    assert_eq!(downgrade.blockers[0].kind(), UpgradeBlockerKind::Downgrade);
    let running = downgrade.control_plane_version;
    let target =
        format!("v1.{}.0-eks-113cf36", running.split('.').nth(1).unwrap().parse::<u32>()? + 1);
    let kubelet = json!({"status": {"nodeInfo": {"kubeletVersion": format!("v{running}+k3s1")}}});
    plane.patch("/api/v1/nodes/node-1/status", kubelet).await?;
    berth
        .assert_says(
            &format!("cluster check-upgrade a {running}"),
            0,
            &["a has reached", "0 of 1 behind"],
        )
        .await;

    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "db"}}});
    let budget = json!({"metadata": {"name": "db"}, "spec": spec});
    plane
        .request(Method::POST, "/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
        .await?;
    // With no pods it wants two all the same, and blocks nothing.
    eventually(async || {
        let path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/db";
        let budget = plane.request(Method::GET, path, json!(null)).await?;
        ensure!(budget["status"]["desiredHealthy"] == 2, "{budget}");
        Ok(())
    })
    .await?;
    assert_eq!(check(&target).await?.blockers, []);
    let short = "the disruption budget default/db has 1 healthy pods and wants 2";
    let tight =
        "the disruption budget default/db allows no disruption, so a drain would wait on it";
    for (pod, blocker, warning) in
        [("a", Some(short), None), ("b", None, Some(tight)), ("c", None, None)]
    {
        let ready =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        add_pod(&plane, pod, "db", ready).await?;
        let reply = eventually(async || {
            let reply = check(&target).await?;
            let blockers = reply.blockers.iter().map(|blocker| blocker.message.as_str());
            ensure!(blockers.eq(blocker) && reply.warnings.iter().eq(warning), "{reply:#?}");
            Ok(reply)
        })
        .await?;
        assert_eq!((reply.next_step(), reply.outdated_nodes), (UpgradeStep::ControlPlane, 1));
        assert_eq!(reply.oldest_worker_version, running);
        let phrases: Vec<_> =
            blocker.into_iter().chain(warning).chain(["next control plane"]).collect();
        berth
            .assert_says(
                &format!("cluster check-upgrade a {target}"),
                blocker.map_or(0, |_| 4),
                &phrases,
            )
            .await;
    }
    Ok(())
}

#[tokio::test]
async fn nodes_are_listed_with_their_problems_and_live_use() -> Result<()> {
    let (berth, plane) = tokio::try_join!(
        Berth::start(Mode::Embedded),
        ControlPlane::borrow(NodeSpec::several(2, "4", "8Gi"))
    )?;
    let front = Front::start(&plane, User::Berth).await?;
    let pressure =
        json!({"type": "DiskPressure", "status": "True", "reason": "KubeletHasDiskPressure"});
    let status = json!({
        "nodeInfo": {"kubeletVersion": "v1.33.1+k3s1", "osImage": "Debian 13"},
        "conditions": [pressure, {"type": "Ready", "status": "True"}],
    });
    plane.patch("/api/v1/nodes/node-2/status", json!({"status": status})).await?;
    berth.register_with(cluster("a"), front.kubeconfig().to_string()).await?;

    let problem = "node-2 DiskPressure=True - KubeletHasDiskPressure";
    berth
        .assert_says(
            "cluster nodes a",
            0,
            &["node-2 ready v1.33.1+k3s1 worker", problem, "install metrics-server"],
        )
        .await;
    assert_eq!(berth.says("cluster nodes a --problems -o name").await?, (0, "node-2".into()));
    berth
        .assert_says("cluster nodes a --problems --hide-new", 0, &["No node has a problem."])
        .await;

    let used = json!({"metadata": {"name": "node-1"}, "usage": {"cpu": "1", "memory": "4Gi"}});
    front.answer("/apis/metrics.k8s.io/v1beta1/nodes", 200, json!({"items": [used]}));
    berth.assert_says("cluster nodes a", 0, &["25%", "50%"]).await;
    berth.assert_says("cluster nodes a -o wide", 0, &["1/4, 4Gi/8Gi", "Debian 13"]).await;
    let mut request = ListNodesRequest { cluster: "a".into(), page_size: 1, ..Default::default() };
    for name in ["node-1", "node-2"] {
        let page = berth.maintenance().list_nodes(request.clone()).await?.into_inner();
        assert_eq!((page.nodes.len(), &*page.nodes[0].name), (1, name));
        request.page_token = page.next_page_token;
    }
    assert_eq!(request.page_token, "");

    front.answer("/api/v1/nodes", 403, "");
    berth.assert_says("cluster nodes a", 1, &["may not list nodes"]).await;
    Ok(())
}

#[tokio::test]
async fn crash_loops_are_deleted_only_on_request_and_a_retry_deletes_no_more() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "8Gi")).await?;
    let crash = async |name, app, restarts: u32| {
        let container = json!({
            "name": "main",
            "restartCount": restarts,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
        });
        add_pod(&plane, name, app, json!({"phase": "Running", "containerStatuses": [container]}))
            .await
    };
    crash("api", "api", 2).await?;
    crash("web", "web", 9).await?;
    let names = async |filter: &str| {
        berth.says(&format!("cluster crash-loops a -o name {filter}")).await.unwrap().1
    };
    berth.assert_says("cluster crash-loops a", 0, &["default/web 9 137 OOMKilled main"]).await;
    assert_eq!(names("-l app=api").await, "default/api");
    assert_eq!(names("--min-restarts 3").await, "default/web");
    assert_eq!(names("-n kube-system").await, "");
    berth
        .assert_says("cluster crash-loops a --delete --dry-run", 0, &["default/api would-delete"])
        .await;
    assert_eq!(names("").await, "default/web default/api");

    let filter = Some(CrashLoopFilter { selector: "app=web".into(), ..Default::default() });
    let request = DeleteCrashLoopsRequest {
        cluster: "a".into(),
        filter,
        dry_run: false,
        request_id: "once".into(),
    };
    let delete = async || berth.maintenance().delete_crash_loops(request.clone()).await;
    let first = delete().await?.into_inner();
    assert_eq!(first.deletions[0].outcome(), PodDeletionOutcome::Deleted);
    crash("web-2", "web", 1).await?;
    assert_eq!(delete().await?.into_inner(), first);
    assert_eq!(names("").await, "default/api default/web-2");
    assert_eq!(berth.logs().matches("deleting a crash-looping pod").count(), 1);

    berth.assert_says("cluster crash-loops a --delete", 0, &["default/api deleted"]).await;
    assert_eq!(names("").await, "");
    Ok(())
}
