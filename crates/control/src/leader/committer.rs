//! Group commit: makes a batch durable, and only then lets its replies and messages go.

use berth_bus::{ProbeRequest, Queue};
use berth_model::OperationId;
use berth_store::{Batch, Lease, Store, StoreError};
use opentelemetry::metrics::Histogram;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Responder;

/// What may leave the process once a batch is durable.
pub(super) struct Outbox {
    pub(super) responders: Vec<Responder>,
    pub(super) probes: Vec<ProbeRequest>,
    pub(super) operations: Vec<OperationId>,
}

/// It ends with the term, so that its callers do not wait on a database that has gone silent.
pub(super) type Commit = AbortOnDropHandle<Result<Outbox, StoreError>>;

pub(super) struct Committer {
    pub(super) store: Store,
    pub(super) lease: Lease,
    pub(super) lease_end: watch::Receiver<Instant>,
    pub(super) probes: mpsc::Sender<ProbeRequest>,
    pub(super) operations: Queue,
    pub(super) duration: Histogram<f64>,
}

impl Committer {
    /// `None` if there was nothing to write, and the outbox has been sent.
    pub(super) fn begin(&self, batch: Batch, outbox: Outbox) -> Result<Option<Commit>, StoreError> {
        if batch.is_empty() {
            // With no commit to fence them, answers rest on the lease's clock alone.
            if Instant::now() >= *self.lease_end.borrow() {
                return Err(StoreError::Deposed);
            }
            self.send(outbox);
            return Ok(None);
        }
        let (store, lease, duration) = (self.store.clone(), self.lease, self.duration.clone());
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let start = Instant::now();
            store.commit(lease, batch).await?;
            duration.record(start.elapsed().as_secs_f64(), &[]);
            Ok(outbox)
        }))))
    }

    /// A message that is lost here is made up for: the leader repeats its requests, and the workers
    /// sweep for operations.
    pub(super) fn send(&self, outbox: Outbox) {
        for request in outbox.probes {
            self.probes.try_send(request).ok();
        }
        for operation in outbox.operations {
            let queue = self.operations.clone();
            tokio::spawn(async move { queue.publish(operation).await });
        }
        outbox.responders.into_iter().for_each(|respond| respond());
    }
}
