//! The quota of zero that keeps new pods and volumes out of a suspended namespace.

use std::collections::{BTreeMap, BTreeSet};

use berth_kube::ListParams;
use berth_kube::objects::{ObjectError, ObjectExt, ObjectRef, Objects, ResourceExt, Write};
use berth_model::Namespace;
use berth_model::tenant::SUSPENSION_QUOTA as NAME;
use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Value, json};

const LABEL: &str = "berth.dev/suspension";
/// Without `pods`, a pod whose limits are zero would still be admitted.
const ZEROED: [&str; 4] = ["pods", "limits.cpu", "limits.memory", "requests.storage"];

async fn read(
    objects: &Objects,
    namespace: &Namespace,
) -> Result<Option<ResourceQuota>, ObjectError> {
    objects.get_as(Some(namespace.as_str()), NAME).await
}

fn is_zero(hard: &BTreeMap<String, Quantity>) -> bool {
    ZEROED.iter().all(|resource| hard.get(*resource).is_some_and(|amount| amount.0 == "0"))
}

/// A scope leaves some pods out, and cannot be changed.
fn is_scoped(quota: &ResourceQuota) -> bool {
    quota.spec.as_ref().is_some_and(|spec| spec.scopes.is_some() || spec.scope_selector.is_some())
}

/// Whether it is this quota that refused an object.
pub(super) fn has_refused(error: &ObjectError) -> bool {
    matches!(error, ObjectError::Invalid { reason, .. } if reason.contains(&format!("quota: {NAME}")))
}

pub(super) async fn create(objects: &Objects, namespace: &Namespace) -> Result<(), ObjectError> {
    if read(objects, namespace).await?.is_some_and(|quota| is_scoped(&quota)) {
        delete(objects, namespace).await?;
    }
    let hard: Value = ZEROED.into_iter().map(|resource| (resource, "0")).collect();
    let labels = json!({LABEL: "quota", "app.kubernetes.io/managed-by": "berth"});
    let quota = json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": NAME, "namespace": namespace, "labels": labels},
        "spec": {"hard": hard},
    });
    objects.apply(&quota, Write::Commit).await.map(drop)
}

pub(super) async fn delete(objects: &Objects, namespace: &Namespace) -> Result<(), ObjectError> {
    if let Some(quota) = read(objects, namespace).await? {
        let reference = ObjectRef::new("v1", "ResourceQuota", Some(namespace.as_str()), NAME);
        objects.delete(&reference, quota.uid_str()).await?;
    }
    Ok(())
}

/// Admission goes by the quota's status, which a controller writes, and sees that a moment later.
pub(super) async fn is_enforced(
    objects: &Objects,
    namespace: &Namespace,
) -> Result<bool, ObjectError> {
    let hard = read(objects, namespace).await?.and_then(|quota| quota.status?.hard);
    Ok(hard.as_ref().is_some_and(is_zero) && refusal(objects, namespace).await?.is_some())
}

/// Whether admission has seen it go.
pub(super) async fn is_lifted(
    objects: &Objects,
    namespace: &Namespace,
) -> Result<bool, ObjectError> {
    Ok(!refusal(objects, namespace).await?.is_some_and(|error| has_refused(&error)))
}

/// Why a dry run of a pod is refused, if it is. The pod passes every Pod Security level.
async fn refusal(
    objects: &Objects,
    namespace: &Namespace,
) -> Result<Option<ObjectError>, ObjectError> {
    let nothing = json!({"cpu": "0", "memory": "0"});
    let confined = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": true,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "berth-dry-run", "namespace": namespace},
        "spec": {"containers": [{
            "name": "none",
            "image": "registry.k8s.io/pause:3.10",
            "resources": {"requests": nothing, "limits": nothing},
            "securityContext": confined,
        }]},
    });
    match objects.create(&pod, Write::DryRun).await {
        // A name is found to be taken only after admission.
        Ok(_) | Err(ObjectError::Conflict(_)) => Ok(None),
        Err(error @ ObjectError::Invalid { .. }) => Ok(Some(error)),
        Err(error) => Err(error),
    }
}

/// The namespaces that have the quota, as Berth wrote it.
pub(super) async fn namespaces_with_it(
    objects: &Objects,
) -> Result<BTreeSet<Namespace>, ObjectError> {
    let quotas = objects.list_as(None, ListParams::default().labels(LABEL)).await?;
    let if_intact = |quota: ResourceQuota| {
        let hard = quota.spec.as_ref()?.hard.as_ref()?;
        let is_intact = quota.name_any() == NAME && is_zero(hard) && !is_scoped(&quota);
        quota.namespace().filter(|_| is_intact).map(Namespace::trusted)
    };
    Ok(quotas.into_iter().filter_map(if_intact).collect())
}
