//! What an operator sets on a node group. Its serde form is the API's JSON form.

use std::collections::BTreeMap;

use berth_model::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Patch, credentials};

/// A provider's or an operating system's own fields.
pub type Fields = Map<String, Value>;

pub(crate) fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A node group's settings. They may hold credentials, so they have no `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    #[serde(skip_serializing_if = "is_unset")]
    pub replicas: Option<i32>,
    #[serde(skip_serializing_if = "is_unset")]
    pub min_replicas: Option<i32>,
    #[serde(skip_serializing_if = "is_unset")]
    pub max_replicas: Option<i32>,
    #[serde(skip_serializing_if = "is_unset")]
    pub paused: bool,
    #[serde(skip_serializing_if = "is_unset")]
    pub kubelet_version: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_unset")]
    pub taints: Vec<String>,
    #[serde(skip_serializing_if = "is_unset")]
    pub operating_system: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub operating_system_settings: Fields,
    #[serde(skip_serializing_if = "is_unset")]
    pub ssh_public_keys: Vec<String>,
    #[serde(skip_serializing_if = "is_unset")]
    pub cloud: Cloud,
}

/// What a group's machines are made of.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Cloud {
    #[serde(skip_serializing_if = "is_unset")]
    pub provider: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub instance_type: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub disk_size_gb: Option<i32>,
    #[serde(skip_serializing_if = "is_unset")]
    pub settings: Fields,
    #[serde(skip_serializing_if = "is_unset")]
    pub infrastructure_template: Option<Template>,
    #[serde(skip_serializing_if = "is_unset")]
    pub bootstrap_template: Option<Template>,
    #[serde(skip_serializing_if = "is_unset")]
    pub bootstrap_secret: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub failure_domain: String,
}

/// One of Cluster API's templates, in the group's namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Template {
    #[serde(skip_serializing_if = "is_unset")]
    pub api_group: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_unset")]
    pub name: String,
}

/// How many machines a group has, and may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub replicas: i32,
    /// The autoscaler's minimum.
    pub min: Option<i32>,
    /// The autoscaler's maximum.
    pub max: Option<i32>,
}

impl Spec {
    /// Both controllers take a missing number of replicas as 1.
    pub fn size(&self) -> Size {
        Size {
            replicas: self.replicas.unwrap_or(1),
            min: self.min_replicas,
            max: self.max_replicas,
        }
    }

    pub(crate) fn resized(&self, Size { replicas, min, max }: Size) -> Self {
        Self { replicas: Some(replicas), min_replicas: min, max_replicas: max, ..self.clone() }
    }

    pub(crate) fn patched(&self, patch: &Patch) -> Result<Self, Error> {
        let mut new = patch.applied_to(self)?;
        new.cloud.lift_changes(&self.cloud)?;
        Ok(new)
    }

    /// With a cluster's defaults laid over it. Those for one cloud mean nothing to a group that is,
    /// or will be, at `provider`, if that is another.
    pub(crate) fn with_defaults(&self, defaults: &Self, provider: &str) -> Result<Self, Error> {
        let mut defaults = defaults.clone();
        if !provider.is_empty() && provider != defaults.cloud.provider {
            defaults.cloud = Cloud::default();
        }
        self.patched(&Patch::setting(&defaults))
    }

    /// As a caller may see it.
    #[must_use]
    pub fn without_credentials(&self) -> Self {
        let mut shown = self.clone();
        credentials::remove(&mut shown.cloud.settings);
        credentials::remove(&mut shown.operating_system_settings);
        shown
    }
}
