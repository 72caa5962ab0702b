//! The calls that take room: allocate, adopt, resize and resume.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::decision::Decision;
use berth_model::{AtField, ClusterName, Error, Quantity, Reason};
use berth_proto::v1;
use berth_scheduler::{Adoption, Resize, Scheduled};

use super::decisions::DecisionLog;
use super::layer::Caller;
use super::parse::Draft;
use super::status::Refusal;
use super::{Api, parse, render};
use crate::leader::Desk;

/// How long a call that reads pods waits for the prober to bring them up to date.
const REFRESH: Duration = Duration::from_secs(3);

/// What the decision loop made of an `Allocate`.
enum Allocated {
    Now(Arc<Allocation>, Box<v1::Decision>),
    Earlier(Arc<Allocation>),
    Foreseen(Box<Decision>),
}

/// What a tenant's suspension means for a resize.
#[derive(Clone, Copy)]
pub(super) enum Suspension {
    Refuses,
    /// For a worker that undoes a resize.
    Ignored,
}

/// Records a decision, and fails if it is a refusal.
pub(super) fn conclude(
    log: &DecisionLog,
    desk: &mut Desk,
    Scheduled { decision, allocation }: Scheduled,
    caller: Caller,
) -> Result<(Arc<Allocation>, v1::Decision), Error> {
    let recorded = log.record(desk, &decision, caller);
    match allocation {
        Some(allocation) => Ok((allocation, recorded)),
        None => {
            Err(decision.refusal().unwrap_or_else(|| Error::new(Reason::Internal, "no outcome")))
        }
    }
}

impl Api {
    pub(super) async fn place(
        &self,
        request: v1::AllocateRequest,
        caller: Caller,
    ) -> Result<v1::AllocateResponse, Refusal> {
        let is_dry_run = request.dry_run;
        let draft = Box::new(Draft::parse(request).await?);
        let (replaces, log) = (draft.replaces, self.decisions.clone());
        let job = move |desk: &mut Desk, now| {
            if let Some(key) = draft.key.as_ref().filter(|_| !is_dry_run)
                && let Some(earlier) = desk.ledger.repeated(key)?
            {
                return Ok(Allocated::Earlier(earlier));
            }
            let (order, corrections) = draft.finish(&desk.ledger);
            if is_dry_run {
                let mut decision = desk.ledger.dry_run(order, now)?;
                decision.warnings.splice(..0, corrections);
                return Ok(Allocated::Foreseen(Box::new(decision)));
            }
            let mut placement = desk.ledger.allocate(order, now)?;
            placement.decision.warnings.splice(..0, corrections);
            let (allocation, decision) = conclude(&log, desk, placement, caller)?;
            Ok(Allocated::Now(allocation, Box::new(decision)))
        };
        // The rare paths are boxed, so that every call does not allocate and copy the room for them.
        let allocated = match replaces {
            Some(id) => Box::pin(self.with_allocation(id, job)).await?,
            None => self.leader.place(job).await?,
        };

        let (allocation, decision) = match allocated {
            Allocated::Now(allocation, decision) => {
                (Some(render::allocation(&allocation)), *decision)
            }
            Allocated::Earlier(allocation) => {
                let decision = Box::pin(self.decision_behind(&allocation)).await?;
                (Some(render::allocation(&allocation)), decision)
            }
            Allocated::Foreseen(decision) => {
                (render::prospect(&decision), render::decision(&decision, caller))
            }
        };
        let warnings = decision.warnings.clone();
        Ok(v1::AllocateResponse { allocation, decision: Some(decision), warnings })
    }

    /// Gives the prober a moment to show pods that were created just before the call.
    pub(super) async fn refresh(&self, cluster: &ClusterName) -> Result<(), Error> {
        let name = cluster.clone();
        let ask = move |desk: &mut Desk, _| Ok(desk.refresh(desk.ledger.cluster(&name)?.id));
        self.leader.place(ask).await?.arrives_within(REFRESH).await;
        Ok(())
    }

    pub(super) async fn adopt(
        &self,
        request: v1::AdoptAllocationRequest,
        caller: Caller,
    ) -> Result<v1::AdoptAllocationResponse, Refusal> {
        let ticket = parse::ticket("AdoptAllocation", &request.request_id, &request)?;
        let storage = parse::optional::<Quantity>(&request.storage, "storage")?;
        let adoption = Adoption {
            cluster: request.cluster.parse().at("cluster")?,
            pods: parse::pod_scope(&request.namespace, &request.pod_selector)?
                .ok_or_else(|| Error::invalid("namespace", "is required"))?,
            tenant: parse::optional(&request.tenant, "tenant")?,
            application: parse::optional(&request.application, "application")?,
            storage: storage.unwrap_or_default().bytes(),
        };
        // If the cluster is gone, a retry still gets its answer, and a first call the error.
        self.refresh(&adoption.cluster).await.ok();
        let (is_dry_run, log) = (request.dry_run, self.decisions.clone());
        let job = move |desk: &mut Desk, now| {
            desk.once(ticket.filter(|_| !is_dry_run), now, |desk| {
                let Scheduled { decision, allocation } =
                    desk.ledger.adopt(adoption, is_dry_run, now)?;
                let allocation = allocation.as_deref().map(render::allocation);
                Ok(v1::AdoptAllocationResponse {
                    allocation: allocation.or_else(|| render::prospect(&decision)),
                    warnings: log.record(desk, &decision, caller).warnings,
                })
            })
        };
        Ok(self.leader.call(job).await?)
    }

    pub(super) async fn resize(
        &self,
        request: v1::ResizeAllocationRequest,
        suspension: Suspension,
        caller: Caller,
    ) -> Result<v1::ResizeAllocationResponse, Refusal> {
        let ticket = parse::ticket("ResizeAllocation", &request.request_id, &request)?;
        let (id, mut corrections) = (parse::allocation_id(&request.id)?, Vec::new());
        let demand = parse::demand(request.components, request.manifests, &mut corrections).await?;
        let resize = Resize {
            demand: demand
                .ok_or_else(|| Error::invalid("components", "give components or manifests"))?,
            pod_overhead: parse::overhead(&request.pod_overhead, "pod_overhead")?,
            hold_ttl: parse::hold_ttl(request.hold_ttl)?,
            restarts_all: request.rollout,
        };
        let (is_dry_run, log) = (request.dry_run, self.decisions.clone());
        self.change_allocation(id, ticket.filter(|_| !is_dry_run), move |desk, now| {
            let mut placement = match suspension {
                Suspension::Ignored if !is_dry_run => desk.ledger.resize_back(id, resize, now)?,
                _ => desk.ledger.resize(id, resize, is_dry_run, now)?,
            };
            placement.decision.warnings.splice(..0, corrections);
            let (allocation, decision) = if is_dry_run {
                (placement.allocation, render::decision(&placement.decision, caller))
            } else {
                conclude(&log, desk, placement, caller)
                    .map(|(new, decision)| (Some(new), decision))?
            };
            Ok(v1::ResizeAllocationResponse {
                allocation: allocation.as_deref().map(render::allocation),
                warnings: decision.warnings.clone(),
                decision: Some(decision),
            })
        })
        .await
    }

    pub(super) async fn resume(
        &self,
        request: v1::ResumeAllocationRequest,
        caller: Caller,
    ) -> Result<v1::ResumeAllocationResponse, Refusal> {
        let ticket = parse::ticket("ResumeAllocation", &request.request_id, &request)?;
        let (id, ttl) = (parse::allocation_id(&request.id)?, parse::hold_ttl(request.hold_ttl)?);
        let log = self.decisions.clone();
        self.change_allocation(id, ticket, move |desk, now| {
            let placement = desk.ledger.resume(id, ttl, now)?;
            let concluded = placement.map(|placement| conclude(&log, desk, placement, caller));
            let decision = concluded.transpose()?.map(|(_, decision)| decision);
            Ok(v1::ResumeAllocationResponse {
                allocation: Some(render::allocation(&*desk.ledger.allocation(id)?)),
                warnings: decision.iter().flat_map(|decision| decision.warnings.clone()).collect(),
                decision,
            })
        })
        .await
    }
}
