//! Moves each waiting replica that can no longer have its node. Otherwise the node that it will
//! really take would look free.

use std::collections::BTreeMap;

use berth_model::demand::Component;
use berth_model::observation::Node;
use berth_model::{NodeName, Resources};

use super::hold_progress::HoldProgress;
use super::search::{Among, Choice, Search, Searches};
use super::settle::Nodes;
use crate::schedule::{Applicant, Layout, Needs, Remarks, Topology, has_claims};

/// One component of a hold, while its replicas move.
struct Moving<'s, 'a> {
    progress: &'s mut HoldProgress<'a>,
    index: usize,
    needs: Option<Needs<'a>>,
    searches: &'s mut Searches<'a>,
    /// Where rules among pods or claims narrow its choice, once a replica has looked for a node.
    own: Option<(Search, Topology)>,
    has_moved: bool,
}

impl<'a> Moving<'_, 'a> {
    fn component(&self) -> &'a Component {
        &self.progress.components()[self.index]
    }
}

impl<'a> Nodes<'a> {
    /// Returns whether every replica has an existing node.
    pub(super) fn relocate(&mut self, holds: &mut BTreeMap<usize, HoldProgress<'a>>) -> bool {
        holds.values().for_each(|progress| self.tell_neighbours(progress));
        // A node that has just arrived is for what was held in its place, before any other.
        let (node_set, searches) = (self.node_set, &mut Searches::default());
        for progress in holds.values_mut().filter(|_| !node_set.templates.is_empty()) {
            self.move_each(progress, searches, |nodes, moving| {
                nodes.follow_room(moving, |name| node_set.find(name).is_none());
            });
        }
        // The newest hold is moved first.
        let mut are_all_assigned = true;
        for progress in holds.values_mut().rev() {
            self.move_each(progress, searches, |nodes, moving| {
                are_all_assigned &= nodes.follow_room(moving, |_| true);
                are_all_assigned &= nodes.follow_rules(moving);
            });
        }
        are_all_assigned
    }

    fn move_each(
        &mut self,
        progress: &mut HoldProgress<'a>,
        searches: &mut Searches<'a>,
        mut follow: impl FnMut(&mut Self, &mut Moving<'_, 'a>),
    ) {
        let mut has_moved = false;
        for index in 0..progress.components().len() {
            let needs = self.needs(progress, index);
            let mut moving = Moving { progress, index, needs, searches, own: None, has_moved };
            follow(self, &mut moving);
            has_moved = moving.has_moved;
        }
        if has_moved {
            self.tell_neighbours(progress);
        }
    }

    fn tell_neighbours(&mut self, progress: &HoldProgress<'a>) {
        let allocation = progress.allocation;
        if self.neighbours.care_for(&allocation.workload) {
            let held = progress.needed(self.node_set);
            self.neighbours.set_hold(allocation.id, &allocation.workload, &held);
        }
    }

    fn applicant_of(&self, progress: &HoldProgress<'a>) -> Applicant<'a> {
        let allocation = progress.allocation;
        Applicant::new(
            Some(allocation.id),
            &allocation.workload,
            &self.node_set.observation.objects,
        )
    }

    /// What a component's waiting replicas claim, if anything.
    fn needs(&self, progress: &HoldProgress<'a>, index: usize) -> Option<Needs<'a>> {
        let component = Some(&progress.components()[index]).filter(|it| has_claims(it))?;
        let count = progress.waiting[index].values().sum::<u32>() as usize;
        let claims = self.claims.as_ref()?;
        claims.needs(self.applicant_of(progress), component, count, &mut Remarks::default()).ok()
    }

    fn shift(&mut self, moving: &mut Moving<'_, 'a>, from: &NodeName, to: usize) {
        let (index, name) = (moving.index, &self.node_set[to].name);
        if name == from {
            return;
        }
        self.change_hold(moving.progress, [from, name], |progress| {
            progress.relocate(index, from, Some(name))
        });
        if let Some((_, peers)) = &mut moving.own {
            self.node_set.find(from).into_iter().for_each(|node| peers.remove(node));
            peers.add(to);
        }
        moving.has_moved = true;
    }

    /// Moves the replicas whose node has gone, closed or been filled by pods, or is still to come
    /// while an existing one has room. Returns whether all on the nodes that it `visits` have an
    /// existing node.
    fn follow_room(
        &mut self,
        moving: &mut Moving<'_, 'a>,
        visits: impl Fn(&NodeName) -> bool,
    ) -> bool {
        let (component, index, mut are_all_assigned) = (moving.component(), moving.index, true);
        let is_unassigned = |name: &&NodeName| {
            self.kept_node(name, component).is_none_or(|it| !self.node_set.exists(it))
        };
        let visited = moving.progress.waiting[index]
            .keys()
            .filter(|name| !component.is_daemon && visits(name));
        for from in visited.filter(is_unassigned).cloned().collect::<Vec<_>>() {
            while moving.progress.waiting[index].contains_key(&from) {
                let among = match self.kept_node(&from, component) {
                    Some(node) if self.node_set.exists(node) => break,
                    Some(_) => Among::Existing,
                    None => Among::All,
                };
                let to = self.next_node(moving, &from, among);
                are_all_assigned &= to.is_some_and(|to| self.node_set.exists(to));
                let Some(to) = to else { break };
                self.shift(moving, &from, to);
            }
        }
        are_all_assigned
    }

    fn has_rules(&self, moving: &Moving<'_, 'a>) -> bool {
        let (component, applicant) = (moving.component(), self.applicant_of(moving.progress));
        moving.needs.is_some()
            || !component.pod_rules().is_empty()
            || self.neighbours.repel(applicant.identity(component), applicant.lookup)
    }

    /// Moves the replicas whose host port, device or volume another pod has taken, or that a rule
    /// among pods now keeps off their node, and gives each what it claims. Returns whether all can stay or move.
    fn follow_rules(&mut self, moving: &mut Moving<'_, 'a>) -> bool {
        let (progress, index) = (&*moving.progress, moving.index);
        if progress.waiting[index].is_empty() || !self.has_rules(moving) {
            return true;
        }
        let peers = self.layout(progress, Some(index)).peers_without_spread(index);
        let judge = |(name, count): (&NodeName, &u32)| {
            let node = self.node_set.find(name)?;
            Some(std::iter::repeat_n((node, peers.violation(node).is_none()), *count as usize))
        };
        let mut replicas: Vec<_> =
            progress.waiting[index].iter().filter_map(judge).flatten().collect();
        // In a rollout, what they claim may be with the pods that make way for them.
        replicas.retain(|(node, is_allowed)| {
            !(*is_allowed && (self.take(&mut moving.needs, *node) || !progress.is_first()))
        });
        let (mut are_all_assigned, is_daemon) = (true, moving.component().is_daemon);
        for (node, _) in replicas.into_iter().filter(|_| !is_daemon) {
            let from = &self.node_set[node].name;
            let to = self.next_node(moving, from, Among::All);
            are_all_assigned &= to.is_some_and(|to| self.node_set.exists(to));
            let Some(to) = to else { break };
            self.shift(moving, from, to);
            self.take(&mut moving.needs, to);
        }
        are_all_assigned
    }

    fn take(&mut self, needs: &mut Option<Needs<'a>>, node: usize) -> bool {
        self.claims
            .as_mut()
            .zip(needs.as_mut())
            .is_none_or(|(claims, needs)| claims.take(needs, node))
    }

    /// With the hold's replicas counted, but for those of one component.
    fn layout(&self, progress: &HoldProgress<'a>, left_out: Option<usize>) -> Layout<'_> {
        let components = progress.components();
        let mut layout =
            Layout::new(self.around(&self.free, self.applicant_of(progress)), components);
        if components.iter().any(|it| !it.peers.is_empty() || !it.pod_rules().is_empty()) {
            let all = progress.hold.assignments.iter().enumerate();
            for (index, assignments) in all.filter(|(index, _)| Some(*index) != left_out) {
                for (name, count) in assignments {
                    self.node_set
                        .find(name)
                        .into_iter()
                        .for_each(|node| layout.note(index, node, *count));
                }
            }
        }
        layout
    }

    /// Where a replica that leaves `from` would go.
    fn next_node(
        &self,
        moving: &mut Moving<'_, 'a>,
        from: &NodeName,
        among: Among,
    ) -> Option<usize> {
        let (component, progress) = (moving.component(), &*moving.progress);
        let (size, priority) =
            (&component.requests, self.applicant_of(progress).preempts_below(component));
        let choice = Choice { rules: &component.rules, priority, among, ignores_holds: false };
        let anywhere = Choice { among: Among::All, ..choice };
        if moving.own.is_none() {
            let by_room = self.best_node(moving.searches, choice, size)?;
            if !self.has_rules(moving) && progress.components().iter().all(|it| it.peers.is_empty())
            {
                return Some(by_room);
            }
            let peers = self.layout(progress, None).peers(moving.index);
            moving.own = Some((self.begin_search(anywhere, size), peers));
        }

        let ((search, peers), from) = (moving.own.as_mut()?, self.node_set.find(from));
        let claims = self.claims.as_ref().zip(moving.needs.as_ref());
        let has_claims =
            |node| claims.is_none_or(|(claims, needs)| claims.violation(needs, node).is_none());
        from.into_iter().for_each(|node| peers.remove(node));
        let found = self.go_on(search, (anywhere, size), peers, has_claims);
        from.into_iter().for_each(|node| peers.add(node));
        found.filter(|node| among == Among::All || self.node_set.exists(*node))
    }

    /// The node of this name, unless it has gone, closed or been filled.
    fn kept_node(&self, name: &NodeName, component: &Component) -> Option<usize> {
        self.node_set
            .find(name)
            .filter(|node| is_open(&self.node_set[*node], &self.free[*node], component))
    }
}

/// Whether a replica can stay on a node whose `free` room counts it.
pub(super) fn is_open(node: &Node, free: &Resources, component: &Component) -> bool {
    component.rules.obstacle(node).is_none()
        && component.requests.amounts().all(|(resource, _)| free.get(resource) >= 0)
}
