//! Gauges of the placements and their queue, which only the leader has.

use std::sync::Arc;

use berth_model::placement::PlacementState;
use berth_scheduler::QueueSummary;
use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;
use strum::VariantArray;
use tokio::sync::watch;

use super::Controller;
use crate::{Control, Result};

type Reading = fn(&QueueSummary, &dyn AsyncInstrument<f64>);

const GAUGES: [(&str, &str, &str, Reading); 7] = [
    ("berth.placements", "", "Placements, by state", by_state),
    (
        "berth.placements.unconfirmed",
        "",
        "Placements that wait for their operator to confirm them",
        |it, gauge| {
            gauge.observe(it.unconfirmed as f64, &[]);
        },
    ),
    (
        "berth.queue.length",
        "",
        "Placements that wait, for a cluster, to grow or to move",
        |it, gauge| {
            gauge.observe(it.waiting as f64, &[]);
        },
    ),
    ("berth.queue.nominations", "", "Waiting placements for which room is saved", |it, gauge| {
        gauge.observe(it.nominations as f64, &[]);
    }),
    (
        "berth.queue.longest_wait",
        "s",
        "The longest present wait, but for suspended tenants'",
        |it, gauge| {
            gauge.observe(it.longest_wait.as_secs_f64(), &[]);
        },
    ),
    ("berth.moves.under_way", "", "Moves that wait for their new pods", |it, gauge| {
        gauge.observe(it.moves as f64, &[]);
    }),
    (
        "berth.failover.paused",
        "",
        "1 while the fault may be Berth's own, so that no failover starts",
        |it, gauge| {
            gauge.observe(f64::from(it.brake.is_some()), &[]);
        },
    ),
];

fn by_state(summary: &QueueSummary, gauge: &dyn AsyncInstrument<f64>) {
    for state in PlacementState::VARIANTS.iter().filter(|it| **it != PlacementState::Deleted) {
        let count = summary.by_state.get(state).copied().unwrap_or(0);
        gauge.observe(count as f64, &[KeyValue::new("state", <&str>::from(state))]);
    }
}

/// Like [`super::gauges::Gauges`], a copy that scrapes read.
#[derive(Clone)]
pub(super) struct QueueGauges(watch::Sender<Option<QueueSummary>>);

impl QueueGauges {
    pub(super) fn register() -> Self {
        let (meter, gauges) =
            (opentelemetry::global::meter("berth"), Self(watch::Sender::default()));
        for (name, unit, description, reading) in GAUGES {
            let summary = gauges.0.subscribe();
            let gauge =
                meter.f64_observable_gauge(name).with_unit(unit).with_description(description);
            gauge
                .with_callback(move |gauge| {
                    summary.borrow().iter().for_each(|it| reading(it, gauge))
                })
                .build();
        }
        gauges
    }
}

impl Controller for QueueGauges {
    const TASK: &str = "renew the queue's gauges";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let summary = control.leader.view(|ledger, now| Ok(ledger.queue_summary(now))).await?;
        self.0.send_replace(Some(summary));
        Ok(())
    }
}

impl Drop for QueueGauges {
    fn drop(&mut self) {
        self.0.send_replace(None);
    }
}
