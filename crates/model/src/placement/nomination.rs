//! The room that is saved for a waiting placement, and those that gave way to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{PlacementKey, Share};
use crate::pool::Fraction;
use crate::{AllocationId, ClusterName, NodeName, Resources, Timestamp};

pub type RoomByNode = BTreeMap<NodeName, Resources>;

/// A waiter has one on each cluster where it needs room, made and dropped together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nomination {
    pub cluster: ClusterName,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub share: Share,
    /// What must be free on each node. As much of it as is free is saved.
    pub nodes: Arc<RoomByNode>,
    /// Whether preempted placements are to free it.
    pub is_preemption: bool,
    /// That of its pool, which the cluster must also be under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<Fraction>,
    /// Among equal priorities, the earlier goes first. It is the same for all of a waiter's, or two
    /// could each be ahead of the other on one cluster.
    pub create_time: Timestamp,
    /// The least that has been left to free, in millionths of what it needs.
    pub least_left: u64,
    /// When that last fell.
    pub progress_time: Timestamp,
}

/// The time from a nominee's admission until its pods are bound. Its nodes are then held, but to
/// kube-scheduler they are the emptiest there are, so newcomers are still kept away from them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landing {
    pub cluster: ClusterName,
    pub allocation: AllocationId,
    /// So that one which is never deployed does not close a cluster.
    pub end_time: Timestamp,
}

/// A placement that loses a cluster to a higher priority.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Victim {
    pub placement: PlacementKey,
    pub allocation: AllocationId,
    pub priority: i32,
}
