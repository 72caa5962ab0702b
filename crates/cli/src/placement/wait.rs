//! `berth placement wait`, which `apply --wait` shares.

use std::time::Duration;

use anyhow::Result;
use berth_client::is_outage;
use berth_proto::v1::{self, PlacementState};
use tokio::time::{Instant, sleep};

use super::{Name, Target, describe, names};
use crate::exit::Exit;
use crate::output::{Output, aside, note, warn};
use crate::session::{Session, rpc};

/// A position changes with other placements, of which a watch of this one says nothing.
const POLL: Duration = Duration::from_millis(500);
/// A busy fleet changes the figures in a message all the time.
const FIGURES_EVERY: Duration = Duration::from_secs(30);
const POSITION_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args, Debug)]
pub struct Wait {
    #[command(flatten)]
    target: Target,
    /// Stop waiting after this long; the placement stays in the queue
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
}

/// Done only if it has, or has had, the room that its spec asks.
pub(super) fn exit(placement: &v1::Placement) -> Exit {
    match placement.state() {
        PlacementState::Placed | PlacementState::Finished => Exit::Done,
        PlacementState::Waiting | PlacementState::Degraded | PlacementState::Expired => {
            Exit::NothingFits
        }
        PlacementState::Deleted | PlacementState::Unspecified => Exit::Failed,
    }
}

fn is_news(told: &v1::Placement, now: &v1::Placement, silence: Duration) -> bool {
    (told.wait_reason, &told.saved_room, &told.moves)
        != (now.wait_reason, &now.saved_room, &now.moves)
        || (told.queue_position != now.queue_position && silence >= POSITION_EVERY)
        || (told.message != now.message && silence >= FIGURES_EVERY)
}

/// Shows how it stands for as long as it `goes_on`, or until `timeout` has passed. It outlasts any
/// outage. Returns it as it then is, and whether there was anything to wait for.
pub(super) async fn follow(
    berth: &Session,
    mut placement: v1::Placement,
    goes_on: impl Fn(&v1::Placement) -> bool,
    timeout: Option<Duration>,
) -> Result<(v1::Placement, bool)> {
    let (request, mut told) = (Name::of(&placement).request(), None::<(v1::Placement, Instant)>);
    let follow = async {
        let mut is_down = false;
        while goes_on(&placement) {
            if told.as_ref().is_none_or(|(told, time)| is_news(told, &placement, time.elapsed())) {
                note(&describe::standing(&placement, false));
                told = Some((placement.clone(), Instant::now()));
            }
            sleep(POLL).await;
            match berth.attempt(request.clone(), rpc!(placements.get_placement)).await {
                Ok(reply) => (placement, is_down) = (reply.placement.unwrap_or_default(), false),
                Err(status) if !is_outage(&status) => return Err(berth.explain(&status)),
                Err(_) if std::mem::replace(&mut is_down, true) => {}
                Err(_) => {
                    note("Berth does not answer. The placement keeps its place. Trying again...")
                }
            }
        }
        Ok(())
    };
    match tokio::time::timeout(timeout.unwrap_or(Duration::MAX), follow).await {
        Ok(followed) => followed?,
        Err(_) if placement.queue_position > 0 => {
            note("--timeout has passed. The placement stays in the queue.")
        }
        Err(_) => note("--timeout has passed. The move goes on."),
    }
    Ok((placement, told.is_some()))
}

/// Returns it once it has left the queue, or `timeout` has passed.
pub(super) async fn until_placed(
    berth: &Session,
    placement: v1::Placement,
    timeout: Option<Duration>,
) -> Result<v1::Placement> {
    let (placement, has_waited) =
        follow(berth, placement, |it| it.queue_position > 0, timeout).await?;
    if placement.state() == PlacementState::Placed && has_waited {
        // Its admission may have warned, as of the order in which to create the pods.
        let request = v1::GetDecisionRequest { id: placement.decision_id.clone() };
        let reply = berth.attempt(request, rpc!(allocator.get_decision)).await;
        reply.into_iter().flat_map(|it| it.decision).for_each(|it| warn(&it.warnings));
    }
    Ok(placement)
}

impl Wait {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let reply =
            berth.call(self.target.name()?.request(), rpc!(placements.get_placement)).await?;
        let placement =
            until_placed(berth, reply.placement.unwrap_or_default(), self.timeout).await?;
        let (exit, text) =
            (exit(&placement), vec![describe::in_short(&placement, None, false, out)]);
        if out == Output::Cluster && exit != Exit::Done {
            aside(text);
        } else {
            let names = names(&placement, out);
            let reply =
                v1::GetPlacementResponse { placement: Some(placement), ..Default::default() };
            out.show(&reply, names, || text)?;
        }
        Ok(exit)
    }
}
