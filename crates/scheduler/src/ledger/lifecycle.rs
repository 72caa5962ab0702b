//! What an allocation's owner can do with it: confirm, extend, release, report a failure.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::AllocationState::{Active, Failed, Released, Reserved};
use berth_model::allocation::{Allocation, HoldTtl, Workload};
use berth_model::{AllocationId, ApplicationName, Error, Reason, Timestamp, quote};

use super::{Ledger, Scheduled};

/// How long a hold outlasts the caller's report that its pods exist: time for a watch to show them.
const PODS_CREATED_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Confirmation {
    /// Names an application that has no name yet.
    pub application: Option<ApplicationName>,
    /// Every pod exists, so the hold may end early.
    pub pods_created: bool,
}

/// What a failure is put down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It counts against the cluster for a while.
    Cluster,
    Application,
}

pub(super) fn forbidden(allocation: &Allocation, problem: &str) -> Error {
    let Allocation { id, state, .. } = allocation;
    Error::new(Reason::ForbiddenTransition, format!("allocation {id} is {state}, and {problem}"))
}

impl Ledger {
    /// An allocation that is in memory.
    pub fn allocation(&self, id: AllocationId) -> Result<Arc<Allocation>, Error> {
        self.allocations.get(id).cloned().ok_or_else(|| Error::no_allocation(id))
    }

    /// Makes a reserved allocation active. Its hold goes on until its pods are seen.
    pub fn confirm(
        &mut self,
        id: AllocationId,
        confirmation: Confirmation,
        now: Timestamp,
    ) -> Result<Arc<Allocation>, Error> {
        let old = self.allocation(id)?;
        if !matches!(old.state, Reserved | Active) {
            return Err(forbidden(&old, "cannot be confirmed"));
        }
        let mut workload = Arc::clone(&old.workload);
        match (&old.workload.application, confirmation.application) {
            (Some(name), Some(given)) if *name != given => {
                return Err(forbidden(&old, &format!("is already named {}", quote(name.as_str()))));
            }
            (None, application @ Some(_)) => {
                workload = Arc::new(Workload { application, ..Workload::clone(&workload) });
                self.check_name_is_free(&workload, self.partner_of(&old).map(|other| other.id))?;
                self.supersede_expired(&workload);
            }
            _ => {}
        }

        let end_by = confirmation.pods_created.then(|| now + PODS_CREATED_GRACE);
        if let Some(end_by) = end_by {
            self.edit_observed(&old.cluster, |observed| observed.resettle_after(end_by));
        }
        Ok(self.edit_allocation(&old, |allocation| {
            allocation.state = Active;
            allocation.workload = workload;
            // That the pods were created says nothing of the replacements of those that have gone.
            if let Some((hold, end_by)) =
                allocation.hold.as_mut().filter(|it| !it.is_grace).zip(end_by)
            {
                hold.expire_time = hold.expire_time.min(end_by);
            }
        }))
    }

    /// Keeps the hold for at least `ttl` from now; by default, the TTL that it was made with.
    pub fn extend_hold(
        &mut self,
        id: AllocationId,
        ttl: Option<HoldTtl>,
        now: Timestamp,
    ) -> Result<Arc<Allocation>, Error> {
        let old = self.allocation(id)?;
        // A caller that keeps its hold alive cannot know that its last pod has just been seen.
        let is_running = old.state == Active && old.observed_replicas >= old.demand().replicas();
        if old.hold.is_none() && !is_running {
            return Err(forbidden(&old, "its hold has ended"));
        }
        let until = now + ttl.unwrap_or(old.workload.hold_ttl).get();
        Ok(self.edit_allocation(&old, |allocation| {
            if let Some(hold) = &mut allocation.hold {
                hold.expire_time = hold.expire_time.max(until);
            }
        }))
    }

    /// Replaces the bounds that an allocation was placed within, for when it is placed again.
    pub fn set_bounds(
        &mut self,
        id: AllocationId,
        like: &Workload,
    ) -> Result<Arc<Allocation>, Error> {
        Ok(self.edit_allocation(&*self.allocation(id)?, |allocation| {
            let workload = Arc::make_mut(&mut allocation.workload);
            workload.cluster_selector.clone_from(&like.cluster_selector);
            workload.exclude_clusters.clone_from(&like.exclude_clusters);
        }))
    }

    /// Gives up an allocation. One that has failed stays failed.
    pub fn release(&mut self, id: AllocationId, now: Timestamp) -> Result<Arc<Allocation>, Error> {
        let old = self.allocation(id)?;
        if !matches!(old.state, Released | Failed) {
            self.end_allocation(&old, String::new(), false, now);
        }
        self.allocation(id)
    }

    pub(super) fn end_allocation(
        &mut self,
        old: &Allocation,
        why: String,
        is_preempted: bool,
        now: Timestamp,
    ) {
        self.edit_allocation(old, |new| {
            new.end(Released, why, now);
            new.is_preempted = is_preempted;
        });
        self.assign_freed_capacity(&old.cluster, now);
    }

    /// Fails an allocation, and with `reallocate` places its workload again, away from every cluster
    /// on which it has failed. Once it has a replacement, which `replaced_by` names, there is no
    /// further placement.
    pub fn report_failure(
        &mut self,
        id: AllocationId,
        message: String,
        fault: Fault,
        reallocate: bool,
        now: Timestamp,
    ) -> Result<(Arc<Allocation>, Option<Scheduled>), Error> {
        let old = self.allocation(id)?;
        if old.state == Released {
            return Err(forbidden(&old, "cannot fail"));
        }
        if old.state != Failed {
            // A replacement that came to nothing must not stand in the way of another.
            let replaced_by =
                self.allocations.live(old.replaced_by).map(|replacement| replacement.id);
            self.edit_allocation(&old, |allocation| {
                allocation.end(Failed, message, now);
                allocation.replaced_by = replaced_by;
            });
            if fault == Fault::Cluster {
                self.edit_cluster(&old.cluster, |cluster| cluster.failure_time = Some(now));
            }
            self.assign_freed_capacity(&old.cluster, now);
        }

        let failed = self.allocation(id)?;
        if !reallocate || failed.replaced_by.is_some() {
            return Ok((failed, None));
        }
        let why =
            format!("allocation {id} failed on {}: {}", failed.cluster, quote(&failed.message));
        let scheduled =
            self.place_again(&failed, old.state.is_live().then_some(&*old), None, why, now);
        Ok((self.allocation(id)?, Some(scheduled)))
    }
}
