//! Works out on a snapshot what the queue should do next, so that a fruitless try costs the
//! decision loop nothing.
//!
//! It goes through the waiters in the queue's order, and admits or preempts on the snapshot as it
//! goes, so that each sees what those before it have taken.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use berth_model::placement::Placement;
use berth_model::{Reason, TenantName, Timestamp};

use super::admission::{Admission, Occasion};
use super::floors::Floors;
use super::index::{QueueKey, Waiter};
use super::news::{News, Seen};
use super::openings::{Chances, Openings};
use super::saving::Saver;
use super::task::Step;
use super::{PlacementIndex, Progress, QueueTask, Tenancy};
use crate::ledger::Ledger;

/// With so many, or with one and so many steps of work, the survey ends, so that the tasks are done
/// while its snapshot is still fresh.
const MAX_TASKS: usize = 8 * PART;
const MAX_WORK: u64 = 4 * ALLOWANCE;
/// So many tasks are handed over at a time, to be performed while the next are found.
const PART: usize = 512;
/// The steps of fruitless work that a tenant may cause in one survey: about a twentieth of a second.
const ALLOWANCE: u64 = 5_000_000;

/// The work that each tenant has caused in vain. One that is in debt sits out, so that no number
/// or size of waiters holds up another tenant's.
#[derive(Default)]
pub(super) struct Debts(HashMap<Tenancy, u64>);

impl Debts {
    pub(super) fn repay(&mut self) {
        self.0.retain(|_, debt| {
            *debt = debt.saturating_sub(ALLOWANCE);
            *debt > 0
        });
    }

    pub(super) fn add(&mut self, tenant: &Tenancy, steps: u64) {
        *self.0.entry(tenant.clone()).or_default() += steps;
    }

    pub(super) fn bars(&self, tenant: &Tenancy) -> bool {
        self.0.get(tenant).is_some_and(|debt| *debt >= ALLOWANCE)
    }
}

/// Remembers from one survey to the next what has been tried. A new one tries everything.
#[derive(Default)]
pub struct Surveyor {
    seen: Seen,
    news: News,
    /// The tenants that had a waiter refused for their quota.
    over_quota: BTreeSet<TenantName>,
    floors: Floors,
    debts: Debts,
    saver: Saver,
}

/// One survey's way through the queue.
struct Pass<'a> {
    ledger: &'a mut Ledger,
    surveyor: &'a mut Surveyor,
    openings: Openings,
    /// The shapes that have been refused.
    refused: HashSet<u64>,
    tasks: Vec<QueueTask>,
    hand_over: &'a mut dyn FnMut(&[QueueTask]),
    /// Whether a task has put victims in the queue, or freed their holds or saved room. The pass
    /// does not go back for those who could now fit, so it must admit nobody past them.
    has_freed_room: bool,
    /// For the next survey.
    next: News,
    now: Timestamp,
}

impl Surveyor {
    /// `ledger` is a snapshot. Room is saved for those that have waited for `patience`. The tasks are
    /// handed over in parts, to be [performed](Ledger::perform) in order before the next snapshot.
    /// Returns the steps of work that it took.
    pub fn survey(
        &mut self,
        mut ledger: Ledger,
        patience: Duration,
        now: Timestamp,
        mut hand_over: impl FnMut(&[QueueTask]),
    ) -> u64 {
        self.notice(&ledger, now);
        self.debts.repay();
        let openings = Openings::new(&ledger, &self.news.clusters, now);
        let (refused, tasks, has_freed_room, next) = Default::default();
        let mut pass = Pass {
            ledger: &mut ledger,
            surveyor: self,
            openings,
            refused,
            tasks,
            hand_over: &mut hand_over,
            has_freed_room,
            next,
            now,
        };
        let is_complete = pass.run().is_some();
        let Pass { mut tasks, mut next, .. } = pass;
        let handed_over = tasks.len() / PART * PART;
        if is_complete {
            self.news = News::default();
            self.saver.save(&mut ledger, &mut tasks, patience, now);
        }
        hand_over(&tasks[handed_over..]);
        self.news.clusters.append(&mut next.clusters);
        self.news.waiters.extend(next.waiters);
        self.seen.accounts = ledger.accounts;
        // Those accounts already lack the victims' holds, so the next survey would see no relief.
        let relieved = tasks
            .iter()
            .flat_map(QueueTask::victims)
            .filter_map(|it| self.over_quota.take(it.workload.tenant.as_ref()?));
        self.news.tenants.extend(relieved.map(Some));
        ledger.effort.spent()
    }

    /// Whether the last survey may have left a tenant's waiters for the next.
    pub(in crate::ledger) fn has_put_any_off(&self) -> bool {
        self.debts.0.keys().any(|tenant| self.debts.bars(tenant))
    }

    fn notice(&mut self, ledger: &Ledger, now: Timestamp) {
        let Self { seen, news, over_quota, floors, saver, .. } = self;
        for cluster in seen.changed_clusters(ledger, now) {
            news.clusters.insert(cluster.clone());
            saver.note_change(Some(cluster));
        }
        for (key @ (line, ticket), waiter) in seen.changed_waiters(ledger) {
            news.waiters.insert(*ticket, key.clone());
            floors.add(line, waiter);
        }
        floors.renew_if_due(&ledger.placements, now);
        let relieved = over_quota.extract_if(.., |tenant| seen.is_charged_less(ledger, tenant));
        for tenant in relieved.chain(seen.changed_tenants(ledger).cloned()) {
            news.tenants.insert(Some(tenant));
            saver.note_change(None);
        }
        *seen = Seen::of(ledger, now);
    }
}

impl Pass<'_> {
    /// Those to whom there may be news, in the order of their keys.
    fn worth_a_visit<'a>(
        &mut self,
        placements: &'a PlacementIndex,
    ) -> Vec<(&'a QueueKey, &'a Waiter)> {
        let Surveyor { news, floors, .. } = &*self.surveyor;
        let new = news.waiters.values().filter_map(|key| placements.queue.get_key_value(key));
        let mut new = Vec::from_iter(new);
        new.sort_by_key(|(key, _)| *key);
        if news.clusters.is_empty() && news.tenants.is_empty() {
            return new;
        }
        let (may_serve, mut rest, mut all) =
            (self.openings.sieve(self.ledger), &new[..], Vec::new());
        for line in placements.lines.keys() {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|(key, _)| key.0 == *line));
            let has_hope = floors.of(line).is_none_or(|floor| may_serve(line.priority.0, floor));
            match has_hope || news.tenants.contains(&line.tenant) {
                true => all.extend(placements.in_line(line)),
                false => all.extend(own),
            }
        }
        all
    }

    /// `None` if it ended early.
    fn run(&mut self) -> Option<()> {
        let placements = self.ledger.placements.clone();
        let waiters = self.worth_a_visit(&placements);
        let fleet = self.ledger.fleet_size();
        for level in waiters.chunk_by(|one, next| one.0.0.priority == next.0.0.priority) {
            let mut lines: Vec<_> =
                level.chunk_by(|one, next| one.0.0.tenant == next.0.0.tenant).collect();
            let first_of = |line: &[(&QueueKey, &Waiter)], place, share| {
                Some(Reverse((share, line.first()?.0.1, place)))
            };
            let firsts = lines.iter().enumerate().filter_map(|(place, line)| {
                first_of(line, place, self.ledger.share_of(&line[0].0.0.tenant, &fleet))
            });
            let mut firsts: BinaryHeap<_> = firsts.collect();
            while let Some(Reverse((mut share, _, place))) = firsts.pop() {
                let &(key, waiter) = lines[place].split_off_first()?;
                if self.visit(key, waiter)? {
                    share = self.ledger.share_of(&key.0.tenant, &fleet);
                    (self.tasks.len() < MAX_TASKS && self.ledger.effort.spent() < MAX_WORK)
                        .then_some(())?;
                }
                firsts.extend(first_of(lines[place], place, share));
            }
        }
        Some(())
    }

    /// Returns whether it has a task, or `None` if the survey must end before it.
    fn visit(&mut self, key @ (line, ticket): &QueueKey, waiter: &Waiter) -> Option<bool> {
        let news = &mut self.surveyor.news;
        let is_new = news.waiters.remove(ticket).is_some();
        let needs_news = !is_new && !news.tenants.contains(&line.tenant);
        let chances = self.openings.chances(self.ledger, waiter, line.priority.0, needs_news);
        if !is_new && chances.is_empty() {
            return Some(false);
        }
        // One before it may have preempted it.
        let Some(placement) = self.ledger.placements.get(&waiter.placement.key).cloned() else {
            return Some(false);
        };
        if self.ledger.is_unconfirmed(&placement) {
            return Some(false);
        }
        if self.ledger.has_paused_failover(&placement, self.now) {
            self.next.waiters.insert(*ticket, key.clone());
            if self.ledger.unmet_goals(&placement, self.now).next().is_none() {
                return Some(false);
            }
        }
        let namesakes =
            self.ledger.allocations.with_same_name(placement.spec.workload()).next().is_some();
        let is_plain = !namesakes && placement.is_blank();
        if is_plain && self.refused.contains(&placement.spec.shape()) {
            return Some(false);
        }
        if self.surveyor.debts.bars(&line.tenant) {
            self.next.waiters.insert(*ticket, key.clone());
            return Some(false);
        }

        let before = self.ledger.effort.spent();
        let step = self.try_out(&placement, &chances);
        let spent = self.ledger.effort.spent() - before;
        let Some(step) = step else {
            self.surveyor.debts.add(&line.tenant, spent);
            self.refused.extend(is_plain.then(|| placement.spec.shape()));
            return Some(false);
        };
        // The task may come out otherwise, and leave the room that it has taken here.
        let present = self.ledger.placements.get(&placement.key);
        let parts = present.iter().flat_map(|it| &it.parts).map(|part| &part.cluster);
        for cluster in
            parts.chain(present.iter().flat_map(|it| it.nominations()).map(|it| &it.cluster))
        {
            self.next.clusters.insert(cluster.clone());
            self.ledger
                .clusters
                .position(cluster)
                .into_iter()
                .for_each(|it| self.openings.note_change(it));
        }
        self.next.waiters.insert(*ticket, key.clone());
        if self.has_freed_room && matches!(step, Step::Admit) {
            return None;
        }
        self.has_freed_room |= !placement.nominations().is_empty()
            || matches!(&step, Step::Save(plan) if !plan.victims.is_empty());
        self.tasks.push(QueueTask {
            placement,
            step,
            is_large: 2 * spent > self.ledger.config.step_work,
        });
        if self.tasks.len().is_multiple_of(PART) {
            (self.hand_over)(&self.tasks[self.tasks.len() - PART..]);
        }
        Some(true)
    }

    fn try_out(&mut self, placement: &Arc<Placement>, chances: &Chances) -> Option<Step> {
        let (key, now, mut progress) = (&placement.key, self.now, Progress::default());
        let admission =
            self.ledger.admit(key, Occasion::Queue, Some(&chances.to_fit), &mut progress, now);
        let is_over_quota = match admission {
            Admission::Met | Admission::Unfinished => return Some(Step::Admit),
            _ if progress.has_arranged => return Some(Step::Admit),
            Admission::Barred(_) => return None,
            Admission::Refused(refusal) => refusal.is_over_quota(),
            Admission::Paused(_) => false,
        };
        if is_over_quota
            || self.ledger.scope_for(placement).is_err_and(|it| it.reason == Reason::QuotaExceeded)
        {
            self.surveyor.over_quota.extend(key.tenant.clone());
            return None;
        }
        if placement.has_preempted() {
            return None;
        }
        let plan = self.ledger.plan_preemption(placement, &chances.to_preempt, now)?;
        self.ledger.save_room(placement, &plan, now);
        // Victims that had only holds have left their room already.
        if !plan.victims.is_empty() {
            self.ledger.admit(key, Occasion::Queue, Some(&chances.to_preempt), &mut progress, now);
        }
        Some(Step::Save(plan))
    }
}
