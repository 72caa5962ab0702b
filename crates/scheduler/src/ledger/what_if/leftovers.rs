//! Reads a cluster that takes no more copies: what ran out, and what is left that they cannot use.

use std::collections::BTreeMap;

use berth_model::decision::RejectionReason;
use berth_model::demand::{Component, Demand};
use berth_model::{Resource, Resources};

use crate::Thresholds;
use crate::capacity::Capacity;
use crate::cluster_entry::ClusterEntry;
use crate::schedule::FilterFailure;

/// A daemon's pods go on every node, and so say nothing of one.
fn replicated(demand: &Demand) -> impl Iterator<Item = &Component> {
    demand.components().iter().filter(|it| !it.is_daemon && it.replicas > 0)
}

/// How many nodes a cluster's autoscaler must add.
pub(super) fn nodes_needed(entry: &ClusterEntry) -> usize {
    let needed = |it: &Capacity| it.node_set.to_come().filter(|node| it.is_in_use(*node)).count();
    entry.observed.as_ref().map_or(0, |it| needed(&it.capacity))
}

/// All that is free, and the part on nodes that would take a component if they were not too full for it.
/// A node that is still to come counts once something is held on it.
pub(super) fn leftovers(capacity: &Capacity, demand: &Demand) -> (Resources, Resources) {
    let (mut all, mut unusable) = (Resources::default(), Resources::default());
    for (place, (node, free)) in capacity.node_set.iter().zip(&capacity.free).enumerate() {
        if !node.is_usable() || !(capacity.node_set.exists(place) || capacity.is_in_use(place)) {
            continue;
        }
        let is_crowded_out = |it: &Component| {
            !free.covers(&it.requests)
                && node.allocatable.covers(&it.requests)
                && it.rules.obstacle(node).is_none()
        };
        all += &free.at_least_zero();
        if replicated(demand).any(is_crowded_out) {
            unusable += &free.at_least_zero();
        }
    }
    (all, unusable)
}

pub(super) fn scarce_resource(
    reason: RejectionReason,
    capacity: &Capacity,
    demand: &Demand,
    thresholds: Thresholds,
) -> Option<String> {
    match reason {
        RejectionReason::InsufficientStorage => Some("storage".into()),
        RejectionReason::OverThreshold => match thresholds.reached_by(capacity.utilisation)? {
            FilterFailure::OverThreshold { resource: "pod", .. } => {
                Some(Resource::Pods.to_string())
            }
            FilterFailure::OverThreshold { resource, .. } => Some(resource.into()),
            _ => None,
        },
        RejectionReason::InsufficientResources | RejectionReason::NoNodeFits => {
            let total = demand.total();
            let in_all = capacity.total_free.lacks(&total).map(|it| it.to_string());
            let mut daemons = demand.components().iter().filter(|it| it.is_daemon);
            let in_all = in_all.or_else(|| daemons.find_map(|it| scarce_for_daemon(capacity, it)));
            in_all.or_else(|| replicated(demand).find_map(|it| scarce_on_nodes(capacity, it)))
        }
        _ => None,
    }
}

fn scarce_for_daemon(capacity: &Capacity, daemon: &Component) -> Option<String> {
    let existing = capacity.observation().nodes.iter().zip(&capacity.free);
    let mut own = existing.filter(|(node, _)| daemon.rules.obstacle(node).is_none());
    own.find_map(|(_, free)| Some(free.lacks(&daemon.requests)?.to_string()))
}

/// What limits the most nodes, if their free capacity alone leaves a replica out.
fn scarce_on_nodes(capacity: &Capacity, component: &Component) -> Option<String> {
    let (mut room, mut nodes) = (0_i64, BTreeMap::<String, usize>::new());
    let all = capacity.node_set.iter().zip(&capacity.free);
    for (_, free) in all.filter(|(node, _)| component.rules.obstacle(node).is_none()) {
        let counts = component.requests.amounts().map(|(it, each)| (free.get(it) / each, it));
        let (count, resource) = counts.min_by_key(|(count, _)| *count)?;
        room = room.saturating_add(count.max(0));
        *nodes.entry(resource.to_string()).or_default() += 1;
    }
    let commonest = nodes.into_iter().max_by_key(|(_, nodes)| *nodes);
    commonest.filter(|_| room < component.replicas.into()).map(|(resource, _)| resource)
}
