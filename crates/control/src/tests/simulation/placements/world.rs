//! Carries calls and reports to the leader, runs its queue, and shows the oracle what came of it.
//!
//! The queue's controller runs only when it is woken, since tokio's clock stands still. Whatever
//! may wake it is followed by rounds until one decides nothing, so no step races with a round.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use berth_model::{ClusterId, Reason};
use berth_scheduler::{PlacementFilter, PlacementStatus};
use berth_store::{Filter, Store};
use tokio::task::yield_now;

use super::calls::Call;
use super::events::Event;
use super::oracle::{Oracle, Sequel, Verdict};
use crate::Audience;
use crate::messages::{RecordedDecision, decode};
use crate::placements::PlacementOrder;
use crate::tests::simulation::CLUSTERS;
use crate::tests::simulation::calls::cluster_name;
use crate::tests::simulation::cluster::Cluster;
use crate::tests::simulation::leader::{Fault, Leader, NOW};
use crate::tests::simulation::prober::Message;
use crate::tests::simulation::world::{History, register, suffix};

/// The longest that the queue puts off looking at a waiter again.
const LONGEST_DELAY: Duration = Duration::from_millis(5100);
/// A queue that goes on deciding for this long, with nothing new to go by, is in a loop.
const MOST_ROUNDS: usize = 30;

pub struct World<'a> {
    pub clusters: [Cluster; CLUSTERS],
    pub oracle: Oracle,
    pub history: &'a mut History<Event>,
    leader: Leader,
    cluster_ids: Vec<ClusterId>,
    reports: u64,
    /// The id of the newest decision that the oracle has been shown.
    last_decision: String,
}

impl<'a> World<'a> {
    pub async fn new(
        store: Store,
        clusters: [Cluster; CLUSTERS],
        history: &'a mut History<Event>,
    ) -> Self {
        let mut leader = Leader::start(store, 0).await;
        let control = Arc::clone(&leader.control);
        let cluster_ids = leader.serve(control.leader.call(register)).await.unwrap();
        let (oracle, reports, last_decision) = Default::default();
        let mut world =
            Self { clusters, oracle, history, leader, cluster_ids, reports, last_decision };
        world.run_rounds().await.unwrap();
        world
    }

    pub fn note(&mut self, step: String) {
        self.history.steps.push(step);
    }

    pub async fn wait(&mut self, time: Duration) {
        self.note(format!("{} s pass", time.as_secs()));
        NOW.set(NOW.get() + time);
        let control = Arc::clone(&self.leader.control);
        let tick = control.leader.call(|state| {
            state.ledger.tick(state.now);
            Ok(())
        });
        self.leader.serve(tick).await.unwrap();
    }

    /// No round follows, so the next call may find room that the queue has yet to notice.
    pub async fn report(&mut self, cluster: usize) -> Result<()> {
        self.note(format!("cluster {cluster} is reported"));
        self.reports += 1;
        let message = Message {
            cluster,
            sequence: self.reports,
            observation: self.reports,
            epoch: self.leader.epoch,
            made_at: NOW.get(),
            state: Rc::new(self.clusters[cluster].clone()),
        };
        self.leader.deliver(message.to_report(self.cluster_ids[cluster]), None).await;
        self.oracle.observe(cluster, message.state);
        self.check_usage(cluster).await
    }

    pub async fn report_all(&mut self) -> Result<()> {
        for cluster in 0..CLUSTERS {
            self.report(cluster).await?;
        }
        Ok(())
    }

    pub async fn send(&mut self, call: Call, fault: Option<Fault>) -> Result<()> {
        self.note(format!("{call:?}{}", suffix(fault)));
        let control = Arc::clone(&self.leader.control);
        let sent = self.leader.enqueue(call.send(&control)).await;
        match (self.leader.run(sent, fault).await.map_err(|error| error.reason), call) {
            (Ok(()), _) => ensure!(!fault.is_some_and(Fault::loses_commit) || self.is_idle(call)),
            (Err(Reason::NoLeader), _) if fault.is_some() => {}
            (
                Err(
                    Reason::NothingFits
                    | Reason::NoFreshObservation
                    | Reason::QuotaExceeded
                    | Reason::TenantSuspended,
                ),
                Call::Allocate(..),
            ) => {}
            (Err(reason), _) => bail!("it fails with {reason:?}"),
        }
        if fault.is_some_and(Fault::loses_commit) {
            self.oracle.events.count(Event::CallLost);
        } else {
            fault.inspect(|_| self.oracle.events.count(Event::ReplyLost));
            self.oracle.accept(call);
        }
        self.conclude(fault.is_some()).await.map(drop)
    }

    /// Whether it may need no commit.
    fn is_idle(&self, call: Call) -> bool {
        match call {
            Call::Apply(number, spec) => {
                self.oracle.requests.get(&number).is_some_and(|it| it.spec == spec)
            }
            _ => matches!(call, Call::UpdateTenant(..)),
        }
    }

    /// Ends the leader's term while the queue is at work.
    pub async fn interrupt_round(&mut self, fault: Fault) -> Result<()> {
        self.note(format!("a round{}", suffix(Some(fault))));
        let control = Arc::clone(&self.leader.control);
        let round = async {
            let end_of_term = async {
                while control.leader.is_here() {
                    yield_now().await;
                }
            };
            tokio::select! {
                biased;
                () = control.queue.next_round() => {}
                () = end_of_term, if fault == Fault::CommitRefused => {}
            }
        };
        self.leader.run(round, Some(fault)).await;
        self.oracle.events.count(Event::RoundInterrupted);
        self.conclude(true).await.map(drop)
    }

    /// A leader that is told the same of its clusters must have the same queue.
    pub async fn hand_over(&mut self) -> Result<()> {
        self.report_all().await?;
        self.rest().await?;
        let before = self.statuses().await;
        self.note("the leader crashes".into());
        self.leader.run(async {}, Some(Fault::CrashAfterReply)).await;
        self.conclude(true).await?;
        self.report_all().await?;
        let after = self.statuses().await;
        self.oracle.check_survival(&before, &after)
    }

    /// Gives the queue all the time that it may take, and checks that it has left nothing undone.
    pub async fn rest(&mut self) -> Result<()> {
        self.note("the queue comes to rest".into());
        self.conclude(false).await?;
        for _ in 0..MOST_ROUNDS {
            NOW.set(NOW.get() + LONGEST_DELAY);
            if !self.conclude(false).await? {
                for cluster in 0..CLUSTERS {
                    self.check_usage(cluster).await?;
                }
                return self.oracle.check_rest();
            }
        }
        bail!("the queue does not come to rest")
    }

    /// Returns whether anything was decided, or any wait or nomination has ended.
    async fn conclude(&mut self, is_new_term: bool) -> Result<bool> {
        let verdicts = self.run_rounds().await?;
        let statuses = self.statuses().await;
        self.history.steps.extend(verdicts.iter().map(|verdict| format!("  {verdict:?}")));
        for (index, verdict) in verdicts.iter().enumerate() {
            let after = Sequel { verdicts: &verdicts[index + 1..], statuses: &statuses };
            let judged = self.oracle.judge(verdict, after);
            judged.with_context(|| format!("{verdict:?}, {}", self.oracle.describe()))?;
        }
        if is_new_term {
            self.oracle.change_leader();
        }
        let has_changed =
            self.oracle.check_statuses(&statuses).with_context(|| self.oracle.describe())?;
        Ok(has_changed || !verdicts.is_empty())
    }

    /// Returns the new decisions, oldest first.
    async fn run_rounds(&mut self) -> Result<Vec<Verdict>> {
        let (control, mut verdicts) = (Arc::clone(&self.leader.control), Vec::new());
        for _ in 0..MOST_ROUNDS {
            // The first may leave a wake-up behind, which the second uses up.
            for _ in 0..2 {
                self.leader.serve(control.queue.next_round()).await;
            }
            let decisions = self.new_decisions().await;
            let known = verdicts.len();
            verdicts.extend(decisions.iter().map(Verdict::of));
            if !verdicts[known..].iter().any(|it| it.is_by_queue) {
                return Ok(verdicts);
            }
        }
        bail!("the queue goes on deciding: {verdicts:#?}")
    }

    async fn new_decisions(&mut self) -> Vec<RecordedDecision> {
        let (store, all, mut new) = (&self.leader.control.store, Filter::default(), Vec::new());
        let mut before = None;
        loop {
            let page = store.decisions(&all, None, before, 4).await.unwrap().items;
            let page = page.iter().map(|it| decode::<RecordedDecision>(it, "decision").unwrap());
            let known = new.len();
            new.extend(page.take_while(|it| it.id > self.last_decision));
            if new.len() < known + 4 {
                break;
            }
            before = new.last().map(|it| it.id.parse().unwrap());
        }
        new.first().inspect(|newest| self.last_decision.clone_from(&newest.id));
        new.reverse();
        new
    }

    async fn statuses(&mut self) -> Vec<PlacementStatus> {
        let (control, order) =
            (Arc::clone(&self.leader.control), PlacementOrder::ByName { after: None });
        let list = control.placements(PlacementFilter::default(), order, 1000, Audience::Unlimited);
        self.leader.serve(list).await.unwrap()
    }

    async fn check_usage(&mut self, cluster: usize) -> Result<()> {
        let control = Arc::clone(&self.leader.control);
        match self.leader.serve(control.cluster_usage(cluster_name(cluster))).await {
            Ok(usage) => {
                self.oracle.check_usage(cluster, &usage).with_context(|| self.oracle.describe())
            }
            Err(error) if error.reason == Reason::NoFreshObservation => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn check_stored(&self) -> Result<()> {
        let (store, all) = (&self.leader.control.store, Filter::default());
        let stored = store.allocations(&all, Default::default(), None, 1000).await.unwrap();
        self.oracle.check_stored(&stored.items)
    }
}
