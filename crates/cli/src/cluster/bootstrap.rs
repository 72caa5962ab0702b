//! `berth cluster bootstrap`, `unbootstrap` and `profiles`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use berth_proto::v1::{self, ObjectChange};

use crate::exit::Exit;
use crate::operation::Follow;
use crate::output::{ApiEnum, Output, Table, note};
use crate::planned;
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Install a profile in a cluster, or repair what has drifted
    #[command(after_help = "Examples:\n  berth cluster bootstrap eu-1 --dry-run\n  \
        berth cluster bootstrap lab --profile k3s")]
    Bootstrap {
        /// The cluster's name
        name: String,
        #[command(flatten)]
        choices: BootstrapFlags,
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        follow: Follow,
    },
    /// Remove what a bootstrap made
    #[command(after_help = "Examples:\n  berth cluster unbootstrap eu-1")]
    Unbootstrap {
        /// The cluster's name
        name: String,
        /// Delete the volumes too, and with them the registry's images
        #[arg(long)]
        delete_data: bool,
        #[command(flatten)]
        follow: Follow,
    },
    /// List the profiles that a cluster can be given
    #[command(after_help = "Examples:\n  berth cluster profiles -o wide")]
    Profiles,
}

#[derive(clap::Args, Debug)]
pub struct BootstrapFlags {
    /// What to install [default: what it has, else "default"]
    #[arg(long)]
    pub(super) profile: Option<String>,
    /// File with the registry's password [default: what it has, else a generated one]
    #[arg(long, value_name = "FILE")]
    registry_password_file: Option<PathBuf>,
}

impl BootstrapFlags {
    /// Without what an editor adds around it.
    pub(super) fn password(&self) -> Result<String> {
        let Some(file) = &self.registry_password_file else { return Ok(String::new()) };
        let text = std::fs::read_to_string(file)
            .with_context(|| format!("cannot read {}", file.display()))?;
        let password = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        anyhow::ensure!(!password.is_empty(), "{} is empty", file.display());
        Ok(password.into())
    }

    pub(super) fn are_given(&self) -> bool {
        self.profile.is_some() || self.registry_password_file.is_some()
    }
}

impl Command {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::Bootstrap { name, choices, dry_run, follow } => {
                let request = v1::BootstrapClusterRequest {
                    name,
                    registry_password: choices.password()?,
                    profile: choices.profile.unwrap_or_default(),
                    dry_run,
                    request_id: new_request_id()?,
                };
                let reply = berth.call(request, rpc!(clusters.bootstrap_cluster)).await?;
                if dry_run {
                    show_plan(&reply, out)
                } else {
                    follow.run(berth, out, reply.operation).await
                }
            }
            Self::Unbootstrap { name, delete_data, follow } => {
                let request = v1::UnbootstrapClusterRequest {
                    name,
                    delete_data,
                    request_id: new_request_id()?,
                };
                let reply = berth.call(request, rpc!(clusters.unbootstrap_cluster)).await?;
                follow.run(berth, out, reply.operation).await
            }
            Self::Profiles => {
                let reply =
                    berth.call(v1::ListProfilesRequest {}, rpc!(clusters.list_profiles)).await?;
                out.show(&reply, reply.profiles.iter().map(|profile| &profile.name), || {
                    let table = Table::of(&reply.profiles, out)
                        .column("NAME", |profile| &profile.name)
                        .folded("DESCRIPTION", |profile| &profile.description)
                        .wide("STEPS", |profile| profile.steps.join(" "));
                    vec![table.render()]
                })
            }
        }
    }
}

fn show_plan(reply: &v1::BootstrapClusterResponse, out: Output) -> Result<Exit> {
    let objects = &reply.objects;
    out.show(reply, planned::names(objects), || planned::described(objects, "A bootstrap", out))?;
    if planned::count(objects, ObjectChange::NotOwned) > 0 {
        note("It would fail: Berth takes over no object that it does not own.");
        return Ok(Exit::Failed);
    }
    Ok(Exit::Done)
}

/// Where a cluster's bootstrap stands, in a line.
pub(super) fn status_line(cluster: &v1::Cluster) -> String {
    let v1::Preparation { profile, message, .. } = cluster.preparation.clone().unwrap_or_default();
    let profile = super::in_brackets(&[&profile]);
    let cause = if message.is_empty() { message } else { format!(": {message}") };
    format!("{}{profile}{cause}", cluster.bootstrap().text())
}
