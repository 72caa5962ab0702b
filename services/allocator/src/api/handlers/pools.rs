//! `PoolService`.

use berth_control::Result;
use berth_model::pool::PoolSettings;
use berth_model::{AtField, PoolName};
use berth_proto::v1;

use super::{Call, service};
use crate::api::paging::page;
use crate::api::parse::Mask;
use crate::api::{parse, render};

service!(v1::PoolService { CreatePool, GetPool, ListPools, UpdatePool, DeletePool });

async fn create_pool(
    call: Call<'_>,
    request: v1::CreatePoolRequest,
) -> Result<v1::CreatePoolResponse> {
    let (key, given) = (call.key(&request.request_id, &request)?, request.pool.unwrap_or_default());
    let name = given.name.parse().at("pool.name")?;
    let settings = parse::pool_patch(given, Mask::All)?.applied_to(PoolSettings::default());
    let create = |once| call.control.create_pool(name, settings, once);
    key.once(create, |pool| v1::CreatePoolResponse { pool: Some(render::pool(pool)) }).await
}

async fn get_pool(call: Call<'_>, request: v1::GetPoolRequest) -> Result<v1::GetPoolResponse> {
    let pool = call.control.pool(request.name.parse().at("name")?).await?;
    Ok(v1::GetPoolResponse { pool: Some(render::pool(&pool)) })
}

async fn list_pools(
    call: Call<'_>,
    mut request: v1::ListPoolsRequest,
) -> Result<v1::ListPoolsResponse> {
    let page = page!(request)?;
    let (after, entitlement) = (page.after.clone(), call.entitlement().await?);
    let is_wanted = move |name: &PoolName| {
        Some(name) > after.as_ref() && entitlement.as_ref().is_none_or(|it| it.pools.contains(name))
    };
    let found = call.control.pools(is_wanted, page.count()).await?;
    let view = if call.is_a_tenants() { render::pool_brief } else { render::pool };
    let (pools, next_page_token) = page.fill(found.iter().map(view), |it| it.name.clone());
    Ok(v1::ListPoolsResponse { pools, next_page_token })
}

async fn update_pool(
    call: Call<'_>,
    request: v1::UpdatePoolRequest,
) -> Result<v1::UpdatePoolResponse> {
    let (key, given) = (call.key(&request.request_id, &request)?, request.pool.unwrap_or_default());
    let (name, etag) = (given.name.parse().at("pool.name")?, given.etag.clone());
    let patch = parse::pool_patch(given, request.update_mask.into())?;
    let update = |once| call.control.update_pool(name, etag, patch, once);
    key.once(update, |pool| v1::UpdatePoolResponse { pool: Some(render::pool(pool)) }).await
}

async fn delete_pool(
    call: Call<'_>,
    request: v1::DeletePoolRequest,
) -> Result<v1::DeletePoolResponse> {
    let (key, name) = (call.key(&request.request_id, &request)?, request.name.parse().at("name")?);
    let delete = |once| call.control.delete_pool(name, request.etag, once);
    key.once(delete, |()| v1::DeletePoolResponse {}).await
}
