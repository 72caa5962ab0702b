//! `berth cluster`.

mod bootstrap;
mod checks;
mod credentials;
mod describe;
mod health;
mod lifecycle;
mod list;
pub(crate) mod node_template;
mod registration;
mod removal;
mod resources;
mod suspension;

use anyhow::Result;
use berth_proto::v1;

pub(crate) use self::list::brief_table;
use crate::exit::Exit;
use crate::output::Output;
use crate::session::{Session, rpc};

pub(crate) const EXAMPLES: &str = "\
Examples:
  berth cluster add dev
  berth cluster list
  berth cluster describe dev";

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Register a cluster from a kubeconfig, and bootstrap it
    #[command(after_help = "Examples:\n  berth cluster add dev --skip-bootstrap\n  \
        berth cluster add eu-1 --kubeconfig eu-1.yaml --weight 3 --label tier=gold\n  \
        berth cluster add eks-1 --context prod --service-account\n  \
        berth cluster add lab --pod-overhead cpu=100m,memory=128Mi \\\n    \
        --node-template name=big,max=4,cpu=16,memory=64Gi,label=pool=big")]
    Add(Box<registration::Registration>),
    /// List the clusters, with their health and how full they are
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  \
        berth cluster list -l region=eu-west-1 -o wide\n  berth cluster list --watch"
    )]
    List(list::List),
    /// Show a cluster's line of the list, or all of it as data
    #[command(after_help = "Examples:\n  berth cluster get eu-1 -o yaml")]
    Get(Named),
    /// Show a cluster's settings, health, checks and room
    #[command(after_help = "Examples:\n  berth cluster describe eu-1")]
    Describe(Named),
    /// Change a cluster's settings or credentials
    #[command(after_help = "\
        Labels, node templates, add-ons and members are merged with those that it has, by name. \
        Its credentials change only with --kubeconfig, --context or --service-account.\n\nExamples:\n  \
        berth cluster update eu-1 --state maintenance\n  \
        berth cluster update eu-1 --label tier=gold --remove-label trial\n  \
        berth cluster update eu-1 --addon name=dns,check=deployment/dns/coredns\n  \
        berth cluster update eu-1 --member-override cp-2=203.0.113.7:6443\n  \
        berth cluster update eu-1 --kubeconfig renewed.yaml")]
    Update(Box<registration::Update>),
    /// Forget a cluster, and revoke the credentials issued on it; its workloads stay
    #[command(after_help = "Exits with 3 if some allocation fitted nowhere else.\n\nExamples:\n  \
        berth cluster delete eu-1\n  berth cluster delete eu-1 --reassign")]
    Delete(removal::Delete),
    /// Put a cluster into maintenance, and hold room elsewhere for its allocations
    #[command(after_help = "\
        Berth moves no workload: each owner deploys to the new cluster and releases the old \
        allocation. Exits with 3 if some allocation fits nowhere else.\n\nExamples:\n  \
        berth cluster drain eu-1 --dry-run\n  berth cluster drain eu-1 --hold 4h")]
    Drain(removal::Drain),
    /// Probe and check a cluster now
    #[command(after_help = "Exits with 4 unless it is healthy.\n\nExamples:\n  \
        berth cluster probe eu-1")]
    Probe(Named),
    /// Show how a cluster's room is spent, in total and node by node
    #[command(after_help = "Examples:\n  berth cluster resources eu-1 -o wide\n  \
        berth cluster resources eu-1 --by-namespace")]
    Resources(resources::Resources),
    /// List a cluster's changes of health, newest first
    #[command(after_help = "Examples:\n  berth cluster history eu-1 --limit 10")]
    History(health::History),
    /// Have the server try a kubeconfig, and store nothing
    #[command(after_help = "Exits with 4 if it cannot connect.\n\nExamples:\n  \
        berth cluster test --context prod\n  berth cluster test --kubeconfig - < eu-1.yaml")]
    Test(credentials::Source),
    /// Print a cluster's stored kubeconfig, secrets included; the server logs it
    #[command(after_help = "Examples:\n  (umask 077; berth cluster export eu-1 > eu-1.kubeconfig)")]
    Export(Named),
    /// Show the default cluster, or choose it; placement ignores it
    #[command(after_help = "Examples:\n  berth cluster default -o name\n  \
        berth cluster default eu-1")]
    Default {
        /// The cluster that is to be the default
        name: Option<String>,
    },
    #[command(flatten)]
    Bootstrap(bootstrap::Command),
    #[command(flatten)]
    Checks(checks::Command),
    #[command(flatten)]
    Lifecycle(lifecycle::Command),
}

#[derive(clap::Args, Debug)]
pub struct Named {
    /// The cluster's name
    name: String,
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::Add(registration) => registration.add(berth, out).await,
            Self::List(list) => list.run(berth, out).await,
            Self::Get(Named { name }) => list::one(berth, out, name).await,
            Self::Describe(Named { name }) => describe::run(berth, out, name).await,
            Self::Update(update) => update.run(berth, out).await,
            Self::Delete(delete) => delete.run(berth, out).await,
            Self::Drain(drain) => drain.run(berth, out).await,
            Self::Probe(Named { name }) => health::probe(berth, out, name).await,
            Self::Resources(resources) => resources.run(berth, out).await,
            Self::History(history) => history.run(berth, out).await,
            Self::Test(source) => source.test(berth, out).await,
            Self::Export(Named { name }) => credentials::export(berth, out, name).await,
            Self::Bootstrap(command) => command.run(berth, out).await,
            Self::Checks(command) => command.run(berth, out).await,
            Self::Lifecycle(command) => command.run(berth, out).await,
            Self::Default { name: None } => list::default(berth, out).await,
            Self::Default { name: Some(name) } => {
                registration::make_default(berth, out, name).await
            }
        }
    }
}

async fn get(berth: &Session, name: &str) -> Result<v1::GetClusterResponse> {
    berth.call(v1::GetClusterRequest { name: name.into() }, rpc!(clusters.get_cluster)).await
}

/// Those of `facts` that are known, in brackets after a space.
fn in_brackets(facts: &[&str]) -> String {
    let known: Vec<_> = facts.iter().copied().filter(|fact| !fact.is_empty()).collect();
    if known.is_empty() { String::new() } else { format!(" ({})", known.join(", ")) }
}
