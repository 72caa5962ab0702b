//! The internal `EnvironmentWorkService`.

use berth_control::Result;
use berth_control::environments::LimitNamespace;
use berth_model::AtField;
use berth_model::budget::Sizing;
use berth_proto::internal;

use super::{Call, service};
use crate::api::{parse, render};

service!(internal::EnvironmentWorkService { LimitNamespace, HoldForMove });

async fn limit_namespace(
    call: Call<'_>,
    request: internal::LimitNamespaceRequest,
) -> Result<internal::LimitNamespaceResponse> {
    let limit = LimitNamespace {
        is_paused: request.paused,
        overlap: request.overlap.map(TryInto::try_into).transpose().at("overlap")?,
        is_open: request.open,
        spare_pods: request.spare_pods,
    };
    let Sizing { ceilings, warnings, .. } =
        call.control.limit_namespace(parse::claim(request.claim)?, limit).await?;
    Ok(internal::LimitNamespaceResponse { ceilings, warnings })
}

async fn hold_for_move(
    call: Call<'_>,
    request: internal::HoldForMoveRequest,
) -> Result<internal::HoldForMoveResponse> {
    let (input, environment) =
        call.control.claimed_environment(parse::claim(request.claim)?).await?;
    let (command, _) =
        parse::allocate(input.move_request(&environment, request.demand), &call.api.kinds, false)
            .await?;
    let held =
        call.control.hold_for_move((input, environment), command.workload, call.caller).await?;
    Ok(internal::HoldForMoveResponse { allocation: Some(render::allocation(&held)) })
}
