//! The placements in memory, and the indexes over them. A clone shares them.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use berth_model::allocation::Workload;
use berth_model::placement::{Placement, PlacementKey, PlacementState};
use berth_model::{Resources, Ticket, Timestamp};
use imbl::{OrdMap, OrdSet};

use super::Tenancy;
use crate::schedule::Nominees;

/// One tenant's waiters of one priority. Within it, only age counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    pub(super) priority: Reverse<i32>,
    pub(super) tenant: Tenancy,
}

pub(super) type QueueKey = (Line, Ticket);

pub(super) fn queue_key(placement: &Placement) -> Option<QueueKey> {
    let ticket = placement.waiting.as_ref()?.ticket;
    Some((
        Line { priority: Reverse(placement.priority()), tenant: placement.key.tenant.clone() },
        ticket,
    ))
}

/// A placement in the queue, with all that it takes to pass it over without a look at the rest.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Waiter {
    pub(super) placement: Arc<Placement>,
    pub(super) since: Timestamp,
    /// The least that it needs of a new cluster.
    pub(super) total: Resources,
    /// The most that one of its pods takes of each resource.
    pub(super) largest: Resources,
    /// Equal for waiters that may use the same clusters.
    pub(super) reach: u64,
    pub(super) need: Need,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// One cluster, and it has none.
    One,
    /// Only more room where it is.
    Growth,
    /// Several clusters or other ones, perhaps with growth.
    Set,
}

impl Need {
    fn of(placement: &Placement) -> Self {
        let (spec, parts) = (&placement.spec, &placement.parts);
        if parts.is_empty() && spec.most_clusters() == 1 {
            Self::One
        } else if parts.len() == spec.most_clusters()
            && parts.iter().all(|it| it.is_live() && it.departure.is_none())
        {
            Self::Growth
        } else {
            Self::Set
        }
    }
}

impl Waiter {
    fn of(placement: &Arc<Placement>) -> Option<Self> {
        let since = placement.waiting.as_ref()?.since;
        let least = placement.spec.workload_with(&placement.spec.least_share());
        let Workload { demand, tenant, pool, cluster_selector, exclude_clusters, .. } = &*least;
        let (mut largest, mut reach) = (Resources::default(), DefaultHasher::new());
        let with_pods = demand.components().iter().filter(|it| it.replicas > 0);
        with_pods.for_each(|it| largest.raise_to(&it.requests));
        (tenant, pool, cluster_selector.to_string(), exclude_clusters).hash(&mut reach);
        Some(Self {
            placement: Arc::clone(placement),
            since,
            total: demand.total(),
            largest,
            reach: reach.finish(),
            need: Need::of(placement),
        })
    }
}

/// The indexes depend only on which placements are here, so removing one undoes inserting it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::ledger) struct PlacementIndex {
    pub(super) all: OrdMap<PlacementKey, Arc<Placement>>,
    pub(super) queue: OrdMap<QueueKey, Waiter>,
    /// How many wait in each.
    pub(super) lines: OrdMap<Line, usize>,
    pub(super) waiting_by_tenant: OrdMap<Tenancy, usize>,
    pub(super) by_state: OrdMap<PlacementState, usize>,
    pub(in crate::ledger) nominees: Nominees,
    /// Those that are to leave a cluster, are leaving one, or may not yet go back to one.
    pub(super) unsettled: OrdMap<PlacementKey, Arc<Placement>>,
    pub(super) by_give_up_time: OrdSet<(Timestamp, PlacementKey)>,
    pub(super) by_landing_end: OrdSet<(Timestamp, PlacementKey)>,
    /// Those that have ended, and have no owner who would apply them again.
    pub(super) by_end_time: OrdSet<(Timestamp, PlacementKey)>,
}

fn count<K: Clone + Ord>(counts: &mut OrdMap<K, usize>, key: &K, change: isize) {
    match counts.get(key).unwrap_or(&0).saturating_add_signed(change) {
        0 => counts.remove(key),
        sum => counts.insert(key.clone(), sum),
    };
}

fn is_unsettled(placement: &Placement) -> bool {
    !placement.former.is_empty()
        || !placement.moves.is_empty()
        || placement.parts.iter().any(|it| it.departure.is_some())
}

fn give_up_entry(placement: &Placement) -> Option<(Timestamp, PlacementKey)> {
    Some((placement.give_up_time()?, placement.key.clone()))
}

fn landing_entry(placement: &Placement) -> Option<(Timestamp, PlacementKey)> {
    Some((placement.landings.iter().map(|it| it.end_time).min()?, placement.key.clone()))
}

fn end_entry(placement: &Placement) -> Option<(Timestamp, PlacementKey)> {
    (placement.has_ended() && placement.owner.is_empty())
        .then(|| (placement.update_time, placement.key.clone()))
}

impl PlacementIndex {
    pub(in crate::ledger) fn of(all: impl IntoIterator<Item = Arc<Placement>>) -> Self {
        let mut index = Self::default();
        all.into_iter().for_each(|placement| index.insert(placement));
        index
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn get(&self, key: &PlacementKey) -> Option<&Arc<Placement>> {
        self.all.get(key)
    }

    pub(super) fn in_line<'a>(
        &'a self,
        line: &Line,
    ) -> impl Iterator<Item = (&'a QueueKey, &'a Waiter)> + use<'a> {
        self.queue.range((line.clone(), Ticket::FIRST)..=(line.clone(), Ticket::LAST))
    }

    pub(super) fn replace(
        &mut self,
        key: &PlacementKey,
        new: Option<Arc<Placement>>,
    ) -> Option<Arc<Placement>> {
        let old = self.all.remove(key);
        old.iter().for_each(|old| self.forget(old));
        new.into_iter().for_each(|new| self.insert(new));
        old
    }

    fn count(&mut self, placement: &Placement, change: isize) {
        count(&mut self.by_state, &placement.state(), change);
        if let Some((line, _)) = queue_key(placement) {
            count(&mut self.waiting_by_tenant, &line.tenant, change);
            count(&mut self.lines, &line, change);
        }
    }

    fn insert(&mut self, placement: Arc<Placement>) {
        self.count(&placement, 1);
        self.queue.extend(queue_key(&placement).zip(Waiter::of(&placement)));
        self.nominees.insert(&placement);
        self.by_give_up_time.extend(give_up_entry(&placement));
        self.by_landing_end.extend(landing_entry(&placement));
        self.by_end_time.extend(end_entry(&placement));
        if is_unsettled(&placement) {
            self.unsettled.insert(placement.key.clone(), Arc::clone(&placement));
        }
        self.all.insert(placement.key.clone(), placement);
    }

    fn forget(&mut self, placement: &Placement) {
        self.count(placement, -1);
        queue_key(placement).and_then(|key| self.queue.remove(&key));
        self.nominees.remove(placement);
        if is_unsettled(placement) {
            self.unsettled.remove(&placement.key);
        }
        give_up_entry(placement).and_then(|entry| self.by_give_up_time.remove(&entry));
        landing_entry(placement).and_then(|entry| self.by_landing_end.remove(&entry));
        end_entry(placement).and_then(|entry| self.by_end_time.remove(&entry));
    }
}
