//! A placement loses a cluster only for the reasons that `docs/queue.md` lists.

use anyhow::{Result, bail, ensure};
use berth_proto::v1::MoveReason;

use super::room::MOVE_TIMEOUT;
use super::{Change, Oracle};
use crate::tests::simulation::fleet::calls::Call;
use crate::tests::simulation::fleet::events::Event;
use crate::tests::simulation::fleet::shown::{Move, Part};
use crate::tests::simulation::leader::NOW;

impl Change<'_> {
    pub(super) fn is_taken_away(&self, part: &Part) -> bool {
        self.preempted.contains(&part.id)
            || matches!(self.call, Some(Call::Release(number, it) | Call::ReportFailure(number, it))
                if (number, it.id) == (self.number, part.id))
    }

    pub(super) fn is_cancelled(&self) -> bool {
        matches!(self.call, Some(Call::Cancel(number, _)) if number == self.number)
    }

    fn keeps(&self, cluster: usize) -> bool {
        self.before.on(cluster).is_some_and(|it| self.after.has(it) || self.is_taken_away(it))
    }

    /// Whether it had more clusters or replicas than its spec asks, and still has enough.
    fn sheds_surplus(&self) -> bool {
        let (Self { spec, before, after, .. }, members) = (self, self.before.members());
        let has_surplus = members.len() > spec.most()
            || (spec.is_divided && before.member_cores() > spec.cores_on(members.len()));
        let taken = before.parts.iter().filter(|it| self.is_taken_away(it)).count();
        has_surplus && after.members().len() + taken >= spec.min
    }
}

impl Oracle {
    pub(super) fn check_losses(&mut self, change: Change) -> Result<()> {
        let Change { number, before, after, .. } = change;
        for part in before.parts.iter().filter(|it| !after.has(it)) {
            let event = self.explain(change, part)?;
            self.events.count(event);
            let record = self.record(number);
            record.lost.insert(part.cluster);
            match event {
                Event::MoveFinished => {
                    record.left.insert(part.cluster);
                    let reason = before.move_from(part.cluster).map(|it| it.reason);
                    record
                        .fled
                        .extend((reason == Some(MoveReason::Failover)).then_some(part.cluster));
                }
                Event::MoveAbandoned => drop(record.abandoned.insert(part.cluster, NOW.get())),
                _ => {}
            }
        }
        for under_way in before.under_way().filter(|it| is_overdue(it)) {
            for to in under_way.to.iter().filter(|it| after.on(**it) != before.on(**it)) {
                self.record(number).abandoned.insert(*to, NOW.get());
            }
        }
        let is_called_off = |it: &&Move| {
            it.start.is_none() && after.on(it.from).is_some() && after.move_from(it.from).is_none()
        };
        for _ in before.moves.iter().filter(is_called_off) {
            self.events.count(Event::MoveCalledOff);
        }
        Ok(())
    }

    fn is_to_be_left(&self, Change { spec, before, .. }: Change, cluster: usize) -> bool {
        let site = &self.sites[cluster];
        let times = site.unhealthy_since.zip(spec.failover_after);
        let shares_domain =
            |it: &Part| it.cluster != cluster && !self.are_apart(&spec, &[it.cluster, cluster]);
        before.move_from(cluster).is_some()
            || site.is_drained
            || !self.allows(&spec, cluster)
            || before.members().iter().any(shares_domain)
            || (!self.is_braked() && times.is_some_and(|(since, after)| NOW.get() >= since + after))
    }

    fn explain(&self, change: Change, part: &Part) -> Result<Event> {
        let Change { number, spec, before, after, .. } = change;
        if change.preempted.contains(&part.id) {
            let is_outranked = self.records.values().any(|it| it.spec.priority > spec.priority);
            ensure!(spec.is_preemptible && is_outranked, "nobody may preempt it");
            return Ok(Event::Preempted);
        }
        if change.is_taken_away(part) {
            return Ok(Event::LostToReleaseOrFailure);
        }
        let is_ready = |cluster: &usize| {
            let mut sizes = before.on(*cluster).into_iter().chain(after.on(*cluster));
            sizes.any(|it| self.is_ready(number, it))
        };
        let has_arrived = |it: &Move| it.to.iter().all(is_ready);
        if before.under_way().any(|it| it.from == part.cluster && has_arrived(it)) {
            return Ok(Event::MoveFinished);
        }
        if change.sheds_surplus() {
            return Ok(Event::DroppedBySpec);
        }
        for to_here in before.under_way().filter(|it| it.to.contains(&part.cluster)) {
            if !change.keeps(to_here.from) {
                continue;
            }
            if change.is_cancelled() {
                return Ok(Event::MoveCancelled);
            }
            let is_taken_back = spec != change.old_spec && after.move_from(to_here.from).is_none();
            if to_here.reason == MoveReason::NotAllowed && is_taken_back {
                return Ok(Event::MoveCancelled);
            }
            let is_taken_away =
                |it: &usize| before.on(*it).is_some_and(|it| change.is_taken_away(it));
            if to_here.to.iter().any(is_taken_away) {
                return Ok(Event::MoveRedirected);
            }
            let is_redirected = to_here.to.iter().any(|it| self.is_to_be_left(change, *it));
            if !is_redirected && !is_overdue(to_here) {
                continue;
            }
            let site = &self.sites[part.cluster];
            let runs_here =
                site.is_well() && self.pods_of(number, part.cluster).any(|it| it.is_ready);
            ensure!(
                !(runs_here && self.sites[to_here.from].is_down()),
                "it gives up pods that may be all that runs: c{}",
                part.cluster
            );
            if is_redirected {
                return Ok(Event::MoveRedirected);
            }
            let is_given_up = site.unhealthy_since.is_some() && !self.is_braked();
            let is_all_seen = to_here.to.iter().all(|it| self.sites[*it].may_be_seen());
            ensure!(!(is_all_seen && has_arrived(to_here)), "a Ready move is abandoned");
            ensure!(
                is_all_seen || is_given_up || to_here.to.len() > 1,
                "a move is abandoned because its new cluster cannot be seen"
            );
            let is_requested = |it: &Move| it.reason == MoveReason::Requested;
            ensure!(
                !after.move_from(to_here.from).is_some_and(is_requested),
                "a requested move goes on after it was abandoned"
            );
            ensure!(
                !after.under_way().any(|it| it.to.contains(&part.cluster)),
                "an abandoned move tries the same cluster at once"
            );
            return Ok(Event::MoveAbandoned);
        }
        bail!("it has lost a cluster for no reason that the manual gives: c{}", part.cluster)
    }
}

fn is_overdue(under_way: &Move) -> bool {
    under_way.start.is_some_and(|it| NOW.get() >= it + MOVE_TIMEOUT)
}
