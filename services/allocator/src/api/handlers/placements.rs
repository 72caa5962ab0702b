//! `PlacementService`.

use berth_access::Role;
use berth_control::placements::{Applied, PlacementOrder};
use berth_control::{Audience, Result};
use berth_model::decision::Warning;
use berth_model::placement::{PlacementChange, PlacementKey};
use berth_model::{Error, Reason, TenantName};
use berth_proto::v1;
use berth_scheduler::{PlacementFilter, PlacementStatus};
use futures::{StreamExt, stream};

use super::{Call, service};
use crate::api::paging::{Page, page};
use crate::api::status::status;
use crate::api::watches::Watch;
use crate::api::{parse, render};

service!(v1::PlacementService {
    ApplyPlacement, GetPlacement, DeletePlacement, MovePlacement, ListPlacements,
} streams { WatchPlacements });

fn audience(call: &Call<'_>, is_as_tenant: bool, tenant: &str) -> Result<Audience> {
    if !is_as_tenant {
        return Ok(call.audience());
    }
    let tenant = parse::optional(tenant, "tenant")?;
    let tenant = tenant.ok_or_else(|| Error::invalid("as_tenant", "needs a tenant"))?;
    Ok(Audience::Tenants([tenant].into()))
}

async fn apply_placement(
    call: Call<'_>,
    request: v1::ApplyPlacementRequest,
) -> Result<v1::ApplyPlacementResponse> {
    let (key, is_dry_run) = (call.key(&request.request_id, &request)?, request.dry_run);
    let (is_as_tenant, audience) =
        (request.as_tenant, audience(&call, request.as_tenant, &request.tenant)?);
    let (command, corrections) =
        parse::apply_placement(request, &call.api.kinds, audience.clone()).await?;
    if is_as_tenant && let Some(pods) = &command.request.spec.workload().pods {
        let is_own = |tenant: Option<&TenantName>| audience.may_know(tenant);
        call.control.check_claim(pods.namespace.clone(), "spec.namespace", is_own).await?;
    }
    let mut reply = if is_dry_run {
        let rehearsed = call.control.dry_run_placement(command).await?;
        v1::ApplyPlacementResponse {
            placement: Some(render::rehearsed_placement(&rehearsed, &audience)),
            decision: rehearsed.decision.map(|it| render::decision(&it, call.caller)),
            change: v1::PlacementChange::from(rehearsed.change).into(),
            ..v1::ApplyPlacementResponse::default()
        }
    } else {
        let (name, shown_to) = (command.request.key.clone(), audience.clone());
        let render = move |Applied { change, placement, decision, .. }: &Applied| {
            v1::ApplyPlacementResponse {
                placement: Some(render::placement(
                    &PlacementStatus::of(placement.clone(), Vec::new()),
                    &shown_to,
                )),
                decision: decision.clone(),
                change: v1::PlacementChange::from(*change).into(),
                ..v1::ApplyPlacementResponse::default()
            }
        };
        let mut reply =
            key.once(|once| call.control.apply_placement(command, once), render).await?;
        bring_up_to_date(&call, name, &audience, &mut reply.placement).await?;
        reply
    };
    reply.decision.iter_mut().for_each(|it| render::withhold_victims(it, &audience));
    add_warnings(&mut reply, &corrections);
    Ok(reply)
}

/// A stored reply has the placement as its step left it, and without its allocations.
async fn bring_up_to_date(
    call: &Call<'_>,
    key: PlacementKey,
    audience: &Audience,
    shown: &mut Option<v1::Placement>,
) -> Result<()> {
    match call.control.placement(key, audience.clone()).await {
        Ok(status) => *shown = Some(render::placement(&status, audience)),
        Err(error) if error.reason == Reason::PlacementNotFound => {
            shown.iter_mut().for_each(show_as_deleted)
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

fn show_as_deleted(placement: &mut v1::Placement) {
    *placement = v1::Placement {
        tenant: std::mem::take(&mut placement.tenant),
        name: std::mem::take(&mut placement.name),
        state: v1::PlacementState::Deleted.into(),
        ..v1::Placement::default()
    };
}

fn add_warnings(reply: &mut v1::ApplyPlacementResponse, corrections: &[Warning]) {
    let mut all = render::warning_details(corrections);
    let decided = reply.decision.iter().flat_map(|it| &it.warning_details);
    all.extend(Vec::from_iter(decided.filter(|it| !all.contains(it)).cloned()));
    reply.warnings = all.iter().map(|it| it.message.clone()).collect();
    reply.warning_details = all;
}

async fn move_placement(
    call: Call<'_>,
    request: v1::MovePlacementRequest,
) -> Result<v1::MovePlacementResponse> {
    let (key, audience) = (call.key(&request.request_id, &request)?, call.audience());
    let command = parse::move_placement(&request)?;
    let mut reply = if request.dry_run {
        let rehearsed = call.control.dry_run_move(command, audience.clone()).await?;
        v1::MovePlacementResponse {
            placement: Some(render::rehearsed_placement(&rehearsed, &audience)),
            decision: rehearsed.decision.map(|it| render::decision(&it, call.caller)),
            changed: rehearsed.change != PlacementChange::Unchanged,
        }
    } else {
        let (name, v1::MovePlacementRequest { tenant, name: own, .. }) =
            (command.key.clone(), request);
        let render = move |Applied { change, decision, .. }: &Applied| v1::MovePlacementResponse {
            placement: Some(v1::Placement {
                tenant: tenant.clone(),
                name: own.clone(),
                ..v1::Placement::default()
            }),
            decision: decision.clone(),
            changed: *change != PlacementChange::Unchanged,
        };
        let mut reply = key.once(|once| call.control.move_placement(command, once), render).await?;
        bring_up_to_date(&call, name, &audience, &mut reply.placement).await?;
        reply
    };
    reply.decision.iter_mut().for_each(|it| render::withhold_victims(it, &audience));
    Ok(reply)
}

async fn get_placement(
    call: Call<'_>,
    request: v1::GetPlacementRequest,
) -> Result<v1::GetPlacementResponse> {
    let key = parse::placement_key(&request.tenant, &request.name)?;
    if request.confirm && call.identity.grant().role() < Role::Allocator {
        return Err(Error::new(Reason::PermissionDenied, "needs the role allocator").at("confirm"));
    }
    let seen = parse::optional(&request.current_revision, "current_revision")?;
    let audience = audience(&call, request.as_tenant, &request.tenant)?;
    let found =
        call.control.compare_placement(key, seen, request.confirm, audience.clone()).await?;
    Ok(v1::GetPlacementResponse {
        placement: Some(render::placement(&found.status, &audience)),
        revision_forgotten: found.is_forgotten,
        unconfirmed: found.status.is_unconfirmed,
    })
}

async fn delete_placement(
    call: Call<'_>,
    request: v1::DeletePlacementRequest,
) -> Result<v1::DeletePlacementResponse> {
    let key = call.key(&request.request_id, &request)?;
    let (name, owner) =
        (parse::placement_key(&request.tenant, &request.name)?, parse::owner(request.owner)?);
    let delete = |once| call.control.delete_placement(name, owner, once);
    key.once(delete, |existed| v1::DeletePlacementResponse { existed: *existed }).await
}

async fn list_placements(
    call: Call<'_>,
    mut request: v1::ListPlacementsRequest,
) -> Result<v1::ListPlacementsResponse> {
    let filter = PlacementFilter {
        tenant: parse::optional(&request.tenant, "tenant")?,
        cluster: parse::optional(&request.cluster, "cluster")?,
        states: parse::states(&request.states, v1::PlacementState::known)?,
        owner_prefix: request.owner_prefix.clone(),
    };
    let (page, audience): (Page<String>, _) = (page!(request)?, call.audience());
    let order = order_from(page.after.as_deref(), request.queued);
    let order = order.ok_or_else(|| Error::invalid("page_token", "is not from this list"))?;
    let found = call.control.placements(filter, order, page.count(), audience.clone()).await?;
    let key = |it: &v1::Placement| match request.queued {
        true => it.queue_position.to_string(),
        false => format!("{}/{}", it.tenant, it.name),
    };
    let (placements, next_page_token) =
        page.fill(found.iter().map(|it| render::placement(it, &audience)), key);
    Ok(v1::ListPlacementsResponse { placements, next_page_token })
}

/// `last` is the key of the page before.
fn order_from(last: Option<&str>, is_queue: bool) -> Option<PlacementOrder> {
    Some(match last {
        _ if is_queue => PlacementOrder::Queue { after: last.unwrap_or("0").parse().ok()? },
        None => PlacementOrder::ByName { after: None },
        Some(last) => {
            let (tenant, name) = last.split_once('/')?;
            PlacementOrder::ByName { after: Some(parse::placement_key(tenant, name).ok()?) }
        }
    })
}

async fn watch_placements(
    call: Call<'_>,
    request: v1::WatchPlacementsRequest,
) -> Result<Watch<v1::WatchPlacementsResponse>> {
    let filter = berth_store::Filter {
        tenant: parse::optional(&request.tenant, "tenant")?,
        application: parse::optional(&request.name, "name")?,
        ..berth_store::Filter::default()
    };
    let term_ended = call.control.leader.term_ended();
    let watch = call.api.watches.placements(filter, call.audience(), &request.resume_token).await?;
    if !request.until_next_leader {
        return Ok(watch);
    }
    let end = status(Error::new(Reason::NoLeader, "the leader has changed"));
    Ok(watch.take_until(term_ended).chain(stream::iter([Err(end)])).boxed())
}
