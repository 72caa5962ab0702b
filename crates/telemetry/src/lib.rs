//! Sets up a process's logs, traces and metrics, and their export over OTLP.
//!
//! Exports go through bounded queues and threads of their own, so nothing waits for a collector.

mod destination;
mod filter;
mod lines;
mod records;
mod trace;
mod transport;

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use opentelemetry::logs::LoggerProvider;
use opentelemetry::metrics::Histogram;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{KeyValue, global};
use opentelemetry_otlp::{
    LogExporter, MetricExporter, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::{Instrument, SdkMeterProvider, Stream};
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::{Registry, TextEncoder};
use tokio::task::JoinSet;
use tracing::{Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use self::destination::{Protocol, Signal, Variables};
pub use self::filter::AUDIT;
use self::filter::Filter;
use self::records::Records;
use self::trace::IS_TRACING;
pub use self::trace::{
    TRACEPARENT, UNTRACED, continue_trace, end_span, is_tracing, name_span, trace_context,
};

/// The most that a dead collector can add to a shutdown.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

/// How events are written to standard error.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Human,
    Json,
}

/// The exporter of one signal, if it is on. The SDK's three builders share no trait that builds.
macro_rules! exporter {
    ($variables:ident, $signal:ident, $exporter:ident) => {{
        let build = |to: destination::Destination| -> Result<$exporter> {
            let builder = $exporter::builder();
            Ok(match to.protocol {
                Protocol::Grpc => builder
                    .with_tonic()
                    .with_channel(transport::grpc(&to)?)
                    .with_timeout(to.timeout)
                    .build()?,
                Protocol::Http => builder
                    .with_http()
                    .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
                    .with_http_client(transport::Http::new(&to)?)
                    .with_endpoint(to.url.to_string())
                    .with_timeout(to.timeout)
                    .build()?,
            })
        };
        let built = $variables.destination(Signal::$signal)?.map(build).transpose();
        built.context("cannot export over OTLP")?
    }};
}

/// What `/metrics` serves.
#[derive(Clone)]
pub struct Scrape {
    registry: Registry,
    is_exported_too: bool,
}

impl Scrape {
    pub fn text(&self) -> Result<String> {
        if self.is_exported_too {
            // Discards the stale gauge series that the OTLP reader's last collection left for this one.
            self.registry.gather();
        }
        Ok(TextEncoder::new().encode_to_string(&self.registry.gather())?)
    }
}

pub struct Telemetry {
    pub scrape: Scrape,
    metrics: SdkMeterProvider,
    traces: Option<SdkTracerProvider>,
    logs: Option<SdkLoggerProvider>,
}

impl Telemetry {
    /// Sets the global subscriber and providers. It must be called within a tokio runtime.
    pub fn install(service: &'static str, level: Level, format: LogFormat) -> Result<Self> {
        let mut variables = Variables::new(|name: &str| std::env::var(name).ok());
        let resource = resource(service)?;
        let logs = exporter!(variables, Logs, LogExporter).map(|exporter| {
            let builder = SdkLoggerProvider::builder().with_resource(resource.clone());
            builder.with_batch_exporter(exporter).build()
        });
        let traces = exporter!(variables, Traces, SpanExporter).map(|exporter| {
            let builder = SdkTracerProvider::builder().with_resource(resource.clone());
            builder.with_batch_exporter(exporter).build()
        });
        let (writes_json, exporter) =
            (format == LogFormat::Json, logs.as_ref().map(|logs| logs.logger("berth")));
        let records =
            (writes_json || exporter.is_some()).then_some(Records { writes_json, exporter });
        tracing_subscriber::registry()
            .with((!writes_json).then(lines::layer))
            .with(traces.as_ref().map(spans))
            .with(records)
            .with(Filter::new(level))
            .try_init()?;
        if let Some(traces) = &traces {
            global::set_tracer_provider(traces.clone());
            IS_TRACING.store(true, Ordering::Relaxed);
        }

        let registry = Registry::new();
        let scraped =
            opentelemetry_prometheus::exporter().with_registry(registry.clone()).build()?;
        let mut metrics = SdkMeterProvider::builder()
            .with_resource(resource)
            .with_reader(scraped)
            .with_view(per_cluster);
        let exporter = exporter!(variables, Metrics, MetricExporter);
        let scrape = Scrape { registry, is_exported_too: exporter.is_some() };
        if let Some(exporter) = exporter {
            metrics = metrics.with_periodic_exporter(exporter);
        }
        let metrics = metrics.build();
        global::set_meter_provider(metrics.clone());
        for warning in variables.warnings {
            tracing::warn!("{warning}");
        }
        Ok(Self { scrape, metrics, traces, logs })
    }

    /// Sends what is still queued, if the collector takes it in time.
    pub async fn flush(self) {
        let Self { metrics, traces, logs, .. } = self;
        let mut flushes = JoinSet::new();
        flushes.spawn_blocking(move || _ = metrics.force_flush());
        flushes.spawn_blocking(move || _ = traces.map(|traces| traces.shutdown()));
        flushes.spawn_blocking(move || _ = logs.map(|logs| logs.shutdown()));
        tokio::time::timeout(FLUSH_LIMIT, flushes.join_all()).await.ok();
    }
}

/// Later attributes replace earlier ones. The SDK's reader of `OTEL_SERVICE_NAME` takes no default.
fn resource(service: &'static str) -> Result<Resource> {
    let named = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    Ok(Resource::builder_empty()
        .with_service_name(service)
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", format!("{:016x}", getrandom::u64()?)))
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(named.map(|name| KeyValue::new("service.name", name)))
        .build())
}

fn spans<S>(traces: &SdkTracerProvider) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let is_traced = filter_fn(|seen| *seen.level() <= Level::INFO && seen.target() != UNTRACED);
    tracing_opentelemetry::layer()
        .with_tracer(traces.tracer("berth"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        .with_filter(is_traced.with_max_level_hint(Level::INFO))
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
    global::meter("berth")
        .f64_histogram(name)
        .with_description(description)
        .with_unit("s")
        .with_boundaries(bounds.into())
        .build()
}
