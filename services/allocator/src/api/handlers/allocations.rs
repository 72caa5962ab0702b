//! `AllocatorService`.

use berth_control::Result;
use berth_control::allocate::Placed;
use berth_control::allocations::{
    Decided, FailureReport, ReportFailure, ResizeAllocation, ResizeMode,
};
use berth_control::messages::decode;
use berth_control::verify::Verify;
use berth_manifest::{Reader, Reading};
use berth_model::{AtField, Error, free_text};
use berth_proto::v1;
use berth_scheduler::{Confirmation, Fault, Resize, Scheduled};
use berth_store::AllocationFilter;

use super::{Call, service};
use crate::api::access::Identity;
use crate::api::paging::page;
use crate::api::watches::Watch;
use crate::api::{parse, render};

service!(v1::AllocatorService {
    Allocate, AdoptAllocation, ConfirmAllocation, ExtendHold, ResizeAllocation, PauseAllocation,
    ResumeAllocation, ReportFailure, ReleaseAllocation, GetAllocation, ListAllocations,
    GetDecision, ListDecisions,
} streams { WatchAllocations });

async fn allocate(call: Call<'_>, request: v1::AllocateRequest) -> Result<v1::AllocateResponse> {
    let (is_dry_run, control) = (request.dry_run, call.control);
    let (mut command, drafts) =
        parse::allocate(request, &call.api.kinds, call.is_a_tenants()).await?;
    command.audience = call.audience();
    let verify = drafts.map(|drafts| Verify { drafts, is_a_tenants: call.is_a_tenants() });
    // The verified paths are boxed, so that every call does not carry the room for them.
    let (allocation, decision) = if is_dry_run {
        let decision = match verify {
            Some(verify) => Box::pin(control.dry_run_verified(command, verify)).await?,
            None => control.dry_run(command).await?,
        };
        (render::prospect(&decision), render::decision(&decision, call.caller))
    } else {
        let Placed { allocation, decision } = match verify {
            Some(verify) => {
                Box::pin(control.allocate_verified(command, verify, call.caller)).await?
            }
            None => control.allocate(command, call.caller).await?,
        };
        (Some(render::allocation(&allocation)), *decision)
    };
    let (warnings, warning_details) = (decision.warnings.clone(), decision.warning_details.clone());
    Ok(v1::AllocateResponse { allocation, decision: Some(decision), warnings, warning_details })
}

async fn adopt_allocation(
    call: Call<'_>,
    request: v1::AdoptAllocationRequest,
) -> Result<v1::AdoptAllocationResponse> {
    let key = call.key(&request.request_id, &request)?.unless(request.dry_run);
    let command = parse::adopt(&request)?;
    let reply = |Scheduled { allocation, decision, .. }: &_| v1::AdoptAllocationResponse {
        allocation: allocation
            .as_deref()
            .map(render::allocation)
            .or_else(|| render::prospect(decision)),
        warnings: render::texts(&decision.warnings),
        warning_details: render::warning_details(&decision.warnings),
    };
    key.once(|once| call.control.adopt(command, once), reply).await
}

async fn confirm_allocation(
    call: Call<'_>,
    request: v1::ConfirmAllocationRequest,
) -> Result<v1::ConfirmAllocationResponse> {
    let key = call.key(&request.request_id, &request)?;
    let application = parse::optional(&request.application, "application")?;
    let confirmation = Confirmation { application, pods_created: request.pods_created };
    let id = parse::allocation_id(&request.id)?;
    let confirm = |once| call.control.confirm(id, confirmation, once);
    key.once(confirm, |it| v1::ConfirmAllocationResponse {
        allocation: Some(render::allocation(it)),
    })
    .await
}

async fn extend_hold(
    call: Call<'_>,
    request: v1::ExtendHoldRequest,
) -> Result<v1::ExtendHoldResponse> {
    let key = call.key(&request.request_id, &request)?;
    let (ttl, id) = (parse::hold_ttl(request.hold_ttl)?, parse::allocation_id(&request.id)?);
    let extend = |once| call.control.extend_hold(id, ttl, once);
    key.once(extend, |it| v1::ExtendHoldResponse { allocation: Some(render::allocation(it)) }).await
}

async fn resize_allocation(
    call: Call<'_>,
    request: v1::ResizeAllocationRequest,
) -> Result<v1::ResizeAllocationResponse> {
    resize(call, request, ResizeMode::Normal).await
}

pub(super) async fn resize(
    call: Call<'_>,
    mut request: v1::ResizeAllocationRequest,
    mode: ResizeMode,
) -> Result<v1::ResizeAllocationResponse> {
    // 0.1.0 drops it, and a retry must have the same digest under either leader.
    let counts_max_replicas = std::mem::take(&mut request.count_max_replicas);
    let key = call.key(&request.request_id, &request)?.unless(request.dry_run);
    let id = parse::allocation_id(&request.id)?;
    let reply = |it: &_| {
        let (allocation, decision, warnings, warning_details) = decided(it);
        v1::ResizeAllocationResponse { allocation, decision, warnings, warning_details }
    };
    if request.to_observed {
        let has_demand = !request.components.is_empty() || !request.manifests.is_empty();
        if has_demand || !request.pod_overhead.is_empty() || request.rollout {
            let problem = "leaves no use for components, manifests, pod_overhead or rollout";
            return Err(Error::invalid("to_observed", problem));
        }
        return key
            .once(|once| call.control.resize_to_observed(id, request.dry_run, once), reply)
            .await;
    }
    let reader = || Reader { counts_max_replicas, ..Reader::of(&call.api.kinds) };
    let reading = parse::demand(request.components, request.manifests, reader).await?;
    let Reading { demand, warnings, .. } =
        reading.ok_or_else(|| Error::invalid("components", "give components or manifests"))?;
    let resize = Resize {
        demand,
        pod_overhead: parse::overhead(&request.pod_overhead, "pod_overhead")?,
        pays_overhead: call.is_a_tenants(),
        hold_ttl: parse::hold_ttl(request.hold_ttl)?,
        restarts_all: request.rollout,
    };
    let mode = if request.dry_run { ResizeMode::DryRun } else { mode };
    let command =
        ResizeAllocation { id, resize, mode, may_charge: !call.is_limited_to_clusters(), warnings };
    key.once(|once| call.control.resize(command, once), reply).await
}

fn decided(
    Decided { allocation, decision }: &Decided,
) -> (Option<v1::Allocation>, Option<v1::Decision>, Vec<String>, Vec<v1::WarningDetail>) {
    let warnings = decision.iter().flat_map(|decision| decision.warnings.clone()).collect();
    let details = decision.iter().flat_map(|decision| decision.warning_details.clone()).collect();
    (allocation.as_deref().map(render::allocation), decision.clone(), warnings, details)
}

async fn pause_allocation(
    call: Call<'_>,
    request: v1::PauseAllocationRequest,
) -> Result<v1::PauseAllocationResponse> {
    let (key, id) = (call.key(&request.request_id, &request)?, parse::allocation_id(&request.id)?);
    let pause = |once| call.control.pause(id, matches!(call.identity, Identity::Worker), once);
    key.once(pause, |it| v1::PauseAllocationResponse { allocation: Some(render::allocation(it)) })
        .await
}

async fn resume_allocation(
    call: Call<'_>,
    request: v1::ResumeAllocationRequest,
) -> Result<v1::ResumeAllocationResponse> {
    let key = call.key(&request.request_id, &request)?;
    let (id, ttl) = (parse::allocation_id(&request.id)?, parse::hold_ttl(request.hold_ttl)?);
    let reply = |it: &_| {
        let (allocation, decision, warnings, warning_details) = decided(it);
        v1::ResumeAllocationResponse { allocation, decision, warnings, warning_details }
    };
    key.once(|once| call.control.resume(id, ttl, once), reply).await
}

async fn report_failure(
    call: Call<'_>,
    mut request: v1::ReportFailureRequest,
) -> Result<v1::ReportFailureResponse> {
    // 0.1.0 drops it, and a retry must have the same digest under either leader.
    let is_own_fault = std::mem::take(&mut request.own_fault);
    // A cluster's health decides where others are placed, so it takes no tenant's word.
    let fault =
        if is_own_fault || call.is_a_tenants() { Fault::Application } else { Fault::Cluster };
    let (key, control) = (call.key(&request.request_id, &request)?, call.control);
    let (message, id) =
        (free_text(request.message).at("message")?, parse::allocation_id(&request.id)?);
    let report = |once| {
        control.report_failure(
            ReportFailure { id, message, fault, reallocate: request.reallocate },
            once,
        )
    };
    let reply = |FailureReport { failed, replacement }: &_| {
        let (replacement, decision, ..) = decided(replacement);
        v1::ReportFailureResponse {
            allocation: Some(render::allocation(failed)),
            replacement,
            decision,
        }
    };
    let mut reply = key.once(report, reply).await?;
    // An earlier call made the replacement, and this reply shows it as it is now.
    if request.reallocate && reply.decision.is_none() {
        let id = reply.allocation.as_ref().map_or("", |failed| &failed.replaced_by);
        let replacement = control.allocation(parse::allocation_id(id)?).await?;
        reply.replacement = Some(render::allocation(&replacement));
        reply.decision = Some(*control.with_decision(replacement.into()).await?.decision);
    }
    Ok(reply)
}

async fn release_allocation(
    call: Call<'_>,
    request: v1::ReleaseAllocationRequest,
) -> Result<v1::ReleaseAllocationResponse> {
    let (key, id) = (call.key(&request.request_id, &request)?, parse::allocation_id(&request.id)?);
    let release = |once| call.control.release(id, once);
    key.once(release, |it| v1::ReleaseAllocationResponse {
        allocation: Some(render::allocation(it)),
    })
    .await
}

async fn get_allocation(
    call: Call<'_>,
    request: v1::GetAllocationRequest,
) -> Result<v1::GetAllocationResponse> {
    let allocation = call.control.allocation(parse::allocation_id(&request.id)?).await?;
    Ok(v1::GetAllocationResponse { allocation: Some(render::allocation(&allocation)) })
}

async fn list_allocations(
    call: Call<'_>,
    mut request: v1::ListAllocationsRequest,
) -> Result<v1::ListAllocationsResponse> {
    let filter =
        parse::filter(&request.cluster, &request.pool, &request.tenant, &request.application)?;
    let states = parse::states(&request.states, v1::AllocationState::known)?;
    let (page, store) = (page!(request)?, &call.control.store);
    let (is_left_behind, is_drifted) = (request.left_behind, request.drifted);
    let which = AllocationFilter { states: &states, is_left_behind, is_drifted };
    let stored = store.allocations(&filter, which, page.after, page.limit()).await?;
    let (allocations, next_page_token) =
        page.of(&stored).fill(stored.iter().map(render::allocation), |it| it.id.clone());
    Ok(v1::ListAllocationsResponse { allocations, next_page_token })
}

async fn watch_allocations(
    call: Call<'_>,
    request: v1::WatchAllocationsRequest,
) -> Result<Watch<v1::WatchAllocationsResponse>> {
    let filter =
        parse::filter(&request.cluster, &request.pool, &request.tenant, &request.application)?;
    call.api.watches.allocations(filter, &request.resume_token).await
}

async fn get_decision(
    call: Call<'_>,
    request: v1::GetDecisionRequest,
) -> Result<v1::GetDecisionResponse> {
    let mut decision = call.control.decision(parse::decision_id(&request.id)?).await?;
    call.control.bring_up_to_date(std::slice::from_mut(&mut decision)).await?;
    render::withhold_victims(&mut decision, &call.audience());
    Ok(v1::GetDecisionResponse { decision: Some(decision) })
}

async fn list_decisions(
    call: Call<'_>,
    mut request: v1::ListDecisionsRequest,
) -> Result<v1::ListDecisionsResponse> {
    let filter =
        parse::filter(&request.cluster, &request.pool, &request.tenant, &request.application)?;
    let outcome = parse::variant::<v1::Outcome>(request.outcome, "outcome")?.known();
    let page = page!(request)?;
    let bodies = call.control.store.decisions(&filter, outcome, page.after, page.limit()).await?;
    let stored: Result<Vec<v1::Decision>> =
        bodies.iter().map(|it| decode(it, "decision")).collect();
    let mut decisions = stored?;
    call.control.bring_up_to_date(&mut decisions).await?;
    let audience = call.audience();
    decisions.iter_mut().for_each(|it| render::withhold_victims(it, &audience));
    let (decisions, next_page_token) =
        page.of(&bodies).fill(decisions, |decision| decision.id.clone());
    Ok(v1::ListDecisionsResponse { decisions, next_page_token })
}
