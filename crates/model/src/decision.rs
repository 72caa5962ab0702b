//! The record of one placement or refusal.

mod concern;
mod member;
mod subject;
mod warning;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::concern::Concern;
pub use self::member::{Member, Shortfall};
pub use self::subject::Subject;
pub use self::warning::Warning;
use crate::allocation::Workload;
use crate::cluster::Weight;
use crate::demand::Demand;
use crate::health::HealthStatus;
use crate::placement::{Nomination, PlacementKey, Victim};
use crate::pool::Strategy;
use crate::{
    AllocationId, ClusterName, DecisionId, Error, PoolName, Reason, Resources, TemplateName,
    TenantName, Timestamp, Utilisation,
};

/// Why a cluster was passed over. Those that came closest to being chosen sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RejectionReason {
    /// It has the room, but the tenant's quota does not.
    OverQuota,
    /// It has the room, but that is saved for a waiting placement.
    SavedRoom,
    /// It has the room, but the request is strict and something could not be checked.
    NotChecked,
    /// It has the room, but its API server refused an object or a pod in a dry run.
    DryRunRefused,
    /// It may have the room, but its API server gave no verdict.
    DryRunFailed,
    /// It may have the room, but finding out takes too long.
    WorkLimit,
    /// It may have the room, but the placement has left it, and may not go back yet.
    RecentlyLeft,
    /// A ResourceQuota of the namespace has too little left.
    NamespaceQuota,
    NoNodeFits,
    /// All its nodes together have too little free.
    InsufficientResources,
    /// Its declared storage is too nearly claimed.
    InsufficientStorage,
    /// It is already as full as a threshold allows.
    OverThreshold,
    /// It lacks a kind, a class or a claim that the request names, or the namespace forbids a pod.
    NotAdmitted,
    /// It may have the room, but as many clusters have been asked for a dry run as may be.
    NotAsked,
    /// Too few of its nodes are ready, or none is schedulable.
    NodesNotReady,
    AddonDown,
    /// Nothing recent is known of it.
    ObservationStale,
    ProbeFailed,
    /// Work in progress has stopped placements there.
    GateClosed,
    /// It is in maintenance or inactive.
    NotActive,
    /// It has another member of the spread group.
    SpreadGroup,
    /// Another of the placement's clusters is in its domain, or it is in none.
    SpreadBy,
    SelectorMismatch,
    /// The request excludes it, the workload has failed there, or the workload is leaving it.
    Excluded,
    NotInPool,
    /// The workload's pool has been disabled or deleted since it was placed, or its name taken.
    CannotPlaceAgain,
}

impl RejectionReason {
    /// Completes "3 more clusters: ...".
    fn summary(self) -> &'static str {
        match self {
            Self::OverQuota => "over the tenant's quota",
            Self::SavedRoom => "its room is saved for a waiting placement",
            Self::NotChecked => "something could not be checked",
            Self::DryRunRefused => "its API server refuses the workload",
            Self::DryRunFailed => "its API server gave no verdict",
            Self::WorkLimit => "too much work to check",
            Self::RecentlyLeft => "the placement may not go back there yet",
            Self::NotAsked => "not asked for a dry run",
            Self::NamespaceQuota => "over the namespace's quota",
            Self::NotAdmitted => "it would not admit the workload",
            Self::NoNodeFits => "no node fits a replica",
            Self::InsufficientResources => "too little free room",
            Self::InsufficientStorage => "too little storage",
            Self::OverThreshold => "at or over a threshold",
            Self::NodesNotReady => "too few ready nodes",
            Self::AddonDown => "a required add-on is down",
            Self::ObservationStale => "no fresh observation",
            Self::ProbeFailed => "the last probe failed",
            Self::GateClosed => "a gate is closed",
            Self::NotActive => "not active",
            Self::SpreadGroup => "taken by the spread group",
            Self::SpreadBy => "ruled out by spread_by",
            Self::SelectorMismatch => "not matched by the selector",
            Self::Excluded => "excluded",
            Self::NotInPool => "not in the pool",
            Self::CannotPlaceAgain => "it cannot be placed again",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub cluster: ClusterName,
    pub reason: RejectionReason,
    /// Has the figures that `reason` lacks.
    pub message: String,
    /// Not in `message`, and never recorded, since the placement may be another tenant's.
    pub saved_for: Option<PlacementKey>,
}

impl Rejection {
    pub fn name_waiter(&mut self, may_know: impl Fn(Option<&TenantName>) -> bool) {
        if let Some(key) = self.saved_for.take_if(|key| may_know(key.tenant.as_ref())) {
            self.message = format!("{} ({key})", self.message);
        }
    }
}

/// A cluster that passed the filters, as it stood before the request.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub cluster: ClusterName,
    /// By the strategy; higher is better.
    pub score: f64,
    pub weight: Weight,
    /// Its live, unpaused allocations.
    pub applications: u32,
    pub health: HealthStatus,
    pub utilisation: Utilisation,
    /// Whether it must add nodes first.
    pub needs_scale_up: bool,
}

/// Nodes of one kind that a placement needs, and that do not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScaleUp {
    pub template: TemplateName,
    pub nodes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Place,
    /// Recording an application that already runs.
    Adopt,
    /// Changing an allocation's demand.
    Resize,
    /// Holding a paused allocation's room again.
    Resume,
    /// Saving room for a placement that has waited long.
    Nominate,
    /// Taking room from placements of a lower priority, and saving it.
    Preempt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// The first candidate was chosen.
    Placed,
    Refused,
    /// Too little is known about the clusters to say that nothing fits.
    Unavailable,
    /// Room is saved on the first candidate.
    Waiting,
}

/// One placement or refusal, with its grounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// `None` in a dry run, which is not recorded.
    pub id: Option<DecisionId>,
    pub time: Timestamp,
    pub action: Action,
    pub workload: Arc<Workload>,
    /// In a dry run, what an allocation would have as [`crate::allocation::Allocation::laid`].
    pub laid: Option<Demand>,
    /// In a dry run, what an allocation would have as [`crate::allocation::Allocation::overhead`].
    pub overhead: Option<Resources>,
    /// The pool used; `None` is the whole fleet.
    pub pool: Option<PoolName>,
    pub strategy: Strategy,
    pub outcome: Outcome,
    /// The allocation that it made.
    pub allocation: Option<AllocationId>,
    /// Why this was not a plain first placement, if it was not.
    pub fallback_reason: Option<String>,
    /// Best first.
    pub candidates: Vec<Candidate>,
    /// Closest first.
    pub rejections: Vec<Rejection>,
    /// How many more clusters were passed over, by reason.
    pub other_rejections: BTreeMap<RejectionReason, u32>,
    pub warnings: Vec<Warning>,
    /// What the chosen cluster's autoscaler must add.
    pub scale_ups: Vec<ScaleUp>,
    pub nominations: Vec<Nomination>,
    pub victims: Vec<Victim>,
    /// All the clusters of a placement that may have several. In a refusal, those that were found.
    pub members: Vec<Member>,
    pub shortfall: Option<Box<Shortfall>>,
}

impl Decision {
    /// A refusal with no grounds yet.
    pub fn new(
        action: Action,
        workload: Arc<Workload>,
        pool: Option<PoolName>,
        time: Timestamp,
    ) -> Self {
        Self {
            id: None,
            time,
            action,
            strategy: workload.strategy.unwrap_or_default(),
            workload,
            laid: None,
            overhead: None,
            pool,
            outcome: Outcome::Refused,
            allocation: None,
            fallback_reason: None,
            candidates: Vec::new(),
            rejections: Vec::new(),
            other_rejections: BTreeMap::new(),
            warnings: Vec::new(),
            scale_ups: Vec::new(),
            nominations: Vec::new(),
            victims: Vec::new(),
            members: Vec::new(),
            shortfall: None,
        }
    }

    /// Makes it a refusal that no other cluster could have spared.
    pub fn refuse_over_quota(&mut self, cluster: ClusterName, message: String) {
        self.outcome = Outcome::Refused;
        self.candidates.clear();
        self.warnings.clear();
        self.scale_ups.clear();
        self.other_rejections.clear();
        let reason = RejectionReason::OverQuota;
        self.rejections = vec![Rejection { cluster, reason, message, saved_for: None }];
    }

    /// Says whom room is saved for, where `may_know` their tenant. It is not to be recorded afterwards.
    pub fn name_waiters(&mut self, may_know: impl Fn(Option<&TenantName>) -> bool) {
        self.rejections.iter_mut().for_each(|it| it.name_waiter(&may_know));
    }

    pub fn cluster(&self) -> Option<&ClusterName> {
        self.candidates.first().map(|candidate| &candidate.cluster)
    }

    pub fn is_over_quota(&self) -> bool {
        self.rejections.iter().any(|it| it.reason == RejectionReason::OverQuota)
    }

    /// The main reasons why no cluster was chosen, if none was.
    pub fn refusal(&self) -> Option<Error> {
        const SPELLED_OUT: usize = 3;
        let id = self.id.map(|id| format!(" (decision {id})")).unwrap_or_default();
        let refusal =
            |reason, message| Some(Error { decision: self.id, ..Error::new(reason, message) });
        match &self.rejections[..] {
            [Rejection { reason: RejectionReason::OverQuota, message, .. }] => {
                return refusal(Reason::QuotaExceeded, format!("{message}{id}"));
            }
            [Rejection { reason: RejectionReason::CannotPlaceAgain, message, .. }]
                if self.workload.is_of_placement =>
            {
                return refusal(Reason::ForbiddenTransition, format!("{message}{id}"));
            }
            _ => {}
        }
        let is_unchecked = |it: &Rejection| it.reason == RejectionReason::WorkLimit;
        let (reason, verdict) = match self.outcome {
            Outcome::Placed | Outcome::Waiting => return None,
            Outcome::Refused if self.rejections.iter().any(is_unchecked) => {
                (Reason::WorkLimitExceeded, "nothing was found to fit")
            }
            Outcome::Refused => (Reason::NothingFits, "nothing fits"),
            Outcome::Unavailable => (Reason::NoFreshObservation, "no cluster can be chosen now"),
        };
        let (main, rest) = self.rejections.split_at(self.rejections.len().min(SPELLED_OUT));
        let mut counts = self.other_rejections.clone();
        for rejection in rest {
            *counts.entry(rejection.reason).or_default() += 1;
        }

        let main = main.iter().map(|r| format!("{}: {}", r.cluster, r.message));
        let rest =
            counts.iter().map(|(reason, count)| format!("{count} more: {}", reason.summary()));
        let mut reasons = main.chain(rest).collect::<Vec<_>>().join("; ");
        if reasons.is_empty() {
            reasons.push_str("no cluster is registered");
        }
        let pool = self
            .pool
            .as_ref()
            .filter(|_| self.action == Action::Place)
            .map(|pool| format!(" in pool {pool}"))
            .unwrap_or_default();
        let shortfall: String =
            self.shortfall.iter().map(|it| format!("{}; ", it.message)).collect();
        refusal(reason, format!("{verdict}{pool}: {shortfall}{reasons}{id}"))
    }
}
