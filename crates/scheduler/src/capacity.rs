//! One cluster's capacity: `free = allocatable - observed pods - holds`, node by node.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::allocation::NodeAssignments;
use berth_model::demand::Component;
use berth_model::health::NodeCount;
use berth_model::observation::Observation;
use berth_model::{AllocationId, NodeName, Resources, Utilisation};

use crate::node_set::NodeSet;

/// Room held in one place for one allocation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Held {
    /// `None` if the node has gone and no other had room.
    pub(crate) node: Option<usize>,
    pub(crate) amount: Resources,
    /// Whether it is a daemon's on a node that is not usable. It needs that node's room if the node
    /// comes back, and no other's if it does not.
    pub(crate) is_dormant: bool,
}

/// The requests of an allocation's outgoing pods, by node, which its new pods can reuse.
pub(crate) type Reusable = BTreeMap<NodeName, Resources>;

/// The vectors run parallel to the node set.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Capacity {
    pub(crate) node_set: Arc<NodeSet>,
    /// Allocatable, less pods.
    pub(crate) unrequested: Vec<Resources>,
    /// Allocatable, less pods and holds.
    pub(crate) free: Vec<Resources>,
    pub(crate) holds: BTreeMap<AllocationId, Vec<Held>>,
    pub(crate) node_count: NodeCount,
    pub(crate) has_usable_node: bool,
    /// Of the usable nodes.
    pub(crate) total_allocatable: Resources,
    /// By the pods on the usable nodes.
    pub(crate) total_requested: Resources,
    /// Of the usable nodes, less pods.
    total_unrequested: Resources,
    /// Of the usable nodes, less every hold: one that has lost its node is still a promise.
    pub(crate) total_free: Resources,
    /// Of what is allocatable and free. Every decision reads it for every cluster.
    pub(crate) utilisation: Utilisation,
}

/// The room that the replicas in `assignments` need, beyond what they can reuse.
pub(crate) fn needed(
    node_set: &NodeSet,
    components: &[Component],
    assignments: &[NodeAssignments],
    mut reusable: Reusable,
) -> Vec<Held> {
    let mut hold = Vec::with_capacity(assignments.iter().map(NodeAssignments::len).sum());
    for (component, assignments) in components.iter().zip(assignments) {
        for (name, count) in assignments {
            let mut amount = component.requests.times(*count);
            if let Some(left) = reusable.get_mut(name) {
                (amount, *left) =
                    (amount.less(left).at_least_zero(), left.less(&amount).at_least_zero());
            }
            let node = node_set.find(name);
            let is_dormant = component.is_daemon && node.is_none_or(|n| !node_set[n].is_usable());
            hold.push(Held { node, amount, is_dormant });
        }
    }
    hold
}

impl Capacity {
    /// With no holds.
    pub(crate) fn new(node_set: Arc<NodeSet>, unrequested: Vec<Resources>) -> Self {
        let (mut total_allocatable, mut total_free) = (Resources::default(), Resources::default());
        let mut total_requested = Resources::default();
        for (node, unrequested) in node_set.iter().zip(&unrequested) {
            if node.is_usable() {
                total_allocatable += &node.allocatable;
                total_requested += &node.allocatable.less(unrequested);
                // Pods that overrun one node, as after its GPUs fail, take nothing from another.
                total_free += &unrequested.at_least_zero();
            }
        }
        let has_usable_node = node_set.iter().any(|node| node.is_usable());
        Self {
            free: unrequested.clone(),
            unrequested,
            holds: BTreeMap::new(),
            node_count: node_set.observation.node_count(),
            has_usable_node,
            utilisation: Utilisation::of(&total_free, &total_allocatable),
            total_allocatable,
            total_requested,
            total_unrequested: total_free.clone(),
            total_free,
            node_set,
        }
    }

    pub(crate) fn observation(&self) -> &Arc<Observation> {
        &self.node_set.observation
    }

    pub(crate) fn total_held(&self) -> Resources {
        self.total_unrequested.less(&self.total_free)
    }

    pub(crate) fn hold(&mut self, id: AllocationId, hold: Vec<Held>) {
        for Held { node, amount, is_dormant } in &hold {
            if !is_dormant {
                self.total_free -= amount;
            }
            if let Some(node) = *node {
                self.free[node] -= amount;
            }
        }
        self.holds.insert(id, hold);
        self.utilisation = Utilisation::of(&self.total_free, &self.total_allocatable);
    }

    /// Frees whatever is held for `id`, and returns it.
    pub(crate) fn release(&mut self, id: AllocationId) -> Option<Vec<Held>> {
        let hold = self.holds.remove(&id)?;
        for Held { node, amount, is_dormant } in &hold {
            if !is_dormant {
                self.total_free += amount;
            }
            if let Some(node) = *node {
                self.free[node] += amount;
            }
        }
        self.utilisation = Utilisation::of(&self.total_free, &self.total_allocatable);
        Some(hold)
    }
}
