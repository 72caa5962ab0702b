//! Notices the placements that are to leave a cluster, and the moves that are over. The queue then
//! finds them room.

use std::sync::Arc;
use std::time::Duration;

use berth_model::placement::PlacementKey;
use berth_model::{Error, Reason, listed};
use berth_scheduler::{Brake, EndedMove, MoveOutcome, MoveScan};
use futures::{StreamExt, TryStreamExt, stream};
use opentelemetry::KeyValue;
use opentelemetry::metrics::Counter;
use strum::VariantArray;
use tokio::task::spawn_blocking;

use super::Controller;
use super::queue::IN_FLIGHT;
use crate::leader::LeaderState;
use crate::{Control, Result};

pub(super) const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct MoveController {
    /// Left out after a failure, so that the next round looks at every placement.
    scan: Option<MoveScan>,
    brake: Option<Brake>,
    ended: Counter<u64>,
}

fn label(outcome: MoveOutcome) -> [KeyValue; 1] {
    [KeyValue::new("outcome", <&str>::from(outcome))]
}

impl MoveController {
    pub(crate) fn new() -> Self {
        let meter = opentelemetry::global::meter("berth");
        let ended = meter
            .u64_counter("berth.moves")
            .with_description("Moves of placements that have ended, by outcome")
            .build();
        MoveOutcome::VARIANTS.iter().for_each(|it| ended.add(0, &label(*it)));
        Self { scan: None, brake: None, ended }
    }

    async fn tend(&self, control: &Control, placement: PlacementKey) -> Result<()> {
        let key = placement.clone();
        let step = move |state: &mut LeaderState| {
            state.attempt(move |ledger, now| Ok(ledger.tend(&key, now)))
        };
        for EndedMove { from, to, outcome } in control.leader.call_patiently(step).await? {
            let (from, to) = (listed(from), listed(to));
            self.ended.add(1, &label(outcome));
            match outcome {
                MoveOutcome::Finished => tracing::info!(%placement, from, to, "moved"),
                MoveOutcome::Abandoned => {
                    tracing::warn!(%placement, from, to, "abandoned a move whose pods did not become Ready");
                }
            }
        }
        Ok(())
    }

    fn note_brake(&mut self, brake: Option<Brake>) {
        match (std::mem::replace(&mut self.brake, brake), brake) {
            (None, Some(brake)) => tracing::warn!("failover is paused, since {brake}"),
            (Some(_), None) => tracing::info!("failover is no longer paused"),
            _ => {}
        }
    }
}

impl Controller for MoveController {
    const TASK: &str = "follow the moves of placements";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        if !*control.leader.readiness().borrow() {
            return Ok(());
        }
        let snapshot = |state: &mut LeaderState| {
            Ok(state
                .ledger
                .has_placements()
                .then(|| (Box::new(state.ledger.snapshot()), state.now)))
        };
        let Some((ledger, now)) = control.leader.call(snapshot).await? else { return Ok(()) };
        let mut scan = self.scan.take().unwrap_or_default();
        let look = move || (scan.due(&ledger, now), ledger.brake(now), scan);
        let (due, brake, scan) = spawn_blocking(look)
            .await
            .map_err(|it| Error::new(Reason::Internal, it.to_string()))?;
        self.note_brake(brake);
        if !due.is_empty() {
            let tended = stream::iter(due).map(|key| self.tend(control, key)).buffered(IN_FLIGHT);
            tended.try_collect::<()>().await?;
            control.queue.wake_up.notify_one();
        }
        self.scan = Some(scan);
        Ok(())
    }
}
