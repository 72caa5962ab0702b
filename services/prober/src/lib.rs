//! The prober: watches and checks the clusters that are assigned to it, and reports to the leader.

mod checker;
mod fleet;
mod reporter;
mod requests;
#[cfg(test)]
mod tests;
mod watcher;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use anyhow::Result;
use berth_bus::Stream;
use berth_kube::Dialer;
use berth_model::observation::Report;
use berth_runtime::{Process, interval_up_to};
use berth_store::Store;
use opentelemetry::KeyValue;
use opentelemetry::metrics::Histogram;
use tokio::sync::watch;
use tokio::time::Instant;

use self::fleet::Fleet;

/// The prober's own settings.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Clusters")]
pub struct ProberSettings {
    // An observation goes stale after two minutes, so a longer one leaves no heartbeat to spare.
    /// How often each cluster is probed, from 100ms to 1m
    #[arg(long, env = "BERTH_PROBE_INTERVAL", default_value = "10s", value_parser = interval_up_to(Duration::from_mins(1)), value_name = "DURATION")]
    probe_interval: Duration,
}

/// What all of a prober's watchers use.
struct Shared {
    store: Store,
    observations: Stream<Report>,
    dialer: Dialer,
    interval: Duration,
    /// When the assignments that were last read may have passed to another prober.
    lease_end: watch::Sender<Instant>,
    /// One count for all clusters, so that it goes on rising when a watcher is replaced.
    sequence: AtomicU64,
    probe_duration: Histogram<f64>,
}

impl Shared {
    fn new(
        store: Store,
        observations: Stream<Report>,
        dialer: Dialer,
        interval: Duration,
    ) -> Arc<Self> {
        let probe_duration = berth_telemetry::duration_histogram(
            "berth.probe.duration",
            "How long probes take, by outcome",
            &[0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0],
        );
        let (lease_end, sequence) = (watch::Sender::new(Instant::now()), AtomicU64::new(0));
        Arc::new(Self {
            store,
            observations,
            dialer,
            interval,
            lease_end,
            sequence,
            probe_duration,
        })
    }

    fn record_probe(&self, latency: Duration, outcome: &'static str) {
        self.probe_duration.record(latency.as_secs_f64(), &[KeyValue::new("outcome", outcome)]);
    }
}

/// Starts the prober's tasks on `process`.
pub async fn start(process: &mut Process, settings: &ProberSettings) -> Result<()> {
    let (store, reports) = (process.store.clone(), process.bus.observations.clone());
    let shared = Shared::new(store, reports, process.dialer.clone(), settings.probe_interval);
    let requests =
        process.subscribe("reader of probe requests", process.bus.probes.clone(), 256).await;
    let fleet = Fleet::new(shared, process.new_holder(String::new())?, process.readiness("prober"));
    let watching = fleet.run(requests, process.shutdown.clone());
    process.spawn("prober", watching);
    Ok(())
}
