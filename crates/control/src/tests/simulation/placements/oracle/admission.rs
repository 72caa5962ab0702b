//! Judges each decision against the room, the quotas and the queue as they were when it was made.

use anyhow::{Context, Result, bail, ensure};

use super::room::places;
use super::verdict::{Kind, Saved, Sequel, Verdict};
use super::{HOUR, Nomination, Oracle, PATIENCE, Promise, Request, Standing};
use crate::tests::simulation::application::{Form, Scope};
use crate::tests::simulation::cluster::Owner;
use crate::tests::simulation::leader::NOW;
use crate::tests::simulation::placements::calls::Spec;
use crate::tests::simulation::placements::events::Event;
use crate::tests::simulation::size::Size;

impl Oracle {
    pub fn judge(&mut self, verdict: &Verdict, after: Sequel<'_>) -> Result<()> {
        let number = verdict.number;
        let mut request = match self.plain.remove(&number) {
            Some(spec) => Request { number, spec, created: NOW.get(), promise: None, wait: None },
            None => {
                let waiter = self.waiters().find(|it| it.number == number);
                waiter.with_context(|| format!("p{number} does not wait"))?.clone()
            }
        };
        // It may have been dropped earlier in this step.
        if request.nomination().is_some_and(|it| *it.made.start() + HOUR <= NOW.get()) {
            self.forfeit_nomination(number);
            if matches!(verdict.kind, Kind::Preempted { .. }) {
                request.wait.iter_mut().for_each(|wait| wait.nomination = None);
            }
        }
        match &verdict.kind {
            Kind::Refused { .. } if request.wait.is_some() => bail!("a fruitless try is recorded"),
            Kind::Refused { is_for_saved_room: true } => {
                self.events.count(Event::RefusedForSavedRoom)
            }
            Kind::Refused { .. } => {}
            Kind::Placed { cluster, id } => {
                self.check_admission(&request, *cluster)?;
                self.check_saved_room(&request, *cluster, after)?;
                self.check_turn(&request, *cluster, after)?;
                self.count_admission(&request, verdict.is_by_queue);
                let (form, scope) = (Form::LabelledComponents, Scope::AllocationLabel);
                self.promises.push(Promise {
                    owner: Owner { number: self.promises.len(), id: id.0, form, scope },
                    name: number,
                    is_of_placement: request.wait.is_some(),
                    cluster: *cluster,
                    spec: request.spec,
                    standing: Standing::Live,
                    guarded_until: request.guard_end(),
                });
                if let Some(request) = self.requests.get_mut(&number) {
                    (request.promise, request.wait) = (Some(self.promises.len() - 1), None);
                }
            }
            Kind::Resized { replicas } => self.resize(&request, *replicas, verdict.is_by_queue)?,
            Kind::Nominated(saved) => {
                // The decision does not say whether it is for room that victims are leaving.
                let kept = after.kept_nomination(number);
                let is_preemption =
                    kept.is_none_or(|it| it.is_preemption) && self.has_victims_pods(saved.cluster);
                self.check_nomination(&request, saved, is_preemption)?;
                self.events.count(Event::Nominated);
                self.nominate(number, saved, is_preemption);
            }
            Kind::Preempted { saved, victims } => {
                self.preempt(&request, saved.cluster, victims)?;
                self.nominate(number, saved, true);
            }
        }
        Ok(())
    }

    /// What holds for whatever is given room on a cluster, now or later.
    pub(super) fn check_eligible(&self, request: &Request, cluster: usize) -> Result<()> {
        ensure!(request.spec.allows(cluster), "it excludes the cluster");
        ensure!(self.views[cluster].time.is_some(), "this leader has no report on the cluster");
        ensure!(!self.tenants[request.spec.tenant].is_suspended, "its tenant is suspended");
        ensure!(self.promise_of(request).is_none_or(|it| it.cluster == cluster), "it is elsewhere");
        Ok(())
    }

    fn check_admission(&self, request: &Request, cluster: usize) -> Result<()> {
        self.check_eligible(request, cluster)?;
        ensure!(request.promise.is_none(), "it has an allocation already");
        ensure!(self.may_be_within_quota(request, &|_| false), "it is placed over its quota");
        let is_leaving = |it: &Promise| {
            it.name == request.number && it.standing == Standing::Preempted { has_pods: true }
        };
        ensure!(!self.promises_on(cluster).any(is_leaving), "a victim returns before its pods go");
        let Spec { size, replicas, .. } = request.spec;
        ensure!(self.room(cluster, &|_| false).may_take(size, replicas), "room is given twice");
        Ok(())
    }

    fn resize(&mut self, request: &Request, replicas: usize, is_by_queue: bool) -> Result<()> {
        let promise = self.promise_of(request).context("it has nothing to resize")?;
        ensure!(replicas == request.spec.replicas, "it is resized to what its spec does not ask");
        let (cluster, index) = (promise.cluster, promise.owner.number);
        if replicas < promise.spec.replicas {
            self.events.count(Event::Shrank);
        } else {
            self.check_eligible(request, cluster)?;
            ensure!(self.may_be_within_quota(request, &|_| false), "it grows over its quota");
            let room = self.room(cluster, &|_| false);
            ensure!(room.may_take(request.spec.size, self.lacking(request)), "room is given twice");
            if is_by_queue {
                self.events.count(Event::GrewFromQueue);
            }
        }
        let promise = &mut self.promises[index];
        (promise.spec, promise.guarded_until) =
            (request.spec, request.guard_end().or(promise.guarded_until));
        self.requests.get_mut(&request.number).unwrap().wait = None;
        Ok(())
    }

    /// The newcomer must fit beside the saved room, and kube-scheduler must not put it there.
    fn check_saved_room(
        &mut self,
        request: &Request,
        cluster: usize,
        after: Sequel<'_>,
    ) -> Result<()> {
        let room = self.room(cluster, &|_| false);
        let own = request.nomination().filter(|it| it.saved.cluster == cluster);
        let (mut saved, mut is_above) = (vec![Size::ZERO; room.unrequested.len()], false);
        for other in self.waiters().filter(|it| it.number != request.number) {
            let Some(theirs) = other.nomination().filter(|it| it.saved.cluster == cluster) else {
                continue;
            };
            let kept = after.kept_nomination(other.number);
            let is_earlier = own.is_none_or(|own| theirs.made.end() < own.made.start());
            is_above |= other.spec.priority < request.spec.priority;
            if (other.spec.priority, is_earlier) >= (request.spec.priority, true)
                && kept.is_some_and(|it| Saved::of(it) == theirs.saved)
            {
                theirs.saved.nodes.iter().for_each(|(node, it)| saved[*node] = saved[*node] + *it);
            }
        }
        if is_above {
            self.events.count(Event::PlacedAboveNominee);
        }
        let Some(ways) = room.arrangements().filter(|_| room.is_exact()) else { return Ok(()) };
        if saved.iter().all(|it| *it == Size::ZERO) {
            return Ok(());
        }
        let Spec { size, replicas, .. } = request.spec;
        let unsaved = |free: &[Size]| -> Vec<Size> {
            free.iter().zip(&saved).map(|(free, saved)| *free - *saved).collect()
        };
        let fits = ways.iter().any(|free| places(size, &unsaved(free)) >= replicas);
        ensure!(fits, "it fits only in room that is saved: {saved:?}");
        let spares = |free: &Vec<Size>| {
            let landed = self.land(cluster, request.spec, free.clone());
            (0..free.len())
                .all(|node| landed[node] == free[node] || saved[node].fits_in(landed[node]))
        };
        ensure!(ways.iter().any(spares), "its pods will land in room that is saved: {saved:?}");
        self.events.count(Event::PlacedBesideSavedRoom);
        Ok(())
    }

    /// What is left free once kube-scheduler has bound the pods, by its two default scores.
    fn land(&self, cluster: usize, spec: Spec, mut free: Vec<Size>) -> Vec<Size> {
        for _ in 0..spec.replicas {
            let score = |node: &usize| {
                let (left, all) =
                    (free[*node] - spec.size, self.views[cluster].seen.nodes[*node].size);
                let (cpu, memory) = (left.cpu * 1000 / all.cpu, left.memory * 1000 / all.memory);
                cpu + memory - (cpu - memory).abs()
            };
            let fitting = (0..free.len()).filter(|node| spec.size.fits_in(free[*node]));
            if let Some(node) = fitting.max_by_key(score) {
                free[node] = free[node] - spec.size;
            }
        }
        free
    }

    /// A placement may pass only those that do not fit. A plain Allocate and a resize do not queue.
    fn check_turn(&mut self, request: &Request, cluster: usize, after: Sequel<'_>) -> Result<()> {
        let still_waits = |it: &&Request| after.had_wait(it.number);
        let ahead =
            self.waiters().filter(|it| self.surely_precedes(it, request)).filter(still_waits);
        let ahead: Vec<_> = ahead.collect();
        if let Some(passed) = ahead.iter().find(|it| self.surely_fits(it, cluster, &|_| false)) {
            bail!("it passes a waiter that fits\np{}", passed.number);
        }
        if !ahead.is_empty() {
            self.events.count(Event::PassedAWaiter);
        }
        Ok(())
    }

    fn count_admission(&mut self, request: &Request, is_by_queue: bool) {
        self.events.count(match request.wait {
            None => Event::Allocated,
            Some(_) if is_by_queue => Event::PlacedFromQueue,
            Some(_) => Event::PlacedAtOnce,
        });
        if request.nomination().is_some() {
            self.events.count(Event::NomineePlaced);
        }
        let last = self.promises.iter().rfind(|it| it.name == request.number);
        if last.is_some_and(|it| matches!(it.standing, Standing::Preempted { .. })) {
            self.events.count(Event::VictimPlacedAgain);
        }
    }

    fn check_nomination(
        &self,
        request: &Request,
        saved: &Saved,
        is_preemption: bool,
    ) -> Result<()> {
        self.check_eligible(request, saved.cluster)?;
        let is_victim = |it: &Promise| matches!(it.standing, Standing::Preempted { .. });
        ensure!(self.may_be_within_quota(request, &is_victim), "room is saved over its quota");
        // One for room that is coming may turn into one for patience, and the reverse.
        let is_same = !is_preemption
            && request.nomination().is_some_and(|it| it.saved == *saved && !it.is_preemption);
        let since = &request.wait.as_ref().unwrap().since;
        // One that goes before it may have had it dropped, which is no decision.
        let is_new = |it: &&Request| it.nomination().is_some_and(|it| *it.made.end() == NOW.get());
        let was_dropped = self.rivals(request, saved.cluster).iter().any(is_new);
        ensure!(
            !is_same || was_dropped || *since.end() == NOW.get(),
            "the same nomination is recorded again"
        );

        ensure!(is_preemption || *since.start() + PATIENCE <= NOW.get(), "room is saved too early");
        let nodes = &self.views[saved.cluster].seen.nodes;
        let is_possible = saved.nodes.iter().all(|(node, it)| it.fits_in(nodes[*node].size));
        ensure!(is_possible, "room is saved on a node that cannot help");
        let (total, Spec { size, replicas, .. }) =
            (saved.nodes.values().copied().sum::<Size>(), request.spec);
        ensure!(total.fits_in(size * replicas), "more is saved than it asks for");
        Ok(())
    }

    fn nominate(&mut self, number: usize, saved: &Saved, is_preemption: bool) {
        let wait = self.requests.get_mut(&number).and_then(|it| it.wait.as_mut()).unwrap();
        let earlier = wait.nomination.as_ref().map_or(NOW.get(), |it| *it.made.start());
        let made = earlier..=NOW.get();
        wait.nomination = Some(Nomination { saved: saved.clone(), is_preemption, made });
    }
}
