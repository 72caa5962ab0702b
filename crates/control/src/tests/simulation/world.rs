//! Carries calls and reports between the model and the leader, and shows the oracle each one.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::cluster::ClusterSettings;
use berth_model::pool::PoolSettings;
use berth_model::{ClusterId, Reason};
use berth_scheduler::Connection;
use berth_store::{Filter, Store};
use futures::future::join_all;

use super::CLUSTERS;
use super::calls::{Answer, Attempt, Call, Change, Request, Target, cluster_name};
use super::cluster::Cluster;
use super::events::{Event, Events};
use super::leader::{Fault, Leader, NOW};
use super::oracle::Oracle;
use super::prober::Message;

use crate::leader::LeaderState;
use crate::tests::rig::name;

const SAVED_WITHIN: Duration = Duration::from_secs(10);

/// What a schedule did.
#[derive(Debug, PartialEq, Eq)]
pub struct History<E = Event> {
    pub steps: Vec<String>,
    pub events: Events<E>,
}

pub struct World<'a> {
    pub clusters: [Cluster; CLUSTERS],
    pub oracle: Oracle,
    pub history: &'a mut History,
    leader: Leader,
    cluster_ids: Vec<ClusterId>,
    last_reports: [Option<Message>; CLUSTERS],
    attempts: usize,
    /// By call, the attempt that was committed.
    committed: BTreeMap<usize, usize>,
}

impl<'a> World<'a> {
    pub async fn new(store: Store, clusters: [Cluster; CLUSTERS], log: &'a mut History) -> Self {
        let mut leader = Leader::start(store, 0).await;
        let control = Arc::clone(&leader.control);
        let cluster_ids = leader.serve(control.leader.call(register)).await.unwrap();
        let (oracle, last_reports, committed) = Default::default();
        let history = log;
        Self {
            clusters,
            oracle,
            history,
            leader,
            cluster_ids,
            last_reports,
            attempts: 0,
            committed,
        }
    }

    pub fn note(&mut self, step: String) {
        self.history.steps.push(step);
    }

    pub fn count(&mut self, event: Event) {
        self.history.events.count(event);
    }

    /// Tokio's clock stands still, so this stands in for the leader's timer too.
    pub async fn wait(&mut self, time: Duration) {
        self.note(format!("{} s pass", time.as_secs()));
        NOW.set(NOW.get() + time);
        let control = Arc::clone(&self.leader.control);
        let tick = |state: &mut LeaderState| {
            state.ledger.tick(state.now);
            Ok(())
        };
        self.leader.serve(control.leader.call(tick)).await.unwrap();
        if time >= SAVED_WITHIN {
            self.oracle.expect_saved();
        }
    }

    pub fn probe(&mut self, cluster: usize, may_be_heartbeat: bool) -> Message {
        let (last, epoch) = (self.last_reports[cluster].take(), self.leader.epoch);
        let sequence = last.as_ref().map_or(1, |last| last.sequence + 1);
        let state = Rc::new(self.clusters[cluster].clone());
        let repeated = last.filter(|it| may_be_heartbeat && it.epoch == epoch && it.state == state);
        let observation = repeated.map_or(sequence, |last| last.observation);
        let message = Message { cluster, sequence, observation, epoch, made_at: NOW.get(), state };
        self.last_reports[cluster].insert(message).clone()
    }

    pub async fn deliver(&mut self, message: &Message, fault: Option<Fault>) -> Result<()> {
        self.note(format!("{message:?} arrives{}", suffix(fault)));
        if !fault.is_some_and(Fault::loses_commit) {
            self.oracle.observe(message, self.leader.epoch);
        }
        self.leader.deliver(message.to_report(self.cluster_ids[message.cluster]), fault).await;
        let may_change = self.oracle.room(message.cluster).promises.iter().any(|promise| {
            matches!(promise.state, AllocationState::Reserved | AllocationState::Expired)
        });
        if may_change && fault.is_none() {
            self.check_stored().await?;
        }
        self.conclude_step(fault).await
    }

    /// Sends `calls` at once, and returns what their callers are told.
    pub async fn send(
        &mut self,
        calls: &[Call],
        fault: Option<Fault>,
    ) -> Result<Vec<Option<Reason>>> {
        let control = Arc::clone(&self.leader.control);
        let mut sent = Vec::new();
        for (call, attempt) in calls.iter().zip(self.attempts..) {
            sent.push(self.leader.enqueue(call.send(&control, attempt)).await);
        }
        self.attempts += calls.len();
        let mut refusals = Vec::new();
        for (call, attempt) in calls.iter().zip(self.leader.run(join_all(sent), fault).await) {
            let told = match &attempt.answer {
                Ok(Answer::Placed(allocation)) => allocation.cluster.to_string(),
                Ok(Answer::Changed(_)) => format!("done {:?}", attempt.warnings),
                Err(error) => format!("{:?}", error.reason),
            };
            self.note(format!("{call:?}{} -> {told}", suffix(fault)));
            refusals.push(attempt.answer.as_ref().err().map(|error| error.reason));
            self.judge(call, attempt, fault).await?;
        }
        self.conclude_step(fault).await.map(|()| refusals)
    }

    async fn judge(&mut self, call: &Call, attempt: Attempt, fault: Option<Fault>) -> Result<()> {
        let earlier = self.committed.get(&call.number).copied();
        let is_lost = fault.is_some_and(Fault::loses_commit);
        let event = match (&call.request, &attempt.warnings) {
            (Request::Allocate { application, ttl, target }, _) => {
                let made = match &attempt.answer {
                    Ok(Answer::Placed(allocation)) => Some(Allocation::clone(allocation)),
                    _ if fault == Some(Fault::CrashAfterCommit) => {
                        self.stored().await.into_iter().find(|it| it.request == Some(call.key()))
                    }
                    _ => None,
                };
                if let Some(made) = &made {
                    self.oracle.allocate(call, application, NOW.get() + *ttl, made)?;
                }
                made.filter(|_| earlier.is_none()).map(|_| match target {
                    Target::Replacing(_) => Event::Moved,
                    _ => Event::Allocated,
                })
            }
            (Request::Change(..), None) => None,
            _ if earlier.is_some() => bail!("call {} was carried out twice", call.number),
            _ if is_lost => {
                self.count(Event::ChangeLostBeforeCommit);
                None
            }
            (Request::Change(owner, change), Some(warnings)) => {
                self.oracle.change(*owner, change, warnings, NOW.get())?;
                Some(event_of(change, warnings))
            }
        };
        if let Some(event) = event {
            self.committed.insert(call.number, attempt.number);
            self.count(event);
        }
        self.check_answer(call, &attempt, earlier.is_some(), fault)
    }

    fn check_answer(
        &mut self,
        call: &Call,
        attempt: &Attempt,
        is_repeated: bool,
        fault: Option<Fault>,
    ) -> Result<()> {
        let committed = self.committed.get(&call.number).copied();
        match attempt.answer.as_ref().map_err(|error| error.reason) {
            Ok(Answer::Changed(by)) if committed != Some(*by) => {
                bail!("call {} was acknowledged with a reply that was not committed", call.number)
            }
            Ok(_) if is_repeated => self.count(Event::RetryReplayed),
            Ok(_) => {}
            Err(Reason::NoLeader) if fault.is_some() => {
                if committed == Some(attempt.number) {
                    self.count(Event::ReplyLostAfterCommit);
                }
            }
            Err(_) if committed.is_some() => bail!("call {} took effect, and fails", call.number),
            Err(Reason::NothingFits) => self.count(Event::RefusedForRoom),
            Err(
                Reason::NoFreshObservation | Reason::ForbiddenTransition | Reason::ApplicationTaken,
            ) => {}
            Err(_) => bail!("call {} fails: {:?}", call.number, attempt.answer),
        }
        Ok(())
    }

    pub fn has_taken_effect(&self, call: &Call) -> bool {
        self.committed.contains_key(&call.number)
    }

    async fn conclude_step(&mut self, fault: Option<Fault>) -> Result<()> {
        if fault.is_some() {
            self.count(Event::LeaderChanged);
            self.oracle.change_leader();
            self.check_stored().await?;
        }
        let control = Arc::clone(&self.leader.control);
        for cluster in 0..CLUSTERS {
            match self.leader.serve(control.cluster_usage(cluster_name(cluster))).await {
                Ok(usage) => self.oracle.check_usage(cluster, &usage)?,
                Err(error) => ensure!(error.reason == Reason::NoFreshObservation, error),
            }
        }
        if self.oracle.promises.values().any(|promise| promise.has_vacancy()) {
            self.count(Event::HeldForReplacement);
        }
        Ok(())
    }

    async fn stored(&self) -> Vec<Allocation> {
        let store = &self.leader.control.store;
        store.allocations(&Filter::default(), Default::default(), None, 1000).await.unwrap().items
    }

    pub async fn check_stored(&mut self) -> Result<()> {
        let stored = self.stored().await;
        self.oracle.check_stored(&stored)
    }
}

/// The pool places on a cluster however many of its nodes are down.
pub fn register(state: &mut LeaderState) -> crate::Result<Vec<ClusterId>> {
    let (ledger, now) = (&mut state.ledger, state.now);
    let register = |name: berth_model::ClusterName| {
        let connection = Connection { fingerprint: name.to_string(), server: String::new() };
        ledger.register_cluster(name, ClusterSettings::default(), connection, now)
    };
    let ids = (0..CLUSTERS).map(cluster_name).map(register).collect();
    let clusters = (0..CLUSTERS).map(cluster_name).collect();
    let pool = PoolSettings {
        clusters,
        is_default: true,
        min_ready_fraction: Some(name("0")),
        ..Default::default()
    };
    ledger.create_pool(name("all"), pool, now)?;
    ids
}

pub fn suffix(fault: Option<Fault>) -> String {
    fault.map(|fault| format!(", with {fault:?}")).unwrap_or_default()
}

fn event_of(change: &Change, warnings: &[String]) -> Event {
    match change {
        Change::Confirm { .. } => Event::Confirmed,
        Change::Resize { .. } if warnings.iter().any(|text| text.contains("surge")) => {
            Event::ResizedWithoutSurge
        }
        Change::Resize { .. } => Event::Resized,
        Change::Pause => Event::Paused,
        Change::Resume { .. } => Event::Resumed,
        Change::Release => Event::Released,
    }
}
