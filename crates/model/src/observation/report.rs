//! What the ledger and the probers say to each other.

use std::sync::Arc;
use std::time::Duration;

use super::{Observation, ObservationChanges};
use crate::checks::Checks;
use crate::health::Health;
use crate::{ClusterId, Timestamp};

/// A leader's request that a cluster be probed and observed now. Later ones compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProbeId {
    /// The epoch of the leader's lease.
    pub epoch: i64,
    /// Counts the leader's requests.
    pub serial: u64,
}

/// Orders one cluster's reports, across the probers that have watched it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReportVersion {
    /// The epoch of the prober's lease on the cluster.
    pub epoch: i64,
    /// Increases within that epoch.
    pub sequence: u64,
}

/// What a prober sends the leader about one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub cluster: ClusterId,
    pub version: ReportVersion,
    /// The latest request that the prober had received before it last probed.
    pub answers: ProbeId,
    /// When the body was last known to be true.
    pub made_at: Timestamp,
    /// How often the prober probes, unless it is of a release that does not say.
    pub interval: Option<Duration>,
    /// The verdict of the probes and the checks so far.
    pub health: Health,
    /// What the prober can say of nodes and pods.
    pub body: ReportBody,
    /// What the checks have found, unless the prober is of a release that runs none.
    pub checked: Option<Checked>,
}

/// What a [`Report`] says of the checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Checked {
    /// All their results.
    Found {
        /// The [`crate::cluster::Cluster::checks_revision`] that the prober follows.
        revision: u64,
        checks: Arc<Checks>,
    },
    /// The results sent in the report of this version are still true.
    Unchanged(ReportVersion),
}

/// What a [`Report`] says of nodes and pods.
#[derive(Clone, Debug, PartialEq)]
pub enum ReportBody {
    Observed(Arc<Observation>),
    /// How the observation differs from the one sent in the report of this version.
    Changed(ReportVersion, Arc<ObservationChanges>),
    /// A heartbeat: the observation sent in the report of this version is still true.
    Unchanged(ReportVersion),
    /// The last probe or a watch failed, for this reason.
    Failed(String),
}

impl ReportBody {
    /// Whether it gives an observation that later reports may name.
    pub fn is_observation(&self) -> bool {
        matches!(self, Self::Observed(_) | Self::Changed(..))
    }
}
