//! What an environment's operation asks of the leader.

use std::sync::Arc;
use std::time::Duration;

use berth_environments::{EnvironmentInput, ManagedNamespace};
use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::budget::{BudgetKey, Sizing};
use berth_model::environment::{Environment, OPERATION_KINDS, Preference};
use berth_model::{AtField, Error, Reason, Timestamp};
use berth_scheduler::{AllocationRequest, BudgetPhase, BudgetRequest, Ledger, Scheduled};
use berth_store::Claim;

use crate::leader::LeaderState;
use crate::workers::misdirected;
use crate::{Audience, Caller, Control, Result};

pub struct LimitNamespace {
    pub is_paused: bool,
    /// For how long the pods that are there may stay beside the new ones.
    pub overlap: Option<Duration>,
    pub is_open: bool,
    pub spare_pods: u32,
}

/// The search for a move's room.
struct Move {
    input: EnvironmentInput,
    environment: Environment,
    /// Within the bounds that it is to keep, which name no cluster.
    workload: Arc<Workload>,
}

enum Room {
    Held(Arc<Allocation>),
    New(Box<Scheduled>),
}

impl Move {
    /// Whether room that is held elsewhere is where the request wants it, and can be used.
    fn suits(&self, ledger: &Ledger, held: &Allocation, now: Timestamp) -> bool {
        let EnvironmentInput { destination, preference, .. } = &self.input;
        *preference == Preference::default()
            && destination.as_ref().is_none_or(|it| *it == held.cluster)
            && held.cluster != self.environment.cluster
            && held.state != AllocationState::Paused
            && ledger.cluster(&held.cluster).is_ok_and(|it| it.is_active())
            && ledger.is_reachable(&held.cluster, now)
    }

    /// Makes `room` the move's, if the tenant may run a copy there beside the old one.
    fn take(&self, ledger: &mut Ledger, room: &Allocation) -> Result<Arc<Allocation>> {
        let Environment { key, namespace, cluster, .. } = &self.environment;
        let request = BudgetRequest {
            environment: Some(key.name.clone()),
            may_double: self.input.may_double,
            phase: BudgetPhase::Steady,
            ..BudgetRequest::new(room, namespace.clone())
        };
        ledger.check_budget(&request).map_err(|error| match error.reason {
            Reason::QuotaExceeded if !self.input.may_double => {
                let message = format!(
                    "{error}. Both copies count in a move that the tenant makes, unless {cluster} is drained or dead"
                );
                Error { message, ..error }
            }
            _ => error,
        })?;
        ledger.set_bounds(room.id, &self.workload)
    }

    fn hold(&self, ledger: &mut Ledger, now: Timestamp) -> Result<Room> {
        let Environment { key, allocation: id, cluster, .. } = &self.environment;
        let (own, mut others): (Vec<_>, Vec<_>) =
            ledger.namesakes(&self.workload).into_iter().partition(|it| it.id == *id);
        if own.iter().any(|it| it.suspended_from.is_some()) {
            return Err(Error::new(
                Reason::TenantSuspended,
                format!("the environment {key} is suspended"),
            ));
        }
        if self.input.destination.as_ref() == Some(cluster) {
            return Err(Error::new(
                Reason::ForbiddenTransition,
                format!("the environment {key} is on {cluster} already"),
            ));
        }
        others.retain(|it| it.workload.pods == self.workload.pods);
        if let Some(held) = others.iter().find(|it| self.suits(ledger, it, now)) {
            // One that needs no hold has its room too.
            ledger.extend_hold(held.id, None, now).ok();
            return self.take(ledger, held).map(Room::Held);
        }
        for other in others.iter().filter(|it| it.state == AllocationState::Reserved) {
            ledger.release(other.id, now)?;
        }

        let mut workload = Workload::clone(&self.workload);
        if own.is_empty() {
            workload.exclude_clusters.insert(cluster.clone());
        }
        if let Some(name) = &self.input.destination {
            let rest = Some(&workload.cluster_selector)
                .filter(|it| !it.is_empty())
                .map(|it| format!(",{it}"));
            workload.cluster_selector =
                format!("name={name}{}", rest.unwrap_or_default()).parse().at("cluster")?;
        }
        let request =
            AllocationRequest { replaces: own.first().map(|it| it.id), ..workload.into() };
        let mut scheduled = ledger.allocate(request, now)?;
        if let Some(new) = &mut scheduled.allocation {
            *new = self.take(ledger, new)?;
        }
        Ok(Room::New(Box::new(scheduled)))
    }
}

impl Control {
    /// The input of the operation that a worker speaks for, and its environment.
    pub async fn claimed_environment(
        &self,
        claim: Claim,
    ) -> Result<(EnvironmentInput, Environment)> {
        let task = self.claimed(claim).await?.task;
        let input = Some(&task.input).filter(|_| OPERATION_KINDS.contains(&task.kind));
        let input = input.and_then(|it| EnvironmentInput::read(it)).ok_or_else(misdirected)?;
        let environment = self.environment(&input.key).await?;
        Ok((input, environment))
    }

    pub async fn limit_namespace(&self, claim: Claim, limit: LimitNamespace) -> Result<Sizing> {
        let (input, environment) = self.claimed_environment(claim).await?;
        let objects = self.connect_to(&environment.cluster).await?.objects();
        let has_namespace = ManagedNamespace::of(&environment).find(&objects).await?.is_some();
        let Environment { key, cluster, namespace, allocation, owner, .. } = environment;
        let phase = match limit.overlap {
            _ if limit.is_paused => BudgetPhase::Paused,
            Some(overlap) => BudgetPhase::Rollout(self.now() + overlap),
            None => BudgetPhase::Steady,
        };
        if !has_namespace {
            let lost = || {
                Error::new(
                    Reason::ForbiddenTransition,
                    format!("the environment {key} has lost its namespace"),
                )
            };
            return limit.is_paused.then(Sizing::default).ok_or_else(lost);
        }
        let request = BudgetRequest {
            key: BudgetKey { namespace, cluster },
            allocation,
            owner,
            environment: Some(key.name),
            is_open: limit.is_open,
            spare_pods: limit.spare_pods,
            may_double: input.may_double,
            phase,
            in_use: Default::default(),
        };
        self.set_budget(&objects, request).await
    }

    /// Takes the room that a drain holds for the environment or, if that is not where it is to go,
    /// exchanges it for other room. If there is none, the drain's stays.
    pub async fn hold_for_move(
        &self,
        (input, environment): (EnvironmentInput, Environment),
        workload: Arc<Workload>,
        caller: Caller,
    ) -> Result<Arc<Allocation>> {
        let search = Arc::new(Move { input, environment, workload });
        let step = move |state: &mut LeaderState| {
            state.caller = caller;
            match state.attempt(move |ledger, now| search.hold(ledger, now))? {
                Room::Held(allocation) => Ok(allocation),
                Room::New(scheduled) => {
                    Ok(state.conclude(*scheduled, &Audience::Unknown)?.allocation)
                }
            }
        };
        self.leader.warmed_up().await.call_patiently(step).await
    }
}
