//! Assigns replicas to nodes tentatively, each where kube-scheduler would put it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use berth_model::allocation::NodeAssignments;
use berth_model::demand::{Component, NodeRules, Obstacle};
use berth_model::{Resource, Resources};

use super::topology::{PodsByNode, Topology, Violation};
use crate::node_set::NodeSet;

/// A node that a replica fits on. The likeliest compares greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NodeScore {
    /// An autoscaler adds a node only for a pod that fits on none.
    exists: bool,
    /// The bits of a float that is not negative, which order as the float does.
    score: u64,
    node: Reverse<usize>,
}

/// Nodes, with one demand's replicas assigned to them.
pub(crate) struct Layout<'a> {
    node_set: &'a NodeSet,
    free: &'a [Resources],
    components: &'a [Component],
    /// Overrides `free` where something was assigned or given back.
    left: BTreeMap<usize, Resources>,
    /// By component: the pods that peer rules count.
    pods_by_node: Vec<PodsByNode>,
    /// By component: where its replicas are.
    pub(super) assignments: Vec<NodeAssignments>,
    /// The nodes still to come that have a replica.
    pub(super) opened: BTreeSet<usize>,
}

impl<'a> Layout<'a> {
    pub(crate) fn new(
        node_set: &'a NodeSet,
        free: &'a [Resources],
        components: &'a [Component],
    ) -> Self {
        Self {
            node_set,
            free,
            components,
            left: BTreeMap::new(),
            pods_by_node: vec![PodsByNode::new(); components.len()],
            assignments: vec![NodeAssignments::new(); components.len()],
            opened: BTreeSet::new(),
        }
    }

    fn free(&self, node: usize) -> &Resources {
        self.left.get(&node).unwrap_or(&self.free[node])
    }

    pub(super) fn free_mut(&mut self, node: usize) -> &mut Resources {
        self.left.entry(node).or_insert_with(|| self.free[node].clone())
    }

    /// The scheduler adds the mean of the free shares of cpu and memory to their balance,
    /// `1 - |difference| / 2`. That sum is 1 plus the smaller share, so this ranks by the latter.
    /// An autoscaler instead fills the nodes that it is adding anyway.
    fn node_score(&self, node: usize, requests: &Resources) -> Option<NodeScore> {
        let (free, size) = (self.free(node), &self.node_set[node].allocatable);
        if free.lacks(requests).is_some() {
            return None;
        }
        let share = |free: i64, taken: i64, size: i64| {
            free.saturating_sub(taken).max(0) as f64 / size.max(1) as f64
        };
        let exists = self.node_set.exists(node);
        let score = if exists {
            let cpu = share(free.cpu.0, requests.cpu.0, size.cpu.0);
            cpu.min(share(free.memory.0, requests.memory.0, size.memory.0)).to_bits()
        } else {
            (self.free[node].pods < size.pods || self.opened.contains(&node)).into()
        };
        Some(NodeScore { exists, score, node: Reverse(node) })
    }

    fn node_scores(
        &self,
        requests: &Resources,
        rules: &NodeRules,
    ) -> impl Iterator<Item = NodeScore> {
        let nodes = self.node_set.iter().enumerate();
        let allowed = nodes.filter(|(_, node)| rules.obstacle(node).is_none());
        allowed.filter_map(|(node, _)| self.node_score(node, requests))
    }

    fn peers(&self, component: usize) -> Topology<'a> {
        Topology::of(component, self.components, &self.pods_by_node, self.node_set)
    }

    /// The node that a pod from outside the demand would get.
    pub(crate) fn best_node(&self, requests: &Resources, rules: &NodeRules) -> Option<usize> {
        self.node_scores(requests, rules).max().map(|node_score| node_score.node.0)
    }

    /// The node that a component's next replica would get.
    pub(crate) fn next_node(&self, component: usize) -> Option<usize> {
        let (Component { requests, rules, .. }, peers) =
            (&self.components[component], self.peers(component));
        let allowed = self
            .node_scores(requests, rules)
            .filter(|node_score| peers.violation(node_score.node.0).is_none());
        allowed.max().map(|node_score| node_score.node.0)
    }

    /// On how many existing nodes a component's first replica would fit.
    pub(super) fn choices(&self, component: &Component) -> usize {
        self.node_scores(&component.requests, &component.rules)
            .filter(|node_score| node_score.exists)
            .count()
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
        self.record(component, node);
    }

    /// Assigns a replica to each of `nodes` that can take it, up to the component's number.
    pub(super) fn assign_to(&mut self, component: usize, nodes: impl Iterator<Item = usize>) {
        let components = self.components;
        let Component { requests, rules, replicas, .. } = &components[component];
        let (mut peers, mut assigned) = (self.peers(component), self.assigned(component));
        for node in nodes {
            let is_allowed =
                rules.obstacle(&self.node_set[node]).is_none() && peers.violation(node).is_none();
            if assigned < *replicas && is_allowed && self.node_score(node, requests).is_some() {
                self.put(component, node);
                peers.add(node);
                assigned += 1;
            }
        }
    }

    /// Assigns replicas until the component has `wanted`. The error is a sentence.
    pub(super) fn assign_up_to(&mut self, component: usize, wanted: u32) -> Result<(), String> {
        let components = self.components;
        let Component { requests, rules, .. } = &components[component];
        let mut replica = self.assigned(component);
        if replica >= wanted {
            return Ok(());
        }
        let mut node_scores: BinaryHeap<NodeScore> = self.node_scores(requests, rules).collect();
        let (mut peers, mut skewed) = (self.peers(component), Vec::new());
        while replica < wanted {
            let node_score = node_scores.pop().ok_or_else(|| self.explain(component, &peers))?;
            let node = node_score.node.0;
            match peers.violation(node) {
                Some(Violation::Avoidance) => {}
                Some(Violation::Spread) => skewed.push(node_score),
                None => {
                    self.put(component, node);
                    node_scores.extend(self.node_score(node, requests));
                    if peers.add(node) {
                        node_scores.extend(skewed.drain(..));
                    }
                    replica += 1;
                }
            }
        }
        Ok(())
    }

    /// Assigns a daemon to each existing node that it selects, and that has none of its replicas yet.
    pub(super) fn assign_daemon(&mut self, component: usize) -> Result<(), String> {
        let (components, node_set) = (self.components, self.node_set);
        let Component { name, requests, rules, .. } = &components[component];
        for (index, node) in node_set.observation.nodes.iter().enumerate() {
            if rules.obstacle(node).is_some()
                || self.assignments[component].contains_key(&node.name)
            {
                continue;
            }
            if let Some(resource) = self.free(index).lacks(requests) {
                return Err(format!(
                    "{name} runs on every node, and {} is short of {resource} ({} needed, {} free)",
                    node.name,
                    resource.readable(requests.get(resource)),
                    resource.readable(self.free(index).get(resource).max(0)),
                ));
            }
            self.put(component, index);
        }
        Ok(())
    }

    /// Says what keeps a replica off each node, in the manner of the scheduler's own events.
    fn explain(&self, index: usize, peers: &Topology<'_>) -> String {
        let Component { name, requests, rules, replicas, .. } = &self.components[index];
        let mut obstacles = BTreeMap::<Obstacle<'_>, u32>::new();
        let mut violations = BTreeMap::<Violation, u32>::new();
        let mut shortages = Vec::<(Resource<'_>, u32, i64)>::new();
        for (place, node) in self.node_set.iter().enumerate() {
            let free = self.free(place);
            if let Some(obstacle) = rules.obstacle(node) {
                *obstacles.entry(obstacle).or_default() += 1;
            } else if let Some(resource) = free.lacks(requests) {
                let has = free.get(resource).max(0);
                match shortages.iter_mut().find(|(short, ..)| *short == resource) {
                    Some((_, count, most)) => (*count, *most) = (*count + 1, has.max(*most)),
                    None => shortages.push((resource, 1, has)),
                }
            } else if let Some(violation) = peers.violation(place) {
                *violations.entry(violation).or_default() += 1;
            }
        }

        let shortages = shortages.into_iter().map(|(resource, count, most)| match resource {
            Resource::Pods => format!("{count} with no pod slot"),
            _ => format!(
                "{count} short of {resource} ({} needed, at most {} free)",
                resource.readable(requests.get(resource)),
                resource.readable(most),
            ),
        });
        let violations = violations.into_iter().map(|(violation, count)| match violation {
            Violation::Avoidance => format!("{count} ruled out by its anti-affinity or host ports"),
            Violation::Spread => format!("{count} ruled out by its topology spread"),
        });
        // A cluster may give every node a taint of its own.
        let obstacles = obstacles.into_iter().take(6).map(|(obstacle, count)| match obstacle {
            Obstacle::NotReady => format!("{count} not ready"),
            Obstacle::Cordoned => format!("{count} cordoned"),
            Obstacle::Selector => format!("{count} outside its node selector"),
            Obstacle::Taint(key) => format!("{count} tainted with {key}"),
        });
        let mut causes =
            shortages.chain(violations).chain(obstacles).collect::<Vec<_>>().join(", ");
        if !self.node_set.to_come().is_empty() {
            causes += &format!(", counting {} still to come", self.node_set.to_come().len());
        }
        match (self.assigned(index) + 1, replicas) {
            (_, 1) => format!("no node fits {name}: {causes}"),
            (next, all) => format!("no node fits replica {next} of {all} of {name}: {causes}"),
        }
    }
}
