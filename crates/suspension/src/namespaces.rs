//! Which namespaces a suspension may touch.

use berth_kube::dynamic::{ObjectError, ObjectRef, Objects, text};
use berth_model::tenant::TENANT_LABEL;
use berth_model::{Namespace, TenantName};
use berth_store::Subject;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::workloads::is_terminating;

/// One namespace, and not a later one of its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Target {
    pub(super) name: Namespace,
    pub(super) uid: String,
}

impl Target {
    pub(super) fn of(namespace: &Value) -> Self {
        let metadata = &namespace["metadata"];
        Self {
            name: Namespace::trusted(text(&metadata["name"])),
            uid: text(&metadata["uid"]).into(),
        }
    }

    pub(super) fn subject(&self) -> Subject {
        Subject::Namespace(self.name.clone(), self.uid.clone())
    }

    /// False too once it is being deleted.
    pub(super) async fn exists(&self, objects: &Objects) -> Result<bool, ObjectError> {
        Ok(read(objects, &self.name).await?.is_some_and(|found| Self::of(&found) == *self))
    }

    pub(super) async fn list(
        &self,
        objects: &Objects,
        (api_version, kind): (&str, &str),
    ) -> Result<Vec<Value>, ObjectError> {
        objects.list(api_version, kind, Some(self.name.as_str()), "").await
    }
}

pub(super) fn reference(name: &Namespace) -> ObjectRef {
    ObjectRef::new("v1", "Namespace", None, name.as_str())
}

/// A namespace, unless it is gone or going.
pub(super) async fn read(
    objects: &Objects,
    name: &Namespace,
) -> Result<Option<Value>, ObjectError> {
    Ok(objects.get(&reference(name)).await?.filter(|found| !is_terminating(found)))
}

/// One tenant's namespaces, or every tenant's.
pub(super) async fn owned(
    objects: &Objects,
    tenant: Option<&TenantName>,
) -> Result<Vec<Value>, ObjectError> {
    let selector =
        tenant.map_or_else(|| TENANT_LABEL.into(), |name| format!("{TENANT_LABEL}={name}"));
    let mut found = objects.list("v1", "Namespace", None, &selector).await?;
    found.retain(|namespace| !is_terminating(namespace));
    Ok(found)
}

pub(super) fn tenant_of(namespace: &Value) -> Option<TenantName> {
    text(&namespace["metadata"]["labels"][TENANT_LABEL]).parse().ok()
}

pub(super) fn has_system_name(name: &str) -> bool {
    matches!(name, "default" | "openshift")
        || name.starts_with("kube-")
        || name.starts_with("openshift-")
}

/// Whether the cluster or Berth depends on it.
pub(super) fn is_system(namespace: &Value) -> bool {
    let metadata = &namespace["metadata"];
    has_system_name(text(&metadata["name"]))
        || metadata["labels"][berth_bootstrap::OWNER_LABEL].is_string()
}

pub(super) fn never_suspended(name: &Namespace) -> String {
    format!("{name} is a system namespace, and is never suspended")
}
