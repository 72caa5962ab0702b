//! A whole Berth on PostgreSQL and Redis, with a stub fleet registered and observed.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use berth_proto::{Client, v1};
use berth_testkit::stub_fleet::{FleetSize, StubFleet};
use berth_testkit::{Port, Postgres, Redis, built, eventually};
use futures::{StreamExt, TryStreamExt};
use tempfile::TempDir;

use crate::floor::durable_postgres;
use crate::load::Load;
use crate::service::Service;

const REGISTERING_AT_ONCE: usize = 16;

pub(crate) struct Allocator {
    pub(crate) service: Service,
    pub(crate) address: Port,
}

/// The fields are dropped in order: Berth's programs before what they depend on.
pub(crate) struct System {
    pub(crate) load: Load,
    pub(crate) leader: Allocator,
    pub(crate) prober: Service,
    pub(crate) size: FleetSize,
    pub(crate) fleet: StubFleet,
    pub(crate) backing: Backing,
}

pub(crate) struct Backing {
    pub(crate) postgres: Postgres,
    redis: Redis,
    key: String,
    /// Where the allocator and the prober are, unless they are of this build.
    programs: Option<PathBuf>,
    pub(crate) folder: TempDir,
}

impl Backing {
    async fn start(programs: Option<PathBuf>) -> Result<Self> {
        let (postgres, redis) = tokio::try_join!(durable_postgres(), Redis::start())?;
        let mut key = [0; 32];
        getrandom::fill(&mut key)?;
        Ok(Self {
            postgres,
            redis,
            key: hex::encode(key),
            programs,
            folder: TempDir::with_prefix("bench-")?,
        })
    }

    fn program(&self, name: &str) -> Result<PathBuf> {
        self.programs.as_ref().map_or_else(
            || Ok(built(name)?.get_program().into()),
            |it| Ok(it.join(name).canonicalize()?),
        )
    }

    pub(crate) fn redis_bytes(&self) -> Result<u64> {
        let info = self.redis.command(&["INFO", "memory"])?;
        let used = info.lines().find_map(|line| line.strip_prefix("used_memory:"));
        Ok(used.context("Redis does not say how much it uses")?.trim().parse()?)
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("BERTH_DATABASE_URL", self.postgres.url()),
            ("BERTH_REDIS_URL", self.redis.url()),
            ("BERTH_KEYS", self.key.clone()),
            // A queue is measured as it is after a long wait, with room saved.
            ("BERTH_QUEUE_PATIENCE", "0s".into()),
        ]
    }

    /// Returns once the allocator answers the HTTP path `check`.
    pub(crate) async fn allocator(&self, check: &str) -> Result<Allocator> {
        let (address, mut settings) = (Port::free()?, self.settings());
        settings.push(("BERTH_LISTEN", address.to_string()));
        let program = self.program("berth-allocator")?;
        let service = Service::start(&program, &settings, self.folder.path(), check);
        Ok(Allocator { service: service.await?, address })
    }
}

impl System {
    pub(crate) async fn start(size: FleetSize) -> Result<Self> {
        Self::start_on(StubFleet::start(size)?, size, None).await
    }

    /// `programs` is the folder of another build.
    pub(crate) async fn start_on(
        fleet: StubFleet,
        size: FleetSize,
        programs: Option<&Path>,
    ) -> Result<Self> {
        let FleetSize { clusters, nodes, pods } = size;
        eprintln!("starting {clusters} clusters, each of {nodes} nodes and {pods} pods");
        let (start, backing) = (Instant::now(), Backing::start(programs.map(Into::into)).await?);
        let leader = backing.allocator("/readyz").await?;
        let (settings, folder) = (backing.settings(), backing.folder.path());
        let prober =
            Service::start(&backing.program("berth-prober")?, &settings, folder, "/readyz").await?;
        let load = Load::new(&leader.address).await?;
        let system = Self { load, leader, prober, size, fleet, backing };
        system.explain(system.register().await)?;
        eprintln!("  all observed after {:.1?}", start.elapsed());
        Ok(system)
    }

    pub(crate) fn client(&self) -> Result<Client> {
        Ok(Client::new(&self.leader.address.to_string())?)
    }

    async fn register(&self) -> Result<()> {
        let client = &self.client()?;
        let register = |number| async move {
            let request = v1::RegisterClusterRequest {
                cluster: Some(v1::Cluster { name: name_of(number), ..Default::default() }),
                kubeconfig: self.fleet.kubeconfig(number).to_string(),
                skip_bootstrap: true,
                ..Default::default()
            };
            client.clusters().register_cluster(request).await.context("cannot register")?;
            eventually(async || self.check_observed(client, number).await).await
        };
        let numbers = futures::stream::iter(0..self.size.clusters).map(Ok);
        numbers.try_for_each_concurrent(REGISTERING_AT_ONCE, register).await?;
        self.until_healthy().await
    }

    async fn check_observed(&self, client: &Client, number: usize) -> Result<()> {
        let request = v1::GetClusterResourcesRequest { name: name_of(number) };
        let seen = client.clusters().get_cluster_resources(request).await?.into_inner();
        let pods = seen.total.and_then(|total| total.requested).map_or(0, |all| all.pods);
        let seen = (seen.nodes.len(), usize::try_from(pods)?);
        ensure!(seen == (self.size.nodes, self.size.pods), "nodes and pods seen: {seen:?}");
        Ok(())
    }

    async fn clusters(&self) -> Result<Vec<v1::Cluster>> {
        let request = v1::ListClustersRequest { page_size: 1000, ..Default::default() };
        let clusters =
            self.client()?.clusters().list_clusters(request).await?.into_inner().clusters;
        ensure!(clusters.len() == self.size.clusters, "{} clusters are listed", clusters.len());
        Ok(clusters)
    }

    pub(crate) async fn until_healthy(&self) -> Result<()> {
        eventually(async || {
            for v1::Cluster { name, health, .. } in self.clusters().await? {
                let health = health.unwrap_or_default();
                ensure!(health.status() == v1::HealthStatus::Healthy, "{name}: {health:?}");
            }
            Ok(())
        })
        .await
    }

    /// How many live allocations the leader has.
    pub(crate) async fn live(&self) -> Result<usize> {
        Ok(self.clusters().await?.iter().map(|cluster| cluster.applications as usize).sum())
    }

    /// Checks that the leader has exactly the allocations that were acknowledged.
    pub(crate) async fn check_live(&self) -> Result<()> {
        let (counted, acknowledged) = (self.live().await?, self.load.live());
        ensure!(counted == acknowledged, "{counted} allocations are live, not {acknowledged}");
        Ok(())
    }

    /// Adds the ends of the logs to a failure, since their folder is about to be removed.
    pub(crate) fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            let [leader, prober] = [&self.leader.service, &self.prober].map(Service::last_words);
            anyhow::anyhow!(
                "{error:#}\nthe allocator's log:\n{leader}\nthe prober's log:\n{prober}"
            )
        })
    }
}

pub(crate) fn name_of(cluster: usize) -> String {
    format!("cluster-{cluster:04}")
}
