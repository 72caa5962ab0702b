//! `CheckUpgrade`.

use berth_health::upgrade::{self, Blocker, BlockerKind, Step, UpgradeCheck};
use berth_model::AtField;
use berth_proto::v1;

use super::dial;
use crate::api::status::Refusal;
use crate::api::{Api, render};

pub(super) async fn check(
    api: &Api,
    request: v1::CheckUpgradeRequest,
) -> Result<v1::CheckUpgradeResponse, Refusal> {
    let name = request.cluster.parse().at("cluster")?;
    let target = request.target_version.parse().at("target_version")?;
    Ok(upgrade_check(upgrade::check(&dial(api, &name).await?, target).await?))
}

pub(in crate::api) fn upgrade_check(check: UpgradeCheck) -> v1::CheckUpgradeResponse {
    let next_step = match check.next_step {
        Step::None => v1::UpgradeStep::None,
        Step::ControlPlane => v1::UpgradeStep::ControlPlane,
        Step::Workers => v1::UpgradeStep::Workers,
    };
    v1::CheckUpgradeResponse {
        next_step: next_step.into(),
        outdated_nodes: check.outdated_workers.try_into().unwrap_or(i32::MAX),
        blockers: check.blockers.into_iter().map(blocker).collect(),
        worker_nodes: check.workers.try_into().unwrap_or(i32::MAX),
        control_plane_version: check.control_plane.to_string(),
        oldest_worker_version: render::text(check.oldest_worker),
        warnings: check.warnings,
    }
}

fn blocker(Blocker { kind, message }: Blocker) -> v1::UpgradeBlocker {
    let kind = match kind {
        BlockerKind::Downgrade => v1::UpgradeBlockerKind::Downgrade,
        BlockerKind::SkippedMinor => v1::UpgradeBlockerKind::SkippedMinor,
        BlockerKind::Skew => v1::UpgradeBlockerKind::Skew,
        BlockerKind::DisruptionBudget => v1::UpgradeBlockerKind::DisruptionBudget,
        BlockerKind::NodesNotReady => v1::UpgradeBlockerKind::NodesNotReady,
        BlockerKind::Unchecked => v1::UpgradeBlockerKind::Unchecked,
    };
    v1::UpgradeBlocker { message, kind: kind.into() }
}
