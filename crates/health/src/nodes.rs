//! A cluster's nodes as an operator wants to see them.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_kube::{ClusterClient, ClusterError, ListParams, timestamp};
use berth_model::{Labels, NodeName, ResourceName, Resources, Selector, Timestamp};
pub use k8s_openapi::api::core::v1::NodeSystemInfo as SystemInfo;
use k8s_openapi::api::core::v1::{self as core, Node, NodeCondition};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;

/// Until this age, a node's problems are most likely those of starting.
pub const SETTLING_TIME: Duration = Duration::from_secs(5 * 60);

/// Today's label, the one before it, and RKE's.
const CONTROL_PLANE_LABELS: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
];

#[derive(Clone, Debug, PartialEq)]
pub struct NodeView {
    pub name: NodeName,
    pub uid: String,
    /// Its machine, as the cloud names it; empty if none does.
    pub provider_id: String,
    pub create_time: Timestamp,
    pub labels: Labels,
    /// Whether it is labelled as part of the control plane. Every other node is a worker.
    pub is_control_plane: bool,
    pub ready: bool,
    pub cordoned: bool,
    pub addresses: Vec<NodeAddress>,
    /// A field that the node does not report is empty.
    pub system: SystemInfo,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// Ready if that is not true, and each pressure that is.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct NodeAddress {
    /// `InternalIP`, `ExternalIP`, `Hostname` and so on.
    #[serde(rename = "type")]
    pub kind: String,
    pub address: String,
}

/// A condition that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub condition: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    pub reason: String,
    pub message: String,
    pub since: Option<Timestamp>,
}

impl NodeView {
    /// Drops the problems of a node that is younger than [`SETTLING_TIME`].
    pub fn hide_problems_if_new(&mut self, now: Timestamp) {
        if now.since(self.create_time) < SETTLING_TIME {
            self.problems.clear();
        }
    }
}

/// The nodes that `selector` matches, by name.
pub async fn list(
    client: &ClusterClient,
    selector: &Selector,
) -> Result<Vec<NodeView>, ClusterError> {
    read_nodes(client, ListParams::default().labels(&selector.to_string())).await
}

pub(crate) async fn of_control_plane(
    client: &ClusterClient,
) -> Result<Vec<NodeView>, ClusterError> {
    for label in CONTROL_PLANE_LABELS {
        // From the server's cache, or it would read every node from etcd to find these few.
        let nodes = read_nodes(client, ListParams::default().labels(label).at("0")).await?;
        let nodes: Vec<_> = nodes.into_iter().filter(|node| node.is_control_plane).collect();
        if !nodes.is_empty() {
            return Ok(nodes);
        }
    }
    Ok(Vec::new())
}

async fn read_nodes(
    client: &ClusterClient,
    params: ListParams,
) -> Result<Vec<NodeView>, ClusterError> {
    let view = |node: Node| Some(NodeView::from(node));
    let mut nodes = client.list("/api/v1/nodes", params, "list nodes", view).await?;
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(nodes)
}

pub(crate) fn resources(quantities: BTreeMap<String, Quantity>) -> Resources {
    let mut resources = Resources::default();
    for (name, quantity) in quantities {
        resources.set(&ResourceName::trusted(name), quantity.0.parse().unwrap_or_default());
    }
    resources
}

fn problems(mut conditions: Vec<NodeCondition>) -> Vec<Problem> {
    if conditions.iter().all(|condition| condition.type_ != "Ready") {
        conditions.push(NodeCondition {
            type_: "Ready".into(),
            status: "Unknown".into(),
            message: Some("the kubelet has never reported".into()),
            ..NodeCondition::default()
        });
    }
    let is_problem = |condition: &NodeCondition| match condition.type_.as_str() {
        "Ready" => condition.status != "True",
        other => other.ends_with("Pressure") && condition.status == "True",
    };
    let problem = |condition: NodeCondition| Problem {
        since: condition.last_transition_time.as_ref().map(timestamp),
        condition: condition.type_,
        status: condition.status,
        reason: condition.reason.unwrap_or_default(),
        message: condition.message.unwrap_or_default(),
    };
    conditions.into_iter().filter(is_problem).map(problem).collect()
}

impl From<Node> for NodeView {
    fn from(Node { metadata, spec, status }: Node) -> Self {
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let labels = metadata.labels.unwrap_or_default();
        let has_role = |label| labels.get(label).is_some_and(|value| value != "false");
        let address = |it: core::NodeAddress| NodeAddress { kind: it.type_, address: it.address };
        let problems = problems(status.conditions.unwrap_or_default());
        Self {
            is_control_plane: CONTROL_PLANE_LABELS.into_iter().any(has_role),
            name: NodeName::trusted(metadata.name.unwrap_or_default()),
            uid: metadata.uid.unwrap_or_default(),
            provider_id: spec.provider_id.unwrap_or_default(),
            create_time: metadata.creation_timestamp.as_ref().map(timestamp).unwrap_or_default(),
            labels: Labels::trusted(labels),
            ready: problems.iter().all(|problem| problem.condition != "Ready"),
            cordoned: spec.unschedulable == Some(true),
            addresses: status.addresses.into_iter().flatten().map(address).collect(),
            system: status.node_info.unwrap_or_default(),
            capacity: resources(status.capacity.unwrap_or_default()),
            allocatable: resources(status.allocatable.unwrap_or_default()),
            problems,
        }
    }
}
