//! Assigns replicas to nodes tentatively, each where kube-scheduler would put it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use berth_model::Resources;
use berth_model::allocation::NodeAssignments;
use berth_model::demand::Component;

use super::claims::{Claims, Needs};
use super::company::{Company, PodsByNode};
use super::surroundings::NodeState;
use super::{NodeQueue, NodeScore, Surroundings, Topology, Unbound, Violation};
use crate::node_set::NodeSet;
use crate::work::{self, Work};

/// The steps of giving a replica its node.
const PUTTING: usize = 30;
/// Of a node's free share. Lesser plugins, such as for images that a node has, outweigh it.
pub(super) const SCORE_MARGIN: f64 = 0.1;

/// A replica that could not be assigned.
pub(super) struct Misfit {
    pub(super) component: usize,
    pub(super) sentence: String,
}

/// Nodes, with one demand's replicas assigned to them.
pub(crate) struct Layout<'a> {
    around: Surroundings<'a>,
    pub(super) node_set: &'a NodeSet,
    pub(super) work: &'a Work,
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
            work: around.neighbours.work,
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

    fn state(&self, index: usize) -> NodeState<'_> {
        let free = self.left.get(&index).unwrap_or(&self.around.free[index]);
        NodeState {
            index,
            free,
            is_opened: !self.node_set.exists(index) && self.opened.contains(&index),
        }
    }

    pub(super) fn free_mut(&mut self, node: usize) -> &mut Resources {
        self.left.entry(node).or_insert_with(|| self.around.free[node].clone())
    }

    /// Its pods preempt the placeholders of a lower priority.
    fn bound(&self, component: usize) -> i32 {
        self.preempts_below.get(component).copied().unwrap_or(0)
    }

    /// What a node has for one of a component's replicas.
    pub(super) fn room(&self, component: usize, node: usize) -> Cow<'_, Resources> {
        self.around.room_below(self.bound(component), self.state(node))
    }

    fn node_score(&self, component: usize, node: usize) -> Option<NodeScore> {
        self.around.score_of(
            self.bound(component),
            self.state(node),
            &self.components[component].requests,
        )
    }

    /// Pays for a look at every node on a component's behalf, and returns whether that may be taken.
    pub(super) fn may_survey(&self, component: usize) -> bool {
        let crowding =
            usize::from(!self.left.is_empty()) + usize::from(!self.around.placeholders.is_empty());
        let each = 1 + 2 * crowding + work::of_node_rules(&self.components[component].rules);
        self.work.spend(self.node_set.len() * each)
    }

    fn node_scores(&self, component: usize) -> impl Iterator<Item = NodeScore> {
        let (rules, node_set) = (&self.components[component].rules, self.node_set);
        let selects_all = rules.node_selector.is_empty() && rules.affinity.is_empty();
        let allowed = move |node: &usize| {
            (selects_all && node_set.summaries[*node].is_open_to_all)
                || rules.obstacle(&node_set[*node]).is_none()
        };
        let count = if self.may_survey(component) { node_set.len() } else { 0 };
        (0..count).filter(allowed).filter_map(move |node| self.node_score(component, node))
    }

    pub(super) fn company(&self, own: usize) -> Company<'_, 'a> {
        let Surroundings { neighbours, applicant, .. } = self.around;
        let (components, pods_by_node) = (self.components, &self.pods_by_node);
        Company { own, components, pods_by_node, neighbours, applicant }
    }

    pub(crate) fn peers(&self, component: usize) -> Topology {
        self.company(component).topology()
    }

    pub(crate) fn peers_without_spread(&self, component: usize) -> Topology {
        self.company(component).topology_without_spread()
    }

    fn lacks_claims(&self, component: usize, node: usize) -> Option<Violation> {
        let (claims, needs) = self.claims.as_ref()?;
        match self.work.spend(needs[component].steps()) {
            true => claims.violation(&needs[component], node),
            false => Some(Violation::NoVolume),
        }
    }

    pub(super) fn violation(
        &self,
        component: usize,
        peers: &Topology,
        node: usize,
    ) -> Option<Violation> {
        if !self.work.spend(peers.steps()) {
            return Some(Violation::Avoidance);
        }
        self.lacks_claims(component, node).or_else(|| peers.violation(node))
    }

    /// Whether the node can take a component's next replica.
    pub(super) fn admits(&self, component: usize, peers: &Topology, node: usize) -> bool {
        let rules = &self.components[component].rules;
        self.work.spend(2 + work::of_node_rules(rules))
            && rules.obstacle(&self.node_set[node]).is_none()
            && self.node_score(component, node).is_some()
            && self.violation(component, peers, node).is_none()
    }

    /// The existing nodes that the scheduler may well choose for a component's next replica.
    pub(super) fn likely_nodes(&self, component: usize) -> Vec<usize> {
        let peers = self.peers(component);
        let existing = self.node_scores(component).filter_map(|it| Some((it.node(), it.share()?)));
        let open: Vec<_> =
            existing.filter(|it| self.violation(component, &peers, it.0).is_none()).collect();
        let least = match &self.components[component].pod {
            Some(pod) if pod.has_preferences => 0.0,
            _ => open.iter().map(|it| it.1).fold(0.0, f64::max) - SCORE_MARGIN,
        };
        open.into_iter().filter(|it| it.1 >= least).map(|it| it.0).collect()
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
        self.work.spend(PUTTING);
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

    /// Assigns a replica in the room of each of its Pending pods. One that is counted where it
    /// cannot run, or in another's room, keeps what it takes, and its replica needs other room.
    pub(super) fn assign_unbound(&mut self, component: usize, pods: &[Unbound]) {
        if pods.is_empty() {
            return;
        }
        let Component { is_daemon, replicas, .. } = self.components[component];
        let mut peers =
            if is_daemon { self.peers_without_spread(component) } else { self.peers(component) };
        let mut assigned = self.assigned(component);
        for &Unbound { node, ref size, .. } in pods {
            let is_wanted = match is_daemon {
                true => {
                    self.node_set.exists(node)
                        && !self.assignments[component].contains_key(&self.node_set[node].name)
                }
                false => assigned < replicas,
            };
            *self.free_mut(node) += size;
            if is_wanted && self.admits(component, &peers, node) {
                self.put(component, node);
                peers.add(node);
                assigned += 1;
            } else {
                *self.free_mut(node) -= size;
            }
        }
    }

    /// Assigns replicas until the component has `wanted`.
    pub(super) fn assign_up_to(&mut self, component: usize, wanted: u32) -> Result<(), Misfit> {
        let mut replica = self.assigned(component);
        if replica >= wanted {
            return Ok(());
        }
        let (mut queue, mut peers) =
            (NodeQueue::new(self.node_scores(component)), self.peers(component));
        let steps = PUTTING + 2 * peers.steps();
        while replica < wanted {
            // Further replicas give no node the claims that it lacks.
            let is_valid = |score: NodeScore| {
                self.work.spend(steps)
                    && self.node_score(component, score.node()) == Some(score)
                    && self.lacks_claims(component, score.node()).is_none()
            };
            let node =
                queue.best(&mut peers, is_valid).ok_or_else(|| self.misfit(component, &peers))?;
            let before = self.node_score(component, node);
            self.put(component, node);
            queue.add(self.node_score(component, node).filter(|after| Some(*after) != before));
            peers.add(node);
            replica += 1;
        }
        Ok(())
    }

    /// Counts a daemon on each node still to come that it would run on. It is there before any other
    /// pod, but is no reason to add the node. A node that could not take it is of no use.
    pub(super) fn expect_daemon(&mut self, component: usize) {
        let (components, node_set) = (self.components, self.node_set);
        if !self.may_survey(component) {
            return;
        }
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
        let count = if self.may_survey(component) { usize::MAX } else { 0 };
        for (index, node) in node_set.observation.nodes.iter().enumerate().take(count) {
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
