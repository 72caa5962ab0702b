//! Everything the ledger knows of one cluster: what is wanted, what is promised and what is seen.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{Allocation, Workload};
use berth_model::checks::{Checks, Findings};
use berth_model::cluster::Cluster;
use berth_model::decision::Candidate;
use berth_model::health::{Health, HealthStatus};
use berth_model::observation::{ProbeId, ReportVersion};
use berth_model::{AllocationId, Bytes, Error, Reason, Timestamp};
use imbl::OrdMap;

use crate::PodTotals;
use crate::capacity::Capacity;
use crate::ledger::{Backlog, Ownership};

/// An observation that no heartbeat has refreshed for this long is not placed on.
const STALE_AFTER: Duration = Duration::from_mins(2);
/// How late a report may be, beyond the prober's interval, before allocations say that they are stale.
const REPORT_SLACK: Duration = Duration::from_secs(10);
/// Likewise before it counts as unheard of. A probe that fails may take its whole timeout.
const UNHEARD_SLACK: Duration = Duration::from_secs(30);
/// For a prober that does not say what its interval is.
const LONGEST_INTERVAL: Duration = Duration::from_mins(1);
/// How long a reported failure counts against a cluster.
const SUSPECT_FOR: Duration = Duration::from_mins(2);

/// The workloads of a cluster's live allocations that were given as manifests.
pub(crate) type Manifests = OrdMap<AllocationId, Arc<Workload>>;
pub(crate) type Allocations = OrdMap<AllocationId, Arc<Allocation>>;

/// The latest report that was accepted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LastReport {
    pub(crate) version: ReportVersion,
    pub(crate) answers: ProbeId,
    pub(crate) time: Timestamp,
    pub(crate) interval: Option<Duration>,
    pub(crate) health: Health,
    pub(crate) failure: Option<String>,
    /// From this report or an earlier one.
    pub(crate) results: Option<Results>,
}

impl LastReport {
    /// Whether the probe failed, or the cluster has yet to recover.
    pub(crate) fn is_bad(&self) -> bool {
        self.failure.is_some() || self.health.status == HealthStatus::Unhealthy
    }
}

/// A cluster's latest time as unhealthy, as far as this leader has seen it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Outage {
    #[default]
    Unknown,
    NoneSince(Timestamp),
    Since(Timestamp),
    Until(Timestamp),
}

impl Outage {
    /// A prober that has just started says UNKNOWN until it is sure.
    pub(crate) fn after(self, status: HealthStatus, now: Timestamp) -> Self {
        match (self, status) {
            (Self::Since(_), HealthStatus::Healthy | HealthStatus::Degraded) => Self::Until(now),
            (Self::Unknown, HealthStatus::Healthy | HealthStatus::Degraded) => Self::NoneSince(now),
            (Self::Unknown | Self::NoneSince(_) | Self::Until(_), HealthStatus::Unhealthy) => {
                Self::Since(now)
            }
            _ => self,
        }
    }

    pub(crate) fn has_lasted(self, time: Duration, now: Timestamp) -> bool {
        matches!(self, Self::Since(start) if start + time <= now)
    }

    pub(crate) fn has_been_over_for(self, time: Duration, now: Timestamp) -> bool {
        matches!(self, Self::NoneSince(end) | Self::Until(end) if end + time <= now)
    }

    pub(crate) fn has_ended_since(self, time: Timestamp) -> bool {
        matches!(self, Self::Until(end) if time < end)
    }
}

/// What a cluster's checks found.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Results {
    pub(crate) version: ReportVersion,
    pub(crate) revision: u64,
    pub(crate) checks: Arc<Checks>,
    /// Why they stop placements, worked out once.
    pub(crate) stop: Option<String>,
}

/// The latest observation, with the capacity worked out from it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObservedState {
    pub(crate) version: ReportVersion,
    /// When the observation was last known to be true.
    pub(crate) time: Timestamp,
    pub(crate) capacity: Capacity,
    pub(crate) ownership: Arc<Ownership>,
    /// A heartbeat made after this may change an allocation, so it must settle the cluster again.
    pub(crate) due: Option<Timestamp>,
    /// Whether some held replica has no existing node, and so comes first when capacity is freed.
    pub(crate) has_unassigned: bool,
    pub(crate) backlog: Backlog,
    /// The serial number of the one that made it.
    pub(crate) settlement: u64,
}

impl ObservedState {
    pub(crate) fn fresh_until(&self) -> Timestamp {
        self.time + STALE_AFTER
    }

    pub(crate) fn is_stale(&self, now: Timestamp) -> bool {
        now > self.fresh_until()
    }

    pub(crate) fn resettle_after(&mut self, time: Timestamp) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    /// For a hold that no settlement has judged beside the others.
    pub(crate) fn note_hold_unchecked(&mut self, id: AllocationId, now: Timestamp) {
        let Some(holding) = self.capacity.holds.get(&id) else { return };
        let exists = |node| self.capacity.node_set.exists(node);
        self.has_unassigned |= holding.held.iter().any(|it| !it.node.is_some_and(exists));
        self.resettle_after(now);
    }
}

/// A clone shares whatever grows with the cluster, but for one figure a node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClusterEntry {
    pub(crate) cluster: Cluster,
    /// Those in the ledger's memory, ended ones too: their pods are still counted.
    pub(crate) allocations: Allocations,
    pub(crate) manifests: Manifests,
    /// Live, unpaused allocations.
    pub(crate) applications: u32,
    /// Storage of live allocations. Wide enough to stay exact where no capacity bounds it.
    pub(crate) claimed_storage: i128,
    pub(crate) pods: PodTotals,
    /// What its allocations have been told, once this leader knows.
    pub(crate) is_marked_stale: Option<bool>,
    pub(crate) last_report: Option<LastReport>,
    pub(crate) outage: Outage,
    pub(crate) observed: Option<ObservedState>,
    /// Whether the prober must be asked for a whole observation.
    pub(crate) needs_observation: bool,
}

impl ClusterEntry {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            allocations: Allocations::new(),
            manifests: Manifests::new(),
            applications: 0,
            claimed_storage: 0,
            pods: PodTotals::default(),
            is_marked_stale: None,
            last_report: None,
            outage: Outage::Unknown,
            observed: None,
            needs_observation: true,
        }
    }

    pub(crate) fn claimed_storage(&self) -> Bytes {
        Bytes(self.claimed_storage.try_into().unwrap_or(i64::MAX))
    }

    /// `None` where no capacity is declared.
    pub(crate) fn free_storage(&self) -> Option<Bytes> {
        let capacity = self.cluster.settings.storage_capacity?;
        Some(Bytes((capacity.0 - self.claimed_storage().0).max(0)))
    }

    /// When the latest reported failure stops counting against it.
    pub(crate) fn suspect_before(&self) -> Option<Timestamp> {
        self.cluster.failure_time.map(|time| time + SUSPECT_FOR)
    }

    /// Whether a caller lately reported a failure here.
    pub(crate) fn is_suspect(&self, now: Timestamp) -> bool {
        self.suspect_before().is_some_and(|end| now < end)
    }

    /// The latest report, unless it is too old to mean anything.
    pub(crate) fn recent_report(&self, now: Timestamp) -> Option<&LastReport> {
        self.last_report.as_ref().filter(|last| now.since(last.time) <= STALE_AFTER)
    }

    /// The latest report, unless the next is overdue.
    pub(crate) fn timely_report(&self, now: Timestamp) -> Option<&LastReport> {
        let due = |last: &LastReport| last.time + last.interval.unwrap_or(LONGEST_INTERVAL);
        self.last_report.as_ref().filter(|last| now <= due(last) + UNHEARD_SLACK)
    }

    /// [`Self::is_silent`], if that is news to its allocations.
    pub(crate) fn staleness_to_mark(&self, since: Timestamp, now: Timestamp) -> Option<bool> {
        self.is_silent(since, now).filter(|is_silent| Some(*is_silent) != self.is_marked_stale)
    }

    /// Whether its pods may have changed unseen. A leader that has asked only `since` cannot say at once.
    fn is_silent(&self, since: Timestamp, now: Timestamp) -> Option<bool> {
        match (&self.last_report, &self.observed) {
            (Some(LastReport { failure: Some(_), .. }), _) => Some(true),
            (Some(last), Some(observed)) => {
                Some(now > observed.time + last.interval.unwrap_or(LONGEST_INTERVAL) + REPORT_SLACK)
            }
            _ => (!self.cluster.is_probed()
                || now > since.max(self.cluster.update_time) + REPORT_SLACK)
                .then_some(true),
        }
    }

    pub(crate) fn results(&self) -> Option<&Results> {
        self.last_report.as_ref()?.results.as_ref()
    }

    pub(crate) fn findings(&self) -> Findings {
        let checks = self.results().map(|results| Arc::clone(&results.checks));
        Findings { checks, import: self.cluster.certificate_import.clone() }
    }

    /// Whether it is active but cannot be placed on, and has not been found to be down.
    pub(crate) fn is_in_doubt(&self, now: Timestamp) -> bool {
        let is_fresh = crate::schedule::fresh_capacity(self, now).is_ok();
        self.cluster.is_active()
            && match self.recent_report(now).filter(|last| last.failure.is_some()) {
                Some(failed) => failed.health.status != HealthStatus::Unhealthy,
                None => !is_fresh,
            }
    }

    pub(crate) fn health_status(&self, now: Timestamp) -> HealthStatus {
        match self.recent_report(now).map(|last| last.health.status).unwrap_or_default() {
            HealthStatus::Healthy if self.is_suspect(now) => HealthStatus::Degraded,
            status => status,
        }
    }

    pub(crate) fn candidate(&self, score: f64, needs_scale_up: bool, now: Timestamp) -> Candidate {
        Candidate {
            cluster: self.cluster.name.clone(),
            score,
            weight: self.cluster.settings.weight,
            applications: self.applications,
            health: self.health_status(now),
            utilisation: self
                .observed
                .as_ref()
                .map(|observed| observed.capacity.utilisation)
                .unwrap_or_default(),
            needs_scale_up,
        }
    }

    /// For a call that needs an observation.
    pub(crate) fn unobserved(&self, now: Timestamp) -> Error {
        let is_probed = self.cluster.is_probed();
        let reason =
            if is_probed { Reason::NoFreshObservation } else { Reason::ForbiddenTransition };
        let (name, why) = (&self.cluster.name, self.health(now).message);
        Error::new(reason, format!("cluster {name} has not been observed: {why}"))
    }

    /// The prober's verdict, corrected by what only the ledger knows.
    pub(crate) fn health(&self, now: Timestamp) -> Health {
        let mut health =
            self.last_report.as_ref().map(|last| last.health.clone()).unwrap_or_default();
        health.status = self.health_status(now);
        match &self.last_report {
            None if self.cluster.is_probed() => {
                health.message = "no prober has reported yet".into()
            }
            None => health.message = "not probed while INACTIVE".into(),
            Some(last) if self.recent_report(now).is_none() => {
                let silence = now.since(last.time).as_secs();
                health.message = format!("no prober has reported for {silence} s");
            }
            Some(_) if self.is_suspect(now) => {
                health.message.push_str("; a failure was reported here in the last two minutes");
            }
            Some(_) => {}
        }
        health
    }
}
