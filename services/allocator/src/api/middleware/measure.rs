//! An RPC's span and its duration, under the names of OpenTelemetry's semantic conventions.

use std::fmt::Display;
use std::time::Instant;

use berth_telemetry::{TRACEPARENT, continue_trace, is_tracing, name_span, trace_context};
use opentelemetry::metrics::Histogram;
use opentelemetry::trace::TraceContextExt;
use opentelemetry::{Context, KeyValue};
use tonic::Code;
use tonic::body::Body;
use tracing::Span;
use tracing::field::Empty;

/// Stands for a path that a caller made up, which must not become a label or a span's name.
const OTHER: &str = "_OTHER";

pub(crate) struct Meter(Histogram<f64>);

/// One call, which is counted when this is dropped.
pub(crate) struct Measure {
    duration: Histogram<f64>,
    start: Instant,
    method: String,
    code: Code,
}

impl Meter {
    pub(crate) fn new() -> Self {
        Self(berth_telemetry::duration_histogram(
            "rpc.server.call.duration",
            "How long RPCs take, by method and status",
            &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 15.0],
        ))
    }

    /// The call must run, and the measure be dropped, in the span that this returns.
    pub(crate) fn begin(
        &self,
        request: &mut http::Request<Body>,
        caller: &impl Display,
    ) -> (Span, Measure) {
        let method = request.uri().path().trim_start_matches('/').to_owned();
        let span = if method.starts_with("berth.") {
            tracing::info_span!("rpc", %method, %caller, otel.kind = Empty, otel.name = Empty)
        } else {
            // Health checks and reflection would bury the traces that matter.
            tracing::debug_span!("rpc", %method, %caller)
        };
        if is_tracing() {
            join_trace(&span, request.headers_mut());
        }
        // A call that is never answered is one whose caller left.
        let code = Code::Cancelled;
        (span, Measure { duration: self.0.clone(), start: Instant::now(), method, code })
    }
}

/// Puts the span into the caller's trace, and in the caller's place for a leader that is passed the call.
fn join_trace(span: &Span, headers: &mut http::HeaderMap) {
    // The name is put right once the method is known to exist.
    name_span(span, "server", OTHER);
    if let Some(context) = headers.get(TRACEPARENT).and_then(|value| value.to_str().ok()) {
        continue_trace(span, context);
    }
    let own = Some(span.in_scope(trace_context)).filter(|own| !own.is_empty());
    if let Some(Ok(own)) = own.map(TryInto::try_into) {
        headers.insert(TRACEPARENT, own);
    }
}

impl Measure {
    pub(crate) fn answered(&mut self, code: Code) {
        tracing::debug!(?code, elapsed = ?self.start.elapsed(), "answered");
        self.code = code;
    }
}

impl Drop for Measure {
    fn drop(&mut self) {
        let (method, code) = (std::mem::take(&mut self.method), self.code);
        let is_own = method.starts_with("berth.");
        // A service outside the API, such as the workers', shows that it has a method by answering.
        let is_answered = !matches!(
            code,
            Code::Unimplemented
                | Code::Cancelled
                | Code::DeadlineExceeded
                | Code::Unauthenticated
                | Code::PermissionDenied
                | Code::Unavailable
        );
        let may_be_other = !is_own || method.starts_with("berth.internal.");
        let is_real = berth_proto::is_method(&method) || (may_be_other && is_answered);
        let method = if is_real { method } else { OTHER.into() };
        if is_own && is_tracing() {
            Context::map_current(|context| context.span().update_name(method.clone()));
        }
        let labels = [
            KeyValue::new("rpc.system.name", "grpc"),
            KeyValue::new("rpc.method", method),
            KeyValue::new("rpc.response.status_code", name_of(code)),
        ];
        self.duration.record(self.start.elapsed().as_secs_f64(), &labels);
        if is_own {
            berth_telemetry::end_span(&labels, is_server_fault(code).then(|| name_of(code)));
        }
    }
}

/// A refusal is an answer; only these mark a server's span as failed.
fn is_server_fault(code: Code) -> bool {
    use Code::{DataLoss, DeadlineExceeded, Internal, Unavailable, Unimplemented, Unknown};
    matches!(code, Unknown | DeadlineExceeded | Unimplemented | Internal | Unavailable | DataLoss)
}

pub(crate) fn name_of(code: Code) -> &'static str {
    const NAMES: [&str; 17] = [
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    ];
    NAMES.get(code as usize).copied().unwrap_or("UNKNOWN")
}
