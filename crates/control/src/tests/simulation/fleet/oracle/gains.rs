//! The clusters and the shares that a placement is given, by `docs/spreading.md`.

use anyhow::{Result, ensure};
use berth_proto::v1::PlacementState;

use super::{Change, Oracle};
use crate::tests::simulation::fleet::events::Event;
use crate::tests::simulation::fleet::shown::{Part, Shown};
use crate::tests::simulation::fleet::spec::Spec;

impl Change<'_> {
    pub(super) fn added(&self) -> impl Iterator<Item = &Part> {
        self.after.parts.iter().filter(|it| !self.before.has(it))
    }

    fn has_grown(&self, part: &Part) -> bool {
        self.before.on(part.cluster).is_none_or(|it| it.id != part.id || it.web < part.web)
    }
}

impl Oracle {
    pub(super) fn check_gains(&mut self, change: Change) -> Result<()> {
        let Change { number, spec, old_spec, before, after, .. } = change;
        let is_whole = after.meets(&spec);
        ensure!(is_whole || after.state != PlacementState::Placed, "it is PLACED, but not whole");
        ensure!(after.parts.is_empty() == (after.state == PlacementState::Waiting), "wrong state");
        for &Part { cluster, .. } in change.added() {
            let site = &self.sites[cluster];
            let is_open = site.may_be_seen() && !site.is_drained && self.allows(&spec, cluster);
            ensure!(is_open, "it is given a cluster that is closed to it: c{cluster}");
            let staying = after.parts.iter().filter(|it| after.move_from(it.cluster).is_none());
            let mut others = staying.map(|it| it.cluster).filter(|it| *it != cluster);
            ensure!(
                others.all(|it| self.are_apart(&spec, &[it, cluster])),
                "it is given a second cluster in one domain: c{cluster}"
            );
        }
        for part in before.parts.iter().filter(|it| before.is_leaving(it.cluster)) {
            let is_same_move = before.move_from(part.cluster) == after.move_from(part.cluster);
            ensure!(!is_same_move || after.on(part.cluster) == Some(part), "the old is resized");
        }

        // A preemption hides what the queue gave before it.
        let is_plain = change.preempted.is_empty() && after.moves.is_empty();
        if !is_plain || !before.moves.is_empty() {
            return Ok(());
        }
        if after.parts.iter().any(|it| change.has_grown(it)) {
            ensure!(is_whole, "it is given half a set");
        }
        if before.parts.is_empty() && !after.parts.is_empty() {
            if after.parts.len() > 1 {
                self.events.count(Event::PlacedOnSeveral);
            }
            if change.earlier.contains_key(&number) {
                self.events.count(Event::PlacedFromQueue);
            }
            if spec.is_divided && self.is_alone(change) {
                self.check_first_division(change)?;
            }
        } else if spec != old_spec
            && spec == (Spec { web: spec.web, ..old_spec })
            && before.meets(&old_spec)
        {
            self.check_scaling(change)?;
        }
        Ok(())
    }

    /// Whether no other placement has changed, so that the room which it met is known.
    fn is_alone(&self, change: Change) -> bool {
        let is_same = |(number, shown): (&usize, &Shown)| {
            *number == change.number || self.listing.get(number).is_none_or(|it| it == shown)
        };
        change.earlier.iter().all(is_same)
    }

    fn check_first_division(&mut self, change: Change) -> Result<()> {
        let Change { number, after, earlier, .. } = change;
        let is_open = |it| !self.records[&number].lost.contains(&it);
        let choices = self.choices(earlier, number, &[], is_open);
        let fewer = choices.iter().find(|it| it.len() < after.parts.len());
        ensure!(fewer.is_none(), "fewer clusters would do: {fewer:?}");
        self.events.count(Event::DivisionJudged);
        self.check_evenness(change)
    }

    fn check_evenness(&mut self, change: Change) -> Result<()> {
        let Change { number, after, .. } = change;
        let grown = after.parts.iter().filter(|it| change.has_grown(it));
        let largest = grown.map(|it| it.web).max().unwrap_or(0);
        for small in after.parts.iter().filter(|it| it.web + 1 < largest) {
            let room = self.room(&self.listing, number, small.cluster);
            ensure!(room == 0, "the shares could be more even: {small:?} has room");
            self.events.count(Event::DividedUnevenly);
        }
        Ok(())
    }

    fn check_scaling(&mut self, change: Change) -> Result<()> {
        let Change { number, spec, old_spec, before, after, earlier, .. } = change;
        if !after.meets(&spec) {
            ensure!(spec.web > old_spec.web, "it does not shrink");
            ensure!(before.parts == after.parts, "part of its growth is given");
            return Ok(());
        }
        if spec.web < old_spec.web {
            ensure!(!after.parts.iter().any(|it| change.has_grown(it)), "a share has risen");
            self.events.count(Event::ScaledDown);
            return Ok(());
        }
        let is_kept =
            |old: &Part| after.parts.iter().any(|it| it.id == old.id && it.web >= old.web);
        ensure!(before.parts.iter().all(is_kept), "a share has fallen");
        self.events.count(Event::ScaledUp);
        if !spec.is_divided || !self.is_alone(change) {
            return Ok(());
        }
        if change.added().next().is_none() {
            return self.check_evenness(change);
        }
        let room: usize =
            before.parts.iter().map(|it| self.room(earlier, number, it.cluster)).sum();
        ensure!(room < spec.web - old_spec.web, "a cluster is added, though its own have room");
        self.events.count(Event::ClusterAdded);
        Ok(())
    }
}
