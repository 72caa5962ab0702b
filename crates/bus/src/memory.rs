//! The in-process twin of a Redis stream.

use std::time::SystemTime;

use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self};

use crate::lag::Lag;

/// A reader that falls further behind loses the oldest entries, as it would to trimming.
const CAPACITY: usize = 4096;

#[derive(Clone)]
pub(crate) struct MemoryStream<T>(broadcast::Sender<(T, SystemTime)>, Lag);

impl<T: Clone> MemoryStream<T> {
    pub(crate) fn new(name: &'static str) -> Self {
        Self(broadcast::Sender::new(CAPACITY), Lag::of(name))
    }

    pub(crate) fn publish(&self, entry: T) {
        // Having no reader is no error.
        self.0.send((entry, SystemTime::now())).ok();
    }

    pub(crate) fn subscribe(&self) -> MemoryReader<T> {
        MemoryReader(self.0.subscribe(), self.1.clone())
    }
}

pub(crate) struct MemoryReader<T>(broadcast::Receiver<(T, SystemTime)>, Lag);

impl<T: Clone> MemoryReader<T> {
    pub(crate) async fn next(&mut self) -> T {
        loop {
            match self.0.recv().await {
                Ok((entry, written)) => {
                    self.1.record(written);
                    return entry;
                }
                Err(RecvError::Lagged(lost)) => {
                    tracing::warn!(lost, "a stream's reader fell behind")
                }
                Err(RecvError::Closed) => std::future::pending().await,
            }
        }
    }
}
