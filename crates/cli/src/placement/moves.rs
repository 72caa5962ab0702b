//! `berth placement move`.

use std::time::Duration;

use anyhow::Result;
use berth_proto::v1;

use super::{Name, Target, describe, names, wait};
use crate::decision;
use crate::exit::Exit;
use crate::output::{Output, sentence, warn};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Move {
    #[command(flatten)]
    target: Target,
    /// The cluster to leave [default: its only one]
    #[arg(long, value_name = "CLUSTER")]
    from: Option<String>,
    /// The cluster to go to [default: the best that has room]
    #[arg(long, value_name = "CLUSTER")]
    to: Option<String>,
    /// Stay where it is: end the move, or the wait for one, and give the new room back
    #[arg(long, conflicts_with_all = ["to", "wait"])]
    cancel: bool,
    /// Show what would happen, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Return only once the new pods are Ready, and the old cluster is no longer listed
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long; the move goes on
    #[arg(long, requires = "wait", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
}

impl Move {
    fn headline(&self, reply: &v1::MovePlacementResponse, named: &Name) -> Option<String> {
        let text = match (self.cancel, reply.changed) {
            (true, true) if self.dry_run => format!("Would cancel the move of {named}."),
            (true, true) => format!("Cancelled the move of {named}."),
            (true, false) => format!("{named} has no move to cancel."),
            (false, false) => format!("That move of {named} has been asked for already."),
            (false, true) => return None,
        };
        Some(sentence(text))
    }

    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let named = self.target.name()?;
        let request = v1::MovePlacementRequest {
            tenant: named.tenant.clone(),
            name: named.name.clone(),
            from_cluster: self.from.clone().unwrap_or_default(),
            to_cluster: self.to.clone().unwrap_or_default(),
            cancel: self.cancel,
            dry_run: self.dry_run,
            request_id: new_request_id()?,
        };
        let mut reply = berth.call(request, rpc!(placements.move_placement)).await?;
        reply.decision.iter().for_each(|it| warn(&it.warnings));
        let mut placement = reply.placement.clone().unwrap_or_default();
        let is_meant =
            |it: &&v1::Move| self.from.as_ref().is_none_or(|from| it.from_cluster == *from);
        let own = placement.moves.iter().find(is_meant).cloned().filter(|_| !self.cancel);
        let mut has_failed =
            self.dry_run && own.as_ref().is_some_and(|it| it.to_clusters.is_empty());
        if let Some(v1::Move { from_cluster, .. }) = own.filter(|_| self.wait) {
            // A drain or a failover tries again after a move that was abandoned, and this waits for that too.
            let goes_on =
                |it: &v1::Placement| it.moves.iter().any(|it| it.from_cluster == from_cluster);
            (placement, _) = wait::follow(berth, placement, goes_on, self.timeout).await?;
            has_failed = placement.clusters.contains(&from_cluster);
            reply.placement = Some(placement.clone());
        }

        let mut text =
            vec![describe::in_short(&placement, self.headline(&reply, &named), self.dry_run, out)];
        if let Some(decision) = &reply.decision {
            text.push(describe::victims(decision, out));
            text.extend(
                self.dry_run.then(|| decision::grounds(decision, false, out)).into_iter().flatten(),
            );
        }
        out.show(&reply, names(&placement, out), || text)?;
        Ok(if has_failed { Exit::NothingFits } else { Exit::Done })
    }
}
