//! The internal `WorkerService`.

use berth_control::Result;
use berth_model::AtField;
use berth_proto::internal;
use berth_proto::internal::end_bootstrap_request::Outcome;
use berth_scheduler::BootstrapOutcome;

use super::{Call, service};
use crate::api::{parse, render};

service!(internal::WorkerService { StartOperation, MoveOperation, SetGate, EndBootstrap });

async fn start_operation(
    call: Call<'_>,
    mut request: internal::StartOperationRequest,
) -> Result<internal::StartOperationResponse> {
    // Taken out first, so that a later worker's retry has the same key.
    let parent = match request.parent.take() {
        None => None,
        claim => Some(call.control.claimed(parse::claim(claim)?).await?.id),
    };
    let key = call.key(&request.request_id, &request)?;
    let task = serde_json::from_str(&request.task).at("task")?;
    let payload = request.payload.map(Into::into);
    let start = |once| call.control.start_operation(task, parent, payload, once);
    let operation = Some(key.once(start, render::operation).await?);
    Ok(internal::StartOperationResponse { operation })
}

async fn move_operation(
    call: Call<'_>,
    request: internal::MoveOperationRequest,
) -> Result<internal::MoveOperationResponse> {
    let (claim, cluster) = (parse::claim(request.claim)?, request.cluster.parse().at("cluster")?);
    call.control.move_operation(claim, cluster).await?;
    Ok(internal::MoveOperationResponse {})
}

async fn set_gate(
    call: Call<'_>,
    request: internal::SetGateRequest,
) -> Result<internal::SetGateResponse> {
    call.control.set_gate(parse::claim(request.claim)?, request.gate, request.reason).await?;
    Ok(internal::SetGateResponse {})
}

async fn end_bootstrap(
    call: Call<'_>,
    request: internal::EndBootstrapRequest,
) -> Result<internal::EndBootstrapResponse> {
    let outcome = match request.outcome {
        Some(Outcome::Installation(text)) => {
            BootstrapOutcome::Installed(serde_json::from_str(&text).at("installation")?)
        }
        Some(Outcome::Failure(message)) => BootstrapOutcome::Failed(message),
        None => BootstrapOutcome::Removed,
    };
    call.control.end_bootstrap(parse::claim(request.claim)?, outcome).await?;
    Ok(internal::EndBootstrapResponse {})
}
