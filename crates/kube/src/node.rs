//! Reads a Node.

use berth_model::demand::{Taint, TaintEffect};
use berth_model::observation::Node;
use berth_model::{Labels, NodeName};
use serde::Deserialize;

use crate::slim::{Condition, Metadata, Object, ResourceList};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeObject {
    pub(crate) metadata: Metadata,
    pub(crate) spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Spec {
    #[serde(rename = "providerID")]
    pub(crate) provider_id: String,
    unschedulable: bool,
    taints: Vec<TaintEntry>,
}

/// Without `timeAdded`, so that an odd time cannot hide a cluster's nodes.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct TaintEntry {
    key: String,
    value: String,
    effect: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    capacity: ResourceList,
    allocatable: ResourceList,
    conditions: Vec<Condition>,
}

impl Object for NodeObject {
    const PLURAL: &'static str = "nodes";
    const FIELD_SELECTOR: &'static str = "";

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl From<NodeObject> for Node {
    fn from(NodeObject { metadata, spec, status }: NodeObject) -> Self {
        // An effect from a later Kubernetes is taken to keep pods off.
        let taint = |TaintEntry { key, value, effect }| Taint {
            key,
            value,
            effect: effect.parse().unwrap_or(TaintEffect::NoSchedule),
        };
        Self {
            name: NodeName::trusted(metadata.name),
            labels: Labels::trusted(metadata.labels),
            taints: spec.taints.into_iter().map(taint).collect(),
            ready: status.conditions.iter().any(|c| c.r#type == "Ready" && c.status == "True"),
            cordoned: spec.unschedulable,
            capacity: status.capacity.resources(),
            allocatable: status.allocatable.resources(),
        }
    }
}
