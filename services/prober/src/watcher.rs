//! Watches, probes and checks one cluster. Each has a task, so a hung one delays no other.
//!
//! [`Watcher::follow`] decides when to probe and what to report, and knows nothing of Kubernetes.
//! Short steps are boxed, or each of a thousand tasks would keep the memory for the largest.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_health::Monitor;
use berth_kube::{ClusterCache, ClusterClient, ClusterError, Kubeconfig};
use berth_model::health::HealthTracker;
use berth_model::observation::{Observation, Outline, ProbeId, ReportBody, ReportVersion};
use berth_model::{ClusterName, Timestamp};
use berth_store::Assignment;
use futures::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;
use tracing::field::Empty;

use crate::Shared;
use crate::checker::Checker;
use crate::reporter::Reporter;
use crate::requests::Requests;

/// The least time between two observations of a cluster.
const OBSERVATION_GAP: Duration = Duration::from_secs(1);

/// A cluster's nodes and pods as its watches have them, and how to take an observation from them.
/// There is none until both lists are complete, nor while a watch is down.
pub(crate) struct Source<C> {
    pub(crate) cache: watch::Receiver<C>,
    pub(crate) observe: fn(&C) -> Option<Observation>,
    pub(crate) failure: fn(&C) -> Option<ClusterError>,
}

impl<C> Source<C> {
    /// Waits until watches that are failing have resumed. If they are not, it waits for ever.
    async fn recovers(&mut self) {
        let failure = self.failure;
        let is_failing = failure(&self.cache.borrow()).is_some();
        if !is_failing || self.cache.wait_for(|it| failure(it).is_none()).await.is_err() {
            std::future::pending().await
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
    reporter: Reporter,
    checker: Checker,
    requests: watch::Receiver<Requests>,
    /// The latest request that came before the last probe began. Reports say that they answer it.
    answers: ProbeId,
    /// The trace that the next probe belongs to, if a traced call asked for it.
    trace_context: Option<String>,
    attempt: Attempt,
    tracker: HealthTracker,
    /// Why the last probe failed, if it did.
    failure: Option<String>,
    /// The observation that the leader should have, unless it must be sent again.
    sent: Option<ReportVersion>,
    /// Whether the leader takes changes in place of whole observations.
    sends_changes: bool,
    /// The last observation that was made and, if it was sent, in which report. Changes go on from it.
    base: (Option<ReportVersion>, Option<Outline>),
    next_observation: Instant,
    /// The cluster has asked to be left alone until then.
    throttled_until: Instant,
}

impl Watcher {
    pub(crate) fn new(
        shared: Arc<Shared>,
        assignment: Assignment,
        requests: watch::Receiver<Requests>,
    ) -> Self {
        Self {
            reporter: Reporter::new(Arc::clone(&shared), assignment),
            checker: Checker::default(),
            shared,
            requests,
            answers: ProbeId::default(),
            trace_context: None,
            attempt: Attempt::now(),
            tracker: HealthTracker::default(),
            failure: None,
            sent: None,
            sends_changes: false,
            base: (None, None),
            next_observation: Instant::now(),
            throttled_until: Instant::now(),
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
            self.fail(format!("{cause:#}"), cause.downcast_ref()).await;
            self.report_until_probe_is_due::<()>(None).await;
        }
    }

    async fn connect_and_follow(&mut self) -> Result<Infallible> {
        self.begin_probe().await?;
        let client = Box::pin(self.connect()).await?;
        let (sender, cache) = watch::channel(ClusterCache::default());
        let source =
            Source { cache, observe: ClusterCache::observation, failure: ClusterCache::failure };
        self.sent = None;
        tokio::select! {
            error = client.keep_current(&sender) => Err(error.into()),
            never = self.follow(|| client.probe(), source) => Ok(never),
        }
    }

    async fn connect(&self) -> Result<ClusterClient> {
        let Shared { store, dialer, .. } = &*self.shared;
        let text = store
            .kubeconfig(self.reporter.assignment.cluster)
            .await?
            .context("it has no kubeconfig")?;
        let kubeconfig = Kubeconfig::parse(&text, "")?;
        let client = dialer.connect(&kubeconfig).await?;
        self.checker.remote.connect(client.clone(), &kubeconfig, dialer)?;
        Ok(client)
    }

    /// Probes at each interval and on request, and reports changes in between.
    pub(crate) async fn follow<C, F: Future<Output = Result<String, ClusterError>>>(
        &mut self,
        probe: impl Fn() -> F,
        mut source: Source<C>,
    ) -> Infallible {
        loop {
            if let Err(error) = self.begin_probe().await {
                tracing::warn!(%error, "cannot reread what is to be checked");
            }
            let name = &self.reporter.assignment.name;
            let probed = Box::pin(traced(probe(), name, self.trace_context.take())).await;
            let (time, latency) = (self.attempt.time, self.attempt.start.elapsed());
            let found = match probed {
                Ok(version) => {
                    self.checker.wait_for_checks().await;
                    self.body(&mut source).await.map(|body| (version, body))
                }
                Err(cause) => Err(cause),
            };
            match found {
                Ok((version, body)) => {
                    self.shared.record_probe(latency, "ok");
                    self.tracker.succeeded(time, latency, version, self.tracker.health().nodes);
                    self.failure = None;
                    self.report(body).await;
                }
                Err(cause) => self.fail(cause.to_string(), Some(&cause)).await,
            }
            self.report_until_probe_is_due(Some(&mut source)).await;
        }
    }

    /// Reports each change in the checks and, after a good probe, in the nodes and pods.
    async fn report_until_probe_is_due<C>(&mut self, mut source: Option<&mut Source<C>>) {
        loop {
            let is_up = self.failure.is_none();
            let cache_changed = OptionFuture::from(source.as_mut().map(|source| async move {
                if is_up {
                    source.cache.changed().await.is_ok()
                } else {
                    source.recovers().await;
                    true
                }
            }));
            let due = self.throttled_until.max(self.attempt.start + self.shared.interval);
            tokio::select! {
                biased;
                () = sleep_until(due) => return,
                Ok(()) = self.requests.changed() => return,
                Some(true) = cache_changed => {
                    self.sent = None;
                    if !is_up {
                        return;
                    }
                }
                () = self.checker.changed() => {}
            }
            let body = match source.as_mut().filter(|_| is_up) {
                Some(source) => self.body(source).await,
                None => Ok(ReportBody::Failed(self.failure.clone().unwrap_or_default())),
            };
            match body {
                Ok(body) => self.report(body).await,
                Err(cause) => {
                    self.attempt = Attempt::now();
                    self.fail(cause.to_string(), Some(&cause)).await;
                }
            }
        }
    }

    /// It fails if the cluster's record had to be reread, and could not be. The next call retries.
    async fn begin_probe(&mut self) -> Result<()> {
        let Requests { latest, takes_changes, observation, recheck, traced } =
            self.requests.borrow_and_update().clone();
        if traced.0 > self.answers {
            self.trace_context = Some(traced.1);
        }
        if observation > self.answers {
            (self.sent, self.checker.sent, self.base) = (None, None, (None, None));
        }
        if recheck > self.answers {
            self.checker.is_fresh = false;
        }
        (self.answers, self.sends_changes) = (latest, takes_changes);
        let name = &self.reporter.assignment.name;
        let refreshed = Box::pin(self.checker.refresh(&self.shared.store, name)).await;
        self.attempt = Attempt::now();
        refreshed
    }

    /// A heartbeat if the leader has the cache's present state. Else an observation, even if that means
    /// waiting: a heartbeat could end a hold whose pods the leader has not been shown.
    async fn body<C>(&mut self, source: &mut Source<C>) -> Result<ReportBody, ClusterError> {
        if let (Some(version), Ok(false)) = (self.sent, source.cache.has_changed()) {
            return Ok(ReportBody::Unchanged(version));
        }
        self.sent = None;
        sleep_until(self.next_observation).await;
        let mut current = None;
        let is_known = |cache: &C| {
            current = (source.failure)(cache).map(Err).or_else(|| (source.observe)(cache).map(Ok));
            current.is_some()
        };
        source.cache.wait_for(is_known).await.ok();
        let Some(observation) = current.transpose()? else {
            return Ok(ReportBody::Failed("the watches have stopped".into()));
        };
        self.next_observation = Instant::now() + OBSERVATION_GAP;
        self.tracker.saw_nodes(observation.node_count());
        Ok(self.whole_or_changes(observation))
    }

    fn whole_or_changes(&mut self, observation: Observation) -> ReportBody {
        let (version, outline) = std::mem::take(&mut self.base);
        match version.zip(outline).filter(|_| self.sends_changes) {
            Some((version, outline)) => {
                let (changes, outline) = outline.changes_to(&observation);
                self.base.1 = Some(outline);
                ReportBody::Changed(version, Arc::new(changes))
            }
            None => {
                self.base.1 = self.sends_changes.then(|| Outline::of(&observation));
                ReportBody::Observed(Arc::new(observation))
            }
        }
    }

    async fn fail(&mut self, cause: String, error: Option<&ClusterError>) {
        let wait = error.and_then(ClusterError::retry_after).unwrap_or_default();
        // Waiting for the watches has marked their changes as seen.
        (self.throttled_until, self.sent) = (Instant::now() + wait, None);
        let latency = self.attempt.start.elapsed();
        self.shared.record_probe(latency, "failed");
        self.tracker.failed(self.attempt.time, latency, &cause);
        self.failure = Some(cause.clone());
        self.checker.wait_for_checks().await;
        self.report(ReportBody::Failed(cause)).await;
    }

    async fn report(&mut self, body: ReportBody) {
        let is_observation = body.is_observation();
        let (answers, health) = (self.answers, self.tracker.health());
        let version = Box::pin(self.reporter.send(answers, health, body, &mut self.checker)).await;
        if is_observation {
            (self.sent, self.base.0) = (version, version);
        }
    }
}

/// Only a probe that a traced call asked for gets a span.
async fn traced(
    probe: impl Future<Output = Result<String, ClusterError>>,
    cluster: &ClusterName,
    context: Option<String>,
) -> Result<String, ClusterError> {
    let Some(context) = context else { return probe.await };
    let span = tracing::info_span!("probe", %cluster, otel.kind = Empty, otel.name = Empty);
    berth_telemetry::name_span(&span, "consumer", "probe");
    berth_telemetry::continue_trace(&span, &context);
    let probed = probe.instrument(span.clone()).await;
    span.in_scope(|| berth_telemetry::end_span(&[], probed.is_err().then_some("PROBE_FAILED")));
    probed
}
