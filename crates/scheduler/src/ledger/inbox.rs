//! Decides when each cluster is settled, and whether in place or by another thread.
//!
//! A cluster has one settlement under way at a time. Calls go on meanwhile, and its result is
//! merged with what they did. If that fails twice running, the next has the cluster's turn.

use std::mem;
use std::sync::Arc;

use berth_model::{ClusterName, Timestamp};

use super::reports::{Arrival, Sighting};
use super::{Ledger, Settled, Settlement};

const CONFLICTS: u8 = 2;

/// What one cluster has waiting. A cluster with nothing waiting has none.
#[derive(Default)]
pub(super) struct Inbox {
    waiting: Option<Arrival>,
    /// Whether a call has made a settlement necessary.
    is_wanted: bool,
    running: Option<Running>,
    /// Of the latest settlements, in a row.
    conflicts: u8,
}

struct Running {
    serial: u64,
    /// Its observation and changes are with the settlement.
    arrival: Option<Arrival>,
    was_wanted: bool,
    /// Once it is back, while a call has the cluster's turn.
    result: Option<Settled>,
}

impl Inbox {
    /// Newest first.
    pub(super) fn arrivals(&self) -> impl Iterator<Item = &Arrival> {
        self.waiting.iter().chain(self.running.iter().flat_map(|running| &running.arrival))
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Whether the cluster's room is yet to be brought in line with a call.
    pub(super) fn follows_call(&self) -> bool {
        self.is_wanted || self.running.as_ref().is_some_and(|running| running.was_wanted)
    }

    fn is_back(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.result.is_some())
    }

    fn can_advance(&self) -> bool {
        !self.is_running() || self.is_back()
    }

    pub(super) fn has_turn(&self) -> bool {
        self.conflicts >= CONFLICTS || self.is_back()
    }
}

impl Ledger {
    /// Whether [`Self::take_settlements`] has anything to do.
    pub fn has_settlements_to_take(&self) -> bool {
        !self.settlements.is_empty() || self.inboxes.values().any(Inbox::can_advance)
    }

    /// The settlements that are to be [run](Settlement::run) elsewhere and [handed back](Self::finish_settlement).
    /// Call it after any other call, under no savepoint.
    pub fn take_settlements(&mut self, now: Timestamp) -> Vec<Settlement> {
        let ready = self.inboxes.iter().filter(|(_, inbox)| inbox.can_advance());
        for name in ready.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.advance(&name, now);
        }
        mem::take(&mut self.settlements)
    }

    pub fn finish_settlement(&mut self, settled: Settled, now: Timestamp) {
        let (name, inbox) = (settled.cluster.clone(), self.inboxes.get_mut(&settled.cluster));
        match inbox.and_then(|it| it.running.as_mut()).filter(|it| it.serial == settled.serial) {
            Some(running) => running.result = Some(settled),
            None => self.garbage.push(Box::new(settled)),
        }
        self.advance(&name, now);
    }

    /// What has been replaced, and takes too long to free between two calls.
    pub fn take_garbage(&mut self) -> Vec<Box<dyn Send>> {
        mem::take(&mut self.garbage)
    }

    pub(super) fn deliver(&mut self, name: &ClusterName, mut arrival: Arrival, now: Timestamp) {
        let inbox = self.inboxes.entry(name.clone()).or_default();
        if let Some(replaced) = inbox.waiting.take().and_then(|earlier| arrival.follow(earlier)) {
            self.garbage.push(Box::new(replaced));
        }
        inbox.waiting = Some(arrival);
        self.advance(name, now);
    }

    pub(super) fn want_settlement(&mut self, name: &ClusterName) {
        self.inboxes.entry(name.clone()).or_default().is_wanted = true;
    }

    /// For a cluster whose nodes are no longer as they were settled, so that none may be promised.
    pub(super) fn settle_before_all_else(&mut self, name: &ClusterName, now: Timestamp) {
        if !self.settle_in_place(name, now) {
            let inbox = self.inboxes.entry(name.clone()).or_default();
            (inbox.is_wanted, inbox.conflicts) = (true, CONFLICTS);
        }
    }

    /// Settles a cluster again, if it is small. Returns whether nothing is left to do.
    pub(super) fn settle_in_place(&mut self, name: &ClusterName, now: Timestamp) -> bool {
        // It would change allocations that the rehearsal left alone.
        if self.inboxes.contains_key(name) || self.effort.is_replaying() {
            return self.observed(name).is_none();
        }
        let Some(settlement) = self.settlement(name, None) else { return true };
        self.may_settle_in_place(&settlement) && self.take_in(&mut settlement.run(), true, now)
    }

    fn may_settle_in_place(&mut self, settlement: &Settlement) -> bool {
        let is_free =
            !self.is_taken_by_call(&settlement.cluster) || self.has_turn(Some(&settlement.cluster));
        let steps = settlement.steps_up_to(self.settling_allowance).filter(|_| is_free);
        self.settling_allowance -= steps.unwrap_or(0);
        steps.is_some()
    }

    fn advance(&mut self, name: &ClusterName, now: Timestamp) {
        let Some(mut inbox) = self.inboxes.remove(name) else { return };
        if inbox.is_back() && !self.is_taken_by_call(name) {
            let remains = self.conclude(name, &mut inbox, now);
            remains.into_iter().for_each(|it| self.garbage.push(Box::new(it)));
        }
        if !inbox.is_running() {
            self.begin(name, &mut inbox, now);
        }
        if inbox.is_running() || inbox.is_wanted || inbox.waiting.is_some() {
            self.inboxes.insert(name.clone(), inbox);
        }
    }

    fn begin(&mut self, name: &ClusterName, inbox: &mut Inbox, now: Timestamp) {
        let (observed, sighting) =
            (self.observed(name), inbox.waiting.as_ref().and_then(|it| it.sighting.as_ref()));
        let is_due = |it: &Sighting| {
            it.is_new() || observed.and_then(|it| it.due).is_some_and(|due| it.time > due)
        };
        let has_backlog = observed.is_some_and(|observed| !observed.backlog.is_empty());
        let is_needed = inbox.is_wanted || sighting.is_some_and(is_due);
        let Some(settlement) = is_needed.then(|| self.settlement(name, sighting)).flatten() else {
            let arrival = mem::take(inbox).waiting;
            return arrival.into_iter().for_each(|arrival| self.take_effect(name, arrival, now));
        };
        let is_in_place = self.may_settle_in_place(&settlement);
        // A backlog changes allocations faster than a settlement could be merged with them.
        if has_backlog && !is_in_place {
            return;
        }
        let mut arrival = inbox.waiting.take();
        if let Some(sighting) = arrival.as_mut().and_then(|it| it.sighting.as_mut()) {
            (sighting.whole, sighting.changes) = (None, Vec::new());
        }
        let (serial, was_wanted) = (settlement.serial, mem::take(&mut inbox.is_wanted));
        let running = inbox.running.insert(Running { serial, arrival, was_wanted, result: None });
        if is_in_place {
            running.result = Some(settlement.run());
            self.conclude(name, inbox, now);
        } else {
            self.settlements.push(settlement);
        }
    }

    /// Returns what is left of the result, which is as large as the cluster.
    fn conclude(
        &mut self,
        name: &ClusterName,
        inbox: &mut Inbox,
        now: Timestamp,
    ) -> Option<Settled> {
        let Some(Running { mut arrival, was_wanted, result: Some(mut settled), .. }) =
            inbox.running.take()
        else {
            return None;
        };
        match settled.observation().map(Arc::clone) {
            // The changes were made from another observation, and so are those that wait.
            None => {
                for arrival in arrival.iter_mut().chain(&mut inbox.waiting) {
                    arrival.needs_observation |=
                        arrival.sighting.take_if(|it| it.whole.is_none()).is_some();
                }
                inbox.is_wanted |= was_wanted;
            }
            Some(_) if self.take_in(&mut settled, inbox.conflicts >= CONFLICTS, now) => {
                inbox.is_wanted |= settled.has_displaced;
                inbox.conflicts = 0;
            }
            Some(observation) => {
                inbox.conflicts = inbox.conflicts.saturating_add(1);
                inbox.is_wanted = true;
                if let Some(mut earlier) = arrival.take() {
                    earlier
                        .sighting
                        .iter_mut()
                        .for_each(|it| it.whole = Some(Arc::clone(&observation)));
                    match &mut inbox.waiting {
                        Some(later) => drop(later.follow(earlier)),
                        None => inbox.waiting = Some(earlier),
                    }
                }
            }
        }
        arrival.into_iter().for_each(|arrival| self.take_effect(name, arrival, now));
        Some(settled)
    }
}
