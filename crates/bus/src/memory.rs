//! The in-process twin of a Redis stream.

use tokio::sync::broadcast::{self, error::RecvError};

/// A reader that falls further behind loses the oldest entries, as it would to trimming.
const CAPACITY: usize = 4096;

#[derive(Clone)]
pub(crate) struct MemoryStream<T>(broadcast::Sender<T>);

impl<T: Clone> MemoryStream<T> {
    pub(crate) fn new() -> Self {
        Self(broadcast::Sender::new(CAPACITY))
    }

    pub(crate) fn publish(&self, entry: T) {
        // Having no reader is no error.
        self.0.send(entry).ok();
    }

    pub(crate) fn subscribe(&self) -> MemoryReader<T> {
        MemoryReader(self.0.subscribe())
    }
}

pub(crate) struct MemoryReader<T>(broadcast::Receiver<T>);

impl<T: Clone> MemoryReader<T> {
    pub(crate) async fn next(&mut self) -> T {
        loop {
            match self.0.recv().await {
                Ok(entry) => return entry,
                Err(RecvError::Lagged(lost)) => {
                    tracing::warn!(lost, "a stream's reader fell behind")
                }
                Err(RecvError::Closed) => std::future::pending().await,
            }
        }
    }
}
