//! Says what keeps a replica off each node, in the manner of the scheduler's own events.

use std::collections::BTreeMap;

use berth_model::Resource;
use berth_model::demand::{Component, Obstacle};

use super::layout::{Layout, Misfit};
use super::{Topology, Violation};

impl Layout<'_> {
    pub(super) fn misfit(&self, component: usize, peers: &Topology) -> Misfit {
        let Component { name, replicas, .. } = &self.components[component];
        let causes = self.causes(component, peers, "free");
        let sentence = match (self.assigned(component) + 1, replicas) {
            (_, 1) => format!("no node fits {name}: {causes}"),
            (next, all) => format!("no node fits replica {next} of {all} of {name}: {causes}"),
        };
        Misfit { component, sentence }
    }

    pub(super) fn daemon_misfit(&self, component: usize, peers: &Topology, node: usize) -> Misfit {
        let Component { name, requests, .. } = &self.components[component];
        let free = self.room(component, node);
        let cause = match (free.lacks(requests), self.violation(component, peers, node)) {
            (Some(resource), _) => format!(
                "is short of {resource} ({} needed, {} free)",
                resource.readable(requests.get(resource)),
                resource.readable(free.get(resource).max(0)),
            ),
            (None, Some(Violation::Port(port))) => format!("has host port {port} taken"),
            (None, Some(Violation::NoVolume)) => "has no free PersistentVolume for it".into(),
            (None, violation) => format!("is {}", violation.unwrap_or(Violation::Avoidance)),
        };
        let node = &self.node_set[node].name;
        Misfit { component, sentence: format!("{name} runs on every node, and {node} {cause}") }
    }

    /// `room` says what the amounts of the nodes are.
    pub(super) fn causes(&self, component: usize, peers: &Topology, room: &str) -> String {
        if !self.may_survey(component) {
            return String::new();
        }
        let Component { requests, rules, .. } = &self.components[component];
        let mut obstacles = BTreeMap::<Obstacle<'_>, u32>::new();
        let mut violations = BTreeMap::<Violation, u32>::new();
        let mut shortages = Vec::<(Resource<'_>, u32, i64)>::new();
        for (place, node) in self.node_set.iter().enumerate() {
            let free = self.room(component, place);
            if let Some(obstacle) = rules.obstacle(node) {
                *obstacles.entry(obstacle).or_default() += 1;
            } else if let Some(resource) = node.allocatable.lacks(requests).or(free.lacks(requests))
            {
                let has = free.get(resource).max(0);
                match shortages.iter_mut().find(|(short, ..)| *short == resource) {
                    Some((_, count, most)) => (*count, *most) = (*count + 1, has.max(*most)),
                    None => shortages.push((resource, 1, has)),
                }
            } else if let Some(violation) = self.violation(component, peers, place) {
                *violations.entry(violation).or_default() += 1;
            }
        }

        let shortages = shortages.into_iter().map(|(resource, count, most)| match resource {
            Resource::Pods => format!("{count} with no pod slot"),
            _ => format!(
                "{count} node{} short of {resource} ({} needed, at most {} {room})",
                if count == 1 { "" } else { "s" },
                resource.readable(requests.get(resource)),
                resource.readable(most),
            ),
        });
        let violations =
            violations.into_iter().map(|(violation, count)| format!("{count} {violation}"));
        // A cluster may give every node a taint of its own.
        let obstacles = obstacles.into_iter().take(6).map(|(obstacle, count)| match obstacle {
            Obstacle::NotReady => format!("{count} not ready"),
            Obstacle::Cordoned => format!("{count} cordoned"),
            Obstacle::Selector => format!("{count} outside its node selector"),
            Obstacle::Taint(key) => format!("{count} tainted with {key}"),
        });
        let mut causes =
            shortages.chain(violations.take(6)).chain(obstacles).collect::<Vec<_>>().join(", ");
        if !self.node_set.to_come().is_empty() {
            causes += &format!(", counting {} still to come", self.node_set.to_come().len());
        }
        causes
    }
}
