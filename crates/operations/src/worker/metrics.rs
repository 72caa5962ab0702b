//! What a worker measures of its operations.

use std::time::Duration;

use berth_model::operation::{OperationKind, OperationState};
use berth_telemetry::duration_histogram;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram};
use strum::VariantNames;

const BOUNDS: [f64; 8] = [0.1, 0.5, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0];

pub(super) struct Metrics {
    delay: Histogram<f64>,
    duration: Histogram<f64>,
    ended: Counter<u64>,
    running: Gauge<u64>,
    unclaimed: Gauge<u64>,
}

fn labels(kind: &'static str, outcome: OperationState) -> [KeyValue; 2] {
    [KeyValue::new("kind", kind), KeyValue::new("outcome", <&str>::from(outcome))]
}

impl Metrics {
    pub(super) fn new() -> Self {
        use OperationState::{Cancelled, Failed, Succeeded};
        let meter = opentelemetry::global::meter("berth");
        let gauge = |name, text| meter.u64_gauge(name).with_description(text).build();
        let ended = meter.u64_counter("berth.operations.ended");
        let ended = ended.with_description("Operations that ended, by kind and outcome").build();
        // A histogram's series begins at one, which hides the first failure from an alert.
        for kind in OperationKind::VARIANTS {
            for outcome in [Succeeded, Failed, Cancelled] {
                ended.add(0, &labels(kind, outcome));
            }
        }
        Self {
            delay: duration_histogram(
                "berth.operation.delay",
                "How long operations wait to begin",
                &BOUNDS,
            ),
            duration: duration_histogram(
                "berth.operation.duration",
                "How long operations run, by kind and outcome",
                &BOUNDS,
            ),
            ended,
            running: gauge("berth.operations.running", "Operations that this worker has"),
            unclaimed: gauge(
                "berth.operations.unclaimed",
                "Operations whose turn it is, and that no worker has",
            ),
        }
    }

    pub(super) fn swept(&self, running: usize, unclaimed: usize) {
        self.running.record(running as u64, &[]);
        self.unclaimed.record(unclaimed as u64, &[]);
    }

    pub(super) fn began(&self, kind: OperationKind, waited: Duration) {
        self.delay.record(waited.as_secs_f64(), &[KeyValue::new("kind", <&str>::from(kind))]);
    }

    pub(super) fn ended(&self, kind: OperationKind, outcome: OperationState, took: Duration) {
        let labels = labels(kind.into(), outcome);
        self.duration.record(took.as_secs_f64(), &labels);
        self.ended.add(1, &labels);
    }
}
