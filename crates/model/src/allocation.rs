//! An allocation: a workload, the cluster it was given, and the room held for it.

mod rollout;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

pub use self::rollout::Rollout;
use crate::cluster::Cluster;
use crate::demand::Demand;
use crate::observation::{Pod, PodGroup};
use crate::pool::Strategy;
use crate::{
    AllocationId, ApplicationName, ClusterName, DecisionId, Error, Invalid, Namespace, NodeName,
    PoolName, Reason, Region, RequestId, Resources, Selector, SpreadGroup, TenantName, Timestamp,
    quote,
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

/// How long room is held for pods that have not appeared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HoldTtl(u32);

impl HoldTtl {
    const MAX: Duration = Duration::from_hours(24);

    pub fn get(self) -> Duration {
        Duration::from_millis(self.0.into())
    }
}

impl Default for HoldTtl {
    fn default() -> Self {
        Self(15 * 60 * 1000)
    }
}

impl TryFrom<Duration> for HoldTtl {
    type Error = Invalid;

    fn try_from(ttl: Duration) -> Result<Self, Invalid> {
        match u32::try_from(ttl.as_millis()) {
            Ok(millis @ 1..) if ttl <= Self::MAX => Ok(Self(millis)),
            _ => Err(Invalid("must be more than zero, and at most 24 hours".into())),
        }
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
}

impl Workload {
    /// A workload that may go anywhere.
    pub fn new(demand: Demand) -> Self {
        Self { demand, ..Self::default() }
    }

    /// What is added to each of its pods on `cluster`.
    pub fn overhead_on<'a>(&'a self, cluster: &'a Cluster) -> Option<&'a Resources> {
        let declared = self.pod_overhead.as_ref().or(cluster.settings.pod_overhead.as_ref());
        declared.filter(|overhead| !self.is_observed && **overhead != Resources::default())
    }
}

/// How many of a component's replicas are assigned to each node.
pub type NodeAssignments = BTreeMap<NodeName, u32>;

/// Room set aside until an allocation's pods appear.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// The hold ends with the first observation of the cluster made after this.
    pub expire_time: Timestamp,
    /// Every replica's node, by component. Those that a pod has replaced stay listed, because the
    /// pod may go again before the rest come.
    #[serde(rename = "spots")]
    pub assignments: Vec<NodeAssignments>,
    /// When the newest pod was created that already matched the workload as it was placed, by the
    /// cluster's own clock. Pods up to that age may be a predecessor's, and about to go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prior_pods: Option<Timestamp>,
    /// Set by a resize or a resume, when those pods are the allocation's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Box<Rollout>>,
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
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub create_time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Timestamp>,
}

impl Allocation {
    /// What it takes on its cluster: with the overhead, and with a count of each daemon's replicas.
    pub fn demand(&self) -> &Demand {
        self.laid.as_ref().unwrap_or(&self.workload.demand)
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

    /// Ends its life and its hold. One that had already ended keeps that time.
    pub fn end(&mut self, state: AllocationState, message: String, now: Timestamp) {
        self.state = state;
        self.message = message;
        (self.hold, self.suspended_from) = (None, None);
        self.end_time.get_or_insert(now);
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

impl Hold {
    /// Whether the pod was there before the hold was made.
    pub fn is_prior(&self, pod: Pod) -> bool {
        self.prior_pods.is_some_and(|newest| pod.create_time <= newest)
    }

    /// The components whose replica a pod may replace. If they have all their pods it is a
    /// surplus, and must not cancel the room of a larger component. Nor may a small pod that was
    /// there beforehand, or one that a rollout is to replace.
    pub fn matches(&self, demand: &Demand, group: &PodGroup, pod: Pod) -> Vec<usize> {
        let (mut nearest, distance) = demand.nearest(group);
        let covers = |index: &usize| group.requests.covers(&demand.components()[*index].requests);
        match &self.rollout {
            Some(rollout) if rollout.is_old_size(&group.requests, distance) => nearest.clear(),
            _ if !self.is_prior(pod) => {}
            Some(rollout) => nearest.retain(|index| !rollout.restarted.contains(index)),
            None => nearest.retain(covers),
        }
        nearest
    }
}
