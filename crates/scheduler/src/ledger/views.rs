//! What operators are shown of a cluster.

use std::collections::BTreeSet;

use berth_model::checks::Findings;
use berth_model::cluster::Cluster;
use berth_model::health::Health;
use berth_model::observation::Node;
use berth_model::{
    Bytes, ClusterName, Error, Gpus, PoolName, Resources, TemplateName, Timestamp, Utilisation,
};

use super::{Ledger, ownership};

/// A cluster, with what is known of it now.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterStatus {
    pub cluster: Cluster,
    pub health: Health,
    pub findings: Findings,
    pub pools: Vec<PoolName>,
    /// Its live, unpaused allocations.
    pub applications: u32,
    /// How full it is, once it has been observed.
    pub utilisation: Option<Utilisation>,
    pub gpus: Option<Gpus>,
}

/// How the room of a node, or of a cluster, is spent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// What the machines have.
    pub capacity: Resources,
    /// What pods may use of that.
    pub allocatable: Resources,
    /// By pods, those that wait for the scheduler included.
    pub requested: Resources,
    /// For pods that have not appeared.
    pub held: Resources,
    pub free: Resources,
    /// Live, unpaused allocations.
    pub applications: u32,
}

/// One node's [`Usage`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeUsage {
    pub node: Node,
    /// Its template, if it is still to come.
    pub template: Option<TemplateName>,
    /// Its applications are those with a pod or a held replica on it.
    pub usage: Usage,
}

/// A cluster's [`Usage`], node by node.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterUsage {
    /// Of the nodes that are ready and not cordoned, and of those still to come.
    pub total: Usage,
    /// The total, as shares.
    pub utilisation: Utilisation,
    /// Every node, by name, and then those still to come on which room is taken.
    pub nodes: Vec<NodeUsage>,
    /// One for each node template.
    pub growth: Vec<Growth>,
    /// Persistent storage of live allocations.
    pub claimed_storage: Bytes,
    /// As declared.
    pub storage_capacity: Option<Bytes>,
    /// When the figures were last known to be true.
    pub observe_time: Timestamp,
}

/// How far one kind of node can still grow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Growth {
    pub template: TemplateName,
    pub existing: u32,
    /// How many can still be added.
    pub to_come: u32,
    /// How many of those are needed already.
    pub expected: u32,
    /// What a new one has for pods, after its DaemonSets.
    pub allocatable: Resources,
}

fn count(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

impl Ledger {
    pub fn cluster_status(
        &self,
        name: &ClusterName,
        now: Timestamp,
    ) -> Result<ClusterStatus, Error> {
        let entry = self.entry(name)?;
        let pools = self.pools().filter(|pool| pool.settings.clusters.contains(name));
        Ok(ClusterStatus {
            cluster: entry.cluster.clone(),
            health: entry.health(now),
            findings: entry.findings(),
            pools: pools.map(|pool| pool.name.clone()).collect(),
            applications: entry.applications,
            utilisation: entry.observed.as_ref().map(|observed| observed.capacity.utilisation),
            gpus: (entry.observed.as_ref())
                .and_then(|it| Gpus::of(&it.capacity.total_free, &it.capacity.total_allocatable)),
        })
    }

    /// As of the cluster's latest observation.
    pub fn cluster_usage(&self, name: &ClusterName, now: Timestamp) -> Result<ClusterUsage, Error> {
        let entry = self.entry(name)?;
        let observed = entry.observed.as_ref().ok_or_else(|| entry.unobserved(now))?;
        let capacity = &observed.capacity;

        let mut total = Usage {
            allocatable: capacity.total_allocatable.clone(),
            requested: capacity.total_requested.clone(),
            held: capacity.total_held(),
            free: capacity.total_free.clone(),
            applications: entry.applications,
            ..Usage::default()
        };
        let mut pods_by_node = vec![BTreeSet::new(); capacity.free.len()];
        for (id, held) in
            capacity.holds.iter().flat_map(|(id, hold)| hold.held.iter().map(move |h| (id, h)))
        {
            if let Some(node) = held.node {
                pods_by_node[node].insert(*id);
            }
        }
        let allocations: Vec<_> = entry.allocations.values().cloned().collect();
        for owned in ownership::attribute(capacity.observation(), &allocations).pods {
            let owner = owned.owner.map(|owner| &allocations[owner]).filter(|a| a.state.is_live());
            if let Some((node, owner)) = owned.pod.node.zip(owner) {
                pods_by_node[node].insert(owner.id);
            }
        }

        let is_needed = |node: &usize| capacity.is_in_use(*node);
        let mut nodes = Vec::new();
        for (index, node) in capacity.node_set.iter().enumerate() {
            let usage = Usage {
                capacity: node.capacity.clone(),
                allocatable: node.allocatable.clone(),
                requested: node.allocatable.less(&capacity.unrequested[index]),
                held: capacity.unrequested[index].less(&capacity.free[index]),
                free: if node.is_usable() {
                    capacity.free[index].clone()
                } else {
                    Resources::default()
                },
                applications: count(pods_by_node[index].len()),
            };
            if node.is_usable() {
                total.capacity += &usage.capacity;
            }
            if capacity.node_set.exists(index) || is_needed(&index) {
                let template =
                    capacity.node_set.template_of(index).map(|kind| kind.template.clone());
                nodes.push(NodeUsage { node: node.clone(), template, usage });
            }
        }
        let growth = capacity.node_set.templates.iter().map(|kind| Growth {
            template: kind.template.clone(),
            existing: kind.existing,
            to_come: count(kind.to_come.len()),
            expected: count(kind.to_come.clone().filter(is_needed).count()),
            allocatable: kind.allocatable.clone(),
        });
        Ok(ClusterUsage {
            total,
            utilisation: capacity.utilisation,
            nodes,
            growth: growth.collect(),
            claimed_storage: entry.claimed_storage(),
            storage_capacity: entry.cluster.settings.storage_capacity,
            observe_time: observed.time,
        })
    }
}
