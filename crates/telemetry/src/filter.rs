//! Decides which spans and events exist at all, so that the same rules apply to every output.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;

/// The target for events that are logged whatever the log level.
pub const AUDIT: &str = "audit";

/// The SDK's own targets begin with this.
pub(super) const SDK: &str = "opentelemetry";

/// The SDK would complain of a dead collector at every batch.
const REPEAT_AFTER: Duration = Duration::from_mins(1);

pub(super) struct Filter {
    events: Targets,
    /// Spans say what a warning is about, and make up traces, so a quiet log keeps them.
    spans: Targets,
    last_logged: Mutex<HashMap<&'static str, Instant>>,
}

impl Filter {
    pub(super) fn new(level: Level) -> Self {
        // At finer levels dependencies log headers, bodies and statements; kube does so at any level.
        let events = Targets::new()
            .with_default(level.min(Level::WARN))
            .with_target("kube", LevelFilter::OFF)
            .with_target("berth", level)
            .with_target(AUDIT, Level::INFO);
        let spans = Targets::new().with_target("berth", level.max(Level::INFO));
        Self { events, spans, last_logged: Mutex::default() }
    }

    fn allows(&self, metadata: &Metadata<'_>) -> bool {
        let targets = if metadata.is_span() { &self.spans } else { &self.events };
        targets.would_enable(metadata.target(), metadata.level())
    }
}

/// Whether an event is the OpenTelemetry SDK's own.
pub(super) fn is_from_sdk(event: &Event<'_>) -> bool {
    event.metadata().target().starts_with(SDK)
}

impl<S: Subscriber> Layer<S> for Filter {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.allows(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.allows(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Layer::<S>::max_level_hint(&self.spans)
    }

    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        if !is_from_sdk(event) {
            return true;
        }
        let (name, now) = (event.metadata().name(), Instant::now());
        let mut last_logged = self.last_logged.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = last_logged.get(name).is_none_or(|last| now - *last >= REPEAT_AFTER);
        if is_due {
            last_logged.insert(name, now);
        }
        is_due
    }
}
