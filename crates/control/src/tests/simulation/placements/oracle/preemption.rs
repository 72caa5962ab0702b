//! Judges a preemption: whom it took from, and whether it needed to.

use anyhow::{Context, Result, ensure};

use super::{Oracle, Promise, Request, Standing};
use crate::tests::simulation::CLUSTERS;
use crate::tests::simulation::placements::events::Event;

/// Whether its room is known to be on its way.
pub fn is_coming(promise: &Promise) -> bool {
    promise.standing == Standing::Preempted { has_pods: true }
}

impl Oracle {
    /// The priority of the allocation's placement, if a higher one may take its room.
    pub(super) fn yields_above(&self, promise: &Promise) -> Option<i32> {
        let spec = self.requests.get(&promise.name)?.spec;
        (spec.is_preemptible && promise.standing == Standing::Live).then_some(spec.priority)
    }

    pub(super) fn preempt(
        &mut self,
        request: &Request,
        cluster: usize,
        victims: &[usize],
    ) -> Result<()> {
        self.check_eligible(request, cluster)?;
        let mut taken = Vec::new();
        for victim in victims {
            let placement = self.requests.get(victim).context("a victim is no placement")?;
            let promise = self.promise_of(placement).filter(|it| it.cluster == cluster);
            taken.push(promise.context("a victim has nothing on the cluster")?.owner.number);
            ensure!(placement.spec.is_preemptible, "a victim is not preemptible");
            ensure!(
                placement.spec.priority < request.spec.priority,
                "a victim's priority is not lower"
            );
            ensure!(!self.has_taken_from(*victim, request.number), "preemptions go in a circle");
        }
        self.check_enough(request, cluster, &taken)?;
        if !taken.is_empty() {
            self.check_needed(request, cluster, &taken)?;
            self.count_preemption(request, cluster, taken.len());
        }
        self.preemptions.extend(victims.iter().map(|victim| (request.number, *victim)));
        for promise in taken {
            let has_pods = self.pods_of(&self.promises[promise]).count() > 0;
            self.promises[promise].spec.priority =
                self.requests[&self.promises[promise].name].spec.priority;
            self.end(promise, Standing::Preempted { has_pods });
        }
        Ok(())
    }

    pub(super) fn has_victims_pods(&self, cluster: usize) -> bool {
        let mut victims = self
            .promises_on(cluster)
            .filter(|it| matches!(it.standing, Standing::Preempted { .. }));
        victims.any(|it| self.pods_of(it).count() > 0)
    }

    /// Directly, or through others.
    fn has_taken_from(&self, taker: usize, victim: usize) -> bool {
        let mut own = self.preemptions.iter().filter(|(by, _)| *by == taker);
        own.any(|(_, from)| *from == victim || self.has_taken_from(*from, victim))
    }

    fn check_enough(&self, request: &Request, cluster: usize, taken: &[usize]) -> Result<()> {
        let gone = |it: &Promise| {
            taken.contains(&it.owner.number) || matches!(it.standing, Standing::Preempted { .. })
        };
        ensure!(self.may_be_within_quota(request, &gone), "it preempts, and is over its quota");
        let fits = self.room(cluster, &gone).may_take(request.spec.size, self.lacking(request));
        ensure!(fits, "it preempts, and will not fit");
        Ok(())
    }

    fn check_needed(&self, request: &Request, cluster: usize, taken: &[usize]) -> Result<()> {
        // It has no claim on another cluster to room that a victim of its own priority or above leaves.
        let is_for_it = |it: &Promise| {
            is_coming(it) && (it.cluster == cluster || it.spec.priority < request.spec.priority)
        };
        for other in 0..CLUSTERS {
            ensure!(
                !self.surely_fits(request, other, &|_| false),
                "it preempts, and fits as it is"
            );
            let will_fit = self.surely_fits(request, other, &is_for_it);
            ensure!(
                !will_fit,
                "it preempts, and fits in the room that is coming\non cluster {other}"
            );
        }
        for spared in taken {
            let gone = |it: &Promise| {
                is_coming(it) || (taken.contains(&it.owner.number) && it.owner.number != *spared)
            };
            ensure!(
                !self.surely_fits(request, cluster, &gone),
                "a victim could be spared\n#{spared}"
            );
        }
        let highest = taken.iter().filter_map(|it| self.yields_above(&self.promises[*it])).max();
        let is_lower = |it: &Promise| self.yields_above(it).is_some_and(|own| Some(own) < highest);
        let would_do = self.surely_fits(request, cluster, &|it| is_coming(it) || is_lower(it));
        ensure!(!would_do, "victims of a lower priority would have done");
        Ok(())
    }

    fn count_preemption(&mut self, request: &Request, cluster: usize, victims: usize) {
        let events = [
            (Event::Preempted, true),
            (Event::PreemptedSeveral, victims > 1),
            (Event::PreemptedForGrowth, request.promise.is_some()),
            (Event::PreemptedWithRoomComing, self.promises_on(cluster).any(is_coming)),
        ];
        events.into_iter().filter(|(_, is_so)| *is_so).for_each(|(it, _)| self.events.count(it));
    }
}
