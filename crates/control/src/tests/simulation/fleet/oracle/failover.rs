//! When a move may start, and where it may go, by `docs/moves.md`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use berth_proto::v1::MoveReason;

use super::{Change, Oracle};
use crate::tests::simulation::fleet::cluster::PROBE_INTERVAL;
use crate::tests::simulation::fleet::events::Event;
use crate::tests::simulation::fleet::shown::Move;
use crate::tests::simulation::leader::NOW;

const RATE: usize = 5;
const LONGEST_WAIT_AFTER_BRAKE: Duration = Duration::from_mins(2);

impl Oracle {
    pub(super) fn check_starts(&mut self, change: Change) -> Result<()> {
        let Change { spec, before, after, earlier, .. } = change;
        let mut has_failed_over = false;
        for started in after.under_way() {
            if before.is_leaving(started.from) {
                continue;
            }
            self.events.count(match started.reason {
                MoveReason::Failover => Event::FailoverStarted,
                MoveReason::Drain => Event::DrainStarted,
                MoveReason::NotAllowed => Event::NotAllowedStarted,
                _ => Event::RequestedStarted,
            });
            if spec.is_divided {
                self.events.count(Event::ShareMoved);
            }
            if self.quota_left(earlier, spec.tenant)
                < before.on(started.from).map_or(0, |it| it.web)
            {
                self.events.count(Event::MovedAtQuota);
            }
            match started.reason {
                MoveReason::Failover => {
                    self.check_failover(change, started)?;
                    has_failed_over = true;
                }
                MoveReason::Drain => ensure!(self.sites[started.from].is_drained, "not drained"),
                _ => {}
            }
        }
        if has_failed_over {
            self.failover_starts.push(NOW.get());
            let in_a_second = |it: &&_| NOW.get().since(**it) < Duration::from_secs(1);
            let count = self.failover_starts.iter().filter(in_a_second).count();
            ensure!(count <= RATE, "failovers start faster than the rate");
            self.check_order(change)?;
        }
        self.forget_former_clusters(change);
        change.added().try_for_each(|it| self.check_destination(change, it.cluster))
    }

    fn forget_former_clusters(&mut self, Change { number, spec, .. }: Change) {
        for cluster in 0..self.sites.len() {
            if self.pods_of(number, cluster).next().is_none() {
                self.record(number).left.remove(&cluster);
            }
            let healthy_since = self.sites[cluster]
                .last_unhealthy
                .map_or(self.term_start, |it| it.max(self.term_start));
            if spec.failover_after.is_none_or(|it| NOW.get() >= healthy_since + it) {
                self.record(number).fled.remove(&cluster);
            }
        }
    }

    fn check_failover(&mut self, change: Change, started: &Move) -> Result<()> {
        let after = change.spec.failover_after.context("it has no failover_after")?;
        let since = self.sites[started.from].unhealthy_since;
        let since = since.context("it fails over from a cluster that is not unhealthy")?;
        ensure!(NOW.get() >= since + after, "it fails over before failover_after");
        ensure!(!self.is_braked(), "it fails over under the brake");
        if let Some(braked) = self.braked {
            let earliest = braked + after.min(LONGEST_WAIT_AFTER_BRAKE);
            ensure!(NOW.get() >= earliest, "it fails over too soon after the brake");
            self.events.count(Event::FailoverAfterBrake);
        }
        Ok(())
    }

    fn check_order(&mut self, change: Change) -> Result<()> {
        let mut without = self.listing.clone();
        without.insert(change.number, change.before.clone());
        for (&other, shown) in &self.listing {
            if !shown.moves.iter().any(|it| it.reason == MoveReason::Failover && it.start.is_none())
            {
                continue;
            }
            self.events.count(Event::FailoverLeftAnotherWaiting);
            if self.spec(other).priority > change.spec.priority
                && change.earlier.get(&other).is_some_and(|it| it.parts == shown.parts)
                && let Some(choice) = self.way_out(&without, other)
            {
                bail!("it fails over ahead of a higher priority: p{other} fits on {choice:?}");
            }
        }
        Ok(())
    }

    fn check_destination(&mut self, change: Change, cluster: usize) -> Result<()> {
        let is_unhealthy = self.sites[cluster].unhealthy_since.is_some();
        let record = self.record(change.number);
        if record.destination == Some(cluster) {
            record.left.remove(&cluster);
            record.fled.remove(&cluster);
        }
        ensure!(
            !record.left.contains(&cluster),
            "it returns before its pods have gone: c{cluster}"
        );
        let has_fled = record.fled.remove(&cluster);
        if change.after.under_way().any(|it| it.to.contains(&cluster)) {
            ensure!(!is_unhealthy, "it moves to an UNHEALTHY cluster: c{cluster}");
            ensure!(!has_fled, "it moves back to a cluster that was just unhealthy: c{cluster}");
            if record.lost.contains(&cluster) {
                self.events.count(Event::MovedBack);
            }
        }
        Ok(())
    }

    /// Whether a failover from there is due for certain, whatever the leader made of any gap.
    pub(super) fn is_failover_due(&self, number: usize, cluster: usize) -> bool {
        let site = &self.sites[cluster];
        let is_down = site.is_timely() && !site.has_answered && site.unhealthy_since.is_some();
        let is_over = |after: Duration| {
            let after_brake = self.calm_since + after.min(LONGEST_WAIT_AFTER_BRAKE);
            NOW.get() > (site.steady_since + after).max(after_brake + PROBE_INTERVAL * 2)
        };
        is_down && self.spec(number).failover_after.is_some_and(is_over)
    }
}
