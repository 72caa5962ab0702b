//! What the cluster last showed of an allocation's pods.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::demand::Demand;
use crate::{Resources, Timestamp};

/// Terminating pods are left out. Any leader can work it out again from an observation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub ready: u32,
    pub pending: u32,
    /// The sum of their requests, and their number as pod slots.
    pub requests: Resources,
    /// Whether the cluster has stopped answering since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_stale: bool,
    /// Since when they have requested more or less than was declared, with no hold to explain it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differs_since: Option<Timestamp>,
    /// What they requested at the last resize, until they have followed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resized_from: Option<Resources>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_drifted: bool,
    /// What a move must hold, where they have drifted above the declared demand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub larger_demand: Option<Demand>,
    /// Whether the prober is of a release that does not say which pods are ready.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_readiness: bool,
    /// Why Berth cannot tell when its Jobs finish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs_unread: Option<Arc<str>>,
}

impl Observed {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// For a change in what is declared, which the pods have had no time to follow.
    pub fn forget_drift(&mut self) {
        (self.differs_since, self.is_drifted, self.larger_demand) = (None, false, None);
    }
}
