//! One cluster's accounts: `free = allocatable - observed pods - holds`, node by node.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::roster::Roster;
use crate::{
    AllocationId, Component, NodeCount, NodeName, Observation, Resources, Spots, Utilisation,
};

/// Room held in one place for one allocation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Held {
    /// `None` if the node has gone and no other had room.
    pub(crate) node: Option<usize>,
    pub(crate) amount: Resources,
}

/// What an allocation's outgoing pods will leave to its new ones, by node.
pub(crate) type Bequests = BTreeMap<NodeName, Resources>;

/// The vectors run parallel to the roster.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Room {
    pub(crate) roster: Arc<Roster>,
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

/// The room that the replicas in `spots` need, beyond what is left to them.
pub(crate) fn needed(
    roster: &Roster,
    components: &[Component],
    spots: &[Spots],
    mut bequests: Bequests,
) -> Vec<Held> {
    let mut hold = Vec::with_capacity(spots.iter().map(Spots::len).sum());
    for (component, spots) in components.iter().zip(spots) {
        for (name, count) in spots {
            let mut amount = component.requests.times(*count);
            if let Some(left) = bequests.get_mut(name) {
                (amount, *left) =
                    (amount.less(left).at_least_zero(), left.less(&amount).at_least_zero());
            }
            hold.push(Held { node: roster.find(name), amount });
        }
    }
    hold
}

impl Room {
    /// Accounts with no holds.
    pub(crate) fn new(roster: Arc<Roster>, unrequested: Vec<Resources>) -> Self {
        let (mut total_allocatable, mut total_free) = (Resources::default(), Resources::default());
        let mut total_requested = Resources::default();
        for (node, unrequested) in roster.iter().zip(&unrequested) {
            if node.is_usable() {
                total_allocatable += &node.allocatable;
                total_requested += &node.allocatable.less(unrequested);
                // Pods that overrun one node, as after its GPUs fail, take nothing from another.
                total_free += &unrequested.at_least_zero();
            }
        }
        let has_usable_node = roster.iter().any(|node| node.is_usable());
        Self {
            free: unrequested.clone(),
            unrequested,
            holds: BTreeMap::new(),
            node_count: roster.observation.node_count(),
            has_usable_node,
            utilisation: Utilisation::of(&total_free, &total_allocatable),
            total_allocatable,
            total_requested,
            total_unrequested: total_free.clone(),
            total_free,
            roster,
        }
    }

    pub(crate) fn observation(&self) -> &Arc<Observation> {
        &self.roster.observation
    }

    pub(crate) fn total_held(&self) -> Resources {
        self.total_unrequested.less(&self.total_free)
    }

    pub(crate) fn hold(&mut self, id: AllocationId, hold: Vec<Held>) {
        for Held { node, amount } in &hold {
            self.total_free -= amount;
            if let Some(node) = *node {
                self.free[node] -= amount;
            }
        }
        self.holds.insert(id, hold);
        self.utilisation = Utilisation::of(&self.total_free, &self.total_allocatable);
    }

    /// Gives back whatever is held for `id`.
    pub(crate) fn release(&mut self, id: AllocationId) {
        for Held { node, amount } in self.holds.remove(&id).unwrap_or_default() {
            self.total_free += &amount;
            if let Some(node) = node {
                self.free[node] += &amount;
            }
        }
        self.utilisation = Utilisation::of(&self.total_free, &self.total_allocatable);
    }
}
