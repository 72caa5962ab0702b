//! The exit codes.

use std::process::ExitCode;

use berth_proto::v1;

/// How a command ends after printing its result. clap takes 2, for bad usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    /// Also the code of any error.
    Failed = 1,
    NothingFits = 3,
    /// A cluster failed its connection test or its probe, or may not be upgraded.
    ClusterUnhealthy = 4,
    /// Some items failed, and the rest were done.
    PartialFailure = 5,
}

impl From<v1::Outcome> for Exit {
    fn from(outcome: v1::Outcome) -> Self {
        match outcome {
            v1::Outcome::Placed => Self::Done,
            v1::Outcome::Refused | v1::Outcome::Waiting => Self::NothingFits,
            v1::Outcome::Unavailable | v1::Outcome::Unspecified => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
