//! Saves room for a waiter, on each cluster where it needs some.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::decision::{Action, Decision, Outcome};
use berth_model::placement::{Nomination, PartState, Placement, PlacementKey, RoomByNode};
use berth_model::{ClusterName, Error, Reason, Resources, Timestamp};

use super::division::Outlook;
use super::emptying::Emptying;
use super::goal::{Goal, Slot};
use super::supposition::Want;
use crate::capacity::Capacity;
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::ledger::accounts::share;
use crate::schedule::{self, Nominee, Scope, Siblings};

/// A nomination that gains nothing for this long is dropped, and its tenant backs off as long.
pub(super) const IN_VAIN: Duration = Duration::from_hours(1);

/// Room to save, and whose allocations are to be preempted for it.
#[derive(Clone, Debug, Default)]
pub(super) struct Saving {
    pub(super) nominations: Vec<Nomination>,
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

impl Ledger {
    /// Where a waiter may go, unless its tenant is suspended or would be over its quota.
    pub(super) fn scope_for(&self, placement: &Placement) -> Result<Scope<'_>, Error> {
        let spec = &placement.spec;
        self.check_active(spec.workload())?;
        let growth = || {
            let mut growth = share(spec.workload(), &spec.workload().demand);
            let finished = placement.members().filter(|it| it.state == PartState::Finished).count();
            let undivided = spec.workload_with(&vec![0; spec.whole().len()]);
            (finished + 1..spec.terms().min_clusters)
                .for_each(|_| growth += &share(&undivided, &undivided.demand));
            let own =
                placement.members().filter_map(|it| self.allocations.live(Some(it.allocation)));
            own.fold(growth, |growth, own| growth.beyond(&self.basis(own)))
        };
        match self.over_quota(spec.workload(), growth, []) {
            Some(excess) => Err(Error::new(Reason::QuotaExceeded, excess)),
            None => self.scope_of(placement),
        }
    }

    /// The clusters that a slot could be on, whatever their state.
    pub(super) fn within_reach<'a>(
        &'a self,
        (slot, want): (&Slot, &Want<'_>),
        siblings: &Siblings,
    ) -> Vec<&'a ClusterEntry> {
        let is_allowed = |entry: &&ClusterEntry| {
            schedule::check_bounds(&entry.cluster, want.scope, &want.request.workload).is_ok()
                && siblings.check_allowed(&entry.cluster).is_ok()
        };
        match &slot.cluster {
            Some(cluster) => Vec::from_iter(self.clusters.get(cluster)),
            None => self.clusters.iter().filter(is_allowed).collect(),
        }
    }

    /// The plans that meet a waiter's first goal that can be met at all. `plan_one` makes one slot's.
    pub(super) fn plans(
        &self,
        placement: &Arc<Placement>,
        outlook: Outlook,
        plan_one: impl Fn(&Want<'_>, Vec<&ClusterEntry>, bool) -> Option<Saving>,
        now: Timestamp,
    ) -> Vec<Saving> {
        let Ok(scope) = self.scope_for(placement) else { return Vec::new() };
        let plan_all = |goal: &Goal, slots: &[Slot]| {
            let (mut siblings, mut all) = (goal.siblings.clone(), Saving::default());
            for slot in slots {
                let want = Want::new(placement, scope, &slot.share);
                let mut entries = self.within_reach((slot, &want), &siblings);
                entries.retain(|it| slot.cluster.is_some() || siblings.check(it, now).is_ok());
                let one = plan_one(&want, entries, slots.len() > 1)?;
                siblings.add(self.cluster(&one.nominations.first()?.cluster).ok()?);
                all.nominations.extend(one.nominations);
                all.victims.extend(one.victims);
            }
            // It keeps its place among the nominees only on the same clusters.
            let is_kept =
                all.nominations.iter().all(|it| placement.nomination_on(&it.cluster).is_some());
            all.nominations.iter_mut().filter(|_| !is_kept).for_each(|it| it.create_time = now);
            Some(all).filter(|it| !it.nominations.is_empty())
        };
        let mut plans = self.unmet_goals(placement, now).map(|goal| {
            let layouts = self.layouts((&goal, scope), outlook, now);
            Vec::from_iter(
                layouts
                    .iter()
                    .filter(|it| !goal.strands_volumes(it))
                    .filter_map(|slots| plan_all(&goal, slots)),
            )
        });
        plans.find(|it| !it.is_empty()).unwrap_or_default()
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
        Want { placement, scope, share, .. }: &Want<'_>,
        nodes: RoomByNode,
        is_preemption: bool,
        now: Timestamp,
    ) -> Nomination {
        let (cluster, all) = (entry.cluster.name.clone(), placement.nominations());
        let old = placement.nomination_on(&cluster).or(all.first());
        let mut new = Nomination {
            create_time: old.filter(|it| it.cluster == cluster).map_or(now, |it| it.create_time),
            cluster,
            share: share.clone(),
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

    /// `None` if no clusters could take it, however much left.
    pub(super) fn plan_nomination(
        &self,
        placement: &Arc<Placement>,
        now: Timestamp,
    ) -> Option<Saving> {
        let plan_one = |want: &Want<'_>, entries: Vec<&ClusterEntry>, _| {
            let (total, mut best) =
                (want.request.workload.demand.total(), None::<(u32, RoomByNode, _)>);
            for entry in entries {
                let capacity = entry.observed.as_ref().map(|it| &it.capacity);
                if capacity
                    .is_some_and(|it| it.has_cordoned_node || it.total_allocatable.covers(&total))
                {
                    let ahead = self.ahead_of(placement, &entry.cluster.name);
                    let emptying = Emptying::of(self, entry, want, &ahead, now).ok();
                    let found = emptying.and_then(|it| it.least(best.as_ref().map(|best| best.0)));
                    best = found.map(|(step, nodes)| (step, nodes, entry)).or(best);
                }
            }
            let (_, nodes, entry) = best?;
            Some(Saving {
                nominations: vec![Self::nomination_on(entry, want, nodes, false, now)],
                victims: Vec::new(),
            })
        };
        let left = |plan: &Saving| {
            let left = |it: &Nomination| {
                Some(schedule::left_to_free(&self.observed(&it.cluster)?.capacity, it))
            };
            let left: Resources =
                Vec::from_iter(plan.nominations.iter().filter_map(left)).iter().sum();
            (left.extended().map(|it| it.1).sum::<i64>(), left.cpu, left.memory)
        };
        self.plans(placement, Outlook::Emptied, plan_one, now).into_iter().min_by_key(left)
    }

    /// Carries out a plan, and returns its decision.
    pub(super) fn save_room(
        &mut self,
        placement: &Placement,
        plan: &Saving,
        now: Timestamp,
    ) -> Option<Decision> {
        let (Saving { nominations, victims }, workload) = (plan, placement.spec.workload());
        let action = if victims.is_empty() { Action::Nominate } else { Action::Preempt };
        let pool = self.pool_for(workload).ok().flatten();
        let mut decision =
            Decision::new(action, Arc::clone(workload), pool.map(|it| it.name.clone()), now);
        decision.strategy =
            workload.strategy.or(pool.map(|it| it.settings.strategy)).unwrap_or_default();
        for Nomination { cluster, .. } in nominations {
            decision.candidates.push(self.clusters.get(cluster)?.candidate(0.0, false, now));
        }
        (decision.outcome, decision.nominations) = (Outcome::Waiting, nominations.clone());
        let id = self.identify(&mut decision);
        decision.victims =
            victims.iter().filter_map(|it| self.preempt(it.id, placement, id, now)).collect();
        self.set_nominations(&placement.key, nominations.clone(), now);
        self.edit_placement(&placement.key, now, |new| new.decision = Some(id));
        Some(decision)
    }

    pub(super) fn set_nominations(
        &mut self,
        key: &PlacementKey,
        nominations: Vec<Nomination>,
        now: Timestamp,
    ) {
        self.edit_placement(key, now, |new| {
            if let Some(waiting) = &mut new.waiting {
                waiting.nominations = nominations;
            }
        });
    }

    /// Ends a nomination that was not met. Its tenant backs off for as long as it had gained nothing,
    /// so that deleting each in time does not keep a cluster closed either.
    pub(super) fn withdraw_nominations(&mut self, key: &PlacementKey, now: Timestamp) {
        let Some(placement) = self.placements.get(key) else { return };
        let Some(progress_time) = placement.nominations().iter().map(|it| it.progress_time).max()
        else {
            return;
        };
        let in_vain = now.since(progress_time).min(IN_VAIN);
        let is_held_against = in_vain == IN_VAIN || !placement.has_preempted();
        self.set_nominations(key, Vec::new(), now);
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
