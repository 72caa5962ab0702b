//! Moves each waiting replica that can no longer have its node. Otherwise the node that it will
//! really take would look free.

use std::collections::BTreeMap;

use berth_model::NodeName;
use berth_model::demand::Component;

use super::hold_progress::HoldProgress;
use super::settle::Nodes;
use crate::schedule::{Applicant, Layout, Needs, Remarks, has_claims};

impl<'a> Nodes<'a> {
    /// Returns whether every replica has an existing node.
    pub(super) fn relocate(&mut self, holds: &mut BTreeMap<usize, HoldProgress<'a>>) -> bool {
        holds.values().for_each(|progress| self.tell_neighbours(progress));
        // A node that has just arrived is for what was held in its place, before any other.
        let node_set = self.node_set;
        for progress in holds.values_mut().filter(|_| !node_set.templates.is_empty()) {
            for index in 0..progress.components().len() {
                let needs = self.needs(progress, index);
                self.follow_room(progress, index, needs.as_ref(), |name| {
                    node_set.find(name).is_none()
                });
            }
        }
        // The newest hold is moved first.
        let mut are_all_assigned = true;
        for progress in holds.values_mut().rev() {
            for index in 0..progress.components().len() {
                let needs = self.needs(progress, index);
                are_all_assigned &= self.follow_room(progress, index, needs.as_ref(), |_| true);
                are_all_assigned &= self.follow_rules(progress, index, needs);
            }
        }
        are_all_assigned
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

    fn shift(&mut self, progress: &mut HoldProgress<'a>, index: usize, from: &NodeName, to: usize) {
        self.release(progress);
        progress.relocate(index, from, Some(&self.node_set[to].name));
        self.hold(progress);
        self.tell_neighbours(progress);
    }

    /// Moves the replicas whose node has gone, closed or been filled by pods, or is still to come
    /// while an existing one has room. Returns whether all on the nodes that it `visits` have an
    /// existing node.
    fn follow_room(
        &mut self,
        progress: &mut HoldProgress<'a>,
        index: usize,
        needs: Option<&Needs<'a>>,
        visits: impl Fn(&NodeName) -> bool,
    ) -> bool {
        let (component, mut are_all_assigned) = (&progress.components()[index], true);
        let is_unassigned = |name: &&NodeName| {
            self.node_set.observation.node_index(name).is_none() || self.is_lost(name, component)
        };
        let visited =
            progress.waiting[index].keys().filter(|name| !component.is_daemon && visits(name));
        for from in visited.filter(is_unassigned).cloned().collect::<Vec<_>>() {
            while progress.waiting[index].contains_key(&from) {
                let is_lost = self.is_lost(&from, component);
                if !is_lost && self.node_set.observation.node_index(&from).is_some() {
                    break;
                }
                let to = self.next_node(progress, index, &from, needs);
                are_all_assigned &= to.is_some_and(|to| self.node_set.exists(to));
                let Some(to) = to.filter(|to| is_lost || self.node_set.exists(*to)) else { break };
                self.shift(progress, index, &from, to);
            }
        }
        are_all_assigned
    }

    /// Moves the replicas whose host port, device or volume another pod has taken, or that a rule
    /// among pods now keeps off their node, and gives each what it claims. Returns whether all can stay or move.
    fn follow_rules(
        &mut self,
        progress: &mut HoldProgress<'a>,
        index: usize,
        mut needs: Option<Needs<'a>>,
    ) -> bool {
        let (component, applicant) = (&progress.components()[index], self.applicant_of(progress));
        let has_rules = !component.pod_rules().is_empty()
            || self.neighbours.repel(applicant.identity(component), applicant.lookup);
        if progress.waiting[index].is_empty() || (!has_rules && needs.is_none()) {
            return true;
        }
        let peers = self
            .layout(progress, |other, _, count| if other == index { 0 } else { count })
            .peers_without_spread(index);
        let judge = |(name, count): (&NodeName, &u32)| {
            let node = self.node_set.find(name)?;
            Some(std::iter::repeat_n((node, peers.violation(node).is_none()), *count as usize))
        };
        let mut replicas: Vec<_> =
            progress.waiting[index].iter().filter_map(judge).flatten().collect();
        // In a rollout, what they claim may be with the pods that make way for them.
        replicas.retain(|(node, is_allowed)| {
            !(*is_allowed && (self.take(&mut needs, *node) || !progress.is_first()))
        });
        let mut are_all_assigned = true;
        for (node, _) in replicas.into_iter().filter(|_| !component.is_daemon) {
            let from = &self.node_set[node].name;
            let to = self.next_node(progress, index, from, needs.as_ref());
            are_all_assigned &= to.is_some_and(|to| self.node_set.exists(to));
            let Some(to) = to else { break };
            self.shift(progress, index, from, to);
            self.take(&mut needs, to);
        }
        are_all_assigned
    }

    fn take(&mut self, needs: &mut Option<Needs<'a>>, node: usize) -> bool {
        self.claims
            .as_mut()
            .zip(needs.as_mut())
            .is_none_or(|(claims, needs)| claims.take(needs, node))
    }

    /// With the hold's replicas counted, as many on each node as `counted` says of a component's.
    fn layout(
        &self,
        progress: &HoldProgress<'a>,
        counted: impl Fn(usize, &NodeName, u32) -> u32,
    ) -> Layout<'_> {
        let components = progress.components();
        let mut layout =
            Layout::new(self.around(&self.free, self.applicant_of(progress)), components);
        if components.iter().any(|it| !it.peers.is_empty() || !it.pod_rules().is_empty()) {
            for (index, assignments) in progress.hold.assignments.iter().enumerate() {
                for (name, count) in assignments {
                    if let Some(node) = self.node_set.find(name) {
                        layout.note(index, node, counted(index, name, *count));
                    }
                }
            }
        }
        layout
    }

    /// Where a replica that leaves `from` would go.
    fn next_node(
        &self,
        progress: &HoldProgress<'a>,
        component: usize,
        from: &NodeName,
        needs: Option<&Needs<'a>>,
    ) -> Option<usize> {
        let staying =
            |index, name: &NodeName, count| count - u32::from(index == component && name == from);
        let claims = self.claims.as_ref().zip(needs);
        let has_claims =
            |node| claims.is_none_or(|(claims, needs)| claims.violation(needs, node).is_none());
        self.layout(progress, staying).next_node(component, has_claims)
    }

    fn is_lost(&self, name: &NodeName, component: &Component) -> bool {
        self.node_set.find(name).is_none_or(|node| {
            component.rules.obstacle(&self.node_set[node]).is_some()
                || component
                    .requests
                    .amounts()
                    .any(|(resource, _)| self.free[node].get(resource) < 0)
        })
    }
}
