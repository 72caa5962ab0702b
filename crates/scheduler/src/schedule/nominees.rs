//! The placements for which room is saved, by cluster: those that wait, and those whose pods are to come.

use std::sync::Arc;

use berth_model::placement::{Landing, Nomination, Placement};
use berth_model::{ClusterName, Ticket};
use imbl::OrdMap;
use imbl::ordmap::DiffItem;

pub(crate) type Nominee<'a> = (&'a Arc<Placement>, &'a Nomination);

type ByCluster = OrdMap<(ClusterName, Ticket), Arc<Placement>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Nominees {
    waiting: ByCluster,
    landing: ByCluster,
}

fn on<'a>(
    all: &'a ByCluster,
    cluster: &ClusterName,
) -> impl Iterator<Item = &'a Arc<Placement>> + use<'a> {
    all.range((cluster.clone(), Ticket::FIRST)..=(cluster.clone(), Ticket::LAST)).map(|(_, it)| it)
}

impl Nominees {
    pub(crate) fn insert(&mut self, placement: &Arc<Placement>) {
        for Nomination { cluster, .. } in placement.nominations() {
            self.waiting.insert((cluster.clone(), placement.ticket), Arc::clone(placement));
        }
        for Landing { cluster, .. } in &placement.landings {
            self.landing.insert((cluster.clone(), placement.ticket), Arc::clone(placement));
        }
    }

    pub(crate) fn remove(&mut self, placement: &Placement) {
        for Nomination { cluster, .. } in placement.nominations() {
            self.waiting.remove(&(cluster.clone(), placement.ticket));
        }
        for Landing { cluster, .. } in &placement.landings {
            self.landing.remove(&(cluster.clone(), placement.ticket));
        }
    }

    pub(crate) fn has_any_on(&self, cluster: &ClusterName) -> bool {
        on(&self.waiting, cluster).chain(on(&self.landing, cluster)).next().is_some()
    }

    /// Each waiter once.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Placement>> {
        let is_first = |((cluster, _), it): &(&(ClusterName, Ticket), &Arc<Placement>)| {
            it.nominations().first().is_some_and(|first| first.cluster == *cluster)
        };
        self.waiting.iter().filter(is_first).map(|(_, it)| it)
    }

    /// Those that have been admitted, and whose nodes a workload of `priority` must keep away from.
    pub(crate) fn landing_on(&self, cluster: &ClusterName, priority: i32) -> Vec<&Arc<Placement>> {
        if self.landing.is_empty() {
            return Vec::new();
        }
        on(&self.landing, cluster).filter(|it| it.priority() >= priority).collect()
    }

    /// Those whose room on `cluster` a workload of `priority` may not take. `own` is its placement.
    /// Two equals that each kept out of the other's room could wait for ever, so the earlier need not.
    pub(crate) fn ahead_of(
        &self,
        cluster: &ClusterName,
        priority: i32,
        own: Option<&Placement>,
    ) -> Vec<Nominee<'_>> {
        if self.waiting.is_empty() {
            return Vec::new();
        }
        let place = own.and_then(|own| Some((own.nomination_on(cluster)?.create_time, own.ticket)));
        let is_ahead = |(other, nomination): &Nominee<'_>| {
            let is_earlier = place.is_none_or(|own| (nomination.create_time, other.ticket) < own);
            other.priority() > priority || (other.priority() == priority && is_earlier)
        };
        let all =
            on(&self.waiting, cluster).filter_map(|it| Some((it, it.nomination_on(cluster)?)));
        all.filter(is_ahead).collect()
    }

    /// The clusters on which anything differs from `earlier`.
    pub(crate) fn changed_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = &'a ClusterName> {
        earlier.waiting.diff(&self.waiting).chain(earlier.landing.diff(&self.landing)).map(
            |change| match change {
                DiffItem::Add(key, _)
                | DiffItem::Remove(key, _)
                | DiffItem::Update { new: (key, _), .. } => &key.0,
            },
        )
    }
}
