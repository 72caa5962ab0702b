//! Storage classes, claims and volumes, and how many volumes a node can attach.

use serde::{Deserialize, Serialize};

use super::{Amounts, LabelSelector, Metadata, NodeSelector, Plain};
use crate::observation::Node;
use crate::{Labels, Quantity};

/// A volume's labels that tie it to a place, each with the node label that replaced it.
const PLACE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    provisioner: String,
    volume_binding_mode: String,
    allowed_topologies: Vec<TopologyTerm>,
    pub allow_volume_expansion: bool,
    /// When it was created, if it is a default class. The newest of those is used.
    pub default_since: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TopologyTerm {
    match_label_expressions: Vec<TopologyRequirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct TopologyRequirement {
    key: String,
    values: Vec<String>,
}

impl StorageClass {
    pub fn provisions(&self) -> bool {
        self.provisioner != "kubernetes.io/no-provisioner"
    }

    /// Whether a claim gets its volume only once its pod has a node.
    pub fn waits_for_pod(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }

    /// The CSI driver that attaches its volumes.
    pub fn driver(&self) -> &str {
        match self.provisioner.as_str() {
            "kubernetes.io/aws-ebs" => "ebs.csi.aws.com",
            "kubernetes.io/gce-pd" => "pd.csi.storage.gke.io",
            "kubernetes.io/azure-disk" => "disk.csi.azure.com",
            "kubernetes.io/cinder" => "cinder.csi.openstack.org",
            driver => driver,
        }
    }

    pub fn allows(&self, node: &Node) -> bool {
        let is_met = |rule: &TopologyRequirement| {
            node.labels.get(&rule.key).is_some_and(|value| rule.values.iter().any(|it| it == value))
        };
        self.allowed_topologies.is_empty()
            || self
                .allowed_topologies
                .iter()
                .any(|it| it.match_label_expressions.iter().all(is_met))
    }
}

impl Plain for StorageClass {
    fn with_metadata(
        self,
        Metadata { annotations, creation_timestamp, .. }: Metadata,
    ) -> Option<Self> {
        let flags = [annotations.is_default_class, annotations.is_default_class_beta];
        // One that is still to be created sorts after every time.
        let since = creation_timestamp.unwrap_or_else(|| "later".into());
        Some(Self { default_since: flags.contains(&"true".into()).then_some(since), ..self })
    }
}

/// Who may mount a volume at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    OnePod,
    OneNode,
    Many,
}

/// A PersistentVolumeClaim, or a template for one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Claim {
    pub spec: ClaimSpec,
    /// Where its volume is being made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected_node: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_terminating: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    access_modes: Vec<String>,
    /// `None` is the default class, and an empty name is none.
    pub storage_class_name: Option<String>,
    pub volume_name: String,
    volume_mode: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<Box<LabelSelector>>,
    resources: ClaimResources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct ClaimResources {
    requests: Storage,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Storage {
    storage: Quantity,
}

impl ClaimSpec {
    pub fn size(&self) -> Quantity {
        self.resources.requests.storage
    }

    /// As a LimitRange sees it.
    pub fn requests(&self) -> Amounts {
        [("storage".into(), self.size())].into()
    }

    pub fn sharing(&self) -> Sharing {
        if self.access_modes.iter().any(|mode| mode == "ReadWriteOncePod") {
            Sharing::OnePod
        } else if self.access_modes.iter().any(|mode| mode.ends_with("Many")) {
            Sharing::Many
        } else {
            Sharing::OneNode
        }
    }
}

impl Plain for Claim {
    fn with_metadata(mut self, metadata: Metadata) -> Option<Self> {
        self.spec.storage_class_name =
            metadata.annotations.storage_class.or(self.spec.storage_class_name);
        self.selected_node =
            metadata.annotations.selected_node.filter(|_| self.spec.volume_name.is_empty());
        Some(Self { is_terminating: metadata.deletion_timestamp.is_some(), ..self })
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    spec: VolumeSpec,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    access_modes: Vec<String>,
    capacity: Storage,
    storage_class_name: String,
    volume_mode: String,
    claim_ref: Option<ClaimRef>,
    csi: Option<Csi>,
    node_affinity: VolumeAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: String,
    name: String,
    /// Empty while the volume is only reserved for the claim.
    uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Csi {
    driver: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

impl Volume {
    pub fn size(&self) -> Quantity {
        self.spec.capacity.storage
    }

    pub fn driver(&self) -> Option<&str> {
        self.spec.csi.as_ref().map(|csi| csi.driver.as_str())
    }

    /// The namespace and name of the claim that it is bound to or reserved for.
    pub fn claimant(&self) -> Option<(&str, &str)> {
        self.spec.claim_ref.as_ref().map(|it| (it.namespace.as_str(), it.name.as_str()))
    }

    /// Whether a claim has had it. A later claim of the same name does not get it.
    pub fn was_bound(&self) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|it| !it.uid.is_empty())
    }

    /// Whether it has the size and the modes that a claim asks for. No more is asked of a volume
    /// that is reserved for the claim.
    pub fn can_serve(&self, claim: &ClaimSpec) -> bool {
        self.size() >= claim.size()
            && (self.spec.volume_mode == "Block") == (claim.volume_mode == "Block")
            && claim.access_modes.iter().all(|mode| self.spec.access_modes.contains(mode))
    }

    /// Whether it is what a claim of this class asks for.
    pub fn suits(&self, claim: &ClaimSpec, class: &str) -> bool {
        self.spec.storage_class_name == class
            && self.can_serve(claim)
            && claim.selector.as_ref().is_none_or(|selector| selector.matches(&self.labels))
    }

    /// Whether a pod on the node can mount it.
    pub fn reaches(&self, node: &Node) -> bool {
        let is_in_place = |(key, newer): &(&str, &str)| {
            self.labels.get(key).is_none_or(|places| {
                let place = node.labels.get(key).or_else(|| node.labels.get(newer));
                place.is_some_and(|place| places.split("__").any(|it| it == place))
            })
        };
        let is_nowhere = || PLACE_LABELS.iter().all(|(key, _)| node.labels.get(key).is_none());
        self.spec.node_affinity.required.as_ref().is_none_or(|it| it.matches(node))
            && (PLACE_LABELS.iter().all(is_in_place) || is_nowhere())
    }
}

impl Plain for Volume {
    fn with_metadata(mut self, metadata: Metadata) -> Option<Self> {
        self.spec.csi =
            self.spec.csi.or(metadata.annotations.migrated_to.map(|driver| Csi { driver }));
        Some(Self { labels: metadata.labels, ..self })
    }
}

/// The CSI drivers of the node of its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CsiNode {
    spec: CsiNodeSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    /// An API server writes `null` for none.
    drivers: Option<Vec<NodeDriver>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct NodeDriver {
    name: String,
    allocatable: Attachable,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Attachable {
    count: Option<u32>,
}

impl CsiNode {
    pub fn attach_limit(&self, driver: &str) -> Option<u32> {
        self.spec.drivers.iter().flatten().find(|it| it.name == driver)?.allocatable.count
    }
}

impl Plain for CsiNode {
    fn with_metadata(self, _: Metadata) -> Option<Self> {
        let has_limit = self.spec.drivers.iter().flatten().any(|it| it.allocatable.count.is_some());
        has_limit.then_some(self)
    }
}

/// Only those are kept that tell the scheduler how much space is left.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CsiDriver {
    spec: CsiDriverSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CsiDriverSpec {
    storage_capacity: bool,
}

impl Plain for CsiDriver {
    fn with_metadata(self, _: Metadata) -> Option<Self> {
        self.spec.storage_capacity.then_some(self)
    }
}
