//! What an object may ask for, where its manifests come from, and who owns its placement.

use anyhow::{Result, ensure};
use berth_testkit::{NodeSpec, Signal, eventually};
use serde_json::{Value, json};

use super::rig::*;
use crate::access::rig::Secured;
use crate::accounts::rig::NO_THRESHOLD;
use crate::calls::cluster;
use crate::curl::Curl;
use crate::deployment::{Berth, Mode};

fn cores(cpu: i32, mut more: Value) -> Value {
    more["components"] = json!([{"requests": {"cpu": cpu}}]);
    more
}

fn deployment(replicas: &str) -> String {
    example("web/templates/deployment.yaml").unwrap().replace("{{ .Values.replicas }}", replicas)
}

async fn set_manifests(hub: &Hub, text: &str) -> Result<()> {
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, "data": {"web.yaml": text}});
    hub.plane.kubectl("apply -n team -f -", &map.to_string()).map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_object_keeps_to_its_namespaces_tenant_and_loses_a_cluster_only_by_berths_word()
-> Result<()> {
    let prepare = async |berth: &mut Berth, _: &_| {
        berth.settings.insert(NO_THRESHOLD.0, NO_THRESHOLD.1.into());
        Ok(())
    };
    let (mut rig, hub) = tokio::try_join!(Secured::start(Mode::Embedded, prepare), Hub::start())?;
    let _plane = rig.berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let token = rig.visitor("operator", "ALLOCATOR", json!({}))?.token.unwrap();
    rig.berth.settings.insert("BERTH_TOKEN", token);
    hub.serve(&mut rig.berth)?;
    let (mut operator, berth) = (start_operator(&rig.berth).await?, &rig.berth);
    for line in [
        "create namespace team",
        "label namespace team berth.dev/tenant=acme",
        "create namespace acme",
    ] {
        hub.plane.kubectl(line, "")?;
    }

    hub.create(
        "team/web",
        json!({"manifestsFrom": {"configMapRef": {"name": "app"}}, "namespace": "web"}),
    )
    .await?;
    hub.shows(
        "team/web",
        "",
        "False ManifestsUnusable: spec.manifestsFrom: there is no ConfigMap app",
    )
    .await?;
    set_manifests(
        &hub,
        &deployment("2")
            .replace(", memory: 256Mi", "")
            .replace("containers:", "schedulerName: other\n      containers:"),
    )
    .await?;
    let placed = hub.shows("team/web", "a:2", "True Placed").await?;
    assert_eq!(
        (&placed["status"]["tenant"], &placed["status"]["clusters"][0]["replicas.web"]),
        (&json!("acme"), &json!("2"))
    );
    let decision =
        rig.admin.call("Allocator/GetDecision", json!({"id": placed["status"]["decisionId"]}))?;
    assert!(decision["decision"]["warnings"][0].is_string(), "{decision}");
    assert_eq!(placed["status"]["warnings"], decision["decision"]["warnings"]);
    set_manifests(&hub, &deployment("many")).await?;
    hub.shows("team/web", "a:2", "False InvalidField: web.yaml of ConfigMap app: ").await?;
    set_manifests(&hub, "{apiVersion: v1, kind: Service, metadata: {name: web}}").await?;
    hub.shows(
        "team/web",
        "a:2",
        "False InvalidField: web.yaml of ConfigMap app: no workload is left",
    )
    .await?;
    berth.delete_placement("acme/web").await?;
    hub.change("team/web", json!({"preferredRegion": "eu"})).await?;
    hub.shows(
        "team/web",
        "a:2",
        "False InvalidField: Berth has lost its record of this placement, and cannot take it back: web.yaml of ConfigMap app: no workload is left",
    )
    .await?;
    set_manifests(&hub, "").await?;
    hub.shows("team/web", "a:2", "False ManifestsUnusable").await?;
    set_manifests(&hub, &deployment("4")).await?;
    hub.shows("team/web", "a:4", "True").await?;

    for (object, spec, ready) in [
        ("team/other", json!({"tenant": "rival"}), "False TenantNotAllowed"),
        (
            "team/urgent",
            json!({"priority": 1}),
            "False PermissionDenied: spec.priority: 1 is above the tenant's max_priority of 0",
        ),
        (
            "default/thief",
            json!({"namespace": "web"}),
            "False PermissionDenied: spec.namespace: web is someone else's",
        ),
        (
            "team/typo",
            json!({"minClusters": 2, "maxClusters": 1}),
            "False InvalidField: spec.maxClusters: 1 is below the minClusters",
        ),
        ("acme/web", json!({}), "False OwnedByAnother"),
    ] {
        hub.create(object, cores(1, spec)).await?;
        assert_eq!(hub.shows(object, "", ready).await?["status"]["clusters"], json!([]));
    }
    hub.tells("team/other", "TenantNotAllowed: BERTH_TRUSTED_NAMESPACES").await?;
    for object in ["acme/web", "default/thief"] {
        hub.delete(object).await?;
        hub.is_gone(object).await?;
    }
    assert_eq!(berth.all_placements().await?.len(), 1);

    // A preemption must reach both tools, even while the spec is refused, and names no other tenant.
    let viewer = rig.visitor("flux", "VIEWER", json!({"tenants": ["acme"]}))?;
    let flux = |name: &str| Curl::of(&viewer).get(&format!("/flux/v1/placements/{name}"));
    viewer.is_denied("Placement/GetPlacement", json!({"name": "web", "confirm": true}));
    hub.create("team/cheap", cores(2, json!({"preemptible": true}))).await?;
    hub.shows("team/cheap", "a:1", "True").await?;
    assert_eq!(flux("cheap")?.1["inputs"][0]["id"], "a");
    hub.change("team/cheap", json!({"tenant": "rival"})).await?;
    hub.shows("team/cheap", "a:1", "False TenantNotAllowed").await?;
    hub.create("argocd/secret", cores(2, json!({"tenant": "rival", "priority": 9}))).await?;
    hub.shows("argocd/secret", "a:1", "True").await?;
    let message = hub.shows("team/cheap", "", "False TenantNotAllowed").await?["status"]["message"]
        .to_string();
    assert!(
        message.contains("preempted on a by another tenant's placement")
            && !message.contains("secret"),
        "{message}"
    );
    assert_eq!(flux("acme/cheap")?, (200, json!({"inputs": []})));
    hub.create("team/big", json!({"manifests": deployment("20")})).await?;
    assert!(
        hub.shows("team/big", "", "False Waiting").await?["status"]["queuePosition"].is_number()
    );
    assert_eq!(
        ["acme/big", "acme/none", "rival/secret"].map(|it| flux(it).unwrap().0),
        [429, 404, 403]
    );
    assert_eq!(Curl::of(&viewer.with_token(None)).get("/flux/v1/placements/acme/web")?.0, 401);

    // The object is the truth, so a placement that is deleted behind its back is taken back.
    let old = berth.placement("acme/web").await?;
    berth.delete_placement("acme/web").await?;
    hub.comes_to("team/web", |it| {
        it["status"]["clusters"][0]["allocation"] != old.allocations[0].id && shares(it) == "a:4"
    })
    .await?;

    // A hub that is built anew from Git takes nothing unless it is told whose place it has.
    operator.signal(Signal::TERM)?;
    assert!(operator.ended().await?);
    let successor = Hub::start().await?;
    successor.serve(&mut rig.berth)?;
    successor.create("argocd/secret", cores(2, json!({"tenant": "rival", "priority": 9}))).await?;
    let stranger = start_operator(&rig.berth).await?;
    successor.shows("argocd/secret", "", "False OwnedByAnother").await?;
    drop(stranger);
    rig.berth.settings.insert("BERTH_FORMER_HUB", old.owner.split('/').nth(1).unwrap().into());
    let _operator = start_operator(&rig.berth).await?;
    successor.shows("argocd/secret", "a:1", "True").await?;
    successor.plane.kubectl("create namespace team", "")?;
    successor.plane.kubectl("label namespace team berth.dev/tenant=acme", "")?;
    successor
        .create("team/web", json!({"manifestsFrom": {"configMapRef": {"name": "app"}}}))
        .await?;
    successor.shows("team/web", "a:4", "False ManifestsUnusable").await?;
    for object in ["argocd/secret", "team/web"] {
        successor.delete(object).await?;
    }
    eventually(async || {
        let names = Vec::from_iter(rig.berth.all_placements().await?.into_iter().map(|it| it.name));
        ensure!(names == ["big", "cheap"], "{names:?}");
        Ok(())
    })
    .await
}
