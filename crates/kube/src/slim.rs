//! The parts that all Kubernetes objects share, cut down to what Berth reads.
//!
//! A prober decodes every pod and node of a fleet. k8s-openapi's types would allocate for each
//! one's annotations, managed fields and whole spec, only to drop them.

use std::collections::BTreeMap;

use berth_model::{Quantity, QuantityError, ResourceName, Resources, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// A kind of object that is listed and watched across the cluster.
pub(crate) trait Object: Clone + DeserializeOwned {
    const API_VERSION: &'static str = "v1";
    /// As RBAC and URLs name it.
    const PLURAL: &'static str;
    /// Leaves out objects of no interest; it may be empty.
    const FIELD_SELECTOR: &'static str;

    fn version(&self) -> &str;
}

/// An object's `metadata`, without its bulky annotations and managed fields.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub owner_references: Vec<Owner>,
}

impl Metadata {
    pub(crate) fn is_controlled_by(&self, kind: &str) -> bool {
        self.owner_references.iter().any(|owner| owner.controller && owner.kind == kind)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

/// An object of any kind.
#[derive(Deserialize)]
pub(crate) struct Bare {
    pub(crate) metadata: Metadata,
}

/// Go writes `null` for an empty list or map whose field is not marked optional.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

pub fn timestamp(time: &Time) -> Timestamp {
    Timestamp(time.0.as_millisecond())
}

/// One of `status.conditions`. k8s-openapi has a separate type for each kind's.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// Quantities by resource, which the API server has checked.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct ResourceList(BTreeMap<String, String>);

impl ResourceList {
    /// Sets in `resources` each amount that is listed, and leaves the others.
    pub(crate) fn write_over(&self, resources: &mut Resources) {
        for (name, text) in &self.0 {
            let quantity = match text.parse() {
                Err(QuantityError::TooLarge(_)) => Quantity::MAX,
                parsed => parsed.unwrap_or_default(),
            };
            resources.set(&ResourceName::trusted(name.as_str()), quantity);
        }
    }

    /// Takes the amounts of `other` that it has none for.
    pub(crate) fn fill_from(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, amount)| _ = self.0.entry(name).or_insert(amount));
    }

    pub(crate) fn resources(&self) -> Resources {
        let mut resources = Resources::default();
        self.write_over(&mut resources);
        resources
    }
}
