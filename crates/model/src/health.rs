//! A cluster's health, and how probes change it.

mod addon;
mod certificate;
mod findings;
mod installed;
mod results;
mod settings;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use crate::Timestamp;
use crate::observation::Node;

/// The checks that go beyond a probe: their settings, their results, and what those mean.
///
/// The serde forms are stored, so a field may be added (with a default) but never renamed.
pub mod checks {
    pub use super::addon::{
        Addon, AddonCategory, AddonName, AddonTarget, ServicePath, WorkloadKind, WorkloadRef,
    };
    pub use super::certificate::{Certificate, CertificateImport, Expiry};
    pub use super::findings::{CertificateSource, Findings};
    pub use super::results::{
        AddonCheck, CertificatesCheck, CheckStatus, Checks, Finding, MemberCheck, MembersCheck,
        TokenExpiry,
    };
    pub use super::settings::{CheckSettings, MemberAddress, MemberAddresses};
    pub use super::verdict::Verdict;
}

const FAILURES_TO_TURN_UNHEALTHY: u32 = 3;
const SUCCESSES_TO_RECOVER: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum HealthStatus {
    /// Not probed yet, or not lately.
    #[default]
    Unknown,
    /// All nodes are ready, and no check has found a problem.
    Healthy,
    /// Some nodes are not ready, a check has found a problem, or a caller lately reported a failure.
    Degraded,
    /// No node is ready, or probes keep failing.
    Unhealthy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeCount {
    pub ready: u32,
    pub total: u32,
}

impl NodeCount {
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        nodes.into_iter().fold(Self::default(), |count, node| Self {
            ready: count.ready + u32::from(node.ready),
            total: count.total + 1,
        })
    }

    fn verdict(self) -> (HealthStatus, String) {
        let status = match self.ready {
            0 => HealthStatus::Unhealthy,
            ready if ready < self.total => HealthStatus::Degraded,
            _ => HealthStatus::Healthy,
        };
        match self.total {
            0 => (status, "the cluster has no nodes".into()),
            total => (status, format!("{} of {total} nodes are ready", self.ready)),
        }
    }
}

/// A verdict with its grounds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    pub status: HealthStatus,
    pub message: String,
    /// The nodes, when they were last seen.
    pub nodes: NodeCount,
    /// The API server's version; empty until a probe has succeeded.
    pub version: String,
    /// When the last probe started.
    pub probe_time: Option<Timestamp>,
    /// Of the last probe.
    pub latency: Duration,
}

/// An entry in a cluster's health history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthRecord {
    pub time: Timestamp,
    pub health: Health,
    /// The checks' results, if they had changed.
    pub checks: Option<Arc<checks::Checks>>,
}

/// Turns a run of probes into a verdict that does not flap.
#[derive(Clone, Debug, Default)]
pub struct HealthTracker {
    health: Health,
    /// Failed probes in a row.
    failures: u32,
    /// Good probes still needed before the cluster counts as recovered.
    probation: u32,
}

impl HealthTracker {
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Counts a probe that started at `time` and was answered.
    pub fn succeeded(
        &mut self,
        time: Timestamp,
        latency: Duration,
        version: String,
        nodes: NodeCount,
    ) {
        self.health.probe_time = Some(time);
        self.health.latency = latency;
        self.health.version = version;
        self.failures = 0;
        self.probation = self.probation.saturating_sub(1);
        self.saw_nodes(nodes);
    }

    /// Counts a probe that started at `time` and failed because of `cause`.
    pub fn failed(&mut self, time: Timestamp, latency: Duration, cause: &str) {
        self.health.probe_time = Some(time);
        self.health.latency = latency;
        self.health.message = format!("the last probe failed: {cause}");
        self.failures = self.failures.saturating_add(1);
        if self.failures >= FAILURES_TO_TURN_UNHEALTHY || self.probation > 0 {
            self.health.status = HealthStatus::Unhealthy;
            self.probation = SUCCESSES_TO_RECOVER;
        }
    }

    /// Takes a change in the nodes that a watch showed between probes.
    pub fn saw_nodes(&mut self, nodes: NodeCount) {
        self.health.nodes = nodes;
        if self.failures > 0 {
            return;
        }
        (self.health.status, self.health.message) = match self.probation {
            0 => nodes.verdict(),
            _ => (HealthStatus::Unhealthy, "recovering: the last probe succeeded".into()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::HealthStatus::{Degraded, Healthy, Unhealthy, Unknown};
    use super::*;

    /// `+` is a good probe and `-` a failed one.
    fn status_after(probes: &str, ready: u32, total: u32) -> HealthStatus {
        let mut tracker = HealthTracker::default();
        for probe in probes.chars() {
            let (time, latency) = (Timestamp(0), Duration::ZERO);
            match probe {
                '+' => tracker.succeeded(time, latency, "v1".into(), NodeCount { ready, total }),
                _ => tracker.failed(time, latency, "no route"),
            }
        }
        tracker.health().status
    }

    #[test]
    fn ready_nodes_decide_the_status_of_a_cluster_that_answers() {
        assert_eq!(status_after("+", 3, 3), Healthy);
        assert_eq!(status_after("+", 1, 3), Degraded);
        assert_eq!(status_after("+", 0, 3), Unhealthy);
        assert_eq!(status_after("+", 0, 0), Unhealthy);
    }

    #[test]
    fn three_failures_in_a_row_turn_it_unhealthy_and_two_successes_recover_it() {
        let runs = [
            ("--", Unknown),
            ("+--", Healthy),
            ("+--+--", Healthy),
            ("+---", Unhealthy),
            ("+---+", Unhealthy),
            ("+---+-+", Unhealthy),
            ("+---++", Healthy),
        ];
        for (probes, status) in runs {
            assert_eq!(status_after(probes, 1, 1), status, "{probes}");
        }
    }
}
