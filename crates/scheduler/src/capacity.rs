//! One cluster's capacity: `free = allocatable - observed pods - holds`, node by node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_model::allocation::{NodeAssignments, Workload};
use berth_model::demand::Component;
use berth_model::health::NodeCount;
use berth_model::observation::Observation;
use berth_model::{AllocationId, NodeName, Resources, Utilisation};

use crate::node_set::NodeSet;

/// Room held in one place for one allocation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Held {
    /// Its place in the demand.
    pub(crate) component: usize,
    pub(crate) pods: u32,
    /// `None` if the node has gone and no other had room.
    pub(crate) node: Option<usize>,
    pub(crate) amount: Resources,
    /// Whether its node is not usable, and it stays there all the same, being a daemon's or
    /// tolerating a cordon. It needs that node's room, and no other's.
    pub(crate) is_dormant: bool,
}

/// All that is held for one allocation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holding {
    pub(crate) workload: Arc<Workload>,
    /// In order of component.
    pub(crate) held: Vec<Held>,
    /// Whether it is for the workload's first pods, and not for a rollout or a lost pod.
    pub(crate) is_first: bool,
}

/// The priority and size of each pod that only keeps room warm, by node.
pub(crate) type Placeholders = BTreeMap<usize, Vec<(i32, Resources)>>;

/// The requests of an allocation's outgoing pods, by node, which its new pods can reuse.
pub(crate) type Reusable = BTreeMap<NodeName, Resources>;

/// The vectors run parallel to the node set.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Capacity {
    pub(crate) node_set: Arc<NodeSet>,
    /// Allocatable, less the pods that are not placeholders.
    pub(crate) unrequested: Vec<Resources>,
    /// Allocatable, less pods and holds.
    pub(crate) free: Vec<Resources>,
    pub(crate) holds: BTreeMap<AllocationId, Holding>,
    /// The holds whose pods have an anti-affinity.
    pub(crate) repelling: BTreeSet<AllocationId>,
    /// Those of them that may keep out a pod with no labels.
    repelling_all: BTreeSet<AllocationId>,
    /// The holds that have a DaemonSet.
    with_daemons: BTreeSet<AllocationId>,
    pub(crate) placeholders: Placeholders,
    /// The group of each Pending pod that takes room, and the node that it is counted on.
    pub(crate) expected: Vec<(usize, usize)>,
    pub(crate) node_count: NodeCount,
    pub(crate) has_usable_node: bool,
    /// One that is ready.
    pub(crate) has_cordoned_node: bool,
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
    for (index, (component, assignments)) in components.iter().zip(assignments).enumerate() {
        for (name, count) in assignments {
            let mut amount = component.requests.times(*count);
            if let Some(left) = reusable.get_mut(name) {
                (amount, *left) =
                    (amount.less(left).at_least_zero(), left.less(&amount).at_least_zero());
            }
            let node = node_set.find(name);
            let is_dormant = match node.map(|node| &node_set[node]) {
                Some(node) if node.ready => node.cordoned && component.tolerates_cordon(),
                _ => component.is_daemon,
            };
            hold.push(Held { component: index, pods: *count, node, amount, is_dormant });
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
        let has_cordoned_node = node_set.iter().any(|node| node.ready && node.cordoned);
        Self {
            free: unrequested.clone(),
            unrequested,
            holds: BTreeMap::new(),
            repelling: BTreeSet::new(),
            repelling_all: BTreeSet::new(),
            with_daemons: BTreeSet::new(),
            placeholders: Placeholders::new(),
            expected: Vec::new(),
            has_cordoned_node,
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

    /// Whether some pod's anti-affinity may select one that has no labels.
    pub(crate) fn repels_unlabelled(&self) -> bool {
        self.node_set.repels_unlabelled || !self.repelling_all.is_empty()
    }

    /// Each DaemonSet that is held and not made yet, with the nodes to come that it would run on
    /// and holds nothing on. Holding room there would call for the node.
    pub(crate) fn daemons_to_come(
        &self,
    ) -> impl Iterator<Item = (&Workload, &Component, Vec<usize>)> {
        let holds = self.with_daemons.iter().filter(|_| !self.node_set.to_come().is_empty());
        let holds = holds.filter_map(|id| self.holds.get(id)).filter(|hold| hold.is_first);
        holds.flat_map(move |Holding { workload, held, .. }| {
            let all = workload.demand.components().iter().enumerate();
            all.filter(|(_, it)| it.is_daemon).map(move |(index, daemon)| {
                let own = held.iter().filter(|it| it.component == index);
                let own: BTreeSet<_> = own.filter_map(|it| it.node).collect();
                let runs_on = |node: &usize| daemon.rules.obstacle(&self.node_set[*node]).is_none();
                let nodes = self.node_set.to_come().filter(|it| !own.contains(it) && runs_on(it));
                (&**workload, daemon, nodes.collect())
            })
        })
    }

    pub(crate) fn hold(&mut self, id: AllocationId, hold: Holding) {
        for component in hold.workload.demand.components() {
            let rules = component.pod_rules();
            self.with_daemons.extend(component.is_daemon.then_some(id));
            self.repelling.extend((!rules.anti_affinity.is_empty()).then_some(id));
            self.repelling_all.extend(rules.repels_unlabelled().then_some(id));
        }
        for Held { node, amount, is_dormant, .. } in &hold.held {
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
    pub(crate) fn release(&mut self, id: AllocationId) -> Option<Holding> {
        let hold = self.holds.remove(&id)?;
        self.repelling.remove(&id);
        self.repelling_all.remove(&id);
        self.with_daemons.remove(&id);
        for Held { node, amount, is_dormant, .. } in &hold.held {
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
