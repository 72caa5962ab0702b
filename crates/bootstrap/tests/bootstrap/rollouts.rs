//! Why a workload is not rolled out.

use anyhow::{Result, bail};
use berth_kube::objects::{ObjectRef, Write};
use berth_kube::workloads::{Progress, Rollout};
use berth_model::{FailureReason, Reason};
use berth_testkit::eventually;
use berth_testkit::kubelet::Fault;
use serde_json::{Value, json};

use crate::cluster::{Cluster, apply, bootstrap, core};
use crate::fixtures::profile;

const SETTING: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: full}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: full, name: none}, spec: {hard: {pods: 0}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: default, name: disk}
spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

fn workload(kind: &str, namespace: &str, image: &str, mut pod: Value) -> Value {
    let (name, labels) = (image, json!({"app": image}));
    pod["containers"] = json!([{"name": "main", "image": image}]);
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

#[tokio::test]
async fn a_stuck_rollout_names_its_cause() -> Result<()> {
    let cluster = Cluster::start(1).await?;
    let Cluster { objects, kubelet, .. } = &cluster;
    kubelet.break_image("missing", Fault::ImagePull);
    kubelet.break_image("crashing", Fault::CrashLoop);
    kubelet.ignore_storage_class("absent");
    apply(objects, SETTING).await?;
    eventually(async || {
        let quota = cluster.get(&core("ResourceQuota", "full", "none")).await?;
        if quota["status"]["used"].is_null() {
            bail!("the quota is not counted yet")
        } else {
            Ok(())
        }
    })
    .await?;
    let disk =
        json!({"volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]});
    let elsewhere = json!({"nodeSelector": {"no": "where"}});
    let cases = [
        (
            workload("Deployment", "default", "missing", json!({})),
            FailureReason::ImagePull,
            "pull missing",
        ),
        (
            workload("DaemonSet", "default", "crashing", json!({})),
            FailureReason::CrashLoop,
            "status 1",
        ),
        (workload("StatefulSet", "default", "db", disk), FailureReason::UnboundClaim, "claim disk"),
        (
            workload("Deployment", "default", "far", elsewhere),
            FailureReason::Unschedulable,
            "0/1 nodes",
        ),
        (workload("Deployment", "full", "web", json!({})), Reason::QuotaExceeded.into(), "none"),
        (workload("StatefulSet", "full", "db", json!({})), Reason::QuotaExceeded.into(), "none"),
    ];
    for (manifest, ..) in &cases {
        objects.apply(manifest, Write::Commit).await?;
    }
    for (manifest, cause, words) in &cases {
        let obstacle =
            eventually(async || match objects.rollout(&ObjectRef::of(manifest)?).await? {
                Rollout::Underway(Progress { obstacle: Some(obstacle), .. }) => Ok(obstacle),
                other => bail!("{other:?}, not {cause:?}"),
            });
        let obstacle = obstacle.await?;
        assert!(obstacle.cause == *cause && obstacle.detail.contains(words), "{obstacle:?}");
    }

    // A step that runs out of time fails with that cause, and succeeds once it is gone.
    let hasty = profile("timeoutSeconds: 1\nregistry: {image: missing}");
    let error = eventually(async || match bootstrap(&cluster.admin, &hasty, "one").await {
        Err(error) if error.reason == FailureReason::ImagePull => Ok(error),
        other => bail!("{other:?}"),
    });
    let error = error.await?;
    assert!(error.message.contains("Deployment berth-build/registry") && !error.is_transient());
    kubelet.mend_image("missing");
    eventually(async || Ok(bootstrap(&cluster.admin, &hasty, "one").await?)).await
}
