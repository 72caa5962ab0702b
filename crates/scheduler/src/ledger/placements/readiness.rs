//! Whether the pods that a move waits for are Ready. The old cluster is dropped on this word, so a
//! pod that may be another's does not count.

use berth_model::Timestamp;
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::demand::{Component, Evidence, Runs};
use berth_model::observation::Phase;
use berth_model::placement::{Move, Placement, Readiness};

use crate::cluster_entry::ClusterEntry;
use crate::ledger::ownership::OwnedPod;
use crate::ledger::{Ledger, drift};

/// How many pods each component must have. An autoscaler's least is shared out as its replicas are.
fn wanted(placement: &Placement, allocation: &Allocation) -> Vec<u32> {
    let of_share = |(least, own): (u32, &Component)| {
        let whole = placement.spec.divided().find(|it| it.name == own.name && it.replicas > 0);
        let share = whole
            .and_then(|it| Some(it.pod.as_ref()?.least_replicas? * own.replicas / it.replicas));
        share.map_or(least, |share| least.min(share.max(1)))
    };
    let least = drift::least_replicas(allocation, &allocation.jobs);
    least.zip(allocation.workload.demand.components()).map(of_share).collect()
}

impl Ledger {
    /// By component, up to `wanted` while another that a pod may be of lacks one.
    fn ready_pods(
        &self,
        placement: &Placement,
        allocation: &Allocation,
        entry: &ClusterEntry,
        wanted: &[u32],
    ) -> Vec<u32> {
        let is_picked = allocation.workload.pods.as_ref().is_none_or(|it| !it.selector.is_empty());
        // Its pods elsewhere show that it declares more than they request.
        let is_overstated = self
            .live_allocations_of(placement)
            .iter()
            .any(|it| it.id != allocation.id && it.running.iter().any(|it| it.is_presumed));
        let first = allocation.hold.as_ref().filter(|it| it.rollout.is_none() && !it.is_grace);
        let (mut counts, pods) = (vec![0; wanted.len()], self.pods_of(allocation, entry));
        for (group, pods) in OwnedPod::by_group(&pods) {
            let likeness = allocation.likeness(group);
            let counts_as_own = |it: &&OwnedPod<'_>| match likeness.evidence {
                Evidence::Size if is_picked => true,
                Evidence::Size if first.is_some_and(|hold| hold.is_prior(it.pod)) => false,
                Evidence::Size => {
                    likeness.is_sure || (is_overstated && !group.controller.is_empty())
                }
                _ => likeness.is_sure || !group.controller.is_empty(),
            };
            let ready =
                pods.iter().filter(|it| it.pod.phase == Phase::Ready && !it.pod.terminating);
            // A Job's pod is no server.
            let nearest =
                || likeness.components.iter().filter(|it| !group.is_job || wanted[**it] == 0);
            for _ in ready.filter(counts_as_own) {
                let index = nearest().find(|it| counts[**it] < wanted[**it]).or(nearest().next());
                index.into_iter().for_each(|it| counts[*it] += 1);
            }
        }
        counts
    }

    /// `None` where its cluster does not show it now, or a suspension has stopped it.
    pub(super) fn readiness_of(
        &self,
        placement: &Placement,
        allocation: &Allocation,
        now: Timestamp,
    ) -> Option<Readiness> {
        let entry = self.clusters.get(&allocation.cluster)?;
        if allocation.state == AllocationState::Paused
            || !self.is_reachable(&allocation.cluster, now)
        {
            return None;
        }
        let wanted = wanted(placement, allocation);
        let ready = self.ready_pods(placement, allocation, entry, &wanted);
        if wanted.iter().all(|it| *it == 0) {
            let components = allocation.demand().components();
            let has_job =
                components.iter().any(|it| it.replicas > 0 && it.runs != Some(Runs::OnSchedule));
            let has_started = has_job && ready.iter().any(|it| *it > 0);
            return Some(Readiness { ready: has_started.into(), wanted: has_job.into() });
        }
        let ready = ready.iter().zip(&wanted).map(|(ready, wanted)| *ready.min(wanted)).sum();
        Some(Readiness { ready, wanted: wanted.iter().sum() })
    }

    /// `None` if that of one of its clusters is not known. Jobs that have ended unseen may have failed.
    pub(super) fn readiness(
        &self,
        placement: &Placement,
        under_way: &Move,
        now: Timestamp,
    ) -> Option<Readiness> {
        under_way.to.iter().try_fold(Readiness::default(), |sum, arrival| {
            let Readiness { ready, wanted } = match self.allocations.live(Some(arrival.allocation))
            {
                Some(allocation) => self.readiness_of(placement, allocation, now)?,
                None => Readiness { ready: 0, wanted: 1 },
            };
            Some(Readiness { ready: sum.ready + ready, wanted: sum.wanted + wanted })
        })
    }
}
