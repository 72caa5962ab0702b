//! The part of a survey that decides who has room saved, and looks again at what is saved.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use berth_model::health::HealthStatus;
use berth_model::placement::{Nomination, Placement};
use berth_model::{ClusterName, Reason, Ticket, Timestamp};

use super::QueueTask;
use super::nomination::{Emptying, IN_VAIN, Saving, share_left};
use super::survey::Debts;
use super::task::Step;
use crate::ledger::Ledger;
use crate::schedule;

/// It goes through all who wait, so it does not run with every survey.
const INTERVAL: Duration = Duration::from_millis(500);
/// A busy fleet always changes, and seldom so that another waiter could ever fit.
const HOPELESS_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Saver {
    last_run: Timestamp,
    /// Where nominations are to be looked at again.
    changed: BTreeSet<ClusterName>,
    /// The waiters for which no room could be saved, since this time.
    hopeless: (HashSet<(u64, Option<Ticket>)>, Timestamp),
    has_hope: bool,
    debts: Debts,
}

impl Saver {
    pub(super) fn note_change(&mut self, cluster: Option<&ClusterName>) {
        self.changed.extend(cluster.cloned());
        self.has_hope = true;
    }

    /// Adds to `tasks`, and does them on the snapshot.
    pub(super) fn save(
        &mut self,
        ledger: &mut Ledger,
        tasks: &mut Vec<QueueTask>,
        patience: Duration,
        now: Timestamp,
    ) {
        if (self.last_run..self.last_run + INTERVAL).contains(&now) {
            return;
        }
        self.last_run = now;
        self.debts.repay();
        if self.has_hope && now.since(self.hopeless.1) >= HOPELESS_FOR {
            (self.hopeless, self.has_hope) = ((HashSet::new(), now), false);
        }
        let mut take = |ledger: &mut Ledger, placement: &Arc<Placement>, step| {
            let task = QueueTask { placement: Arc::clone(placement), step, is_large: false };
            ledger.perform(&task, now).ok();
            tasks.push(task);
        };
        self.review_all(ledger, &mut take, now);
        self.nominate_all(ledger, &mut take, patience, now);
    }

    fn review_all(
        &mut self,
        ledger: &mut Ledger,
        take: &mut impl FnMut(&mut Ledger, &Arc<Placement>, Step),
        now: Timestamp,
    ) {
        let (changed, nominees) =
            (std::mem::take(&mut self.changed), ledger.placements.nominees.clone());
        for (placement, nomination) in nominees.iter() {
            let (tenant, mut has_changed) =
                (&placement.key.tenant, changed.contains(&nomination.cluster));
            if has_changed && self.debts.bars(tenant) {
                self.changed.insert(nomination.cluster.clone());
                has_changed = false;
            }
            let before = ledger.effort.spent();
            let step = ledger.review(placement, nomination, has_changed, now);
            self.debts.add(tenant, ledger.effort.spent() - before);
            step.into_iter().for_each(|step| take(ledger, placement, step));
        }
    }

    fn nominate_all(
        &mut self,
        ledger: &mut Ledger,
        take: &mut impl FnMut(&mut Ledger, &Arc<Placement>, Step),
        patience: Duration,
        now: Timestamp,
    ) {
        let placements = ledger.placements.clone();
        let patient = placements.nominees.iter().filter(|(_, it)| !it.is_preemption);
        let mut holders: HashMap<_, _> = patient.map(|(it, _)| (&it.key.tenant, it)).collect();
        let is_outranked = |holders: &HashMap<_, &Arc<Placement>>, tenant, priority| {
            holders.get(tenant).is_some_and(|holder| holder.priority() >= priority)
        };
        let lines = placements.lines.keys();
        let lines = lines.filter(|line| !is_outranked(&holders, &line.tenant, line.priority.0));
        let waiters = lines.flat_map(|line| placements.in_line(line));
        let overdue = waiters.filter(|(_, waiter)| waiter.since + patience <= now);
        let mut overdue: Vec<_> =
            ledger.in_order(overdue).into_iter().map(|it| &it.placement).collect();
        let drop_time = |it: &Placement| it.waiting.as_ref().and_then(|it| it.drop_time);
        // Placements with no tenant have no record in which to back off together.
        let mut nameless = overdue.iter().filter(|it| it.key.tenant.is_none());
        if nameless.any(|it| ledger.backoff_end(it, now).is_some()) {
            overdue.retain(|it| it.key.tenant.is_some());
        }
        overdue.sort_by_cached_key(|it| (Reverse(it.priority()), drop_time(it)));

        for placement in overdue {
            let tenant = &placement.key.tenant;
            let has_history = placement.loss.is_some() || !placement.parts.is_empty();
            let kind = (placement.spec.shape(), has_history.then_some(placement.ticket));
            if self.hopeless.0.contains(&kind)
                || placement.nomination().is_some()
                || is_outranked(&holders, tenant, placement.priority())
                || self.debts.bars(tenant)
                || ledger.backoff_end(placement, now).is_some()
            {
                continue;
            }
            let before = ledger.effort.spent();
            let plan = ledger.plan_nomination(placement, now);
            self.debts.add(tenant, ledger.effort.spent() - before);
            let Some(plan) = plan else {
                self.hopeless.0.insert(kind);
                continue;
            };
            if let Some(displaced) = holders.insert(tenant, placement) {
                take(ledger, displaced, Step::Amend(None));
            }
            take(ledger, placement, Step::Save(plan));
        }
    }
}

impl Ledger {
    /// Until then, a new leader may charge a tenant for pods that have gone.
    fn awaits_a_first_report(&self, now: Timestamp) -> bool {
        self.clusters.iter().any(|entry| {
            entry.observed.is_none()
                && entry.cluster.is_active()
                && entry.health_status(now) != HealthStatus::Unhealthy
        })
    }

    /// What is to be done about a nomination. Unless its cluster `has_changed`, its nodes still serve.
    fn review(
        &self,
        placement: &Placement,
        old: &Nomination,
        has_changed: bool,
        now: Timestamp,
    ) -> Option<Step> {
        let scope = match self.scope_for(placement) {
            Err(it) if it.reason == Reason::QuotaExceeded && self.awaits_a_first_report(now) => {
                None
            }
            Err(_) => return Some(Step::Amend(None)),
            Ok(scope) => Some(scope),
        };
        let Some(entry) = self.clusters.get(&old.cluster) else { return Some(Step::Amend(None)) };
        let is_lost = !entry.cluster.is_active()
            || entry.health_status(now) == HealthStatus::Unhealthy
            || entry.observed.as_ref().is_some_and(|it| it.is_stale(now));
        if is_lost {
            return Some(Step::Amend(None));
        }
        let capacity = entry.observed.as_ref().map(|it| &it.capacity);
        let left = capacity.map_or(old.least_left, |it| share_left(it, old));
        let gained = (left < old.least_left).then(|| Nomination {
            least_left: left,
            progress_time: now,
            ..old.clone()
        });
        if gained.is_none() && now.since(old.progress_time) >= IN_VAIN {
            return Some(Step::Withdraw);
        }
        let keep = || gained.clone().map(|it| Step::Amend(Some(it)));
        // A new leader has yet to see the cluster, and one failed probe is no reason to start again.
        let Some(scope) = scope.filter(|_| has_changed && schedule::check_open(entry, now).is_ok())
        else {
            return keep();
        };

        let waiter = (placement, scope);
        let is_same = |Saving { nomination: new, victims }: &Saving| {
            victims.is_empty() && (&new.cluster, &new.nodes) == (&old.cluster, &old.nodes)
        };
        let replace = |plan: Option<Saving>| match plan {
            Some(plan) if is_same(&plan) => keep(),
            plan => Some(plan.map_or(Step::Amend(None), Step::Save)),
        };
        if old.is_preemption {
            return match self.coming_room(entry, waiter, now) {
                Some(nodes) if nodes == *old.nodes => keep(),
                Some(nodes) => Some(Step::Amend(Some(Nomination {
                    nodes: nodes.into(),
                    ..gained.unwrap_or_else(|| old.clone())
                }))),
                None => replace(self.plan_preemption(
                    placement,
                    &Vec::from_iter(0..self.clusters.iter().len()),
                    now,
                )),
            };
        }
        let emptying =
            Emptying::of(self, entry, waiter, &self.ahead_of(placement, &old.cluster), now);
        let Some(emptying) = emptying.ok().filter(|it| it.fits_on(&old.nodes)) else {
            return replace(self.plan_nomination(placement, now));
        };
        let best = emptying
            .least(None)
            .map(|(_, nodes)| Self::nomination_on(entry, waiter, nodes, false, now));
        // Others' pods come and go, so only a clear gain is worth another decision.
        match best.filter(|best| best.least_left + left / 10 < left) {
            Some(nomination) => Some(Step::Save(Saving { nomination, victims: Vec::new() })),
            None => keep(),
        }
    }
}
