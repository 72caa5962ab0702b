//! Watches, probes and checks one cluster. Each has a task, so a hung one delays no other.
//!
//! Its short steps are boxed, or each of a thousand tasks would keep the room for the largest.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_bus::ProbeRequest;
use berth_health::Monitor;
use berth_kube::{ClusterCache, ClusterClient, ClusterError, Kubeconfig};
use berth_model::health::HealthTracker;
use berth_model::observation::{ProbeId, ReportBody, ReportVersion};
use berth_model::{ClusterId, ClusterName, Timestamp};
use berth_store::Assignment;
use futures::future::OptionFuture;
use opentelemetry::KeyValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;
use tracing::field::Empty;

use crate::Shared;
use crate::checker::Checker;
use crate::reporter::Reporter;

/// The least time between two observations of a cluster.
const OBSERVATION_GAP: Duration = Duration::from_secs(1);

/// What leaders have asked of a cluster's watcher.
#[derive(Clone, Default)]
pub(crate) struct Asked {
    latest: ProbeId,
    /// The latest for which a heartbeat will not do.
    whole: ProbeId,
    /// The latest for which every check must run.
    recheck: ProbeId,
    /// The latest that came from a traced call, and its `traceparent`.
    traced: (ProbeId, String),
}

impl Asked {
    pub(crate) fn add(&mut self, request: &ProbeRequest) {
        let ProbeRequest { ask, takes_heartbeat, rechecks, .. } = *request;
        self.latest = self.latest.max(ask);
        if !takes_heartbeat {
            self.whole = self.whole.max(ask);
        }
        if rechecks {
            self.recheck = self.recheck.max(ask);
        }
        if !request.trace_context.is_empty() {
            self.traced = (ask, request.trace_context.clone());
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
    name: ClusterName,
    reporter: Reporter,
    checker: Checker,
    asks: watch::Receiver<Asked>,
    /// The latest request from before the last probe began.
    answers: ProbeId,
    /// The trace that the next probe belongs to, if a traced call asked for it.
    trace_context: Option<String>,
    attempt: Attempt,
    tracker: HealthTracker,
    /// Why the last probe failed, if it did.
    failure: Option<String>,
    /// The observation that the leader should have, unless it must be sent again.
    sent: Option<ReportVersion>,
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
            name: assignment.name.clone(),
            reporter: Reporter::new(Arc::clone(&shared), assignment),
            checker: Checker::default(),
            shared,
            asks,
            answers: ProbeId::default(),
            trace_context: None,
            attempt: Attempt::now(),
            tracker: HealthTracker::default(),
            failure: None,
            sent: None,
            next_observation: Instant::now(),
        }
    }

    pub(crate) async fn run(mut self) -> Infallible {
        // The checks outlive the watches, since they say most when those fail.
        let monitor = Monitor::new(self.shared.interval, self.checker.remote.clone());
        tokio::select! {
            never = monitor.run() => never,
            never = self.watch() => never,
        }
    }

    async fn watch(&mut self) -> Infallible {
        loop {
            let Err(cause) = self.connect_and_follow().await;
            self.attempt = Attempt::now();
            self.fail(format!("{cause:#}")).await;
            self.report_until_probe_is_due(None).await;
        }
    }

    async fn connect_and_follow(&mut self) -> Result<Infallible> {
        self.begin_probe().await?;
        let client = Box::pin(self.connect()).await?;
        let (sender, mirror) = watch::channel(ClusterCache::default());
        self.sent = None;
        tokio::select! {
            error = client.keep_current(&sender) => Err(error.into()),
            never = self.follow(&client, mirror) => Ok(never),
        }
    }

    async fn connect(&self) -> Result<ClusterClient> {
        let Shared { store, dialer, .. } = &*self.shared;
        let text = store.kubeconfig(self.cluster).await?.context("it has no kubeconfig")?;
        let kubeconfig = Kubeconfig::parse(&text, "")?;
        let client = dialer.connect(&kubeconfig).await?;
        self.checker.remote.connect(client.clone(), &kubeconfig, dialer)?;
        Ok(client)
    }

    /// Probes at each interval and on request, and reports changes in between.
    async fn follow(
        &mut self,
        client: &ClusterClient,
        mut mirror: watch::Receiver<ClusterCache>,
    ) -> Infallible {
        loop {
            if let Err(error) = self.begin_probe().await {
                tracing::warn!(%error, "cannot reread what is to be checked");
            }
            let probed = Box::pin(self.probe(client)).await;
            let (time, latency) = (self.attempt.time, self.attempt.start.elapsed());
            match probed {
                Ok(version) => {
                    self.shared
                        .probe_duration
                        .record(latency.as_secs_f64(), &[KeyValue::new("outcome", "ok")]);
                    self.checker.settle().await;
                    let body = self.body(&mut mirror).await;
                    self.tracker.succeeded(time, latency, version, self.tracker.health().nodes);
                    self.failure = None;
                    self.report(body).await;
                }
                Err(cause) => self.fail(cause.to_string()).await,
            }
            let is_up = self.failure.is_none();
            self.report_until_probe_is_due(is_up.then_some(&mut mirror)).await;
        }
    }

    async fn probe(&mut self, client: &ClusterClient) -> Result<String, ClusterError> {
        let Some(context) = self.trace_context.take() else { return client.probe().await };
        let span = tracing::info_span!("probe", cluster = %self.name, otel.kind = Empty, otel.name = Empty);
        berth_telemetry::name_span(&span, "consumer", "probe");
        berth_telemetry::continue_trace(&span, &context);
        let probe = async {
            let probed = client.probe().await;
            berth_telemetry::end_span(&[], probed.is_err().then_some("PROBE_FAILED"));
            probed
        };
        probe.instrument(span).await
    }

    /// Reports each change in the checks and, after a good probe, in the mirror.
    async fn report_until_probe_is_due(
        &mut self,
        mut mirror: Option<&mut watch::Receiver<ClusterCache>>,
    ) {
        loop {
            let is_moved = OptionFuture::from(mirror.as_mut().map(|mirror| mirror.changed()));
            tokio::select! {
                biased;
                () = sleep_until(self.attempt.start + self.shared.interval) => return,
                Ok(()) = self.asks.changed() => return,
                Some(Ok(())) = is_moved => self.sent = None,
                () = self.checker.changed() => {}
            }
            let body = match &mut mirror {
                Some(mirror) => self.body(mirror).await,
                None => ReportBody::Failed(self.failure.clone().unwrap_or_default()),
            };
            self.report(body).await;
        }
    }

    /// It fails if the cluster's record had to be reread, and could not be. The next call retries.
    async fn begin_probe(&mut self) -> Result<()> {
        let Asked { latest, whole, recheck, traced } = self.asks.borrow_and_update().clone();
        if traced.0 > self.answers {
            self.trace_context = Some(traced.1);
        }
        if whole > self.answers {
            (self.sent, self.checker.sent) = (None, None);
        }
        if recheck > self.answers {
            self.checker.recheck();
        }
        self.answers = latest;
        let caught_up = Box::pin(self.checker.catch_up(&self.shared.store, &self.name)).await;
        self.attempt = Attempt::now();
        caught_up
    }

    /// A heartbeat if the leader has the mirror as it is. Else an observation, even at the cost of
    /// waiting for one: a heartbeat could end a hold whose pods the leader has not been shown.
    async fn body(&mut self, mirror: &mut watch::Receiver<ClusterCache>) -> ReportBody {
        if let (Some(stamp), Ok(false)) = (self.sent, mirror.has_changed()) {
            return ReportBody::Unchanged(stamp);
        }
        sleep_until(self.next_observation).await;
        let current = mirror
            .wait_for(ClusterCache::is_current)
            .await
            .ok()
            .and_then(|mirror| mirror.observation());
        let Some(observation) = current else {
            return ReportBody::Failed("the watches have stopped".into());
        };
        self.next_observation = Instant::now() + OBSERVATION_GAP;
        self.tracker.saw_nodes(observation.node_count());
        ReportBody::Observed(Arc::new(observation))
    }

    async fn fail(&mut self, cause: String) {
        let latency = self.attempt.start.elapsed();
        self.shared
            .probe_duration
            .record(latency.as_secs_f64(), &[KeyValue::new("outcome", "failed")]);
        self.tracker.failed(self.attempt.time, latency, &cause);
        self.failure = Some(cause.clone());
        self.checker.settle().await;
        self.report(ReportBody::Failed(cause)).await;
    }

    async fn report(&mut self, body: ReportBody) {
        let is_observation = matches!(body, ReportBody::Observed(_));
        let (answers, health) = (self.answers, self.tracker.health());
        let stamp = Box::pin(self.reporter.send(answers, health, body, &mut self.checker)).await;
        if is_observation {
            self.sent = stamp;
        }
    }
}
