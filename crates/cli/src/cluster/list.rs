//! Clusters as lines of a table, once or as a watch.

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::output::{ApiEnum, Output, Table, WatchTable, bar, pairs};
use crate::session::{Session, rpc};

#[derive(clap::Args, Debug)]
pub struct List {
    /// Only those that match, as in region=eu,tier!=gold
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// Only the active ones, in brief, the default first
    #[arg(long)]
    picker: bool,
    /// Then show each one as its settings or health change, until interrupted
    #[arg(long, short, conflicts_with_all = ["selector", "picker"])]
    watch: bool,
}

impl List {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        if self.watch {
            return follow(berth, out).await;
        }
        let view = if self.picker { v1::ClusterView::Picker } else { v1::ClusterView::Full };
        let request = v1::ListClustersRequest {
            cluster_selector: self.selector.unwrap_or_default(),
            view: view.into(),
            ..Default::default()
        };
        let reply = berth.list(request, None, rpc!(clusters.list_clusters)).await?;
        let if_empty = "No clusters found. Register one with `berth cluster add NAME`.";
        out.remark_on_list(reply.clusters.len(), "", if_empty);
        let table = if self.picker { brief_table } else { table };
        out.show(&reply, names(&reply.clusters), || vec![table(&reply.clusters, out)])
    }
}

pub(super) async fn one(berth: &Session, out: Output, name: String) -> Result<Exit> {
    let reply = super::get(berth, &name).await?;
    out.show(&reply, [name], || vec![table(reply.cluster.as_slice(), out)])
}

pub(super) async fn default(berth: &Session, out: Output) -> Result<Exit> {
    let request = v1::GetDefaultClusterRequest {};
    let reply = berth.call(request, rpc!(clusters.get_default_cluster)).await?;
    let clusters = reply.cluster.as_slice();
    out.show(&reply, names(clusters), || vec![table(clusters, out)])
}

async fn follow(berth: &Session, out: Output) -> Result<Exit> {
    let mut table =
        WatchTable::new([("NAME", 16), ("STATE", 11), ("HEALTH", 9), ("NODES", 7), ("MESSAGE", 7)]);
    let each = async |message: v1::WatchClustersResponse| {
        let Some(cluster) = &message.cluster else { return Ok(()) };
        let is_deleted = message.event() == v1::ClusterEvent::Deleted;
        let state = if is_deleted { "deleted".into() } else { cluster.state().text() };
        let said = cluster.health.as_ref().map_or("", |health| &health.message);
        out.show_event(&message, &cluster.name, || {
            table.row([&cluster.name, &state, &health(cluster), &nodes(cluster), &said])
        })
    };
    berth.watch(v1::WatchClustersRequest::default(), rpc!(clusters.watch_clusters), each).await
}

fn names(clusters: &[v1::Cluster]) -> impl Iterator<Item = &String> {
    clusters.iter().map(|cluster| &cluster.name)
}

fn health(cluster: &v1::Cluster) -> String {
    cluster.health.iter().map(|health| health.status().text()).collect()
}

fn nodes(cluster: &v1::Cluster) -> String {
    cluster.health.iter().map(|h| format!("{}/{}", h.ready_nodes, h.total_nodes)).collect()
}

fn gpus(cluster: &v1::Cluster) -> String {
    cluster.gpus.iter().map(|gpus| format!("{}/{}", gpus.free, gpus.allocatable)).collect()
}

fn table(clusters: &[v1::Cluster], out: Output) -> String {
    let mut table = Table::of(clusters, out)
        .column("NAME", |c| &c.name)
        .column("STATE", |c| c.state().text())
        .column("HEALTH", health)
        .spare("CPU", |c| bar(c.utilisation.map(|used| used.cpu)))
        .spare("MEMORY", |c| bar(c.utilisation.map(|used| used.memory)));
    if clusters.iter().any(|cluster| cluster.gpus.is_some()) {
        table = table.column("FREE GPUS", gpus);
    }
    table
        .wide("PODS", |c| bar(c.utilisation.map(|used| used.pods)))
        .spare("APPS", |c| c.applications)
        .spare("NODES", nodes)
        .spare("REGION", |c| &c.region)
        .wide("PROVIDER", |c| &c.provider)
        .wide("VERSION", |c| c.health.as_ref().map_or("", |health| &health.version))
        .wide("WEIGHT", |c| c.weight.unwrap_or(1))
        .wide("POOLS", |c| c.pools.join(","))
        .wide("LABELS", |c| pairs(&c.labels))
        .render()
}

/// For clusters that have only the picker's fields.
pub(crate) fn brief_table(clusters: &[v1::Cluster], out: Output) -> String {
    Table::of(clusters, out)
        .column("CLUSTER", |c| &c.name)
        .column("STATE", |c| c.state().text())
        .column("HEALTH", health)
        .spare("REGION", |c| &c.region)
        .spare("PROVIDER", |c| &c.provider)
        .wide("DESCRIPTION", |c| &c.description)
        .render()
}
