//! Sorts one allocation's pods by the component that each is a replica of.

use berth_model::allocation::Allocation;

use super::ownership::OwnedPod;
use crate::node_set::NodeSet;

/// Pods that keep their replicas' room.
#[derive(Clone, Default)]
pub(super) struct Replicas {
    /// The node of each that has one. A terminating pod is among them, since it leaves its room to
    /// its successor, unless its node is closed to that.
    pub(super) nodes: Vec<usize>,
    pub(super) unbound: u32,
}

impl Replicas {
    pub(super) fn count(&self) -> usize {
        self.nodes.len() + self.unbound as usize
    }
}

#[derive(Clone, Default)]
pub(super) struct ComponentPods {
    pub(super) sure: Replicas,
    /// Not recognisably its replicas, but of a controller that will replace them.
    pub(super) presumed: Replicas,
    /// Of those that are not terminating.
    pub(super) has_job_pod: bool,
    pub(super) has_other_pod: bool,
}

/// Parallel to the components.
pub(super) fn take(
    allocation: &Allocation,
    pods: &[OwnedPod<'_>],
    node_set: &NodeSet,
) -> Vec<ComponentPods> {
    let components = allocation.demand().components();
    let mut census = vec![ComponentPods::default(); components.len()];
    for (group, pods) in OwnedPod::by_group(pods) {
        let likeness = allocation.likeness(group);
        let is_covered =
            |index: &usize| group.requests.covers(&components[*index].stated_requests());
        let is_small_job = group.is_job && !likeness.components.iter().any(is_covered);
        if !likeness.is_sure && (is_small_job || group.controller.is_empty()) {
            continue;
        }
        for &OwnedPod { pod, .. } in pods {
            let has_vacancy = |index: &&usize| {
                census[**index].sure.count() < components[**index].replicas as usize
            };
            let nearest = &likeness.components;
            let Some(&index) = nearest.iter().find(has_vacancy).or(nearest.first()) else { break };
            let is_open = |node| components[index].rules.obstacle(&node_set[node]).is_none();
            if pod.terminating && !pod.node.is_some_and(is_open) {
                continue;
            }
            let ComponentPods { sure, presumed, has_job_pod, has_other_pod } = &mut census[index];
            *(if group.is_job { has_job_pod } else { has_other_pod }) |= !pod.terminating;
            let replicas = if likeness.is_sure { sure } else { presumed };
            match pod.node {
                Some(node) => replicas.nodes.push(node),
                None => replicas.unbound += 1,
            }
        }
    }
    census
}
