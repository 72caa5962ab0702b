//! The commands of `berth cluster` that tell what is wrong with a cluster, or is about to be.

mod certs;
mod crash_loops;
mod nodes;
pub(super) mod results;
pub(super) mod settings;
mod upgrade;

use anyhow::Result;

use crate::exit::Exit;
use crate::output::Output;
use crate::session::Session;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// List the fleet's certificates, soonest first, or import kubeadm's
    #[command(
        after_help = "Examples:\n  berth cluster certs\n  berth cluster certs --expiring\n  \
        berth cluster certs eu-1 -o wide\n  berth cluster certs import eu-1 -f certs.txt"
    )]
    Certs(certs::Certs),
    /// List a cluster's nodes, with their problems and what they use now
    #[command(after_help = "Examples:\n  berth cluster nodes eu-1 -o wide\n  \
        berth cluster nodes eu-1 --problems --hide-new")]
    Nodes(nodes::Nodes),
    /// Say whether a cluster may be upgraded to a version, and what comes next
    #[command(after_help = "Exits with 4 if something blocks it.\n\nExamples:\n  \
        berth cluster check-upgrade eu-1 1.35\n  berth cluster check-upgrade eu-1 v1.34.2+k3s1")]
    CheckUpgrade(upgrade::CheckUpgrade),
    /// List the pods that keep crashing, or delete them
    #[command(
        after_help = "Exits with 5 if some pod was left that was to be deleted.\n\nExamples:\n  \
        berth cluster crash-loops eu-1 --min-restarts 5\n  \
        berth cluster crash-loops eu-1 -n shop -l app=web --delete --dry-run"
    )]
    CrashLoops(crash_loops::CrashLoops),
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::Certs(certs) => certs.run(berth, out).await,
            Self::Nodes(nodes) => nodes.run(berth, out).await,
            Self::CheckUpgrade(check) => check.run(berth, out).await,
            Self::CrashLoops(pods) => pods.run(berth, out).await,
        }
    }
}
