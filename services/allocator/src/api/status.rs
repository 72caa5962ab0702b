//! The one place where errors become gRPC statuses.

use std::collections::HashMap;
use std::time::Duration;

use berth_kube::ClusterError;
use berth_kube::objects::ObjectError;
use berth_model::{Error, Reason};
use berth_store::StoreError;
use tonic::{Code, Response, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::Answer;

const DOMAIN: &str = "berth.dev";
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A status travels in headers, its message twice over, and many clients allow those only 8 KiB.
const MAX_MESSAGE_BYTES: usize = 2000;
const MAX_VIOLATION_BYTES: usize = 400;

/// Why a call failed.
#[derive(Clone, Debug)]
pub(super) struct Refusal(Error);

/// Runs a handler's body, in which `?` takes any of Berth's errors.
pub(super) fn answer<T>(
    body: impl Future<Output = Result<T, Refusal>>,
) -> impl Future<Output = Answer<T>> {
    // An `async fn` would hold the body twice.
    futures::FutureExt::map(body, |body| Ok(Response::new(body?)))
}

impl Refusal {
    /// As the end of a stream that has begun.
    pub(super) fn into_trailers(self) -> http::HeaderMap {
        let mut trailers = http::HeaderMap::new();
        Status::from(self).add_header(&mut trailers).ok();
        trailers
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        tracing::warn!(%error, "a call on the database failed");
        match error {
            StoreError::Database(_) | StoreError::Deposed => {
                Error::new(Reason::DatabaseUnavailable, "the database is unavailable")
            }
            StoreError::Corrupt(_) => Error::new(Reason::Internal, error.to_string()),
            StoreError::Key(_) => Error::new(Reason::SecretUnreadable, error.to_string()),
        }
        .into()
    }
}

impl From<ObjectError> for Refusal {
    fn from(error: ObjectError) -> Self {
        let reason =
            if error.is_transient() { Reason::ClusterUnavailable } else { Reason::ClusterRefused };
        Error::new(reason, error.to_string()).into()
    }
}

impl From<ClusterError> for Refusal {
    fn from(error: ClusterError) -> Self {
        ObjectError::from(error).into()
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.0
    }
}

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
        | Reason::TenantSuspended
        | Reason::ClusterRefused
        | Reason::ClusterNotReady
        | Reason::NoMachineApi
        | Reason::UpgradeBlocked
        | Reason::SecretUnreadable => Code::FailedPrecondition,
        Reason::NothingFits | Reason::QuotaExceeded => Code::ResourceExhausted,
        Reason::Unauthenticated => Code::Unauthenticated,
        Reason::PermissionDenied => Code::PermissionDenied,
        Reason::NoFreshObservation
        | Reason::NoLeader
        | Reason::DatabaseUnavailable
        | Reason::ClusterUnavailable
        | Reason::Overloaded => Code::Unavailable,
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

impl From<Refusal> for Status {
    fn from(Refusal(error): Refusal) -> Self {
        let (code, message) = (code_of(error.reason), shortened(&error.message, MAX_MESSAGE_BYTES));
        let metadata: HashMap<_, _> =
            error.decision.map(|id| ("decision_id".into(), id.to_string())).into_iter().collect();
        let mut details =
            ErrorDetails::with_error_info(<&str>::from(error.reason), DOMAIN, metadata);
        if let Some(field) = error.field {
            details.add_bad_request_violation(field, shortened(&message, MAX_VIOLATION_BYTES));
        }
        if code == Code::Unavailable {
            details.set_retry_info(Some(RETRY_AFTER));
        }
        Self::with_error_details(code, message, details)
    }
}
