//! `CapacityService`.

use berth_control::Result;
use berth_proto::{timestamp, v1};

use super::{Call, service};
use crate::api::paging::page;
use crate::api::{parse, render};

service!(v1::CapacityService { EstimateCapacity, SimulateFleet, GetUsage });

async fn estimate_capacity(
    call: Call<'_>,
    request: v1::EstimateCapacityRequest,
) -> Result<v1::EstimateCapacityResponse> {
    let namespace_each = request.namespace_each;
    let mut command = parse::estimated(request, &call.api.kinds, call.is_a_tenants()).await?;
    command.audience = call.audience();
    Ok(render::estimate(&call.control.estimate(command, namespace_each).await?))
}

async fn simulate_fleet(
    call: Call<'_>,
    request: v1::SimulateFleetRequest,
) -> Result<v1::SimulateFleetResponse> {
    Ok(render::simulation(&call.control.simulate(parse::scenario(request)?).await?))
}

async fn get_usage(
    call: Call<'_>,
    mut request: v1::GetUsageRequest,
) -> Result<v1::GetUsageResponse> {
    let (query, page) = (parse::usage_query(&request)?, page!(request)?);
    let usage = call.control.usage(query, Clone::clone(&page.after), page.count()).await?;
    let (rows, next_page_token) = page.fill(usage.rows.into_iter().map(render::usage_row), |row| {
        format!("{}\n{}\n{}", row.tenant, row.application, row.cluster)
    });
    let [start_time, end_time] = [usage.period.start, usage.period.end].map(timestamp).map(Some);
    Ok(v1::GetUsageResponse { rows, next_page_token, start_time, end_time })
}
