//! Why a call on an object failed.

use berth_model::{FailureReason, Reason};

use crate::ClusterError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectError {
    /// The cluster could not be reached, or refused the credentials.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("permission: the user may not {verb} {resource}{}", place(namespace.as_deref()))]
    Forbidden { verb: String, resource: String, namespace: Option<String> },
    #[error("the cluster has no kind {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
    /// The object, or the namespace to make it in, does not exist.
    #[error("{0} does not exist")]
    NotFound(String),
    /// A precondition failed, or another write came first.
    #[error("{0} was changed meanwhile")]
    Conflict(String),
    /// Validation, a quota or an admission policy refused the object.
    #[error("{object} was refused: {reason}")]
    Invalid { object: String, reason: String },
    #[error("server: {0}")]
    Unavailable(String),
}

pub(super) fn place(namespace: Option<&str>) -> String {
    namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default()
}

impl From<ObjectError> for berth_model::Error {
    fn from(error: ObjectError) -> Self {
        let reason =
            if error.is_transient() { Reason::ClusterUnavailable } else { Reason::ClusterRefused };
        Self::new(reason, error.to_string())
    }
}

impl From<ClusterError> for berth_model::Error {
    fn from(error: ClusterError) -> Self {
        ObjectError::from(error).into()
    }
}

impl ObjectError {
    /// The reason for which an operation fails on it.
    pub fn reason(&self) -> FailureReason {
        match self {
            _ if self.is_transient() => Reason::ClusterUnavailable.into(),
            Self::Forbidden { .. } | Self::Cluster(ClusterError::Permission(_)) => {
                Reason::PermissionDenied.into()
            }
            Self::UnknownKind { .. } | Self::NotFound(_) => FailureReason::PrerequisiteMissing,
            Self::Cluster(_) => Reason::ConnectionFailed.into(),
            _ => FailureReason::ObjectRefused,
        }
    }

    /// Whether the same call may succeed later, with nobody having mended anything.
    pub fn is_transient(&self) -> bool {
        use ClusterError::{Expired, Failing, Name, Route, Server, Throttled};
        matches!(
            self,
            Self::Cluster(Name(_) | Route(_) | Expired(_) | Server(_))
                | Self::Cluster(Throttled { .. } | Failing { .. })
                | Self::Conflict(_)
                | Self::Unavailable(_)
        )
    }
}

/// One line of bounded length, from text that a cluster wrote. A validation error quotes the whole
/// value before it says what is wrong, so a long one loses its middle.
pub(crate) fn one_line(text: &str) -> String {
    const HEAD: usize = 400;
    const TAIL: usize = 200;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() <= HEAD + TAIL {
        return line;
    }
    let (head, tail) =
        (line.floor_char_boundary(HEAD - 5), line.ceil_char_boundary(line.len() - TAIL));
    format!("{} ... {}", &line[..head], &line[tail..])
}
