//! A stub in front of an API server, for the answers that a cluster with no kubelets cannot give.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::{Body, BodyDataStream, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::{StatusCode, header};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{ControlPlane, Port, User};

/// As an API server ends a watch that has fallen behind its history.
const EXPIRED: &str = concat!(
    r#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","metadata":{},"#,
    r#""status":"Failure","message":"too old resource version","reason":"Expired","code":410}}"#,
    "\n",
);

#[derive(Clone)]
enum Stub {
    Answer(u16, String),
    Hang,
    /// A 429, until then.
    Throttle(Instant),
}

#[derive(Default)]
struct Path {
    stub: Option<Stub>,
    requests: usize,
    lists: usize,
    throttled: usize,
    compressed: usize,
    trace_parents: Vec<String>,
}

#[derive(Clone)]
struct Shared {
    upstream: kube::Client,
    paths: Arc<Mutex<HashMap<String, Path>>>,
    are_watches_behind: watch::Sender<bool>,
    watch_endings: watch::Sender<()>,
}

impl Shared {
    fn paths(&self) -> MutexGuard<'_, HashMap<String, Path>> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Serves plain HTTP, and passes on whatever it has no stub for, watches too. A path is matched
/// without its query.
pub struct Front {
    shared: Shared,
    kubeconfig: Value,
    _port: Port,
    _server: JoinSet<std::io::Result<()>>,
}

impl Front {
    /// Starts one that signs in to `plane` as `user`.
    pub async fn start(plane: &ControlPlane, user: User) -> Result<Self> {
        let (port, mut kubeconfig) = (Port::free()?, plane.kubeconfig(user)?);
        let shared = Shared {
            upstream: crate::control_plane::client(kubeconfig.clone())?,
            paths: Arc::default(),
            are_watches_behind: watch::Sender::new(false),
            watch_endings: watch::Sender::new(()),
        };
        kubeconfig["clusters"][0]["cluster"]["server"] = format!("http://{port}").into();
        let listener = TcpListener::bind(port.to_string()).await?;
        let router = axum::Router::new().fallback(serve).with_state(shared.clone());
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, router).into_future());
        Ok(Self { shared, kubeconfig, _port: port, _server: server })
    }

    /// The control plane's kubeconfig, with this as its server.
    pub fn kubeconfig(&self) -> Value {
        self.kubeconfig.clone()
    }

    /// Gives this answer at `path` from now on.
    pub fn answer(&self, path: &str, status: u16, body: impl ToString) {
        self.set(path, Some(Stub::Answer(status, body.to_string())));
    }

    /// Never answers at `path`.
    pub fn hang(&self, path: &str) {
        self.set(path, Some(Stub::Hang));
    }

    /// Answers 429 at `path` for so long, with a `Retry-After` that says so.
    pub fn throttle(&self, path: &str, time: Duration) {
        self.set(path, Some(Stub::Throttle(Instant::now() + time)));
    }

    /// Ends every open watch, as a server does when its time is up.
    pub fn end_watches(&self) {
        self.shared.watch_endings.send_replace(());
    }

    /// Passes `path` on again.
    pub fn pass(&self, path: &str) {
        self.set(path, None);
    }

    /// Keeps from every watch what happens `meanwhile`, and then ends it as expired.
    pub async fn expire_watches<T>(&self, meanwhile: impl Future<Output = T>) -> T {
        self.shared.are_watches_behind.send_replace(true);
        let result = meanwhile.await;
        self.shared.are_watches_behind.send_replace(false);
        result
    }

    /// How often `path` has been asked for.
    pub fn requests(&self, path: &str) -> usize {
        self.shared.paths().get(path).map_or(0, |path| path.requests)
    }

    /// How often it has been asked for other than in a watch.
    pub fn lists(&self, path: &str) -> usize {
        self.shared.paths().get(path).map_or(0, |path| path.lists)
    }

    /// How often it has been answered 429.
    pub fn throttled(&self, path: &str) -> usize {
        self.shared.paths().get(path).map_or(0, |path| path.throttled)
    }

    /// How often the API server's answer was in gzip.
    pub fn compressed(&self, path: &str) -> usize {
        self.shared.paths().get(path).map_or(0, |path| path.compressed)
    }

    /// The `traceparent` of each request so far that had one.
    pub fn trace_parents(&self) -> Vec<String> {
        self.shared.paths().values().flat_map(|path| path.trace_parents.clone()).collect()
    }

    fn set(&self, path: &str, stub: Option<Stub>) {
        self.shared.paths().entry(path.into()).or_default().stub = stub;
    }
}

async fn serve(State(shared): State<Shared>, request: Request) -> Response {
    let stub = {
        let mut paths = shared.paths();
        let path = paths.entry(request.uri().path().into()).or_default();
        path.requests += 1;
        path.lists += usize::from(!is_watch(request.uri()));
        let parent = request.headers().get("traceparent").and_then(|value| value.to_str().ok());
        path.trace_parents.extend(parent.map(Into::into));
        path.stub.take_if(|stub| matches!(stub, Stub::Throttle(end) if *end <= Instant::now()));
        path.throttled += usize::from(matches!(path.stub, Some(Stub::Throttle(_))));
        path.stub.clone()
    };
    match stub {
        Some(Stub::Hang) => std::future::pending().await,
        Some(Stub::Throttle(end)) => {
            let wait = [(header::RETRY_AFTER, (end - Instant::now()).as_secs() + 1)];
            (StatusCode::TOO_MANY_REQUESTS, wait, "Too many requests").into_response()
        }
        Some(Stub::Answer(status, body)) => {
            (StatusCode::from_u16(status).unwrap_or(StatusCode::IM_A_TEAPOT), body).into_response()
        }
        None => (pass_on(&shared, request).await)
            .unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string()).into_response()),
    }
}

fn is_watch(uri: &http::Uri) -> bool {
    uri.query().is_some_and(|query| query.contains("watch=true"))
}

async fn pass_on(shared: &Shared, request: Request) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    parts.headers.remove(header::HOST);
    parts.headers.remove(header::AUTHORIZATION);
    let body = to_bytes(body, usize::MAX).await?.into();
    let (is_watch, path) = (is_watch(&parts.uri), parts.uri.path().to_owned());
    let response = shared.upstream.send(http::Request::from_parts(parts, body)).await?;
    let is_compressed =
        response.headers().get(header::CONTENT_ENCODING).is_some_and(|it| it == "gzip");
    shared.paths().entry(path).or_default().compressed += usize::from(is_compressed);
    let response = response.map(Body::new);
    if !is_watch {
        return Ok(response);
    }
    let mut endings = shared.watch_endings.subscribe();
    let end = async move { endings.changed().await };
    Ok(response.map(|events| {
        let events = until_expired(events, shared.are_watches_behind.subscribe());
        Body::from_stream(events.into_data_stream().take_until(end))
    }))
}

fn until_expired(events: Body, is_behind: watch::Receiver<bool>) -> Body {
    let step = async |state: Option<(BodyDataStream, watch::Receiver<bool>)>| {
        let (mut events, mut is_behind) = state?;
        let next = tokio::select! {
            biased;
            _ = is_behind.wait_for(|is_behind| *is_behind) => None,
            next = events.next() => Some(next?),
        };
        if let Some(next) = next {
            return Some((next, Some((events, is_behind))));
        }
        is_behind.wait_for(|is_behind| !is_behind).await.ok()?;
        Some((Ok(EXPIRED.into()), None))
    };
    Body::from_stream(stream::unfold(Some((events.into_data_stream(), is_behind)), step))
}
