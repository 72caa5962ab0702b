//! `TenantService`.

use berth_control::Result;
use berth_control::tenants::SetSuspension;
use berth_model::AtField;
use berth_proto::v1;
use berth_suspension::Direction;

use super::{Call, service};
use crate::api::paging::page;
use crate::api::{parse, render};

service!(v1::TenantService { GetTenant, ListTenants, UpdateTenant, SuspendTenant, ResumeTenant });

async fn get_tenant(
    call: Call<'_>,
    request: v1::GetTenantRequest,
) -> Result<v1::GetTenantResponse> {
    let status = call.control.tenant(request.name.parse().at("name")?).await?;
    Ok(v1::GetTenantResponse { tenant: Some(render::tenant(&status)) })
}

async fn list_tenants(
    call: Call<'_>,
    mut request: v1::ListTenantsRequest,
) -> Result<v1::ListTenantsResponse> {
    let is_suspended = match parse::variant(request.state, "state")? {
        v1::TenantState::Unspecified => None,
        state => Some(state == v1::TenantState::Suspended),
    };
    let page = page!(request)?;
    let found = call.control.tenants(is_suspended, page.after.clone(), page.count()).await?;
    let (tenants, next_page_token) =
        page.fill(found.iter().map(render::tenant), |it| it.name.clone());
    Ok(v1::ListTenantsResponse { tenants, next_page_token })
}

async fn update_tenant(
    call: Call<'_>,
    request: v1::UpdateTenantRequest,
) -> Result<v1::UpdateTenantResponse> {
    let key = call.key(&request.request_id, &request)?;
    let given = request.tenant.unwrap_or_default();
    let (name, etag) = (given.name.parse().at("tenant.name")?, given.etag.clone());
    let patch = parse::tenant_patch(given, request.update_mask.into())?;
    let update = |once| call.control.update_tenant(name, etag, patch, once);
    key.once(update, |it| v1::UpdateTenantResponse { tenant: Some(render::tenant(it)) }).await
}

async fn suspend_tenant(
    call: Call<'_>,
    request: v1::SuspendTenantRequest,
) -> Result<v1::SuspendTenantResponse> {
    let (key, tenant) =
        (call.key(&request.request_id, &request)?, request.name.parse().at("name")?);
    let command = SetSuspension { tenant, direction: Direction::Suspend, force: false };
    let reply = |(operation, tenant): &_| v1::SuspendTenantResponse {
        operation: Some(render::operation(operation)),
        tenant: Some(render::tenant(tenant)),
    };
    key.once(|once| call.control.set_suspension(command, once), reply).await
}

async fn resume_tenant(
    call: Call<'_>,
    request: v1::ResumeTenantRequest,
) -> Result<v1::ResumeTenantResponse> {
    let (key, tenant) =
        (call.key(&request.request_id, &request)?, request.name.parse().at("name")?);
    let command = SetSuspension { tenant, direction: Direction::Resume, force: request.force };
    let reply = |(operation, tenant): &_| v1::ResumeTenantResponse {
        operation: Some(render::operation(operation)),
        tenant: Some(render::tenant(tenant)),
    };
    key.once(|once| call.control.set_suspension(command, once), reply).await
}
