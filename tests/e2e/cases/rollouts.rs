//! Whether a rollout can proceed, judged by the real Deployment controller and scheduler.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::{ControlPlane, eventually};
use http::Method;
use serde_json::{Value, json};

use super::generator::{node, pod_spec, workload};
use super::{NO_THRESHOLDS, request_of};
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

/// Pods that keep off each other's nodes.
fn apart(name: &str, replicas: u32, image: &str, strategy: &Value, keys: &Value) -> Value {
    let selector = json!({"matchLabels": {"app": name}});
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector, "matchLabelKeys": keys});
    let mut pod = pod_spec("100m");
    pod["containers"][0]["image"] = image.into();
    pod["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let mut deployment = workload("Deployment", name, replicas, pod);
    deployment["spec"]["strategy"] = strategy.clone();
    deployment
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_resize_is_refused_just_where_the_rollout_would_never_end() -> Result<()> {
    let (berth, plane) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &NO_THRESHOLDS),
        ControlPlane::start([])
    )?;
    let _parts = (plane.start_controllers()?, plane.start_scheduler()?, plane.start_kubelet()?);
    for name in ["n1", "n2", "n3"] {
        plane.request(Method::POST, "/api/v1/nodes", node(name, 8, json!({}))).await?;
    }
    berth.register(cluster("a"), &plane).await?;
    let deployments = "/apis/apps/v1/namespaces/default/deployments";

    let rolling = |unavailable| json!({"rollingUpdate": {"maxUnavailable": unavailable}});
    let (unset, by_version) = (Value::Null, json!(["pod-template-hash"]));
    let cases = [
        ("usual", (3, 3), unset.clone(), &unset, false),
        ("growing", (2, 3), unset.clone(), &unset, false),
        ("relaxed", (3, 3), unset.clone(), &unset, false),
        ("rounded", (3, 3), rolling(json!("33%")), &unset, false),
        ("yielding", (3, 3), rolling(json!(1)), &unset, true),
        ("recreated", (3, 3), json!({"type": "Recreate"}), &unset, true),
        ("versioned", (3, 3), unset.clone(), &by_version, true),
        ("spare", (2, 2), unset.clone(), &unset, true),
        ("shrinking", (3, 2), unset.clone(), &unset, true),
    ];
    let try_one =
        async |(name, (before, after), strategy, keys, rolls): &(&str, _, Value, &Value, bool)| {
            let (old, mut new) = (
                apart(name, *before, "v1", strategy, keys),
                apart(name, *after, "v2", strategy, keys),
            );
            if *name == "relaxed" {
                // The old pods still keep the new ones away.
                new["spec"]["template"]["spec"]["affinity"] = Value::Null;
            }
            let request = AllocateRequest {
                pod_selector: format!("app={name}"),
                ..request_of(std::slice::from_ref(&old), "default")
            };
            let reply = berth.try_allocate(request).await?;
            let is_warned = reply.warning_details.iter().any(|it| it.reason == "NEVER_ROLLS");
            assert_eq!(
                is_warned,
                matches!(*name, "usual" | "relaxed" | "rounded" | "shrinking"),
                "{name}"
            );
            let id = reply.allocation.unwrap().id;
            plane.request(Method::POST, deployments, old).await?;
            eventually(async || {
                let observed = berth.allocation(&id).await?.observed.unwrap_or_default();
                ensure!(observed.ready_pods as u32 == *before, "{name}: {observed:?}");
                Ok(())
            })
            .await?;

            // What the server has filled in makes no new version.
            let path = format!("{deployments}/{name}");
            let manifests = plane.request(Method::GET, &path, Value::Null).await?.to_string();
            let same = ResizeAllocationRequest {
                id: id.clone(),
                manifests,
                dry_run: true,
                ..Default::default()
            };
            let reply = berth.client.allocator().resize_allocation(same).await?.into_inner();
            assert!(reply.allocation.is_some(), "{name}: {reply:?}");

            let manifests = request_of(std::slice::from_ref(&new), "").manifests;
            let resize = ResizeAllocationRequest { id, manifests, ..Default::default() };
            match berth.client.allocator().resize_allocation(resize).await {
                Ok(_) => assert!(rolls, "{name}"),
                Err(refusal) => {
                    let advice = "set its maxUnavailable to 1 or more";
                    assert!(!rolls && refusal.message().contains(advice), "{name}: {refusal}");
                }
            }

            // The controller itself says when a rollout has stopped making progress.
            new["spec"]["progressDeadlineSeconds"] = if *rolls { 600 } else { 3 }.into();
            plane.patch(&path, new).await?;
            let end = if *rolls { "NewReplicaSetAvailable" } else { "ProgressDeadlineExceeded" };
            eventually(async || {
                let status = &plane.request(Method::GET, &path, Value::Null).await?["status"];
                let has_ended =
                    status["conditions"].as_array().unwrap().iter().any(|it| it["reason"] == end);
                let is_done = status["updatedReplicas"] == *after && status["replicas"] == *after;
                ensure!(
                    has_ended && status["observedGeneration"] == 2 && is_done == *rolls,
                    "{name}: {status}"
                );
                Ok(())
            })
            .await
        };
    futures::future::try_join_all(cases.iter().map(try_one)).await.map(drop)
}
