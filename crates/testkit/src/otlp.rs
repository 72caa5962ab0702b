//! Stands in for an OpenTelemetry collector, over gRPC and HTTP on one port, and keeps what it gets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::body::Bytes;
use axum::routing::{MethodRouter, post};
use http::{HeaderMap, StatusCode, Uri, header};
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::{
    LogsService, LogsServiceServer,
};
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::status;
use prost::Message;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};
use tonic::{Request, Response};

use crate::Port;

/// Attributes, with each value as text.
pub type Attributes = BTreeMap<String, String>;

type Add<M> = fn(&mut Received, M);

/// A span that has ended. Its ids are in hex.
#[derive(Clone, Debug)]
pub struct Span {
    /// The `service.name` of its process.
    pub service: String,
    pub name: String,
    /// Such as `SPAN_KIND_SERVER`.
    pub kind: &'static str,
    pub trace: String,
    pub id: String,
    /// Empty for a root.
    pub parent: String,
    pub attributes: Attributes,
    /// Whether its status is an error.
    pub has_failed: bool,
}

#[derive(Clone, Debug)]
pub struct Log {
    /// The `service.name` of its process.
    pub service: String,
    pub body: String,
    /// In hex, and empty outside a trace.
    pub trace: String,
    pub attributes: Attributes,
}

#[derive(Default)]
pub struct Received {
    /// In the order of arrival.
    pub spans: Vec<Span>,
    /// In the order of arrival.
    pub logs: Vec<Log>,
    /// The names of each service's metrics.
    pub metrics: BTreeMap<String, BTreeSet<String>>,
    /// The attributes of each process.
    pub resources: BTreeSet<Attributes>,
    /// The `authorization` header that came to each HTTP path and gRPC service.
    pub ways: BTreeMap<String, String>,
    /// Every message as it was sent, in which any text can be looked for.
    pub bytes: Vec<u8>,
}

pub struct Receiver {
    inbox: Inbox,
    port: Port,
    _server: JoinSet<Result<(), tonic::transport::Error>>,
}

impl Receiver {
    /// Starts one, in the clear unless it is given `tls`.
    pub async fn start(tls: Option<ServerTlsConfig>) -> Result<Self> {
        let (port, inbox) = (Port::free()?, Inbox::default());
        let router = axum::Router::new()
            .route("/v1/traces", inbox.over_http(Received::add_spans))
            .route("/v1/metrics", inbox.over_http(Received::add_metrics))
            .route("/v1/logs", inbox.over_http(Received::add_logs));
        let routes = Routes::from(router)
            .add_service(TraceServiceServer::new(inbox.clone()))
            .add_service(MetricsServiceServer::new(inbox.clone()))
            .add_service(LogsServiceServer::new(inbox.clone()));
        let mut builder = Server::builder().accept_http1(true);
        if let Some(tls) = tls {
            builder = builder.tls_config(tls)?;
        }
        let incoming = TcpIncoming::from(TcpListener::bind(port.to_string()).await?);
        let mut server = JoinSet::new();
        server.spawn(builder.add_routes(routes).serve_with_incoming(incoming));
        Ok(Self { inbox, port, _server: server })
    }

    pub fn port(&self) -> &Port {
        &self.port
    }

    /// Nothing more is taken in while this is held.
    pub fn received(&self) -> MutexGuard<'_, Received> {
        self.inbox.open()
    }
}

#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Received>>);

impl Inbox {
    fn open(&self) -> MutexGuard<'_, Received> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take<M: Message>(&self, way: &str, headers: &HeaderMap, message: M, add: Add<M>) {
        let mut received = self.open();
        let authorization = headers.get(header::AUTHORIZATION).map(|value| value.as_bytes());
        let authorization = String::from_utf8_lossy(authorization.unwrap_or_default());
        received.ways.insert(way.into(), authorization.into());
        received.bytes.extend(message.encode_to_vec());
        add(&mut received, message);
    }

    fn over_http<M: Message + Default + 'static>(&self, add: Add<M>) -> MethodRouter {
        let inbox = self.clone();
        post(move |url: Uri, headers: HeaderMap, body: Bytes| async move {
            let Ok(message) = M::decode(body) else { return StatusCode::BAD_REQUEST };
            inbox.take(url.path(), &headers, message, add);
            StatusCode::OK
        })
    }
}

macro_rules! over_grpc {
    ($service:ident, $request:ty, $response:ty, $add:expr) => {
        #[tonic::async_trait]
        impl $service for Inbox {
            async fn export(
                &self,
                request: Request<$request>,
            ) -> tonic::Result<Response<$response>> {
                let (metadata, _, message) = request.into_parts();
                self.take(stringify!($service), metadata.as_ref(), message, $add);
                Ok(Response::new(Default::default()))
            }
        }
    };
}

over_grpc!(
    TraceService,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
    Received::add_spans
);
over_grpc!(
    MetricsService,
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
    Received::add_metrics
);
over_grpc!(LogsService, ExportLogsServiceRequest, ExportLogsServiceResponse, Received::add_logs);

fn text(value: Option<AnyValue>) -> String {
    match value.and_then(|value| value.value) {
        Some(any_value::Value::StringValue(text)) => text,
        Some(any_value::Value::IntValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    }
}

fn attributes(pairs: Vec<KeyValue>) -> Attributes {
    pairs.into_iter().map(|pair| (pair.key, text(pair.value))).collect()
}

impl Received {
    /// Returns its service's name.
    fn add_resource(&mut self, resource: Option<Resource>) -> String {
        let resource = attributes(resource.unwrap_or_default().attributes);
        let service = resource.get("service.name").cloned().unwrap_or_default();
        self.resources.insert(resource);
        service
    }

    fn add_spans(&mut self, request: ExportTraceServiceRequest) {
        for batch in request.resource_spans {
            let service = self.add_resource(batch.resource);
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.spans.extend(spans.map(|span| Span {
                service: service.clone(),
                kind: span.kind().as_str_name(),
                name: span.name,
                trace: hex::encode(span.trace_id),
                id: hex::encode(span.span_id),
                parent: hex::encode(span.parent_span_id),
                attributes: attributes(span.attributes),
                has_failed: span.status.is_some_and(|it| it.code() == status::StatusCode::Error),
            }));
        }
    }

    fn add_metrics(&mut self, request: ExportMetricsServiceRequest) {
        for batch in request.resource_metrics {
            let service = self.add_resource(batch.resource);
            let metrics = batch.scope_metrics.into_iter().flat_map(|scope| scope.metrics);
            self.metrics.entry(service).or_default().extend(metrics.map(|metric| metric.name));
        }
    }

    fn add_logs(&mut self, request: ExportLogsServiceRequest) {
        for batch in request.resource_logs {
            let service = self.add_resource(batch.resource);
            let logs = batch.scope_logs.into_iter().flat_map(|scope| scope.log_records);
            self.logs.extend(logs.map(|log| Log {
                service: service.clone(),
                body: text(log.body),
                trace: hex::encode(log.trace_id),
                attributes: attributes(log.attributes),
            }));
        }
    }
}
