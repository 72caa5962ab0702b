//! The one place where errors become gRPC statuses.

use std::collections::HashMap;
use std::time::Duration;

use berth_model::{Error, Reason};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

const DOMAIN: &str = "berth.dev";
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A status travels in headers, its message twice over, and many clients allow those only 8 KiB.
const MAX_MESSAGE_BYTES: usize = 2000;
const MAX_VIOLATION_BYTES: usize = 400;

fn code_of(reason: Reason) -> Code {
    match reason {
        Reason::InvalidField | Reason::RequestIdReused => Code::InvalidArgument,
        Reason::ClusterNotFound
        | Reason::PoolNotFound
        | Reason::AllocationNotFound
        | Reason::DecisionNotFound
        | Reason::OperationNotFound
        | Reason::ProfileNotFound
        | Reason::TokenNotFound
        | Reason::PlacementNotFound
        | Reason::EnvironmentNotFound
        | Reason::NodeGroupNotFound => Code::NotFound,
        Reason::NameTaken
        | Reason::ClusterAlreadyRegistered
        | Reason::ApplicationTaken
        | Reason::PodsTaken => Code::AlreadyExists,
        Reason::EtagMismatch => Code::Aborted,
        Reason::PoolDisabled
        | Reason::ClusterInUse
        | Reason::NoPods
        | Reason::ResumeTokenExpired
        | Reason::ConnectionFailed
        | Reason::DifferentCluster
        | Reason::ForbiddenTransition
        | Reason::OwnedByAnother
        | Reason::TenantSuspended
        | Reason::ClusterRefused
        | Reason::ClusterNotReady
        | Reason::NoMachineApi
        | Reason::UpgradeBlocked
        | Reason::SecretUnreadable => Code::FailedPrecondition,
        Reason::NothingFits
        | Reason::QuotaExceeded
        | Reason::WorkLimitExceeded
        | Reason::QueueFull => Code::ResourceExhausted,
        Reason::Unauthenticated => Code::Unauthenticated,
        Reason::PermissionDenied | Reason::PoolNotAllowed => Code::PermissionDenied,
        Reason::NoFreshObservation
        | Reason::NoLeader
        | Reason::DatabaseUnavailable
        | Reason::ClusterUnavailable
        | Reason::Overloaded => Code::Unavailable,
        Reason::DeadlineExceeded => Code::DeadlineExceeded,
        Reason::Internal => Code::Internal,
    }
}

/// Cuts from the middle, since a refusal ends with its decision's id.
fn shortened(message: &str, limit: usize) -> String {
    const TAIL: usize = 60;
    if message.len() <= limit {
        return message.into();
    }
    let head = &message[..message.floor_char_boundary(limit - TAIL)];
    format!("{head} ... {}", &message[message.ceil_char_boundary(message.len() - TAIL)..])
}

pub(crate) fn status(error: Error) -> Status {
    let (code, message) = (code_of(error.reason), shortened(&error.message, MAX_MESSAGE_BYTES));
    let metadata: HashMap<_, _> =
        error.decision.map(|id| ("decision_id".into(), id.to_string())).into_iter().collect();
    let mut details = ErrorDetails::with_error_info(<&str>::from(error.reason), DOMAIN, metadata);
    if let Some(field) = error.field {
        details.add_bad_request_violation(field, shortened(&message, MAX_VIOLATION_BYTES));
    }
    if code == Code::Unavailable {
        details.set_retry_info(Some(RETRY_AFTER));
    }
    Status::with_error_details(code, message, details)
}

/// As the end of a stream that has begun.
pub(crate) fn trailers(error: Error) -> http::HeaderMap {
    let mut trailers = http::HeaderMap::new();
    status(error).add_header(&mut trailers).ok();
    trailers
}
