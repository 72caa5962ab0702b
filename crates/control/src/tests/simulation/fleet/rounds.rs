//! Runs one round of a controller, and ends the leader's term at the commit of what it found.

use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use berth_scheduler::Surveyor;
use tokio::task::yield_now;

use super::faults::{Faults, Sender, serve_until_batch};
use crate::controllers::{Controller, MoveController};
use crate::leader::LeaderState;
use crate::tests::simulation::leader::{Fault, Leader, NOW};

pub enum Round {
    Idle,
    /// It has woken the queue, which has yet to run.
    Worked,
    Interrupted(Fault),
}

pub async fn move_round(
    leader: &mut Leader,
    controller: &mut MoveController,
    faults: &mut Faults,
) -> Result<Round> {
    let control = Arc::clone(&leader.control);
    let mut round = pin!(controller.reconcile(&control));
    if let Some(outcome) = serve_until_batch(leader, round.as_mut(), Sender::Itself, 2).await {
        return Ok(outcome.map(|()| Round::Idle)?);
    }
    let fault = faults.at_next_round();
    let outcome = leader.run(round, fault).await;
    Ok(fault.map_or(outcome.map(|()| Round::Worked), |it| Ok(Round::Interrupted(it)))?)
}

/// Watching the queue's own round would not tell this repeatably. It only aims the faults.
pub async fn queue_has_work(leader: &mut Leader) -> Result<bool> {
    let (control, mut has_work) = (Arc::clone(&leader.control), false);
    let snapshot = |state: &mut LeaderState| Ok(Box::new(state.ledger.snapshot()));
    let ledger = leader.serve(control.leader.call(snapshot)).await?;
    let patience = control.settings.queue_patience;
    Surveyor::default().survey(*ledger, patience, NOW.get(), |it| has_work |= !it.is_empty());
    Ok(has_work)
}

pub async fn interrupt_queue(leader: &mut Leader, fault: Fault) {
    let control = Arc::clone(&leader.control);
    let mut round = pin!(control.queue.next_round());
    let is_over = serve_until_batch(leader, round.as_mut(), Sender::Task, 2).await.is_some();
    let end_of_term = async {
        while control.leader.is_here() {
            yield_now().await;
        }
    };
    // A round never ends once its leader has gone.
    let rest_of_round = async {
        if !is_over && matches!(fault, Fault::CommitRefused | Fault::CrashAfterReply) {
            tokio::select! {
                biased;
                () = round => {}
                () = end_of_term => {}
            }
        }
    };
    leader.run(rest_of_round, Some(fault)).await;
}
