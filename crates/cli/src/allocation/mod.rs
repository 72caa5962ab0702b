//! `berth allocation`.

mod describe;
mod lifecycle;
mod list;
mod naming;
pub(crate) mod pods;
mod redeploy;

use anyhow::Result;
use berth_proto::v1;

pub(crate) use self::describe::{held, pod_label};
pub(crate) use self::naming::{Purpose, id_of};
use crate::exit::Exit;
use crate::flags::Hold;
use crate::output::Output;
use crate::session::Session;

pub(crate) const EXAMPLES: &str = "\
An allocation is named by its id or, while it is live, by its application.

Examples:
  berth allocation list
  berth allocation resize shop --replicas 5
  berth allocation release shop";

pub(crate) const LIVE: [v1::AllocationState; 3] =
    [v1::AllocationState::Reserved, v1::AllocationState::Active, v1::AllocationState::Paused];

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// List the live allocations, newest first
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  \
        berth allocation list --cluster eu-1 -o wide\n  berth allocation list --left-behind\n  \
        berth allocation list --drifted\n  berth allocation list --tenant acme --watch"
    )]
    List(list::List),
    /// Show an allocation and its components
    #[command(
        visible_alias = "describe",
        after_help = "Examples:\n  \
        berth allocation get shop\n  berth allocation get shop --tenant acme -o yaml"
    )]
    Get(Target),
    /// Say that it is being deployed, so that it does not expire
    #[command(after_help = "Examples:\n  berth allocation confirm shop")]
    Confirm(lifecycle::Confirm),
    /// Keep its room held for longer, counted from now
    #[command(after_help = "Examples:\n  berth allocation extend shop --hold 1h")]
    Extend(TargetAndHold),
    /// Change what it needs, on the cluster that it has
    #[command(after_help = "\
        Manifests give the whole new demand. Flags change one component and keep all else. \
        Exits with 3 if it does not fit.\n\nExamples:\n  berth allocation resize shop --replicas 5\n  \
        berth allocation resize shop --component db --memory 4Gi\n  \
        berth allocation resize shop -f app.yaml --dry-run\n  \
        berth allocation resize shop --to-observed")]
    Resize(Box<redeploy::Resize>),
    /// Give up its compute, and keep its cluster and storage
    #[command(after_help = "Examples:\n  berth allocation pause shop")]
    Pause(Target),
    /// Hold a paused allocation's room again
    #[command(after_help = "Exits with 3 if its cluster has no room.\n\nExamples:\n  \
        berth allocation resume shop")]
    Resume(TargetAndHold),
    /// Hold room for it on another cluster
    #[command(after_help = "\
        What the flags leave unset is as the allocation has it. It stays live until it is \
        released. Exits with 3 if nothing fits.\n\nExamples:\n  berth allocation move shop\n  \
        berth allocation move shop --selector region=eu-west-1 --dry-run")]
    Move(Box<redeploy::Move>),
    /// Say that it cannot run where it was placed
    #[command(after_help = "Exits with 3 if it is to be placed again and nothing fits.\n\n\
        Examples:\n  berth allocation fail shop -m 'image pull failed' --reallocate")]
    Fail(lifecycle::Fail),
    /// Give it up; its pods take room until they are gone
    #[command(after_help = "Examples:\n  berth allocation release shop")]
    Release(Target),
}

#[derive(clap::Args, Debug)]
pub struct Target {
    /// Its id or, while it is live, its application
    allocation: String,
    /// Whose application it is [default: anyone's]
    #[arg(long)]
    tenant: Option<String>,
}

#[derive(clap::Args, Debug)]
pub struct TargetAndHold {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    hold: Hold,
}

impl Command {
    /// Whether it takes `-o cluster`.
    pub(crate) fn gives_a_cluster(&self) -> bool {
        matches!(self, Self::Get(_) | Self::Move(_))
    }

    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::List(list) => list.run(berth, out).await,
            Self::Get(target) => target.describe(berth, out).await,
            Self::Confirm(confirm) => confirm.run(berth, out).await,
            Self::Extend(holding) => holding.extend(berth, out).await,
            Self::Resize(resize) => resize.run(berth, out).await,
            Self::Pause(target) => target.pause(berth, out).await,
            Self::Resume(holding) => holding.resume(berth, out).await,
            Self::Move(moving) => moving.run(berth, out).await,
            Self::Fail(fail) => fail.run(berth, out).await,
            Self::Release(target) => target.release(berth, out).await,
        }
    }
}

impl Target {
    async fn id(&self, berth: &Session) -> Result<String> {
        self.id_to(Purpose::Other, berth).await
    }

    async fn id_to(&self, purpose: Purpose, berth: &Session) -> Result<String> {
        id_of(berth, &self.allocation, self.tenant.as_deref().unwrap_or_default(), purpose).await
    }
}
