//! Clusters whose autoscaler can add nodes.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, PodSpec, eventually};
use futures::future::join_all;
use serde_json::json;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

fn growing(templates: Vec<NodeTemplate>) -> Cluster {
    Cluster { node_templates: templates, ..cluster("a") }
}

fn gpu_group() -> NodeTemplate {
    NodeTemplate {
        name: "gpu".into(),
        allocatable: map(&[("cpu", "8"), ("memory", "32Gi"), ("nvidia.com/gpu", "2")]),
        labels: map(&[("group", "gpu")]),
        taints: strings(&["gpu:NoSchedule"]),
        max_nodes: 3,
        ..Default::default()
    }
}

fn training(cpu: &str) -> AllocateRequest {
    let mut component = component(1, cpu, "1Gi");
    component.requests.insert("nvidia.com/gpu".into(), "1".into());
    component.tolerations =
        vec![Toleration { key: "gpu".into(), operator: "Exists".into(), ..Default::default() }];
    request_for(component)
}

/// Those of 60 concurrent requests that are granted.
async fn burst(berth: &Berth) -> Vec<AllocateResponse> {
    let replies = join_all((0..60).map(|_| berth.try_allocate(training("1")))).await;
    let (granted, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(Result::is_ok);
    refused.into_iter().for_each(|reply| assert_eq!(refusal(reply).1, "NOTHING_FITS"));
    granted.into_iter().flatten().collect()
}

/// Existing nodes, nodes to come, how many of those are needed, and the millicores of one.
async fn growth_becomes(berth: &Berth, expected: (u32, u32, u32, i64)) -> Result<()> {
    eventually(async || {
        let growth = berth.resources("a").await?.growth.remove(0);
        let size = growth.allocatable.unwrap().cpu_millicores;
        let seen = (growth.existing_nodes, growth.nodes_to_come, growth.expected_nodes, size);
        ensure!(seen == expected, "{seen:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn concurrent_requests_never_pass_a_templates_maximum() -> Result<()> {
    let mut berth = Berth::start(Mode::Embedded).await?;
    let plane = berth.add(growing(vec![gpu_group()]), NodeSpec::several(1, "4", "16Gi")).await?;
    let granted = burst(&berth).await;
    assert_eq!(granted.len(), 6);
    for reply in &granted {
        let one_node = ScaleUp { node_template: "gpu".into(), nodes: 1 };
        assert_eq!(reply.decision.as_ref().unwrap().scale_ups, [one_node]);
    }
    berth.restart().await?;
    growth_becomes(&berth, (0, 3, 3, 8000)).await?;
    assert_eq!(burst(&berth).await, []);

    let node = NodeSpec::new("gpu-1", "8", "32Gi").resource("nvidia.com/gpu", "2");
    plane.add_nodes([node.label("group", "gpu").tainted("gpu")]).await?;
    plane.add_pod(PodSpec::new("driver", "1500m", "1Gi").on("gpu-1")).await?;
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "driver", "uid": "1", "controller": true});
    let owned = json!({"metadata": {"ownerReferences": [owner]}});
    plane.patch("/api/v1/namespaces/default/pods/driver", owned).await?;
    growth_becomes(&berth, (1, 2, 2, 6500)).await?;
    assert_eq!(burst(&berth).await, []);

    for reply in granted {
        berth.release(&reply.allocation.unwrap().id).await?;
    }
    assert_eq!(berth.dry_run(training("6")).await?.scale_ups, []);
    assert!(!berth.fits(training("7")).await?);

    let sizeless = NodeTemplate { allocatable: map(&[("cpu", "8")]), ..gpu_group() };
    let status = berth.update(growing(vec![sizeless]), &["node_templates"]).await.unwrap_err();
    assert_eq!(
        status.message(),
        "cluster.node_templates[0].allocatable: needs cpu, memory and pods above zero"
    );
    Ok(())
}
