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

/// As in protobuf's JSON form, a field that is unset is left out.
macro_rules! messages {
    ($($(#[$meta:meta])* $name:ident { $($field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $(#[serde(skip_serializing_if = "is_unset")] pub $field: $type,)*
        }
    )*};
}

messages! {
    /// A node group's settings. They may hold credentials, so they have no `Debug`.
    Spec {
        replicas: Option<i32>,
        min_replicas: Option<i32>,
        max_replicas: Option<i32>,
        paused: bool,
        kubelet_version: String,
        labels: BTreeMap<String, String>,
        taints: Vec<String>,
        operating_system: String,
        operating_system_settings: Fields,
        ssh_public_keys: Vec<String>,
        cloud: Cloud,
    }

    /// What a group's machines are made of.
    Cloud {
        provider: String,
        instance_type: String,
        disk_size_gb: Option<i32>,
        settings: Fields,
        infrastructure_template: Option<Template>,
        bootstrap_template: Option<Template>,
        bootstrap_secret: String,
        failure_domain: String,
    }

    /// One of Cluster API's templates, in the group's namespace.
    #[derive(Debug, Eq)]
    Template {
        api_group: String,
        kind: String,
        name: String,
    }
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
