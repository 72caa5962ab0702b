//! Why a placement leaves a cluster, and how far that has got.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Placement, PlacementSpec};
use crate::{AllocationId, ClusterName, ComponentName, Timestamp};

/// Why one of a placement's clusters is to be replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Departure {
    Failover,
    Drain,
    /// With the reason why the spec no longer allows the cluster.
    NotAllowed(String),
    Requested {
        to: Option<ClusterName>,
        /// Whether the cluster was down when it was asked for, so that `to` holds even so.
        knows_of_outage: bool,
    },
}

impl Departure {
    /// For a cluster too many.
    pub fn surplus(spec: &PlacementSpec) -> Self {
        Self::NotAllowed(format!("it may have only {} cluster(s)", spec.most_clusters()))
    }
}

/// The time in which a placement lists both the clusters that it leaves and those that take over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// More than one only where their replicas could not be shared out one after the other.
    pub from: Vec<AllocationId>,
    pub to: Vec<Arrival>,
    pub start_time: Timestamp,
    pub give_up_time: Timestamp,
}

impl Move {
    pub fn leads_to(&self, allocation: AllocationId) -> bool {
        self.to.iter().any(|it| it.allocation == allocation)
    }
}

/// An allocation whose pods a move waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub allocation: AllocationId,
    /// The replicas that it goes back to if the move is abandoned. `None` if the move made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<BTreeMap<ComponentName, u32>>,
}

/// A move whose new pods were not Ready in time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AbandonedMove {
    pub from: Vec<ClusterName>,
    pub to: Vec<ClusterName>,
    /// `None` if the new cluster was down.
    pub readiness: Option<Readiness>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Readiness {
    pub ready: u32,
    pub wanted: u32,
}

/// A cluster that a placement has left, and does not go back to yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormerCluster {
    pub cluster: ClusterName,
    /// Its pods would be taken for those of a new one, so they must go first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocation: Option<AllocationId>,
    /// Set where the pods of a move did not become Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_time: Option<Timestamp>,
    /// Whether it left by a failover, so that the cluster must first stay healthy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
}

impl Placement {
    pub fn move_from(&self, allocation: AllocationId) -> Option<&Move> {
        self.moves.iter().find(|it| it.from.contains(&allocation))
    }

    /// Whether a move waits for this allocation's pods.
    pub fn is_moving_to(&self, allocation: AllocationId) -> bool {
        self.moves.iter().any(|it| it.leads_to(allocation))
    }

    /// Those that a move leaves, and those that it leads to.
    pub fn clusters_of(&self, under_way: &Move) -> (Vec<ClusterName>, Vec<ClusterName>) {
        let cluster = |id: AllocationId| Some(self.part(id)?.cluster.clone());
        let to = under_way.to.iter().map(|it| it.allocation);
        (
            under_way.from.iter().copied().filter_map(cluster).collect(),
            to.filter_map(cluster).collect(),
        )
    }

    /// Forgets that an operator has asked for a move from this allocation.
    pub fn withdraw_request(&mut self, allocation: AllocationId) {
        let is_request = |it: &mut Departure| matches!(it, Departure::Requested { .. });
        if self.part_mut(allocation).and_then(|it| it.departure.take_if(is_request)).is_some() {
            self.forget_nominations();
        }
    }
}
