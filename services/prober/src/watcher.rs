//! Watches and probes one cluster. Each has a task of its own, so a hung one delays no other.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_core::{Ask, ClusterId, HealthTracker, Sighting, Stamp, Timestamp};
use berth_kube::{ClusterClient, Kubeconfig, Mirror};
use berth_store::Assignment;
use opentelemetry::KeyValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::Shared;
use crate::reporter::Reporter;

/// The least time between two observations of a cluster.
const OBSERVATION_GAP: Duration = Duration::from_secs(1);

/// What leaders have asked of a cluster's watcher.
#[derive(Clone, Copy, Default)]
pub(crate) struct Asked {
    latest: Ask,
    /// The latest for which a heartbeat will not do.
    whole: Ask,
}

impl Asked {
    pub(crate) fn add(&mut self, ask: Ask, takes_heartbeat: bool) {
        self.latest = self.latest.max(ask);
        if !takes_heartbeat {
            self.whole = self.whole.max(ask);
        }
    }
}

/// A probe that is under way, or the last one.
#[derive(Clone, Copy)]
struct Attempt {
    time: Timestamp,
    start: Instant,
}

impl Attempt {
    fn now() -> Self {
        Self { time: berth_runtime::now(), start: Instant::now() }
    }
}

pub(crate) struct Watcher {
    shared: Arc<Shared>,
    cluster: ClusterId,
    reporter: Reporter,
    asks: watch::Receiver<Asked>,
    /// The latest request from before the last probe began.
    answers: Ask,
    attempt: Attempt,
    tracker: HealthTracker,
    /// The observation that the leader should have, unless it must be sent again.
    sent: Option<Stamp>,
    next_observation: Instant,
}

impl Watcher {
    pub(crate) fn new(
        shared: Arc<Shared>,
        assignment: Assignment,
        asks: watch::Receiver<Asked>,
    ) -> Self {
        Self {
            cluster: assignment.cluster,
            reporter: Reporter::new(Arc::clone(&shared), assignment),
            shared,
            asks,
            answers: Ask::default(),
            attempt: Attempt::now(),
            tracker: HealthTracker::default(),
            sent: None,
            next_observation: Instant::now(),
        }
    }

    pub(crate) async fn run(mut self) -> Infallible {
        loop {
            self.begin_probe();
            let Err(cause) = self.connect_and_follow().await;
            self.attempt = Attempt::now();
            self.fail(format!("{cause:#}")).await;
            self.probe_is_due().await;
        }
    }

    async fn connect_and_follow(&mut self) -> Result<Infallible> {
        let text =
            self.shared.store.kubeconfig(self.cluster).await?.context("it has no kubeconfig")?;
        let client = self.shared.dialer.connect(&Kubeconfig::parse(&text, "")?).await?;
        let (sender, mirror) = watch::channel(Mirror::default());
        self.sent = None;
        tokio::select! {
            error = client.keep_current(&sender) => Err(error.into()),
            never = self.follow(&client, mirror) => Ok(never),
        }
    }

    /// Probes at each interval and on request, and reports changes in between.
    async fn follow(
        &mut self,
        client: &ClusterClient,
        mut mirror: watch::Receiver<Mirror>,
    ) -> Infallible {
        loop {
            self.begin_probe();
            let probed = client.probe().await;
            let (time, latency) = (self.attempt.time, self.attempt.start.elapsed());
            let is_up = probed.is_ok();
            match probed {
                Ok(version) => {
                    self.shared
                        .probe_duration
                        .record(latency.as_secs_f64(), &[KeyValue::new("outcome", "ok")]);
                    let sighting = self.sighting(&mut mirror).await;
                    self.tracker.succeeded(time, latency, version, self.tracker.health().nodes);
                    self.report(sighting).await;
                }
                Err(cause) => self.fail(cause.to_string()).await,
            }
            loop {
                tokio::select! {
                    biased;
                    () = self.probe_is_due() => break,
                    Ok(()) = mirror.changed(), if is_up => self.sent = None,
                }
                let sighting = self.sighting(&mut mirror).await;
                self.report(sighting).await;
            }
        }
    }

    async fn probe_is_due(&mut self) {
        tokio::select! {
            () = sleep_until(self.attempt.start + self.shared.interval) => {}
            Ok(()) = self.asks.changed() => {}
        }
    }

    fn begin_probe(&mut self) {
        let Asked { latest, whole } = *self.asks.borrow_and_update();
        if whole > self.answers {
            self.sent = None;
        }
        self.answers = latest;
        self.attempt = Attempt::now();
    }

    /// A heartbeat if the leader has the mirror as it is. Else an observation, even at the cost of
    /// waiting for one: a heartbeat could end a hold whose pods the leader has not been shown.
    async fn sighting(&mut self, mirror: &mut watch::Receiver<Mirror>) -> Sighting {
        if let (Some(stamp), Ok(false)) = (self.sent, mirror.has_changed()) {
            return Sighting::Unchanged(stamp);
        }
        sleep_until(self.next_observation).await;
        let current =
            mirror.wait_for(Mirror::is_current).await.ok().and_then(|mirror| mirror.observation());
        let Some(observation) = current else {
            return Sighting::Failed("the watches have stopped".into());
        };
        self.next_observation = Instant::now() + OBSERVATION_GAP;
        self.tracker.saw_nodes(observation.node_count());
        Sighting::Observed(Arc::new(observation))
    }

    async fn fail(&mut self, cause: String) {
        let latency = self.attempt.start.elapsed();
        self.shared
            .probe_duration
            .record(latency.as_secs_f64(), &[KeyValue::new("outcome", "failed")]);
        self.tracker.failed(self.attempt.time, latency, &cause);
        self.report(Sighting::Failed(cause)).await;
    }

    async fn report(&mut self, sighting: Sighting) {
        let is_observation = matches!(sighting, Sighting::Observed(_));
        let stamp = self.reporter.send(self.answers, self.tracker.health(), sighting).await;
        if is_observation {
            self.sent = stamp;
        }
    }
}
