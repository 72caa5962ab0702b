//! One running process: its storage, and the tasks that it lives and dies with.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use berth_bus::{Bus, Entry, Stream};
use berth_kube::Dialer;
use berth_store::{Holder, Store};
use berth_telemetry::Telemetry;
use opentelemetry::KeyValue;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::data_dir::DataDir;
use crate::http::RedisState;
use crate::{Settings, http, redis_check};

/// How long tasks get to finish after a signal. An open stream would otherwise hold up the exit.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);

/// Which services a process runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// All services. Only this role may use the embedded database.
    Everything,
    Allocator,
    Prober,
    Bootstrapper,
}

impl Role {
    fn program(self) -> &'static str {
        match self {
            Self::Everything => "berth",
            Self::Allocator => "berth-allocator",
            Self::Prober => "berth-prober",
            Self::Bootstrapper => "berth-bootstrapper",
        }
    }

    fn http_listen(self) -> SocketAddr {
        let port = match self {
            Self::Everything | Self::Allocator => 9464,
            Self::Prober => 9465,
            Self::Bootstrapper => 9466,
        };
        (Ipv4Addr::LOCALHOST, port).into()
    }
}

/// What services start their tasks on.
pub struct Process {
    pub store: Store,
    pub bus: Bus,
    pub dialer: Dialer,
    /// Cancelled when the process is to end.
    pub shutdown: CancellationToken,
    role: Role,
    tasks: JoinSet<Result<()>>,
    parts: Vec<(&'static str, watch::Receiver<bool>)>,
    http: TcpListener,
    telemetry: Telemetry,
    signals: [Signal; 2],
    data_dir: Option<DataDir>,
}

async fn open_storage(role: Role, settings: &Settings) -> Result<(Store, Bus, Option<DataDir>)> {
    match settings.urls()? {
        Some((database, redis)) => {
            let bus = Bus::redis(&redis).context("BERTH_REDIS_URL")?;
            Ok((settings.storage.connect_postgres(&database).await?, bus, None))
        }
        None if role == Role::Everything => {
            let keys = settings.storage.keys()?;
            let folder = DataDir::lock(settings.storage.data_dir()?)?;
            tracing::info!(folder = %folder.path.display(), "using the embedded database");
            Ok((folder.open_store(keys).await?, Bus::in_process(), Some(folder)))
        }
        None => bail!(
            "{} needs BERTH_DATABASE_URL and BERTH_REDIS_URL; `berth serve` runs without them",
            role.program(),
        ),
    }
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

impl Process {
    /// Sets up telemetry, and opens and migrates the storage.
    pub async fn start(role: Role, settings: &Settings) -> Result<Self> {
        let telemetry =
            Telemetry::install(role.program(), settings.log_level, settings.log_format)?;
        let (store, bus, data_dir) = open_storage(role, settings).await?;
        let address = settings.http_listen.unwrap_or(role.http_listen());
        let http = TcpListener::bind(address).await;
        Ok(Self {
            store,
            bus,
            dialer: settings.dialer(),
            shutdown: CancellationToken::new(),
            role,
            tasks: JoinSet::new(),
            parts: Vec::new(),
            http: http.with_context(|| format!("BERTH_HTTP_LISTEN: cannot listen on {address}"))?,
            telemetry,
            signals: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?],
            data_dir,
        })
    }

    /// Whether no other process can share the database.
    pub fn is_embedded(&self) -> bool {
        self.data_dir.is_some()
    }

    /// A new identity for taking leases.
    pub fn new_holder(&self, address: String) -> Result<Holder> {
        Ok(Holder { id: format!("{:016x}", getrandom::u64()?), address })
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

    /// Reads `stream` from now on into a queue, which unlike the reader can be polled in a `select!`.
    pub async fn subscribe<T: Entry>(
        &mut self,
        name: &'static str,
        stream: Stream<T>,
        capacity: usize,
    ) -> mpsc::Receiver<T> {
        let (sender, queue) = mpsc::channel(capacity);
        let mut reader = stream.subscribe().await;
        self.spawn_until_shutdown(name, async move {
            while sender.send(reader.next().await).await.is_ok() {}
        });
        queue
    }

    /// Only a prober is useless without Redis. An allocator that called itself unready would be
    /// taken from its callers, whom it can still serve.
    fn check_redis(&mut self) -> RedisState {
        let (sender, takes_writes) = watch::channel(false);
        self.spawn_until_shutdown(
            "check of Redis",
            redis_check::keep_checking(self.bus.clone(), sender),
        );
        let measured = takes_writes.clone();
        opentelemetry::global::meter("berth")
            .u64_observable_gauge("berth.redis.writable")
            .with_description("1 while Redis takes this process's writes")
            .with_callback(move |gauge| gauge.observe((*measured.borrow()).into(), &[]))
            .build();
        RedisState { takes_writes, is_vital: self.role == Role::Prober }
    }

    /// Serves until SIGTERM or SIGINT, or until a task dies.
    pub async fn run(mut self) -> Result<()> {
        let redis = (!self.is_embedded()).then(|| self.check_redis());
        let Self { store, shutdown, mut tasks, parts, http, telemetry, signals, data_dir, .. } =
            self;
        tracing::info!(address = %http.local_addr()?, "serving /metrics, /healthz and /readyz");
        measure_readiness(parts.clone());
        let server =
            axum::serve(http, http::routes(telemetry.scrape.clone(), parts, redis, store.clone()));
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
            store.close().await
        };
        if !matches!(tokio::time::timeout(SHUTDOWN_LIMIT, finish).await, Ok(Ok(()))) {
            tracing::warn!("not everything finished within {SHUTDOWN_LIMIT:?}");
        }
        drop(data_dir);
        telemetry.flush().await;
        outcome
    }
}
