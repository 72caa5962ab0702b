//! Why a step failed, and whether to try it again.

use std::error::Error as _;
use std::fmt;

use berth_kube::ClusterError;
use berth_kube::dynamic::{Cause, ObjectError, WaitError};
use berth_model::Reason;
use berth_model::operation::OperationError;
use berth_store::StoreError;
use tonic::{Code, Status};
use tonic_types::StatusExt;

const CANCELLED: &str = "CANCELLED";

/// Whether a step that failed so is run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Somebody has to mend something first.
    Never,
    /// It may pass by itself, as a cluster's outage does.
    UpToLimit,
    /// Berth's own leader or database is away, so that giving up could not be recorded either.
    Always,
}

/// A failed step or job. Its message is stored and shown, so it must hold no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// For programs, in capitals.
    pub reason: String,
    /// For people.
    pub message: String,
    /// Whether the step is run again.
    pub retry: Retry,
    /// The step that failed. [`crate::Run::step`] fills it in.
    pub step: String,
}

impl Failure {
    /// One that fails the step at once.
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
            retry: Retry::Never,
            step: String::new(),
        }
    }

    /// One that may pass by itself.
    pub fn transient(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { retry: Retry::UpToLimit, ..Self::new(reason, message) }
    }

    pub(crate) fn outage(reason: Reason, message: impl Into<String>) -> Self {
        Self { retry: Retry::Always, ..Self::new(<&str>::from(reason), message) }
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(CANCELLED, "it was cancelled")
    }

    /// Whether the step ended because the operation was cancelled.
    pub fn is_cancellation(&self) -> bool {
        self.reason == CANCELLED
    }

    /// Whether it came from a refusal by Berth's API, for this reason.
    pub fn is(&self, reason: Reason) -> bool {
        self.reason == <&str>::from(reason)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Failure> for OperationError {
    fn from(Failure { step, reason, message, .. }: Failure) -> Self {
        Self { step, reason, message }
    }
}

impl From<berth_model::Error> for Failure {
    fn from(error: berth_model::Error) -> Self {
        let retry = if error.reason == Reason::ClusterUnavailable {
            Retry::UpToLimit
        } else {
            Retry::Never
        };
        Self { retry, ..Self::new(<&str>::from(error.reason), error.message) }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            // A worker that was deposed is about to be stopped.
            StoreError::Database(_) | StoreError::Deposed => {
                Self::outage(Reason::DatabaseUnavailable, "the database is unavailable")
            }
            StoreError::Corrupt(_) => Self::new(<&str>::from(Reason::Internal), error.to_string()),
            StoreError::Key(_) => {
                Self::new(<&str>::from(Reason::SecretUnreadable), error.to_string())
            }
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        // Its own text may quote the value.
        let (line, column) = (error.line(), error.column());
        let message = format!("a stored value cannot be read, at line {line}, column {column}");
        Self::new(<&str>::from(Reason::Internal), message)
    }
}

impl From<ObjectError> for Failure {
    fn from(error: ObjectError) -> Self {
        let reason = match &error {
            _ if error.is_transient() => {
                return Self::transient("CLUSTER_UNAVAILABLE", error.to_string());
            }
            ObjectError::Forbidden { .. } | ObjectError::Cluster(ClusterError::Permission(_)) => {
                "PERMISSION_DENIED"
            }
            ObjectError::UnknownKind { .. } | ObjectError::NotFound(_) => "PREREQUISITE_MISSING",
            ObjectError::Cluster(_) => "CONNECTION_FAILED",
            _ => "OBJECT_REFUSED",
        };
        Self::new(reason, error.to_string())
    }
}

impl From<WaitError> for Failure {
    fn from(error: WaitError) -> Self {
        match error {
            // It has had its time to pass.
            WaitError::Call(error) => Self { retry: Retry::Never, ..error.into() },
            WaitError::Stuck { cause, message } => {
                Self::new(cause.map_or("TIMED_OUT", Cause::reason), message)
            }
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
                false => Self::new(<&str>::from(Reason::Internal), status.message()),
            };
        };
        let failure = Self::new(reason, status.message());
        let retry = match status.code() {
            Code::Unavailable
                if failure.is(Reason::NoLeader) || failure.is(Reason::DatabaseUnavailable) =>
            {
                Retry::Always
            }
            Code::Unavailable | Code::Aborted => Retry::UpToLimit,
            _ => Retry::Never,
        };
        Self { retry, ..failure }
    }
}
