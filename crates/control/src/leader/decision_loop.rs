//! Runs the steps, one at a time.
//!
//! One commit is in flight at a time. Meanwhile the loop goes on deciding, and whatever has
//! gathered when that commit ends is the next one. If a commit fails, the term ends and drops every
//! answer that it still holds, since all of them may rest on what was lost.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_model::Timestamp;
use berth_model::observation::Report;
use berth_scheduler::{ROWS_AT_ONCE, Settled};
use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::committer::{Commit, Committer, Outbox};
use super::lanes::{Lane, Lanes, SHORT, discard};
use super::renewal::Pulse;
use super::{Job, LeaderState, Responder};
use crate::{Caller, Replica};

/// How often clusters that have not been observed are asked for again.
const TICK: Duration = Duration::from_secs(1);
/// After this long a new leader is ready, whichever clusters are still silent.
const WARM_UP: Duration = Duration::from_secs(5);
/// Calls that keep coming are broken off after this long, for replies, reports and other tasks.
const SLICE: Duration = Duration::from_millis(2);
/// These bound a transaction, and the memory behind a slow one.
const MAX_BATCH_JOBS: usize = 1024;
const MAX_BATCH_BYTES: usize = 8 << 20;

enum Event {
    Committed(Outbox),
    Job(Job),
    Report(Box<Report>),
    Settled(Box<Settled>),
    Shutdown,
    Tick,
}

pub(super) struct DecisionLoop {
    pub(super) state: LeaderState,
    pub(super) committer: Committer,
    pub(super) clock: fn() -> Timestamp,
    /// For the jobs that have run since the last commit began.
    pub(super) responders: Vec<Responder>,
    pub(super) lanes: Lanes,
    pub(super) settlements: JoinSet<crate::Result<Settled>>,
    pub(super) pulse: Arc<Pulse>,
}

impl DecisionLoop {
    /// Returns `Ok` only at shutdown, once all that was decided is committed and answered.
    pub(super) async fn run(
        mut self,
        mut jobs: mpsc::Receiver<Job>,
        Replica { reports, is_ready, shutdown, .. }: &mut Replica,
    ) -> Result<()> {
        let (start, mut stop) = (Instant::now(), pin!(shutdown.cancelled()));
        let (mut ticks, mut commit, mut busy) = (interval(TICK), None::<Commit>, Duration::ZERO);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.pulse.beat();
            let (takes_jobs, takes_rows) = (self.has_room(), self.has_room_for_rows());
            let event = tokio::select! {
                Some(committed) = OptionFuture::from(commit.as_mut()) => {
                    commit = None;
                    Event::Committed(committed?.context("cannot commit")?)
                }
                Some(job) = jobs.recv(), if takes_jobs => Event::Job(job),
                Some(report) = reports.recv(), if takes_rows => Event::Report(Box::new(report)),
                Some(settled) = self.settlements.join_next(), if takes_rows => Event::Settled(Box::new(settled??)),
                () = &mut stop, if !jobs.is_closed() => Event::Shutdown,
                _ = ticks.tick() => Event::Tick,
            };
            let began = Instant::now();
            let has_news = self.handle(event, &mut jobs, began);
            // A backlog is left to the next leader.
            if commit.is_none() && !jobs.is_closed() {
                self.state.ledger.catch_up((self.clock)());
            }
            if self.hand_out_settlements() || has_news {
                self.state.wake_waiters();
                if !*is_ready.borrow()
                    && (start.elapsed() >= WARM_UP || self.state.ledger.has_heard_from_all())
                {
                    is_ready.send_replace(true);
                }
            }
            self.state.wake_waiting_calls();
            if commit.is_none() {
                commit = self.begin_commit()?;
            }
            if jobs.is_closed() && jobs.is_empty() && commit.is_none() {
                return Ok(());
            }
            busy += began.elapsed();
            if busy >= SLICE {
                busy = Duration::ZERO;
                tokio::task::yield_now().await;
            }
        }
    }

    /// Returns whether what is known of the clusters may have changed.
    fn handle(&mut self, event: Event, jobs: &mut mpsc::Receiver<Job>, began: Instant) -> bool {
        let has_news = matches!(event, Event::Report(_) | Event::Settled(_) | Event::Tick);
        match event {
            Event::Committed(outbox) => {
                self.state.recent.count_commit();
                self.committer.send(outbox);
            }
            Event::Job(job) => {
                self.decide(job);
                while self.has_room()
                    && began.elapsed() < SLICE
                    && let Ok(job) = jobs.try_recv()
                {
                    self.decide(job);
                }
            }
            Event::Report(report) => self.state.ledger.receive(*report, (self.clock)()),
            Event::Settled(settled) => {
                self.state.ledger.finish_settlement(*settled, (self.clock)())
            }
            Event::Shutdown => jobs.close(),
            Event::Tick => self.tick(),
        }
        has_news
    }

    /// Returns whether a report may have taken effect meanwhile.
    fn hand_out_settlements(&mut self) -> bool {
        let is_due = self.has_room_for_rows() && self.state.ledger.has_settlements_to_take();
        let ledger = &mut self.state.ledger;
        for settlement in
            is_due.then(|| ledger.take_settlements((self.clock)())).into_iter().flatten()
        {
            let lanes = self.lanes.clone();
            self.settlements.spawn(async move {
                let lane = settlement
                    .steps_up_to(SHORT)
                    .map_or(Lane::LongSettlements, |_| Lane::ShortSettlements);
                Ok(lanes.enter(lane).await.run(|| settlement.run()).await?.0)
            });
        }
        Some(ledger.take_garbage()).filter(|it| !it.is_empty()).into_iter().for_each(discard);
        is_due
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
        let now = (self.clock)();
        self.state.recent.forget_old(&mut self.state.ledger, now);
        let batch = self.state.take_batch(now);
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
