//! What is placed fits, node by node.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, PodSpec};
use serde_json::json;
use tonic::Code;
use tonic_types::StatusExt;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    a_replica_larger_than_any_node_is_refused_with_the_reasons
    cordoned_tainted_and_unready_nodes_give_no_room
    pods_are_counted_as_the_scheduler_counts_them
    gpus_selectors_and_pod_slots_are_honoured
}

async fn a_replica_larger_than_any_node_is_refused_with_the_reasons(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let _planes = berth.add_three().await?;
    let cases = [
        (
            component(1, "6", "1Gi"),
            RejectionReason::NoNodeFits,
            "no node fits app: 4 nodes short of cpu (6 needed, at most 4 free)",
        ),
        (
            component(1, "1", "500G"),
            RejectionReason::InsufficientResources,
            "short of memory (500G needed, 64Gi free)",
        ),
    ];
    for (component, reason, sentence) in cases {
        let status = berth.allocate(request_for(component)).await.unwrap_err();
        let id = status.get_details_error_info().unwrap().metadata["decision_id"].clone();
        assert_eq!(status.code(), Code::ResourceExhausted);
        assert_eq!(
            status.message(),
            format!("nothing fits: a: {sentence}; b: {sentence}; c: {sentence} (decision {id})")
        );

        let decision = berth
            .client
            .allocator()
            .get_decision(GetDecisionRequest { id })
            .await?
            .into_inner()
            .decision
            .unwrap();
        assert_eq!(decision.outcome(), Outcome::Refused);
        assert_eq!(
            decision.rejections.iter().map(Rejection::reason).collect::<Vec<_>>(),
            [reason; 3]
        );
    }
    assert!(berth.fits(request(4, "4")).await?);
    Ok(())
}

async fn cordoned_tainted_and_unready_nodes_give_no_room(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let big = |name| NodeSpec::new(name, "16", "64Gi");
    let mut nodes = NodeSpec::several(2, "2", "8Gi");
    nodes.extend([
        big("cordoned").cordoned(),
        big("tainted").tainted("dedicated"),
        big("unready").not_ready(),
    ]);
    let plane = berth.add(cluster("a"), nodes).await?;
    assert_eq!(berth.millicores("a").await?, [0, 0, 20_000]);
    let sentence = "no node fits app: 2 nodes short of cpu (8 needed, at most 2 free), 1 not ready, 1 cordoned, 1 tainted with dedicated";
    assert_eq!(berth.dry_run(request(1, "8")).await?.rejections[0].message, sentence);

    let tolerant = |cpu, effect: &str| {
        let toleration = Toleration {
            key: "dedicated".into(),
            operator: "Exists".into(),
            effect: effect.into(),
            ..Default::default()
        };
        request_for(Component { tolerations: vec![toleration], ..component(1, cpu, "1Gi") })
    };
    assert!(
        berth.fits(tolerant("16", "NoSchedule")).await?
            && !berth.fits(tolerant("8", "NoExecute")).await?
    );

    plane.patch("/api/v1/nodes/cordoned", json!({"spec": {"unschedulable": false}})).await?;
    berth.millicores_become("a", [0, 0, 36_000]).await?;
    assert!(berth.fits(request(1, "8")).await?);

    plane
        .patch(
            "/api/v1/nodes/node-1/status",
            json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
        )
        .await?;
    berth.millicores_become("a", [0, 0, 34_000]).await?;
    assert_eq!(
        berth.dry_run(request(1, "1")).await?.rejections[0].message,
        "3 of 5 nodes are ready, and 80% must be"
    );
    berth
        .create_pool(Pool {
            is_default: true,
            min_ready_fraction: Some(0.5),
            ..pool("lenient", &["a"])
        })
        .await?;
    assert!(berth.fits(request(1, "1")).await?);
    Ok(())
}

async fn pods_are_counted_as_the_scheduler_counts_them(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(1, "16", "64Gi")).await?;
    for name in ["succeeded", "failed", "terminating"] {
        plane.add_pod(PodSpec::new(name, "4", "1.1Gi").on("node-1")).await?;
    }
    berth.millicores_become("a", [12_000, 0, 4000]).await?;
    for (name, phase) in [("succeeded", "Succeeded"), ("failed", "Failed")] {
        plane
            .patch(
                &format!("/api/v1/namespaces/default/pods/{name}/status"),
                json!({"status": {"phase": phase}}),
            )
            .await?;
    }
    plane
        .request(http::Method::DELETE, "/api/v1/namespaces/default/pods/terminating", json!(null))
        .await?;
    plane
        .add_pod(
            PodSpec::new("gated", "1", "1Gi").with("schedulingGates", json!([{"name": "later"}])),
        )
        .await?;
    let elsewhere = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node-1"]}]},
    ]}}});
    plane.add_pod(PodSpec::new("homeless", "1", "1Gi").with("affinity", elsewhere)).await?;
    let init_containers = json!([
        {"name": "sidecar", "image": "pause", "restartPolicy": "Always", "resources": {"requests": {"cpu": "100m"}}},
        {"name": "init", "image": "pause", "resources": {"requests": {"cpu": "500m"}}},
    ]);
    plane
        .add_pod(
            PodSpec::new("meshed", "200m", "0")
                .on("node-1")
                .with("initContainers", init_containers),
        )
        .await?;

    berth.millicores_become("a", [4600, 0, 11_400]).await?;
    let requested = berth.resources("a").await?.total.unwrap().requested.unwrap();
    assert_eq!((requested.memory_bytes, requested.pods), (1_181_116_007, 2));
    Ok(())
}

async fn gpus_selectors_and_pod_slots_are_honoured(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let gpu = |name| NodeSpec::new(name, "16", "64Gi").resource("nvidia.com/gpu", "2");
    let ssd = NodeSpec::new("ssd", "16", "64Gi").label("disk", "ssd").resource("pods", "2");
    let gold =
        Cluster { labels: map(&[("tier", "gold")]), region: "eu".into(), ..cluster("plain") };
    let _planes = tokio::try_join!(
        berth.add(cluster("gpu"), [gpu("g1"), gpu("g2")]),
        berth.add(gold, [ssd, NodeSpec::new("hdd", "64", "256Gi")])
    )?;

    let gpus = |replicas, count| {
        request_for(Component {
            limits: map(&[("nvidia.com/gpu", count)]),
            ..component(replicas, "1", "1Gi")
        })
    };
    assert!(!berth.fits(gpus(1, "3")).await?);
    assert_eq!(berth.allocate(gpus(3, "1")).await?.cluster, "gpu");
    assert!(berth.fits(gpus(1, "1")).await? && !berth.fits(gpus(2, "1")).await?);

    let on_ssd = |replicas| {
        request_for(Component {
            node_selector: map(&[("disk", "ssd")]),
            ..component(replicas, "1", "1Gi")
        })
    };
    assert!(!berth.fits(on_ssd(3)).await?);
    assert_eq!(berth.allocate(on_ssd(2)).await?.cluster, "plain");
    assert!(!berth.fits(on_ssd(1)).await?);

    for (selector, expected) in
        [("tier=gold,region in (eu, us)", "plain"), ("!tier", "gpu"), ("provider", "")]
    {
        let decision = berth
            .dry_run(AllocateRequest { cluster_selector: selector.into(), ..request(1, "1") })
            .await?;
        assert_eq!(decision.cluster, expected, "{selector}");
    }
    Ok(())
}
