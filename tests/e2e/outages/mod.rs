//! Every outage ends when its cause does: within 15 s, with no restart, and with nothing lost.

mod backlogs;
mod clusters;
mod deadlines;
mod disks;
mod postgres;
mod redis;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use berth_proto::v1::*;
use berth_testkit::stub_fleet::{FleetSize, StubFleet};
use berth_testkit::{Postgres, Redis, eventually};

use crate::calls::*;
use crate::deployment::Berth;

/// To be called when the cause has ended.
async fn resumes<T>(is_served: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let served = eventually(is_served).await?;
    ensure!(start.elapsed() <= Duration::from_secs(15), "it took {:.1?}", start.elapsed());
    Ok(served)
}

fn small(request_id: &str) -> AllocateRequest {
    AllocateRequest { request_id: request_id.into(), ..request_for(component(1, "10m", "1Mi")) }
}

/// Clusters `a` and `b`, each with room for 212 pods a node.
fn stub_fleet(nodes: usize) -> Result<StubFleet> {
    StubFleet::start(FleetSize { clusters: 2, nodes, pods: 0 })
}

impl Berth {
    async fn add_stub(&self, fleet: &StubFleet, name: &str) -> Result<()> {
        let kubeconfig = fleet.kubeconfig(usize::from(name == "b")).to_string();
        self.register_with(cluster(name), kubeconfig).await?;
        eventually(async || self.resources(name).await.map(drop)).await
    }

    fn postgres(&self) -> &Postgres {
        &self.backing.as_ref().unwrap().0
    }

    fn redis(&self) -> &Redis {
        &self.backing.as_ref().unwrap().1
    }

    fn number(&self, query: &str) -> Result<usize> {
        self.postgres().query(query)?.trim().parse().with_context(|| query.to_owned())
    }

    /// Whether it found all well, and what it said, on one line.
    fn doctor(&self, settings: &[(&str, &str)]) -> Result<(bool, String)> {
        let output =
            self.command("berth")?.arg("doctor").envs(settings.iter().copied()).output()?;
        let said = String::from_utf8(output.stdout)?;
        Ok((output.status.success(), Vec::from_iter(said.split_whitespace()).join(" ")))
    }

    /// With another of its settings, and no wait for the old lease.
    async fn restart_with(&mut self, name: &'static str, value: String) -> Result<()> {
        self.settings.insert(name, value);
        self.kill();
        self.postgres().query("UPDATE leases SET expire_time = 0")?;
        self.restart().await
    }
}
