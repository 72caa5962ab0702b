//! Draws up a cluster's accounts from an observation and its allocations. It changes nothing.
//!
//! Pods are counted and the replicas that they replace are let go in the one pass, so room is
//! counted neither twice nor zero times.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::holding::Holding;
use super::ownership::{self, OwnedPod};
use crate::capacity::{Capacity, Held};
use crate::node_set::NodeSet;
use crate::schedule::Layout;
use berth_model::allocation::{Allocation, Hold};
use berth_model::demand::Component;
use berth_model::observation::{Pod, PodGroup};
use berth_model::{NodeName, Resources, Timestamp};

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
    pub(super) room: Capacity,
    /// Parallel to the allocations.
    pub(super) findings: Vec<Finding>,
    pub(super) has_unhoused: bool,
}

/// The roster's observation was true at `as_of`, and `allocations` are in order of id.
pub(super) fn settle(
    node_set: &Arc<NodeSet>,
    allocations: &[Arc<Allocation>],
    as_of: Timestamp,
) -> Settlement {
    let mut findings = vec![Finding::default(); allocations.len()];
    let mut unrequested: Vec<_> = node_set.iter().map(|node| node.allocatable.clone()).collect();
    let mut arrivals = BTreeMap::<usize, Vec<_>>::new();
    let mut unbound = Vec::new();
    for owned in ownership::attribute(&node_set.observation, allocations) {
        let OwnedPod { group, pod, owner } = owned;
        if let Some(finding) = owner.map(|owner| &mut findings[owner]) {
            finding.pods += 1;
            finding.has_started |= !pod.terminating;
        }
        match pod.node {
            Some(node) => {
                unrequested[node] -= &group.requests;
                if let Some(owner) = owner.filter(|owner| allocations[*owner].hold.is_some()) {
                    arrivals.entry(owner).or_default().push((group, pod, &node_set[node].name));
                }
            }
            None if pod.terminating => {}
            None => unbound.push(owned),
        }
    }

    let mut nodes = Nodes { node_set, free: unrequested.clone(), unrequested };
    let mut holdings = BTreeMap::new();
    for (index, allocation) in allocations.iter().enumerate() {
        if let Some(hold) = allocation.hold.as_ref().filter(|hold| as_of <= hold.expire_time) {
            let mut holding = Holding::new(allocation.demand(), hold);
            holding.replace_with_bound(arrivals.remove(&index).unwrap_or_default());
            nodes.hold(&holding);
            holdings.insert(index, holding);
        }
    }
    nodes.lay_unbound(unbound, &mut holdings);
    // A node that has just arrived is for what was held in its place, before any other.
    if !node_set.kinds.is_empty() {
        for holding in holdings.values_mut() {
            nodes.rehouse(holding, |name| node_set.find(name).is_none());
        }
    }
    // The youngest promise gives way first.
    let housed = holdings.values_mut().rev().map(|holding| nodes.rehouse(holding, |_| true));
    let has_unhoused = housed.filter(|is_housed| !is_housed).count() > 0;

    let mut room = Capacity::new(Arc::clone(node_set), nodes.unrequested);
    for (index, holding) in holdings {
        let finding = &mut findings[index];
        if !(holding.is_met() && finding.has_started) {
            room.hold(allocations[index].id, holding.needed(node_set));
            finding.hold = Some(holding.hold);
        }
    }
    Settlement { room, findings, has_unhoused }
}

/// The nodes' room while it is being worked out.
struct Nodes<'a> {
    node_set: &'a NodeSet,
    /// Allocatable, less pods.
    unrequested: Vec<Resources>,
    /// Allocatable, less pods and waiting replicas.
    free: Vec<Resources>,
}

impl Nodes<'_> {
    fn hold(&mut self, holding: &Holding<'_>) {
        for Held { node, amount } in holding.needed(self.node_set) {
            if let Some(node) = node {
                self.free[node] -= &amount;
            }
        }
    }

    fn let_go(&mut self, holding: &Holding<'_>) {
        for Held { node, amount } in holding.needed(self.node_set) {
            if let Some(node) = node {
                self.free[node] += &amount;
            }
        }
    }

    fn best_node(&self, free: &[Resources], group: &PodGroup) -> Option<usize> {
        Layout::new(self.node_set, free, &[]).best_node(&group.requests, &group.rules)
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
            // The scheduler knows nothing of holds, so it takes their room if there is no other.
            let Some(last_resort) = self.best_node(&self.unrequested, group) else {
                unschedulable.insert(std::ptr::from_ref(group));
                continue;
            };

            let holding = owner.and_then(|owner| holdings.get_mut(&owner));
            let own = holding.and_then(|holding| self.replace_with_unbound(holding, group, pod));
            let fits = |node: &usize| {
                group.rules.obstacle(&self.node_set[*node]).is_none()
                    && self.free[*node].covers(&group.requests)
            };
            let node = own.filter(fits).or_else(|| self.best_node(&self.free, group));
            let node = node.unwrap_or(last_resort);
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
        self.let_go(holding);
        let name = holding.replace_with_unbound(group, pod);
        self.hold(holding);
        self.node_set.find(&name?)
    }

    /// Moves each waiting replica whose node has gone, closed or been filled by pods, or is still
    /// to come while an existing one has room. Otherwise the node that it will really take would
    /// look free. Returns whether all on the nodes that it `visits` have an existing node.
    fn rehouse(&mut self, holding: &mut Holding<'_>, visits: impl Fn(&NodeName) -> bool) -> bool {
        let mut are_all_housed = true;
        for (index, component) in holding.components().iter().enumerate() {
            let is_unhoused = |name: &&NodeName| {
                self.node_set.observation.node_index(name).is_none()
                    || self.is_lost(name, component)
            };
            let unhoused = holding.waiting[index].keys().filter(|n| visits(n)).filter(is_unhoused);
            for from in unhoused.cloned().collect::<Vec<_>>() {
                while holding.waiting[index].contains_key(&from) {
                    let is_lost = self.is_lost(&from, component);
                    if !is_lost && self.node_set.observation.node_index(&from).is_some() {
                        break;
                    }
                    let to = if component.is_daemon {
                        if !self.is_closed(&from, component) {
                            break;
                        }
                        None
                    } else {
                        let to = self.next_node(holding, index, &from);
                        are_all_housed &= to.is_some_and(|to| self.node_set.exists(to));
                        match to.filter(|to| is_lost || self.node_set.exists(*to)) {
                            Some(to) => Some(&self.node_set[to].name),
                            None => break,
                        }
                    };
                    self.let_go(holding);
                    holding.relocate(index, &from, to);
                    self.hold(holding);
                }
            }
        }
        are_all_housed
    }

    /// Where a replica that leaves `from` would go.
    fn next_node(&self, holding: &Holding<'_>, component: usize, from: &NodeName) -> Option<usize> {
        let components = holding.components();
        let mut layout = Layout::new(self.node_set, &self.free, components);
        if components.iter().any(|component| !component.peers.is_empty()) {
            for (index, assignments) in holding.hold.assignments.iter().enumerate() {
                for (name, count) in assignments {
                    let leaving = u32::from(index == component && name == from);
                    if let Some(node) = self.node_set.find(name) {
                        layout.note(index, node, count - leaving);
                    }
                }
            }
        }
        layout.next_node(component)
    }

    fn is_closed(&self, name: &NodeName, component: &Component) -> bool {
        self.node_set
            .find(name)
            .is_none_or(|n| component.rules.obstacle(&self.node_set[n]).is_some())
    }

    fn is_lost(&self, name: &NodeName, component: &Component) -> bool {
        let is_overrun = |node: usize| {
            component.requests.amounts().any(|(resource, _)| self.free[node].get(resource) < 0)
        };
        self.is_closed(name, component) || self.node_set.find(name).is_some_and(is_overrun)
    }
}
