//! Gives each request that is made within a trace a client span, and tells the server of it.

use std::task::{self, Poll};

use futures::FutureExt;
use futures::future::{BoxFuture, Either};
use http::{Request, Response, Uri};
use opentelemetry::global::{self, BoxedSpan};
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use tower::Service;

/// Other requests, such as a fleet's steady probes, pass untouched.
pub(super) struct Traced<S>(pub(super) S);

/// It ends when the reply begins, or when the caller gives up.
struct ClientSpan {
    span: BoxedSpan,
    failure: Option<String>,
}

impl<S, In, Out> Service<Request<In>> for Traced<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        if !Context::map_current(|context| context.has_active_span()) {
            return Either::Left(self.0.call(request));
        }
        let span = ClientSpan::begin(&mut request);
        Either::Right(Box::pin(self.0.call(request).map(move |reply| {
            span.end(reply.as_ref().ok().map(|reply| reply.status().as_u16()));
            reply
        })))
    }
}

impl ClientSpan {
    fn begin<B>(request: &mut Request<B>) -> Self {
        let (tracer, method) = (global::tracer("berth"), request.method().to_string());
        let span = tracer
            .span_builder(method.clone())
            .with_kind(SpanKind::Client)
            .with_attributes(attributes(method, request.uri()))
            .start(&tracer);
        let own = span.span_context();
        let header = format!("00-{}-{}-{:02x}", own.trace_id(), own.span_id(), own.trace_flags());
        if let Ok(header) = header.try_into() {
            request.headers_mut().insert("traceparent", header);
        }
        Self { span, failure: Some("abandoned".into()) }
    }

    /// An error's text is left out, since a credential plugin's may quote its output.
    fn end(mut self, status: Option<u16>) {
        let code = status.map(|code| KeyValue::new("http.response.status_code", i64::from(code)));
        self.span.set_attributes(code);
        self.failure = match status {
            None => Some("unreachable".into()),
            // Berth asks for what may not exist all the time, so that answer is no failure.
            Some(..400 | 404) => None,
            Some(code) => Some(code.to_string()),
        };
    }
}

impl Drop for ClientSpan {
    fn drop(&mut self) {
        if let Some(failure) = self.failure.take() {
            self.span.set_attribute(KeyValue::new("error.type", failure));
            self.span.set_status(Status::error(""));
        }
    }
}

/// The URL goes without its query, where selectors hold users' text.
fn attributes(method: String, url: &Uri) -> [KeyValue; 4] {
    let (scheme, host) = (url.scheme_str().unwrap_or("https"), url.host().unwrap_or_default());
    let port = url.port_u16().unwrap_or(if scheme == "http" { 80 } else { 443 });
    [
        KeyValue::new("http.request.method", method),
        KeyValue::new("server.address", host.to_owned()),
        KeyValue::new("server.port", i64::from(port)),
        KeyValue::new("url.full", format!("{scheme}://{host}:{port}{}", url.path())),
    ]
}
