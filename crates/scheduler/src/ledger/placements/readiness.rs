//! Whether the pods that a move waits for are Ready.

use berth_model::Timestamp;
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::demand::Runs;
use berth_model::observation::Phase;
use berth_model::placement::{Move, Readiness};

use crate::ledger::ownership::OwnedPod;
use crate::ledger::{Ledger, census, drift};

impl Ledger {
    /// `None` where its cluster does not show it now, or a suspension has stopped it.
    pub(super) fn readiness_of(
        &self,
        allocation: &Allocation,
        now: Timestamp,
    ) -> Option<Readiness> {
        let entry = self.clusters.get(&allocation.cluster)?;
        if allocation.state == AllocationState::Paused
            || !self.is_reachable(&allocation.cluster, now)
        {
            return None;
        }
        let least = Vec::from_iter(drift::least_replicas(allocation, &allocation.jobs));
        let (wanted, mut pods) = (least.iter().sum::<u32>(), self.pods_of(allocation, entry));
        // What was in its namespace before it came may be another's, or about to go.
        let first = allocation.hold.as_ref().filter(|it| it.rollout.is_none() && !it.is_grace);
        pods.retain(|it| !it.pod.terminating && !first.is_some_and(|hold| hold.is_prior(it.pod)));
        let is_ready = |it: &OwnedPod<'_>| it.pod.phase == Phase::Ready;
        if wanted == 0 {
            let components = allocation.demand().components();
            let has_job =
                components.iter().any(|it| it.replicas > 0 && it.runs != Some(Runs::OnSchedule));
            return Some(Readiness {
                ready: (has_job && pods.iter().any(is_ready)).into(),
                wanted: has_job.into(),
            });
        }

        pods.retain(|it| !it.group.is_job);
        let are_all_ready = pods.iter().all(is_ready);
        pods.retain(is_ready);
        let census = census::take(allocation, &pods, &entry.observed.as_ref()?.capacity.node_set);
        let counts = census.iter().map(|it| it.sure.count() + it.presumed.count());
        // Pods that are unlike their declaration may all be taken for one component's.
        let ready = match are_all_ready {
            true => pods.len().min(wanted as usize),
            false => counts.zip(least).map(|(count, least)| count.min(least as usize)).sum(),
        };
        Some(Readiness { ready: ready as u32, wanted })
    }

    pub(super) fn is_ready(&self, allocation: &Allocation, now: Timestamp) -> bool {
        self.readiness_of(allocation, now).is_some_and(|it| it.ready == it.wanted)
    }

    /// `None` if that of one of its clusters is not known. Jobs that have finished are not waited for.
    pub(super) fn readiness(&self, under_way: &Move, now: Timestamp) -> Option<Readiness> {
        let mut live =
            under_way.to.iter().filter_map(|it| self.allocations.live(Some(it.allocation)));
        live.try_fold(Readiness::default(), |sum, allocation| {
            let Readiness { ready, wanted } = self.readiness_of(allocation, now)?;
            Some(Readiness { ready: sum.ready + ready, wanted: sum.wanted + wanted })
        })
    }
}
