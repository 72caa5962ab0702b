//! A cluster's nodes as an operator wants to see them.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_kube::{ClusterClient, ClusterError};
use berth_model::{Labels, NodeName, ResourceName, Resources, Selector, Timestamp};
use serde::Deserialize;

use crate::read::{self, Condition, Metadata, timestamp};

/// Until this age, a node's problems are most likely those of starting.
pub const SETTLING_TIME: Duration = Duration::from_secs(5 * 60);

/// Today's label, the one before it, and RKE's.
const CONTROL_PLANE_LABELS: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
];

/// A node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeView {
    /// Its name.
    pub name: NodeName,
    /// Its UID.
    pub uid: String,
    /// Its machine, as the cloud names it; empty if none does.
    pub provider_id: String,
    /// When it joined.
    pub create_time: Timestamp,
    /// Its labels.
    pub labels: Labels,
    /// Whether it is labelled as part of the control plane. Every other node is a worker.
    pub is_control_plane: bool,
    /// Whether its Ready condition is true.
    pub ready: bool,
    /// Whether it is marked unschedulable.
    pub cordoned: bool,
    /// Its addresses.
    pub addresses: Vec<NodeAddress>,
    /// What it runs.
    pub system: SystemInfo,
    /// What it has.
    pub capacity: Resources,
    /// What pods may use of that.
    pub allocatable: Resources,
    /// Ready if that is not true, and each pressure that is.
    pub problems: Vec<Problem>,
}

/// One of a node's addresses.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct NodeAddress {
    /// `InternalIP`, `ExternalIP`, `Hostname` and so on.
    #[serde(rename = "type")]
    pub kind: String,
    /// The address.
    pub address: String,
}

/// What a node runs. A field that it does not report is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of a Node's status.nodeInfo")]
pub struct SystemInfo {
    pub architecture: String,
    pub operating_system: String,
    pub os_image: String,
    pub kernel_version: String,
    pub container_runtime_version: String,
    pub kubelet_version: String,
    pub kube_proxy_version: String,
}

/// A condition that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Its type.
    pub condition: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// Why, for programs.
    pub reason: String,
    /// Why, for people.
    pub message: String,
    /// Since when.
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
    read_nodes(client, &[("labelSelector", &selector.to_string())]).await
}

pub(crate) async fn of_control_plane(
    client: &ClusterClient,
) -> Result<Vec<NodeView>, ClusterError> {
    for label in CONTROL_PLANE_LABELS {
        // From the server's cache, or it would read every node from etcd to find these few.
        let nodes =
            read_nodes(client, &[("labelSelector", label), ("resourceVersion", "0")]).await?;
        let nodes: Vec<_> = nodes.into_iter().filter(|node| node.is_control_plane).collect();
        if !nodes.is_empty() {
            return Ok(nodes);
        }
    }
    Ok(Vec::new())
}

async fn read_nodes(
    client: &ClusterClient,
    parameters: &[(&str, &str)],
) -> Result<Vec<NodeView>, ClusterError> {
    let view = |node: NodeObject| Some(NodeView::from(node));
    let mut nodes = read::list(client, "/api/v1/nodes", parameters, "list nodes", view).await?;
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(nodes)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeObject {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    addresses: Vec<NodeAddress>,
    node_info: SystemInfo,
    capacity: BTreeMap<String, String>,
    allocatable: BTreeMap<String, String>,
    conditions: Vec<Condition>,
}

pub(crate) fn resources(quantities: BTreeMap<String, String>) -> Resources {
    let mut resources = Resources::default();
    for (name, quantity) in quantities {
        resources.set(&ResourceName::trusted(name), quantity.parse().unwrap_or_default());
    }
    resources
}

fn problems(mut conditions: Vec<Condition>) -> Vec<Problem> {
    if conditions.iter().all(|condition| condition.r#type != "Ready") {
        conditions.push(Condition {
            r#type: "Ready".into(),
            status: "Unknown".into(),
            message: "the kubelet has never reported".into(),
            ..Condition::default()
        });
    }
    let is_problem = |condition: &Condition| match condition.r#type.as_str() {
        "Ready" => condition.status != "True",
        other => other.ends_with("Pressure") && condition.status == "True",
    };
    let problem = |condition: Condition| Problem {
        since: condition.last_transition_time.as_ref().map(timestamp),
        condition: condition.r#type,
        status: condition.status,
        reason: condition.reason,
        message: condition.message,
    };
    conditions.into_iter().filter(is_problem).map(problem).collect()
}

impl From<NodeObject> for NodeView {
    fn from(NodeObject { metadata, spec, status }: NodeObject) -> Self {
        let has_role = |label| metadata.labels.get(label).is_some_and(|value| value != "false");
        let problems = problems(status.conditions);
        Self {
            is_control_plane: CONTROL_PLANE_LABELS.into_iter().any(has_role),
            name: NodeName::trusted(metadata.name),
            uid: metadata.uid,
            provider_id: spec.provider_id,
            create_time: metadata.creation_timestamp.as_ref().map(timestamp).unwrap_or_default(),
            labels: Labels::trusted(metadata.labels),
            ready: problems.iter().all(|problem| problem.condition != "Ready"),
            cordoned: spec.unschedulable,
            addresses: status.addresses,
            system: status.node_info,
            capacity: resources(status.capacity),
            allocatable: resources(status.allocatable),
            problems,
        }
    }
}
