//! `berth cluster probe` and `berth cluster history`.

use std::num::NonZeroUsize;

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::output::{ApiEnum, Output, sentence, time};
use crate::session::{Session, rpc};

#[derive(clap::Args, Debug)]
pub struct History {
    /// The cluster's name
    name: String,
    /// At most this many
    #[arg(long, default_value = "50", value_name = "COUNT")]
    limit: NonZeroUsize,
}

pub(super) fn verdict(health: &v1::Health) -> String {
    format!("{}: {}", health.status().text(), health.message)
}

pub(super) async fn probe(berth: &Session, out: Output, name: String) -> Result<Exit> {
    let request = v1::ProbeClusterRequest { name: name.clone() };
    let reply = berth.call(request, rpc!(clusters.probe_cluster)).await?;
    let health = reply.cluster.clone().and_then(|cluster| cluster.health).unwrap_or_default();
    // The status outlasts two failed probes, so only the message tells of this one.
    let has_failed = health.message.starts_with("the last probe failed");
    let text = match has_failed {
        true => format!("{name}: {}.", health.message),
        false => format!("{name} is {}.", verdict(&health)),
    };
    out.show(&reply, [&name], || vec![sentence(text)])?;
    let is_well = !has_failed && health.status() == v1::HealthStatus::Healthy;
    Ok(if is_well { Exit::Done } else { Exit::ClusterUnhealthy })
}

impl History {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::ListHealthHistoryRequest { cluster: self.name, ..Default::default() };
        let reply =
            berth.list(request, Some(self.limit), rpc!(clusters.list_health_history)).await?;
        let recorded = |record: &v1::HealthRecord| time(record.record_time);
        let health = |record: &v1::HealthRecord| record.health.clone().unwrap_or_default();
        out.show_list(&reply, "It has not been probed yet.", recorded, |table| {
            table
                .column("TIME", recorded)
                .column("HEALTH", |r| health(r).status().text())
                .spare("NODES", |r| format!("{}/{}", health(r).ready_nodes, health(r).total_nodes))
                .wide("VERSION", |r| health(r).version)
                .wide("LATENCY", |r| health(r).latency.unwrap_or_default())
                .folded("MESSAGE", |r| health(r).message)
        })
    }
}
