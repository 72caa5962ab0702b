//! Gives each pod that waits for the scheduler the room that it will take.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use berth_model::demand::{Component, Demand, PodTemplate};
use berth_model::observation::{Pod, PodGroup};
use berth_model::{ComponentName, Resources};

use super::hold_progress::HoldProgress;
use super::ownership::OwnedPod;
use super::settle::Nodes;
use crate::schedule::{Applicant, Layout};

/// Judging one pod by its rules and claims may visit every node and group. Past this many visits
/// in all, a Pending pod is judged by its node rules alone, and so rather takes room than not.
const MAX_VISITS: usize = 2_000_000;

impl<'a> Nodes<'a> {
    /// The oldest go first. One that no node could take takes nothing, and so replaces nothing.
    pub(super) fn assign_pending(
        &mut self,
        mut pods: Vec<OwnedPod<'a>>,
        holds: &mut BTreeMap<usize, HoldProgress<'_>>,
    ) {
        pods.sort_by_key(|owned| owned.pod.create_time);
        let visits = self.free.len() + self.node_set.observation.pod_groups.len();
        let (mut unschedulable, mut budget) = (HashSet::new(), (MAX_VISITS / visits.max(1)).max(1));
        for owned @ OwnedPod { group, place, pod, owner } in pods {
            let is_stranger = self.is_stranger(&owned);
            if unschedulable.contains(&(place, is_stranger)) {
                continue;
            }
            let mut open = None;
            if budget > 0 && (group.traits.is_some() || !self.node_set.repelling.is_empty()) {
                (open, budget) = (Some(self.open_nodes(group)), budget - 1);
            }
            // The scheduler knows nothing of holds, so it takes their room if there is no other.
            let mut last_resort = self.best_node(&self.unrequested, &owned, open.as_deref());
            // An allocation's pod keeps its room while it waits for a claim or a neighbour.
            if last_resort.is_none() && !is_stranger && open.take().is_some() {
                last_resort = self.best_node(&self.unrequested, &owned, None);
            }
            let Some(last_resort) = last_resort else {
                unschedulable.insert((place, is_stranger));
                continue;
            };

            let progress = owner.and_then(|owner| holds.get_mut(&owner));
            let own = progress.and_then(|progress| self.replace_with_unbound(progress, group, pod));
            let fits = |node: &usize| {
                group.rules.obstacle(&self.node_set[*node]).is_none()
                    && self.free[*node].covers(&group.requests)
                    && open.as_ref().is_none_or(|open| open[*node])
            };
            let node =
                own.filter(fits).or_else(|| self.best_node(&self.free, &owned, open.as_deref()));
            let node = node.unwrap_or(last_resort);
            self.add_pod(&owned, node);
            self.expected.push((place, node));
            self.neighbours.expect(group, node, self.holder_of(&owned));
            self.claims.iter_mut().for_each(|claims| claims.add_pod(group, node));
        }
    }

    fn applicant(&self) -> Applicant<'a> {
        Applicant::nobody(&self.node_set.observation.objects)
    }

    /// Whether each node suits a pod's claims and the rules among pods.
    fn open_nodes(&self, group: &'a PodGroup) -> Vec<bool> {
        let claims = self.claims.as_ref().map(|claims| (claims, claims.needs_of_pod(group)));
        let template = PodTemplate {
            namespace: Some(group.namespace.to_string()),
            labels: group.labels.clone(),
            rules: group.pod_rules().clone(),
            ..PodTemplate::default()
        };
        let mut demand = Demand::new(vec![Component {
            rules: group.rules.clone(),
            pod: Some(Arc::new(template)),
            ..Component::new(ComponentName::trusted("pod"), 1, group.requests.clone())
        }])
        .unwrap_or_default();
        demand.resolve_peers(None, &self.applicant().lookup);
        let peers =
            Layout::new(self.around(&self.free, self.applicant()), demand.components()).peers(0);
        let has_claims = |node| match &claims {
            Some((claims, Some(needs))) => claims.violation(needs, node).is_none(),
            Some((_, None)) => false,
            None => true,
        };
        (0..self.free.len())
            .map(|node| peers.violation(node).is_none() && has_claims(node))
            .collect()
    }

    fn best_node(
        &self,
        free: &[Resources],
        owned: &OwnedPod<'_>,
        open: Option<&[bool]>,
    ) -> Option<usize> {
        let PodGroup { requests, rules, traits, .. } = owned.group;
        // The scheduler has tried the nodes that exist.
        let is_stuck = traits.as_ref().is_some_and(|it| it.is_stuck) && self.is_stranger(owned);
        let is_open =
            |node| open.is_none_or(|open| open[node]) && !(is_stuck && self.node_set.exists(node));
        let priority = traits.as_ref().and_then(|it| it.low_priority).unwrap_or(0);
        Layout::new(self.around(free, self.applicant()), &[])
            .best_node(requests, rules, priority, is_open)
    }

    /// Frees the replica that a pod of `group` replaces, and returns the node that it was held on.
    fn replace_with_unbound(
        &mut self,
        progress: &mut HoldProgress<'_>,
        group: &PodGroup,
        pod: Pod,
    ) -> Option<usize> {
        self.release(progress);
        let name = progress.replace_with_unbound(group, pod, self.node_set);
        self.hold(progress);
        self.node_set.find(&name?)
    }
}
