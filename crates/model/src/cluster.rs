//! A registered cluster: what its operator wants, apart from what is observed.

mod node_template;
mod preparation;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::node_template::NodeTemplate;
pub use self::preparation::{Bootstrap, Installation, InstalledWorkload, Preparation};
use crate::checks::{Addon, CertificateImport, CheckSettings, MemberAddresses};
use crate::tenant::{AnnotationKey, NamespacePrefix, ObjectStorage};
use crate::{
    Bytes, ClusterId, ClusterName, Invalid, Labels, Provider, Region, Resources, Selector,
    Timestamp,
};

/// What the operator wants of a cluster. Probes never change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ClusterState {
    /// Probed and placed on.
    #[default]
    Active,
    /// Probed, but takes no new work.
    Maintenance,
    /// Neither probed nor placed on.
    Inactive,
}

/// A cluster's share of turns, or its priority in the scored strategies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Weight(i32);

impl Weight {
    const MAX: i32 = 1_000_000;

    pub fn get(self) -> i32 {
        self.0
    }
}

impl Default for Weight {
    fn default() -> Self {
        Self(1)
    }
}

impl TryFrom<i32> for Weight {
    type Error = Invalid;

    fn try_from(weight: i32) -> Result<Self, Invalid> {
        match weight {
            0..=Self::MAX => Ok(Self(weight)),
            _ => Err(Invalid(format!("{weight} is not from 0 to {}", Self::MAX))),
        }
    }
}

/// The part of a cluster that its operator sets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterSettings {
    pub description: String,
    pub region: Option<Region>,
    pub provider: Option<Provider>,
    /// Its share or priority.
    pub weight: Weight,
    pub labels: Labels,
    /// Whether pickers list it first.
    pub is_default: bool,
    pub state: ClusterState,
    /// Persistent storage that allocations may claim in all, if known.
    pub storage_capacity: Option<Bytes>,
    /// Added to every pod that is placed there, for injected sidecars.
    pub pod_overhead: Option<Resources>,
    /// The nodes that its autoscaler can add.
    pub node_templates: Vec<NodeTemplate>,
    /// Its MinIO, if suspensions are to reach that.
    pub object_storage: Option<ObjectStorage>,
    /// The annotation that suspends and resumes its namespaces, if one does.
    pub status_annotation: Option<AnnotationKey>,
    /// It is stored beside the record, which 0.1.0 rewrites whole.
    #[serde(skip)]
    pub namespace_prefix: Option<NamespacePrefix>,
    /// Its add-ons, and where its control plane's members are.
    pub checks: CheckSettings,
}

/// Changes to [`ClusterSettings`]. `None` leaves a field as it is.
#[derive(Clone, Debug, Default)]
pub struct ClusterPatch {
    pub description: Option<String>,
    pub region: Option<Option<Region>>,
    pub provider: Option<Option<Provider>>,
    pub weight: Option<Weight>,
    pub labels: Option<Labels>,
    pub is_default: Option<bool>,
    pub state: Option<ClusterState>,
    pub storage_capacity: Option<Option<Bytes>>,
    pub pod_overhead: Option<Option<Resources>>,
    pub node_templates: Option<Vec<NodeTemplate>>,
    pub object_storage: Option<Option<ObjectStorage>>,
    pub status_annotation: Option<Option<AnnotationKey>>,
    pub namespace_prefix: Option<Option<NamespacePrefix>>,
    pub addons: Option<Vec<Addon>>,
    pub members: Option<MemberAddresses>,
    pub member_overrides: Option<MemberAddresses>,
}

impl ClusterPatch {
    pub fn applied_to(self, old: ClusterSettings) -> ClusterSettings {
        ClusterSettings {
            description: self.description.unwrap_or(old.description),
            region: self.region.unwrap_or(old.region),
            provider: self.provider.unwrap_or(old.provider),
            weight: self.weight.unwrap_or(old.weight),
            labels: self.labels.unwrap_or(old.labels),
            is_default: self.is_default.unwrap_or(old.is_default),
            state: self.state.unwrap_or(old.state),
            storage_capacity: self.storage_capacity.unwrap_or(old.storage_capacity),
            pod_overhead: self.pod_overhead.unwrap_or(old.pod_overhead),
            node_templates: self.node_templates.unwrap_or(old.node_templates),
            object_storage: self.object_storage.unwrap_or(old.object_storage),
            status_annotation: self.status_annotation.unwrap_or(old.status_annotation),
            namespace_prefix: self.namespace_prefix.unwrap_or(old.namespace_prefix),
            checks: CheckSettings {
                addons: self.addons.unwrap_or(old.checks.addons),
                members: self.members.unwrap_or(old.checks.members),
                member_overrides: self.member_overrides.unwrap_or(old.checks.member_overrides),
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    pub id: ClusterId,
    pub name: ClusterName,
    /// The UID of its `kube-system` namespace: the same by whatever address it is reached.
    pub fingerprint: String,
    pub server: String,
    pub settings: ClusterSettings,
    pub bootstrap: Bootstrap,
    /// The request behind that.
    #[serde(default)]
    pub preparation: Preparation,
    /// What a bootstrap has left there.
    #[serde(default)]
    pub installation: Option<Installation>,
    /// What kubeadm last said of its certificates.
    #[serde(default)]
    pub certificate_import: Option<Arc<CertificateImport>>,
    /// Counts changes to what its prober must know: that import, and [`Self::check_settings`].
    #[serde(default)]
    pub checks_revision: u64,
    /// Gates that stop placements, each with the reason it is closed.
    #[serde(default)]
    pub closed_gates: BTreeMap<String, String>,
    /// When a caller last reported a failure there.
    pub failure_time: Option<Timestamp>,
    /// Counts changes to its settings and credentials.
    pub revision: u64,
    /// The revision at which its credentials were last set.
    pub credentials_revision: u64,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
}

impl Cluster {
    /// Labels that every cluster has, taken from its other fields.
    const BUILT_IN_LABELS: [&str; 3] = ["name", "region", "provider"];

    /// Checks a cluster's own labels, which may not hide the built-in ones.
    pub fn parse_labels(labels: BTreeMap<String, String>) -> Result<Labels, Invalid> {
        match Self::BUILT_IN_LABELS.into_iter().find(|key| labels.contains_key(*key)) {
            Some(key) => Err(Invalid(format!("{key} is a field of the cluster, not a label"))),
            None => Labels::parse(labels),
        }
    }

    /// Changes whenever the settings or the credentials do.
    pub fn etag(&self) -> String {
        etag(self.create_time, self.revision)
    }

    pub fn is_active(&self) -> bool {
        self.settings.state == ClusterState::Active
    }

    pub fn is_probed(&self) -> bool {
        self.settings.state != ClusterState::Inactive
    }

    /// Whether its labels, the built-in ones included, meet `selector`.
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.unmet(|key| self.label(key)).is_none()
    }

    /// A label's value, as a cluster selector sees it.
    pub fn label(&self, key: &str) -> Option<&str> {
        match key {
            "name" => Some(self.name.as_str()),
            "region" => self.settings.region.as_ref().map(Region::as_str),
            "provider" => self.settings.provider.as_ref().map(Provider::as_str),
            _ => self.settings.labels.get(key),
        }
    }
}

/// The time of creation keeps an etag from matching a later resource of the same name.
pub(crate) fn etag(create_time: Timestamp, revision: u64) -> String {
    format!("{:x}-{revision}", create_time.0)
}
