//! Creating, changing and deleting pools, and finding the one that a request uses.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Workload;
use berth_model::pool::{Pool, PoolPatch, PoolSettings, Rotation};
use berth_model::tenant::Tenant;
use berth_model::{ClusterName, Error, PoolName, Reason, TenantName, Timestamp, listed};

use super::{Ledger, check_etag};
use crate::schedule::Scope;

/// The pools that some tenants are limited to, and the clusters of those that are enabled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entitlement {
    pub pools: BTreeSet<PoolName>,
    pub clusters: BTreeSet<ClusterName>,
}

impl Ledger {
    pub fn pool(&self, name: &PoolName) -> Result<&Pool, Error> {
        let missing = || Error::new(Reason::PoolNotFound, format!("there is no pool named {name}"));
        self.pools.get(name).ok_or_else(missing)
    }

    /// Every pool, by name.
    pub fn pools(&self) -> impl Iterator<Item = &Pool> {
        self.pools.values()
    }

    pub fn create_pool(
        &mut self,
        name: PoolName,
        settings: PoolSettings,
        now: Timestamp,
    ) -> Result<(), Error> {
        if self.pools.contains_key(&name) {
            return Err(Error::new(Reason::NameTaken, format!("a pool named {name} exists")));
        }
        self.check_members(&settings.clusters)?;
        // Age breaks ties between pools, so no two may be equally old.
        let after_others = self.pools().map(|pool| pool.create_time + Duration::from_millis(1));
        let create_time = after_others.fold(now, Timestamp::max);
        self.write_pool(
            Pool { name, settings, revision: 1, create_time, update_time: create_time },
            now,
        );
        Ok(())
    }

    pub fn update_pool(
        &mut self,
        name: &PoolName,
        etag: &str,
        patch: PoolPatch,
        now: Timestamp,
    ) -> Result<(), Error> {
        let old = self.pool(name)?.clone();
        check_etag(etag, &old.etag())?;
        patch.clusters.iter().try_for_each(|clusters| self.check_members(clusters))?;
        let settings = patch.applied_to(old.settings.clone());
        if settings.clusters != old.settings.clusters {
            self.drop_rotation(name);
        }
        if settings != old.settings {
            self.revise_pool(old, now, |old| *old = settings);
        }
        Ok(())
    }

    /// Removes a pool. Allocations that were placed through it stay where they are.
    pub fn delete_pool(&mut self, name: &PoolName, etag: &str) -> Result<(), Error> {
        check_etag(etag, &self.pool(name)?.etag())?;
        self.set_pool(name.clone(), None);
        self.drop_rotation(name);
        Ok(())
    }

    /// The tenant, if it may use only some pools.
    pub(super) fn limited_tenant(&self, name: Option<&TenantName>) -> Option<&Tenant> {
        self.tenants.get(name?).filter(|tenant| !tenant.pools.is_empty())
    }

    pub(super) fn may_use(&self, tenant: Option<&TenantName>, pool: &PoolName) -> bool {
        self.limited_tenant(tenant).is_none_or(|tenant| tenant.may_use(pool))
    }

    /// What any of `tenants` may use. `None` if one of them may use every pool.
    pub fn entitlement(&self, tenants: &[TenantName]) -> Option<Entitlement> {
        let limited: Option<Vec<_>> =
            tenants.iter().map(|it| self.limited_tenant(Some(it))).collect();
        let pools: BTreeSet<_> =
            limited?.into_iter().flat_map(|tenant| &tenant.pools).cloned().collect();
        let enabled =
            pools.iter().filter_map(|it| self.pools.get(it)).filter(|it| !it.settings.disabled);
        let clusters = enabled.flat_map(|pool| &pool.settings.clusters).cloned().collect();
        Some(Entitlement { pools, clusters })
    }

    /// Refuses a pool that the tenant may not use, before it says whether there is such a pool.
    pub(super) fn allowed_pool(
        &self,
        tenant: Option<&TenantName>,
        name: &PoolName,
    ) -> Result<&Pool, Error> {
        if let Some(tenant) = self.limited_tenant(tenant).filter(|tenant| !tenant.may_use(name)) {
            let (tenant, pools) = (&tenant.name, listed(&tenant.pools));
            let problem = format!("tenant {tenant} may not use pool {name}, only {pools}");
            return Err(Error::new(Reason::PoolNotAllowed, problem).at("pool"));
        }
        self.pool(name)
    }

    pub(super) fn pool_scope(&self, workload: &Workload) -> Result<Scope<'_>, Error> {
        Ok(self.pool_for(workload)?.map_or(Scope::Fleet, Scope::Pool))
    }

    /// The pool that places `workload`; `None` is the whole fleet.
    pub(super) fn pool_for(&self, workload: &Workload) -> Result<Option<&Pool>, Error> {
        if let Some(name) = &workload.pool {
            let pool = self.allowed_pool(workload.tenant.as_ref(), name)?;
            if pool.settings.disabled {
                return Err(Error::new(Reason::PoolDisabled, format!("pool {name} is disabled")));
            }
            return Ok(Some(pool));
        }
        let tenant = self.limited_tenant(workload.tenant.as_ref());
        let is_open = |pool: &&Pool| {
            !pool.settings.disabled && tenant.is_none_or(|it| it.may_use(&pool.name))
        };
        let open = || self.pools().filter(is_open);
        let usual = open().find(|pool| pool.settings.is_default).or_else(|| {
            let ranked = open().filter(|pool| pool.settings.priority.is_some());
            ranked.min_by_key(|pool| (pool.settings.priority, pool.create_time))
        });
        let Some(Tenant { name, pools, .. }) = tenant else { return Ok(usual) };
        // A tenant that has pools never gets the whole fleet.
        usual.or_else(|| open().min_by_key(|pool| pool.create_time)).map(Some).ok_or_else(|| {
            let problem = format!(
                "tenant {name} may use only pools that are disabled or deleted: {}",
                listed(pools)
            );
            Error::new(Reason::PoolDisabled, problem)
        })
    }

    pub(super) fn leave_pools(&mut self, cluster: &ClusterName, now: Timestamp) {
        let memberships = self.pools().filter(|pool| pool.settings.clusters.contains(cluster));
        for pool in memberships.cloned().collect::<Vec<_>>() {
            self.revise_pool(pool, now, |settings| {
                settings.clusters.retain(|name| name != cluster)
            });
        }
    }

    fn check_members(&self, clusters: &BTreeSet<ClusterName>) -> Result<(), Error> {
        if clusters.is_empty() {
            return Err(Error::invalid("pool.clusters", "a pool needs at least one cluster"));
        }
        let unknown = clusters.iter().filter(|name| !self.clusters.contains(name));
        let unknown = listed(unknown);
        if unknown.is_empty() {
            return Ok(());
        }
        let problem = format!("there is no cluster named {unknown}");
        Err(Error::new(Reason::ClusterNotFound, problem).at("pool.clusters"))
    }

    fn drop_rotation(&mut self, pool: &PoolName) {
        let key = Some(pool.clone());
        if self.rotations.contains_key(&key) {
            self.set_rotation(key, None);
        }
    }

    pub(super) fn set_rotation(&mut self, pool: Option<PoolName>, rotation: Option<Rotation>) {
        self.set(|ledger| &mut ledger.changes.rotations, pool.clone(), Some(rotation.clone()));
        self.set(|ledger| Arc::make_mut(&mut ledger.rotations), pool, rotation);
    }

    fn set_pool(&mut self, name: PoolName, pool: Option<Pool>) {
        self.set(|ledger| &mut ledger.changes.pools, name.clone(), Some(pool.clone()));
        self.set(|ledger| Arc::make_mut(&mut ledger.pools), name, pool);
    }

    fn revise_pool(
        &mut self,
        mut pool: Pool,
        now: Timestamp,
        change: impl FnOnce(&mut PoolSettings),
    ) {
        change(&mut pool.settings);
        pool.revision += 1;
        pool.update_time = now;
        self.write_pool(pool, now);
    }

    fn write_pool(&mut self, pool: Pool, now: Timestamp) {
        let is_ousted = |other: &&Pool| other.settings.is_default && other.name != pool.name;
        if pool.settings.is_default
            && let Some(ousted) = self.pools.values().find(is_ousted).cloned()
        {
            self.revise_pool(ousted, now, |settings| settings.is_default = false);
        }
        self.set_pool(pool.name.clone(), Some(pool));
    }
}
