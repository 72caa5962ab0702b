//! Holds what Berth says of each placement against the oracle's own record.

use std::cmp::Ordering;

use anyhow::{Context, Result, ensure};
use berth_model::allocation::Allocation;
use berth_model::placement::PlacementState;
use berth_scheduler::PlacementStatus;

use super::{Nomination, Oracle, Request, Saved, Standing};
use crate::tests::simulation::leader::NOW;
use crate::tests::simulation::placements::calls::{TENANTS, cluster_of, number_of};
use crate::tests::simulation::placements::events::Event;

pub fn status_of(statuses: &[PlacementStatus], number: usize) -> Option<&PlacementStatus> {
    statuses.iter().find(|it| number_of(it.placement.key.name.as_str()) == number)
}

impl Oracle {
    /// Takes in the waits and nominations that have ended, and returns whether there were any.
    pub fn check_statuses(&mut self, statuses: &[PlacementStatus]) -> Result<bool> {
        ensure!(
            statuses.len() == self.requests.len(),
            "other placements are listed than were made"
        );
        let mut has_changed = false;
        for number in self.requests.keys().copied().collect::<Vec<_>>() {
            let status = status_of(statuses, number).context("a placement is not listed")?;
            let checked = self.follow(number, status).and_then(|has_ended| {
                has_changed |= has_ended;
                self.check_status(&self.requests[&number], status)
            });
            checked.with_context(|| format!("p{number}: {:?}", status.obstacle))?;
        }
        for tenant in 0..TENANTS {
            let own = self.waiters().filter(|it| it.spec.tenant == tenant);
            let patient = own.filter_map(Request::nomination).filter(|it| !it.is_preemption);
            ensure!(patient.count() <= 1, "a tenant has two nominations\nt{tenant}");
        }
        self.check_positions(statuses).map(|()| has_changed)
    }

    fn follow(&mut self, number: usize, status: &PlacementStatus) -> Result<bool> {
        let (request, shown) = (&self.requests[&number], &status.placement);
        let Some(wait) = &request.wait else { return Ok(false) };
        let saved = shown.nominations().first().map(Saved::of);
        let is_dropped = wait.nomination.is_some() && saved.is_none();

        if let Some(saved) = &saved {
            // Room that is coming may turn out to be on other nodes of the same cluster.
            let is_recorded = wait.nomination.as_ref().is_some_and(|it| {
                it.saved == *saved || (it.is_preemption && it.saved.cluster == saved.cluster)
            });
            ensure!(is_recorded, "room is saved without a decision\n{saved:?}");
        }
        if shown.waiting.is_none() {
            let is_due =
                request.spec.timeout.is_some_and(|it| *wait.since.start() + it <= NOW.get());
            ensure!(is_due, "it has left the queue for no reason");
        }
        if is_dropped {
            self.events.count(Event::NominationDropped);
            self.forfeit_nomination(number);
        }
        let wait = &mut self.requests.get_mut(&number).unwrap().wait;
        if shown.waiting.is_none() {
            self.events.count(Event::GaveUp);
            *wait = None;
        }
        if let Some(wait) = wait {
            wait.nomination =
                wait.nomination.take().zip(saved).map(|(it, saved)| Nomination { saved, ..it });
        }
        Ok(is_dropped || wait.is_none())
    }

    fn check_status(&self, request: &Request, status: &PlacementStatus) -> Result<()> {
        let (promise, parts) = (self.promise_of(request), status.placement.parts.iter());
        let listed: Vec<_> =
            parts.map(|it| (cluster_of(it.cluster.as_str()), it.allocation)).collect();
        let expected = Vec::from_iter(promise.map(|it| (it.cluster, it.owner.id)));
        ensure!(listed == expected, "it lists other clusters than it should\n{listed:?}");
        let expected = match promise {
            None if request.wait.is_some() => PlacementState::Waiting,
            None => PlacementState::Expired,
            Some(it)
                if (it.standing, it.spec.replicas) == (Standing::Live, request.spec.replicas) =>
            {
                PlacementState::Placed
            }
            Some(_) => PlacementState::Degraded,
        };
        let state = status.placement.state();
        ensure!(state == expected, "it is {state}, and not {expected}");
        ensure!(
            status.position.is_some() == request.wait.is_some(),
            "it has a position, or lacks one"
        );
        Ok(())
    }

    fn check_positions(&mut self, statuses: &[PlacementStatus]) -> Result<()> {
        let position = |it: &Request| status_of(statuses, it.number).and_then(|it| it.position);
        let mut queue: Vec<_> = self.waiters().collect();
        queue.sort_by_key(|it| position(it));
        let mut is_by_share = false;
        for (index, ahead) in queue.iter().enumerate() {
            ensure!(position(ahead) == Some(index + 1), "positions are not 1, 2, 3...");
            for behind in &queue[index + 1..] {
                let (one, other) = (ahead.number, behind.number);
                ensure!(
                    !self.surely_precedes(behind, ahead),
                    "the order is wrong\np{one}, p{other}"
                );
                is_by_share |= ahead.spec.priority == behind.spec.priority
                    && ahead.created > behind.created
                    && self.compare_shares(ahead.spec.tenant, behind.spec.tenant)
                        == Some(Ordering::Less);
            }
        }
        if is_by_share {
            self.events.count(Event::OrderedByShare);
        }
        Ok(())
    }

    pub fn check_survival(
        &mut self,
        before: &[PlacementStatus],
        after: &[PlacementStatus],
    ) -> Result<()> {
        for (old, new) in before.iter().zip(after) {
            let key = &old.placement.key;
            ensure!(old.position == new.position, "a new leader has another order\n{key}");
            ensure!(
                old.placement == new.placement,
                "a new leader has another placement\n{old:?}\n{new:?}"
            );
        }
        if self.waiters().count() > 1 {
            self.events.count(Event::OrderSurvived);
        }
        if self.waiters().any(|it| it.nomination().is_some()) {
            self.events.count(Event::SavedRoomSurvived);
        }
        Ok(())
    }

    /// The database must have exactly the allocations that the decisions and the calls add up to.
    pub fn check_stored(&self, stored: &[Allocation]) -> Result<()> {
        let (found, made) = (stored.len(), self.promises.len());
        ensure!(found == made, "{found} allocations are stored, and {made} were made");
        for promise in &self.promises {
            let row = stored.iter().find(|row| row.id == promise.owner.id);
            let state = row.with_context(|| format!("{promise:?} is not stored"))?.state;
            ensure!(
                state.is_live() == promise.standing.is_open(),
                "{promise:?} is stored as {state}"
            );
        }
        Ok(())
    }
}
