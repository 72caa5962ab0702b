//! `berth cluster`.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use berth_kube::Kubeconfig;
use berth_proto::v1;
use secrecy::ExposeSecret;

use crate::output::{self, or_dash, say};
use crate::pair;
use crate::session::{Server, new_request_id};

/// A command on clusters.
#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Register a cluster, from a kubeconfig
    #[command(after_help = "Examples:\n  berth cluster add dev\n  \
        berth cluster add eu-1 --kubeconfig eu-1.yaml --weight 3 --label tier=gold")]
    Add(Box<Add>),
    /// List the clusters, with their health and how full they are
    List(List),
}

/// The arguments of `berth cluster add`.
#[derive(clap::Args, Debug)]
pub struct Add {
    /// What to call it: a DNS label
    name: String,
    /// Its kubeconfig; files that it points to are embedded [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use [default: the current one]
    #[arg(long)]
    context: Option<String>,
    /// Its region [default: detected from the nodes]
    #[arg(long)]
    region: Option<String>,
    /// Its provider [default: detected from the nodes]
    #[arg(long)]
    provider: Option<String>,
    /// Its share of turns, or its priority [default: 1]
    #[arg(long)]
    weight: Option<i32>,
    /// A label for cluster selectors; may be repeated
    #[arg(long = "label", value_parser = pair, value_name = "KEY=VALUE")]
    labels: Vec<(String, String)>,
    /// Persistent storage that allocations may claim in all [default: not checked]
    #[arg(long, value_name = "QUANTITY")]
    storage_capacity: Option<String>,
    /// Have Berth install nothing in it
    #[arg(long)]
    skip_bootstrap: bool,
    #[command(flatten)]
    server: Server,
}

/// The arguments of `berth cluster list`.
#[derive(clap::Args, Debug)]
pub struct List {
    /// Only those that match, as in region=eu,tier!=gold
    #[arg(long, short = 'l')]
    selector: Option<String>,
    #[command(flatten)]
    server: Server,
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Add(add) => add.run().await,
            Self::List(list) => list.run().await,
        }
    }
}

/// Where kubectl would look. Like it, this passes over a listed file that is missing.
fn usual_kubeconfigs() -> Result<Vec<PathBuf>> {
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        return Ok(vec![
            dirs::home_dir()
                .context("there is no home folder: give --kubeconfig")?
                .join(".kube/config"),
        ]);
    };
    let found: Vec<_> = env::split_paths(&list).filter(|path| path.exists()).collect();
    anyhow::ensure!(
        !found.is_empty(),
        "none of the files in KUBECONFIG exists: {}",
        list.display()
    );
    Ok(found)
}

impl Add {
    async fn run(self) -> Result<()> {
        let paths = self.kubeconfig.map_or_else(usual_kubeconfigs, |path| Ok(vec![path]))?;
        let kubeconfig =
            Kubeconfig::load(&paths, &self.context.unwrap_or_default()).context("kubeconfig")?;
        let cluster = v1::Cluster {
            name: self.name,
            region: self.region.unwrap_or_default(),
            provider: self.provider.unwrap_or_default(),
            weight: self.weight,
            labels: self.labels.into_iter().collect(),
            storage_capacity: self.storage_capacity.unwrap_or_default(),
            ..v1::Cluster::default()
        };
        let request = v1::RegisterClusterRequest {
            cluster: Some(cluster),
            kubeconfig: kubeconfig.to_text().expose_secret().into(),
            context: String::new(),
            skip_bootstrap: self.skip_bootstrap,
            request_id: new_request_id()?,
        };
        let session = self.server.open()?;
        let reply = session
            .call(request, async |berth, request| berth.clusters().register_cluster(request).await);
        let cluster = reply.await?.cluster.unwrap_or_default();
        let health = cluster.health.unwrap_or_default();
        let facts = [cluster.provider.as_str(), &cluster.region, &health.version];
        let facts: Vec<_> = facts.into_iter().filter(|fact| !fact.is_empty()).collect();
        let facts =
            if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
        say(format_args!("Registered {}{facts}: {}.", cluster.name, health.message))
    }
}

impl List {
    async fn run(self) -> Result<()> {
        let session = self.server.open()?;
        let mut request = v1::ListClustersRequest {
            cluster_selector: self.selector.unwrap_or_default(),
            ..Default::default()
        };
        let mut clusters = Vec::new();
        loop {
            let page = session
                .call(request.clone(), async |berth, request| {
                    berth.clusters().list_clusters(request).await
                })
                .await?;
            clusters.extend(page.clusters);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        if clusters.is_empty() {
            eprintln!("No clusters found. Register one with `berth cluster add NAME`.");
            return Ok(());
        }
        let header = ["NAME", "STATE", "HEALTH", "REGION", "NODES", "CPU", "MEMORY", "APPS"];
        say(output::table(header, clusters.into_iter().map(row), false))
    }
}

fn row(cluster: v1::Cluster) -> [String; 8] {
    let state = output::word(cluster.state().as_str_name(), "CLUSTER_STATE_");
    let health = cluster.health.unwrap_or_default();
    let [cpu, memory] = output::shares(cluster.utilisation);
    [
        cluster.name,
        state,
        output::health(health.status()),
        or_dash(&cluster.region),
        format!("{}/{}", health.ready_nodes, health.total_nodes),
        cpu,
        memory,
        cluster.applications.to_string(),
    ]
}
