//! Why a step failed.

use berth_kube::ClusterError;
use berth_kube::dynamic::{Cause, ObjectError, WaitError};

/// A stable name for a failure, which callers may match on. It displays as `NOT_OWNED` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    /// The cluster did not answer, or could not serve the call for now.
    ClusterUnavailable,
    /// The cluster refused the credentials, or TLS failed.
    ConnectionFailed,
    /// The user lacks a permission.
    PermissionDenied,
    /// An object has a name that the profile needs, and is not Berth's.
    NotOwned,
    /// The cluster refused an object.
    ObjectRefused,
    /// The cluster lacks something that the step builds on: a kind, a namespace, a Service.
    PrerequisiteMissing,
    /// The registry could not use the password.
    InvalidPassword,
    /// No node took a pod in time.
    Unschedulable,
    /// An image was not pulled in time.
    ImagePull,
    /// A container kept ending.
    CrashLoop,
    /// A quota left no room for a pod.
    QuotaExceeded,
    /// A claim got no volume in time.
    UnboundClaim,
    /// A wait ran out, for no cause that showed.
    TimedOut,
}

/// A failed step. Its message holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StepError {
    /// For programs.
    pub reason: Reason,
    /// For people.
    pub message: String,
}

impl StepError {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// Whether running the step again may succeed, with nobody having mended anything.
    pub fn is_transient(&self) -> bool {
        self.reason == Reason::ClusterUnavailable
    }
}

impl From<ObjectError> for StepError {
    fn from(error: ObjectError) -> Self {
        let reason = match &error {
            error if error.is_transient() => Reason::ClusterUnavailable,
            ObjectError::Forbidden { .. } | ObjectError::Cluster(ClusterError::Permission(_)) => {
                Reason::PermissionDenied
            }
            ObjectError::UnknownKind { .. } | ObjectError::NotFound(_) => {
                Reason::PrerequisiteMissing
            }
            ObjectError::Cluster(_) => Reason::ConnectionFailed,
            _ => Reason::ObjectRefused,
        };
        Self::new(reason, error.to_string())
    }
}

impl From<WaitError> for StepError {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Call(error) => error.into(),
            WaitError::Stuck { cause, message } => {
                Self::new(cause.map_or(Reason::TimedOut, Into::into), message)
            }
        }
    }
}

impl From<ClusterError> for StepError {
    fn from(error: ClusterError) -> Self {
        ObjectError::from(error).into()
    }
}

impl From<Cause> for Reason {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Unschedulable => Self::Unschedulable,
            Cause::ImagePull => Self::ImagePull,
            Cause::CrashLoop => Self::CrashLoop,
            Cause::Quota => Self::QuotaExceeded,
            Cause::UnboundClaim => Self::UnboundClaim,
            Cause::Misconfigured => Self::ObjectRefused,
        }
    }
}
