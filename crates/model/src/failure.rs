//! Why an operation, or one of its steps, failed.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::Reason;

/// A stable name for a failure. It is stored and shown as text, such as `TIMED_OUT`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum FailureReason {
    Cancelled,
    /// The opposite has been asked for since the operation began.
    Superseded,
    /// A wait ran out, and the cluster showed no cause.
    TimedOut,
    /// Validation or admission refused an object, or a container's configuration is missing.
    ObjectRefused,
    /// The cluster lacks something that the step builds on: a kind, a namespace, a Service.
    PrerequisiteMissing,
    /// An object that Berth did not make has a name that a profile needs.
    NotOwned,
    InvalidPassword,
    Unschedulable,
    ImagePull,
    CrashLoop,
    UnboundClaim,
    MachineFailed,
    SystemNamespace,
    QuotaNotEnforced,
    QuotaNotLifted,
    PodsRemain,
    ObjectStorageUnavailable,
    ObjectStorageRefused,
    /// A reason that Berth's API gives too.
    #[serde(untagged)]
    #[strum(transparent)]
    Api(Reason),
    /// From a newer release. Its text is passed on unchanged.
    #[serde(untagged)]
    #[strum(transparent)]
    Unknown(String),
}

impl From<Reason> for FailureReason {
    fn from(reason: Reason) -> Self {
        Self::Api(reason)
    }
}

/// Reads a reason that was stored, or that the leader sent.
impl From<String> for FailureReason {
    fn from(text: String) -> Self {
        Self::deserialize(StrDeserializer::<Error>::new(&text)).unwrap_or(Self::Unknown(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_read_from_its_text_and_an_unknown_one_keeps_it() {
        for (text, reason) in [
            ("TIMED_OUT", FailureReason::TimedOut),
            ("QUOTA_NOT_LIFTED", FailureReason::QuotaNotLifted),
            ("QUOTA_EXCEEDED", Reason::QuotaExceeded.into()),
            ("NO_MACHINE_API", Reason::NoMachineApi.into()),
            ("FROM_THE_FUTURE", FailureReason::Unknown("FROM_THE_FUTURE".into())),
            ("API", FailureReason::Unknown("API".into())),
        ] {
            assert_eq!(FailureReason::from(text.to_owned()), reason);
            assert_eq!(reason.to_string(), text);
        }
    }
}
