//! Refuses the objects that would reach beyond an environment's namespace.
//!
//! The deployer's role is what enforces this. Refusing here is sooner, and says why.

use berth_kube::objects::text;
use berth_manifest::Object;
use berth_model::environment::DEPLOYER;
use berth_model::{Namespace, quote};

use super::roles::RBAC_GROUP;
use super::stage::pod_spec;

/// Built-in groups in which no kind that a manifest would hold has a namespace.
const CLUSTER_GROUPS: [&str; 8] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "node.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

pub(super) const CLUSTER_SCOPED: &str =
    "is cluster-scoped, and an environment has only its namespace";

/// What is wrong with an object, in words that follow its name.
pub(super) fn violation(object: &Object, namespace: &Namespace) -> Option<String> {
    let is_deployer = |name: &serde_json::Value| text(name) == DEPLOYER;
    let as_deployer = || format!("uses the ServiceAccount {DEPLOYER}, which is Berth's");
    let annotations = &object.value["metadata"]["annotations"];
    match (object.group(), object.kind.as_str()) {
        (group, _) if CLUSTER_GROUPS.contains(&group) => Some(CLUSTER_SCOPED.into()),
        ("", "Namespace" | "Node" | "PersistentVolume")
        | ("networking.k8s.io", "IngressClass")
        | (RBAC_GROUP, "ClusterRole" | "ClusterRoleBinding") => Some(CLUSTER_SCOPED.into()),
        ("", "ResourceQuota" | "LimitRange") => {
            Some("is not allowed: Berth sets the namespace's limits from its allocation".into())
        }
        ("", "ServiceAccount") if object.name == DEPLOYER => Some(as_deployer()),
        ("", "Secret") if is_deployer(&annotations["kubernetes.io/service-account.name"]) => {
            Some(as_deployer())
        }
        _ if pod_spec(&object.value).is_some_and(|pod| {
            is_deployer(&pod["serviceAccountName"]) || is_deployer(&pod["serviceAccount"])
        }) =>
        {
            Some(as_deployer())
        }
        _ => {
            let other = object.namespace.as_deref().filter(|other| *other != namespace.as_str())?;
            Some(format!(
                "is in the namespace {}, and the other objects are not: an environment has only \
                 its own, {namespace}",
                quote(other)
            ))
        }
    }
}
