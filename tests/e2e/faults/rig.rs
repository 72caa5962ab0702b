//! Two allocators and their probers, whose way to PostgreSQL can be broken.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use berth_proto::Client;
use berth_testkit::relay::Relay;
use berth_testkit::{Borrowed, NodeSpec, Port, Postgres, Redis, Server, Signal, eventually};

use super::callers::{Callers, Mirror};
use crate::calls::cluster;
use crate::deployment::{Berth, Mode, get};

pub const CLUSTERS: [&str; 2] = ["a", "b"];

/// Few enough that the callers keep them full.
pub fn nodes() -> Vec<NodeSpec> {
    NodeSpec::several(2, "4", "16Gi")
}

/// One of Berth's processes, which can be started again on the same ports.
pub struct Program {
    server: Server,
    command: Command,
    log: std::path::PathBuf,
    pub address: Port,
    pub http: Port,
    /// False from when a test ends it until the test restarts it.
    pub is_running: bool,
}

impl Program {
    pub async fn start(berth: &Berth, name: &str) -> Result<Self> {
        let (mut command, address, http) = (berth.command(name)?, Port::free()?, Port::free()?);
        command.env("BERTH_LISTEN", address.to_string()).env("BERTH_HTTP_LISTEN", http.to_string());
        let log = berth.folder.path().join(format!("{name}-{}.log", http.number()));
        let server = Server::start(&mut command, &log)?;
        let mut program = Self { server, command, log, address, http, is_running: true };
        program.is_ready().await?;
        Ok(program)
    }

    pub async fn restart(&mut self) -> Result<()> {
        (self.server, self.is_running) = (Server::start(&mut self.command, &self.log)?, true);
        self.is_ready().await
    }

    pub async fn is_ready(&mut self) -> Result<()> {
        self.server.until(async || get(&self.http, "/readyz").await.map(drop)).await
    }

    pub fn client(&self) -> Client {
        Client::new(&self.address.to_string()).unwrap()
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.is_running &= ![Signal::KILL, Signal::TERM].contains(&signal);
        self.server.signal(signal)
    }

    /// Returns whether it ended with success.
    pub async fn ended(&mut self) -> Result<bool> {
        Ok(self.server.ended().await?.success())
    }
}

/// It is shown only if the test fails.
impl Drop for Program {
    fn drop(&mut self) {
        let log = self.server.log();
        let last: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(25)).collect();
        eprintln!("--- {}\n{}", self.address, last.join("\n"));
    }
}

pub struct Rig {
    pub callers: Callers,
    pub mirror: Mirror,
    pub replicas: [Program; 2],
    pub probers: Vec<Program>,
    /// Between the allocators and PostgreSQL.
    pub relay: Relay,
    /// Has the database and Redis, and runs no program itself.
    pub berth: Berth,
    _planes: Vec<Borrowed>,
}

impl Rig {
    /// With no cluster yet. The first replica leads.
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    pub async fn start_with(settings: &[(&'static str, &str)]) -> Result<Self> {
        let settings = [&[("BERTH_CPU_THRESHOLD", "1")], settings].concat();
        let mut berth = Berth::start_with(Mode::Separate, &settings).await?;
        for mut server in std::mem::take(&mut berth.servers) {
            server.signal(Signal::TERM)?;
            server.ended().await?;
        }
        let probers = vec![Program::start(&berth, "berth-prober").await?];
        let (postgres, _) = berth.backing.as_ref().context("no database")?;
        let relay = Relay::start(&postgres.port).await?;
        let direct = berth.settings.insert("BERTH_DATABASE_URL", relay.postgres_url());
        let start = async || Program::start(&berth, "berth-allocator").await;
        let replicas = [start().await?, start().await?];
        berth.settings.extend(direct.map(|url| ("BERTH_DATABASE_URL", url)));

        let clients = replicas.each_ref().map(Program::client);
        berth.client = clients[1].clone();
        let (mirror, callers) = (Mirror::start(clients.clone()).await?, Callers::new(&clients));
        Ok(Self { callers, mirror, replicas, probers, relay, berth, _planes: Vec::new() })
    }

    pub async fn with_clusters() -> Result<Self> {
        let mut rig = Self::start().await?;
        let [a, b] = CLUSTERS.map(|name| rig.berth.add(cluster(name), nodes()));
        rig._planes = <[_; 2]>::from(tokio::try_join!(a, b)?).into();
        Ok(rig)
    }

    pub fn backing(&mut self) -> &mut (Postgres, Redis) {
        self.berth.backing.as_mut().unwrap()
    }

    pub fn query(&self, sql: &str) -> Result<String> {
        Ok(self.berth.backing.as_ref().context("no database")?.0.query(sql)?.trim().into())
    }

    /// The replica whose lease is running, if any.
    pub fn holder(&self) -> Result<Option<usize>> {
        let is_running = "expire_time > extract(epoch FROM now()) * 1000";
        let address = self
            .query(&format!("SELECT address FROM leases WHERE name = 'ledger' AND {is_running}"))?;
        Ok(self.replicas.iter().position(|replica| replica.address.to_string() == address))
    }

    pub async fn leader(&self) -> Result<usize> {
        eventually(async || self.holder()?.context("nobody leads")).await
    }

    pub async fn is_succeeded(&self, leader: usize) -> Result<()> {
        eventually(async || {
            ensure!(self.holder()? == Some(1 - leader), "the other replica has not taken over");
            Ok(())
        })
        .await
    }

    /// Brings `fault` about while callers fight over a full fleet, and then audits the outcome.
    pub async fn survives(
        &mut self,
        name: &str,
        fault: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let start = std::time::Instant::now();
        let story = async {
            let load = self.callers.begin();
            self.callers.are_served().await.context("before it")?;
            fault(self).await?;
            self.callers.are_served().await.context("after it")?;
            load.finish().await?;
            self.audit().await
        };
        story.await.with_context(|| format!("the fault: {name}"))?;
        eprintln!("survived in {:.1?}: {name}", start.elapsed());
        Ok(())
    }
}
