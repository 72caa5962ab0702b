//! `berth cluster probe` and `berth cluster history`.

use std::num::NonZeroUsize;

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::output::{Output, Table, Word, sentence, time};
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
    format!("{}: {}", health.status().word(), health.message)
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
    Ok(if is_well { Exit::Done } else { Exit::ClusterUnwell })
}

impl History {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::ListHealthHistoryRequest { cluster: self.name, ..Default::default() };
        let reply =
            berth.list(request, Some(self.limit), rpc!(clusters.list_health_history)).await?;
        let rows: Vec<_> = (reply.records.iter())
            .map(|record| (time(record.record_time), record.health.clone().unwrap_or_default()))
            .collect();
        out.show(&reply, rows.iter().map(|(time, _)| time), || {
            let table = Table::of(&rows, out)
                .column("TIME", |(time, _)| time)
                .column("HEALTH", |(_, health)| health.status().word())
                .spare("NODES", |(_, h)| format!("{}/{}", h.ready_nodes, h.total_nodes))
                .wide("VERSION", |(_, health)| &health.version)
                .wide("LATENCY", |(_, health)| health.latency.unwrap_or_default())
                .folded("MESSAGE", |(_, health)| &health.message);
            vec![table.render()]
        })?;
        out.remark_on_list(rows.len(), &reply.next_page_token, "It has not been probed yet.");
        Ok(Exit::Done)
    }
}
