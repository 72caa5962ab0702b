//! `berth pool`.

use anyhow::{Context, Result};
use berth_proto::v1;
use prost_types::FieldMask;

use crate::cluster;
use crate::exit::Exit;
use crate::flags::{UpdateMask, api_enum};
use crate::output::{ApiEnum, Details, Output, counted, sentence, time};
use crate::session::{Session, new_request_id, rpc};

pub(crate) const EXAMPLES: &str = "\
Examples:
  berth pool create europe --cluster eu-1,eu-2 --strategy least-loaded
  berth pool list";

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Make a pool
    #[command(
        visible_alias = "add",
        after_help = "Examples:\n  \
        berth pool create europe --cluster eu-1,eu-2 --default\n  \
        berth pool create batch --cluster lab --strategy bin-pack --threshold 0.95"
    )]
    #[command(mut_arg("clusters", |arg| arg.required(true)))]
    Create(Settings),
    /// List the pools
    #[command(visible_alias = "ls", after_help = "Examples:\n  berth pool list -o wide")]
    List,
    /// Show a pool and its clusters
    #[command(visible_alias = "describe", after_help = "Examples:\n  berth pool get europe")]
    Get {
        /// Its name
        name: String,
    },
    /// Change a pool
    #[command(after_help = "Examples:\n  \
        berth pool update europe --add-cluster eu-3 --remove-cluster eu-1\n  \
        berth pool update batch --disabled=false --unset threshold")]
    Update(Update),
    /// Remove a pool; its clusters and their allocations stay
    #[command(after_help = "Examples:\n  berth pool delete europe")]
    Delete {
        /// Its name
        name: String,
    },
}

#[derive(clap::Args, Debug)]
pub struct Settings {
    /// Its name: a DNS label
    name: String,
    /// Its clusters; may be repeated
    #[arg(long = "cluster", value_delimiter = ',', value_name = "CLUSTER")]
    clusters: Option<Vec<String>>,
    /// How to choose among them
    #[arg(long, value_parser = api_enum::<v1::Strategy>())]
    strategy: Option<v1::Strategy>,
    /// Without a default pool, the lowest takes requests that name none
    #[arg(long, allow_negative_numbers = true, value_name = "NUMBER")]
    priority: Option<i32>,
    /// Take the requests that name no pool
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    default: Option<bool>,
    /// Refuse requests
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    disabled: Option<bool>,
    /// A cluster already this full, from 0 to 1, takes no new allocation
    #[arg(long, value_name = "SHARE")]
    threshold: Option<f64>,
    /// The share of a cluster's nodes that must be ready
    #[arg(long, value_name = "SHARE")]
    min_ready: Option<f64>,
    /// Free text
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

#[derive(clap::Args, Debug)]
pub struct Update {
    #[command(flatten)]
    settings: Settings,
    /// A cluster to put in; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "CLUSTER", conflicts_with = "clusters")]
    add_cluster: Vec<String>,
    /// A cluster to take out; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "CLUSTER", conflicts_with = "clusters")]
    remove_cluster: Vec<String>,
    /// A setting to clear; may be repeated
    #[arg(long, value_enum, value_delimiter = ',', value_name = "SETTING")]
    unset: Vec<Optional>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Optional {
    Priority,
    Threshold,
    MinReady,
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::Create(settings) => {
                let pool = Some(settings.pool(&[]).0);
                let request = v1::CreatePoolRequest { pool, request_id: new_request_id()? };
                let reply = berth.call(request, rpc!(pools.create_pool)).await?;
                let pool = reply.pool.clone().unwrap_or_default();
                out.show(&reply, [&pool.name], || summary("Created", &pool))
            }
            Self::List => list(berth, out).await,
            Self::Get { name } => {
                let reply = berth.call(v1::GetPoolRequest { name }, rpc!(pools.get_pool)).await?;
                let pool = reply.pool.clone().unwrap_or_default();
                out.show(&reply, [&pool.name], || described(&pool, out))
            }
            Self::Update(update) => update.run(berth, out).await,
            Self::Delete { name } => {
                let request = v1::DeletePoolRequest {
                    name: name.clone(),
                    etag: String::new(),
                    request_id: new_request_id()?,
                };
                let reply = berth.call(request, rpc!(pools.delete_pool)).await?;
                out.show(&reply, [&name], || vec![sentence(format!("Deleted the pool {name}."))])
            }
        }
    }
}

impl Settings {
    fn pool(self, unset: &[Optional]) -> (v1::Pool, Option<FieldMask>) {
        let mut pool = v1::Pool { name: self.name, ..Default::default() };
        let mut changed = UpdateMask::default();
        changed.set("clusters", &mut pool.clusters, self.clusters);
        changed.set("strategy", &mut pool.strategy, self.strategy.map(Into::into));
        changed.set("is_default", &mut pool.is_default, self.default);
        changed.set("disabled", &mut pool.disabled, self.disabled);
        changed.set("description", &mut pool.description, self.description);
        let clear = unset.contains(&Optional::Priority);
        changed.set_or_clear("priority", &mut pool.priority, self.priority, clear);
        let clear = unset.contains(&Optional::Threshold);
        changed.set_or_clear(
            "admission_threshold",
            &mut pool.admission_threshold,
            self.threshold,
            clear,
        );
        let clear = unset.contains(&Optional::MinReady);
        changed.set_or_clear(
            "min_ready_fraction",
            &mut pool.min_ready_fraction,
            self.min_ready,
            clear,
        );
        (pool, changed.mask())
    }
}

impl Update {
    async fn run(mut self, berth: &Session, out: Output) -> Result<Exit> {
        let mut etag = String::new();
        if !self.add_cluster.is_empty() || !self.remove_cluster.is_empty() {
            let request = v1::GetPoolRequest { name: self.settings.name.clone() };
            let mut now = berth.call(request, rpc!(pools.get_pool)).await?.pool.unwrap_or_default();
            now.clusters.retain(|name| !self.add_cluster.contains(name));
            now.clusters.extend(self.add_cluster);
            now.clusters.retain(|name| !self.remove_cluster.contains(name));
            (self.settings.clusters, etag) = (Some(now.clusters), now.etag);
        }
        let (pool, mask) = self.settings.pool(&self.unset);
        let request = v1::UpdatePoolRequest {
            pool: Some(v1::Pool { etag, ..pool }),
            update_mask: Some(mask.context("nothing to change: see --help")?),
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(pools.update_pool)).await?;
        let pool = reply.pool.clone().unwrap_or_default();
        out.show(&reply, [&pool.name], || summary("Updated", &pool))
    }
}

async fn list(berth: &Session, out: Output) -> Result<Exit> {
    let reply = berth.list(v1::ListPoolsRequest::default(), None, rpc!(pools.list_pools)).await?;
    out.show_list(
        &reply,
        "No pools found. Requests go to the whole fleet.",
        |pool| &pool.name,
        |table| {
            table
                .column("NAME", |pool| &pool.name)
                .column("STATE", state)
                .spare("STRATEGY", |pool| pool.strategy().text())
                .spare("PRIORITY", |pool| shown(pool.priority))
                .folded("CLUSTERS", |pool| pool.clusters.join(", "))
                .wide("THRESHOLD", |pool| shown(pool.admission_threshold))
                .wide("MIN READY", |pool| shown(pool.min_ready_fraction))
        },
    )
}

fn shown(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

fn state(pool: &v1::Pool) -> &'static str {
    match (pool.disabled, pool.is_default) {
        (true, _) => "disabled",
        (false, true) => "default",
        (false, false) => "enabled",
    }
}

fn summary(verb: &str, pool: &v1::Pool) -> Vec<String> {
    let (clusters, strategy) = (counted(pool.clusters.len(), "cluster"), pool.strategy().text());
    vec![sentence(format!("{verb} the pool {}: {clusters}, by {strategy}.", pool.name))]
}

fn described(pool: &v1::Pool, out: Output) -> Vec<String> {
    let facts = Details::default()
        .with("Pool", &pool.name)
        .with("Description", &pool.description)
        .with("State", state(pool))
        .with("Strategy", pool.strategy().text())
        .with("Priority", shown(pool.priority))
        .with("Threshold", shown(pool.admission_threshold))
        .with("Min ready", shown(pool.min_ready_fraction))
        .with("Created", time(pool.create_time));
    vec![facts.render(), cluster::brief_table(&pool.members, out)]
}
