//! Why an object could not be brought in step.

use berth_kube::ClusterError;
use kube::runtime::controller::Action;

/// Why a spec is not applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    /// As a condition's: one word in CamelCase.
    pub(crate) reason: String,
    pub(crate) message: String,
}

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Failure {
    #[error("{}", .0.message)]
    Refused(Refusal),
    /// Berth gave no answer about the placement.
    #[error("{}", .0.message)]
    BerthUnavailable(Refusal),
    #[error("the hub: {0}")]
    HubUnavailable(#[from] ClusterError),
    /// Another replica, or the object's author, came first.
    #[error("it has changed meanwhile")]
    Outdated,
    /// The status says why already, and this is when to try again.
    #[error("Berth has not taken its placement back")]
    NotTakenBack(Action),
}

impl Failure {
    pub(crate) fn refused(reason: &str, message: impl Into<String>) -> Self {
        Self::Refused(Refusal { reason: reason.into(), message: message.into() })
    }

    pub(crate) fn unavailable(message: String) -> Self {
        Self::BerthUnavailable(Refusal { reason: "BerthUnavailable".into(), message })
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::refused("InvalidField", message)
    }

    pub(crate) fn of_hub(error: &kube::Error, action: &str) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Outdated,
            error => ClusterError::of(error, action).into(),
        }
    }
}
