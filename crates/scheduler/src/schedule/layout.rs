//! Assigns replicas to nodes tentatively, each where kube-scheduler would put it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use berth_model::Resources;
use berth_model::allocation::NodeAssignments;
use berth_model::demand::{Component, NodeRules};

use super::claims::{Claims, Needs};
use super::topology::{Company, PodsByNode, Topology};
use super::{Applicant, Neighbours, Violation};
use crate::capacity::Placeholders;
use crate::node_set::NodeSet;

/// How soon a node comes to a pod. The scheduler preempts, and an autoscaler adds a node, only for
/// a pod that fits nowhere without.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    ToCome,
    AfterPreemption,
    Free,
}

/// A node that a replica fits on. The likeliest compares greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NodeScore {
    tier: Tier,
    /// The bits of a float that is not negative, which order as the float does.
    score: u64,
    node: Reverse<usize>,
}

/// What is on a cluster's nodes besides one applicant's replicas.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    /// With the room of placeholders.
    pub(crate) free: &'a [Resources],
    pub(crate) placeholders: &'a Placeholders,
    pub(crate) neighbours: &'a Neighbours<'a>,
    pub(crate) applicant: Applicant<'a>,
}

/// A replica that could not be assigned.
pub(super) struct Misfit {
    pub(super) component: usize,
    pub(super) sentence: String,
}

/// Nodes, with one demand's replicas assigned to them.
pub(crate) struct Layout<'a> {
    around: Surroundings<'a>,
    pub(super) node_set: &'a NodeSet,
    pub(super) components: &'a [Component],
    /// With each component's needs, if any has volumes or devices.
    claims: Option<(Claims<'a>, Vec<Needs<'a>>)>,
    /// By component, where there are placeholders.
    preempts_below: Vec<i32>,
    /// Overrides the free room where something was assigned or given back.
    left: BTreeMap<usize, Resources>,
    /// By component: the pods that peer rules count.
    pods_by_node: Vec<PodsByNode>,
    /// By component: where its replicas are.
    pub(super) assignments: Vec<NodeAssignments>,
    /// The nodes still to come that have a replica.
    pub(super) opened: BTreeSet<usize>,
}

impl<'a> Layout<'a> {
    pub(crate) fn new(around: Surroundings<'a>, components: &'a [Component]) -> Self {
        let may_preempt = components.iter().filter(|_| !around.placeholders.is_empty());
        Self {
            around,
            node_set: around.neighbours.node_set,
            components,
            claims: None,
            preempts_below: may_preempt.map(|it| around.applicant.preempts_below(it)).collect(),
            left: BTreeMap::new(),
            pods_by_node: vec![PodsByNode::new(); components.len()],
            assignments: vec![NodeAssignments::new(); components.len()],
            opened: BTreeSet::new(),
        }
    }

    pub(super) fn with_claims(self, claims: Option<(Claims<'a>, Vec<Needs<'a>>)>) -> Self {
        Self { claims, ..self }
    }

    fn free(&self, node: usize) -> &Resources {
        self.left.get(&node).unwrap_or(&self.around.free[node])
    }

    pub(super) fn free_mut(&mut self, node: usize) -> &mut Resources {
        self.left.entry(node).or_insert_with(|| self.around.free[node].clone())
    }

    /// What a node has for a pod that preempts the placeholders of a priority below `bound`.
    fn room_below(&self, bound: i32, node: usize) -> Cow<'_, Resources> {
        let mut room = Cow::Borrowed(self.free(node));
        let placeholders = self.around.placeholders.get(&node).into_iter().flatten();
        for (_, size) in placeholders.filter(|(priority, _)| *priority >= bound) {
            *room.to_mut() -= size;
        }
        room
    }

    fn bound(&self, component: usize) -> i32 {
        self.preempts_below.get(component).copied().unwrap_or(0)
    }

    /// What a node has for one of a component's replicas.
    pub(super) fn room(&self, component: usize, node: usize) -> Cow<'_, Resources> {
        self.room_below(self.bound(component), node)
    }

    /// The scheduler adds the mean of the free shares of cpu and memory to their balance,
    /// `1 - |difference| / 2`. That sum is 1 plus the smaller share, so this ranks by the latter.
    /// An autoscaler instead fills the nodes that it is adding anyway.
    fn score_below(&self, bound: i32, node: usize, requests: &Resources) -> Option<NodeScore> {
        let (mut free, size) = (self.room_below(i32::MIN, node), &self.node_set[node].allocatable);
        let mut tier = if self.node_set.exists(node) { Tier::Free } else { Tier::ToCome };
        if !free.covers(requests) {
            (free, tier) = (self.room_below(bound, node), Tier::AfterPreemption);
            if !free.covers(requests) {
                return None;
            }
        }
        let share = |free: i64, taken: i64, size: i64| {
            free.saturating_sub(taken).max(0) as f64 / size.max(1) as f64
        };
        let score = if tier == Tier::ToCome {
            (self.around.free[node].pods < size.pods || self.opened.contains(&node)).into()
        } else {
            let cpu = share(free.cpu.0, requests.cpu.0, size.cpu.0);
            cpu.min(share(free.memory.0, requests.memory.0, size.memory.0)).to_bits()
        };
        Some(NodeScore { tier, score, node: Reverse(node) })
    }

    fn node_score(&self, component: usize, node: usize) -> Option<NodeScore> {
        self.score_below(self.bound(component), node, &self.components[component].requests)
    }

    fn allowed(&self, rules: &NodeRules) -> impl Iterator<Item = usize> {
        let nodes = self.node_set.iter().enumerate();
        nodes.filter(|(_, node)| rules.obstacle(node).is_none()).map(|(index, _)| index)
    }

    fn node_scores(&self, component: usize) -> impl Iterator<Item = NodeScore> {
        let allowed = self.allowed(&self.components[component].rules);
        allowed.filter_map(move |node| self.node_score(component, node))
    }

    pub(super) fn company(&self, own: usize) -> Company<'_, 'a> {
        let Surroundings { neighbours, applicant, .. } = self.around;
        let (components, pods_by_node) = (self.components, &self.pods_by_node);
        Company { own, components, pods_by_node, neighbours, applicant }
    }

    pub(crate) fn peers(&self, component: usize) -> Topology<'a> {
        Topology::of(self.company(component))
    }

    pub(crate) fn peers_without_spread(&self, component: usize) -> Topology<'a> {
        Topology::without_spread(self.company(component))
    }

    pub(super) fn violation(
        &self,
        component: usize,
        peers: &Topology<'_>,
        node: usize,
    ) -> Option<Violation> {
        let of_claims = || {
            let (claims, needs) = self.claims.as_ref()?;
            claims.violation(&needs[component], node)
        };
        of_claims().or_else(|| peers.violation(node))
    }

    /// Whether the node can take a component's next replica.
    pub(super) fn admits(&self, component: usize, peers: &Topology<'_>, node: usize) -> bool {
        self.components[component].rules.obstacle(&self.node_set[node]).is_none()
            && self.node_score(component, node).is_some()
            && self.violation(component, peers, node).is_none()
    }

    /// The existing nodes that the scheduler may well choose for a component's next replica.
    pub(super) fn likely_nodes(&self, component: usize) -> Vec<usize> {
        /// Of a node's free share. Lesser plugins, such as for images that a node has, outweigh it.
        const MARGIN: f64 = 0.1;
        let peers = self.peers(component);
        let open = self.node_scores(component).filter(|it| {
            it.tier != Tier::ToCome && self.violation(component, &peers, it.node.0).is_none()
        });
        let open: Vec<_> = open.map(|it| (it.node.0, f64::from_bits(it.score))).collect();
        let least = match &self.components[component].pod {
            Some(pod) if pod.has_preferences => 0.0,
            _ => open.iter().map(|it| it.1).fold(0.0, f64::max) - MARGIN,
        };
        open.into_iter().filter(|it| it.1 >= least).map(|it| it.0).collect()
    }

    /// The node that a pod from outside the demand would get, among those that `is_open` passes.
    pub(crate) fn best_node(
        &self,
        requests: &Resources,
        rules: &NodeRules,
        priority: i32,
        is_open: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let scores =
            self.allowed(rules).filter_map(|node| self.score_below(priority, node, requests));
        scores.filter(|it| is_open(it.node.0)).max().map(|it| it.node.0)
    }

    /// The node that a component's next replica would get, among those that `is_open` passes.
    pub(crate) fn next_node(
        &self,
        component: usize,
        is_open: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let (Component { requests, rules, .. }, peers) =
            (&self.components[component], self.peers(component));
        let is_open = |node| peers.violation(node).is_none() && is_open(node);
        self.best_node(requests, rules, self.bound(component), is_open)
    }

    pub(super) fn assigned(&self, component: usize) -> u32 {
        self.assignments[component].values().sum()
    }

    /// Counts pods for the peer rules, and takes no room for them.
    pub(crate) fn note(&mut self, component: usize, node: usize, pods: u32) {
        if pods > 0 {
            *self.pods_by_node[component].entry(node).or_default() += pods;
        }
    }

    /// Takes back one pod of [`Self::note`].
    pub(super) fn forget(&mut self, component: usize, node: usize) {
        if let Some(count) = self.pods_by_node[component].get_mut(&node) {
            *count = count.saturating_sub(1);
        }
    }

    /// Records a replica whose room is taken already.
    pub(super) fn record(&mut self, component: usize, node: usize) {
        self.note(component, node, 1);
        *self.assignments[component].entry(self.node_set[node].name.clone()).or_default() += 1;
        if !self.node_set.exists(node) {
            self.opened.insert(node);
        }
    }

    fn put(&mut self, component: usize, node: usize) {
        let components = self.components;
        *self.free_mut(node) -= &components[component].requests;
        if let Some((claims, needs)) = &mut self.claims {
            claims.take(&mut needs[component], node);
        }
        self.record(component, node);
    }

    /// Assigns a replica to each of `nodes` that can take it, up to the component's number.
    pub(super) fn assign_to(&mut self, component: usize, nodes: impl Iterator<Item = usize>) {
        let (mut peers, mut assigned) = (self.peers(component), self.assigned(component));
        for node in nodes {
            if assigned < self.components[component].replicas
                && self.admits(component, &peers, node)
            {
                self.put(component, node);
                peers.add(node);
                assigned += 1;
            }
        }
    }

    /// Assigns replicas until the component has `wanted`.
    pub(super) fn assign_up_to(&mut self, component: usize, wanted: u32) -> Result<(), Misfit> {
        let mut replica = self.assigned(component);
        if replica >= wanted {
            return Ok(());
        }
        let mut node_scores: BinaryHeap<NodeScore> = self.node_scores(component).collect();
        let (mut peers, mut skewed) = (self.peers(component), Vec::new());
        while replica < wanted {
            let node_score = node_scores.pop().ok_or_else(|| self.misfit(component, &peers))?;
            let node = node_score.node.0;
            match self.violation(component, &peers, node) {
                Some(Violation::Spread) => skewed.push(node_score),
                // Further replicas lift no other.
                Some(_) => {}
                None => {
                    self.put(component, node);
                    node_scores.extend(self.node_score(component, node));
                    if peers.add(node) {
                        node_scores.extend(skewed.drain(..));
                    }
                    replica += 1;
                }
            }
        }
        Ok(())
    }

    /// Counts a daemon on each node still to come that it would run on. It is there before any other
    /// pod, but is no reason to add the node. A node that could not take it is of no use.
    pub(super) fn expect_daemon(&mut self, component: usize) {
        let (components, node_set) = (self.components, self.node_set);
        let Component { requests, rules, .. } = &components[component];
        let peers = self.peers_without_spread(component);
        for node in node_set.to_come().filter(|node| rules.obstacle(&node_set[*node]).is_none()) {
            if !self.admits(component, &peers, node) {
                self.free_mut(node).pods = 0;
            }
            *self.free_mut(node) -= requests;
            self.note(component, node, 1);
        }
    }

    /// Assigns a daemon to each existing node that it selects, and that has none of its replicas yet.
    /// Each of its pods can go to only one node, so it has no spread to keep.
    pub(super) fn assign_daemon(&mut self, component: usize) -> Result<(), Misfit> {
        let (components, node_set) = (self.components, self.node_set);
        let mut peers = self.peers_without_spread(component);
        for (index, node) in node_set.observation.nodes.iter().enumerate() {
            if components[component].rules.obstacle(node).is_none()
                && !self.assignments[component].contains_key(&node.name)
            {
                if !self.admits(component, &peers, index) {
                    return Err(self.daemon_misfit(component, &peers, index));
                }
                self.put(component, index);
                peers.add(index);
            }
        }
        Ok(())
    }
}
