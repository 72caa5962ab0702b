//! The room that is held for an allocation's replicas, and where they ran once it is not.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Rollout;
use crate::demand::{Demand, Likeness};
use crate::observation::{Pod, PodGroup};
use crate::{Invalid, NodeName, Timestamp};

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
    /// Whether Berth made it for replicas that had pods and lost them. The prior pods are then the
    /// allocation's own, and stay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_grace: bool,
}

impl Hold {
    /// Whether the pod was there before the hold was made.
    pub fn is_prior(&self, pod: Pod) -> bool {
        self.prior_pods.is_some_and(|newest| pod.create_time <= newest)
    }

    /// The components whose replica a pod may replace. If they have all their pods it is a
    /// surplus, and must not cancel the room of a larger component. Nor may a small pod that was
    /// there beforehand, or one that a rollout is to replace.
    pub fn matches(
        &self,
        demand: &Demand,
        likeness: &Likeness,
        group: &PodGroup,
        pod: Pod,
    ) -> Vec<usize> {
        let mut nearest = likeness.components.clone();
        let covers = |index: &usize| group.requests.covers(&demand.components()[*index].requests);
        match &self.rollout {
            Some(rollout) if rollout.is_old_size(&group.requests, likeness.distance) => {
                nearest.clear()
            }
            _ if !self.is_prior(pod) => {}
            Some(rollout) => nearest.retain(|index| !rollout.restarted.contains(index)),
            None if self.is_grace && likeness.is_sure => {}
            None => nearest.retain(covers),
        }
        nearest
    }
}

/// Where a component's replicas have pods. One that loses its pod is held there again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Running {
    pub nodes: NodeAssignments,
    /// Whether the pods are only presumed to be its replicas, being smaller than was declared.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_presumed: bool,
}

impl Running {
    pub fn count(&self) -> u32 {
        self.nodes.values().sum()
    }
}
