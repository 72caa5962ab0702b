//! `berth cluster check-upgrade`.

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::output::{ApiEnum, Details, Output, sentence};
use crate::session::{Session, rpc};

#[derive(clap::Args, Debug)]
pub struct CheckUpgrade {
    /// The cluster's name
    name: String,
    /// The version to reach; with no patch, any of the series will do
    version: String,
}

impl CheckUpgrade {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let Self { name, version } = self;
        let request =
            v1::CheckUpgradeRequest { cluster: name.clone(), target_version: version.clone() };
        let reply = berth.call(request, rpc!(maintenance.check_upgrade)).await?;
        let is_blocked = !reply.blockers.is_empty();
        let headline = match reply.next_step() {
            _ if is_blocked => format!("{name} may not be upgraded to {version} now."),
            v1::UpgradeStep::None => format!("{name} has reached {version}."),
            _ => format!("{name} may be upgraded to {version}."),
        };
        let workers = match (reply.outdated_nodes, reply.worker_nodes) {
            (_, 0) => "none".into(),
            (behind, all) => format!("{behind} of {all} behind"),
        };
        let facts = Details::default()
            .with("next", reply.next_step().text().replace('-', " "))
            .with("control plane", &reply.control_plane_version)
            .with("oldest worker", &reply.oldest_worker_version)
            .with("workers", workers)
            .with_each("blockers", reply.blockers.iter().map(|blocker| &blocker.message))
            .with_each("warnings", &reply.warnings);
        out.show(&reply, [&name], || vec![facts.under(sentence(headline))])?;
        Ok(if is_blocked { Exit::ClusterUnhealthy } else { Exit::Done })
    }
}
