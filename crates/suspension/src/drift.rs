//! Finds the namespaces that should be suspended, and in which pods can be made.

use std::collections::{BTreeMap, BTreeSet};

use berth_kube::objects::{ObjectError, ObjectExt, Objects};
use berth_kube::{Annotated, ClusterClient};
use berth_model::{Namespace, TenantName};
use berth_store::{Cause, Restraint, Subject};
use k8s_openapi::api::core::v1 as core;

use super::annotation::SUSPEND;
use super::namespaces::{self, Target};
use super::zero_quota;

/// A restraint's namespace, if that is still there and is not among the `closed`.
async fn if_open(
    objects: &Objects,
    subject: &Subject,
    closed: &BTreeSet<Namespace>,
) -> Result<Option<core::Namespace>, ObjectError> {
    match subject {
        Subject::Namespace(name, uid) if !closed.contains(name) => {
            Ok(namespaces::read(objects, name).await?.filter(|it| it.uid_str() == uid))
        }
        _ => Ok(None),
    }
}

/// The tenants that have such a namespace, by its label or by one of the cluster's `restraints`.
pub async fn unbarred_tenants(
    client: &ClusterClient,
    restraints: Vec<Restraint>,
) -> Result<BTreeSet<TenantName>, ObjectError> {
    let objects = client.objects();
    let (owned, closed) =
        (namespaces::owned(&objects, None).await?, zero_quota::namespaces_with_it(&objects).await?);
    let open =
        owned.iter().filter(|n| !namespaces::is_system(n) && !closed.contains(&Target::of(n).name));
    let mut tenants: BTreeSet<_> = open.filter_map(namespaces::tenant_of).collect();
    for Restraint { subject, cause } in restraints {
        if let Cause::Tenant(tenant) = cause
            && if_open(&objects, &subject, &closed).await?.is_some()
        {
            tenants.insert(tenant);
        }
    }
    Ok(tenants)
}

/// Those that an annotation suspended, as if it asked for that again.
pub async fn reopened(
    client: &ClusterClient,
    mut restraints: Vec<Restraint>,
) -> Result<BTreeMap<Namespace, Annotated>, ObjectError> {
    let (objects, mut found) = (client.objects(), BTreeMap::new());
    restraints.retain(|it| matches!(it.cause, Cause::Annotation(_)));
    if restraints.is_empty() {
        return Ok(found);
    }
    let closed = zero_quota::namespaces_with_it(&objects).await?;
    for Restraint { subject, .. } in &restraints {
        if let Some(namespace) = if_open(&objects, subject, &closed).await? {
            let (Target { name, uid }, tenant) =
                (Target::of(&namespace), namespaces::tenant_of(&namespace));
            found.insert(name, Annotated { uid, tenant, value: SUSPEND.into() });
        }
    }
    Ok(found)
}
