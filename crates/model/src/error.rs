//! Why a request is refused.

use std::fmt::Display;

use crate::{AllocationId, ClusterName, DecisionId};

/// A stable name for a refusal, which callers may match on.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    /// A field is malformed or over a limit.
    InvalidField,
    /// A request id came back with other content.
    RequestIdReused,
    ClusterNotFound,
    PoolNotFound,
    AllocationNotFound,
    DecisionNotFound,
    OperationNotFound,
    ProfileNotFound,
    /// The tenant has no environment of that name, or it has no such revision.
    EnvironmentNotFound,
    NodeGroupNotFound,
    TokenNotFound,
    PlacementNotFound,
    /// The name belongs to another resource of the same kind.
    NameTaken,
    /// The cluster is registered under another name.
    ClusterAlreadyRegistered,
    /// The tenant's application already has a live allocation.
    ApplicationTaken,
    /// The pods to adopt all belong to live allocations.
    PodsTaken,
    /// There are no pods to adopt.
    NoPods,
    /// A watch cannot go on from so long ago.
    ResumeTokenExpired,
    /// The resource changed since the caller read it.
    EtagMismatch,
    /// The pool takes no placements.
    PoolDisabled,
    /// The tenant is limited to other pools.
    PoolNotAllowed,
    /// The cluster still has live allocations.
    ClusterInUse,
    /// The kubeconfig does not get Berth into the cluster.
    ConnectionFailed,
    /// New credentials lead to another cluster than the registered one.
    DifferentCluster,
    /// The resource's state does not allow the change.
    ForbiddenTransition,
    /// The placement is managed by someone else.
    OwnedByAnother,
    /// As many placements wait as may.
    QueueFull,
    TenantSuspended,
    /// The tenant's quota leaves no room.
    QuotaExceeded,
    /// Checking where the request fits would take more work than one decision may.
    WorkLimitExceeded,
    /// The cluster refused a call of Berth's, or lacks what the call needs.
    ClusterRefused,
    ClusterUnavailable,
    /// The cluster is not ready for the call.
    ClusterNotReady,
    /// The cluster has no machine API.
    NoMachineApi,
    /// Something must be mended before the upgrade.
    UpgradeBlocked,
    Unauthenticated,
    PermissionDenied,
    /// No cluster has room, or none is eligible.
    NothingFits,
    /// Too little is known about the clusters to answer now.
    NoFreshObservation,
    /// This replica does not hold the ledger.
    NoLeader,
    DatabaseUnavailable,
    /// Too many calls are waiting.
    Overloaded,
    /// The call's deadline passed. It may still have taken effect.
    DeadlineExceeded,
    /// A sealed secret cannot be opened with the server's keys.
    SecretUnreadable,
    /// A fault of Berth's own, as when stored data cannot be read.
    Internal,
}

/// A refused request. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
    /// The request's field at fault, where one is.
    pub field: Option<String>,
    /// The recorded decision that explains it in full, where one does.
    pub decision: Option<DecisionId>,
}

impl Error {
    /// A refusal that no single field caused.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), field: None, decision: None }
    }

    pub fn invalid(field: impl Display, problem: impl Display) -> Self {
        Self::new(Reason::InvalidField, problem.to_string()).at(field)
    }

    pub fn no_cluster(name: &ClusterName) -> Self {
        Self::new(Reason::ClusterNotFound, format!("there is no cluster named {name}"))
    }

    pub fn no_allocation(id: AllocationId) -> Self {
        Self::new(Reason::AllocationNotFound, format!("there is no allocation {id}"))
    }

    /// Blames `field`, and leads the message with it.
    #[must_use]
    pub fn at(self, field: impl Display) -> Self {
        let message = format!("{field}: {}", self.message);
        Self { message, field: Some(field.to_string()), ..self }
    }
}

/// What is wrong with a value, before it is known which field held it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Turns a failure to parse into an [`Error`] that names the field.
pub trait AtField<T> {
    /// Blames `field` for the failure, if there is one.
    fn at(self, field: impl Display) -> Result<T, Error>;
}

impl<T, E: Display> AtField<T> for Result<T, E> {
    fn at(self, field: impl Display) -> Result<T, Error> {
        self.map_err(|problem| Error::invalid(field, problem))
    }
}

/// A caller's text as a message may show it: quoted, escaped and cut short.
pub fn quote(text: &str) -> String {
    const SHOWN: usize = 64;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Names for a message: all of them if that takes no more than a status can carry.
pub fn listed<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    const MAX_BYTES: usize = 1800;
    let (mut names, mut text) = (names.into_iter(), String::new());
    while let Some(name) = names.next() {
        if text.len() > MAX_BYTES {
            return format!("{text} and {} more", names.count() + 1);
        }
        text = if text.is_empty() { name.to_string() } else { format!("{text}, {name}") };
    }
    text
}

/// Refuses a list or a map that has more than `limit` entries.
pub fn check_count(entries: usize, limit: usize) -> Result<(), Invalid> {
    if entries > limit {
        return Err(Invalid(format!("has {entries} entries; the limit is {limit}")));
    }
    Ok(())
}

/// Accepts a description or a message of a size that is worth storing.
pub fn free_text(text: String) -> Result<String, Invalid> {
    const MAX_BYTES: usize = 4096;
    if text.len() > MAX_BYTES {
        return Err(Invalid(format!("is {} bytes long; the limit is {MAX_BYTES}", text.len())));
    }
    Ok(text)
}
