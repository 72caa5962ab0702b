//! Why a step failed, and whether to try it again.

use std::error::Error as _;

use berth_kube::ClusterError;
use berth_kube::objects::{ObjectError, WaitError};
use berth_model::operation::OperationError;
use berth_model::{FailureReason, Reason};
use berth_store::StoreError;
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// Whether a step that failed so is run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Somebody has to fix something first.
    Never,
    /// It may pass by itself, as a cluster's outage does.
    UpToLimit,
    /// Berth's own leader or database is away, so that giving up could not be recorded either.
    Always,
}

/// A failed step or job. Its message is stored and shown, so it must hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{message}")]
pub struct Failure {
    pub reason: FailureReason,
    pub message: String,
    pub retry: Retry,
    /// The step that failed. [`crate::Run::step`] fills it in.
    pub step: String,
}

impl Failure {
    /// One that fails the step at once.
    pub fn new(reason: impl Into<FailureReason>, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
            retry: Retry::Never,
            step: String::new(),
        }
    }

    /// One that may pass by itself.
    pub fn transient(reason: impl Into<FailureReason>, message: impl Into<String>) -> Self {
        Self { retry: Retry::UpToLimit, ..Self::new(reason, message) }
    }

    /// One that is tried again only if the cluster was unavailable.
    pub fn of_cluster(reason: FailureReason, message: String) -> Self {
        match reason {
            FailureReason::Api(Reason::ClusterUnavailable) => Self::transient(reason, message),
            _ => Self::new(reason, message),
        }
    }

    pub(crate) fn outage(reason: Reason, message: impl Into<String>) -> Self {
        Self { retry: Retry::Always, ..Self::new(reason, message) }
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(FailureReason::Cancelled, "it was cancelled")
    }

    /// Whether the step ended because the operation was cancelled.
    pub fn is_cancellation(&self) -> bool {
        self.reason == FailureReason::Cancelled
    }

    /// Whether it came from a refusal by Berth's API, for this reason.
    pub fn is(&self, reason: Reason) -> bool {
        self.reason == FailureReason::Api(reason)
    }
}

impl From<Failure> for OperationError {
    fn from(Failure { step, reason, message, .. }: Failure) -> Self {
        Self { step, reason: reason.to_string(), message }
    }
}

impl From<berth_model::Error> for Failure {
    fn from(error: berth_model::Error) -> Self {
        Self::of_cluster(error.reason.into(), error.message)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            // A worker that was deposed is about to be stopped.
            StoreError::Database(_) | StoreError::Deposed => {
                Self::outage(Reason::DatabaseUnavailable, "the database is unavailable")
            }
            StoreError::Refused(_) => Self::outage(Reason::DatabaseUnavailable, error.to_string()),
            StoreError::Corrupt(_) => Self::new(Reason::Internal, error.to_string()),
            StoreError::Key(_) => Self::new(Reason::SecretUnreadable, error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        // Its own text may quote the value.
        let (line, column) = (error.line(), error.column());
        let message = format!("a stored value cannot be read, at line {line}, column {column}");
        Self::new(Reason::Internal, message)
    }
}

impl From<ObjectError> for Failure {
    fn from(error: ObjectError) -> Self {
        Self::of_cluster(error.reason(), error.to_string())
    }
}

impl From<WaitError> for Failure {
    fn from(error: WaitError) -> Self {
        match error {
            // It has had its time to pass.
            WaitError::Call(error) => Self { retry: Retry::Never, ..error.into() },
            WaitError::Stuck { reason, message } => Self::new(reason, message),
        }
    }
}

impl From<ClusterError> for Failure {
    fn from(error: ClusterError) -> Self {
        ObjectError::from(error).into()
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let reason = status.get_details_error_info().map(|info| info.reason);
        let is_broken = status.source().is_some()
            || matches!(status.code(), Code::Unavailable | Code::Cancelled | Code::Unknown);
        let Some(reason) = reason else {
            return match is_broken {
                true => Self::outage(Reason::NoLeader, "the leader did not answer"),
                false => Self::new(Reason::Internal, status.message()),
            };
        };
        let failure = Self::new(reason, status.message());
        let retry = match status.code() {
            Code::Unavailable
                if failure.is(Reason::NoLeader) || failure.is(Reason::DatabaseUnavailable) =>
            {
                Retry::Always
            }
            Code::DeadlineExceeded => Retry::Always,
            Code::Unavailable | Code::Aborted => Retry::UpToLimit,
            _ => Retry::Never,
        };
        Self { retry, ..failure }
    }
}
