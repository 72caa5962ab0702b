//! A placement: a standing request, which Berth keeps met with allocations.

mod nomination;
mod spec;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::nomination::{Landing, Nomination, RoomByNode, Victim};
pub use self::spec::{PlacementSpec, Terms};
use crate::allocation::Workload;
use crate::{
    AllocationId, ApplicationName, ClusterName, DecisionId, Error, Reason, TenantName, Ticket,
    Timestamp,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PlacementKey {
    pub tenant: Option<TenantName>,
    pub name: ApplicationName,
}

impl PlacementKey {
    /// That of the placement which has, or could take over, an allocation of this workload.
    pub fn of(workload: &Workload) -> Option<Self> {
        Some(Self { name: workload.application.clone()?, tenant: workload.tenant.clone() })
    }

    pub fn not_found(&self) -> Error {
        Error::new(Reason::PlacementNotFound, format!("there is no placement {self}"))
    }
}

impl fmt::Display for PlacementKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tenant.iter().try_for_each(|tenant| write!(f, "{tenant}/"))?;
        self.name.fmt(f)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum PlacementState {
    Waiting,
    Placed,
    /// It has an allocation, but not what its spec asks.
    Degraded,
    Finished,
    /// It gave up waiting, and has no allocation.
    Expired,
    /// Only its stored record is left, for watches.
    Deleted,
}

/// What a placement in the queue waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    Room,
    Preemption,
    Quota,
    Cluster,
    Suspension,
    NeverFits,
    Turn,
}

/// What applying a placement did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlacementChange {
    Created,
    Changed,
    Unchanged,
}

/// A cluster that a placement lists, and its allocation there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub cluster: ClusterName,
    pub allocation: AllocationId,
    pub state: PartState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartState {
    Running,
    Paused,
    /// The allocation ended with its Jobs.
    Finished,
}

/// A placement's time in the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// Its age in the queue's order, which may be greater than this wait's.
    pub ticket: Ticket,
    /// Patience and the timeout count from here.
    pub since: Timestamp,
    /// Why it did not fit when it joined the queue, if it was tried then.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub refusal: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nomination: Option<Nomination>,
    /// When a nomination of its own was last dropped for gaining nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drop_time: Option<Timestamp>,
}

impl Waiting {
    pub fn new(ticket: Ticket, since: Timestamp) -> Self {
        Self { ticket, since, refusal: String::new(), nomination: None, drop_time: None }
    }
}

/// How a placement lost the cluster that it last had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub cluster: ClusterName,
    pub allocation: AllocationId,
    pub cause: LossCause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossCause {
    Released,
    Failed,
    Preempted { by: PlacementKey, priority: i32 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub key: PlacementKey,
    /// From when it was made. It waits with this one after it has lost a cluster.
    pub ticket: Ticket,
    pub spec: Arc<PlacementSpec>,
    pub generation: u64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub owner: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landing: Option<Landing>,
    /// Kept until it is placed again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
    /// Whether its last wait ended by the timeout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_given_up: bool,
    /// Why its spec does not allow the cluster that it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misplacement: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<DecisionId>,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
}

impl Placement {
    /// One that has not been tried yet.
    pub fn new(
        key: PlacementKey,
        spec: Arc<PlacementSpec>,
        ticket: Ticket,
        now: Timestamp,
    ) -> Self {
        Self {
            key,
            ticket,
            spec,
            generation: 1,
            owner: String::new(),
            parts: Vec::new(),
            waiting: Some(Waiting::new(ticket, now)),
            landing: None,
            loss: None,
            has_given_up: false,
            misplacement: None,
            is_deleted: false,
            decision: None,
            create_time: now,
            update_time: now,
        }
    }

    pub fn state(&self) -> PlacementState {
        let is_unmet = self.waiting.is_some() || self.has_given_up || self.misplacement.is_some();
        match self.live_part() {
            _ if self.is_deleted => PlacementState::Deleted,
            Some(part) if is_unmet || part.state == PartState::Paused => PlacementState::Degraded,
            Some(_) => PlacementState::Placed,
            None if self.waiting.is_some() => PlacementState::Waiting,
            None if self.has_given_up => PlacementState::Expired,
            None => PlacementState::Finished,
        }
    }

    /// Whether nothing more happens to it, unless its spec changes.
    pub fn has_ended(&self) -> bool {
        self.waiting.is_none() && self.live_part().is_none()
    }

    pub fn live_part(&self) -> Option<&Part> {
        self.parts.iter().find(|part| part.state != PartState::Finished)
    }

    pub fn priority(&self) -> i32 {
        self.spec.workload().priority
    }

    pub fn nomination(&self) -> Option<&Nomination> {
        self.waiting.as_ref()?.nomination.as_ref()
    }

    pub fn give_up_time(&self) -> Option<Timestamp> {
        Some(self.waiting.as_ref()?.since + self.spec.terms().wait_timeout?)
    }
}
