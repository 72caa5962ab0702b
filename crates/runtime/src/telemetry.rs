//! Logs on standard error, and OpenTelemetry metrics for Prometheus to scrape.

use std::io::IsTerminal;

use anyhow::Result;
use opentelemetry::metrics::Histogram;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::{Instrument, SdkMeterProvider, Stream};
use prometheus::Registry;
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// The target for events that are logged whatever the log level.
pub const AUDIT: &str = "audit";

/// Sets up the process's logs and its global meter provider, and returns what `/metrics` serves.
pub(crate) fn install(service: &'static str, level: Level) -> Result<Registry> {
    // At finer levels dependencies log headers, bodies and statements; kube does so at any level.
    let targets = Targets::new()
        .with_default(level.min(Level::WARN))
        .with_target("kube", LevelFilter::OFF)
        .with_target("berth", level)
        .with_target(AUDIT, Level::TRACE);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    tracing_subscriber::registry().with(lines).with(targets).try_init()?;

    let registry = Registry::new();
    let exporter = opentelemetry_prometheus::exporter().with_registry(registry.clone()).build()?;
    let resource = Resource::builder().with_service_name(service).build();
    let provider = SdkMeterProvider::builder()
        .with_resource(resource)
        .with_reader(exporter)
        .with_view(per_cluster)
        .build();
    opentelemetry::global::set_meter_provider(provider);
    Ok(registry)
}

/// The SDK would merge a metric's series past the 2,000th, and these have several for each cluster.
fn per_cluster(instrument: &Instrument) -> Option<Stream> {
    let stream = || Stream::builder().with_cardinality_limit(50_000).build().ok();
    instrument.name().starts_with("berth.cluster.").then(stream).flatten()
}

/// A histogram of durations, with its buckets' upper `bounds` in seconds.
pub fn duration_histogram(
    name: &'static str,
    description: &'static str,
    bounds: &[f64],
) -> Histogram<f64> {
    opentelemetry::global::meter("berth")
        .f64_histogram(name)
        .with_description(description)
        .with_unit("s")
        .with_boundaries(bounds.into())
        .build()
}
