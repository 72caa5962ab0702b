//! The RoleBindings through which a tenant can write in a namespace that Berth made.

use berth_kube::objects::{DynamicObject, ObjectError, ObjectExt, ObjectRef, Objects, ResourceExt};
use berth_model::Namespace;
use berth_model::environment::{DEPLOYER_BINDINGS, ENVIRONMENT_LABEL, OWNER_LABEL, RBAC};
use serde_json::{Value, json};

use super::namespaces;

pub(super) const KIND: &str = "RoleBinding";

/// The deployer's, and those of an environment's manifests.
pub(super) async fn of(
    objects: &Objects,
    name: &Namespace,
) -> Result<Vec<DynamicObject>, ObjectError> {
    if namespaces::read(objects, name).await?.is_none_or(|it| it.label(OWNER_LABEL).is_none()) {
        return Ok(Vec::new());
    }
    let mut found = match objects.list(RBAC, KIND, Some(name.as_str()), ENVIRONMENT_LABEL).await {
        // Without this permission no deploy has applied any.
        Err(ObjectError::Forbidden { .. }) => Vec::new(),
        listed => listed?,
    };
    for binding in DEPLOYER_BINDINGS {
        found.extend(objects.get(&ObjectRef::new(RBAC, KIND, Some(name.as_str()), binding)).await?);
    }
    Ok(found)
}

/// What to create, to have it again.
pub(super) fn manifest(live: &DynamicObject) -> Value {
    json!({
        "apiVersion": RBAC,
        "kind": KIND,
        "metadata": {
            "name": live.name_any(),
            "namespace": live.namespace(),
            "labels": live.labels(),
            "annotations": live.annotations(),
        },
        "roleRef": live.data["roleRef"],
        "subjects": live.data["subjects"],
    })
}
