//! `OperationService`.

use berth_control::Result;
use berth_model::operation::OperationKind;
use berth_model::{AtField, quote};
use berth_proto::v1;
use berth_store::OperationFilter;
use strum::VariantNames;

use super::{Call, service};
use crate::api::paging::page;
use crate::api::watches::Watch;
use crate::api::{parse, render};

service!(v1::OperationService {
    GetOperation, ListOperations, CancelOperation, RetryOperation,
} streams { WatchOperation });

fn kind(text: &str) -> Result<OperationKind> {
    let unknown = |_| format!("{} is none of {}", quote(text), OperationKind::VARIANTS.join(", "));
    text.parse().map_err(unknown).at("kind")
}

async fn get_operation(
    call: Call<'_>,
    request: v1::GetOperationRequest,
) -> Result<v1::GetOperationResponse> {
    let operation = call.control.operation(parse::operation_id(&request.id)?).await?;
    Ok(v1::GetOperationResponse { operation: Some(render::operation(&operation)) })
}

async fn list_operations(
    call: Call<'_>,
    mut request: v1::ListOperationsRequest,
) -> Result<v1::ListOperationsResponse> {
    let filter = OperationFilter {
        cluster: parse::optional(&request.cluster, "cluster")?,
        tenant: parse::optional(&request.tenant, "tenant")?,
        parent: parse::optional(&request.parent, "parent")?,
        kinds: if request.kind.is_empty() { Vec::new() } else { vec![kind(&request.kind)?] },
        states: parse::states(&request.states, v1::OperationState::known)?,
        ..OperationFilter::default()
    };
    let page = page!(request)?;
    let stored = call.control.store.operations(&filter, page.after, page.limit()).await?;
    let (operations, next_page_token) =
        page.fill(stored.iter().map(render::operation), |it| it.id.clone());
    Ok(v1::ListOperationsResponse { operations, next_page_token })
}

async fn watch_operation(
    call: Call<'_>,
    request: v1::WatchOperationRequest,
) -> Result<Watch<v1::WatchOperationResponse>> {
    call.api.watches.operation(parse::operation_id(&request.id)?).await
}

async fn cancel_operation(
    call: Call<'_>,
    request: v1::CancelOperationRequest,
) -> Result<v1::CancelOperationResponse> {
    // Cancelling twice does no harm, so the id is only checked.
    call.key(&request.request_id, &request)?;
    let operation = call.control.cancel_operation(parse::operation_id(&request.id)?).await?;
    Ok(v1::CancelOperationResponse { operation: Some(render::operation(&operation)) })
}

async fn retry_operation(
    call: Call<'_>,
    request: v1::RetryOperationRequest,
) -> Result<v1::RetryOperationResponse> {
    let (key, id) = (call.key(&request.request_id, &request)?, parse::operation_id(&request.id)?);
    let retry = |once| call.control.retry_operation(id, once);
    Ok(v1::RetryOperationResponse { operation: Some(key.once(retry, render::operation).await?) })
}
