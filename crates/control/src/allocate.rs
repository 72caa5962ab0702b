//! Choosing a cluster for a workload, and holding capacity there.

use std::sync::Arc;

use berth_model::AllocationId;
use berth_model::allocation::{Allocation, RequestKey, Workload};
use berth_model::decision::{Decision, Warning};
use berth_scheduler::{AllocationRequest, Ledger};
use berth_store::Owner;

use crate::leader::{LeaderState, LookupTime};
use crate::messages::RecordedDecision;
use crate::{Audience, Caller, Control, Result};

#[derive(Clone)]
pub struct Allocate {
    pub workload: Arc<Workload>,
    /// The live allocation that this one is to succeed, on another cluster.
    pub replaces: Option<AllocationId>,
    /// If set, what `workload` leaves open is taken from the allocation that it replaces.
    pub inherit: Option<Inherit>,
    /// The allocation itself keeps this key, so a retry needs no stored reply.
    pub key: Option<RequestKey>,
    /// What was corrected in the request.
    pub warnings: Vec<Warning>,
    pub audience: Audience,
}

/// Which of the fields that have a default were left open.
#[derive(Clone, Copy)]
pub struct Inherit {
    pub demand: bool,
    pub hold_ttl: bool,
}

/// An allocation, and the decision that gave it its capacity.
#[derive(Debug)]
pub struct Placed {
    pub allocation: Arc<Allocation>,
    pub decision: Box<RecordedDecision>,
}

pub(crate) enum Allocated {
    Now(Placed),
    Earlier(Arc<Allocation>),
}

/// What the database had for a request id, beyond what the leader has in memory.
#[derive(Clone)]
pub(crate) struct Stored {
    time: LookupTime,
    idle: Option<Box<Allocation>>,
}

impl Allocate {
    pub(crate) fn resolve(&self, ledger: &Ledger) -> Result<AllocationRequest> {
        let Self { mut workload, replaces, inherit, key, mut warnings, .. } = self.clone();
        if let Some(old) = replaces.and_then(|id| ledger.allocation(id).ok()) {
            let (demand, has_drifted) = old.demand_to_move();
            fill_in(
                Arc::make_mut(&mut workload),
                Workload { demand, ..Workload::clone(&old.workload) },
                inherit,
            );
            let is_larger = has_drifted && inherit.is_some_and(|inherit| inherit.demand);
            warnings.extend(is_larger.then_some(Warning::LargerSize));
        }
        let (tenant, asked) = (workload.tenant.as_ref(), self.workload.priority);
        self.audience.check_priority(ledger, tenant, asked, "priority")?;
        Ok(AllocationRequest { workload, replaces, key, warnings, verification: None })
    }

    /// What an earlier call of the same tenant's, with the same key, made.
    pub(crate) fn earlier(
        &self,
        state: &mut LeaderState,
        stored: Option<Stored>,
    ) -> Result<Option<Arc<Allocation>>> {
        let Some((key, stored)) = self.key.as_ref().zip(stored) else { return Ok(None) };
        state.recent.check(&stored.time)?;
        let ledger = &mut state.ledger;
        stored.idle.into_iter().for_each(|idle| ledger.recall(*idle));
        match (&self.workload.tenant, self.replaces) {
            (None, Some(id)) => {
                let old = ledger.allocation(id).map_err(|error| error.at("replaces"))?;
                ledger.repeated(old.workload.tenant.as_ref(), key)
            }
            (tenant, _) => ledger.repeated(tenant.as_ref(), key),
        }
    }

    pub(crate) fn run(&self, state: &mut LeaderState) -> Result<Placed> {
        let request = self.resolve(&state.ledger)?;
        let scheduled = state.attempt(move |ledger, now| ledger.allocate(request.clone(), now))?;
        state.conclude(scheduled, &self.audience)
    }
}

fn fill_in(new: &mut Workload, old: Workload, inherit: Option<Inherit>) {
    new.tenant = new.tenant.take().or(old.tenant);
    new.application = new.application.take().or(old.application);
    let Some(inherit) = inherit else { return };
    if inherit.demand {
        (new.demand, new.is_observed) = (old.demand, old.is_observed);
    }
    if inherit.hold_ttl {
        new.hold_ttl = old.hold_ttl;
    }
    if new.cluster_selector.is_empty() {
        new.cluster_selector = old.cluster_selector;
    }
    if new.exclude_clusters.is_empty() {
        new.exclude_clusters = old.exclude_clusters;
    }
    if new.priority == 0 {
        new.priority = old.priority;
    }
    new.release_when_finished |= old.release_when_finished;
    new.is_strict |= old.is_strict;
    new.failed_clusters = old.failed_clusters;
    new.pool = new.pool.take().or(old.pool);
    new.strategy = new.strategy.or(old.strategy);
    new.preferred_region = new.preferred_region.take().or(old.preferred_region);
    new.spread_group = new.spread_group.take().or(old.spread_group);
    if new.pods.is_none() {
        (new.pods, new.is_confined) = (old.pods, old.is_confined);
    }
    if new.pod_overhead.is_none() {
        (new.pod_overhead, new.pays_overhead) = (old.pod_overhead, old.pays_overhead);
    }
}

impl Control {
    /// The command is boxed, since the futures and closures that carry it are moved often.
    pub async fn allocate(&self, command: Box<Allocate>, caller: Caller) -> Result<Placed> {
        self.leader.warmed_up().await;
        let (replaces, stored) = (command.replaces, self.look_up_earlier(&command).await?);
        let step = move |state: &mut LeaderState| {
            state.caller = caller;
            match command.earlier(state, stored)? {
                Some(allocation) => Ok(Allocated::Earlier(allocation)),
                None => command.run(state).map(Allocated::Now),
            }
        };
        self.placed(self.with_allocation(replaces, step).await?).await
    }

    /// To be called right before the step. `None` if the command has no key.
    pub(crate) async fn look_up_earlier(&self, command: &Allocate) -> Result<Option<Stored>> {
        let Some(key) = &command.key else { return Ok(None) };
        let (time, mut idle) = (self.leader.begin_lookup().await?, None);
        if time.may_lack_allocations {
            let owner = match (&command.workload.tenant, command.replaces) {
                (None, Some(id)) => Owner::TenantOf(id),
                (tenant, _) => Owner::Tenant(tenant.as_ref()),
            };
            idle = Box::pin(self.store.idle_allocation_of(owner, &key.id, self.now()))
                .await?
                .map(Box::new);
        }
        Ok(Some(Stored { time, idle }))
    }

    pub(crate) async fn placed(&self, allocated: Allocated) -> Result<Placed> {
        match allocated {
            Allocated::Now(placed) => Ok(placed),
            Allocated::Earlier(allocation) => Box::pin(self.with_decision(allocation)).await,
        }
    }

    /// Decides as [`Self::allocate`] would, explains every cluster, and changes nothing.
    pub async fn dry_run(&self, command: Box<Allocate>) -> Result<Box<Decision>> {
        self.leader.warmed_up().await;
        self.recall(command.replaces).await?;
        let decide = move |ledger: &mut Ledger, now| {
            let mut decision = ledger.dry_run(command.resolve(ledger)?, now)?;
            decision.name_waiters(|tenant| command.audience.may_know(tenant));
            Ok(Box::new(decision))
        };
        self.leader.simulate(decide).await
    }
}
