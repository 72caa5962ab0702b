//! The quota of zero that keeps new pods and volumes out of a suspended namespace.

use std::collections::BTreeSet;

use berth_kube::dynamic::{ObjectError, ObjectRef, Objects, Write, text};
use berth_model::Namespace;
use serde_json::{Value, json};

pub const NAME: &str = "berth-suspended";
const LABEL: &str = "berth.dev/suspension";
/// Without `pods`, a pod whose limits are zero would still be admitted.
const ZEROED: [&str; 4] = ["pods", "limits.cpu", "limits.memory", "requests.storage"];

fn reference(namespace: &Namespace) -> ObjectRef {
    ObjectRef::new("v1", "ResourceQuota", Some(namespace.as_str()), NAME)
}

fn is_zero(hard: &Value) -> bool {
    ZEROED.iter().all(|resource| hard[resource] == "0")
}

/// A scope leaves some pods out, and cannot be changed.
fn is_scoped(quota: &Value) -> bool {
    !quota["spec"]["scopes"].is_null() || !quota["spec"]["scopeSelector"].is_null()
}

/// Whether it is this quota that refused an object.
pub(super) fn has_refused(error: &ObjectError) -> bool {
    matches!(error, ObjectError::Invalid { reason, .. } if reason.contains(&format!("quota: {NAME}")))
}

pub(super) async fn raise(objects: &Objects, namespace: &Namespace) -> Result<(), ObjectError> {
    if objects.get(&reference(namespace)).await?.is_some_and(|quota| is_scoped(&quota)) {
        lower(objects, namespace).await?;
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

pub(super) async fn lower(objects: &Objects, namespace: &Namespace) -> Result<(), ObjectError> {
    let reference = reference(namespace);
    if let Some(quota) = objects.get(&reference).await? {
        objects.delete(&reference, text(&quota["metadata"]["uid"])).await?;
    }
    Ok(())
}

/// Admission goes by the quota's status, which a controller writes, and sees that a moment later.
pub(super) async fn is_enforced(
    objects: &Objects,
    namespace: &Namespace,
) -> Result<bool, ObjectError> {
    let quota = objects.get(&reference(namespace)).await?;
    Ok(quota.is_some_and(|quota| is_zero(&quota["status"]["hard"]))
        && refusal(objects, namespace).await?.is_some())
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

/// The namespaces in which it stands as it was raised.
pub(super) async fn standing(objects: &Objects) -> Result<BTreeSet<Namespace>, ObjectError> {
    let quotas = objects.list("v1", "ResourceQuota", None, LABEL).await?;
    let is_whole = |quota: &&Value| {
        quota["metadata"]["name"] == NAME && is_zero(&quota["spec"]["hard"]) && !is_scoped(quota)
    };
    let namespace = |quota: &Value| Namespace::trusted(text(&quota["metadata"]["namespace"]));
    Ok(quotas.iter().filter(is_whole).map(namespace).collect())
}
