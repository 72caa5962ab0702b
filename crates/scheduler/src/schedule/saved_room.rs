//! Keeps newcomers out of the room that is saved for waiting placements.
//!
//! kube-scheduler knows nothing of that room, and prefers the emptiest node, which is the one that
//! is being emptied. So a newcomer is fitted as usual, and then judged by where its pods may land.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use berth_model::allocation::{NodeAssignments, Workload};
use berth_model::demand::{Component, Demand, Runs};
use berth_model::placement::{Nomination, Part, Placement};
use berth_model::{Resources, Utilisation};

use super::layout::SCORE_MARGIN;
use super::recheck::{are_rivals, room};
use super::{FilterFailure, Nominee, Query, Thresholds};
use crate::capacity::{Capacity, Held, Holding, Reusable, needed};
use crate::cluster_entry::ClusterEntry;
use crate::work::LOOKUP;

const ZONE: &str = "topology.kubernetes.io/zone";

/// What must still be freed for a nomination, on all its nodes together.
pub(crate) fn left_to_free(capacity: &Capacity, nomination: &Nomination) -> Resources {
    let mut left = Resources::default();
    for (name, need) in nomination.nodes.iter() {
        let free = capacity.node_set.find(name).map(|node| capacity.free[node].at_least_zero());
        left += &need.less(&free.unwrap_or_default()).at_least_zero();
    }
    left
}

/// A newcomer's fit on one cluster.
struct Newcomer<'a> {
    capacity: &'a Capacity,
    components: &'a [Component],
    held: Vec<Held>,
    by_node: BTreeMap<usize, Resources>,
    /// What is held for nominees whose pods have yet to come. kube-scheduler sees it as free.
    unseen: BTreeMap<usize, Resources>,
}

fn by_node(held: &[Held]) -> BTreeMap<usize, Resources> {
    let mut sums = BTreeMap::<usize, Resources>::new();
    for (node, amount) in held.iter().filter_map(|it| Some((it.node?, &it.amount))) {
        *sums.entry(node).or_default() += amount;
    }
    sums
}

impl Newcomer<'_> {
    fn held_for(&self, component: usize) -> impl Iterator<Item = (usize, u32)> {
        let rest = &self.held[self.held.partition_point(|it| it.component < component)..];
        let own = rest.iter().take_while(move |it| it.component == component);
        own.filter_map(|it| Some((it.node?, it.pods)))
    }

    /// What the scheduler ranks a node by, once it has the newcomer's pods and `more`.
    fn score(&self, node: usize, more: &Resources) -> f64 {
        let ([_, mut free], size) =
            (room(self.capacity, node), self.capacity.node_set.summaries[node]);
        self.unseen.get(&node).into_iter().for_each(|held| free += held);
        self.by_node.get(&node).into_iter().chain([more]).for_each(|taken| free -= taken);
        let share = |free: i64, size: i64| free.max(0) as f64 / size.max(1) as f64;
        share(free.cpu.0, size.cpu.0).min(share(free.memory.0, size.memory.0))
    }

    fn has_room(&self, node: usize, component: &Component) -> bool {
        let mut free = self.capacity.free[node].clone();
        self.unseen.get(&node).into_iter().for_each(|held| free += held);
        self.by_node.get(&node).into_iter().for_each(|taken| free -= taken);
        self.capacity.node_set.exists(node)
            && free.covers(&component.requests)
            && component.rules.obstacle(&self.capacity.node_set[node]).is_none()
    }

    /// By default the scheduler spreads replicas over nodes and zones, and weighs that above room.
    fn is_spread_to(&self, index: usize, node: usize) -> bool {
        let (component, node_set) = (&self.components[index], &*self.capacity.node_set);
        if component.replicas < 2 || component.runs.is_some_and(|runs| runs != Runs::Always) {
            return false;
        }
        let here = self.held_for(index).find(|it| it.0 == node).map_or(0, |it| it.1);
        if self.held_for(index).any(|(_, pods)| pods > here + 1) {
            return true;
        }
        let zone_of = |node: usize| node_set[node].labels.get(ZONE);
        let mut by_zone = HashMap::<_, u32>::new();
        self.held_for(index)
            .for_each(|(node, pods)| *by_zone.entry(zone_of(node)).or_default() += pods);
        let (zone, score) = (zone_of(node), self.score(node, &component.requests));
        let in_zone = by_zone.get(&zone).copied().unwrap_or(0);
        let is_likelier = |other: usize| {
            zone_of(other) == zone
                && self.has_room(other, component)
                && self.score(other, &component.requests) > score + SCORE_MARGIN
        };
        by_zone.values().any(|pods| *pods > in_zone + 1) && !(0..node_set.len()).any(is_likelier)
    }

    /// What it puts on a node, and a pod of each component for which that is as likely a choice.
    /// A component that `is_harmless` counts only where it was fitted.
    fn arriving_on(&self, node: usize, is_harmless: impl Fn(usize) -> bool) -> Resources {
        let mut arriving = self.by_node.get(&node).cloned().unwrap_or_default();
        for (index, component) in self.components.iter().enumerate() {
            let is_as_good = |(chosen, _): (usize, u32)| {
                let margin = self.score(chosen, &Resources::default())
                    - self.score(node, &component.requests);
                chosen != node && margin <= SCORE_MARGIN
            };
            if !component.is_daemon
                && self.held_for(index).any(|(chosen, _)| chosen != node)
                && self.has_room(node, component)
                && (component.pod.as_ref().is_some_and(|pod| pod.has_preferences)
                    || self.held_for(index).any(is_as_good)
                    || self.is_spread_to(index, node))
                && !is_harmless(index)
            {
                arriving += &component.requests;
            }
        }
        arriving
    }

    /// Whether one of its pods could leave a replica that is `held` for `workload` without a node.
    fn could_displace(&self, workload: &Workload, held: &Held) -> bool {
        let Some(node) = held.node else { return false };
        let theirs = &workload.demand.components()[held.component];
        let can_swap = |index: usize| {
            let leaves_room = |(chosen, _): (usize, u32)| {
                let mut free = self.capacity.free[chosen].less(&self.by_node[&chosen]);
                free += &self.components[index].requests;
                free.covers(&self.unseen[&node])
                    && theirs.rules.obstacle(&self.capacity.node_set[chosen]).is_none()
            };
            !theirs.is_daemon && self.held_for(index).all(leaves_room)
        };
        let free = &self.capacity.free[node];
        self.arriving_on(node, can_swap).amounts().any(|(it, amount)| free.get(it) < amount)
    }
}

/// Whether the nominee would find the cluster too full, or short of storage, once its nodes are free.
fn fills_cluster(
    entry: &ClusterEntry,
    query: &Query<'_>,
    new: &Newcomer<'_>,
    (nominee, nomination): Nominee<'_>,
) -> bool {
    // No threshold applies to growth.
    if nominee.part_on(&nomination.cluster).is_some_and(Part::is_live) {
        return false;
    }
    let mut free = left_to_free(new.capacity, nomination);
    free += &new.capacity.total_free.less(&new.by_node.values().sum());
    let limits = nomination.threshold.map_or(query.thresholds, Thresholds::all);
    let storage = nominee.spec.workload_with(&nomination.share).demand.storage().0;
    limits.reached_by(Utilisation::of(&free, &new.capacity.total_allocatable)).is_some()
        || (query.storage.0 > 0
            && entry.free_storage().is_some_and(|free| free.0 - query.storage.0 < storage))
}

/// Refuses a fit of the query's workload that could set back one of those `ahead`, or of those that are `landing`.
pub(crate) fn check_saved_room(
    entry: &ClusterEntry,
    query: &Query<'_>,
    (ahead, landing): (&[Nominee<'_>], &[&Arc<Placement>]),
    (demand, assignments): (&Demand, &[NodeAssignments]),
) -> Result<(), FilterFailure<'static>> {
    let Some(capacity) =
        entry.observed.as_ref().map(|it| &it.capacity).filter(|_| ahead.len() + landing.len() > 0)
    else {
        return Ok(());
    };
    let (node_set, components) = (&*capacity.node_set, demand.components());
    let held = needed(node_set, components, assignments, Reusable::new());
    let mut new =
        Newcomer { capacity, components, by_node: by_node(&held), held, unseen: BTreeMap::new() };
    for placement in landing {
        let holding = placement.landings.iter().find_map(|it| capacity.holds.get(&it.allocation));
        let Some(Holding { workload, held, .. }) = holding.map(|it| &**it) else { continue };
        query.work.spend(LOOKUP * held.len() * (2 + components.len() + new.held.len() / 4));
        new.unseen = by_node(held);
        if held.iter().any(|it| new.could_displace(workload, it)) {
            return Err(FilterFailure::SavedRoom(placement.key.clone(), placement.priority()));
        }
    }
    new.unseen.clear();
    let mut saved = HashMap::<_, Resources>::new();
    for &(nominee, nomination) in ahead {
        query
            .work
            .spend(LOOKUP * nomination.nodes.len() * (2 + components.len() + new.held.len() / 4));
        let waiter: &Workload = nominee.spec.workload();
        let mut nodes =
            nomination.nodes.iter().filter_map(|(name, need)| Some((node_set.find(name)?, need)));
        let is_eaten = |(node, need): (usize, &Resources)| {
            let (saved, arriving) =
                (saved.entry(node).or_default(), new.arriving_on(node, |_| false));
            *saved += need;
            let left = capacity.free[node].less(&arriving);
            saved.amounts().any(|(it, amount)| arriving.get(it) > 0 && left.get(it) < amount)
                || (arriving.pods > 0 && are_rivals(query.workload, waiter, node_set, query.work))
        };
        if nodes.any(is_eaten) || fills_cluster(entry, query, &new, (nominee, nomination)) {
            return Err(FilterFailure::SavedRoom(nominee.key.clone(), nominee.priority()));
        }
    }
    Ok(())
}
