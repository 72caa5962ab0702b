//! The Kubernetes objects, besides nodes and pods, that decide whether a pod is admitted and where
//! it can run.
//!
//! Each kind keeps the fields that placement reads, under Kubernetes' own names. So one type reads
//! an API server's reply, a manifest, and what Berth itself has sent or stored.

mod changes;
mod classes;
mod devices;
mod lookup;
mod namespace;
mod storage;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::changes::TableChange;
pub use self::classes::{DaemonSet, PriorityClass, RuntimeClass, ServedKinds};
pub use self::devices::{
    Attribute, Device, DeviceClaimSpec, DeviceClass, DeviceRequest, DeviceSelector, ResourceClaim,
    ResourceClaimTemplate, ResourceSlice,
};
pub use self::lookup::{Found, Lookup};
pub use self::namespace::{
    LimitRange, Limits, NamespaceSettings, QuotaScope, ResourceQuota, ScopeRequirement,
};
pub use self::storage::{Claim, ClaimSpec, CsiDriver, CsiNode, Sharing, StorageClass, Volume};
use crate::demand::NodeTerm;
use crate::observation::Node;
use crate::{Labels, Operator, Quantity, Requirement};

/// Quantities by resource.
pub type Amounts = BTreeMap<String, Quantity>;

/// The API group, which is empty for the core kinds.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The objects of one kind, by [`key`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table<T> {
    Read(Arc<BTreeMap<String, T>>),
    /// Why they are not known.
    Unread(Arc<str>),
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self::Read(Arc::default())
    }
}

impl<T> Table<T> {
    pub fn read(&self) -> Result<&BTreeMap<String, T>, &str> {
        match self {
            Self::Read(objects) => Ok(objects),
            Self::Unread(why) => Err(why),
        }
    }

    /// Whether it is known that there are none.
    pub fn is_empty(&self) -> bool {
        self.read().is_ok_and(BTreeMap::is_empty)
    }

    /// Whether it is known that there are some.
    pub fn has_any(&self) -> bool {
        self.read().is_ok_and(|objects| !objects.is_empty())
    }

    /// How many are known.
    pub fn count(&self) -> usize {
        self.read().map_or(0, BTreeMap::len)
    }

    /// Those that are known.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.read().into_iter().flatten().map(|(key, object)| (key.as_str(), object))
    }
}

impl<T: Clone + PartialEq> Table<T> {
    /// Replaces an object or, given `None`, removes it. Returns whether that changed anything.
    pub fn set(&mut self, key: String, object: Option<T>) -> bool {
        let Self::Read(objects) = self else { return false };
        if objects.get(&key) == object.as_ref() {
            return false;
        }
        match object {
            Some(object) => Arc::make_mut(objects).insert(key, object),
            None => Arc::make_mut(objects).remove(&key),
        };
        true
    }
}

/// `namespace/name`, or only the name of an object that is in no namespace.
pub fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") }
}

/// Where a kind is served, and where it is kept.
pub trait Kind: Clone + PartialEq + DeserializeOwned + Send + Sync + 'static {
    const API_VERSION: &'static str;
    const KIND: &'static str;
    /// As RBAC and URLs name it.
    const PLURAL: &'static str;
    const IS_NAMESPACED: bool;

    fn table(objects: &ClusterObjects) -> &Table<Self>;
    fn table_mut(objects: &mut ClusterObjects) -> &mut Table<Self>;
}

/// A kind that is read straight from its Kubernetes form.
pub trait Plain: Kind {
    /// Adds what it keeps of its metadata. `None` if placement has no use for the object.
    fn with_metadata(self, _: Metadata) -> Option<Self> {
        Some(self)
    }

    /// Without its status, which a manifest that was read from another cluster may have.
    #[must_use]
    fn unused(self) -> Self {
        self
    }
}

macro_rules! kinds {
    ($($field:ident: $type:ty = $version:literal, $kind:literal, $plural:literal, $namespaced:literal;)*) => {
        /// A cluster's objects, or those that a request brings along.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct ClusterObjects {
            $(#[serde(skip_serializing_if = "Table::is_empty")] pub $field: Table<$type>,)*
            /// By API version.
            #[serde(skip_serializing_if = "Table::is_empty")]
            pub served: Table<ServedKinds>,
        }

        impl ClusterObjects {
            /// Of which nothing is known, for one reason.
            pub fn unread(why: &Arc<str>) -> Self {
                Self {
                    $($field: Table::Unread(Arc::clone(why)),)*
                    served: Table::Unread(Arc::clone(why)),
                }
            }

            /// How many are known.
            pub fn count(&self) -> usize {
                self.served.count() $(+ self.$field.count())*
            }

            pub fn changes_since(&self, old: &Self) -> ObjectChanges {
                ObjectChanges {
                    $($field: TableChange::between(&old.$field, &self.$field),)*
                    served: TableChange::between(&old.served, &self.served),
                }
            }

            pub fn apply(&mut self, changes: &ObjectChanges) {
                $(changes.$field.iter().for_each(|change| change.apply_to(&mut self.$field));)*
                changes.served.iter().for_each(|change| change.apply_to(&mut self.served));
            }
        }

        /// How a cluster's objects differ from what they were.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct ObjectChanges {
            $(#[serde(skip_serializing_if = "Option::is_none")] $field: Option<TableChange<$type>>,)*
            #[serde(skip_serializing_if = "Option::is_none")]
            served: Option<TableChange<ServedKinds>>,
        }

        $(impl Kind for $type {
            const API_VERSION: &'static str = $version;
            const KIND: &'static str = $kind;
            const PLURAL: &'static str = $plural;
            const IS_NAMESPACED: bool = $namespaced;

            fn table(objects: &ClusterObjects) -> &Table<Self> {
                &objects.$field
            }

            fn table_mut(objects: &mut ClusterObjects) -> &mut Table<Self> {
                &mut objects.$field
            }
        })*
    };
}

kinds! {
    namespaces: NamespaceSettings = "v1", "Namespace", "namespaces", false;
    quotas: ResourceQuota = "v1", "ResourceQuota", "resourcequotas", true;
    limit_ranges: LimitRange = "v1", "LimitRange", "limitranges", true;
    runtime_classes: RuntimeClass = "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false;
    priority_classes: PriorityClass = "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", false;
    daemon_sets: DaemonSet = "apps/v1", "DaemonSet", "daemonsets", true;
    storage_classes: StorageClass = "storage.k8s.io/v1", "StorageClass", "storageclasses", false;
    claims: Claim = "v1", "PersistentVolumeClaim", "persistentvolumeclaims", true;
    volumes: Volume = "v1", "PersistentVolume", "persistentvolumes", false;
    csi_nodes: CsiNode = "storage.k8s.io/v1", "CSINode", "csinodes", false;
    csi_drivers: CsiDriver = "storage.k8s.io/v1", "CSIDriver", "csidrivers", false;
    device_classes: DeviceClass = "resource.k8s.io/v1", "DeviceClass", "deviceclasses", false;
    slices: ResourceSlice = "resource.k8s.io/v1", "ResourceSlice", "resourceslices", false;
    device_claims: ResourceClaim = "resource.k8s.io/v1", "ResourceClaim", "resourceclaims", true;
    device_templates: ResourceClaimTemplate = "resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", true;
}

/// As much of an object's `metadata` as some kind keeps.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub resource_version: String,
    labels: Labels,
    annotations: Annotations,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "scheduler.alpha.kubernetes.io/node-selector")]
    node_selector: String,
    #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
    is_default_class: String,
    #[serde(rename = "storageclass.beta.kubernetes.io/is-default-class")]
    is_default_class_beta: String,
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    storage_class: Option<String>,
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    selected_node: Option<String>,
    #[serde(rename = "pv.kubernetes.io/migrated-to")]
    migrated_to: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn requirements(&self) -> Vec<Requirement> {
        let labels = self.match_labels.iter();
        let labels = labels.map(|(key, value)| Requirement::of_one(key, Operator::In, value));
        self.match_expressions.iter().cloned().chain(labels).collect()
    }

    fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.are_among(labels)
            && self.match_expressions.iter().all(|rule| rule.admits(labels.get(&rule.key)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

impl NodeSelector {
    pub fn matches(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(node))
    }
}
