//! The part of a survey that decides who has room saved, and looks again at what is saved.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use berth_model::health::HealthStatus;
use berth_model::placement::{Nomination, Placement};
use berth_model::{ClusterName, Reason, Ticket, Timestamp};

use super::QueueTask;
use super::emptying::Emptying;
use super::nomination::{IN_VAIN, Saving, share_left};
use super::supposition::Want;
use super::survey::Debts;
use super::task::Step;
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::schedule::{self, Scope};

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
            ledger.perform(&task, now);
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
        for placement in nominees.iter() {
            let (tenant, clusters) =
                (&placement.key.tenant, placement.nominations().iter().map(|it| &it.cluster));
            let mut has_changed = clusters.clone().any(|it| changed.contains(it));
            if has_changed && self.debts.bars(tenant) {
                self.changed.extend(clusters.cloned());
                has_changed = false;
            }
            let before = ledger.effort.spent();
            let step = ledger.review(placement, has_changed, now);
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
        let patient = placements.nominees.iter().filter(|it| !it.has_preempted());
        let mut holders: HashMap<_, _> = patient.map(|it| (&it.key.tenant, it)).collect();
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
            let has_history = placement.loss.is_some() || !placement.is_blank();
            let kind = (placement.spec.shape(), has_history.then_some(placement.ticket));
            if self.hopeless.0.contains(&kind)
                || !placement.nominations().is_empty()
                || ledger.has_paused_failover(placement, now)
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
                take(ledger, displaced, Step::Amend(Vec::new()));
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

    /// What is to be done about a waiter's nominations. Unless one of their clusters `has_changed`,
    /// their nodes still serve.
    fn review(
        &self,
        placement: &Arc<Placement>,
        has_changed: bool,
        now: Timestamp,
    ) -> Option<Step> {
        let (old, drop_them) = (placement.nominations(), || Some(Step::Amend(Vec::new())));
        let scope = match self.scope_for(placement) {
            Err(it) if it.reason == Reason::QuotaExceeded && self.awaits_a_first_report(now) => {
                None
            }
            Err(_) => return drop_them(),
            Ok(scope) => Some(scope),
        };
        let is_lost = |entry: &ClusterEntry| {
            !entry.cluster.is_active()
                || entry.health_status(now) == HealthStatus::Unhealthy
                || entry.observed.as_ref().is_some_and(|it| it.is_stale(now))
        };
        let entries = old.iter().map(|it| self.clusters.get(&it.cluster).filter(|it| !is_lost(it)));
        let Some(entries) = entries.collect::<Option<Vec<_>>>() else { return drop_them() };
        let mut new = old.to_vec();
        for (nomination, entry) in new.iter_mut().zip(&entries) {
            let left = entry.observed.as_ref().map(|it| share_left(&it.capacity, nomination));
            if let Some(left) = left.filter(|left| *left < nomination.least_left) {
                (nomination.least_left, nomination.progress_time) = (left, now);
            }
        }
        if new.iter().all(|it| now.since(it.progress_time) >= IN_VAIN) {
            return Some(Step::Withdraw);
        }
        let amend = |new: Vec<Nomination>| (new != old).then_some(Step::Amend(new));
        // A new leader has yet to see the cluster, and one failed probe is no reason to start again.
        let are_open = entries.iter().all(|it| schedule::check_open(it, now).is_ok());
        let Some(scope) = scope.filter(|_| has_changed && are_open) else { return amend(new) };

        let each = new
            .iter()
            .zip(entries)
            .map(|(it, entry)| self.renewed(placement, scope, entry, it, now));
        let Some(renewed) = each.collect::<Option<Vec<_>>>() else {
            let plan = match placement.has_preempted() {
                true => self.plan_preemption(
                    placement,
                    &Vec::from_iter(0..self.clusters.iter().len()),
                    now,
                ),
                false => self.plan_nomination(placement, now),
            };
            return match plan {
                Some(plan) if plan.victims.is_empty() && saves_the_same(&plan.nominations, old) => {
                    amend(new)
                }
                Some(plan) => Some(Step::Save(plan)),
                None => drop_them(),
            };
        };
        match placement.has_preempted() || saves_the_same(&renewed, old) {
            true => amend(renewed),
            false => Some(Step::Save(Saving { nominations: renewed, victims: Vec::new() })),
        }
    }

    /// A nomination with the nodes of its cluster that now serve best. `None` if they no longer serve.
    fn renewed(
        &self,
        placement: &Placement,
        scope: Scope<'_>,
        entry: &ClusterEntry,
        old: &Nomination,
        now: Timestamp,
    ) -> Option<Nomination> {
        let want = Want::new(placement, scope, &old.share);
        if old.is_preemption {
            return Some(Nomination {
                nodes: self.coming_room(entry, &want, now)?.into(),
                ..old.clone()
            });
        }
        let emptying =
            Emptying::of(self, entry, &want, &self.ahead_of(placement, &old.cluster), now);
        let best = emptying.ok().filter(|it| it.fits_on(&old.nodes))?.least(None);
        let best = best.map(|(_, nodes)| Self::nomination_on(entry, &want, nodes, false, now));
        let left = share_left(&entry.observed.as_ref()?.capacity, old);
        // Others' pods come and go, so only a clear gain is worth another decision.
        Some(best.filter(|best| best.least_left + left / 10 < left).unwrap_or_else(|| old.clone()))
    }
}

fn saves_the_same(one: &[Nomination], other: &[Nomination]) -> bool {
    let [one, other] =
        [one, other].map(|all| all.iter().map(|it| (&it.cluster, &it.share, &it.nodes)));
    one.eq(other)
}
