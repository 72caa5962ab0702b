//! Describes spans, and carries a trace from one process to the next as a W3C `traceparent`.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::Status;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing::field::Field;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub const TRACEPARENT: &str = "traceparent";

/// The target for a span that only labels events, and lasts too long to be part of a trace.
pub const UNTRACED: &str = "berth::untraced";

pub(crate) static IS_TRACING: AtomicBool = AtomicBool::new(false);

/// Whether spans are exported. What only a trace would show is not worth computing otherwise.
pub fn is_tracing() -> bool {
    IS_TRACING.load(Ordering::Relaxed)
}

/// The current span's `traceparent`, or empty if it is not traced.
pub fn trace_context() -> String {
    if !is_tracing() {
        return String::new();
    }
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(TRACEPARENT).unwrap_or_default()
}

/// Makes a span that has not been entered a child of the one that `context` came from.
pub fn continue_trace(span: &Span, context: &str) {
    let headers = HashMap::from([(TRACEPARENT.to_owned(), context.to_owned())]);
    span.set_parent(TraceContextPropagator::new().extract(&headers)).ok();
}

/// Gives a span that has not been entered its `kind`, such as `server`, and its name in traces. It
/// must have the empty fields `otel.kind` and `otel.name`.
pub fn name_span(span: &Span, kind: &str, name: impl Display) {
    if is_tracing() {
        span.record("otel.kind", kind).record("otel.name", name.to_string());
    }
}

pub(crate) fn is_for_traces(field: &Field) -> bool {
    field.name().starts_with("otel.")
}

/// Says how the current span's work ended. A `failure` is a short name for the kind of error.
pub fn end_span(attributes: &[KeyValue], failure: Option<&str>) {
    if !is_tracing() {
        return;
    }
    let span = Span::current();
    for KeyValue { key, value, .. } in attributes {
        span.set_attribute(key.clone(), value.clone());
    }
    if let Some(failure) = failure {
        span.set_attribute("error.type", failure.to_owned());
        span.set_status(Status::error(failure.to_owned()));
    }
}
