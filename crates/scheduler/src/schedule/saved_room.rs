//! Keeps newcomers out of the room that is saved for waiting placements.
//!
//! kube-scheduler knows nothing of that room, and prefers the emptiest node, which is the one that
//! is being emptied. So a newcomer is fitted as usual, and then judged by where its pods may land.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use berth_model::allocation::{NodeAssignments, Workload};
use berth_model::demand::{Component, Demand, Runs};
use berth_model::placement::{Nomination, Placement};
use berth_model::{ClusterName, Resources, Ticket, Utilisation};
use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use super::layout::SCORE_MARGIN;
use super::recheck::{are_rivals, room};
use super::{FilterFailure, Query, Thresholds};
use crate::capacity::{Capacity, Held, Reusable, needed};
use crate::cluster_entry::ClusterEntry;
use crate::work::LOOKUP;

const ZONE: &str = "topology.kubernetes.io/zone";

pub(crate) type Nominee<'a> = (&'a Arc<Placement>, &'a Nomination);

/// The placements that have a nomination, by its cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Nominees(OrdMap<(ClusterName, Ticket), Arc<Placement>>);

impl Nominees {
    pub(crate) fn insert(&mut self, placement: &Arc<Placement>) {
        if let Some(Nomination { cluster, .. }) = placement.nomination() {
            self.0.insert((cluster.clone(), placement.ticket), Arc::clone(placement));
        }
    }

    pub(crate) fn remove(&mut self, placement: &Placement) {
        if let Some(Nomination { cluster, .. }) = placement.nomination() {
            self.0.remove(&(cluster.clone(), placement.ticket));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Nominee<'_>> {
        self.0.values().filter_map(|it| Some((it, it.nomination()?)))
    }

    pub(crate) fn on(&self, cluster: &ClusterName) -> impl Iterator<Item = Nominee<'_>> + use<'_> {
        let all = (cluster.clone(), Ticket::FIRST)..=(cluster.clone(), Ticket::LAST);
        self.0.range(all).filter_map(|(_, it)| Some((it, it.nomination()?)))
    }

    /// Those whose room on `cluster` a workload of `priority` may not take. `own` is its placement.
    /// Two equals that each kept out of the other's room could wait for ever, so the earlier need not.
    pub(crate) fn ahead_of(
        &self,
        cluster: &ClusterName,
        priority: i32,
        own: Option<&Placement>,
    ) -> Vec<Nominee<'_>> {
        if self.is_empty() {
            return Vec::new();
        }
        let place = own.and_then(|own| {
            Some((own.nomination().filter(|it| it.cluster == *cluster)?.create_time, own.ticket))
        });
        let is_ahead = |(other, nomination): &Nominee<'_>| {
            let is_earlier = place.is_none_or(|own| (nomination.create_time, other.ticket) < own);
            other.priority() > priority || (other.priority() == priority && is_earlier)
        };
        self.on(cluster).filter(is_ahead).collect()
    }

    /// The clusters on which anything differs from `earlier`.
    pub(crate) fn changed_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = &'a ClusterName> {
        earlier.0.diff(&self.0).map(|change| match change {
            DiffItem::Add(key, _)
            | DiffItem::Remove(key, _)
            | DiffItem::Update { new: (key, _), .. } => &key.0,
        })
    }
}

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
        self.by_node.get(&node).into_iter().chain([more]).for_each(|taken| free -= taken);
        let share = |free: i64, size: i64| free.max(0) as f64 / size.max(1) as f64;
        share(free.cpu.0, size.cpu.0).min(share(free.memory.0, size.memory.0))
    }

    fn has_room(&self, node: usize, component: &Component) -> bool {
        let mut free = self.capacity.free[node].clone();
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
    fn landing_on(&self, node: usize) -> Resources {
        let mut landing = self.by_node.get(&node).cloned().unwrap_or_default();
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
            {
                landing += &component.requests;
            }
        }
        landing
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
    if nominee.live_part().is_some() {
        return false;
    }
    let mut free = left_to_free(new.capacity, nomination);
    free += &new.capacity.total_free.less(&new.by_node.values().sum());
    let limits = nomination.threshold.map_or(query.thresholds, Thresholds::all);
    let storage = nominee.spec.workload().demand.storage().0;
    limits.reached_by(Utilisation::of(&free, &new.capacity.total_allocatable)).is_some()
        || (query.storage.0 > 0
            && entry.free_storage().is_some_and(|free| free.0 - query.storage.0 < storage))
}

/// Refuses a fit of the query's workload that could set one of those `ahead` back.
pub(crate) fn check_saved_room(
    entry: &ClusterEntry,
    query: &Query<'_>,
    ahead: &[Nominee<'_>],
    (demand, assignments): (&Demand, &[NodeAssignments]),
) -> Result<(), FilterFailure<'static>> {
    let Some(capacity) =
        entry.observed.as_ref().map(|it| &it.capacity).filter(|_| !ahead.is_empty())
    else {
        return Ok(());
    };
    let (node_set, components) = (&*capacity.node_set, demand.components());
    let held = needed(node_set, components, assignments, Reusable::new());
    let mut by_node = BTreeMap::<usize, Resources>::new();
    for (node, amount) in held.iter().filter_map(|it| Some((it.node?, &it.amount))) {
        *by_node.entry(node).or_default() += amount;
    }
    let (new, mut saved) =
        (Newcomer { capacity, components, held, by_node }, HashMap::<_, Resources>::new());
    for &(nominee, nomination) in ahead {
        query
            .work
            .spend(LOOKUP * nomination.nodes.len() * (2 + components.len() + new.held.len() / 4));
        let waiter: &Workload = nominee.spec.workload();
        let mut nodes =
            nomination.nodes.iter().filter_map(|(name, need)| Some((node_set.find(name)?, need)));
        let is_eaten = |(node, need): (usize, &Resources)| {
            let (saved, landing) = (saved.entry(node).or_default(), new.landing_on(node));
            *saved += need;
            let left = capacity.free[node].less(&landing);
            saved.amounts().any(|(it, amount)| landing.get(it) > 0 && left.get(it) < amount)
                || (landing.pods > 0 && are_rivals(query.workload, waiter, node_set, query.work))
        };
        if nodes.any(is_eaten) || fills_cluster(entry, query, &new, (nominee, nomination)) {
            return Err(FilterFailure::SavedRoom(nominee.key.clone(), nominee.priority()));
        }
    }
    Ok(())
}
