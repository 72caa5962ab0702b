//! A placement: a standing request, which Berth keeps met with allocations.

mod moves;
mod nomination;
mod revisions;
mod spec;
mod terms;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::moves::{AbandonedMove, Arrival, Departure, FormerCluster, Move, Readiness};
pub use self::nomination::{Landing, Nomination, RoomByNode, Victim};
pub use self::revisions::Revision;
pub use self::spec::{PlacementSpec, Share};
pub use self::terms::{MAX_CLUSTERS, Terms};
use crate::allocation::Workload;
use crate::{
    AllocationId, ApplicationName, ClusterName, DecisionId, Error, Reason, TenantName, Ticket,
    Timestamp,
};

/// How the owners that the operator gives begin.
pub const OPERATOR_PREFIX: &str = "berth-operator/";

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
    /// It has allocations, but not what its spec asks.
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
    FailoverPaused,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub departure: Option<Departure>,
    /// Until its cluster is active again. It outlasts a move from there for another reason.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_drained: bool,
}

impl Part {
    pub fn new(cluster: ClusterName, allocation: AllocationId) -> Self {
        Self { cluster, allocation, state: PartState::Running, departure: None, is_drained: false }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state, PartState::Running | PartState::Paused)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartState {
    Running,
    Paused,
    /// The allocation ended with its Jobs.
    Finished,
    /// Likewise, and the spec now has other work to run there.
    Due,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nominations: Vec<Nomination>,
    /// When a nomination of its own was last dropped for gaining nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drop_time: Option<Timestamp>,
}

impl Waiting {
    pub fn new(ticket: Ticket, since: Timestamp) -> Self {
        Self { ticket, since, refusal: String::new(), nominations: Vec::new(), drop_time: None }
    }
}

/// How a placement last lost a cluster, other than by a move.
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
    Preempted {
        by: PlacementKey,
        priority: i32,
    },
    /// A restore has lost its cause.
    Forgotten,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub landings: Vec<Landing>,
    /// Those that are under way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<Move>,
    /// Kept until a move finishes, another is asked for, or the spec changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abandoned: Option<AbandonedMove>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<FormerCluster>,
    /// Kept until that cluster is made up for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
    /// Whether its last wait ended by the timeout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_given_up: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<DecisionId>,
    /// Oldest first.
    #[serde(default)]
    pub revisions: Vec<Revision>,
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
            landings: Vec::new(),
            moves: Vec::new(),
            abandoned: None,
            former: Vec::new(),
            loss: None,
            has_given_up: false,
            is_deleted: false,
            decision: None,
            revisions: vec![Revision(now)],
            create_time: now,
            update_time: now,
        }
    }

    pub fn state(&self) -> PlacementState {
        let is_unmet = self.waiting.is_some()
            || self.has_given_up
            || self.members().any(|it| it.departure.is_some() || it.state == PartState::Paused);
        match self.is_live() {
            _ if self.is_deleted => PlacementState::Deleted,
            true if is_unmet => PlacementState::Degraded,
            true => PlacementState::Placed,
            false if self.waiting.is_some() => PlacementState::Waiting,
            false if self.has_given_up => PlacementState::Expired,
            false => PlacementState::Finished,
        }
    }

    pub fn delete(&mut self) {
        (self.is_deleted, self.waiting) = (true, None);
        (self.parts, self.moves, self.former) = Default::default();
    }

    /// Whether nothing more happens to it, unless its spec changes.
    pub fn has_ended(&self) -> bool {
        self.waiting.is_none() && !self.is_live()
    }

    /// Whether it has a live allocation.
    pub fn is_live(&self) -> bool {
        self.parts.iter().any(Part::is_live)
    }

    /// Whether nothing but its spec decides where it fits.
    pub fn is_blank(&self) -> bool {
        self.parts.is_empty() && self.former.is_empty() && self.nominations().is_empty()
    }

    pub fn part(&self, allocation: AllocationId) -> Option<&Part> {
        self.parts.iter().find(|part| part.allocation == allocation)
    }

    pub fn part_mut(&mut self, allocation: AllocationId) -> Option<&mut Part> {
        self.parts.iter_mut().find(|part| part.allocation == allocation)
    }

    pub fn part_on(&self, cluster: &ClusterName) -> Option<&Part> {
        self.parts.iter().find(|part| part.cluster == *cluster)
    }

    /// The parts that count towards its spec: all but those that a move is leaving.
    pub fn members(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| self.move_from(part.allocation).is_none())
    }

    /// The parts that wait for a move to start.
    pub fn departing(&self) -> impl Iterator<Item = &Part> {
        self.members().filter(|part| part.departure.is_some() && self.spec.may_move())
    }

    pub fn priority(&self) -> i32 {
        self.spec.workload().priority
    }

    pub fn nominations(&self) -> &[Nomination] {
        self.waiting.as_ref().map_or(&[], |it| &it.nominations)
    }

    pub fn nomination_on(&self, cluster: &ClusterName) -> Option<&Nomination> {
        self.nominations().iter().find(|it| it.cluster == *cluster)
    }

    pub fn has_preempted(&self) -> bool {
        self.nominations().iter().any(|it| it.is_preemption)
    }

    /// For when it has come to need something else. It is no fault of its tenant's.
    pub fn forget_nominations(&mut self) {
        self.waiting.iter_mut().for_each(|it| it.nominations.clear());
    }

    /// A wait to leave a cluster is never given up.
    pub fn give_up_time(&self) -> Option<Timestamp> {
        let time = self.waiting.as_ref()?.since + self.spec.terms().wait_timeout?;
        self.departing().next().is_none().then_some(time)
    }
}
