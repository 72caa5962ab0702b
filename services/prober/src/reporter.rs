//! Sends one cluster's reports to the leader, and keeps its health history.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_model::Timestamp;
use berth_model::checks::Checks;
use berth_model::health::{Health, HealthRecord, HealthStatus};
use berth_model::observation::{ProbeId, Report, ReportBody, ReportVersion};
use berth_store::Assignment;
use tokio::time::Instant;

use crate::Shared;
use crate::checker::Checker;

/// A steady cluster gets a row in its history this often, and causes no other write.
const SAMPLE_EVERY: Duration = Duration::from_mins(5);

pub(crate) struct Reporter {
    shared: Arc<Shared>,
    pub(crate) assignment: Assignment,
    recorded: Option<HealthRecord>,
    recorded_checks: Option<Arc<Checks>>,
    is_bus_down: bool,
}

impl Reporter {
    pub(crate) fn new(shared: Arc<Shared>, assignment: Assignment) -> Self {
        Self { shared, assignment, recorded: None, recorded_checks: None, is_bus_down: false }
    }

    /// Returns the report's version if it was sent. `body` must have been made just now.
    pub(crate) async fn send(
        &mut self,
        answers: ProbeId,
        probes: &Health,
        body: ReportBody,
        checker: &mut Checker,
    ) -> Option<ReportVersion> {
        let (made_at, (health, checks)) = (berth_runtime::now(), checker.evaluate(probes));
        // Another prober may have the cluster by now, and a later view of it.
        if Instant::now() >= *self.shared.lease_end.borrow() {
            return None;
        }
        self.record(&health, checks, made_at).await;

        let sequence = self.shared.sequence.fetch_add(1, Ordering::Relaxed);
        let version = ReportVersion { epoch: self.assignment.epoch, sequence };
        let cluster = self.assignment.cluster;
        // An observation carries all results, or a leader could place on it unaware that an add-on is down.
        if body.is_observation() {
            checker.sent = None;
        }
        let checked = Some(checker.to_report());
        let interval = Some(self.shared.interval);
        let report = Report { cluster, version, answers, made_at, interval, health, body, checked };
        let sent = self.shared.observations.publish(report).await;
        if let (Err(error), false) = (&sent, self.is_bus_down) {
            tracing::warn!(%error, "cannot report");
        }
        self.is_bus_down = sent.is_err();
        sent.ok()?;
        checker.sent.get_or_insert(version);
        Some(version)
    }

    async fn record(&mut self, health: &Health, checks: Arc<Checks>, now: Timestamp) {
        let has_changed = |checks: &Arc<Checks>| {
            self.recorded_checks.as_ref() != Some(checks) && checks.is_complete()
        };
        let checks = Some(checks).filter(has_changed);
        let last = self.recorded.as_ref();
        let is_same = |last: &&HealthRecord| {
            let last = &last.health;
            (last.status, &last.message, &last.version)
                == (health.status, &health.message, &health.version)
        };
        match (last.filter(is_same), health.status) {
            (Some(last), _) if checks.is_none() && now.since(last.time) < SAMPLE_EVERY => return,
            (Some(_), _) => {}
            (None, HealthStatus::Healthy) => tracing::info!("{}", health.message),
            (None, status) => tracing::warn!(status = <&str>::from(status), "{}", health.message),
        }
        // The time is the row's key.
        let time = last.map_or(now, |last| now.max(last.time + Duration::from_millis(1)));
        let record = HealthRecord { time, health: health.clone(), checks };
        match self.shared.store.record_health(self.assignment.cluster, record.clone()).await {
            Ok(()) => {
                self.recorded_checks = record.checks.clone().or(self.recorded_checks.take());
                self.recorded = Some(record);
            }
            Err(error) => tracing::warn!(%error, "cannot record the cluster's health"),
        }
    }
}
