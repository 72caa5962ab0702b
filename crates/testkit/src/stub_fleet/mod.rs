//! A light stand-in for the API servers of a whole fleet, behind one loopback port.
//!
//! Cluster `n` is at `/clusters/n`. Its nodes and pods are written as they are asked for, so a
//! million pods take no memory. Those never change, but others can be added and deleted.

mod changes;
mod objects;

use std::convert::Infallible;
use std::fmt::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::StreamExt;
use http::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;
use tonic::codegen::Service;

use self::changes::Changes;
pub use self::changes::StubPod;
use self::objects::{FIRST_VERSION, Kind, VERSION};
use crate::Authority;

/// How large a fleet is. A node has 64 cores, 256Gi and 250 pod slots.
#[derive(Clone, Copy, Debug)]
pub struct FleetSize {
    pub clusters: usize,
    /// In each cluster.
    pub nodes: usize,
    /// In each cluster.
    pub pods: usize,
}

/// The server. It has a thread of its own, so that a busy caller does not starve its watches.
pub struct StubFleet {
    address: SocketAddr,
    /// As a kubeconfig has it, where the server speaks TLS.
    authority: Option<String>,
    changes: Arc<Changes>,
    running: Option<(oneshot::Sender<()>, JoinHandle<std::io::Result<()>>)>,
}

impl StubFleet {
    /// Starts to serve, over plain HTTP and to anyone.
    pub fn start(size: FleetSize) -> Result<Self> {
        Self::serve(size, None)
    }

    /// The same over TLS, with a certificate from an authority of its own.
    pub fn start_with_tls(size: FleetSize) -> Result<Self> {
        let authority = Authority::new("stub-fleet")?;
        let acceptor = authority.issue("server", "IP:127.0.0.1")?.acceptor()?;
        let mut fleet = Self::serve(size, Some(acceptor))?;
        fleet.authority = Some(STANDARD.encode(std::fs::read(authority.certificate())?));
        Ok(fleet)
    }

    fn serve(size: FleetSize, tls: Option<TlsAcceptor>) -> Result<Self> {
        ensure!(size.nodes > 0, "a cluster needs a node");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (changes, routes) =
            (Arc::default(), Router::new().route("/clusters/{cluster}/{*path}", get(answer)));
        let router = routes.with_state((size, Arc::clone(&changes)));
        let (stop, stopped) = oneshot::channel();
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let served = async {
                match tls {
                    Some(acceptor) => serve_tls(listener, acceptor, router).await,
                    None => {
                        axum::serve(
                            listener.tap_io(|stream| drop(stream.set_nodelay(true))),
                            router,
                        )
                        .await
                    }
                }
            };
            tokio::select! {
                ended = served => ended,
                _ = stopped => Ok(()),
            }
        };
        let thread = std::thread::Builder::new().name("stub-fleet".into());
        let running = Some((stop, thread.spawn(move || runtime.block_on(serve))?));
        Ok(Self { address, authority: None, changes, running })
    }

    pub fn add_pods(&self, cluster: usize, pods: &[StubPod]) {
        self.changes.record(cluster, "ADDED", pods);
    }

    pub fn delete_pods(&self, cluster: usize, pods: &[StubPod]) {
        self.changes.record(cluster, "DELETED", pods);
    }

    /// For one of the clusters, counted from 0.
    pub fn kubeconfig(&self, cluster: usize) -> Value {
        let place = format!("{}/clusters/{cluster}", self.address);
        let server = match &self.authority {
            Some(it) => {
                json!({"server": format!("https://{place}"), "certificate-authority-data": it})
            }
            None => json!({"server": format!("http://{place}")}),
        };
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "stub",
            "contexts": [{"name": "stub", "context": {"cluster": "stub", "user": "stub"}}],
            "clusters": [{"name": "stub", "cluster": server}],
            "users": [{"name": "stub", "user": {"token": "stub-token"}}],
        })
    }
}

impl Drop for StubFleet {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

async fn serve_tls(
    listener: tokio::net::TcpListener,
    acceptor: TlsAcceptor,
    router: Router,
) -> std::io::Result<()> {
    loop {
        let ((stream, _), acceptor, router) =
            (listener.accept().await?, acceptor.clone(), router.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let (stream, service) =
                (acceptor.accept(stream).await?, service_fn(|it| router.clone().call(it)));
            anyhow::Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
        });
    }
}

async fn answer(
    State((size, changes)): State<(FleetSize, Arc<Changes>)>,
    Path((cluster, path)): Path<(usize, String)>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let query = Query(query.as_deref().unwrap_or_default());
    let kind = match path.as_str() {
        _ if cluster >= size.clusters => return not_found(),
        "api/v1/nodes" => Kind::Node,
        "api/v1/pods" => Kind::Pod,
        "api/v1/namespaces" => Kind::Namespace,
        path if path.rsplit('/').next().is_some_and(|it| objects::UNUSED.contains(&it)) => {
            Kind::Unused
        }
        "api" | "apis" if headers.contains_key(IF_NONE_MATCH) => {
            return StatusCode::NOT_MODIFIED.into_response();
        }
        "api" | "apis" => {
            return ([(ETAG, "\"1\"")], json(objects::discovery(path == "api"))).into_response();
        }
        "api/v1/namespaces/kube-system" => return json(objects::system_namespace(cluster)),
        "version" => return json(json!({"gitVersion": VERSION}).to_string()),
        "livez" | "readyz" | "healthz" => return "ok".into_response(),
        _ => return not_found(),
    };
    let timeout = Duration::from_secs(query.number("timeoutSeconds").unwrap_or(1800) as u64);
    match (query.get("watch"), kind) {
        (Some("true" | "1"), Kind::Pod) => {
            let events = changes.since(cluster, query.number("resourceVersion").unwrap_or(0));
            json(Body::from_stream(events.take_until(tokio::time::sleep(timeout))))
        }
        (Some("true" | "1"), _) => quiet_watch(kind, timeout),
        _ => json(page(kind, size, cluster, query)),
    }
}

#[derive(Clone, Copy)]
struct Query<'a>(&'a str);

impl<'a> Query<'a> {
    fn get(self, name: &str) -> Option<&'a str> {
        self.0.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    fn number(self, name: &str) -> Option<usize> {
        self.get(name)?.parse().ok().filter(|number| *number > 0)
    }
}

fn json(body: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, "application/json")], body.into()).into_response()
}

fn not_found() -> Response {
    let status = json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
    (StatusCode::NOT_FOUND, json(status.to_string())).into_response()
}

/// The `continue` token is the number of the next object.
fn page(kind: Kind, size: FleetSize, cluster: usize, query: Query<'_>) -> String {
    let count = match kind {
        Kind::Node => size.nodes,
        Kind::Pod => size.pods,
        Kind::Namespace => objects::namespaces(size.pods),
        Kind::Unused => 0,
    };
    let first = query.number("continue").unwrap_or(0);
    let end = count.min(first.saturating_add(query.number("limit").unwrap_or(count)));
    let next = if end < count { end.to_string() } else { String::new() };
    let metadata = json!({"resourceVersion": FIRST_VERSION.to_string(), "continue": next});
    let mut body =
        format!(r#"{{"kind":"{kind:?}List","apiVersion":"v1","metadata":{metadata},"items":["#);
    for number in first..end {
        let comma = if number == first { "" } else { "," };
        write!(body, "{comma}{}", objects::Item { kind, cluster, number, nodes: size.nodes }).ok();
    }
    body + "]}"
}

/// Like a real server's quiet watch: nothing until its timeout, and then a bookmark.
fn quiet_watch(kind: Kind, timeout: Duration) -> Response {
    let metadata = json!({"resourceVersion": FIRST_VERSION.to_string()});
    let object = json!({"kind": format!("{kind:?}"), "apiVersion": "v1", "metadata": metadata});
    json(Body::from_stream(futures::stream::once(async move {
        tokio::time::sleep(timeout).await;
        Ok::<_, Infallible>(format!("{}\n", json!({"type": "BOOKMARK", "object": object})))
    })))
}
