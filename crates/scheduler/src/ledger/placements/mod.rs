//! Placements: standing requests that wait in a queue, have room saved, preempt, and move.
//!
//! A call changes one placement. What the queue as a whole should do next is found by a
//! [`Surveyor`] on a snapshot, and each of its [tasks](QueueTask) is then checked and done here.

mod admission;
mod apply;
mod arrangement;
mod confirmation;
mod departures;
mod division;
mod emptying;
mod explanation;
mod failover;
mod floors;
mod goal;
mod handover;
mod index;
mod move_requests;
mod moving;
mod news;
mod nomination;
mod obstacle;
mod openings;
mod order;
mod preemption;
mod readiness;
mod saving;
mod shares;
mod status;
mod supposition;
mod surplus;
mod survey;
mod take_back;
mod takeover;
mod task;
mod upkeep;

use std::sync::Arc;

use berth_model::allocation::{Allocation, Workload};
use berth_model::placement::{Placement, PlacementKey};
use berth_model::{ClusterName, Error, Reason, TenantName, Timestamp};

pub use self::admission::Progress;
pub use self::apply::{Applied, MAX_WAITING, MAX_WAITING_A_TENANT, PlacementRequest};
pub(super) use self::failover::FailoverState;
pub use self::failover::{Brake, MoveLimits};
pub(super) use self::index::PlacementIndex;
pub use self::move_requests::{MoveAction, MoveRequest};
pub use self::moving::{EndedMove, MoveOutcome, MoveScan};
pub use self::obstacle::Obstacle;
pub use self::status::{PlacementFilter, PlacementStatus, QueueSummary};
pub use self::survey::Surveyor;
pub use self::take_back::{Current, CurrentShare};
pub use self::task::QueueTask;
use super::Ledger;

/// Placements that name no tenant queue as one.
type Tenancy = Option<TenantName>;

impl Ledger {
    pub fn placement(&self, key: &PlacementKey) -> Result<&Arc<Placement>, Error> {
        self.placements.get(key).ok_or_else(|| key.not_found())
    }

    pub fn has_waiters(&self) -> bool {
        !self.placements.queue.is_empty()
    }

    pub(super) fn count_waiters(&self) -> usize {
        self.placements.queue.len()
    }

    pub fn has_placements(&self) -> bool {
        !self.placements.is_empty()
    }

    /// The placement that has the workload's tenant and name.
    pub(super) fn placement_of(&self, workload: &Workload) -> Option<&Arc<Placement>> {
        let all = Some(&self.placements).filter(|all| !all.is_empty())?;
        all.get(&PlacementKey::of(workload)?)
    }

    /// Refuses a call that would change a placement's allocation behind its back.
    pub(super) fn check_is_plain(allocation: &Allocation, problem: &str) -> Result<(), Error> {
        let Allocation { id, workload, .. } = allocation;
        match PlacementKey::of(workload).filter(|_| workload.is_of_placement) {
            Some(key) => {
                let problem = format!("allocation {id} belongs to placement {key}, and {problem}");
                Err(Error::new(Reason::ForbiddenTransition, problem))
            }
            None => Ok(()),
        }
    }

    fn allocation_on(
        &self,
        placement: &Placement,
        cluster: &ClusterName,
    ) -> Option<&Arc<Allocation>> {
        self.allocations.live(placement.part_on(cluster).map(|part| part.allocation))
    }

    fn live_allocations_of(&self, placement: &Placement) -> Vec<Arc<Allocation>> {
        placement
            .parts
            .iter()
            .filter_map(|it| self.allocations.live(Some(it.allocation)))
            .cloned()
            .collect()
    }

    /// Changes a placement as it is now, which may be later than the caller's copy.
    fn edit_placement(
        &mut self,
        key: &PlacementKey,
        now: Timestamp,
        change: impl FnOnce(&mut Placement),
    ) {
        let Some(old) = self.placements.get(key) else { return };
        let mut new = Placement::clone(old);
        change(&mut new);
        if new != **old {
            new.update_time = now;
            new.revise(old);
            self.write_placement(new);
        }
    }

    fn write_placement(&mut self, new: Placement) {
        let (key, new) = (new.key.clone(), Arc::new(new));
        self.rows_written += new.spec.workload().demand.components().len().max(1);
        self.set(|ledger| &mut ledger.changes.placements, key.clone(), Some(Arc::clone(&new)));
        let old = self.placements.replace(&key, Some(new).filter(|it| !it.is_deleted));
        self.undo.record(move |ledger| drop(ledger.placements.replace(&key, old)));
    }
}
