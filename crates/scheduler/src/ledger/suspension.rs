//! Suspending and resuming: what each cluster has yet to carry out, and the allocations that wait.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_model::allocation::Allocation;
use berth_model::allocation::AllocationState::{Active, Paused};
use berth_model::decision::{Decision, Warning};
use berth_model::tenant::Tenant;
use berth_model::{ClusterName, Error, Namespace, TenantName, Timestamp, quote};

use super::backlog::{first_rows, rows_of};
use super::{Ledger, ROWS_AT_ONCE, Scheduled};
use crate::schedule;

/// Whose allocations a resume is for, among a cluster's.
#[derive(Clone, Debug)]
pub enum Resumed {
    /// A tenant's, but for those in namespaces that stay suspended.
    Tenant(TenantName, BTreeSet<Namespace>),
    /// A namespace's.
    Namespace(Namespace),
}

/// The outcome of [`Ledger::reacquire_capacity`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reacquired {
    /// To be recorded.
    pub decisions: Vec<Decision>,
    /// The allocations that did not fit, and were resumed by force.
    pub warnings: Vec<Warning>,
    /// Names the allocation that did not fit. This call has then resumed none.
    pub refusal: Option<Error>,
    /// Whether there were too many for one commit, so that another call must follow.
    pub has_more: bool,
}

fn namespace_of(allocation: &Allocation) -> Option<&Namespace> {
    allocation.workload.pods.as_ref().map(|pods| &pods.namespace)
}

impl Ledger {
    /// Refuses the tenant from now on, pauses its allocations, and has every cluster follow. Those
    /// that are too many for one commit are left to [`Self::catch_up`].
    pub fn suspend_tenant(&mut self, name: &TenantName, now: Timestamp) {
        let mut tenant = self.tenant(name).tenant;
        (tenant.is_suspended, tenant.is_forced) = (true, false);
        tenant.suspend_time.get_or_insert(now);
        self.begin_generation(&mut tenant);
        self.write_tenant(tenant);
        self.pause_tenant(name, now);
    }

    pub(super) fn pause_tenant(&mut self, name: &TenantName, now: Timestamp) {
        let account = self.accounts.get(name).filter(|_| self.check_not_suspended(name).is_err());
        let live = account.into_iter().flat_map(|account| &account.live);
        let live = live.filter_map(|id| self.allocations.get(*id)).filter(|it| it.state != Paused);
        if self.suspend_all(first_rows(live, ROWS_AT_ONCE), now) {
            self.pausing.insert(name.clone());
        }
    }

    /// Serves the tenant again, and has every cluster follow. Its allocations stay paused until
    /// [`Self::reacquire_capacity`], so that a cluster which cannot be reached holds up no other.
    pub fn resume_tenant(&mut self, name: &TenantName, is_forced: bool) {
        let mut tenant = self.tenant(name).tenant;
        (tenant.is_suspended, tenant.is_forced, tenant.suspend_time) = (false, is_forced, None);
        self.begin_generation(&mut tenant);
        self.write_tenant(tenant);
    }

    pub(super) fn begin_generation(&self, tenant: &mut Tenant) {
        tenant.generation += 1;
        tenant.lagging = self.clusters.names().cloned().collect();
    }

    /// Pauses a commit's worth of the allocations whose pods are in one namespace. Returns whether
    /// there may be more.
    pub fn suspend_namespace(
        &mut self,
        cluster: &ClusterName,
        namespace: &Namespace,
        now: Timestamp,
    ) -> Result<bool, Error> {
        let ids = self.allocations.naming(namespace, &self.entry(cluster)?.cluster.name);
        let running =
            ids.filter_map(|id| self.allocations.live(Some(id))).filter(|it| it.state != Paused);
        let first = first_rows(running, ROWS_AT_ONCE);
        Ok(self.suspend_all(first, now))
    }

    /// Returns whether they filled a commit.
    fn suspend_all(&mut self, running: Vec<Arc<Allocation>>, now: Timestamp) -> bool {
        let mut clusters = BTreeSet::new();
        for old in &running {
            self.edit_allocation(old, |new| new.pause(Some(old.state)));
            clusters.insert(&old.cluster);
        }
        clusters.into_iter().for_each(|cluster| self.follow_pause(cluster, now));
        running.iter().map(|it| rows_of(it)).sum::<usize>() >= ROWS_AT_ONCE
    }

    /// Holds the room again for all that a suspension paused on one cluster, or for none of it.
    /// A tenant's forced resume goes ahead without the room. Where they are too many for one commit
    /// it resumes the oldest, and with `tries_all` only if the others would fit too.
    pub fn reacquire_capacity(
        &mut self,
        cluster: &ClusterName,
        resumed: &Resumed,
        tries_all: bool,
        now: Timestamp,
    ) -> Result<Reacquired, Error> {
        let all = self.entry(cluster)?.allocations.values();
        let mut waiting: Vec<_> = all.filter(|it| it.suspended_from.is_some()).cloned().collect();
        let mut is_forced = false;
        match resumed {
            Resumed::Namespace(namespace) => waiting.retain(|a| {
                namespace_of(a) == Some(namespace) && self.check_active(&a.workload).is_ok()
            }),
            Resumed::Tenant(tenant, kept) => {
                self.check_not_suspended(tenant)?;
                is_forced = self.tenants.get(tenant).is_some_and(|tenant| tenant.is_forced);
                waiting.retain(|a| {
                    a.workload.tenant.as_ref() == Some(tenant)
                        && namespace_of(a).is_none_or(|namespace| !kept.contains(namespace))
                });
            }
        }

        let first = first_rows(waiting.iter(), ROWS_AT_ONCE);
        let has_more = first.len() < waiting.len();
        if has_more && tries_all {
            let refused = self.foresee(|ledger| {
                let mut tried = ledger.resume_all(&waiting, is_forced, now)?;
                Ok::<_, Error>(tried.refusal.and(tried.decisions.pop()))
            });
            if let Some(mut decision) = refused? {
                // A rehearsal's ids are not the ledger's.
                self.identify(&mut decision);
                let old = decision.allocation.and_then(|id| self.allocations.get(id));
                let refusal =
                    decision.refusal().map(|it| old.map_or(it.clone(), |old| blame(old, it)));
                return Ok(Reacquired {
                    decisions: vec![decision],
                    refusal,
                    ..Reacquired::default()
                });
            }
        }
        let savepoint = self.savepoint();
        let outcome =
            self.resume_all(&first, is_forced, now).map(|it| Reacquired { has_more, ..it });
        match outcome {
            Ok(Reacquired { refusal: None, .. }) => self.keep(savepoint),
            _ => self.roll_back_to(savepoint),
        }
        outcome
    }

    /// Stops at the first refusal, and then gives only its decision.
    fn resume_all(
        &mut self,
        paused: &[Arc<Allocation>],
        is_forced: bool,
        now: Timestamp,
    ) -> Result<Reacquired, Error> {
        let mut reacquired = Reacquired::default();
        for old in paused {
            let Some(Scheduled { decision, .. }) = self.resume(old.id, None, now)? else {
                continue;
            };
            if let Some(refusal) = decision.refusal().map(|refusal| blame(old, refusal)) {
                if !is_forced {
                    let (decisions, refusal) = (vec![decision], Some(refusal));
                    return Ok(Reacquired { decisions, refusal, ..Reacquired::default() });
                }
                let old = self.allocation(old.id)?;
                self.edit_allocation(&old, |new| {
                    (new.state, new.suspended_from) = (Active, None);
                    new.observed.forget_drift();
                });
                reacquired.warnings.push(Warning::ResumedByForce(refusal));
            }
            reacquired.decisions.push(decision);
        }
        Ok(reacquired)
    }

    /// Notes that a cluster has carried out a generation. A later one leaves it lagging.
    pub fn cluster_caught_up(&mut self, name: &TenantName, cluster: &ClusterName, generation: u64) {
        let mut tenant = self.tenant(name).tenant;
        if tenant.generation == generation && tenant.lagging.remove(cluster) {
            self.write_tenant(tenant);
        }
    }

    /// Notes that a cluster is not as a suspended tenant's should be.
    pub fn cluster_drifted(&mut self, name: &TenantName, cluster: &ClusterName) {
        let mut tenant = self.tenant(name).tenant;
        if tenant.is_suspended
            && self.clusters.contains(cluster)
            && tenant.lagging.insert(cluster.clone())
        {
            self.write_tenant(tenant);
        }
    }

    /// Has a cluster that is new, or has other object storage, carry out every suspension.
    pub(super) fn require_suspensions(&mut self, cluster: &ClusterName) {
        let suspended = self.tenants.values().filter(|tenant| tenant.is_suspended);
        for tenant in suspended.map(|tenant| tenant.name.clone()).collect::<Vec<_>>() {
            self.cluster_drifted(&tenant, cluster);
        }
    }

    pub(super) fn stop_waiting_for(&mut self, cluster: &ClusterName) {
        let waiting = self.tenants.values().filter(|tenant| tenant.lagging.contains(cluster));
        for (name, generation) in
            waiting.map(|t| (t.name.clone(), t.generation)).collect::<Vec<_>>()
        {
            self.cluster_caught_up(&name, cluster, generation);
        }
    }

    /// Whether a probe of the cluster has succeeded lately.
    pub fn is_answering(&self, cluster: &ClusterName, now: Timestamp) -> bool {
        self.clusters.get(cluster).is_some_and(|entry| schedule::fresh_capacity(entry, now).is_ok())
    }

    /// Likewise, and none has failed since.
    pub fn is_reachable(&self, cluster: &ClusterName, now: Timestamp) -> bool {
        self.is_answering(cluster, now)
            && self.entry(cluster).is_ok_and(|it| it.is_marked_stale != Some(true))
    }

    /// The tenants that are suspended, or that a cluster has yet to resume.
    pub fn unsettled_tenants(&self) -> impl Iterator<Item = &Tenant> {
        self.tenants.values().filter(|tenant| tenant.is_suspended || !tenant.lagging.is_empty())
    }
}

fn blame(allocation: &Allocation, refusal: Error) -> Error {
    let name = allocation.workload.application.as_ref();
    let name = name.map_or_else(|| allocation.id.to_string(), |name| quote(name.as_str()));
    Error { message: format!("allocation {name}: {refusal}"), ..refusal }
}
