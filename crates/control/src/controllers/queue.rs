//! Runs the queue: has a snapshot surveyed on another thread, and sends the loop each task found.

use std::sync::Arc;
use std::time::Duration;

use berth_model::{Error, Reason};
use berth_scheduler::{QueueTask, Surveyor};
use futures::{StreamExt, stream};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::spawn_blocking;

use super::Controller;
use crate::leader::LeaderState;
use crate::{Caller, Control, Result};

/// A survey tries only what has changed, so one that finds nothing new costs next to nothing.
pub(super) const INTERVAL: Duration = Duration::from_millis(200);
/// Enough to fill commits, and few enough that a caller's step waits only milliseconds behind them.
pub(super) const IN_FLIGHT: usize = 256;
/// In whose name its decisions are recorded. No token can have it.
const CALLER: &str = "(queue)";

#[derive(Clone, Copy, Default)]
struct Rounds {
    begun: u64,
    ended: u64,
}

/// How calls reach the controller.
#[derive(Default)]
pub(crate) struct QueueSignals {
    pub(crate) wake_up: Notify,
    rounds: watch::Sender<Rounds>,
}

impl QueueSignals {
    /// Ends with the first round that begins from now on.
    pub(crate) async fn next_round(&self) {
        let mut rounds = self.rounds.subscribe();
        let begun = rounds.borrow().begun;
        self.wake_up.notify_one();
        rounds.wait_for(|it| it.ended > begun).await.ok();
    }
}

#[derive(Default)]
pub(crate) struct QueueController {
    surveyor: Option<Box<Surveyor>>,
}

impl QueueController {
    async fn survey(
        &mut self,
        control: &Control,
        parts: mpsc::Sender<Vec<QueueTask>>,
    ) -> Result<()> {
        // Else the first cluster to report would get everything, or lose placements for nothing.
        if !*control.leader.readiness().borrow() {
            return Ok(());
        }
        let snapshot = |state: &mut LeaderState| {
            Ok(state.ledger.has_waiters().then(|| (Box::new(state.ledger.snapshot()), state.now)))
        };
        let (snapshot, surveyor) = (control.leader.call(snapshot).await?, self.surveyor.take());
        let patience = control.settings.queue_patience;
        if snapshot.is_none() && surveyor.is_none() {
            return Ok(());
        }
        // With an empty queue, the surveyor is only dropped there.
        let survey = move || {
            let ((ledger, now), mut surveyor) = (snapshot?, surveyor.unwrap_or_default());
            surveyor
                .survey(*ledger, patience, now, |part| drop(parts.blocking_send(part.to_vec())));
            Some(surveyor)
        };
        let surveyed = spawn_blocking(survey).await;
        self.surveyor = surveyed.map_err(|it| Error::new(Reason::Internal, it.to_string()))?;
        Ok(())
    }
}

/// Returns whether it led to a decision. The next survey finds a task again that has failed.
async fn perform(control: &Control, task: QueueTask) -> bool {
    let task = Arc::new(task);
    let step = move |state: &mut LeaderState| {
        state.caller = Caller::new(CALLER, None);
        let progress = state.attempt(move |ledger, now| Ok(ledger.perform(&task, now)))?;
        Ok(state.record_progress(progress).is_some())
    };
    let outcome = control.leader.call_patiently(step).await;
    outcome.inspect_err(|error| tracing::debug!(%error, "a waiter was not served")).unwrap_or(false)
}

impl Controller for QueueController {
    const TASK: &str = "try the placements that wait";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let QueueSignals { wake_up, rounds } = &control.queue;
        rounds.send_modify(|it| it.begun += 1);
        let (sender, mut parts) = mpsc::channel::<Vec<QueueTask>>(2);
        let perform_all = async {
            while let Some(part) = parts.recv().await {
                for together in part.split_inclusive(QueueTask::is_large) {
                    let done = stream::iter(together.to_vec())
                        .map(|task| perform(control, task))
                        .buffered(IN_FLIGHT);
                    if done.fold(false, async |any, has_decided| any || has_decided).await {
                        wake_up.notify_one();
                    }
                }
            }
        };
        tokio::join!(self.survey(control, sender), perform_all).0?;
        rounds.send_modify(|it| it.ended = it.begun);
        Ok(())
    }

    fn wake_up(control: &Control) -> Option<&Notify> {
        Some(&control.queue.wake_up)
    }
}
