//! A tenant with one of everything is suspended, and resumed.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use berth_proto::v1::AllocationState::{Active, Paused, Reserved};
use berth_proto::v1::*;
use berth_testkit::{Minio, eventually};
use serde_json::{Value, json};
use tonic::Code;

use super::calls::*;
use super::rig::{POD_SECRET, Rig, path, replicated, template};
use crate::calls::{refusal, request};
use crate::deployment::{Berth, Mode};

const EVERYTHING: &str = "agent agent db import lone old tool web web";

async fn add_everything(rig: &Rig) -> Result<()> {
    rig.add_shop("shop").await?;
    rig.add("shop", "deployments", "idle", replicated("idle", 0)).await?;
    rig.add("shop", "replicasets", "lone", replicated("lone", 1)).await?;
    rig.add("shop", "replicationcontrollers", "old", json!({"template": template("old")})).await?;
    let mut agent = replicated("agent", 0);
    agent.as_object_mut().unwrap().remove("replicas");
    rig.add("shop", "daemonsets", "agent", agent).await?;

    let mut db = replicated("db", 1);
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    db["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    db["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
    rig.add("shop", "statefulsets", "db", db).await?;

    let mut job = json!({"backoffLimit": 0, "template": template("import")});
    job["template"]["spec"]["restartPolicy"] = "Never".into();
    for (name, suspend) in [("report", false), ("paused", true)] {
        let spec =
            json!({"schedule": "0 0 29 2 *", "suspend": suspend, "jobTemplate": {"spec": job}});
        rig.add("shop", "cronjobs", name, spec).await?;
    }
    rig.add("shop", "jobs", "import", job).await?;

    rig.add_pod("shop", "done").await?;
    rig.comes_to_run("shop", &EVERYTHING.replace("db", "db done")).await?;
    rig.plane
        .patch(&path("shop", "pods/done/status"), json!({"status": {"phase": "Succeeded"}}))
        .await?;
    rig.add("shop", "resourcequotas", "own", json!({"hard": {"pods": "50"}})).await
}

/// What the tenant wrote, and which objects they are. The bare pod may be a new one, anywhere.
async fn as_written(rig: &Rig) -> Result<BTreeMap<String, Value>> {
    let kinds = "deployments statefulsets replicasets replicationcontrollers daemonsets jobs cronjobs \
                 resourcequotas persistentvolumeclaims pods";
    let mut objects = BTreeMap::new();
    for plural in kinds.split(' ') {
        for mut object in rig.list("shop", plural).await? {
            let mut metadata = object["metadata"].take();
            if metadata["name"] == "tool" {
                (metadata["uid"], object["spec"]["nodeName"]) = (Value::Null, Value::Null);
            }
            if plural == "persistentvolumeclaims" || metadata["ownerReferences"].is_null() {
                let kept =
                    ["uid", "labels", "annotations", "deletionTimestamp"].map(|key| &metadata[key]);
                objects.insert(
                    format!("{plural}/{}", metadata["name"]),
                    json!([kept, object["spec"]]),
                );
            }
        }
    }
    Ok(objects)
}

async fn states<const N: usize>(berth: &Berth, ids: [&str; N]) -> Result<Vec<AllocationState>> {
    let mut states = Vec::new();
    for id in ids {
        states.push(berth.allocation(id).await?.state());
    }
    Ok(states)
}

#[tokio::test]
async fn nothing_runs_after_a_suspend_and_all_is_as_before_after_the_resume() -> Result<()> {
    let settings = [("RUST_LOG", "info,berth=debug")];
    let (berth, rig) =
        tokio::try_join!(Berth::start_with(Mode::Embedded, &settings), Rig::start())?;
    rig.register(&berth).await?;
    add_everything(&rig).await?;
    rig.add_namespace("neighbour", "other").await?;
    rig.plane
        .patch(
            "/api/v1/namespaces/kube-system",
            json!({"metadata": {"labels": {"berth.dev/tenant": "acme"}}}),
        )
        .await?;
    for namespace in ["neighbour", "kube-system"] {
        rig.add_pod(namespace, "safe").await?;
        rig.comes_to_run(namespace, "safe").await?;
    }
    berth.millicores_become("eu", [1100, 0, 2900]).await?;
    let adoption = AdoptAllocationRequest {
        cluster: "eu".into(),
        tenant: "acme".into(),
        namespace: "shop".into(),
        ..Default::default()
    };
    let shop = berth
        .client
        .allocator()
        .adopt_allocation(adoption)
        .await?
        .into_inner()
        .allocation
        .unwrap()
        .id;
    let held = berth.allocate(for_acme(request(1, "100m"))).await?.id;
    let paused = berth.allocate(for_acme(request(1, "100m"))).await?.id;
    said(&berth, &format!("allocation pause {paused}")).await?;
    let (ids, before) = ([&*shop, &held, &paused], as_written(&rig).await?);
    let node = rig.get(&path("shop", "pods/tool")).await?["spec"]["nodeName"].take();
    assert!(rig.minio.serves("acme"));

    let warnings = succeeds(&berth, &suspend(&berth, "acme").await?).await?;
    assert_eq!(warnings, ["eu: kube-system is a system namespace, and is never suspended"]);
    assert_eq!(rig.running("shop").await?, "");
    let mut weightless = template("sly")["spec"].take();
    weightless["containers"][0]["resources"] = json!({"limits": {"cpu": "0", "memory": "0"}});
    let refused = rig.add("shop", "pods", "sly", weightless).await.unwrap_err().to_string();
    assert!(refused.contains("exceeded quota: berth-suspended"), "{refused}");
    assert!(!rig.minio.serves("acme") && rig.minio.serves(Minio::ADMIN));
    assert_eq!(
        [rig.running("neighbour").await?, rig.running("kube-system").await?],
        ["safe", "safe"]
    );
    assert_eq!(rig.get(&path("shop", "cronjobs/report")).await?["spec"]["suspend"], true);
    assert_eq!(states(&berth, ids).await?, [Paused; 3]);
    let suspended = (Code::FailedPrecondition, "TENANT_SUSPENDED".into());
    assert_eq!(refusal(berth.allocate(for_acme(request(1, "100m"))).await), suspended);
    berth.millicores_become("eu", [200, 0, 3800]).await?;

    // A GitOps tool scales back up. A second suspend must not take that for the tenant's wish.
    rig.plane.patch(&path("shop", "deployments/web"), json!({"spec": {"replicas": 5}})).await?;
    eventually(async || {
        let status = rig.get(&path("shop", "deployments/web")).await?["status"].to_string();
        ensure!(status.contains("berth-suspended"), "{status}");
        Ok(())
    })
    .await?;
    assert_eq!(rig.running("shop").await?, "");
    succeeds(&berth, &suspend(&berth, "acme").await?).await?;

    let filler = berth.allocate(request(2, "1800m")).await?.id;
    let error = fails(&berth, &resume(&berth, "acme").await?).await?;
    assert!(error.reason == "NOTHING_FITS" && error.message.contains("short of cpu"), "{error:?}");
    assert_eq!((states(&berth, ids).await?, &*rig.running("shop").await?), (vec![Paused; 3], ""));
    assert_eq!(acme(&berth).await?.lagging_clusters, ["eu"]);

    let cordon = json!({"spec": {"unschedulable": true}});
    rig.plane.patch(&format!("/api/v1/nodes/{}", node.as_str().unwrap()), cordon).await?;
    let output = said(&berth, "tenant resume acme --force").await?;
    assert!(output.contains("resumed by force"), "{output}");
    berth.release(&filler).await?;
    rig.comes_to_run("shop", EVERYTHING).await?;
    assert_eq!(as_written(&rig).await?, before);
    assert_ne!(rig.get(&path("shop", "pods/tool")).await?["spec"]["nodeName"], node);
    assert_eq!(rig.get(&path("shop", "jobs/import")).await?["status"]["failed"], Value::Null);
    assert!(rig.minio.serves("acme"));
    let after = states(&berth, ids).await?;
    assert!(matches!(after[..], [Active, Active | Reserved, Paused]), "{after:?}");

    let shown = berth.logs() + &format!("{:?}", operations(&berth).await?);
    assert!(!shown.contains(POD_SECRET) && !shown.contains(Minio::PASSWORD));
    Ok(())
}
