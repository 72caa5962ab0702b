//! Keeps each application to one live allocation, to two while one replaces the other, or to its placement's.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::{AllocationId, Error, Reason, quote};

use super::Ledger;
use super::accounts::share_of;
use super::budgets::beyond_budget;
use super::lifecycle::forbidden;

impl Ledger {
    /// Refuses a name that any live allocation but `partner` has.
    pub(super) fn check_name_is_free(
        &self,
        workload: &Workload,
        partner: Option<AllocationId>,
    ) -> Result<(), Error> {
        let mut with_same_name = self.allocations.with_same_name(workload);
        let holder = with_same_name.find(|other| {
            other.state.is_live()
                && Some(other.id) != partner
                && !workload.is_sibling_of(&other.workload)
        });
        let Some(name) = &workload.application else { return Ok(()) };
        let is_placements = || {
            !workload.is_of_placement
                && self.placement_of(workload).is_some_and(|it| !it.has_ended())
        };
        let problem = match holder.map(|it| &**it) {
            Some(Allocation { id, cluster, .. }) => {
                format!("already has the live allocation {id} on {cluster}")
            }
            None if is_placements() => "is a waiting placement".into(),
            None => return Ok(()),
        };
        let problem = format!("application {} {problem}", quote(name.as_str()));
        Err(Error::new(Reason::ApplicationTaken, problem))
    }

    /// The live allocations of a workload's application, oldest first.
    pub fn namesakes(&self, workload: &Workload) -> Vec<Arc<Allocation>> {
        self.allocations.with_same_name(workload).filter(|it| it.state.is_live()).cloned().collect()
    }

    /// Stops expired allocations from coming back once another has their name.
    pub(super) fn supersede_expired(&mut self, workload: &Workload) {
        let expired = self
            .allocations
            .with_same_name(workload)
            .filter(|it| it.state == AllocationState::Expired);
        for expired in expired.cloned().collect::<Vec<_>>() {
            self.edit_allocation(&expired, |expired| expired.is_superseded = true);
        }
    }

    /// The live allocation that `allocation` replaces, or is replaced by.
    pub(super) fn partner_of(&self, allocation: &Allocation) -> Option<&Arc<Allocation>> {
        let before = self.allocations.live(allocation.replaces);
        let before = before.filter(|before| before.replaced_by == Some(allocation.id));
        before.or_else(|| self.allocations.live(allocation.replaced_by))
    }

    /// The allocation `id`, if `workload` may replace it.
    pub(super) fn replaceable(
        &self,
        id: AllocationId,
        workload: &Workload,
    ) -> Result<&Arc<Allocation>, Error> {
        let old =
            self.allocations.get(id).ok_or_else(|| Error::no_allocation(id).at("replaces"))?;
        if !old.state.is_live() {
            return Err(forbidden(old, "cannot be replaced"));
        }
        Self::check_is_plain(old, "is replaced by moving that")?;
        if let Some(partner) = self.partner_of(old) {
            let Allocation { id: other, cluster, .. } = &**partner;
            let problem = format!(
                "allocation {id} is already one of a pair with {other} on {cluster}: release one of them first"
            );
            return Err(Error::new(Reason::ApplicationTaken, problem));
        }
        let is_renamed =
            old.workload.application.is_some() && old.workload.application != workload.application;
        if is_renamed || old.workload.tenant != workload.tenant {
            return Err(Error::invalid("replaces", "belongs to another tenant or application"));
        }
        Ok(old)
    }

    /// Whether nothing has taken over from an expired allocation, or taken its name or its place
    /// in a spread group or in its tenant's quota.
    pub(super) fn may_return(&self, expired: &Allocation) -> bool {
        let before = self.allocations.live(expired.replaces);
        let spread = self.allocations.spread_of(&expired.workload);
        let wanted = || beyond_budget(share_of(expired), self.budgets.of(expired.id));
        !expired.is_superseded
            && self.allocations.live(expired.replaced_by).is_none()
            && before.is_none_or(|before| before.replaced_by == Some(expired.id))
            && self.check_name_is_free(&expired.workload, expired.replaces).is_ok()
            && !spread.is_some_and(|clusters| clusters.contains(&expired.cluster))
            && self.check_active(&expired.workload).is_ok()
            && self.over_quota(&expired.workload, wanted, before.map(|a| &**a)).is_none()
    }
}
