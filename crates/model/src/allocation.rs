//! An allocation: a workload, the cluster it was given, and the room held for it.

mod extension;
mod hold;
mod jobs;
mod observed;
mod rollout;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

pub use self::extension::Extension;
pub use self::hold::{Hold, HoldTtl, NodeAssignments, Running};
pub use self::jobs::{JobProgress, JobState};
pub use self::observed::Observed;
pub use self::rollout::Rollout;
use crate::cluster::Cluster;
use crate::demand::{Demand, Evidence, Likeness};
use crate::objects::{ClusterObjects, Lookup};
use crate::observation::PodGroup;
use crate::pool::Strategy;
use crate::tenant::QuotaUse;
use crate::{
    AllocationId, ApplicationName, ClusterName, DecisionId, Error, Namespace, PoolName, Reason,
    Region, RequestId, Resources, Selector, SpreadGroup, TenantName, Timestamp, quote,
};

/// On a pod, names the allocation that it belongs to.
pub const ALLOCATION_LABEL: &str = "berth.dev/allocation";
/// On a pod, hints at the component that it is a replica of.
pub const COMPONENT_LABEL: &str = "berth.dev/component";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum AllocationState {
    /// Room is held, and nothing has been heard or seen of the application.
    Reserved,
    /// Confirmed by its owner, or one of its pods was seen.
    Active,
    /// It keeps its cluster and storage, but takes no compute.
    Paused,
    /// Its owner gave it up, or it was reassigned.
    Released,
    Failed,
    /// It was still reserved when its hold ran out.
    Expired,
}

impl AllocationState {
    /// Whether it still has its name, its storage and its place in a spread group.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Reserved | Self::Active | Self::Paused)
    }
}

/// The pods of a workload that needs no Berth label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodScope {
    pub namespace: Namespace,
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub selector: Selector,
}

impl PodScope {
    pub fn covers(&self, group: &PodGroup) -> bool {
        self.namespace == group.namespace
            && self.selector.unmet(|key| group.labels.get(key)).is_none()
    }
}

/// Everything that a caller asked for: enough to place the same thing again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    pub demand: Demand,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<TenantName>,
    /// Its name within the tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<ApplicationName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolName>,
    /// Overrides the pool's strategy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    /// Used only by [`Strategy::RegionBased`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preferred_region: Option<Region>,
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub cluster_selector: Selector,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub exclude_clusters: BTreeSet<ClusterName>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_clusters: BTreeSet<ClusterName>,
    /// The tenant's allocations in one spread group never share a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread_group: Option<SpreadGroup>,
    /// How its pods are recognised; `None` means by [`ALLOCATION_LABEL`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodScope>,
    pub hold_ttl: HoldTtl,
    /// Added to every pod, in place of the cluster's overhead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_overhead: Option<Resources>,
    /// Whether the demand was read from running pods, and so includes their sidecars.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_observed: bool,
    /// Stored in the allocation's [`Extension`].
    #[serde(skip)]
    pub release_when_finished: bool,
    /// Whether a cluster on which anything cannot be checked is refused. It is stored likewise.
    #[serde(skip)]
    pub is_strict: bool,
    /// Whether a tenant's own token named its namespace. It is stored likewise.
    #[serde(skip)]
    pub is_confined: bool,
    /// Whether a tenant's own token gave its overhead, which is then charged. It is stored likewise.
    #[serde(skip)]
    pub pays_overhead: bool,
    /// Whether it was adopted, and has been resized since. It is stored likewise.
    #[serde(skip)]
    pub was_adopted: bool,
    /// It may take the room that is saved for a lower one. It is stored likewise.
    #[serde(skip)]
    pub priority: i32,
    /// Whether it is that of the placement with its tenant and name. It is stored likewise.
    #[serde(skip)]
    pub is_of_placement: bool,
    /// Whether a placement of a higher priority may take its room. It is stored likewise.
    #[serde(skip)]
    pub is_preemptible: bool,
}

impl Workload {
    /// A workload that may go anywhere.
    pub fn new(demand: Demand) -> Self {
        Self { demand, ..Self::default() }
    }

    /// When a hold that is made `now` runs out. A deploy tool may take any time to act on a placement.
    pub fn hold_end(&self, ttl: Option<HoldTtl>, now: Timestamp) -> Timestamp {
        if self.is_of_placement {
            Timestamp::NEVER
        } else {
            now + ttl.unwrap_or(self.hold_ttl).get()
        }
    }

    /// Given that they have one name, whether they may both be live.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.is_of_placement && other.is_of_placement
    }

    /// Whether anything but its size says that a Job in its scope is what it was allocated for.
    fn suggests_job(&self, job: &PodGroup) -> bool {
        self.release_when_finished
            || self.pods.is_none()
            || self.application.as_ref().is_some_and(|name| name.as_str() == &*job.controller)
            || job.requests.extended().any(|(name, _)| name.as_str().contains('/'))
    }

    /// Finds objects as they will be once its manifests are applied to a cluster that has these.
    pub fn lookup<'a>(&'a self, cluster: &'a ClusterObjects) -> Lookup<'a> {
        Lookup {
            cluster,
            brought: self.demand.brought.as_ref().map(|brought| &brought.objects),
            home: self.pods.as_ref().map(|scope| scope.namespace.as_str()),
        }
    }

    /// What is added to each of its pods on `cluster`.
    pub fn overhead_on<'a>(&'a self, cluster: &'a Cluster) -> Option<&'a Resources> {
        let declared = self.pod_overhead.as_ref().or(cluster.settings.pod_overhead.as_ref());
        declared.filter(|overhead| !self.is_observed && **overhead != Resources::default())
    }
}

/// A request id, with a digest of the request that carried it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestKey {
    pub id: RequestId,
    /// Tells a retry from another request with the same id.
    pub digest: u64,
}

/// A workload's place in the fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: AllocationId,
    pub cluster: ClusterName,
    /// The pool it was placed through; `None` is the whole fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolName>,
    pub state: AllocationState,
    /// The state that a resume is to restore, while a suspension has it paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended_from: Option<AllocationState>,
    pub workload: Arc<Workload>,
    /// What is added to each of its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overhead: Option<Resources>,
    /// See [`Self::demand`]; `None` where that is the workload's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub laid: Option<Demand>,
    /// The room that is held, if any still is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// How many of its pods the latest observation had.
    pub observed_replicas: u32,
    #[serde(default, skip_serializing_if = "Observed::is_empty")]
    pub observed: Observed,
    /// By component, while it is ACTIVE. It is empty where none has a pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub running: Vec<Running>,
    /// Stored in its [`Extension`].
    #[serde(skip)]
    pub jobs: JobProgress,
    /// The decision that placed it.
    pub decision: DecisionId,
    /// The request that made it, if that had an id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<AllocationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<AllocationId>,
    /// Whether its application was allocated afresh after it expired, so that it cannot come back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_superseded: bool,
    /// Whether it ended by a preemption. Stored in its [`Extension`].
    #[serde(skip)]
    pub is_preempted: bool,
    /// During a move, the replicas that its placement's other allocations are charged for. It is stored likewise.
    #[serde(skip)]
    pub handed_over: Option<Arc<QuotaUse>>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub create_time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Timestamp>,
}

impl Allocation {
    /// What it takes on its cluster: as admitted there, with the overhead, and with a count of each daemon's replicas.
    pub fn demand(&self) -> &Demand {
        self.laid.as_ref().unwrap_or(&self.workload.demand)
    }

    /// Which of its components a pod is a replica of.
    pub fn likeness(&self, group: &PodGroup) -> Likeness {
        let mut likeness = self.workload.demand.likeness(self.demand(), group);
        // A migration leaves nothing behind when it finishes, so it must not pass for a server.
        if group.is_job && likeness.evidence == Evidence::Size && !self.workload.suggests_job(group)
        {
            let components =
                self.workload.demand.components().iter().zip(self.demand().components());
            let mut nearest =
                components.enumerate().filter(|(index, _)| likeness.components.contains(index));
            likeness.is_sure &=
                nearest.any(|(_, (declared, laid))| declared.may_be_job(laid, group));
        }
        likeness
    }

    /// Whether it was made from the pods that ran in its namespace, on this very cluster.
    pub fn is_adopted(&self) -> bool {
        self.replaces.is_none() && (self.workload.is_observed || self.workload.was_adopted)
    }

    /// Whether it has only Jobs, and all of them have finished.
    pub fn has_finished(&self) -> bool {
        let components = || self.demand().components().iter();
        components().any(|it| self.jobs.has_finished(it))
            && components().all(|it| self.jobs.has_finished(it) || !it.expects_pods())
    }

    /// The demand for its successor on another cluster, and whether drift has made that larger.
    pub fn demand_to_move(&self) -> (Demand, bool) {
        let larger = self.observed.larger_demand.as_ref();
        (larger.unwrap_or(&self.workload.demand).for_another_cluster(), larger.is_some())
    }

    /// Whether its figures are from before its cluster stopped answering, and may have changed.
    pub fn is_stale(&self) -> bool {
        self.observed.is_stale && self.idle_since().is_none()
    }

    /// Sets [`Self::laid`] from `demand`, which has the overhead, and the nodes that it was given.
    pub fn record_fit(&mut self, demand: &Demand, assignments: &[NodeAssignments]) {
        let laid = demand.with_daemons_on(assignments);
        self.laid = (*laid != self.workload.demand).then(|| laid.into_owned());
    }

    /// Since when nothing has been left of it: `None` while it is live or has pods.
    pub fn idle_since(&self) -> Option<Timestamp> {
        self.end_time.filter(|_| self.observed_replicas == 0)
    }

    /// A suspended one has no room to give, and a suspension must not cost it its cluster.
    pub fn is_preemptible(&self) -> bool {
        self.workload.is_preemptible
            && matches!(self.state, AllocationState::Reserved | AllocationState::Active)
    }

    /// Releases it if its Jobs have finished, and it is meant to end with them.
    pub fn end_if_finished(&mut self, now: Timestamp) {
        let ends_by_itself = self.workload.release_when_finished || self.workload.is_of_placement;
        if ends_by_itself && self.state == AllocationState::Active && self.has_finished() {
            self.end(AllocationState::Released, "its Jobs have finished".into(), now);
        }
    }

    /// Whether it was preempted, and its owner has yet to remove its pods.
    pub fn is_making_way(&self) -> bool {
        self.is_preempted && self.observed_replicas > 0
    }

    /// Ends its life and its hold. One that had already ended keeps that time.
    pub fn end(&mut self, state: AllocationState, message: String, now: Timestamp) {
        self.state = state;
        self.message = message;
        self.give_up_compute();
        self.suspended_from = None;
        self.end_time.get_or_insert(now);
    }

    /// `suspended_from` is the state that the end of a suspension is to restore.
    pub fn pause(&mut self, suspended_from: Option<AllocationState>) {
        if self.state != AllocationState::Paused {
            self.give_up_compute();
        }
        (self.state, self.suspended_from) = (AllocationState::Paused, suspended_from);
    }

    /// For when its cluster is no longer known.
    pub fn forget_pods(&mut self) {
        (self.observed_replicas, self.observed) = (0, Observed::default());
    }

    fn give_up_compute(&mut self) {
        (self.hold, self.running) = (None, Vec::new());
        self.observed.forget_drift();
    }
}

impl RequestKey {
    /// Checks that this request, which has the id of an `earlier` one, is a retry of it.
    pub fn check_repeats(&self, earlier: u64) -> Result<(), Error> {
        if self.digest == earlier {
            return Ok(());
        }
        let problem =
            format!("{} was used for a request with other content", quote(self.id.as_str()));
        Err(Error::new(Reason::RequestIdReused, problem).at("request_id"))
    }
}
