//! First deploys that fail or fall back, and deletions that meet obstacles.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::eventually;
use berth_testkit::kubelet::Fault;
use serde_json::json;
use tonic::Code;

use super::rig::*;
use super::samples::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_failed_first_deploy_leaves_nothing_and_falls_back_if_another_cluster_may_do()
-> Result<()> {
    let (berth, a, b) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &[("BERTH_POD_SECURITY", "privileged")]),
        Site::start(),
        Site::start()
    )?;
    a.join(&berth, Cluster { weight: Some(9), ..cluster("a") }).await?;
    b.join(&berth, cluster("b")).await?;
    let acme = Acme(&berth);
    bad_requests_are_refused_at_once(&acme).await?;
    the_applications_fault_is_cleaned_up_and_can_be_retried(&acme, &a).await?;

    // The cluster also keeps Berth from cleaning up, for now.
    a.kubelet.ignore_storage_class("fast");
    a.grant(|rule| {
        if rule["resources"] == json!(["namespaces"]) {
            rule["verbs"] = json!(["get", "create", "patch"]);
        }
    })?;
    let operation = acme.submit(deployment("shop", shop([database("db:1")]), 2 * SHORT)).await?;
    let next = acme
        .submit(deployment("shop", shop([database("db:1"), web(1, "web:1", "1")]), LONG))
        .await?;
    let first = acme.get("shop").await?;
    let ended = acme.success_of(&operation).await?;
    assert_eq!([operation.cluster, ended.cluster], ["a", "b"]);
    assert!(
        ended
            .warnings
            .iter()
            .any(|w| w.starts_with("fell back from a to b") && w.contains("has no volume")),
        "{:?}",
        ended.warnings
    );
    assert_eq!(berth.allocation(&first.allocation_id).await?.state(), AllocationState::Failed);
    assert!(a.has_namespace(&first.namespace).await?);
    // The storage class may as well have been misspelt.
    assert_eq!(berth.cluster("a").await?.health.unwrap().status(), HealthStatus::Healthy);
    a.grant(|_| ())?;
    acme.success_of(&next).await?;
    assert_eq!(b.images(&first.namespace).await?, ["db:1", "web:1"]);

    // An allocation that is released behind its back is made again, on the same cluster.
    let lost = berth.release(&acme.get("shop").await?.allocation_id).await?;
    acme.deploy("shop", shop([database("db:1"), web(1, "web:1", "1")])).await?;
    let again = acme.get("shop").await?.allocation_id;
    assert_ne!(again, lost.id);
    assert_eq!(berth.allocation_becomes(&again, AllocationState::Active, 2).await?.cluster, "b");

    let labels =
        &b.get(&format!("/api/v1/namespaces/{}", first.namespace)).await?["metadata"]["labels"];
    assert_eq!(labels["pod-security.kubernetes.io/enforce"], "privileged");

    let mut page = ListEnvironmentsRequest { page_size: 1, ..Default::default() };
    for name in ["blog", "shop"] {
        let reply = acme.api().list_environments(page.clone()).await?.into_inner();
        assert_eq!(
            (&*reply.environments[0].name, reply.next_page_token.is_empty()),
            (name, name == "shop")
        );
        page.page_token = reply.next_page_token;
    }
    tokio::try_join!(
        a_drain_lists_it_and_its_deletion_frees_the_room_held_elsewhere(&acme),
        a_deletion_passes_over_what_will_not_go_and_keeps_its_room(&acme, &b),
    )?;
    eventually(async || {
        ensure!(!a.has_namespace(&first.namespace).await?, "{}", berth.logs());
        Ok(())
    })
    .await
}

async fn bad_requests_are_refused_at_once(acme: &Acme<'_>) -> Result<()> {
    let good = || deployment("shop", text(&[web(1, "web:1", "1")]), LONG);
    let with = |object| DeployEnvironmentRequest {
        manifests: good().manifests + &text(&[object]),
        ..good()
    };
    let mut elsewhere = config_map("c");
    elsewhere["metadata"]["namespace"] = "kube-system".into();
    for (request, code, words) in [
        (
            with(object(RBAC, "ClusterRoleBinding", "x", json!({}))),
            Code::InvalidArgument,
            "line 4: ClusterRoleBinding \"x\" is cluster-scoped",
        ),
        (with(elsewhere), Code::InvalidArgument, "is in the namespace \"kube-system\""),
        (
            DeployEnvironmentRequest { manifests: String::new(), ..good() },
            Code::InvalidArgument,
            "manifests: are required",
        ),
        (
            DeployEnvironmentRequest { name: "Shop".into(), ..good() },
            Code::InvalidArgument,
            "name: ",
        ),
        (
            DeployEnvironmentRequest { tenant: String::new(), ..good() },
            Code::InvalidArgument,
            "tenant: is required",
        ),
        (
            DeployEnvironmentRequest { timeout: seconds(0), ..good() },
            Code::InvalidArgument,
            "timeout: must be from 1s",
        ),
        (
            DeployEnvironmentRequest { pool: "none".into(), ..good() },
            Code::NotFound,
            "no pool named none",
        ),
        (with(web(1, "web:1", "9")), Code::ResourceExhausted, ""),
    ] {
        let status = acme.submit(request).await.unwrap_err();
        assert!(status.code() == code && status.message().contains(words), "{status:?}");
    }
    assert!(acme.0.allocations(Default::default()).await?.is_empty());
    acme.says("env pause acme/shop", 1, &["there is no environment acme/shop"]);
    acme.says("env get shop", 1, &["TENANT/NAME"]);
    Ok(())
}

async fn the_applications_fault_is_cleaned_up_and_can_be_retried(
    acme: &Acme<'_>,
    site: &Site,
) -> Result<()> {
    site.kubelet.break_image("blog:1", Fault::CrashLoop);
    let manifests = text(&[web(1, "blog:1", "100m")]);
    let operation = acme.submit(deployment("blog", manifests.clone(), SHORT)).await?;
    let Environment { namespace, allocation_id, .. } = acme.get("blog").await?;

    // This one is cancelled while it waits for its turn, so it never runs.
    let queued = acme.submit(deployment("wiki", manifests, LONG)).await?;
    let unbegun = acme.get("wiki").await?;
    assert!(acme.cancel(&queued).await?.steps.is_empty());

    let failed = acme.end_of(&operation).await?;
    assert_failed(&failed, "stateless", "CRASH_LOOP", &[&format!("Deployment {namespace}/web")]);
    assert!(!site.has_namespace(&namespace).await?);
    for id in [&allocation_id, &unbegun.allocation_id] {
        acme.0.allocation_becomes(id, AllocationState::Released, 0).await?;
    }
    acme.says("env list", 0, &["No environments found."]);

    site.kubelet.mend_image("blog:1");
    acme.success_of(&acme.retry(&failed).await?).await?;
    assert_eq!(site.images(&namespace).await?, ["blog:1"]);

    let mut recreated = web(2, "blog:1", "100m");
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    acme.deploy("blog", text(&[recreated])).await?;
    assert_eq!(site.images(&namespace).await?, ["blog:1", "blog:1"]);
    Ok(())
}

async fn a_drain_lists_it_and_its_deletion_frees_the_room_held_elsewhere(
    acme: &Acme<'_>,
) -> Result<()> {
    let request = DrainClusterRequest { name: "a".into(), ..Default::default() };
    let drained = acme.0.client.clusters().drain_cluster(request).await?.into_inner();
    assert_eq!(drained.environments, [acme.get("blog").await?]);
    let request = DeleteEnvironmentRequest {
        tenant: "acme".into(),
        name: "blog".into(),
        ..Default::default()
    };
    acme.success_of(&acme.api().delete_environment(request).await?.into_inner().operation.unwrap())
        .await?;
    let held = drained.reassignments[0].replacement.as_ref().unwrap();
    assert_eq!(acme.0.allocation(&held.id).await?.state(), AllocationState::Released);
    Ok(())
}

async fn a_deletion_passes_over_what_will_not_go_and_keeps_its_room(
    acme: &Acme<'_>,
    site: &Site,
) -> Result<()> {
    let Environment { namespace, allocation_id, .. } = acme.get("shop").await?;
    let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/web");
    site.plane.patch(&path, json!({"metadata": {"finalizers": ["example.com/hold"]}})).await?;
    let request = DeleteEnvironmentRequest {
        tenant: "acme".into(),
        name: "shop".into(),
        timeout: seconds(SHORT),
        request_id: "delete".into(),
    };
    let delete = async || {
        anyhow::Ok(
            acme.api().delete_environment(request.clone()).await?.into_inner().operation.unwrap(),
        )
    };
    let failed = acme.end_of(&delete().await?).await?;
    let stuck = format!("Deployment {namespace}/web");
    assert_failed(&failed, "namespace", "TIMED_OUT", &[&stuck]);
    assert!(failed.warnings[0].starts_with(&stuck), "{failed:#?}");
    assert!(site.names(&namespace, "apps:statefulsets").await?.is_empty());
    assert_eq!(acme.get("shop").await?.state(), EnvironmentState::Failed);
    assert_eq!(acme.0.allocation(&allocation_id).await?.state(), AllocationState::Active);

    site.plane.patch(&path, json!({"metadata": {"finalizers": null}})).await?;
    acme.says("env delete acme/shop", 0, &["succeeded"]);
    assert_eq!(acme.0.allocation(&allocation_id).await?.state(), AllocationState::Released);
    assert_eq!(delete().await?.id, failed.id);
    Ok(())
}
