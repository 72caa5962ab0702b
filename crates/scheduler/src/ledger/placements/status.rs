//! What callers are shown of placements. A waiter's reason is worked out when it is asked for, on a
//! snapshot, so it is never out of date and no retry has to store it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::placement::{Part, PartState, Placement, PlacementKey, PlacementState, Readiness};
use berth_model::{ClusterName, Error, TenantName, Timestamp};

use super::Brake;
use super::goal::has_size;
use super::obstacle::{MayKnow, Obstacle};
use crate::ledger::Ledger;

/// The steps that one call may spend on saying why placements wait: about a tenth of a second.
const EXPLAINING: u64 = 10_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct PlacementStatus {
    pub placement: Arc<Placement>,
    pub allocations: Vec<Arc<Allocation>>,
    /// From 1.
    pub position: Option<usize>,
    /// `None` for a waiter too, where finding it would have taken too long.
    pub obstacle: Option<Obstacle>,
    /// Whether it lacks what its spec asks, its moves apart.
    pub is_short: bool,
    /// Whether it waits for its operator, since it may be from a backup.
    pub is_unconfirmed: bool,
    /// Of each move that is under way, where it is known.
    pub readiness: Vec<Option<Readiness>>,
}

impl PlacementStatus {
    /// As its record alone shows it.
    pub fn of(placement: Arc<Placement>, allocations: Vec<Arc<Allocation>>) -> Self {
        let waits_to_grow = placement.waiting.is_some() && placement.departing().next().is_none();
        let is_short = waits_to_grow || placement.has_given_up;
        Self {
            placement,
            allocations,
            position: None,
            obstacle: None,
            is_short,
            is_unconfirmed: false,
            readiness: Vec::new(),
        }
    }

    /// Where it has other pods than its spec asks, their number apart, or has Jobs to run again.
    pub fn outdated_clusters(&self) -> impl Iterator<Item = &ClusterName> {
        let Placement { spec, parts, moves, .. } = &*self.placement;
        let is_met = self.placement.state() == PlacementState::Placed && moves.is_empty();
        let is_outdated = move |part: &&Part| {
            let own = self
                .allocations
                .iter()
                .find(|it| it.id == part.allocation)
                .filter(|_| part.is_live());
            part.state == PartState::Due
                || own
                    .is_some_and(|it| !has_size(it, &spec.workload_scaled_as(&it.workload.demand)))
        };
        parts.iter().filter(move |_| !is_met).filter(is_outdated).map(|it| &it.cluster)
    }
}

/// Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct PlacementFilter {
    pub tenant: Option<TenantName>,
    pub cluster: Option<ClusterName>,
    pub states: Vec<PlacementState>,
    pub owner_prefix: String,
}

impl PlacementFilter {
    fn matches(&self, placement: &Placement) -> bool {
        (self.tenant.is_none() || self.tenant == placement.key.tenant)
            && self
                .cluster
                .iter()
                .all(|name| placement.parts.iter().any(|part| part.cluster == *name))
            && placement.owner.starts_with(&self.owner_prefix)
            && (self.states.is_empty() || self.states.contains(&placement.state()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueSummary {
    pub by_state: BTreeMap<PlacementState, usize>,
    pub waiting: usize,
    pub nominations: usize,
    /// Of a tenant that is not suspended.
    pub longest_wait: Duration,
    /// Those that are under way.
    pub moves: usize,
    pub brake: Option<Brake>,
    pub unconfirmed: usize,
}

impl Ledger {
    /// For a [snapshot](Self::snapshot), as are the lists.
    pub fn placement_status(
        &mut self,
        key: &PlacementKey,
        may_know: MayKnow<'_>,
        now: Timestamp,
    ) -> Result<PlacementStatus, Error> {
        let placement = Arc::clone(self.placement(key)?);
        let found = vec![(self.position(&placement), placement)];
        self.statuses(found, may_know, now).pop().ok_or_else(|| key.not_found())
    }

    /// By tenant and name.
    pub fn placements(
        &mut self,
        filter: &PlacementFilter,
        (after, limit): (Option<&PlacementKey>, usize),
        may_know: MayKnow<'_>,
        now: Timestamp,
    ) -> Vec<PlacementStatus> {
        let rest = self
            .placements
            .all
            .range::<_, PlacementKey>((after.map_or(Unbounded, Excluded), Unbounded));
        let page: Vec<_> =
            rest.map(|(_, it)| it).filter(|it| filter.matches(it)).take(limit).collect();
        let mut positions: HashMap<_, _> =
            page.iter().filter(|it| it.waiting.is_some()).map(|it| (it.ticket, 0)).collect();
        if !positions.is_empty() {
            for (waiter, position) in
                self.in_order(self.placements.queue.iter()).into_iter().zip(1..)
            {
                positions.entry(waiter.placement.ticket).and_modify(|it| *it = position);
            }
        }
        let found = page
            .into_iter()
            .map(|it| (positions.get(&it.ticket).copied(), Arc::clone(it)))
            .collect();
        self.statuses(found, may_know, now)
    }

    /// The queue, from the position `after`.
    pub fn queue(
        &mut self,
        filter: &PlacementFilter,
        (after, limit): (usize, usize),
        may_know: MayKnow<'_>,
        now: Timestamp,
    ) -> Vec<PlacementStatus> {
        let all = (1..).zip(self.in_order(self.placements.queue.iter())).skip(after);
        let page = all.filter(|(_, it)| filter.matches(&it.placement)).take(limit);
        let found =
            page.map(|(position, it)| (Some(position), Arc::clone(&it.placement))).collect();
        self.statuses(found, may_know, now)
    }

    pub fn queue_summary(&self, now: Timestamp) -> QueueSummary {
        let (index, mut first) = (&self.placements, now);
        for ((line, _), waiter) in &index.queue {
            if waiter.since < first
                && line.tenant.iter().all(|it| self.check_not_suspended(it).is_ok())
            {
                first = waiter.since;
            }
        }
        QueueSummary {
            by_state: index.by_state.iter().map(|(state, count)| (*state, *count)).collect(),
            waiting: index.queue.len(),
            nominations: index.nominees.iter().count(),
            longest_wait: now.since(first),
            moves: index.unsettled.values().map(|it| it.moves.len()).sum(),
            brake: self.brake(now),
            unconfirmed: self.count_unconfirmed(),
        }
    }

    fn statuses(
        &mut self,
        found: Vec<(Option<usize>, Arc<Placement>)>,
        may_know: MayKnow<'_>,
        now: Timestamp,
    ) -> Vec<PlacementStatus> {
        let mut by_shape = HashMap::new();
        let effort = self.limit_effort(EXPLAINING);
        let status = |(position, placement): (Option<usize>, Arc<Placement>)| {
            let is_plain = placement.is_blank() && placement.loss.is_none();
            let kind = (placement.spec.shape(), (!is_plain).then_some(placement.ticket));
            let find = || {
                let found =
                    (!self.effort.has_run_out()).then(|| self.obstacle(&placement, may_know, now));
                found.filter(|_| !self.effort.has_run_out())
            };
            let obstacle = position.and_then(|_| by_shape.entry(kind).or_insert_with(find).clone());
            let allocations =
                placement.parts.iter().filter_map(|part| self.allocations.get(part.allocation));
            PlacementStatus {
                allocations: allocations.cloned().collect(),
                is_short: placement.has_given_up
                    || (position.is_some() && !self.has_size_of_spec(&placement, now)),
                is_unconfirmed: self.is_unconfirmed(&placement),
                readiness: placement
                    .moves
                    .iter()
                    .map(|it| self.readiness(&placement, it, now))
                    .collect(),
                placement,
                position,
                obstacle,
            }
        };
        let statuses = found.into_iter().map(status).collect();
        self.effort = effort;
        statuses
    }
}
