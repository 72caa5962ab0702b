//! The rest of an allocation's life: confirm, resize, pause, resume, fail and release.

use std::sync::{Arc, OnceLock};

use berth_model::allocation::{Allocation, HoldTtl};
use berth_model::decision::Warning;
use berth_model::{AllocationId, Error, Reason};
use berth_scheduler::{Confirmation, Fault, Resize, Scheduled};

use crate::leader::LeaderState;
use crate::messages::RecordedDecision;
use crate::{Audience, Control, Once, Reply, Result};

#[derive(Clone)]
pub struct ResizeAllocation {
    pub id: AllocationId,
    pub resize: Resize,
    pub mode: ResizeMode,
    /// Whether the caller may spend a tenant's quota, which is for the whole fleet.
    pub may_charge: bool,
    /// What was corrected in the request.
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResizeMode {
    Normal,
    DryRun,
    /// A worker undoes a resize, which its tenant's suspension must not prevent.
    Undo,
}

/// An allocation as a call left it, and the decision if the call made one.
#[derive(Debug)]
pub struct Decided {
    /// `None` where it was refused.
    pub allocation: Option<Arc<Allocation>>,
    pub decision: Option<RecordedDecision>,
}

pub struct ReportFailure {
    pub id: AllocationId,
    pub message: String,
    pub fault: Fault,
    pub reallocate: bool,
}

#[derive(Debug)]
pub struct FailureReport {
    pub failed: Arc<Allocation>,
    /// Empty if none was asked for, or if an earlier call made one.
    pub replacement: Decided,
}

impl LeaderState {
    fn decided(&mut self, scheduled: Option<Scheduled>) -> Decided {
        let decision = scheduled.as_ref().map(|it| self.record(&it.decision));
        Decided { allocation: scheduled.and_then(|it| it.allocation), decision }
    }

    fn resized(&mut self, scheduled: Scheduled, is_dry_run: bool) -> Result<Decided> {
        let refusal = scheduled.decision.refusal().filter(|_| !is_dry_run);
        let decided = self.decided(Some(scheduled));
        refusal.map_or(Ok(decided), Err)
    }
}

impl Control {
    pub async fn allocation(&self, id: AllocationId) -> Result<Allocation> {
        self.store.allocation(id).await?.ok_or_else(|| Error::no_allocation(id))
    }

    /// Runs `step`, fetching the allocation first if it has ended and the leader has dropped it.
    pub(crate) async fn with_allocation<T: Send + 'static>(
        &self,
        id: Option<AllocationId>,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let leader = &self.leader;
        let Some(id) = id else { return leader.call_patiently(step).await };
        match leader.call_patiently(step.clone()).await {
            Err(error) if error.reason == Reason::AllocationNotFound => {}
            result => return result,
        }
        // Boxed, so that every Allocate does not carry the room for this rare path.
        let stored = Box::new(Box::pin(self.allocation(id)).await?);
        let recall_first = move |state: &mut LeaderState| {
            state.ledger.recall(*stored);
            step(state)
        };
        leader.call_patiently(recall_first).await
    }

    /// Brings an allocation that has ended back into memory, so that a snapshot can say that it has.
    pub(crate) async fn recall(&self, id: Option<AllocationId>) -> Result<()> {
        let Some(id) = id else { return Ok(()) };
        self.with_allocation(Some(id), move |state| state.ledger.allocation(id).map(drop)).await
    }

    async fn change_allocation<T: Send + 'static>(
        &self,
        id: AllocationId,
        once: Once<T>,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Clone + Send + 'static,
    ) -> Result<Reply<T>> {
        self.leader.warmed_up().await;
        let call = self.look_up(once, Some(id)).await?;
        let step = move |state: &mut LeaderState| {
            let allocation = state.ledger.allocation(id)?;
            state.once(call.of(allocation.workload.tenant.as_ref()), step)
        };
        self.with_allocation(Some(id), step).await
    }

    /// Like [`Self::change_allocation`], and has its namespace's quota follow before it returns.
    async fn change_with_budget<T: Send + 'static>(
        &self,
        id: AllocationId,
        once: Once<T>,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Clone + Send + 'static,
    ) -> Result<Reply<T>> {
        let due = Arc::new(OnceLock::new());
        let noted = Arc::clone(&due);
        let step = move |state: &mut LeaderState| {
            let result = step(state)?;
            let has_ended = !state.ledger.allocation(id)?.state.is_live();
            if let Some(budget) =
                state.ledger.budget_of(id).filter(|it| it.is_outdated || has_ended)
            {
                noted.get_or_init(|| budget.key.clone());
            }
            Ok(result)
        };
        let reply = self.change_allocation(id, once, step).await?;
        if let Some(key) = due.get() {
            Box::pin(self.try_to_follow(key.clone())).await;
        }
        Ok(reply)
    }

    pub async fn confirm(
        &self,
        id: AllocationId,
        confirmation: Confirmation,
        once: Once<Arc<Allocation>>,
    ) -> Result<Reply<Arc<Allocation>>> {
        let step = move |state: &mut LeaderState| {
            let was_unnamed = state.ledger.allocation(id)?.workload.application.is_none();
            let confirmed = state.ledger.confirm(id, confirmation, state.now)?;
            if let Some(name) = confirmed.workload.application.as_ref().filter(|_| was_unnamed) {
                state.write(state.store.name_decision(confirmed.decision, name));
            }
            Ok(confirmed)
        };
        self.change_allocation(id, once, step).await
    }

    pub async fn extend_hold(
        &self,
        id: AllocationId,
        ttl: Option<HoldTtl>,
        once: Once<Arc<Allocation>>,
    ) -> Result<Reply<Arc<Allocation>>> {
        let step = move |state: &mut LeaderState| state.ledger.extend_hold(id, ttl, state.now);
        self.change_allocation(id, once, step).await
    }

    /// A refusal is an error, except in a dry run.
    pub async fn resize(
        &self,
        ResizeAllocation { id, resize, mode, may_charge, warnings }: ResizeAllocation,
        once: Once<Decided>,
    ) -> Result<Reply<Decided>> {
        let resize = Arc::new(resize);
        self.change_with_budget(id, once, move |state| {
            if !may_charge && state.ledger.costs_more(&*state.ledger.allocation(id)?, &resize) {
                let problem = "a tenant's quota is for the whole fleet, and this token is limited to clusters";
                return Err(Error::new(Reason::PermissionDenied, problem));
            }
            let mut scheduled = state.attempt(move |ledger, now| match mode {
                ResizeMode::Undo => ledger.resize_back(id, Resize::clone(&resize), now),
                _ => ledger.resize(id, Resize::clone(&resize), mode == ResizeMode::DryRun, now),
            })?;
            scheduled.decision.warnings.splice(..0, warnings);
            state.resized(scheduled, mode == ResizeMode::DryRun)
        })
        .await
    }

    /// Declares what its pods request. A refusal is an error, except in a dry run.
    pub async fn resize_to_observed(
        &self,
        id: AllocationId,
        is_dry_run: bool,
        once: Once<Decided>,
    ) -> Result<Reply<Decided>> {
        if let Ok(allocation) = self.allocation(id).await {
            self.refresh(&allocation.cluster).await.ok();
        }
        self.change_with_budget(id, once, move |state| {
            let scheduled = state.ledger.resize_to_observed(id, is_dry_run, state.now)?;
            state.resized(scheduled, is_dry_run)
        })
        .await
    }

    /// An environment's allocation is paused only `by_worker`, once its pods have stopped.
    pub async fn pause(
        &self,
        id: AllocationId,
        by_worker: bool,
        once: Once<Arc<Allocation>>,
    ) -> Result<Reply<Arc<Allocation>>> {
        self.change_with_budget(id, once, move |state| {
            let budget = state.ledger.budget_of(id).filter(|_| !by_worker);
            if let Some((tenant, name)) = budget.and_then(|it| it.tenant.as_ref().zip(it.environment.as_ref())) {
                let problem = format!(
                    "allocation {id} is an environment's, whose pods would go on running: use `berth env pause {tenant}/{name}`"
                );
                return Err(Error::new(Reason::ForbiddenTransition, problem));
            }
            state.ledger.pause(id, state.now)
        })
        .await
    }

    /// There is no decision if it was not paused.
    pub async fn resume(
        &self,
        id: AllocationId,
        ttl: Option<HoldTtl>,
        once: Once<Decided>,
    ) -> Result<Reply<Decided>> {
        self.change_with_budget(id, once, move |state| {
            let scheduled = state.attempt(move |ledger, now| ledger.resume(id, ttl, now))?;
            let placed = scheduled.map(|it| state.conclude(it, &Audience::Unknown)).transpose()?;
            let allocation = Some(state.ledger.allocation(id)?);
            Ok(Decided { allocation, decision: placed.map(|placed| *placed.decision) })
        })
        .await
    }

    /// The report stands even if no other cluster fits.
    pub async fn report_failure(
        &self,
        ReportFailure { id, message, fault, reallocate }: ReportFailure,
        once: Once<FailureReport>,
    ) -> Result<Reply<FailureReport>> {
        self.change_with_budget(id, once, move |state| {
            let (failed, again) = state.attempt(move |ledger, now| {
                ledger.report_failure(id, message.clone(), fault, reallocate, now)
            })?;
            again
                .iter()
                .flat_map(|it| &it.others)
                .for_each(|decision| drop(state.record(decision)));
            Ok(FailureReport { failed, replacement: state.decided(again) })
        })
        .await
    }

    pub async fn release(
        &self,
        id: AllocationId,
        once: Once<Arc<Allocation>>,
    ) -> Result<Reply<Arc<Allocation>>> {
        let step = move |state: &mut LeaderState| state.ledger.release(id, state.now);
        let reply = self.change_with_budget(id, once, step).await?;
        Box::pin(self.revoke_credentials(id)).await;
        Ok(reply)
    }
}
