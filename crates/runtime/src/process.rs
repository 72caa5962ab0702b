//! A process that has Berth's storage.

use anyhow::{Context, Result, bail};
use berth_bus::{Bus, Entry, Stream};
use berth_kube::Dialer;
use berth_process::{Readiness, Supervisor};
use berth_store::{Holder, Store};
use tokio::sync::{mpsc, watch};

use crate::data_dir::DataDir;
use crate::{Settings, redis_check};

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

    fn http_port(self) -> u16 {
        match self {
            Self::Everything | Self::Allocator => 9464,
            Self::Prober => 9465,
            Self::Bootstrapper => 9466,
        }
    }
}

#[derive(derive_more::Deref, derive_more::DerefMut)]
pub struct Process {
    pub store: Store,
    pub bus: Bus,
    pub dialer: Dialer,
    #[deref]
    #[deref_mut]
    supervisor: Supervisor,
    role: Role,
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

impl Process {
    /// Sets up telemetry, and opens and migrates the storage.
    pub async fn start(role: Role, settings: &Settings) -> Result<Self> {
        let telemetry = settings.telemetry.install(role.program())?;
        let (store, bus, data_dir) = open_storage(role, settings).await?;
        let address = settings.telemetry.http_listen(role.http_port());
        let supervisor = Supervisor::start(telemetry, address).await?;
        Ok(Self { store, bus, dialer: settings.dialer(), supervisor, role, data_dir })
    }

    /// Whether no other process can share the database.
    pub fn is_embedded(&self) -> bool {
        self.data_dir.is_some()
    }

    /// A new identity for taking leases.
    pub fn new_holder(&self, address: String) -> Result<Holder> {
        Ok(Holder { id: format!("{:016x}", getrandom::u64()?), address })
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

    /// Returns whether it takes writes.
    fn check_redis(&mut self) -> watch::Receiver<bool> {
        let (sender, takes_writes) = watch::channel(false);
        let check = redis_check::keep_checking(self.bus.clone(), sender);
        self.spawn_until_shutdown("check of Redis", check);
        let measured = takes_writes.clone();
        opentelemetry::global::meter("berth")
            .u64_observable_gauge("berth.redis.writable")
            .with_description("1 while Redis takes this process's writes")
            .with_callback(move |gauge| gauge.observe((*measured.borrow()).into(), &[]))
            .build();
        takes_writes
    }

    /// Serves until SIGTERM or SIGINT, or until a task dies.
    pub async fn run(mut self) -> Result<()> {
        let redis = (!self.is_embedded()).then(|| self.check_redis());
        let Self { store, supervisor, role, data_dir, .. } = self;
        let database = store.clone();
        let qualify = move |readiness: Readiness| match readiness {
            Err(problem) => {
                let cause = database.refuses_writes().map(|cause| format!(": {cause}"));
                Err(problem + &cause.unwrap_or_default())
            }
            Ok(text) if redis.iter().all(|takes_writes| *takes_writes.borrow()) => Ok(text),
            // Only a prober is useless without Redis. An allocator that called itself unready would
            // be taken from its callers, whom it can still serve.
            Ok(_) if role == Role::Prober => Err("Redis takes no writes".into()),
            Ok(_) => Ok("ready, but Redis takes no writes".into()),
        };
        let close = async move {
            let _lock = data_dir;
            Ok(store.close().await?)
        };
        supervisor.run(qualify, close).await
    }
}
