//! Finds a cluster's allocations a place elsewhere, when it is drained or deleted.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, HoldTtl};
use berth_model::cluster::{ClusterPatch, ClusterState};
use berth_model::decision::RejectionReason::{ObservationStale, ProbeFailed};
use berth_model::decision::{Decision, Warning};
use berth_model::{AllocationId, ClusterName, Error, Reason, Region, Timestamp};

use super::backlog::first_rows;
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
    /// As [`Scheduled::others`].
    pub other_decisions: Vec<Decision>,
    /// What its owner must know before moving it there.
    pub warnings: Vec<Warning>,
}

/// As many of a cluster's allocations as one step moves, oldest first.
#[derive(Clone, Debug)]
pub struct Portion {
    allocations: Vec<Arc<Allocation>>,
    pub is_last: bool,
}

impl Portion {
    /// Each takes a placement, and writes three rows.
    const ROWS: usize = 500;

    pub(super) fn len(&self) -> usize {
        self.allocations.len()
    }

    /// Where the next begins.
    pub fn end(&self) -> Option<AllocationId> {
        self.allocations.last().map(|last| last.id)
    }
}

/// Placements go by priority. Plain allocations go by age alone.
fn rank(allocation: &Allocation) -> Reverse<i32> {
    Reverse(if allocation.workload.is_of_placement { allocation.workload.priority } else { 0 })
}

/// Does `reassign` for each in order of [`rank`], and gives the results oldest first.
fn by_rank<'a>(
    all: impl Iterator<Item = &'a Arc<Allocation>>,
    reassign: impl FnMut(&'a Arc<Allocation>) -> Reassignment,
) -> Vec<Reassignment> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|it| rank(it));
    let mut moved: Vec<_> = all.into_iter().map(reassign).collect();
    moved.sort_by_key(|it| it.old.id);
    moved
}

fn set_state(state: ClusterState) -> ClusterPatch {
    ClusterPatch { state: Some(state), ..Default::default() }
}

impl Ledger {
    /// The next of the allocations that are live, or have left pods behind.
    pub fn portion(
        &self,
        name: &ClusterName,
        after: Option<AllocationId>,
    ) -> Result<Portion, Error> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let entry = self.entry(name)?;
        let rest = || {
            entry
                .allocations
                .range((start, Bound::Unbounded))
                .map(|(_, it)| it)
                .filter(|it| it.idle_since().is_none())
        };
        let allocations = first_rows(rest(), Portion::ROWS);
        Ok(Portion { is_last: rest().nth(allocations.len()).is_none(), allocations })
    }

    /// A cluster's placements by priority, for a [snapshot](Self::snapshot). A drain of several steps
    /// begins with these, so that the room elsewhere goes to the highest.
    pub fn portions_of_placements(&self, name: &ClusterName) -> Result<Vec<Portion>, Error> {
        self.portions_by_rank(name, |it| it.workload.is_of_placement)
    }

    /// Of the live allocations that are wanted.
    pub(super) fn portions_by_rank(
        &self,
        name: &ClusterName,
        is_wanted: impl Fn(&Allocation) -> bool,
    ) -> Result<Vec<Portion>, Error> {
        let all = self.entry(name)?.allocations.values();
        let mut all: Vec<_> = all.filter(|it| it.state.is_live() && is_wanted(it)).collect();
        all.sort_by_key(|it| rank(it));
        let mut rest = &all[..];
        let next = || {
            let allocations = first_rows(rest.iter().copied(), Portion::ROWS);
            rest = &rest[allocations.len()..];
            (!allocations.is_empty()).then_some(Portion { allocations, is_last: false })
        };
        Ok(std::iter::from_fn(next).collect())
    }

    fn whole(&self, name: &ClusterName) -> Result<Portion, Error> {
        Ok(Portion {
            allocations: self.entry(name)?.allocations.values().cloned().collect(),
            is_last: true,
        })
    }

    /// Puts an active cluster into maintenance, and gives each of its live allocations that has
    /// no replacement one, oldest first.
    pub fn drain_cluster(
        &mut self,
        name: &ClusterName,
        hold_ttl: HoldTtl,
        now: Timestamp,
    ) -> Result<Vec<Reassignment>, Error> {
        let all = self.whole(name)?;
        self.drain_portion(name, &all, hold_ttl, now)
    }

    /// [`Self::drain_cluster`], for some of the allocations.
    pub fn drain_portion(
        &mut self,
        name: &ClusterName,
        portion: &Portion,
        hold_ttl: HoldTtl,
        now: Timestamp,
    ) -> Result<Vec<Reassignment>, Error> {
        self.stop_placing_on(name, now)?;
        let why = format!("cluster {name} is being drained");
        let region = self.cluster(name)?.settings.region.clone();
        let present =
            portion.allocations.iter().filter_map(|it| self.allocations.live(Some(it.id)));
        let present = Vec::from_iter(present.cloned());
        let reassign = |old| {
            let moved = self.drain_part(old, &why, now);
            let moved =
                moved.unwrap_or_else(|| self.find_place(old, None, Some(hold_ttl), &why, now));
            self.with_warnings(moved, region.as_ref())
        };
        Ok(by_rank(present.iter(), reassign))
    }

    pub(super) fn stop_placing_on(
        &mut self,
        name: &ClusterName,
        now: Timestamp,
    ) -> Result<(), Error> {
        if self.cluster(name)?.is_active() {
            self.update_cluster(name, "", set_state(ClusterState::Maintenance), None, now)?;
        }
        Ok(())
    }

    /// Without `reassign`, live allocations forbid a deletion.
    pub fn check_deletion(
        &self,
        name: &ClusterName,
        etag: &str,
        reassign: bool,
    ) -> Result<(), Error> {
        let entry = self.entry(name)?;
        check_etag(etag, &entry.cluster.etag())?;
        let live = || entry.allocations.values().filter(|it| it.state.is_live());
        if !reassign && let live @ 1.. = live().count() {
            let problem = format!(
                "cluster {name} has {live} live allocation(s): release them, or ask to reassign them"
            );
            return Err(Error::new(Reason::ClusterInUse, problem));
        }
        Ok(())
    }

    /// Removes a cluster from the fleet and from its pools. With `reassign`, its live allocations
    /// are placed anew, oldest first.
    pub fn delete_cluster(
        &mut self,
        name: &ClusterName,
        etag: &str,
        reassign: bool,
        now: Timestamp,
    ) -> Result<Vec<Reassignment>, Error> {
        self.check_deletion(name, etag, reassign)?;
        let all = self.whole(name)?;
        self.delete_portion(name, &all, now)
    }

    /// [`Self::delete_cluster`], for some of the allocations. Until the last portion the cluster
    /// stays, and is INACTIVE so that the pods of those which have moved are not counted again.
    pub fn delete_portion(
        &mut self,
        name: &ClusterName,
        portion: &Portion,
        now: Timestamp,
    ) -> Result<Vec<Reassignment>, Error> {
        if portion.allocations.iter().any(|it| it.state.is_live())
            && let Some(unknown) = self.unobserved_alternative(name, portion, now)
        {
            let problem = format!(
                "cannot reassign yet: an allocation may fit only on {unknown}, which has not answered"
            );
            return Err(Error::new(Reason::NoFreshObservation, problem));
        }
        self.vacate(name, portion, now)
    }

    fn vacate(
        &mut self,
        name: &ClusterName,
        portion: &Portion,
        now: Timestamp,
    ) -> Result<Vec<Reassignment>, Error> {
        let region = self.cluster(name)?.settings.region.clone();
        if portion.is_last {
            self.remove_cluster(name, now);
        } else {
            self.update_cluster(name, "", set_state(ClusterState::Inactive), None, now)?;
        }
        let (live, ended): (Vec<_>, Vec<_>) =
            portion.allocations.iter().partition(|it| it.state.is_live());
        for allocation in ended {
            self.edit_allocation(allocation, Allocation::forget_pods);
        }
        let reassign = |old: &Arc<Allocation>| {
            let moved = self.reassign(old, now);
            self.with_warnings(moved, region.as_ref())
        };
        Ok(by_rank(live.into_iter(), reassign))
    }

    /// `region` is that of the cluster which it leaves.
    fn with_warnings(&self, mut moved: Reassignment, region: Option<&Region>) -> Reassignment {
        let target = moved.replacement.as_ref().and_then(|it| self.cluster(&it.cluster).ok());
        let Some(target) = target else { return moved };
        let (to, mut warnings) = (&target.settings.region, Vec::new());
        if moved.old.workload.demand.has_volumes() {
            warnings.push(Warning::VolumesStay(moved.old.cluster.clone()));
        }
        if let Some(from) = region.filter(|from| Some(*from) != to.as_ref()) {
            warnings.push(Warning::OtherRegion { from: from.clone(), to: to.clone() });
        }
        // Each cluster may have had its own copy, and both were adopted.
        let scope = moved.old.workload.pods.as_ref().filter(|_| moved.old.workload.is_observed);
        let is_twin = |other: &&Arc<Allocation>| {
            moved.replacement.as_ref().is_some_and(|new| new.id != other.id)
                && other.workload.pods.as_ref() == scope
        };
        let twin = scope.and_then(|it| {
            self.allocations
                .naming(&it.namespace, &target.name)
                .filter_map(|id| self.allocations.live(Some(id)))
                .find(is_twin)
        });
        warnings.extend(twin.map(|twin| Warning::NamespaceShared(twin.id)));
        moved.warnings = match &mut moved.decision {
            Some(decision) => {
                decision.warnings.append(&mut warnings);
                decision.warnings.clone()
            }
            None => warnings,
        };
        moved
    }

    /// A cluster whose capacity is unknown for the moment, and which might take an allocation that
    /// deleting `deleted` would fail. Failing is final, so the deletion is tried first to find out.
    fn unobserved_alternative(
        &mut self,
        deleted: &ClusterName,
        portion: &Portion,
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
        self.foresee(|ledger| {
            let moved = ledger.vacate(deleted, portion, now).ok()?;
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
        let successor = self.successor_of(live).map(|it| it.id);
        let old = self.edit_allocation(live, |old| {
            old.replaced_by = successor.or(old.replaced_by);
            old.end(AllocationState::Released, why.clone(), now);
            old.forget_pods();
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
                other_decisions: Vec::new(),
                warnings: Vec::new(),
            };
        }
        let Scheduled { decision, allocation, others: other_decisions } =
            self.place_again(old, vacated, hold_ttl, why.into(), now);
        let old = Arc::clone(self.allocations.get(old.id).unwrap_or(old));
        Reassignment {
            old,
            replacement: allocation,
            decision: Some(decision),
            other_decisions,
            warnings: Vec::new(),
        }
    }
}
