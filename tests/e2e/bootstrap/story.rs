//! A cluster's way from registering to unbootstrap, and the ways in which that can fail.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_proto::internal;
use berth_proto::internal::worker_service_client::WorkerServiceClient;
use serde_json::json;
use tonic::Code;

use super::*;
use crate::calls::{refusal, request};
use crate::deployment::Mode;

in_both_modes! { a_new_cluster_is_prepared_repaired_and_left_clean }

async fn password(live: &Live) -> Result<String> {
    let path = format!("/api/v1/{NAMESPACE}/secrets/registry-credentials");
    let secret = live.plane.request(Method::GET, &path, Value::Null).await?;
    let config: Value = serde_json::from_slice(
        &STANDARD.decode(secret["data"][".dockerconfigjson"].as_str().unwrap())?,
    )?;
    Ok(config["auths"].as_object().unwrap().values().next().unwrap()["password"]
        .as_str()
        .unwrap()
        .into())
}

async fn a_new_cluster_is_prepared_repaired_and_left_clean(mode: Mode) -> Result<()> {
    let (berth, live) = tokio::try_join!(Berth::start(mode), Live::start())?;
    let mut clusters = berth.client.clusters();
    live.kubelet.hold_pods(|_| true);
    let first = RegisterClusterRequest {
        request_id: "once".into(),
        ..registration("a", &live.plane, User::Berth)?
    };
    let id = clusters.register_cluster(first.clone()).await?.into_inner().operation.unwrap().id;
    assert_eq!(clusters.register_cluster(first).await?.into_inner().operation.unwrap().id, id);

    says(&berth, &id, "waiting for Deployment berth-build/registry").await?;
    assert_eq!(berth.cluster("a").await?.bootstrap(), BootstrapState::InProgress);
    assert_eq!(
        berth.dry_run(request(1, "1")).await?.rejections[0].reason(),
        RejectionReason::GateClosed
    );
    let mut events = berth
        .client
        .operations()
        .watch_operation(WatchOperationRequest { id: id.clone() })
        .await?
        .into_inner();
    let mut last = events.message().await?.unwrap();
    live.kubelet.hold_pods(|_| false);
    let mut told = Vec::new();
    while let Some(event) = events.message().await? {
        told.push(event.step.clone());
        last = event;
    }
    told.retain(|step| !step.is_empty());
    told.dedup();
    assert_eq!(told, ["registry", "credentials", "prune", "report"]);
    assert_eq!(last.operation.unwrap().state(), OperationState::Succeeded);

    let ready = berth.cluster("a").await?;
    assert_eq!((ready.bootstrap(), ready.closed_gates.len()), (BootstrapState::Succeeded, 0));
    let registry = ready.registry.unwrap();
    assert_eq!(
        (&*registry.address, registry.nodes_can_pull),
        ("registry.berth-build.svc.cluster.local:5000", false)
    );
    eventually(async || Ok(berth.allocate(request(1, "1")).await?)).await?;
    let is_checked = |check: &AddonCheck| {
        check.finding.as_ref().unwrap().reason == "the deployment berth-build/registry is available"
    };
    berth.checked("a", |_, checks| checks.addons.iter().any(is_checked)).await?;

    // New credentials start a second run, which takes no placement away and changes nothing.
    let (before, generated) = (live.versions().await?, password(&live).await?);
    let kubeconfig = live.plane.kubeconfig(User::Certificate)?.to_string();
    let renewal =
        UpdateClusterRequest { cluster: Some(cluster("a")), kubeconfig, ..Default::default() };
    let renewed = clusters.update_cluster(renewal.clone()).await?.into_inner();
    assert!(renewed.cluster.unwrap().closed_gates.is_empty());
    ends(&berth, &renewed.operation.unwrap().id, OperationState::Succeeded).await?;
    assert_eq!(live.versions().await?, before);

    live.plane
        .request(Method::DELETE, &format!("/api/v1/{NAMESPACE}/services/registry"), Value::Null)
        .await?;
    let plan = clusters
        .bootstrap_cluster(BootstrapClusterRequest { dry_run: true, ..order("a") })
        .await?
        .into_inner();
    let changed: Vec<_> =
        plan.objects.iter().filter(|object| object.change() != ObjectChange::Unchanged).collect();
    assert_eq!(
        changed.iter().map(|object| (&*object.kind, object.change())).collect::<Vec<_>>(),
        [("Service", ObjectChange::Create)]
    );
    assert!(!live.versions().await?.contains_key("services/registry"));
    let own = "it's \"$(mine)\"";
    let repair = BootstrapClusterRequest { registry_password: own.into(), ..order("a") };
    let repair = clusters.bootstrap_cluster(repair).await?.into_inner().operation.unwrap();
    let repair = ends(&berth, &repair.id, OperationState::Succeeded).await?;
    assert!(live.versions().await?.keys().eq(before.keys()));
    assert_eq!(password(&live).await?, own);

    let dump = berth.backing.as_ref().map(|(postgres, _)| postgres.dump()).transpose()?;
    let shown = format!("{plan:?}{repair:?}{dump:?}{}", berth.logs());
    assert!(!shown.contains(&generated) && !shown.contains("$(mine)"));

    let removal = UnbootstrapClusterRequest { name: "a".into(), ..Default::default() };
    let removal = clusters.unbootstrap_cluster(removal).await?.into_inner().operation.unwrap();
    ends(&berth, &removal.id, OperationState::Succeeded).await?;
    berth.checked("a", |_, checks| checks.addons.is_empty()).await?;
    assert!(
        live.versions()
            .await?
            .keys()
            .eq(["namespaces/berth-build", "persistentvolumeclaims/registry-data"])
    );
    let renewed = clusters.update_cluster(renewal).await?.into_inner();
    let after = renewed.cluster.unwrap();
    assert_eq!(
        (after.bootstrap(), after.registry, renewed.operation),
        (BootstrapState::Removed, None, None)
    );

    let list =
        ListOperationsRequest { kind: "bootstrap".into(), page_size: 2, ..Default::default() };
    let page = berth.client.operations().list_operations(list.clone()).await?.into_inner();
    assert_eq!((page.operations.len(), &page.operations[0].id), (2, &repair.id));
    let rest = ListOperationsRequest { page_token: page.next_page_token, ..list };
    let rest = berth.client.operations().list_operations(rest).await?.into_inner();
    assert_eq!(rest.operations.iter().map(|operation| &operation.id).collect::<Vec<_>>(), [&id]);
    Ok(())
}

#[tokio::test]
async fn a_missing_permission_fails_by_name_and_keeps_placements_off_until_it_is_given_up()
-> Result<()> {
    let nodes = NodeSpec::several(1, "4", "8Gi");
    let (berth, plane) =
        tokio::try_join!(Berth::start(Mode::Embedded), ControlPlane::start(nodes))?;
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let rules =
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    plane
        .request(
            Method::POST,
            &format!("{rbac}/clusterroles"),
            json!({"metadata": {"name": "look"}, "rules": rules}),
        )
        .await?;
    let binding = json!({
        "metadata": {"name": "look"}, "roleRef": {"kind": "ClusterRole", "name": "look"},
        "subjects": [{"kind": "User", "name": "guest"}],
    });
    plane.request(Method::POST, &format!("{rbac}/clusterrolebindings"), binding).await?;
    let (mut clusters, guest) = (berth.client.clusters(), registration("a", &plane, User::Guest)?);

    let unknown = RegisterClusterRequest { profile: "nope".into(), ..guest.clone() };
    assert_eq!(
        refusal(clusters.register_cluster(unknown).await),
        (Code::NotFound, "PROFILE_NOT_FOUND".into())
    );
    let long = RegisterClusterRequest { registry_password: "x".repeat(73), ..guest.clone() };
    assert_eq!(refusal(clusters.register_cluster(long).await).0, Code::InvalidArgument);

    let registered =
        eventually(async || Ok(clusters.register_cluster(guest.clone()).await?)).await?;
    let failed =
        ends(&berth, &registered.into_inner().operation.unwrap().id, OperationState::Failed)
            .await?;
    let error = failed.error.unwrap();
    assert_eq!((&*error.step, &*error.reason), ("build", "PERMISSION_DENIED"));
    assert!(error.message.contains("may not patch namespaces"), "{}", error.message);
    assert_eq!((failed.steps[1].attempts, failed.steps[2].state()), (1, StepState::Skipped));
    let shown = berth.cluster("a").await?;
    assert_eq!(
        (shown.bootstrap(), &*shown.closed_gates["bootstrap"]),
        (BootstrapState::Failed, "it has failed")
    );
    assert!(shown.preparation.unwrap().message.contains(&error.message));

    // Only Berth's own workers can open the gate.
    let claim = Some(internal::Claim { operation_id: failed.id, number: 1 });
    let open = internal::SetGateRequest { claim, gate: "bootstrap".into(), reason: None };
    let outsider = WorkerServiceClient::new(berth.client.channel()).set_gate(open).await;
    assert_eq!(refusal(outsider).0, Code::Unauthenticated);

    clusters
        .unbootstrap_cluster(UnbootstrapClusterRequest { name: "a".into(), ..Default::default() })
        .await?;
    eventually(async || Ok(berth.allocate(request(1, "1")).await?)).await.map(drop)
}

#[tokio::test]
async fn a_bad_profile_stops_the_start_with_its_line() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("big.yaml"), "registry:\n  storge: 1Ti\n")?;
    let mut berth = Berth::start(Mode::Embedded).await?;
    berth.settings.insert("BERTH_PROFILES_DIR", folder.path().display().to_string());
    berth.launch()?;
    assert!(!berth.servers[0].ended().await?.success());
    assert!(berth.logs().contains("big.yaml:2: "), "{}", berth.logs());
    Ok(())
}
