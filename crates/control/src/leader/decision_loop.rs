//! Runs the steps, one at a time.
//!
//! One commit is in flight at a time. Meanwhile the loop goes on deciding, and whatever has
//! gathered when that commit ends is the next one. If a commit fails, the term ends and drops every
//! answer that it still holds, since all of them may rest on what was lost.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_model::Timestamp;
use berth_scheduler::ROWS_AT_ONCE;
use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::committer::{Commit, Committer, Outbox};
use super::{Job, LeaderState, Responder};
use crate::{Caller, Replica};

/// How often clusters that have not been observed are asked for again.
const TICK: Duration = Duration::from_secs(1);
/// After this long a new leader is ready, whichever clusters are still silent.
const WARM_UP: Duration = Duration::from_secs(5);
/// These bound a transaction, and the memory behind a slow one.
const MAX_BATCH_JOBS: usize = 1024;
const MAX_BATCH_BYTES: usize = 8 << 20;

pub(super) struct DecisionLoop {
    pub(super) state: LeaderState,
    pub(super) committer: Committer,
    pub(super) clock: fn() -> Timestamp,
    /// For the jobs that have run since the last commit began.
    pub(super) responders: Vec<Responder>,
}

impl DecisionLoop {
    /// Returns `Ok` only at shutdown, once all that was decided is committed and answered.
    pub(super) async fn run(
        mut self,
        mut jobs: mpsc::Receiver<Job>,
        Replica { reports, is_ready, shutdown, .. }: &mut Replica,
    ) -> Result<()> {
        let (start, mut stop) = (Instant::now(), pin!(shutdown.cancelled()));
        let check_readiness = |state: &LeaderState| {
            let is_warm =
                || start.elapsed() >= WARM_UP || state.ledger.clusters_to_observe().is_empty();
            if !*is_ready.borrow() && is_warm() {
                is_ready.send_replace(true);
            }
        };
        let (mut ticks, mut commit) = (interval(TICK), None::<Commit>);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(committed) = OptionFuture::from(commit.as_mut()) => {
                    commit = None;
                    let outbox = committed?.context("cannot commit")?;
                    self.state.recent.count_commit();
                    self.committer.send(outbox);
                }
                Some(job) = jobs.recv(), if self.has_room() => {
                    self.decide(job);
                    while self.has_room() && let Ok(job) = jobs.try_recv() {
                        self.decide(job);
                    }
                }
                Some(report) = reports.recv(), if self.has_room_for_rows() => {
                    self.state.ledger.receive(report, (self.clock)());
                    self.state.wake_waiters();
                    check_readiness(&self.state);
                }
                () = &mut stop, if !jobs.is_closed() => jobs.close(),
                _ = ticks.tick() => {
                    self.tick();
                    check_readiness(&self.state);
                }
            }
            if commit.is_none() {
                // A backlog is left to the next leader.
                if !jobs.is_closed() {
                    self.state.ledger.catch_up((self.clock)());
                }
                commit = self.begin_commit()?;
            }
            if jobs.is_closed() && jobs.is_empty() && commit.is_none() {
                return Ok(());
            }
        }
    }

    fn has_room(&self) -> bool {
        self.responders.len() < MAX_BATCH_JOBS
            && self.state.batch_bytes < MAX_BATCH_BYTES
            && self.has_room_for_rows()
    }

    fn has_room_for_rows(&self) -> bool {
        self.state.ledger.pending_rows() < ROWS_AT_ONCE
    }

    fn decide(&mut self, job: Job) {
        (self.state.now, self.state.caller) = ((self.clock)(), Caller::default());
        self.responders.push(job(&mut self.state));
    }

    fn tick(&mut self) {
        let now = (self.clock)();
        self.state.ledger.tick(now);
        self.state.ledger.forget_idle(now);
        self.state.repeat_requests();
    }

    fn begin_commit(&mut self) -> Result<Option<Commit>> {
        self.state.recent.forget_old(&mut self.state.ledger, (self.clock)());
        let batch = self.state.take_batch();
        let outbox = Outbox {
            responders: std::mem::take(&mut self.responders),
            probes: std::mem::take(&mut self.state.probes.unsent),
            operations: batch.operations.iter().map(|new| new.spec.id).collect(),
        };
        let commit = self.committer.begin(batch, outbox)?;
        if commit.is_none() {
            self.state.recent.count_commit();
        }
        Ok(commit)
    }
}
