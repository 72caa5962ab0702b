//! One cluster's capacity: `free = allocatable - observed pods - holds`, node by node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_model::allocation::{NodeAssignments, Workload};
use berth_model::demand::Component;
use berth_model::health::NodeCount;
use berth_model::observation::Observation;
use berth_model::{AllocationId, NodeName, Resources, Utilisation};
use imbl::OrdMap;

use crate::hold_index::{HoldIndex, Trait};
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

/// The group of each Pending pod that takes room, and the node that it is counted on, in order.
pub(crate) type Expected = [(usize, usize)];

/// Room by node.
pub(crate) type Withheld = OrdMap<usize, Resources>;

/// The vectors run parallel to the node set. A clone copies `free`, and shares the rest.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Capacity {
    pub(crate) node_set: Arc<NodeSet>,
    /// Allocatable, less the pods that are not placeholders.
    pub(crate) unrequested: Arc<[Resources]>,
    /// Allocatable, less pods, holds and what is withheld.
    pub(crate) free: Vec<Resources>,
    pub(crate) holds: OrdMap<AllocationId, Arc<Holding>>,
    pub(crate) hold_index: HoldIndex,
    /// What holds have freed while other held replicas wait for a node. Those come first, and the
    /// next settlement finds out which of them can use it.
    pub(crate) withheld: Withheld,
    pub(crate) placeholders: Arc<Placeholders>,
    pub(crate) expected: Arc<Expected>,
    /// The groups of pods that are supposed to have left. A real cluster has none.
    pub(crate) vacated: BTreeSet<usize>,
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
    pub(crate) fn new(node_set: Arc<NodeSet>, unrequested: Arc<[Resources]>) -> Self {
        let (mut total_allocatable, mut total_free) = (Resources::default(), Resources::default());
        let mut total_requested = Resources::default();
        for (node, unrequested) in node_set.iter().zip(&*unrequested) {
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
            free: unrequested.to_vec(),
            unrequested,
            holds: OrdMap::new(),
            hold_index: HoldIndex::default(),
            withheld: Withheld::new(),
            placeholders: Arc::default(),
            expected: Arc::default(),
            vacated: BTreeSet::new(),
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

    /// Whether a pod or a hold takes any of a node.
    pub(crate) fn is_in_use(&self, node: usize) -> bool {
        self.free[node] != self.node_set[node].allocatable
    }

    pub(crate) fn total_held(&self) -> Resources {
        self.total_unrequested.less(&self.total_free)
    }

    /// Whether some pod's anti-affinity may select one that has no labels.
    pub(crate) fn repels_unlabelled(&self) -> bool {
        self.node_set.index.repels_unlabelled
            || self.hold_index.all(Trait::RepelsUnlabelled).next().is_some()
    }

    pub(crate) fn holds_of(
        &self,
        ids: impl Iterator<Item = AllocationId>,
    ) -> impl Iterator<Item = (AllocationId, &Holding)> {
        ids.filter_map(|id| Some((id, &**self.holds.get(&id)?)))
    }

    /// The nodes on which a group's Pending pods are counted.
    pub(crate) fn expected_nodes(&self, group: usize) -> impl Iterator<Item = usize> {
        let from = &self.expected[self.expected.partition_point(|(other, _)| *other < group)..];
        from.iter().take_while(move |(other, _)| *other == group).map(|(_, node)| *node)
    }

    /// Each DaemonSet that is held and not made yet, with the nodes to come that it would run on
    /// and holds nothing on. Holding room there would call for the node.
    pub(crate) fn daemons_to_come(
        &self,
    ) -> impl Iterator<Item = (&Workload, &Component, Vec<usize>)> {
        let ids = self
            .hold_index
            .all(Trait::HasDaemon)
            .take_while(|_| !self.node_set.to_come().is_empty());
        let holds = self.holds_of(ids).map(|(_, hold)| hold).filter(|hold| hold.is_first);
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

    pub(crate) fn hold(&mut self, id: AllocationId, hold: Arc<Holding>) {
        self.hold_index.insert(id, &hold.workload);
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
    pub(crate) fn release(&mut self, id: AllocationId) -> Option<Arc<Holding>> {
        // Removing what is not there would still copy the nodes that a snapshot shares.
        self.holds.get(&id)?;
        let hold = self.holds.remove(&id)?;
        self.hold_index.remove(id, &hold.workload);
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

    /// Replaces what is held for `id`, and returns that. With `withholds`, no node gains room by it.
    pub(crate) fn replace(
        &mut self,
        id: AllocationId,
        new: Option<Arc<Holding>>,
        withholds: bool,
    ) -> Option<Arc<Holding>> {
        let held = self.holds.get(&id).into_iter().filter(|_| withholds).flat_map(|old| &old.held);
        let nodes = held.filter_map(|it| it.node).filter(|node| self.node_set.exists(*node));
        let before: BTreeMap<_, _> = nodes.map(|node| (node, self.free[node].clone())).collect();
        let old = self.release(id);
        new.into_iter().for_each(|new| self.hold(id, new));
        for (node, before) in before {
            self.withhold(node, &self.free[node].less(&before).at_least_zero());
        }
        old
    }

    /// For a copy that shows what would be.
    pub(crate) fn suppose_more(&mut self, node: usize, amount: &Resources) {
        self.free[node] += amount;
        if self.node_set[node].is_usable() {
            self.total_free += amount;
            self.utilisation = Utilisation::of(&self.total_free, &self.total_allocatable);
        }
    }

    /// Likewise. Their room stays taken, and their rules and claims no longer count.
    pub(crate) fn forget_holds_but(&mut self, kept: Option<AllocationId>) {
        let kept = kept.and_then(|id| Some((id, Arc::clone(self.holds.get(&id)?))));
        self.hold_index = HoldIndex::default();
        kept.iter().for_each(|(id, hold)| self.hold_index.insert(*id, &hold.workload));
        self.holds = kept.into_iter().collect();
    }

    pub(crate) fn withhold(&mut self, node: usize, amount: &Resources) {
        if amount.amounts().next().is_some() {
            self.free[node] -= amount;
            *self.withheld.entry(node).or_default() += amount;
        }
    }

    /// Goes back to withholding what it did earlier.
    pub(crate) fn restore_withheld(&mut self, earlier: Withheld) {
        if !self.withheld.ptr_eq(&earlier) {
            self.withheld.iter().for_each(|(node, amount)| self.free[*node] += amount);
            earlier.iter().for_each(|(node, amount)| self.free[*node] -= amount);
            self.withheld = earlier;
        }
    }
}
