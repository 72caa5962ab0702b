//! Draws up a cluster's accounts from an observation and its allocations. It changes nothing.
//!
//! Pods are counted and the replicas that they replace are let go in the one pass, so room is
//! counted neither twice nor zero times.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::holding::Holding;
use super::ownership::{self, OwnedPod};
use crate::placement::Layout;
use crate::room::Room;
use crate::{
    Allocation, Component, Hold, NodeName, Observation, Pod, PodGroup, Resources, Timestamp,
};

/// What an observation shows of one allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Finding {
    pub(super) pods: u32,
    /// Whether any of them is not on its way out.
    pub(super) has_started: bool,
    /// The hold, unless it is over.
    pub(super) hold: Option<Hold>,
}

pub(super) struct Settlement {
    pub(super) room: Room,
    /// Parallel to the allocations.
    pub(super) findings: Vec<Finding>,
    pub(super) has_stranded: bool,
}

/// `observation` was true at `as_of`, and `allocations` are in order of id.
pub(super) fn settle(
    observation: &Arc<Observation>,
    allocations: &[Arc<Allocation>],
    as_of: Timestamp,
) -> Settlement {
    let mut findings = vec![Finding::default(); allocations.len()];
    let mut unrequested: Vec<_> = observation.nodes.iter().map(|n| n.allocatable.clone()).collect();
    let mut arrivals = BTreeMap::<usize, Vec<_>>::new();
    let mut unbound = Vec::new();
    for owned @ OwnedPod { group, pod, owner } in ownership::attribute(observation, allocations) {
        if let Some(finding) = owner.map(|owner| &mut findings[owner]) {
            finding.pods += 1;
            finding.has_started |= !pod.terminating;
        }
        if let Some(node) = pod.node {
            unrequested[node] -= &group.requests;
        }
        match (pod.node, owner) {
            _ if pod.terminating => {}
            (Some(node), Some(owner)) if allocations[owner].hold.is_some() => {
                arrivals.entry(owner).or_default().push((
                    group,
                    pod,
                    &observation.nodes[node].name,
                ));
            }
            (Some(_), _) => {}
            (None, _) => unbound.push(owned),
        }
    }

    let mut nodes = Nodes { observation, free: unrequested.clone(), unrequested };
    let mut holdings = BTreeMap::new();
    for (index, allocation) in allocations.iter().enumerate() {
        if let Some(hold) = allocation.hold.as_ref().filter(|hold| as_of <= hold.expire_time) {
            let mut holding = Holding::new(allocation.workload.demand.components(), hold);
            holding.replace_with_bound(arrivals.remove(&index).unwrap_or_default());
            nodes.hold(&holding);
            holdings.insert(index, holding);
        }
    }
    nodes.lay_unbound(unbound, &mut holdings);
    // The youngest promise gives way first.
    let stranded = holdings.values_mut().rev().map(|holding| nodes.rehouse(holding));
    let has_stranded = stranded.filter(|is_housed| !is_housed).count() > 0;

    let mut room = Room::new(Arc::clone(observation), nodes.unrequested);
    for (index, holding) in holdings {
        let (allocation, finding) = (&allocations[index], &mut findings[index]);
        if !(holding.is_met() && finding.has_started) {
            room.hold(allocation.id, &allocation.workload.demand, &holding.waiting);
            finding.hold = Some(holding.hold);
        }
    }
    Settlement { room, findings, has_stranded }
}

/// The nodes' room while it is being worked out.
struct Nodes<'a> {
    observation: &'a Observation,
    /// Allocatable, less pods.
    unrequested: Vec<Resources>,
    /// Allocatable, less pods and waiting replicas.
    free: Vec<Resources>,
}

impl Nodes<'_> {
    fn hold(&mut self, holding: &Holding<'_>) {
        for (component, spots) in holding.components.iter().zip(&holding.waiting) {
            for (name, count) in spots {
                if let Some(node) = self.observation.node_index(name) {
                    self.free[node] -= &component.requests.times(*count);
                }
            }
        }
    }

    /// Gives each pod that waits for the scheduler the room that it will take, oldest first. One
    /// that no node could take takes nothing, and so replaces nothing.
    fn lay_unbound(
        &mut self,
        mut pods: Vec<OwnedPod<'_>>,
        holdings: &mut BTreeMap<usize, Holding<'_>>,
    ) {
        pods.sort_by_key(|owned| owned.pod.create_time);
        let mut unschedulable = HashSet::new();
        for OwnedPod { group, pod, owner } in pods {
            if unschedulable.contains(&std::ptr::from_ref(group)) {
                continue;
            }
            let nodes = &self.observation.nodes;
            // The scheduler knows nothing of holds, so it takes their room if there is no other.
            let unheld = Layout::new(nodes, &self.unrequested);
            let Some(last_resort) = unheld.best_node(&group.requests, &group.rules) else {
                unschedulable.insert(std::ptr::from_ref(group));
                continue;
            };

            let holding = owner.and_then(|owner| holdings.get_mut(&owner));
            let own = holding.and_then(|holding| self.replace_with_unbound(holding, group, pod));
            let fits = |node: &usize| {
                group.rules.obstacle(&nodes[*node]).is_none()
                    && self.free[*node].lacks(&group.requests).is_none()
            };
            let node = (own.filter(fits))
                .or_else(|| Layout::new(nodes, &self.free).best_node(&group.requests, &group.rules))
                .unwrap_or(last_resort);
            self.unrequested[node] -= &group.requests;
            self.free[node] -= &group.requests;
        }
    }

    /// Frees the replica that a pod of `group` replaces, and returns the node that it lay on.
    fn replace_with_unbound(
        &mut self,
        holding: &mut Holding<'_>,
        group: &PodGroup,
        pod: Pod,
    ) -> Option<usize> {
        let (component, name) = holding.replace_with_unbound(group, pod)?;
        let node = self.observation.node_index(&name)?;
        self.free[node] += &holding.components[component].requests;
        Some(node)
    }

    /// Moves each waiting replica whose node has gone, closed or been filled by pods. Otherwise the
    /// node that it will really take would look free. Returns whether all have a node.
    fn rehouse(&mut self, holding: &mut Holding<'_>) -> bool {
        let mut are_all_housed = true;
        for (index, component) in holding.components.iter().enumerate() {
            let displaced =
                holding.waiting[index].keys().filter(|name| self.is_lost(name, component));
            for from in displaced.cloned().collect::<Vec<_>>() {
                while holding.waiting[index].contains_key(&from) && self.is_lost(&from, component) {
                    let layout = Layout::new(&self.observation.nodes, &self.free);
                    let Some(to) = layout.best_node(&component.requests, &component.rules) else {
                        are_all_housed = false;
                        break;
                    };
                    if let Some(from) = self.observation.node_index(&from) {
                        self.free[from] += &component.requests;
                    }
                    self.free[to] -= &component.requests;
                    holding.relocate(index, &from, &self.observation.nodes[to].name);
                }
            }
        }
        are_all_housed
    }

    fn is_lost(&self, name: &NodeName, component: &Component) -> bool {
        self.observation.node_index(name).is_none_or(|node| {
            component.rules.obstacle(&self.observation.nodes[node]).is_some()
                || component
                    .requests
                    .amounts()
                    .any(|(resource, _)| self.free[node].get(resource) < 0)
        })
    }
}
