//! Finds a cluster's allocations a place elsewhere, when it is drained or deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, HoldTtl};
use berth_model::cluster::{ClusterPatch, ClusterState};
use berth_model::decision::Decision;
use berth_model::decision::RejectionReason::{ObservationStale, ProbeFailed};
use berth_model::{ClusterName, Error, Reason, Timestamp};

use super::{Ledger, Scheduled, check_etag};

/// An allocation of a drained or deleted cluster, and where its workload is to go.
#[derive(Clone, Debug, PartialEq)]
pub struct Reassignment {
    /// After a deletion it is RELEASED if it has a replacement, else FAILED.
    pub old: Arc<Allocation>,
    /// `None` where nothing fits.
    pub replacement: Option<Arc<Allocation>>,
    /// To be recorded. `None` where it had a replacement already.
    pub decision: Option<Decision>,
}

impl Ledger {
    /// Puts an active cluster into maintenance, and gives each of its live allocations that has
    /// no replacement one, oldest first.
    pub fn drain_cluster(
        &mut self,
        name: &ClusterName,
        hold_ttl: HoldTtl,
        now: Timestamp,
    ) -> Result<Vec<Reassignment>, Error> {
        if self.cluster(name)?.is_active() {
            let patch =
                ClusterPatch { state: Some(ClusterState::Maintenance), ..Default::default() };
            self.update_cluster(name, "", patch, None, now)?;
        }
        let mut live = self.allocations_on(self.entry(name)?);
        live.retain(|allocation| allocation.state.is_live());
        let why = format!("cluster {name} is being drained");
        Ok(live.iter().map(|old| self.find_place(old, None, Some(hold_ttl), &why, now)).collect())
    }

    /// Removes a cluster from the fleet and from its pools. With `reassign`, its live allocations
    /// are placed anew, oldest first; without, they forbid it.
    pub fn delete_cluster(
        &mut self,
        name: &ClusterName,
        etag: &str,
        reassign: bool,
        now: Timestamp,
    ) -> Result<Vec<Reassignment>, Error> {
        let entry = self.entry(name)?;
        check_etag(etag, &entry.cluster.etag())?;
        let live = self.allocations_on(entry).iter().filter(|a| a.state.is_live()).count();
        if live > 0 && !reassign {
            let problem = format!(
                "cluster {name} has {live} live allocation(s): release them, or ask to reassign them"
            );
            return Err(Error::new(Reason::ClusterInUse, problem));
        }
        if live > 0
            && let Some(unknown) = self.unobserved_alternative(name, now)
        {
            let problem = format!(
                "cannot reassign yet: an allocation may fit only on {unknown}, which has not answered"
            );
            return Err(Error::new(Reason::NoFreshObservation, problem));
        }
        Ok(self.empty_and_remove(name, now))
    }

    fn empty_and_remove(&mut self, name: &ClusterName, now: Timestamp) -> Vec<Reassignment> {
        let Ok(entry) = self.entry(name) else { return Vec::new() };
        let (live, ended): (Vec<_>, Vec<_>) =
            self.allocations_on(entry).into_iter().partition(|a| a.state.is_live());
        self.remove_cluster(name, now);
        for allocation in ended {
            self.edit_allocation(&allocation, |allocation| allocation.observed_replicas = 0);
        }
        live.iter().map(|old| self.reassign(old, now)).collect()
    }

    /// A cluster whose capacity is unknown for the moment, and which might take an allocation that
    /// deleting `deleted` would fail. Failing is final, so the deletion is tried first to find out.
    fn unobserved_alternative(
        &mut self,
        deleted: &ClusterName,
        now: Timestamp,
    ) -> Option<ClusterName> {
        let in_doubt = self.clusters.iter().filter(|entry| entry.is_in_doubt(now));
        let unknown: BTreeSet<_> = in_doubt
            .map(|entry| entry.cluster.name.clone())
            .filter(|name| name != deleted)
            .collect();
        if unknown.is_empty() {
            return None;
        }
        self.trial(|ledger| {
            let moved = ledger.empty_and_remove(deleted, now);
            let failed = moved.into_iter().filter(|moved| moved.replacement.is_none());
            failed
                .filter_map(|moved| {
                    ledger.dry_run(Arc::clone(&moved.old.workload).into(), now).ok()
                })
                .flat_map(|decision| decision.rejections)
                .filter(|rejection| matches!(rejection.reason, ObservationStale | ProbeFailed))
                .map(|rejection| rejection.cluster)
                .find(|cluster| unknown.contains(cluster))
        })
    }

    fn reassign(&mut self, live: &Allocation, now: Timestamp) -> Reassignment {
        let why = format!("cluster {} was deleted", live.cluster);
        let old = self.edit_allocation(live, |old| {
            old.end(AllocationState::Released, why.clone(), now);
            old.observed_replicas = 0;
        });
        let mut moved = self.find_place(&old, Some(live), None, &why, now);
        if let Some(refusal) = moved.decision.as_ref().and_then(Decision::refusal) {
            let message = format!("{why}, and {refusal}");
            moved.old = self
                .edit_allocation(&moved.old, |old| old.end(AllocationState::Failed, message, now));
        }
        moved
    }

    fn find_place(
        &mut self,
        old: &Arc<Allocation>,
        vacated: Option<&Allocation>,
        hold_ttl: Option<HoldTtl>,
        why: &str,
        now: Timestamp,
    ) -> Reassignment {
        if let Some(replacement) = self.allocations.live(old.replaced_by).cloned() {
            return Reassignment {
                old: Arc::clone(old),
                replacement: Some(replacement),
                decision: None,
            };
        }
        let Scheduled { decision, allocation } =
            self.place_again(old, vacated, hold_ttl, why.into(), now);
        let old = Arc::clone(self.allocations.get(old.id).unwrap_or(old));
        Reassignment { old, replacement: allocation, decision: Some(decision) }
    }
}
