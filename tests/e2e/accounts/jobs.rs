//! Jobs that finish, by the real Job controller.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, User, eventually, shipped_rules};
use http::Method;
use serde_json::{Value, json};

use super::rig::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode};
use crate::environments::samples::object;

const GPU: &str = "nvidia.com/gpu";

fn job_spec() -> Value {
    let container =
        json!({"name": "main", "image": "train", "resources": {"limits": {"cpu": "1", GPU: "1"}}});
    json!({"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}})
}

fn job(more: Value) -> Value {
    let mut spec = job_spec();
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object("batch/v1", "Job", "train", json!({"spec": spec}))
}

fn releasing(request: AllocateRequest) -> AllocateRequest {
    AllocateRequest { release_when_finished: true, ..request }
}

async fn end_pod(site: &Site, namespace: &str, phase: &str) -> Result<()> {
    let pod = site.running_pod(namespace).await?;
    site.plane.patch(&format!("{pod}/status"), json!({"status": {"phase": phase}})).await
}

#[tokio::test]
async fn only_a_job_that_has_finished_gives_back_its_quota_and_its_room() -> Result<()> {
    let node = NodeSpec::new("gpu-1", "8", "16Gi").resource(GPU, "8");
    let (mut berth, site) =
        tokio::try_join!(Berth::start(Mode::Embedded), Site::start(vec![node]))?;
    berth.register(cluster("a"), &site.plane).await?;
    let (plain, fleeting) = (job(json!({})), job(json!({"ttlSecondsAfterFinished": 0})));
    let schedule = json!({"spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job_spec()}}});
    let cron = object("batch/v1", "CronJob", "train", schedule);
    let kept = berth.allocate(application("kept", &plain)).await?.id;
    let released = berth.allocate(releasing(application("released", &fleeting))).await?.id;
    let retried = berth.allocate(releasing(application("retried", &plain))).await?.id;
    let periodic = berth.try_allocate(releasing(application("periodic", &cron))).await?;
    assert!(
        periodic.warnings.iter().any(|it| it.starts_with("release_when_finished has no effect"))
    );
    let periodic = periodic.allocation.unwrap().id;
    berth.restart().await?;

    for (namespace, object) in
        [("kept", &plain), ("released", &fleeting), ("retried", &plain), ("periodic", &cron)]
    {
        site.create(namespace, object).await?;
    }
    // As `kubectl create job --from` does.
    let path = "/apis/batch/v1/namespaces/periodic/cronjobs/train";
    let uid = site.plane.request(Method::GET, path, Value::Null).await?["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "train", "uid": uid, "controller": true});
    let mut run = plain.clone();
    run["metadata"] = json!({"name": "train-29000000", "ownerReferences": [owner]});
    site.create("periodic", &run).await?;
    berth.millicores_become("a", [4000, 0, 4000]).await?;
    assert_eq!(berth.charged(GPU).await?, "4");

    for (namespace, phase) in [
        ("kept", "Succeeded"),
        ("released", "Succeeded"),
        ("periodic", "Succeeded"),
        ("retried", "Failed"),
    ] {
        end_pod(&site, namespace, phase).await?;
    }
    berth.allocation_becomes(&released, AllocationState::Released, 0).await?;
    berth
        .comes_to(&kept, |it, seen| {
            it.state() == AllocationState::Active && seen.finished_components == ["train"]
        })
        .await?;
    // The Job controller waits 10 s before it tries again.
    berth.millicores_become("a", [0, 1000, 7000]).await?;
    assert_eq!(berth.charged(GPU).await?, "2");
    berth.comes_to_say("allocation get kept", "0/0 (finished)").await?;
    end_pod(&site, "retried", "Succeeded").await?;
    berth.allocation_becomes(&retried, AllocationState::Released, 0).await?;
    assert_eq!(
        (berth.allocation(&periodic).await?.state(), berth.charged(GPU).await?),
        (AllocationState::Active, "1".into())
    );
    Ok(())
}

#[tokio::test]
async fn a_cluster_with_only_the_first_releases_role_works_and_says_what_is_not_checked()
-> Result<()> {
    let nodes = NodeSpec::several(1, "8", "16Gi");
    let (berth, plane) =
        tokio::try_join!(Berth::start(Mode::Embedded), berth_testkit::ControlPlane::start(nodes))?;
    let role = json!({"metadata": {"name": "old"}, "rules": shipped_rules(&["placement"])?});
    let binding = json!({"metadata": {"name": "old"}, "roleRef": {"kind": "ClusterRole", "name": "old"}, "subjects": [{"kind": "User", "name": "guest"}]});
    for (plural, object) in [("clusterroles", role), ("clusterrolebindings", binding)] {
        plane
            .request(Method::POST, &format!("/apis/rbac.authorization.k8s.io/v1/{plural}"), object)
            .await?;
    }
    let kubeconfig = plane.kubeconfig(User::Guest)?.to_string();
    eventually(async || Ok(berth.register_with(cluster("a"), kubeconfig.clone()).await?)).await?;
    let remedy = "the user may not list jobs; apply deploy/rbac/accounts.yaml";
    berth.comes_to_say("allocate train --release-when-finished", remedy).await?;
    plane.add_pod(berth_testkit::PodSpec::new("web", "1", "1Gi").on("node-1")).await?;
    berth.comes_to_say("allocation get train", remedy).await?;
    berth
        .comes_to_say(
            "doctor a",
            "accounts (list jobs.batch, watch jobs.batch, list persistentvolumeclaims)",
        )
        .await?;
    let refusal = berth.output("adopt a --storage-from-claims").await.unwrap_err().to_string();
    assert!(refusal.contains("may not list persistentvolumeclaims"), "{refusal}");
    berth.comes_to_say("adopt a", "warning: default: not checked: its volume claims").await
}
