//! The internal `SuspensionService`.

use berth_control::Result;
use berth_control::allocations::ResizeMode;
use berth_model::Namespace;
use berth_proto::internal;

use super::{Call, allocations, service};
use crate::api::{parse, render};

service!(internal::SuspensionService {
    PauseNamespace,
    ListPresences,
    RetakeRoom,
    CatchUp,
    ResizeBack
});

async fn pause_namespace(
    call: Call<'_>,
    request: internal::PauseNamespaceRequest,
) -> Result<internal::PauseNamespaceResponse> {
    call.control.pause_namespace(parse::claim(request.claim)?).await?;
    Ok(internal::PauseNamespaceResponse {})
}

async fn list_presences(
    call: Call<'_>,
    request: internal::ListPresencesRequest,
) -> Result<internal::ListPresencesResponse> {
    let found = call.control.presences(parse::claim(request.claim)?).await?.into_iter();
    let presences = found.map(|(namespace, it)| internal::Presence {
        namespace: namespace.to_string(),
        pods: it.pods as u64,
        adopted: it.is_adopted,
    });
    Ok(internal::ListPresencesResponse { presences: presences.collect() })
}

async fn retake_room(
    call: Call<'_>,
    request: internal::RetakeRoomRequest,
) -> Result<internal::RetakeRoomResponse> {
    let claim = parse::claim(request.claim)?;
    let kept = request.kept_namespaces.into_iter().map(Namespace::trusted).collect();
    let warnings = call.control.reacquire_capacity(claim, kept, call.caller).await?;
    Ok(internal::RetakeRoomResponse { warnings: render::texts(warnings) })
}

async fn catch_up(
    call: Call<'_>,
    request: internal::CatchUpRequest,
) -> Result<internal::CatchUpResponse> {
    call.control.catch_up(parse::claim(request.claim)?, request.generation).await?;
    Ok(internal::CatchUpResponse {})
}

async fn resize_back(
    call: Call<'_>,
    request: internal::ResizeBackRequest,
) -> Result<internal::ResizeBackResponse> {
    call.control.claimed(parse::claim(request.claim)?).await?;
    // Its request ids are those of the RPC that it stands in for.
    let (call, resize) =
        (Call { method: "ResizeAllocation", ..call }, request.resize.unwrap_or_default());
    let resized = Some(allocations::resize(call, resize, ResizeMode::Undo).await?);
    Ok(internal::ResizeBackResponse { resized })
}
