//! Follows one annotation on a cluster's namespaces.

use std::collections::BTreeMap;

use berth_model::tenant::TENANT_LABEL;
use berth_model::{Namespace, TenantName};
use k8s_openapi::api::core::v1::Namespace as NamespaceObject;
use tokio::sync::watch;

use crate::objects::{ObjectExt, ResourceExt};
use crate::slim::Object;
use crate::watch::{Change, Table};
use crate::{ClusterClient, ClusterError};

/// A namespace that has the annotation, and is not being deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotated {
    /// Tells it from an earlier one of the same name.
    pub uid: String,
    pub tenant: Option<TenantName>,
    pub value: String,
}

impl Object for NamespaceObject {
    const PLURAL: &'static str = "namespaces";
    const FIELD_SELECTOR: &'static str = "";

    fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}

fn read(namespace: &NamespaceObject, key: &str) -> (Namespace, Option<Annotated>) {
    let value = namespace.annotation(key).filter(|_| !namespace.is_terminating());
    let annotated = value.map(|value| Annotated {
        uid: namespace.uid_str().into(),
        tenant: namespace.label(TENANT_LABEL).and_then(|name| name.parse().ok()),
        value: value.into(),
    });
    (Namespace::trusted(namespace.name_any()), annotated)
}

/// A list, until it has been read whole.
#[derive(Default)]
struct Listing(Vec<NamespaceObject>);

impl Table for Listing {
    type Object = NamespaceObject;

    fn apply(&mut self, object: NamespaceObject) -> bool {
        self.0.push(object);
        true
    }

    fn delete(&mut self, _: &NamespaceObject) -> bool {
        false
    }
}

impl ClusterClient {
    /// Keeps in `found` the namespaces that have the annotation `key`, until the cluster cannot be
    /// followed any more.
    pub async fn follow_annotation(
        &self,
        key: &str,
        found: &watch::Sender<BTreeMap<Namespace, Annotated>>,
    ) -> ClusterError {
        let set = |(name, annotated): (Namespace, Option<Annotated>)| {
            found.send_if_modified(|found| match annotated {
                Some(new) => found.insert(name, new.clone()) != Some(new),
                None => found.remove(&name).is_some(),
            });
        };
        self.follow(|change| match change {
            Change::Listed(Listing(all)) => {
                let all = all.iter().map(|object| read(object, key));
                found.send_replace(all.filter_map(|(name, a)| Some((name, a?))).collect());
            }
            Change::Applied(object) => set(read(&object, key)),
            Change::Deleted(object) => set((read(&object, key).0, None)),
            Change::Outdated | Change::Interrupted(_) | Change::Resumed => {}
        })
        .await
    }
}
