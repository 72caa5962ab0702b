//! `berth cluster upgrade`, `pause`, `resume`, `wait` and `teardown`.

mod plans;

use std::time::Duration;

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::operation::Follow;
use crate::output::Output;
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Upgrade the control plane, and then the node groups one at a time
    #[command(after_help = "\
        Nothing is placed on the cluster meanwhile. After a failure, run it again to go on from \
        there. A dry run exits with 4 if something blocks the upgrade.\n\nExamples:\n  \
        berth cluster upgrade eu-1 1.35.1 --dry-run\n  berth cluster upgrade eu-1 1.35.1 --timeout 1h")]
    Upgrade {
        #[command(flatten)]
        on: ClusterFlags,
        /// The version to reach
        version: String,
        /// Show the plan, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Put a cluster into maintenance, and scale its node groups to zero
    #[command(after_help = "Examples:\n  berth cluster pause lab")]
    Pause {
        #[command(flatten)]
        on: ClusterFlags,
        /// Go ahead though it has live allocations, whose pods lose their nodes
        #[arg(long)]
        force: bool,
    },
    /// Restore a paused cluster's node groups, and wait for them
    #[command(after_help = "Examples:\n  berth cluster resume lab")]
    Resume(ClusterFlags),
    /// Wait until a cluster's workers are ready
    #[command(after_help = "Examples:\n  berth cluster wait eu-1 --timeout 10m\n  \
        berth cluster wait eu-1 --node-group workers --version 1.35")]
    Wait {
        #[command(flatten)]
        on: ClusterFlags,
        /// Also wait until they run this version, or a later one
        #[arg(long)]
        version: Option<String>,
        /// Wait for this group alone
        #[arg(long, value_name = "GROUP")]
        node_group: Option<String>,
        /// Also wait until there are this many
        #[arg(long, value_name = "COUNT", conflicts_with = "node_group")]
        min_workers: Option<u32>,
    },
    /// Delete cert-manager's certificates and issuers, before a cluster is retired
    #[command(after_help = "Examples:\n  berth cluster teardown eu-1 --dry-run\n  \
        berth cluster teardown eu-1 --confirm eu-1")]
    Teardown {
        #[command(flatten)]
        on: ClusterFlags,
        /// The cluster's name again, since this cannot be undone
        #[arg(long, value_name = "NAME", required_unless_present = "dry_run")]
        confirm: Option<String>,
        /// Count what would be deleted, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args, Debug)]
pub struct ClusterFlags {
    /// The cluster's name
    name: String,
    /// How long any one wait may take [default: 30m]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
    #[command(flatten)]
    follow: Follow,
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let (Self::Upgrade { on, .. }
        | Self::Pause { on, .. }
        | Self::Resume(on)
        | Self::Wait { on, .. }
        | Self::Teardown { on, .. }) = &self;
        let (cluster, follow, request_id) = (on.name.clone(), on.follow, new_request_id()?);
        let timeout = on.timeout.map(berth_proto::duration);
        let operation = match self {
            Self::Upgrade { version, dry_run, .. } => {
                let request =
                    v1::UpgradeClusterRequest { cluster, version, dry_run, timeout, request_id };
                let reply = berth.call(request.clone(), rpc!(lifecycle.upgrade_cluster)).await?;
                if dry_run {
                    return plans::upgrade(out, &request, &reply);
                }
                reply.operation
            }
            Self::Pause { force, .. } => {
                let request = v1::PauseClusterRequest { cluster, force, timeout, request_id };
                berth.call(request, rpc!(lifecycle.pause_cluster)).await?.operation
            }
            Self::Resume(_) => {
                let request = v1::ResumeClusterRequest { cluster, timeout, request_id };
                berth.call(request, rpc!(lifecycle.resume_cluster)).await?.operation
            }
            Self::Wait { version, node_group, min_workers, .. } => {
                let request = v1::WaitForWorkersRequest {
                    cluster,
                    version: version.unwrap_or_default(),
                    node_group: node_group.unwrap_or_default(),
                    min_workers: min_workers.unwrap_or_default(),
                    timeout,
                    request_id,
                };
                berth.call(request, rpc!(lifecycle.wait_for_workers)).await?.operation
            }
            Self::Teardown { confirm, dry_run, .. } => {
                let (confirm, addons) = (confirm.unwrap_or_default(), Vec::new());
                let request = v1::TearDownClusterRequest {
                    cluster,
                    confirm,
                    addons,
                    dry_run,
                    timeout,
                    request_id,
                };
                let reply = berth.call(request, rpc!(lifecycle.tear_down_cluster)).await?;
                if dry_run {
                    return plans::teardown(out, &reply);
                }
                reply.operation
            }
        };
        follow.run(berth, out, operation).await
    }
}
