//! `berth placement` and `berth queue`.

mod apply;
mod describe;
mod list;
mod moves;
mod wait;

use std::fmt;

use anyhow::{Result, bail};
use berth_model::quote;
use berth_proto::v1;

pub(crate) use self::describe::{chosen_clusters, saved_room, victims};
pub(crate) use self::list::{QUEUE_EXAMPLES, Queue};
use crate::exit::Exit;
use crate::output::{Output, qualified, sentence};
use crate::session::{Session, new_request_id, rpc};

pub(crate) const EXAMPLES: &str = "\
A placement is a standing request: it waits for room, and keeps that room until it is deleted. It is \
named TENANT/NAME, or NAME with --tenant or with no tenant.

Examples:
  berth placement apply ml/train -n train -f job.yaml --wait
  berth placement list
  berth placement delete ml/train";

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Create a placement, or change it to be as the flags say
    #[command(after_help = "\
        The flags are its whole spec, and the same again change nothing. Lack of room is no \
        error: it waits. Exits with 3 if it has given up, or has no room to give to --wait, \
        --dry-run or -o cluster.\n\nExamples:\n  \
        berth placement apply ml/train --request nvidia.com/gpu=8 --again --wait\n  \
        cluster=$(berth placement apply shop/web -n web -f app.yaml --wait -o cluster)\n  \
        berth placement apply shop/web -f app.yaml --min-clusters 2 --spread-by region\n  \
        berth placement apply shop/web -n web -f app.yaml --failover-after 5m\n  \
        berth placement apply shop/web -f app.yaml --max-clusters 3 --divide web\n  \
        berth placement apply dev/preview -f app.yaml --priority -10 --preemptible\n  \
        berth placement apply shop/web -f app.yaml --priority 100 --dry-run")]
    Apply(Box<apply::Apply>),
    /// Show a placement, and why it waits
    #[command(visible_alias = "describe", after_help = "Examples:\n  berth placement get ml/train")]
    Get(Target),
    /// List placements, by tenant and name
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  berth placement list --tenant ml --state waiting\n  \
        berth placement list --watch"
    )]
    List(list::List),
    /// Wait until it is placed, and show its place in the queue meanwhile
    #[command(after_help = "Exits with 3 if it gives up, or --timeout passes.\n\nExamples:\n  \
        berth placement wait ml/train --timeout 2h -o cluster")]
    Wait(wait::Wait),
    /// Move it off a cluster: hold room on another, and list both until the new pods are Ready
    #[command(after_help = "\
        Berth deploys nothing: deploy to the new cluster, and remove what it stops listing. With no \
        room elsewhere it stays, and waits. Exits with 3 if --dry-run finds no room, or if it is \
        still there after --wait.\n\nExamples:\n  \
        berth placement move shop/web --from eu-1 --wait\n  \
        berth placement move shop/web --from eu-1 --to eu-2 --dry-run\n  \
        berth placement move shop/web --cancel")]
    Move(moves::Move),
    /// Delete it and release its room; its pods take room until they are gone
    #[command(visible_alias = "rm", after_help = "Examples:\n  berth placement delete ml/train")]
    Delete(Delete),
}

#[derive(clap::Args, Debug)]
pub struct Target {
    /// TENANT/NAME, or NAME
    placement: String,
    /// Whose it is; the name is then taken whole, with any slash
    #[arg(long)]
    tenant: Option<String>,
}

#[derive(clap::Args, Debug)]
pub struct Delete {
    #[command(flatten)]
    target: Target,
    /// Delete it only if this is its owner, or it has none
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Name {
    tenant: String,
    name: String,
}

impl Name {
    fn of(placement: &v1::Placement) -> Self {
        Self { tenant: placement.tenant.clone(), name: placement.name.clone() }
    }

    fn request(&self) -> v1::GetPlacementRequest {
        v1::GetPlacementRequest {
            tenant: self.tenant.clone(),
            name: self.name.clone(),
            ..Default::default()
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&qualified(&self.tenant, &self.name))
    }
}

impl Target {
    fn name(&self) -> Result<Name> {
        let (tenant, name) = match (self.placement.split_once('/'), self.tenant.as_deref()) {
            (Some((tenant, name)), given) if given.is_none_or(|given| given == tenant) => {
                (tenant, name)
            }
            (_, tenant) => (tenant.unwrap_or_default(), &*self.placement),
        };
        if name.is_empty() {
            bail!("{} has no name: write TENANT/NAME, or NAME", quote(&self.placement));
        }
        Ok(Name { tenant: tenant.into(), name: name.into() })
    }
}

/// What `-o name` or `-o cluster` prints.
fn names(placement: &v1::Placement, out: Output) -> Vec<String> {
    if out == Output::Cluster {
        placement.clusters.clone()
    } else {
        vec![Name::of(placement).to_string()]
    }
}

impl Command {
    /// Whether it takes `-o cluster`.
    pub(crate) fn gives_a_cluster(&self) -> bool {
        matches!(self, Self::Apply(_) | Self::Get(_) | Self::Wait(_) | Self::Move(_))
    }

    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::Apply(apply) => apply.run(berth, out).await,
            Self::Get(target) => target.describe(berth, out).await,
            Self::List(list) => list.run(berth, out).await,
            Self::Wait(wait) => wait.run(berth, out).await,
            Self::Move(to_move) => to_move.run(berth, out).await,
            Self::Delete(delete) => delete.run(berth, out).await,
        }
    }
}

impl Delete {
    async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let named = self.target.name()?;
        let (Name { tenant, name }, owner) = (named.clone(), self.owner.unwrap_or_default());
        let request =
            v1::DeletePlacementRequest { tenant, name, owner, request_id: new_request_id()? };
        let reply = berth.call(request, rpc!(placements.delete_placement)).await?;
        let text = match reply.existed {
            true => format!(
                "Deleted the placement {named}. Its pods, if any, take room until they are gone."
            ),
            false => format!("There is no placement {named}."),
        };
        out.show(&reply, [named.to_string()], || vec![sentence(text)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slash_parts_tenant_and_name_unless_another_tenant_is_given() {
        for (placement, tenant, meant) in [
            ("ml/train", None, ("ml", "train")),
            ("ml/train", Some("ml"), ("ml", "train")),
            ("train", None, ("", "train")),
            ("train", Some("ml"), ("ml", "train")),
            ("runs/7", Some("ml"), ("ml", "runs/7")),
            ("ml/runs/7", None, ("ml", "runs/7")),
        ] {
            let found = Target { placement: placement.into(), tenant: tenant.map(Into::into) }
                .name()
                .unwrap();
            assert_eq!((&*found.tenant, &*found.name), meant);
        }
        assert!(Target { placement: "ml/".into(), tenant: None }.name().is_err());
    }
}
