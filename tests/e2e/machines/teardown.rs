//! A cluster with no machine API: what is refused, and tearing down its add-ons.

use std::time::Duration;

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::NodeSpec;
use berth_testkit::machines::{MachineApi, crd};
use futures::future::try_join_all;
use http::Method;
use serde_json::json;

use super::calls::{assert_refused, eu, group};
use super::rig::Rig;
use crate::calls::{cluster, strings};

#[tokio::test]
async fn a_cluster_with_no_machine_api_can_only_be_waited_for_and_torn_down() -> Result<()> {
    let rig = Rig::bare(MachineApi::MachineController).await?;
    every_call_is_refused(&rig, "NO_MACHINE_API", "cluster eu has no machine API").await;
    let wait = rig.wait(WaitForWorkersRequest::default()).await?;
    rig.waits_for(&wait, "a first node to join").await?;
    rig.host.add_nodes([NodeSpec::new("by-hand", "4", "16Gi")]).await?;
    rig.succeeds(&wait).await?;

    cert_managers_objects_go_in_order(&rig).await?;

    rig.front.answer("/api/v1/nodes", 500, "");
    every_call_is_refused(&rig, "CLUSTER_NOT_READY", "cluster eu is not ready: server").await;
    rig.berth
        .update(Cluster { state: ClusterState::Inactive.into(), ..cluster("eu") }, &["state"])
        .await?;
    every_call_is_refused(&rig, "CLUSTER_NOT_READY", "it is INACTIVE").await;
    Ok(())
}

async fn every_call_is_refused(rig: &Rig, reason: &str, words: &str) {
    let (cluster, name) = (eu(), "web".to_owned());
    let events =
        ListNodeGroupEventsRequest { cluster: eu(), name: name.clone(), ..Default::default() };
    let metrics = ListNodeGroupMetricsRequest { cluster, name, ..Default::default() };
    for result in [
        rig.create(group("web", 1)).await.map(drop),
        rig.get("web").await.map(drop),
        rig.list().await.map(drop),
        rig.patch("web", json!({"replicas": 1})).await.map(drop),
        rig.delete("web", "").await.map(drop),
        rig.machines("web").await.map(drop),
        rig.groups().list_node_group_events(events).await.map(drop),
        rig.groups().list_node_group_metrics(metrics).await.map(drop),
        rig.upgrade("1.34.0", true).await.map(drop),
        rig.pause(true).await.map(drop),
        rig.resume().await.map(drop),
    ] {
        assert_refused(result, reason, words);
    }
}

async fn cert_managers_objects_go_in_order(rig: &Rig) -> Result<()> {
    // Orders and CertificateRequests are not installed.
    let (acme, main) = ("acme.cert-manager.io/v1", "cert-manager.io/v1");
    let kinds =
        [(acme, "Challenge"), (main, "Certificate"), (main, "Issuer"), (main, "ClusterIssuer")];
    rig.host
        .install_crds(&kinds.map(|(api, kind)| crd(api, kind, kind != "ClusterIssuer")))
        .await?;
    let make = async |(api, kind): (&str, &str), place: &str, name: &str, finalizers: &[&str]| {
        let object = json!({"apiVersion": api, "kind": kind, "metadata": {"name": name, "finalizers": finalizers}});
        rig.host
            .request(Method::POST, &format!("/apis/{api}/{place}{}s", kind.to_lowercase()), object)
            .await
    };
    try_join_all([
        make(kinds[0], "namespaces/default/", "stuck", &["acme.cert-manager.io/finalizer"]),
        make(kinds[1], "namespaces/default/", "shop", &[]),
        make(kinds[1], "namespaces/kube-system/", "shop", &[]),
        make(kinds[2], "namespaces/default/", "acme", &[]),
        make(kinds[3], "", "acme", &[]),
    ])
    .await?;

    let call = async |request| Ok(rig.life().tear_down_cluster(request).await?.into_inner());
    let unconfirmed = TearDownClusterRequest { cluster: eu(), ..Default::default() };
    let confirmed = TearDownClusterRequest { confirm: eu(), ..unconfirmed.clone() };
    let counts = async || {
        let objects =
            call(TearDownClusterRequest { dry_run: true, ..unconfirmed.clone() }).await?.objects;
        anyhow::Ok(objects.iter().map(|it| it.installed.then_some(it.count)).collect::<Vec<_>>())
    };
    assert_refused(call(unconfirmed.clone()).await, "INVALID_FIELD", "confirm: must be eu");
    let unknown = TearDownClusterRequest { addons: strings(&["istio"]), ..confirmed.clone() };
    assert_refused(call(unknown).await, "INVALID_FIELD", "is not one of cert-manager");

    let timeout = Some(berth_proto::duration(Duration::from_millis(1)));
    let brief = call(TearDownClusterRequest { timeout, ..confirmed.clone() }).await?;
    let error = rig.fails(&brief.operation.unwrap()).await?;
    assert!(
        error.step == "delete Challenges" && error.message.contains("Challenge default/stuck"),
        "{error:?}"
    );
    assert_eq!(counts().await?, [Some(1), None, None, Some(2), Some(1), Some(1)]);

    let request = TearDownClusterRequest { request_id: "once".into(), ..confirmed };
    let started = call(request.clone()).await?;
    assert_eq!(call(request).await?, started);
    let (teardown, flaky) =
        (started.operation.unwrap(), format!("/apis/{main}/namespaces/default/issuers/acme"));
    rig.front.answer(&flaky, 500, "");
    let stuck = format!("/apis/{acme}/namespaces/default/challenges/stuck");
    rig.host.patch(&stuck, json!({"metadata": {"finalizers": null}})).await?;
    rig.waits_for(&teardown, "status 500 on the request to delete issuers").await?;
    // As cert-manager makes them anew for as long as their owners last.
    make(kinds[0], "namespaces/default/", "late", &[]).await?;
    rig.front.pass(&flaky);
    rig.succeeds(&teardown).await?;
    assert_eq!(counts().await?, [Some(0), None, None, Some(0), Some(0), Some(0)]);
    Ok(())
}
