//! What nodes use now, from metrics.k8s.io.

use std::collections::BTreeMap;

use berth_kube::{Call, ClusterClient, ClusterError, Metadata, ObjectList};
use berth_model::{Bytes, Millicores, NodeName};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;

use crate::nodes::{NodeView, resources};
use crate::read::LONG_DEADLINE;

/// Why live use cannot be shown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UsageError {
    #[error("the cluster does not serve metrics.k8s.io; install metrics-server to see live use")]
    NotInstalled,
    /// It is registered, but what serves it is down.
    #[error(
        "metrics.k8s.io is installed but does not answer; see whether metrics-server is running"
    )]
    Unavailable,
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

/// What one node uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    pub cpu: Millicores,
    pub memory: Bytes,
    /// As a share of the node's allocatable cpu, if it has any. It can pass 1.
    pub cpu_share: Option<f64>,
    /// As a share of its allocatable memory, likewise.
    pub memory_share: Option<f64>,
}

#[derive(Clone, Deserialize)]
struct NodeMetrics {
    metadata: Metadata,
    usage: BTreeMap<String, Quantity>,
}

/// The use of each of `nodes` that has been measured. A new or a dead one has not.
pub async fn of(
    client: &ClusterClient,
    nodes: &[NodeView],
) -> Result<BTreeMap<NodeName, Usage>, UsageError> {
    // This API has no pages.
    let call = Call::get("/apis/metrics.k8s.io/v1beta1/nodes", "list nodes.metrics.k8s.io");
    let reply = client.call(Call { deadline: LONG_DEADLINE, ..call }).await?;
    let page: ObjectList<NodeMetrics> = match reply.status {
        404 => return Err(UsageError::NotInstalled),
        503 => return Err(UsageError::Unavailable),
        _ => reply.json()?,
    };
    let measured: BTreeMap<_, _> = page
        .into_iter()
        .map(|NodeMetrics { metadata, usage }| (metadata.name, resources(usage)))
        .collect();
    let share = |used: i64, whole: i64| (whole > 0).then(|| used as f64 / whole as f64);
    let usage = |NodeView { name, allocatable, .. }: &NodeView| {
        let used = measured.get(name.as_str())?;
        let usage = Usage {
            cpu: used.cpu,
            memory: used.memory,
            cpu_share: share(used.cpu.0, allocatable.cpu.0),
            memory_share: share(used.memory.0, allocatable.memory.0),
        };
        Some((name.clone(), usage))
    };
    Ok(nodes.iter().filter_map(usage).collect())
}
