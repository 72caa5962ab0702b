//! What callers are shown of placements. A waiter's reason is worked out when it is asked for, on a
//! snapshot, so it is never out of date and no retry has to store it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::decision::{Decision, RejectionReason};
use berth_model::placement::{Nomination, Placement, PlacementKey, PlacementState, WaitReason};
use berth_model::{ClusterName, Error, Reason, Resource, TenantName, Timestamp, listed};

use super::Progress;
use super::nomination::Emptying;
use crate::ledger::Ledger;
use crate::schedule::{self, Scope};

/// The steps that one call may spend on saying why placements wait: about a tenth of a second.
const EXPLAINING: u64 = 10_000_000;
const SPELLED_OUT: usize = 3;

/// Whether the caller may be told the names of a tenant's placements.
type MayKnow<'a> = &'a dyn Fn(Option<&TenantName>) -> bool;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub reason: WaitReason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlacementStatus {
    pub placement: Arc<Placement>,
    pub allocations: Vec<Arc<Allocation>>,
    /// From 1.
    pub position: Option<usize>,
    /// `None` for a waiter too, where finding it would have taken too long.
    pub obstacle: Option<Obstacle>,
}

impl PlacementStatus {
    /// As its record alone shows it.
    pub fn of(placement: Arc<Placement>, allocations: Vec<Arc<Allocation>>) -> Self {
        Self { placement, allocations, position: None, obstacle: None }
    }
}

/// Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct PlacementFilter {
    pub tenant: Option<TenantName>,
    pub cluster: Option<ClusterName>,
    pub states: Vec<PlacementState>,
}

impl PlacementFilter {
    fn matches(&self, placement: &Placement) -> bool {
        (self.tenant.is_none() || self.tenant == placement.key.tenant)
            && self
                .cluster
                .iter()
                .all(|name| placement.parts.iter().any(|part| part.cluster == *name))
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
            let is_plain = placement.parts.is_empty()
                && placement.loss.is_none()
                && placement.nomination().is_none();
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
                placement,
                position,
                obstacle,
            }
        };
        let statuses = found.into_iter().map(status).collect();
        self.effort = effort;
        statuses
    }

    fn obstacle(
        &mut self,
        placement: &Placement,
        may_know: MayKnow<'_>,
        now: Timestamp,
    ) -> Obstacle {
        let say = |reason, message| Obstacle { reason, message };
        let mut refusal = match self
            .trial(|it| it.admit(&placement.key, None, &mut Progress::default(), now))
        {
            Ok(Some(refusal)) => refusal,
            Ok(None) => {
                return say(WaitReason::Turn, "it fits now, and is about to have its turn".into());
            }
            Err(error) if error.reason == Reason::TenantSuspended => {
                return say(WaitReason::Suspension, format!("{error}: it waits for a resume"));
            }
            Err(error) => return say(WaitReason::Cluster, error.message),
        };
        refusal.name_waiters(may_know);
        let why = refusal.refusal().map(|it| it.message).unwrap_or_default();
        let pool = self
            .pool_for(placement.spec.workload())
            .ok()
            .flatten()
            .filter(|_| placement.live_part().is_none());
        let prospect =
            self.prospect(placement, pool.map_or(Scope::Fleet, Scope::Pool), &refusal, now);
        let is_over_quota =
            refusal.rejections.iter().any(|it| it.reason == RejectionReason::OverQuota);
        match (prospect, self.scope_for(placement), placement.nomination()) {
            (Err(causes), ..) => {
                let causes = if causes.is_empty() { why } else { causes };
                say(
                    WaitReason::NeverFits,
                    format!(
                        "it could never fit on the clusters as they are, even if they were empty: {causes}"
                    ),
                )
            }
            (_, Err(excess), _) => say(WaitReason::Quota, format!("it waits for quota: {excess}")),
            _ if is_over_quota => say(WaitReason::Quota, format!("it waits for quota: {why}")),
            (_, _, Some(nomination)) => self.saved_room(nomination),
            (Ok(WaitReason::Room), ..) if let Some(end) = self.backoff_end(placement, now) => {
                let minutes = end.since(now).as_secs() / 60 + 1;
                let message = format!(
                    "it waits for room, and none is saved for up to {minutes} min, since its tenant's \
                     last nomination ended unused; {why}"
                );
                say(WaitReason::Room, message)
            }
            (Ok(reason @ WaitReason::Room), ..) => say(reason, format!("it waits for room: {why}")),
            (Ok(reason @ WaitReason::Quota), ..) => {
                say(reason, format!("it waits for its namespace's quota: {why}"))
            }
            (Ok(reason), ..) => say(reason, format!("it waits for a cluster: {why}")),
        }
    }

    /// What could let a waiter in. The error has the reasons why nothing could.
    fn prospect(
        &self,
        placement: &Placement,
        scope: Scope<'_>,
        refusal: &Decision,
        now: Timestamp,
    ) -> Result<WaitReason, String> {
        use RejectionReason::{
            InsufficientResources, InsufficientStorage, NamespaceQuota, NoNodeFits, NotAdmitted,
            NotChecked, WorkLimit,
        };
        let mut hope = (refusal.rejections.is_empty() && refusal.other_rejections.is_empty())
            .then_some(WaitReason::Cluster);
        let mut causes = Vec::new();
        for entry in self.clusters.iter().filter(|it| Self::is_within_reach(placement, scope, it)) {
            let Err(rejection) = Emptying::of(self, entry, (placement, scope), &[], now) else {
                return Ok(WaitReason::Room);
            };
            match rejection.reason {
                InsufficientResources
                | InsufficientStorage
                | NoNodeFits
                | NotAdmitted
                | NotChecked
                | WorkLimit => {
                    causes.push(format!("{}: {}", rejection.cluster, rejection.message));
                }
                // Its own pods, from before it was preempted, must go.
                RejectionReason::Excluded => return Ok(WaitReason::Room),
                NamespaceQuota => hope = Some(WaitReason::Quota),
                _ => hope = hope.or(Some(WaitReason::Cluster)),
            }
        }
        let more = causes.len().saturating_sub(SPELLED_OUT);
        causes.truncate(SPELLED_OUT);
        causes.extend((more > 0).then(|| format!("and {more} more")));
        hope.ok_or_else(|| causes.join("; "))
    }

    fn saved_room(&self, nomination @ Nomination { cluster, nodes, .. }: &Nomination) -> Obstacle {
        let left = self
            .observed(cluster)
            .map(|it| schedule::left_to_free(&it.capacity, nomination))
            .unwrap_or_default();
        let amounts = left.amounts().map(|(it, amount)| match it {
            Resource::Pods => format!("{amount} pod slot(s)"),
            _ => format!("{} of {it}", it.readable(amount)),
        });
        let left = Some(listed(amounts)).filter(|it| !it.is_empty());
        let left = left.map_or_else(
            || "other pods must still leave".into(),
            |it| format!("{it} must still be freed"),
        );
        let more = nodes.len().checked_sub(SPELLED_OUT).filter(|more| *more > 0);
        let names = listed(nodes.keys().take(SPELLED_OUT))
            + &more.map(|it| format!(" and {it} more")).unwrap_or_default();
        let saved = format!("room is saved for it on {cluster} ({names}), where {left}");
        match nomination.is_preemption {
            true => Obstacle {
                reason: WaitReason::Preemption,
                message: format!(
                    "it waits for the owners of preempted placements to remove their pods: {saved}"
                ),
            },
            false => Obstacle {
                reason: WaitReason::Room,
                message: format!("it waits for room: {saved}"),
            },
        }
    }
}
