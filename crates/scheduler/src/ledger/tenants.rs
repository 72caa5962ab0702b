//! Tenants' settings, and what their quotas and suspensions forbid.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use berth_model::allocation::{Allocation, Workload};
use berth_model::tenant::{Allowance, QuotaUse, Tenant, TenantPatch};
use berth_model::{Error, Reason, TenantName};

use super::budgets::beyond_budget;
use super::{Ledger, check_etag};

/// A tenant, with what it has now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TenantStatus {
    pub tenant: Tenant,
    /// By its live allocations, and its namespaces' budgets.
    pub used: QuotaUse,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TenantAllowances {
    pub listed: Vec<(TenantName, Vec<Allowance>)>,
    pub left_out: usize,
}

impl Ledger {
    /// Of the `most` tenants that are nearest their quotas, and then have most of the fleet.
    pub fn allowances(&self, most: usize) -> TenantAllowances {
        let fleet = self.fleet_size();
        let ranked = self.tenants(None).filter_map(|TenantStatus { tenant, used }| {
            let all = Some(used.against(&tenant.quota)).filter(|it| !it.is_empty())?;
            let fullness = all.iter().filter_map(Allowance::fullness).fold(0.0, f64::max);
            Some((fullness, used.dominant_share(&fleet), (tenant.name, all)))
        });
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_by(|one, next| next.0.total_cmp(&one.0).then(next.1.total_cmp(&one.1)));
        let left_out = ranked.len().saturating_sub(most);
        TenantAllowances {
            listed: ranked.into_iter().take(most).map(|it| it.2).collect(),
            left_out,
        }
    }

    /// A tenant that was never changed has the default settings.
    pub fn tenant(&self, name: &TenantName) -> TenantStatus {
        TenantStatus {
            tenant: self.tenants.get(name).cloned().unwrap_or_else(|| Tenant::new(name.clone())),
            used: self.accounts.get(name).map(|account| account.used.clone()).unwrap_or_default(),
        }
    }

    /// The tenants that have been changed, or have a live allocation, in order from `after`.
    pub fn tenants(&self, after: Option<TenantName>) -> impl Iterator<Item = TenantStatus> {
        let next = |after: Option<&TenantName>| {
            let rest = (after.map_or(Unbounded, Excluded), Unbounded);
            let changed = self.tenants.range::<TenantName, _>(rest).next().map(|(name, _)| name);
            let busy = self.accounts.range::<_, TenantName>(rest).next().map(|(name, _)| name);
            changed.into_iter().chain(busy).min()
        };
        let names = std::iter::successors(next(after.as_ref()), move |last| next(Some(last)));
        names.map(|name| self.tenant(name))
    }

    /// Changes a tenant's settings. A quota below what it has takes nothing away.
    pub fn update_tenant(
        &mut self,
        name: &TenantName,
        etag: &str,
        patch: TenantPatch,
    ) -> Result<(), Error> {
        let old = self.tenant(name).tenant;
        check_etag(etag, &old.etag())?;
        let mut new = old.clone();
        new.quota = patch.quota.unwrap_or(new.quota);
        new.pools = patch.pools.unwrap_or(new.pools);
        // One that has been deleted since it was added may stay, so that the rest can be changed.
        for pool in new.pools.difference(&old.pools) {
            self.pool(pool).map_err(|error| error.at("tenant.pools"))?;
        }
        new.storage_user = patch.storage_user.unwrap_or(new.storage_user);
        new.queueing.max_priority = patch.max_priority.unwrap_or(new.queueing.max_priority);
        new.queueing.share = patch.share.unwrap_or(new.queueing.share);
        if new == old {
            return Ok(());
        }
        new.revision += 1;
        if new.is_suspended && new.user() != old.user() {
            self.begin_generation(&mut new);
        }
        self.write_tenant(new);
        Ok(())
    }

    pub(super) fn write_tenant(&mut self, tenant: Tenant) {
        self.set(|ledger| &mut ledger.changes.tenants, tenant.name.clone(), Some(tenant.clone()));
        self.set(|ledger| Arc::make_mut(&mut ledger.tenants), tenant.name.clone(), Some(tenant));
    }

    pub fn check_not_suspended(&self, tenant: &TenantName) -> Result<(), Error> {
        if self.tenants.get(tenant).is_some_and(|tenant| tenant.is_suspended) {
            return Err(Error::new(
                Reason::TenantSuspended,
                format!("tenant {tenant} is suspended"),
            ));
        }
        Ok(())
    }

    pub(super) fn check_active(&self, workload: &Workload) -> Result<(), Error> {
        workload.tenant.iter().try_for_each(|tenant| self.check_not_suspended(tenant))
    }

    /// Why the workload's tenant may not have what `wanted` gives. It comes in place of each of
    /// `covered`, which are counted once between them.
    pub(super) fn over_quota<'a>(
        &self,
        workload: &Workload,
        wanted: impl FnOnce() -> QuotaUse,
        covered: impl IntoIterator<Item = &'a Allocation>,
    ) -> Option<String> {
        let tenant = self.tenants.get(workload.tenant.as_ref()?).filter(|t| !t.quota.is_empty())?;
        let account = self.accounts.get(&tenant.name);
        let mut used = account.map(|a| a.used.clone()).unwrap_or_default();
        let (wanted, mut counted) = (wanted(), QuotaUse::default());
        for allocation in covered {
            let part = self.basis(allocation).beyond(&counted);
            // One that this very call has ended is still the tenant's to keep.
            if self.allocations.live(Some(allocation.id)).is_none() {
                used += &beyond_budget(part.clone(), self.budgets.of(allocation.id));
            }
            counted += &part;
        }
        let excess = tenant.quota.excess(&used, &wanted.beyond(&counted))?;
        let budgets = match account.is_some_and(|it| !it.budgeted.is_empty()) {
            true => {
                "; its namespaces count with their autoscalers' headroom, and until their pods have gone"
            }
            false => "",
        };
        Some(format!("tenant {} would be over its quota of {excess}{budgets}", tenant.name))
    }
}
