//! Carries a trace from one process to the next, as a W3C `traceparent`.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The header's name.
pub const TRACEPARENT: &str = "traceparent";

/// That of the current span. It is empty where nothing is traced.
pub fn trace_context() -> String {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(TRACEPARENT).unwrap_or_default()
}

/// Makes a span that has not been entered a child of the one that `context` came from.
pub fn continue_trace(span: &Span, context: &str) {
    let headers = HashMap::from([(TRACEPARENT.to_owned(), context.to_owned())]);
    span.set_parent(TraceContextPropagator::new().extract(&headers)).ok();
}
