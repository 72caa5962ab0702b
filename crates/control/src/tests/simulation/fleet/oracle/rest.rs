//! What must have been done by the time that nothing changes any more.

use anyhow::{Context, Result, bail, ensure};
use berth_model::Timestamp;
use berth_proto::v1::{MoveReason, PlacementState, WaitReason};

use super::Oracle;
use super::room::MOVE_TIMEOUT;
use crate::tests::simulation::fleet::events::Event;
use crate::tests::simulation::fleet::shown::{Listing, Move, Part, Shown};
use crate::tests::simulation::leader::NOW;

impl Oracle {
    pub fn check_rest(&mut self) -> Result<()> {
        for (number, shown) in self.listing.clone() {
            (self.check_departures(number, &shown))
                .and_then(|()| shown.under_way().try_for_each(|it| self.check_move(number, it)))
                .and_then(|()| self.check_wait(number, &shown))
                .with_context(|| format!("at rest, p{number}"))?;
        }
        Ok(())
    }

    pub fn check_wait_reason(&mut self, number: usize, reason: WaitReason) -> Result<()> {
        let shown = &self.listing[&number];
        ensure!(reason != WaitReason::Turn, "it waits for its turn at rest: p{number}");
        let is_stalled = |it: &Move| it.reason == MoveReason::Failover && it.start.is_none();
        let only_fails_over = !shown.moves.is_empty() && shown.moves.iter().all(is_stalled);
        if only_fails_over && shown.meets(&self.spec(number)) && self.is_braked() {
            ensure!(reason == WaitReason::FailoverPaused, "it does not name the brake: p{number}");
            self.events.count(Event::FailoverPaused);
        }
        Ok(())
    }

    fn check_departures(&self, number: usize, shown: &Shown) -> Result<()> {
        let (spec, staying) = (self.spec(number), staying(shown));
        for &Part { cluster, .. } in &staying {
            ensure!(!self.sites[cluster].is_drained, "it stays on a drained cluster");
            ensure!(self.allows(&spec, cluster), "it stays on a cluster that it does not allow");
            ensure!(!self.is_failover_due(number, cluster), "its failover is not noticed");
        }
        let clusters = Vec::from_iter(staying.iter().map(|it| it.cluster));
        ensure!(self.are_apart(&spec, &clusters), "it stays twice in one domain");
        for waiting in shown.moves.iter().filter(|it| it.start.is_none()) {
            let site = &self.sites[waiting.from];
            let has_cause = match waiting.reason {
                MoveReason::Failover => !site.is_well(),
                MoveReason::Drain => site.is_drained,
                MoveReason::NotAllowed => {
                    let members = Vec::from_iter(shown.members().iter().map(|it| it.cluster));
                    !self.allows(&spec, waiting.from)
                        || !self.are_apart(&spec, &members)
                        || members.len() > spec.most()
                }
                _ => true,
            };
            ensure!(has_cause, "a move whose cause has ended is not called off");
            ensure!(shown.state == PlacementState::Degraded, "it is to leave, but not DEGRADED");
        }
        Ok(())
    }

    fn check_move(&self, number: usize, under_way: &Move) -> Result<()> {
        let shown = &self.listing[&number];
        let is_surplus = under_way.reason == MoveReason::NotAllowed;
        let give_up = under_way.give_up.or(is_surplus.then_some(Timestamp::NEVER));
        let (start, give_up) = under_way.start.zip(give_up).context("no give_up_time")?;
        ensure!(give_up >= start + MOVE_TIMEOUT, "a move has less than its time");
        let is_sound = |it: &usize| self.sites[*it].is_well() && shown.move_from(*it).is_none();
        if under_way.to.iter().all(is_sound) {
            let is_ready = |it: &usize| shown.on(*it).is_some_and(|it| self.is_ready(number, it));
            let is_whole = shown.meets(&self.spec(number));
            ensure!(!(is_whole && under_way.to.iter().all(is_ready)), "a Ready move does not end");
            ensure!(NOW.get() <= give_up, "a move is neither abandoned nor extended");
        }
        Ok(())
    }

    fn check_wait(&mut self, number: usize, shown: &Shown) -> Result<()> {
        let spec = self.spec(number);
        if shown.state == PlacementState::Placed {
            return Ok(());
        }
        ensure!(!shown.moves.is_empty() || !shown.meets(&spec), "it is whole, but not PLACED");
        if let Some(choice) = self.way_out(&self.listing, number) {
            bail!("it waits, though some clusters would do: {choice:?}");
        }
        self.events.count(if !shown.moves.is_empty() {
            Event::WaitsToMove
        } else if self.choices(&self.listing, number, &shown.parts, |_| true).is_empty() {
            Event::WaitsForRoom
        } else {
            Event::WaitsForQuota
        });
        Ok(())
    }

    /// Clusters that would end its wait for certain.
    pub(super) fn way_out(&self, listing: &Listing, number: usize) -> Option<Vec<usize>> {
        let (shown, record) = (&listing[&number], &self.records[&number]);
        let (spec, kept, is_move) = (record.spec, staying(shown), !shown.moves.is_empty());
        let has = |reason| shown.moves.iter().any(|it| it.reason == reason);
        let destination = record.destination.filter(|_| has(MoveReason::Requested));
        let is_held_back = |it: &Move| {
            it.start.is_some()
                || (it.reason == MoveReason::Failover && !self.is_failover_due(number, it.from))
        };
        let is_resized = if spec.is_divided {
            !shown.meets(&spec)
        } else {
            kept.iter().any(|it| it.web != spec.web)
        };
        let needs_silent = is_resized && kept.iter().any(|it| !self.sites[it.cluster].is_well());
        let is_steered = destination.is_some() && (spec.is_divided || shown.moves.len() > 1);
        if shown.moves.iter().any(is_held_back) || needs_silent || is_steered {
            return None;
        }
        let is_barred = |cluster: usize| {
            let steady_for = NOW.get().since(self.sites[cluster].steady_since);
            let is_unsettled = spec.failover_after.is_some_and(|it| steady_for <= it);
            is_move && is_unsettled && record.lost.contains(&cluster)
        };
        let was_abandoned = |cluster| {
            record.abandoned.get(&cluster).is_some_and(|it| NOW.get() <= *it + MOVE_TIMEOUT)
        };
        if kept.iter().any(|it| was_abandoned(it.cluster)) {
            return None;
        }
        let is_open = |it| shown.on(it).is_none() && !is_barred(it) && !was_abandoned(it);
        let quota = self.quota_left(listing, spec.tenant).saturating_add(shown.member_cores());
        self.choices(listing, number, &kept, is_open).into_iter().find(|set| {
            spec.cores_on(set.len()) <= quota && destination.is_none_or(|it| set.contains(&it))
        })
    }
}

fn staying(shown: &Shown) -> Vec<Part> {
    shown.parts.iter().filter(|it| shown.move_from(it.cluster).is_none()).copied().collect()
}
