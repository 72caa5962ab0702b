//! `AllocatorService`.

use berth_model::allocation::Allocation;
use berth_model::{AllocationId, AtField, Error, Reason, Timestamp, free_text};
use berth_proto::v1;
use berth_proto::v1::allocator_service_server::AllocatorService;
use berth_scheduler::Confirmation;
use prost::Message;
use tonic::Request;

use super::layer::Caller;
use super::paging::Page;
use super::placing::Suspension;
use super::status::{Refusal, answer};
use super::watches::Watch;
use super::{Answer, Api, parse, render};
use crate::leader::{Desk, Ticket};

impl Api {
    async fn stored_allocation(&self, id: AllocationId) -> Result<Allocation, Refusal> {
        Ok(self.store.allocation(id).await?.ok_or_else(|| Error::no_allocation(id))?)
    }

    /// Runs `change` on an allocation once for each ticket.
    pub(super) async fn change_allocation<R: Message + Default + 'static>(
        &self,
        id: AllocationId,
        ticket: Option<Ticket>,
        change: impl FnOnce(&mut Desk, Timestamp) -> Result<R, Error> + Clone + Send + 'static,
    ) -> Result<R, Refusal> {
        self.with_allocation(id, move |desk, now| desk.once(ticket, now, |desk| change(desk, now)))
            .await
    }

    /// Runs `job`, fetching the allocation first if it ended so long ago that the leader has
    /// dropped it.
    pub(super) async fn with_allocation<R: Send + 'static>(
        &self,
        id: AllocationId,
        job: impl FnOnce(&mut Desk, Timestamp) -> Result<R, Error> + Clone + Send + 'static,
    ) -> Result<R, Refusal> {
        match self.leader.place(job.clone()).await {
            Err(error) if error.reason == Reason::AllocationNotFound => {}
            result => return Ok(result?),
        }
        let stored = self.stored_allocation(id).await?;
        let recall_first = move |desk: &mut Desk, now| {
            desk.ledger.recall(stored);
            job(desk, now)
        };
        Ok(self.leader.call(recall_first).await?)
    }
}

#[tonic::async_trait]
impl AllocatorService for Api {
    type WatchAllocationsStream = Watch<v1::WatchAllocationsResponse>;

    async fn allocate(
        &self,
        request: Request<v1::AllocateRequest>,
    ) -> Answer<v1::AllocateResponse> {
        let (caller, request) = Caller::of(request);
        answer(self.place(request, caller)).await
    }

    async fn adopt_allocation(
        &self,
        request: Request<v1::AdoptAllocationRequest>,
    ) -> Answer<v1::AdoptAllocationResponse> {
        let (caller, request) = Caller::of(request);
        answer(self.adopt(request, caller)).await
    }

    async fn resize_allocation(
        &self,
        request: Request<v1::ResizeAllocationRequest>,
    ) -> Answer<v1::ResizeAllocationResponse> {
        let (caller, request) = Caller::of(request);
        answer(self.resize(request, Suspension::Refuses, caller)).await
    }

    async fn pause_allocation(
        &self,
        request: Request<v1::PauseAllocationRequest>,
    ) -> Answer<v1::PauseAllocationResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("PauseAllocation", &request.request_id, &request)?;
            let id = parse::allocation_id(&request.id)?;
            self.change_allocation(id, ticket, move |desk, now| {
                let allocation = Some(render::allocation(&*desk.ledger.pause(id, now)?));
                Ok(v1::PauseAllocationResponse { allocation })
            })
            .await
        })
        .await
    }

    async fn resume_allocation(
        &self,
        request: Request<v1::ResumeAllocationRequest>,
    ) -> Answer<v1::ResumeAllocationResponse> {
        let (caller, request) = Caller::of(request);
        answer(self.resume(request, caller)).await
    }

    async fn confirm_allocation(
        &self,
        request: Request<v1::ConfirmAllocationRequest>,
    ) -> Answer<v1::ConfirmAllocationResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("ConfirmAllocation", &request.request_id, &request)?;
            let application = parse::optional(&request.application, "application")?;
            let confirmation = Confirmation { application, pods_created: request.pods_created };
            let id = parse::allocation_id(&request.id)?;
            self.change_allocation(id, ticket, move |desk, now| {
                let allocation = desk.ledger.confirm(id, confirmation, now)?;
                Ok(v1::ConfirmAllocationResponse {
                    allocation: Some(render::allocation(&allocation)),
                })
            })
            .await
        })
        .await
    }

    async fn extend_hold(
        &self,
        request: Request<v1::ExtendHoldRequest>,
    ) -> Answer<v1::ExtendHoldResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("ExtendHold", &request.request_id, &request)?;
            let (ttl, id) =
                (parse::hold_ttl(request.hold_ttl)?, parse::allocation_id(&request.id)?);
            self.change_allocation(id, ticket, move |desk, now| {
                let allocation = desk.ledger.extend_hold(id, ttl, now)?;
                Ok(v1::ExtendHoldResponse { allocation: Some(render::allocation(&allocation)) })
            })
            .await
        })
        .await
    }

    async fn report_failure(
        &self,
        request: Request<v1::ReportFailureRequest>,
    ) -> Answer<v1::ReportFailureResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("ReportFailure", &request.request_id, &request)?;
            let message = free_text(request.message).at("message")?;
            let (id, log) = (parse::allocation_id(&request.id)?, self.decisions.clone());
            let report = move |desk: &mut Desk, now| {
                let (failed, fallback) =
                    desk.ledger.report_failure(id, message, request.reallocate, now)?;
                let mut reply = v1::ReportFailureResponse {
                    allocation: Some(render::allocation(&failed)),
                    ..Default::default()
                };
                if let Some(placement) = fallback {
                    reply.replacement = placement.allocation.as_deref().map(render::allocation);
                    reply.decision = Some(log.record(desk, &placement.decision, caller));
                }
                Ok(reply)
            };
            let mut reply = self.change_allocation(id, ticket, report).await?;
            if request.reallocate && reply.decision.is_none() {
                let earlier = reply.allocation.as_ref().map_or("", |failed| &failed.replaced_by);
                let replacement = self.stored_allocation(parse::allocation_id(earlier)?).await?;
                reply.decision = Some(self.decision_behind(&replacement).await?);
                reply.replacement = Some(render::allocation(&replacement));
            }
            Ok(reply)
        })
        .await
    }

    async fn release_allocation(
        &self,
        request: Request<v1::ReleaseAllocationRequest>,
    ) -> Answer<v1::ReleaseAllocationResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("ReleaseAllocation", &request.request_id, &request)?;
            let id = parse::allocation_id(&request.id)?;
            let released = self.change_allocation(id, ticket, move |desk, now| {
                let allocation = desk.ledger.release(id, now)?;
                Ok(v1::ReleaseAllocationResponse {
                    allocation: Some(render::allocation(&allocation)),
                })
            });
            let reply = released.await?;
            self.revoke_credentials(id).await;
            Ok(reply)
        })
        .await
    }

    async fn get_allocation(
        &self,
        request: Request<v1::GetAllocationRequest>,
    ) -> Answer<v1::GetAllocationResponse> {
        answer(async {
            let allocation =
                self.stored_allocation(parse::allocation_id(&request.get_ref().id)?).await?;
            Ok(v1::GetAllocationResponse { allocation: Some(render::allocation(&allocation)) })
        })
        .await
    }

    async fn list_allocations(
        &self,
        request: Request<v1::ListAllocationsRequest>,
    ) -> Answer<v1::ListAllocationsResponse> {
        let request = request.into_inner();
        answer(async {
            let filter = parse::filter(
                &request.cluster,
                &request.pool,
                &request.tenant,
                &request.application,
            )?;
            let mut states = Vec::new();
            for number in &request.states {
                let state = parse::variant::<v1::AllocationState>(*number, "states")?.known();
                states.extend(state.filter(|state| !states.contains(state)));
            }
            let query =
                v1::ListAllocationsRequest { page_size: 0, page_token: String::new(), ..request };
            let page = Page::parse(request.page_size, &request.page_token, &query)?;

            let stored = self
                .store
                .allocations(&filter, &states, query.left_behind, page.after, page.limit())
                .await?;
            let (allocations, next_page_token) =
                page.fill(stored.iter().map(render::allocation), |a| a.id.clone());
            Ok(v1::ListAllocationsResponse { allocations, next_page_token })
        })
        .await
    }

    async fn watch_allocations(
        &self,
        request: Request<v1::WatchAllocationsRequest>,
    ) -> Answer<Self::WatchAllocationsStream> {
        answer(self.follow_allocations(request.into_inner())).await
    }

    async fn get_decision(
        &self,
        request: Request<v1::GetDecisionRequest>,
    ) -> Answer<v1::GetDecisionResponse> {
        answer(async {
            let id = parse::id(&request.get_ref().id, "decision", Reason::DecisionNotFound)?;
            Ok(v1::GetDecisionResponse { decision: Some(self.stored_decision(id).await?) })
        })
        .await
    }

    async fn list_decisions(
        &self,
        request: Request<v1::ListDecisionsRequest>,
    ) -> Answer<v1::ListDecisionsResponse> {
        answer(self.stored_decisions(request.into_inner())).await
    }
}
