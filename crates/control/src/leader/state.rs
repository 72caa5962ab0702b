//! What a step works on: the ledger, and all else that goes into the next commit.

use std::time::Duration;

use berth_model::decision::Decision;
use berth_model::operation::{Operation, Origin, Task};
use berth_model::{ClusterId, Timestamp};
use berth_scheduler::{Ledger, Wait};
use berth_store::{Batch, DecisionRecord, Lease, NewOperation, Receipt, Store, Write};
use prost::Message;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::oneshot;

use super::patience::Attempts;
use super::probes::Probes;
use super::recent::Recent;
use crate::decisions::{DecisionMetrics, Tally};
use crate::messages::{self, RecordedDecision};
use crate::{Caller, Result};

/// What a step adds to a commit, besides its changes to the ledger.
enum Effect {
    Decision(DecisionRecord, Tally),
    Receipt(Receipt),
    Kubeconfig(ClusterId, SecretString),
    Operation(NewOperation),
    Write(Write),
}

pub(crate) struct LeaderState {
    pub(crate) ledger: Ledger,
    /// When the present step began.
    pub(crate) now: Timestamp,
    /// In whose name the present step records decisions and starts operations.
    pub(crate) caller: Caller,
    /// For making a [`Write`]. A step never waits for the database.
    pub(crate) store: Store,
    pub(crate) recent: Recent,
    pub(super) probes: Probes,
    /// Those of the present call.
    pub(super) attempts: Attempts,
    /// The calls that are to make their next attempt once a wait is over.
    pub(super) waiting: Vec<(Wait, oneshot::Sender<()>)>,
    /// Those of the present step.
    effects: Vec<Effect>,
    batch: Batch,
    /// Roughly: an allocation's row is no larger than its decision's, and is not counted.
    pub(super) batch_bytes: usize,
    next_version: i64,
    metrics: DecisionMetrics,
}

impl LeaderState {
    pub(super) fn new(ledger: Ledger, lease: Lease, store: Store, recent: Recent) -> Self {
        Self {
            ledger,
            now: Timestamp::default(),
            caller: Caller::default(),
            store,
            recent,
            probes: Probes::default(),
            attempts: Attempts::default(),
            waiting: Vec::new(),
            effects: Vec::new(),
            batch: Batch::default(),
            batch_bytes: 0,
            next_version: lease.first_version(),
            metrics: DecisionMetrics::new(),
        }
    }

    /// Runs one step. If it fails, all that it did is undone, but its refusals are still recorded.
    pub(super) fn transact<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let savepoint = self.ledger.savepoint();
        let result = step(self);
        if result.is_ok() {
            self.ledger.keep(savepoint);
        } else {
            self.ledger.roll_back_to(savepoint);
            self.effects
                .retain(|it| matches!(it, Effect::Decision(_, tally) if tally.is_refusal()));
        }
        self.add_effects_to_batch();
        result
    }

    fn add_effects_to_batch(&mut self) {
        let length = |secret: &SecretString| secret.expose_secret().len();
        for effect in self.effects.drain(..) {
            match effect {
                Effect::Decision(record, tally) => {
                    self.batch_bytes += record.size();
                    self.batch.decisions.push(record);
                    self.metrics.count(tally);
                }
                Effect::Receipt(receipt) => {
                    self.batch_bytes += receipt.reply.len();
                    self.batch.receipts.push(receipt.clone());
                    self.recent.insert(receipt);
                }
                Effect::Kubeconfig(cluster, kubeconfig) => {
                    self.batch_bytes += length(&kubeconfig);
                    self.batch.kubeconfigs.insert(cluster, kubeconfig);
                }
                Effect::Operation(operation) => {
                    self.batch_bytes += operation.payload.as_ref().map_or(0, length);
                    self.batch.operations.push(operation);
                }
                Effect::Write(write) => self.batch.writes.push(write),
            }
        }
    }

    /// Logs a decision, unless it is a dry run's, and returns it as it will be read back.
    pub(crate) fn record(&mut self, decision: &Decision) -> RecordedDecision {
        let message = messages::decision(decision, self.caller);
        if let Some(id) = decision.id {
            let record = DecisionRecord::new(id, decision, message.encode_to_vec());
            self.effects.push(Effect::Decision(record, Tally::of(decision)));
        }
        message
    }

    /// For a placement that leaves the queue with its room.
    pub(crate) fn count_wait(&self, waited: Duration) {
        self.metrics.count_wait(waited);
    }

    pub(crate) fn store_receipt(&mut self, receipt: Receipt) {
        self.effects.push(Effect::Receipt(receipt));
    }

    pub(crate) fn store_kubeconfig(&mut self, cluster: ClusterId, kubeconfig: SecretString) {
        self.effects.push(Effect::Kubeconfig(cluster, kubeconfig));
    }

    /// Adds a change of some other table to the next commit.
    pub(crate) fn write(&mut self, write: Write) {
        self.effects.push(Effect::Write(write));
    }

    /// A place in a lane, behind every operation so far.
    pub(crate) fn next_position(&mut self) -> i64 {
        self.next_version += 1;
        self.next_version - 1
    }

    /// Starts an operation with the next commit. Its `payload` is sealed.
    pub(crate) fn start_operation(
        &mut self,
        task: Task,
        payload: Option<SecretString>,
    ) -> Result<Operation> {
        self.start_operation_from(self.caller.origin(), task, payload)
    }

    pub(crate) fn start_operation_from(
        &mut self,
        origin: Origin,
        task: Task,
        payload: Option<SecretString>,
    ) -> Result<Operation> {
        let spec = self.ledger.new_operation(task, origin, self.now)?;
        let new = NewOperation { spec: spec.clone(), position: self.next_position(), payload };
        self.effects.push(Effect::Operation(new));
        Ok(spec.into())
    }

    /// All that the steps since the last call must have committed.
    pub(super) fn take_batch(&mut self, now: Timestamp) -> Batch {
        let (changes, first_version) = (self.ledger.take_changes(), self.next_version);
        let charges = self.ledger.take_charges(now);
        let versions = changes.allocations.len().max(changes.placements.len());
        self.next_version += i64::try_from(versions.max(charges.len().min(1))).unwrap_or(0);
        self.batch_bytes = 0;
        Batch { changes, first_version, charges, ..std::mem::take(&mut self.batch) }
    }
}
