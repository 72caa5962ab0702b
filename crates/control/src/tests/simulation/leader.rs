//! Runs a real leader on a real database, and ends its term at a chosen instant.
//!
//! The leader's future is polled from here and not spawned, so it decides nothing unless the
//! simulation lets it. That makes a schedule repeatable.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use berth_bus::Bus;
use berth_kube::Dialer;
use berth_model::Timestamp;
use berth_model::observation::Report;
use berth_store::{Holder, Store};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, maybe_done};
use tokio::sync::{mpsc, watch};
use tokio::task::{unconstrained, yield_now};
use tokio_util::sync::CancellationToken;

use super::promise::REPLACEMENT_GRACE;
use crate::tests::rig::settings;
use crate::{Control, Replica, Settings};

thread_local!(pub static NOW: Cell<Timestamp> = const { Cell::new(Timestamp(0)) });

/// Each ends the leader's term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The database refuses the commit, since the lease has passed on.
    CommitRefused,
    CrashBeforeCommit,
    /// The commit is durable, and no caller hears of it.
    CrashAfterCommit,
    CrashAfterReply,
}

impl Fault {
    pub fn loses_commit(self) -> bool {
        matches!(self, Self::CommitRefused | Self::CrashBeforeCommit)
    }
}

pub struct Leader {
    pub control: Arc<Control>,
    pub epoch: i64,
    /// `None` after a crash.
    process: Option<LocalBoxFuture<'static, anyhow::Result<()>>>,
    reports: mpsc::Sender<Report>,
    is_ready: watch::Sender<bool>,
    holder: Holder,
}

impl Leader {
    pub async fn start(store: Store, last_epoch: i64) -> Self {
        let holder = Holder { id: format!("after-{last_epoch}"), address: "127.0.0.1:1".into() };
        let ((sender, reports), is_ready) = (mpsc::channel(1), watch::Sender::new(false));
        let replica = Replica {
            holder: holder.clone(),
            store,
            bus: Bus::in_process(),
            dialer: Dialer { allowed_commands: Default::default(), use_ambient_proxy: false },
            reports,
            is_ready: is_ready.clone(),
            shutdown: CancellationToken::new(),
        };
        let settings =
            Settings { replacement_grace: REPLACEMENT_GRACE, clock: || NOW.get(), ..settings() };
        let (control, process) = Control::new(replica, settings);
        let process = Some(unconstrained(process).boxed_local());
        let mut leader = Self { control, epoch: 0, process, reports: sender, is_ready, holder };
        leader.await_term().await;
        leader
    }

    /// Skips the warm-up, so that calls also reach a leader that has seen no cluster.
    async fn await_term(&mut self) {
        let control = Arc::clone(&self.control);
        self.epoch =
            self.serve(control.leader.call(|state| Ok(state.ledger.epoch()))).await.unwrap();
        self.is_ready.send_replace(true);
    }

    /// Lets the leader run until `work` is done.
    pub async fn serve<T>(&mut self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            biased;
            output = work => output,
            ended = self.process.as_mut().unwrap() => panic!("the leader stopped: {ended:?}"),
        }
    }

    /// Runs a call until its step waits for the leader. It may read the database first, so calls
    /// that ran together would be decided in no fixed order, and not in one commit.
    pub async fn enqueue<F: Future>(&self, call: F) -> impl Future<Output = F::Output> + use<F> {
        let (mut call, leader) = (Box::pin(maybe_done(call)), &self.control.leader);
        poll_fn(|context| {
            let room = leader.room_in_queue();
            let is_done = call.as_mut().poll(context).is_ready();
            if is_done || leader.room_in_queue() != room { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        async move {
            (&mut call).await;
            call.as_mut().take_output().unwrap()
        }
    }

    /// The leader takes all that waits for it, and spawns a commit, which has yet to run.
    fn decide(&mut self) {
        assert!(self.process.as_mut().unwrap().now_or_never().is_none(), "the leader stopped");
    }

    pub async fn deliver(&mut self, report: Report, fault: Option<Fault>) {
        let (control, reports) = (Arc::clone(&self.control), self.reports.clone());
        let committed = async move {
            reports.try_send(report).unwrap();
            drop(reports.reserve().await);
            if control.leader.is_here() {
                control.leader.call(|_| Ok(())).await.ok();
            }
        };
        self.run(committed, fault).await;
    }

    /// Runs `calls`, which go into one commit. After a fault, a new term has begun.
    pub async fn run<T>(&mut self, calls: impl Future<Output = T>, fault: Option<Fault>) -> T {
        let Some(fault) = fault else { return self.serve(calls).await };
        let (store, mut calls) = (self.control.store.clone(), Box::pin(maybe_done(calls)));
        match fault {
            Fault::CommitRefused => {
                store.take_lease(&self.holder).await.unwrap().unwrap();
                self.serve(&mut calls).await;
            }
            Fault::CrashAfterReply => self.serve(&mut calls).await,
            Fault::CrashBeforeCommit | Fault::CrashAfterCommit => {
                unconstrained(&mut calls).now_or_never();
                self.decide();
            }
        }
        if fault == Fault::CrashAfterCommit {
            // SQLite's one writer is handed out in turn, so this read waits for the commit.
            yield_now().await;
            store.incumbent().await.unwrap();
        }
        if self.control.leader.is_here() {
            self.process = None;
            store.break_leases().await.unwrap();
            *self = Self::start(store, self.epoch).await;
        } else {
            // It noticed by itself, and competes again after a pause.
            tokio::time::advance(Duration::from_millis(110)).await;
            self.await_term().await;
        }
        (&mut calls).await;
        calls.as_mut().take_output().unwrap()
    }
}
