//! The tasks that a program lives and dies with.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use berth_telemetry::Telemetry;
use opentelemetry::KeyValue;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{Readiness, http};

/// How long tasks get to finish after a signal. An open stream would otherwise hold up the exit.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);

/// What services start their tasks on.
pub struct Supervisor {
    /// Cancelled when the process is to end.
    pub shutdown: CancellationToken,
    tasks: JoinSet<Result<()>>,
    parts: Vec<(&'static str, watch::Receiver<bool>)>,
    http: TcpListener,
    telemetry: Telemetry,
    signals: [Signal; 2],
}

fn measure_readiness(parts: Vec<(&'static str, watch::Receiver<bool>)>) {
    opentelemetry::global::meter("berth")
        .u64_observable_gauge("berth.ready")
        .with_description("1 while this part of the process is ready")
        .with_callback(move |gauge| {
            for (name, is_ready) in &parts {
                gauge.observe((*is_ready.borrow()).into(), &[KeyValue::new("part", *name)]);
            }
        })
        .build();
}

impl Supervisor {
    /// From here on, a signal waits for [`Self::run`].
    pub async fn start(telemetry: Telemetry, address: SocketAddr) -> Result<Self> {
        let http = TcpListener::bind(address).await;
        Ok(Self {
            shutdown: CancellationToken::new(),
            tasks: JoinSet::new(),
            parts: Vec::new(),
            http: http.with_context(|| format!("BERTH_HTTP_LISTEN: cannot listen on {address}"))?,
            telemetry,
            signals: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?],
        })
    }

    /// Makes `/readyz` depend on the part called `name`, which starts out not ready.
    pub fn readiness(&mut self, name: &'static str) -> watch::Sender<bool> {
        let (sender, receiver) = watch::channel(false);
        self.parts.push((name, receiver));
        sender
    }

    /// Runs a task that returns soon after [`Self::shutdown`] is cancelled. If it ends before
    /// that, so does the process: half a service is worse than none.
    pub fn spawn(
        &mut self,
        name: &'static str,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        let shutdown = self.shutdown.clone();
        self.tasks.spawn(async move {
            task.await.with_context(|| format!("the {name} failed"))?;
            if shutdown.is_cancelled() { Ok(()) } else { Err(anyhow!("the {name} stopped")) }
        });
    }

    /// Like [`Self::spawn`], for a task that can be dropped at any point.
    pub fn spawn_until_shutdown(
        &mut self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let shutdown = self.shutdown.clone();
        self.spawn(name, async move {
            shutdown.run_until_cancelled(task).await;
            Ok(())
        });
    }

    /// Serves until SIGTERM or SIGINT, or until a task dies. `qualify` has the last word on what the
    /// parts say of readiness, and `close` runs once the tasks have ended.
    pub async fn run(
        self,
        qualify: impl Fn(Readiness) -> Readiness + Clone + Send + Sync + 'static,
        close: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let Self { shutdown, mut tasks, parts, http, telemetry, signals } = self;
        tracing::info!(address = %http.local_addr()?, "serving /metrics, /healthz and /readyz");
        measure_readiness(parts.clone());
        let readiness = move || {
            qualify(match parts.iter().find(|(_, is_ready)| !*is_ready.borrow()) {
                Some((name, _)) => Err(format!("the {name} is not ready")),
                None => Ok("ok".into()),
            })
        };
        let server = axum::serve(http, http::routes(telemetry.scrape.clone(), readiness));
        let [mut terminate, mut interrupt] = signals;
        let outcome = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            served = server => served.context("the HTTP server failed"),
            Some(ended) = tasks.join_next() => ended.unwrap_or_else(|panic| Err(panic.into())),
        };

        tracing::info!("shutting down");
        shutdown.cancel();
        let finish = async {
            while tasks.join_next().await.is_some() {}
            close.await
        };
        if !matches!(tokio::time::timeout(SHUTDOWN_LIMIT, finish).await, Ok(Ok(()))) {
            tracing::warn!("not everything finished within {SHUTDOWN_LIMIT:?}");
        }
        telemetry.flush().await;
        outcome
    }
}
