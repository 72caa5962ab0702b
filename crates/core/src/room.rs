//! One cluster's accounts: `free = allocatable - observed pods - holds`, node by node.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{AllocationId, Demand, NodeCount, Observation, Resources, Spots, Utilisation};

/// Room held in one place for one allocation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Held {
    /// `None` if the node has gone and no other had room.
    pub(crate) node: Option<usize>,
    pub(crate) amount: Resources,
}

/// The vectors run parallel to the observation's nodes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Room {
    pub(crate) observation: Arc<Observation>,
    /// Allocatable, less pods.
    pub(crate) unrequested: Vec<Resources>,
    /// Allocatable, less pods and holds.
    pub(crate) free: Vec<Resources>,
    pub(crate) holds: BTreeMap<AllocationId, Vec<Held>>,
    pub(crate) node_count: NodeCount,
    pub(crate) has_usable_node: bool,
    /// Of the usable nodes.
    pub(crate) total_allocatable: Resources,
    /// Of the usable nodes, less every hold: one that has lost its node is still a promise.
    pub(crate) total_free: Resources,
}

impl Room {
    /// Accounts with no holds.
    pub(crate) fn new(observation: Arc<Observation>, unrequested: Vec<Resources>) -> Self {
        let (mut total_allocatable, mut total_free) = (Resources::default(), Resources::default());
        for (node, unrequested) in observation.nodes.iter().zip(&unrequested) {
            if node.is_usable() {
                total_allocatable += &node.allocatable;
                // Pods that overrun one node, as after its GPUs fail, take nothing from another.
                let mut spare = Resources::default();
                spare.raise_to(unrequested);
                total_free += &spare;
            }
        }
        Self {
            free: unrequested.clone(),
            unrequested,
            holds: BTreeMap::new(),
            node_count: observation.node_count(),
            has_usable_node: observation.nodes.iter().any(|node| node.is_usable()),
            total_allocatable,
            total_free,
            observation,
        }
    }

    /// Holds room for the replicas of `demand` that `spots` lists.
    pub(crate) fn hold(&mut self, id: AllocationId, demand: &Demand, spots: &[Spots]) {
        let mut hold = Vec::new();
        for (component, spots) in demand.components().iter().zip(spots) {
            for (name, count) in spots {
                let node = self.observation.node_index(name);
                let amount = component.requests.times(*count);
                self.total_free -= &amount;
                if let Some(node) = node {
                    self.free[node] -= &amount;
                }
                hold.push(Held { node, amount });
            }
        }
        self.holds.insert(id, hold);
    }

    /// Gives back whatever is held for `id`.
    pub(crate) fn release(&mut self, id: AllocationId) {
        for Held { node, amount } in self.holds.remove(&id).unwrap_or_default() {
            self.total_free += &amount;
            if let Some(node) = node {
                self.free[node] += &amount;
            }
        }
    }

    pub(crate) fn utilisation(&self) -> Utilisation {
        Utilisation::of(&self.total_free, &self.total_allocatable)
    }
}
