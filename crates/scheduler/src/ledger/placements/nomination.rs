//! Finds the nodes with the least left to free for a waiter, and saves room there.
//!
//! Every node is supposed to gain the same amount, up to what it has when it is empty. The least
//! amount at which the waiter fits picks out the nodes.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::decision::{Action, Decision, Outcome, Rejection};
use berth_model::placement::{Nomination, Placement, PlacementKey, RoomByNode};
use berth_model::{ClusterName, Error, Reason, Resources, Timestamp, Utilisation};

use super::supposition::Supposed;
use crate::capacity::Capacity;
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::ledger::accounts::share;
use crate::schedule::{self, Nominee, Scope};

/// A nomination that gains nothing for this long is dropped, and its tenant backs off as long.
pub(super) const IN_VAIN: Duration = Duration::from_hours(1);
/// At this step each node gains the waiter's whole demand. At the next, it is empty.
const STEPS: u32 = 1024;

/// Room to save, and whose allocations are to be preempted for it.
#[derive(Clone, Debug)]
pub(super) struct Saving {
    pub(super) nomination: Nomination,
    pub(super) victims: Vec<Arc<Allocation>>,
}

/// For [`Nomination::least_left`].
pub(super) fn share_left(capacity: &Capacity, nomination: &Nomination) -> u64 {
    let (left, need) = (
        schedule::left_to_free(capacity, nomination),
        nomination.nodes.values().sum::<Resources>(),
    );
    let shares = left.amounts().map(|(it, amount)| amount as f64 / need.get(it).max(1) as f64);
    (shares.sum::<f64>() * 1e6) as u64
}

/// One cluster, as more and more leaves it.
pub(super) struct Emptying<'a> {
    ledger: &'a Ledger,
    waiter: (&'a Placement, Scope<'a>),
    start: Supposed,
    /// What each node has free once all that can leave has left.
    most: Vec<Resources>,
    now: Timestamp,
}

impl<'a> Emptying<'a> {
    /// Those `ahead` count as placed. The error is why the waiter would not fit even in the end.
    pub(super) fn of(
        ledger: &'a Ledger,
        entry: &ClusterEntry,
        waiter @ (placement, _): (&'a Placement, Scope<'a>),
        ahead: &[Nominee<'_>],
        now: Timestamp,
    ) -> Result<Self, Rejection> {
        let capacity = schedule::fresh_capacity(entry, now).map_err(|it| it.against(entry))?;
        let (node_set, groups) = (&capacity.node_set, &capacity.observation().pod_groups);
        let own = ledger.live_allocation_of(placement).map(|it| ledger.footing(entry, it));
        let mut most: Vec<_> = node_set.iter().map(|node| node.allocatable.clone()).collect();
        let daemons =
            node_set.index.daemons.iter().filter(|it| own.iter().all(|own| !own.has_group(**it)));
        for group in daemons.map(|place| &groups[*place]) {
            group
                .pods
                .iter()
                .filter_map(|pod| pod.node)
                .for_each(|node| most[node] -= &group.requests);
        }
        own.iter().flat_map(|own| &own.pods).for_each(|(node, size)| most[*node] -= size);
        let held =
            own.iter().filter_map(|own| capacity.holds.get(&own.id())).flat_map(|it| &it.held);
        held.filter_map(|it| Some((it.node?, &it.amount)))
            .for_each(|(node, amount)| most[node] -= amount);
        for (name, need) in ahead.iter().flat_map(|(_, nomination)| nomination.nodes.iter()) {
            node_set.find(name).into_iter().for_each(|node| most[node] -= need);
        }

        let mut start = Supposed(entry.clone());
        start.count_as_placed(ahead);
        start.0.claimed_storage =
            own.iter().map(|it| i128::from(it.allocation.workload.demand.storage().0)).sum();
        let mut emptying = Self { ledger, waiter, start, most, now };
        if emptying.at(STEPS + 1).is_ok() {
            return Ok(emptying);
        }
        // What stands in its way may be the others' devices, ports or rules.
        let stays =
            |group: &usize| groups[*group].is_daemon || own.iter().any(|it| it.has_group(*group));
        emptying.start.change(|supposed| {
            supposed.vacated = (0..groups.len()).filter(|it| !stays(it)).collect();
            supposed.forget_holds_but(own.as_ref().map(|it| it.id()));
        });
        ledger.effort.spend((groups.len() + capacity.holds.len()) as u64);
        emptying.at(STEPS + 1).map(|_| emptying)
    }

    fn with(&self, gain: impl Fn(&Capacity, usize) -> Resources) -> Result<RoomByNode, Rejection> {
        let mut supposed = self.start.clone();
        supposed.change(|capacity| {
            for node in 0..capacity.free.len() {
                let gain =
                    gain(capacity, node).at_most(&self.most[node].less(&capacity.free[node]));
                capacity.free[node] += &gain.at_least_zero();
            }
            // The thresholds are met by keeping newcomers out, whichever nodes are nominated.
            (capacity.total_free, capacity.utilisation) =
                (capacity.total_allocatable.clone(), Utilisation::default());
        });
        self.ledger.room_needed(&supposed, self.waiter, &[], self.now)
    }

    fn at(&self, step: u32) -> Result<RoomByNode, Rejection> {
        if step > STEPS {
            return self.with(|capacity, node| self.most[node].less(&capacity.free[node]));
        }
        let (total, mut gain) =
            (self.waiter.0.spec.workload().demand.total(), Resources::default());
        for (resource, amount) in total.amounts() {
            gain.put(resource, (amount as f64 * f64::from(step) / f64::from(STEPS)) as i64);
        }
        self.with(|_, _| gain.clone())
    }

    /// The least step below `bound` at which it fits, and where.
    pub(super) fn least(&self, bound: Option<u32>) -> Option<(u32, RoomByNode)> {
        let (mut low, mut high) = (0, bound.map_or(Some(STEPS + 1), |it| it.checked_sub(1))?);
        let mut best = self.at(high).ok()?;
        while low < high {
            let step = low.midpoint(high);
            match self.at(step) {
                Ok(nodes) => (high, best) = (step, nodes),
                Err(_) => low = step + 1,
            }
        }
        Some((high, best))
    }

    /// Whether it would fit once only these nodes had that room.
    pub(super) fn fits_on(&self, nodes: &RoomByNode) -> bool {
        let lack = |capacity: &Capacity, node: usize| {
            nodes
                .get(&capacity.node_set[node].name)
                .map(|need| need.less(&capacity.free[node]))
                .unwrap_or_default()
        };
        self.with(lack).is_ok()
    }
}

impl Ledger {
    /// Where a waiter may go, unless its tenant is suspended or would be over its quota.
    pub(super) fn scope_for(&self, placement: &Placement) -> Result<Scope<'_>, Error> {
        let (workload, own) = (placement.spec.workload(), self.live_allocation_of(placement));
        self.check_active(workload)?;
        if let Some(excess) =
            self.over_quota(workload, || share(workload, &workload.demand), own.map(|it| &**it))
        {
            return Err(Error::new(Reason::QuotaExceeded, excess));
        }
        let pool = if own.is_some() { None } else { self.pool_for(workload)? };
        Ok(pool.map_or(Scope::Fleet, Scope::Pool))
    }

    /// The clusters that a waiter's spec allows.
    pub(super) fn is_within_reach(
        placement: &Placement,
        scope: Scope<'_>,
        entry: &ClusterEntry,
    ) -> bool {
        match placement.parts.first() {
            Some(part) => part.cluster == entry.cluster.name,
            None => {
                schedule::check_bounds(&entry.cluster, scope, placement.spec.workload()).is_ok()
            }
        }
    }

    pub(super) fn ahead_of(
        &self,
        placement: &Placement,
        cluster: &ClusterName,
    ) -> Vec<Nominee<'_>> {
        self.placements.nominees.ahead_of(cluster, placement.priority(), Some(placement))
    }

    /// It keeps its place among the nominees of a cluster that it had, and only gains count as progress.
    pub(super) fn nomination_on(
        entry: &ClusterEntry,
        (placement, scope): (&Placement, Scope<'_>),
        nodes: RoomByNode,
        is_preemption: bool,
        now: Timestamp,
    ) -> Nomination {
        let (cluster, old) = (entry.cluster.name.clone(), placement.nomination());
        let mut new = Nomination {
            create_time: old.filter(|it| it.cluster == cluster).map_or(now, |it| it.create_time),
            cluster,
            nodes: nodes.into(),
            is_preemption,
            threshold: scope.pool().and_then(|pool| pool.settings.admission_threshold),
            least_left: 0,
            progress_time: now,
        };
        new.least_left = entry.observed.as_ref().map_or(0, |it| share_left(&it.capacity, &new));
        if let Some(old) = old.filter(|old| !is_preemption && old.least_left <= new.least_left) {
            new.progress_time = old.progress_time;
        }
        new
    }

    /// `None` if no cluster could take it, however much left.
    pub(super) fn plan_nomination(&self, placement: &Placement, now: Timestamp) -> Option<Saving> {
        let (scope, mut best) =
            (self.scope_for(placement).ok()?, None::<(u32, RoomByNode, &ClusterEntry)>);
        let total = placement.spec.workload().demand.total();
        for entry in self.clusters.iter().filter(|it| Self::is_within_reach(placement, scope, it)) {
            let capacity = entry.observed.as_ref().map(|it| &it.capacity);
            if capacity
                .is_some_and(|it| it.has_cordoned_node || it.total_allocatable.covers(&total))
            {
                let ahead = self.ahead_of(placement, &entry.cluster.name);
                let emptying = Emptying::of(self, entry, (placement, scope), &ahead, now).ok();
                let found = emptying.and_then(|it| it.least(best.as_ref().map(|best| best.0)));
                best = found.map(|(step, nodes)| (step, nodes, entry)).or(best);
            }
        }
        let (_, nodes, entry) = best?;
        Some(Saving {
            nomination: Self::nomination_on(entry, (placement, scope), nodes, false, now),
            victims: Vec::new(),
        })
    }

    /// Carries out a plan, and returns its decision.
    pub(super) fn save_room(
        &mut self,
        placement: &Placement,
        plan: &Saving,
        now: Timestamp,
    ) -> Option<Decision> {
        let (Saving { nomination, victims }, workload) = (plan, placement.spec.workload());
        let action = if victims.is_empty() { Action::Nominate } else { Action::Preempt };
        let pool = self.pool_for(workload).ok().flatten();
        let mut decision =
            Decision::new(action, Arc::clone(workload), pool.map(|it| it.name.clone()), now);
        decision.strategy =
            workload.strategy.or(pool.map(|it| it.settings.strategy)).unwrap_or_default();
        decision
            .candidates
            .push(self.clusters.get(&nomination.cluster)?.candidate(0.0, false, now));
        (decision.outcome, decision.nomination) =
            (Outcome::Waiting, Some(nomination.clone().into()));
        let id = self.identify(&mut decision);
        decision.victims =
            victims.iter().filter_map(|it| self.preempt(it.id, placement, id, now)).collect();
        self.set_nomination(&placement.key, Some(nomination.clone()), now);
        self.edit_placement(&placement.key, now, |new| new.decision = Some(id));
        Some(decision)
    }

    pub(super) fn set_nomination(
        &mut self,
        key: &PlacementKey,
        nomination: Option<Nomination>,
        now: Timestamp,
    ) {
        self.edit_placement(key, now, |new| {
            if let Some(waiting) = &mut new.waiting {
                waiting.nomination = nomination;
            }
        });
    }

    /// Ends a nomination that was not met. Its tenant backs off for as long as it had gained nothing,
    /// so that deleting each in time does not keep a cluster closed either.
    pub(super) fn withdraw_nomination(&mut self, key: &PlacementKey, now: Timestamp) {
        let Some(nomination) = self.placements.get(key).and_then(|it| it.nomination()) else {
            return;
        };
        let in_vain = now.since(nomination.progress_time).min(IN_VAIN);
        let is_held_against = in_vain == IN_VAIN || !nomination.is_preemption;
        self.set_nomination(key, None, now);
        if in_vain == IN_VAIN {
            self.edit_placement(key, now, |new| {
                new.waiting.iter_mut().for_each(|it| it.drop_time = Some(now))
            });
        }
        if let Some(name) = key.tenant.as_ref().filter(|_| is_held_against) {
            let mut tenant = self.tenant(name).tenant;
            tenant.queueing.backoff_end = tenant.queueing.backoff_end.max(Some(now + in_vain));
            self.write_tenant(tenant);
        }
    }

    /// Until when no room is saved for a waiter that preempts nobody.
    pub(super) fn backoff_end(&self, placement: &Placement, now: Timestamp) -> Option<Timestamp> {
        let own = placement.waiting.as_ref().and_then(|it| Some(it.drop_time? + IN_VAIN));
        self.queueing(placement.key.tenant.as_ref()).backoff_end.max(own).filter(|end| now < *end)
    }
}
