//! Measures how long a stream's entries wait to be read.

use std::time::{Duration, SystemTime};

use opentelemetry::KeyValue;
use opentelemetry::metrics::Histogram;

#[derive(Clone)]
pub(crate) struct Lag {
    waits: Histogram<f64>,
    stream: &'static str,
}

impl Lag {
    pub(crate) fn of(stream: &'static str) -> Self {
        let waits = opentelemetry::global::meter("berth")
            .f64_histogram("berth.stream.lag")
            .with_description("How long a stream's entries wait to be read")
            .with_unit("s")
            .with_boundaries(vec![0.002, 0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 60.0])
            .build();
        Self { waits, stream }
    }

    pub(crate) fn record(&self, written: SystemTime) {
        let wait = written.elapsed().unwrap_or_default();
        self.waits.record(wait.as_secs_f64(), &[KeyValue::new("stream", self.stream)]);
    }

    pub(crate) fn record_entry(&self, redis_id: &str) {
        if let Some(millis) = millis_of(redis_id) {
            self.record(SystemTime::UNIX_EPOCH + Duration::from_millis(millis));
        }
    }
}

/// Redis's clock when it took the entry with this id.
pub(crate) fn millis_of(redis_id: &str) -> Option<u64> {
    redis_id.split_once('-')?.0.parse().ok()
}
