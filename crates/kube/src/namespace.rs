//! Keeps the labels and annotations of a cluster's namespaces current.

use std::collections::BTreeMap;

use berth_model::tenant::TENANT_LABEL;
use berth_model::{Namespace, TenantName};
use serde::Deserialize;
use tokio::sync::watch;

use crate::slim::{Metadata, Object};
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

#[derive(Clone, Deserialize)]
struct NamespaceObject {
    metadata: WithAnnotations,
}

#[derive(Clone, Deserialize)]
struct WithAnnotations {
    #[serde(flatten)]
    common: Metadata,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl Object for NamespaceObject {
    const PLURAL: &'static str = "namespaces";
    const FIELD_SELECTOR: &'static str = "";

    fn metadata(&self) -> &Metadata {
        &self.metadata.common
    }
}

impl NamespaceObject {
    fn read(&self, key: &str) -> (Namespace, Option<Annotated>) {
        let WithAnnotations { common, annotations } = &self.metadata;
        let value = annotations.get(key).filter(|_| common.deletion_timestamp.is_none());
        let annotated = value.map(|value| Annotated {
            uid: common.uid.clone(),
            tenant: common.labels.get(TENANT_LABEL).and_then(|name| name.parse().ok()),
            value: value.clone(),
        });
        (Namespace::trusted(common.name.as_str()), annotated)
    }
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
                let read = all.iter().map(|object| object.read(key));
                found.send_replace(read.filter_map(|(name, a)| Some((name, a?))).collect());
            }
            Change::Applied(object) => set(object.read(key)),
            Change::Deleted(object) => set((object.read(key).0, None)),
            Change::Outdated => {}
        })
        .await
    }
}
