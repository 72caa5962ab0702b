//! Why a step failed.

use berth_kube::objects::{ObjectError, WaitError};
use berth_model::{FailureReason, Reason};

/// A failed step. Its message holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StepError {
    pub reason: FailureReason,
    pub message: String,
}

impl StepError {
    pub(crate) fn new(reason: FailureReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// Whether running the step again may succeed, with nobody having mended anything.
    pub fn is_transient(&self) -> bool {
        self.reason == Reason::ClusterUnavailable.into()
    }
}

impl From<ObjectError> for StepError {
    fn from(error: ObjectError) -> Self {
        Self::new(error.reason(), error.to_string())
    }
}

impl From<WaitError> for StepError {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Call(error) => error.into(),
            WaitError::Stuck { reason, message } => Self { reason, message },
        }
    }
}
