//! The decision loop, with group commit.
//!
//! One commit is in flight at a time. Meanwhile the loop goes on deciding, and whatever has
//! gathered when that commit ends is the next one. If a commit fails, the term ends and drops every
//! answer that it still holds, since all of them may rest on what was lost.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_bus::ProbeRequest;
use berth_store::{Lease, StoreError};
use futures::future::OptionFuture;
use opentelemetry::metrics::Histogram;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval};
use tokio_util::task::AbortOnDropHandle;

use super::election::Candidate;
use super::{Desk, Job, Reply};

/// How often clusters that have not been observed are asked for again.
const TICK: Duration = Duration::from_secs(1);
/// After this long a new leader is ready, whichever clusters are still silent.
const WARM_UP: Duration = Duration::from_secs(5);
/// These bound a transaction, and the memory behind a slow one.
const MAX_BATCH_JOBS: usize = 1024;
const MAX_BATCH_BYTES: usize = 8 << 20;

/// What may leave the process once a batch is durable.
struct Outbox {
    replies: Vec<Reply>,
    asks: Vec<ProbeRequest>,
}

pub(super) struct Term<'a> {
    replica: &'a mut Candidate,
    lease: Lease,
    lease_end: watch::Receiver<Instant>,
    start: Instant,
    desk: Desk,
    /// For the jobs that have run since the last commit began.
    replies: Vec<Reply>,
    /// It ends with the term, so that its callers do not wait on a database that has gone silent.
    commit: Option<AbortOnDropHandle<Result<Outbox, StoreError>>>,
    commit_duration: Histogram<f64>,
}

impl<'a> Term<'a> {
    pub(super) fn new(
        replica: &'a mut Candidate,
        lease: Lease,
        lease_end: watch::Receiver<Instant>,
        desk: Desk,
    ) -> Self {
        let commit_duration = berth_telemetry::duration_histogram(
            "berth.commit.duration",
            "How long the leader's group commits take",
            &[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5],
        );
        Self {
            replica,
            lease,
            lease_end,
            start: Instant::now(),
            desk,
            replies: Vec::new(),
            commit: None,
            commit_duration,
        }
    }

    /// Returns `Ok` only at shutdown, once all that was decided is committed and answered.
    pub(super) async fn run(mut self, mut queue: mpsc::Receiver<Job>) -> Result<()> {
        let shutdown = self.replica.shutdown.clone();
        let mut stop = pin!(shutdown.cancelled());
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(committed) = OptionFuture::from(self.commit.as_mut()) => {
                    self.commit = None;
                    self.send(committed?.context("cannot commit")?);
                }
                Some(job) = queue.recv(), if self.has_room() => {
                    self.decide(job);
                    while self.has_room() && let Ok(job) = queue.try_recv() {
                        self.decide(job);
                    }
                }
                Some(report) = self.replica.reports.recv() => {
                    self.desk.receive(report, berth_runtime::now());
                    self.check_readiness();
                }
                () = &mut stop, if !queue.is_closed() => queue.close(),
                _ = ticks.tick() => {
                    self.desk.tick(berth_runtime::now());
                    self.check_readiness();
                }
            }
            if self.commit.is_none() {
                self.begin_commit()?;
            }
            if queue.is_closed() && queue.is_empty() && self.commit.is_none() {
                return Ok(());
            }
        }
    }

    fn has_room(&self) -> bool {
        self.replies.len() < MAX_BATCH_JOBS && self.desk.uncommitted_bytes() < MAX_BATCH_BYTES
    }

    fn decide(&mut self, job: Job) {
        self.replies.push(job(&mut self.desk, berth_runtime::now()));
    }

    fn begin_commit(&mut self) -> Result<(), StoreError> {
        let (batch, asks) = self.desk.take();
        let outbox = Outbox { replies: std::mem::take(&mut self.replies), asks };
        if batch.is_empty() {
            // With no commit to fence them, answers rest on the lease's clock alone.
            if Instant::now() >= *self.lease_end.borrow() {
                return Err(StoreError::Deposed);
            }
            self.send(outbox);
            return Ok(());
        }
        let (store, lease, duration) =
            (self.replica.store.clone(), self.lease, self.commit_duration.clone());
        self.commit = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let start = Instant::now();
            store.commit(lease, batch).await?;
            duration.record(start.elapsed().as_secs_f64(), &[]);
            Ok(outbox)
        })));
        Ok(())
    }

    fn send(&self, outbox: Outbox) {
        for ask in outbox.asks {
            // A full queue means that Redis is away, where it would be lost anyway.
            self.replica.asks.try_send(ask).ok();
        }
        for reply in outbox.replies {
            reply();
        }
    }

    fn check_readiness(&self) {
        let was_ready = *self.replica.is_ready.borrow();
        if !was_ready
            && (self.start.elapsed() >= WARM_UP
                || self.desk.ledger.clusters_to_observe().is_empty())
        {
            self.replica.is_ready.send_replace(true);
        }
    }
}
