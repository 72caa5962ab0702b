//! Gives each pod that waits for the scheduler the room that it will take.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use berth_model::ComponentName;
use berth_model::demand::{Component, Demand, PodTemplate};
use berth_model::observation::{Pod, PodGroup};

use super::hold_progress::HoldProgress;
use super::ownership::OwnedPod;
use super::search::{Among, Choice, Searches};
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
        let mut searches = Searches::default();
        for owned @ OwnedPod { group, place, pod, owner } in pods {
            let (is_stranger, size, choice) =
                (self.is_stranger(&owned), &group.requests, self.choice(&owned));
            if unschedulable.contains(&(place, is_stranger)) {
                continue;
            }
            // The scheduler knows nothing of holds, so it takes their room if there is no other.
            let anywhere = Choice { ignores_holds: true, ..choice };
            let Some(mut last_resort) = self.best_node(&mut searches, anywhere, size) else {
                continue;
            };
            let mut open = None;
            if budget > 0
                && (group.traits.is_some()
                    || self.neighbours.repel(group.identity(), self.applicant().lookup))
            {
                let nodes = self.open_nodes(group);
                budget -= 1;
                match self.best_of(anywhere, size, &nodes) {
                    Some(node) => (open, last_resort) = (Some(nodes), node),
                    // An allocation's pod keeps its room while it waits for a claim or a neighbour.
                    None if !is_stranger => {}
                    None => {
                        unschedulable.insert((place, is_stranger));
                        continue;
                    }
                }
            }

            let progress = owner.and_then(|owner| holds.get_mut(&owner));
            let own = progress.and_then(|progress| self.replace_with_unbound(progress, group, pod));
            let fits = |node: &usize| {
                group.rules.obstacle(&self.node_set[*node]).is_none()
                    && self.free[*node].covers(size)
                    && open.as_ref().is_none_or(|open| open[*node])
            };
            let node = own.filter(fits).or_else(|| match &open {
                Some(open) => self.best_of(choice, size, open),
                None => self.best_node(&mut searches, choice, size),
            });
            let node = node.unwrap_or(last_resort);
            self.add_pod(&owned, node);
            self.changed.push(node);
            self.expected.push((place, node));
            self.neighbours.expect(group, [node].into_iter(), self.holder_of(&owned));
            self.claims.iter_mut().for_each(|claims| claims.add_pod(group, node));
        }
        self.expected.sort_unstable();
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

    fn choice(&self, owned: &OwnedPod<'a>) -> Choice<'a> {
        let PodGroup { rules, traits, .. } = owned.group;
        // The scheduler has tried the nodes that exist.
        let is_stuck = traits.as_ref().is_some_and(|it| it.is_stuck) && self.is_stranger(owned);
        Choice {
            rules,
            priority: traits.as_ref().and_then(|it| it.low_priority).unwrap_or(0),
            among: if is_stuck { Among::ToCome } else { Among::All },
            ignores_holds: false,
        }
    }

    /// Frees the replica that a pod of `group` replaces, and returns the node that it was held on.
    fn replace_with_unbound(
        &mut self,
        progress: &mut HoldProgress<'_>,
        group: &PodGroup,
        pod: Pod,
    ) -> Option<usize> {
        let (component, name) = progress.replica_for_unbound(group, pod, None, self.node_set)?;
        self.change_hold(progress, [&name], |progress| {
            progress.replace_provisionally(component, &name)
        });
        self.node_set.find(&name)
    }
}
