//! Which namespaces a suspension may touch.

use berth_kube::ListParams;
use berth_kube::objects::{ObjectError, ObjectExt, Objects, ResourceExt};
use berth_kube::system_namespaces::{BOOTSTRAP_LABEL, is_never_suspended};
use berth_kube::workloads::{Kind, Workload};
use berth_model::tenant::TENANT_LABEL;
use berth_model::{Namespace, TenantName};
use berth_store::Subject;
use k8s_openapi::api::core::v1 as core;
use serde::{Deserialize, Serialize};

/// One namespace, and not a later one of its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Target {
    pub(super) name: Namespace,
    pub(super) uid: String,
}

impl Target {
    pub(super) fn of(namespace: &core::Namespace) -> Self {
        Self { name: Namespace::trusted(namespace.name_any()), uid: namespace.uid_str().into() }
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
        kind: Kind,
    ) -> Result<Vec<Workload>, ObjectError> {
        objects.workloads(kind, Some(self.name.as_str()), "").await
    }
}

/// A namespace, unless it is gone or going.
pub(super) async fn read(
    objects: &Objects,
    name: &Namespace,
) -> Result<Option<core::Namespace>, ObjectError> {
    Ok(objects
        .get_as::<core::Namespace>(None, name.as_str())
        .await?
        .filter(|it| !it.is_terminating()))
}

/// One tenant's namespaces, or every tenant's.
pub(super) async fn owned(
    objects: &Objects,
    tenant: Option<&TenantName>,
) -> Result<Vec<core::Namespace>, ObjectError> {
    let selector =
        tenant.map_or_else(|| TENANT_LABEL.into(), |name| format!("{TENANT_LABEL}={name}"));
    let mut found =
        objects.list_as::<core::Namespace>(None, ListParams::default().labels(&selector)).await?;
    found.retain(|namespace| !namespace.is_terminating());
    Ok(found)
}

pub(super) fn tenant_of(namespace: &core::Namespace) -> Option<TenantName> {
    namespace.label(TENANT_LABEL)?.parse().ok()
}

/// Whether the cluster or Berth depends on it.
pub(super) fn is_system(namespace: &core::Namespace) -> bool {
    is_never_suspended(&namespace.name_any()) || namespace.label(BOOTSTRAP_LABEL).is_some()
}

/// Whether a tenant's label could still be put on it.
pub(super) fn is_unclaimed(namespace: &core::Namespace) -> bool {
    namespace.label(TENANT_LABEL).is_none() && !is_system(namespace)
}

pub(super) fn never_suspended(name: &Namespace) -> String {
    format!("{name} is a system namespace, and is never suspended")
}
