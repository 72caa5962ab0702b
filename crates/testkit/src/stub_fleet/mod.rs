//! A light stand-in for the API servers of a whole fleet, behind one loopback port.
//!
//! Cluster `n` is at `/clusters/n`. Its nodes and pods are written as they are asked for, so a
//! million pods take no memory. They never change.

mod objects;

use std::convert::Infallible;
use std::fmt::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use http::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::objects::{Kind, RESOURCE_VERSION, VERSION};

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
    running: Option<(oneshot::Sender<()>, JoinHandle<std::io::Result<()>>)>,
}

impl StubFleet {
    /// Starts to serve, over plain HTTP and to anyone.
    pub fn start(size: FleetSize) -> Result<Self> {
        ensure!(size.nodes > 0, "a cluster needs a node");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let router =
            Router::new().route("/clusters/{cluster}/{*path}", get(answer)).with_state(size);
        let (stop, stopped) = oneshot::channel();
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            tokio::select! {
                ended = axum::serve(listener, router) => ended,
                _ = stopped => Ok(()),
            }
        };
        let thread = std::thread::Builder::new().name("stub-fleet".into());
        Ok(Self { address, running: Some((stop, thread.spawn(move || runtime.block_on(serve))?)) })
    }

    /// For one of the clusters, counted from 0.
    pub fn kubeconfig(&self, cluster: usize) -> Value {
        let server = format!("http://{}/clusters/{cluster}", self.address);
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "stub",
            "contexts": [{"name": "stub", "context": {"cluster": "stub", "user": "stub"}}],
            "clusters": [{"name": "stub", "cluster": {"server": server}}],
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

async fn answer(
    State(size): State<FleetSize>,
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
    if matches!(query.get("watch"), Some("true" | "1")) {
        watch(kind, query.number("timeoutSeconds").unwrap_or(1800))
    } else {
        json(page(kind, size, cluster, query))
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
    let metadata = json!({"resourceVersion": RESOURCE_VERSION, "continue": next});
    let mut body =
        format!(r#"{{"kind":"{kind:?}List","apiVersion":"v1","metadata":{metadata},"items":["#);
    for number in first..end {
        let comma = if number == first { "" } else { "," };
        write!(body, "{comma}{}", objects::Item { kind, cluster, number, nodes: size.nodes }).ok();
    }
    body + "]}"
}

/// Like a real server's quiet watch: nothing until its timeout, and then a bookmark.
fn watch(kind: Kind, seconds: usize) -> Response {
    let metadata = json!({"resourceVersion": RESOURCE_VERSION});
    let object = json!({"kind": format!("{kind:?}"), "apiVersion": "v1", "metadata": metadata});
    json(Body::from_stream(futures::stream::once(async move {
        tokio::time::sleep(Duration::from_secs(seconds as u64)).await;
        Ok::<_, Infallible>(format!("{}\n", json!({"type": "BOOKMARK", "object": object})))
    })))
}
