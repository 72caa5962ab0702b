//! Carries calls and reports to the leader, runs its controllers, and shows the oracle the outcome.
//!
//! tokio's clock stands still, so the move controller is run from here, and the queue runs only
//! when it is woken. Whatever may wake it is followed by rounds until nothing changes.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use berth_model::cluster::ClusterSettings;
use berth_model::pool::PoolSettings;
use berth_model::{AllocationId, ClusterId, Reason, Timestamp};
use berth_proto::v1;
use berth_scheduler::Connection;
use berth_store::Store;

use super::calls::Call;
use super::cluster::{Cluster, PROBE_INTERVAL, Traits, cluster_name};
use super::events::Event;
use super::faults::{Faults, Sender, serve_until_batch};
use super::oracle::Oracle;
use super::rounds::{Round, interrupt_queue, move_round, queue_has_work};
use super::shown::{Listing, Shown, number_in};
use crate::controllers::{Controller, MoveController};
use crate::leader::LeaderState;
use crate::placements::PlacementOrder;
use crate::tests::rig::name;
use crate::tests::simulation::leader::{Fault, Leader, NOW};
use crate::tests::simulation::schedule::START;
use crate::tests::simulation::world::{History, suffix};
use crate::{Audience, messages};

pub const SECOND: Duration = Duration::from_secs(1);
/// The longest that the queue puts off looking at a waiter again.
const LONGEST_DELAY: Duration = Duration::from_millis(5100);
/// Controllers that go on deciding for this long, with nothing new to go by, are in a loop.
const MOST_ROUNDS: usize = 30;

pub struct World<'a> {
    pub clusters: Vec<Cluster>,
    pub oracle: Oracle,
    pub faults: Faults,
    pub history: &'a mut History<Event>,
    leader: Leader,
    moves: MoveController,
    cluster_ids: Vec<ClusterId>,
    next_probe: Timestamp,
    listed: Vec<v1::Placement>,
}

fn register(state: &mut LeaderState, fleet: &[(usize, Traits)]) -> crate::Result<Vec<ClusterId>> {
    let mut ids = Vec::new();
    for (index, (_, traits)) in fleet.iter().enumerate() {
        let (region, labels) = (Some(traits.region()), traits.labels());
        let settings = ClusterSettings { region, labels, ..Default::default() };
        let connection = Connection { fingerprint: index.to_string(), server: String::new() };
        let name = cluster_name(index);
        ids.push(state.ledger.register_cluster(name, settings, connection, state.now)?);
    }
    let clusters = (0..fleet.len()).map(cluster_name).collect();
    let pool = PoolSettings { clusters, is_default: true, ..Default::default() };
    state.ledger.create_pool(name("all"), pool, state.now)?;
    Ok(ids)
}

impl<'a> World<'a> {
    /// Each cluster is given by its cores and its traits.
    pub async fn new(
        store: Store,
        fleet: Vec<(usize, Traits)>,
        history: &'a mut History<Event>,
    ) -> Result<Self> {
        NOW.set(START);
        history.steps.push(format!("the clusters are {fleet:?}"));
        let clusters = fleet.iter().map(|(cores, _)| Cluster::new(*cores)).collect();
        let (oracle, mut leader) = (Oracle::new(&fleet), Leader::start(store, 0).await);
        let control = Arc::clone(&leader.control);
        let registered = control.leader.call(move |state| register(state, &fleet));
        let mut world = Self {
            cluster_ids: leader.serve(registered).await?,
            clusters,
            oracle,
            faults: Faults::None,
            history,
            leader,
            moves: MoveController::new(),
            next_probe: START,
            listed: Vec::new(),
        };
        world.conclude(None, false).await?;
        world.pass(SECOND).await?;
        Ok(world)
    }

    pub fn note(&mut self, step: String) {
        let time = NOW.get().since(START).as_secs_f32();
        self.history.steps.push(format!("{time:7.1} {step}"));
    }

    pub async fn wait(&mut self, probes: usize) -> Result<()> {
        for _ in 0..probes {
            self.pass(self.next_probe.since(NOW.get()).max(SECOND)).await?;
        }
        Ok(())
    }

    /// Moves the clock in one jump, probes if that is due, and gives each controller its turn.
    pub async fn pass(&mut self, time: Duration) -> Result<()> {
        NOW.set(NOW.get() + time);
        self.oracle.note_possible_brake();
        if NOW.get() >= self.next_probe {
            self.next_probe = NOW.get() + PROBE_INTERVAL;
            for index in 0..self.clusters.len() {
                if self.clusters[index].has_prober {
                    self.clusters[index].probe();
                    self.report(index).await;
                }
            }
        }
        self.step(|state| state.ledger.tick(state.now)).await;
        self.oracle.note_brake();
        let is_new_term = self.run_controllers().await?;
        self.conclude(None, is_new_term).await
    }

    /// The deploy tool catches up with the given placements on one cluster, if it can reach that.
    pub async fn deploy(&mut self, index: usize, numbers: &[usize], is_ready: bool) {
        if !self.clusters[index].is_up {
            return;
        }
        // A pod is never as old as the room that is held for it, nor as the next to be held.
        NOW.set(NOW.get() + SECOND);
        for number in numbers {
            let part = self.oracle.listing.get(number).and_then(|it| it.on(index));
            self.clusters[index].deploy(*number, part, is_ready);
        }
        self.note(format!("c{index} is synced for {numbers:?}, Ready: {is_ready}"));
        if self.clusters[index].is_watched() {
            self.report(index).await;
        }
    }

    /// The placements that have pods on the cluster, or should have.
    pub fn concerned_with(&self, index: usize) -> Vec<usize> {
        let listing = self.oracle.listing.iter().filter(|(_, it)| it.on(index).is_some());
        let deployed = self.clusters[index].pods.iter().map(|it| it.placement);
        Vec::from_iter(BTreeSet::from_iter(deployed.chain(listing.map(|(number, _)| *number))))
    }

    pub async fn deploy_all(&mut self) -> Result<()> {
        for index in 0..self.clusters.len() {
            self.deploy(index, &self.concerned_with(index), true).await;
        }
        self.pass(SECOND).await
    }

    async fn report(&mut self, index: usize) {
        let report = self.clusters[index].report(self.cluster_ids[index], self.leader.epoch);
        self.oracle.hear(index, &report, &self.clusters[index].pods);
        self.leader.deliver(report, None).await;
    }

    async fn step<T: Send + 'static>(&mut self, step: fn(&mut LeaderState) -> T) -> T {
        let control = Arc::clone(&self.leader.control);
        self.leader.serve(control.leader.call(move |state| Ok(step(state)))).await.unwrap()
    }

    /// Returns whether the caller had an answer.
    pub async fn send(&mut self, call: Call) -> Result<bool> {
        let (control, fault) = (Arc::clone(&self.leader.control), self.faults.at_next_point());
        self.note(format!("{call:?}{}", suffix(fault)));
        let mut sent = pin!(call.send(&control));
        let sender = if matches!(call, Call::Drain(_)) { Sender::Task } else { Sender::Itself };
        let reply = match serve_until_batch(&mut self.leader, sent.as_mut(), sender, 1).await {
            Some(reply) => self.leader.run(async { reply }, fault).await,
            None => self.leader.run(sent, fault).await,
        };
        let has_effect = match (reply.as_ref().map_err(|error| error.reason), call) {
            (Ok(()), _) => true,
            (Err(Reason::NoLeader), _) if fault.is_some() => {
                let is_lost = match call {
                    Call::Drain(cluster) => self.is_active(cluster).await?,
                    _ => fault.is_some_and(Fault::loses_commit),
                };
                self.oracle.events.count(if is_lost { Event::CallLost } else { Event::ReplyLost });
                !is_lost
            }
            (Err(Reason::ForbiddenTransition), Call::Move { to: Some(_), .. }) => false,
            (Err(_), _) => bail!("it fails with {reply:?}"),
        };
        self.conclude(has_effect.then_some(call), fault.is_some()).await?;
        Ok(reply.err().is_none_or(|error| error.reason != Reason::NoLeader))
    }

    async fn is_active(&mut self, cluster: usize) -> Result<bool> {
        let control = Arc::clone(&self.leader.control);
        let read = move |state: &mut LeaderState| {
            Ok(state.ledger.cluster(&cluster_name(cluster))?.is_active())
        };
        Ok(self.leader.serve(control.leader.call(read)).await?)
    }

    /// Returns whether the term has ended.
    async fn run_controllers(&mut self) -> Result<bool> {
        let has_work = self.faults.are_possible() && queue_has_work(&mut self.leader).await?;
        let (name, event, fault) =
            match move_round(&mut self.leader, &mut self.moves, &mut self.faults).await? {
                Round::Interrupted(fault) => ("moves", Event::MoveRoundInterrupted, fault),
                Round::Idle if !has_work => return Ok(false),
                Round::Idle | Round::Worked => {
                    let Some(fault) = self.faults.at_next_round() else { return Ok(false) };
                    interrupt_queue(&mut self.leader, fault).await;
                    ("the queue", Event::QueueRoundInterrupted, fault)
                }
            };
        self.note(format!("a round of {name}{}", suffix(Some(fault))));
        self.oracle.events.count(event);
        Ok(true)
    }

    /// Gives the controllers all the time that they may take, and checks that nothing is left undone.
    pub async fn rest(&mut self) -> Result<()> {
        self.note("it comes to rest".into());
        self.pass(SECOND).await?;
        for _ in 0..MOST_ROUNDS {
            let (before, epoch) = (self.oracle.listing.clone(), self.leader.epoch);
            let had_probes = NOW.get() + LONGEST_DELAY >= self.next_probe;
            self.pass(LONGEST_DELAY).await?;
            if !had_probes && before == self.oracle.listing && epoch == self.leader.epoch {
                return self.check_rest().await.with_context(|| self.describe());
            }
        }
        bail!("it does not come to rest")
    }

    async fn check_rest(&mut self) -> Result<()> {
        let control = Arc::clone(&self.leader.control);
        for index in 0..self.clusters.len() {
            match self.leader.serve(control.cluster_usage(cluster_name(index))).await {
                Ok(usage) => self.oracle.check_free(index, usage.total.free.cpu.0 / 1000)?,
                Err(error) => ensure!(error.reason == Reason::NoFreshObservation, error),
            }
        }
        let faults = self.step(|state| state.ledger.audit()).await;
        ensure!(faults.is_empty(), "the audit finds {faults:?}");
        self.oracle.check_rest()?;
        self.listed
            .iter()
            .try_for_each(|it| self.oracle.check_wait_reason(number_in(&it.name), it.wait_reason()))
    }

    async fn conclude(&mut self, call: Option<Call>, is_new_term: bool) -> Result<()> {
        if is_new_term {
            let control = Arc::clone(&self.leader.control);
            (self.moves, self.next_probe) = (MoveController::new(), NOW.get());
            self.leader.serve(self.moves.reconcile(&control)).await?;
        }
        let listing = self.run_queue().await?;
        for (number, shown) in &listing {
            if self.oracle.listing.get(number) != Some(shown) {
                self.note(format!("    p{number} {shown:?}"));
            }
        }
        let preempted = self.preempted(&listing).await?;
        self.oracle.judge(listing, call, &preempted).with_context(|| self.describe())?;
        if is_new_term {
            self.oracle.change_leader();
        }
        Ok(())
    }

    async fn run_queue(&mut self) -> Result<Listing> {
        let (control, mut last) = (Arc::clone(&self.leader.control), self.oracle.listing.clone());
        for _ in 0..MOST_ROUNDS {
            // The first may leave a wake-up behind, which the second uses up.
            for _ in 0..2 {
                self.leader.serve(control.queue.next_round()).await;
            }
            let (order, all) = (PlacementOrder::ByName { after: None }, Audience::Unlimited);
            let list = control.placements(Default::default(), order, 1000, all.clone());
            let statuses = self.leader.serve(list).await?;
            let shown = Vec::from_iter(statuses.iter().map(|it| messages::placement(it, &all)));
            let entry = |it: &v1::Placement| (number_in(&it.name), Shown::of(it));
            let listing = Listing::from_iter(shown.iter().map(entry));
            if listing == last {
                self.listed = shown;
                return Ok(listing);
            }
            last = listing;
        }
        bail!("the queue goes on deciding: {last:#?}")
    }

    /// Of the allocations that are no longer listed.
    async fn preempted(&mut self, listing: &Listing) -> Result<Vec<AllocationId>> {
        let (control, mut preempted) = (Arc::clone(&self.leader.control), Vec::new());
        for (number, before) in &self.oracle.listing {
            let Some(after) = listing.get(number) else { continue };
            for part in before.parts.iter().filter(|it| !after.has(it)) {
                let ended = self.leader.serve(control.allocation(part.id)).await?;
                preempted.extend(messages::allocation(&ended).preempted.then_some(part.id));
            }
        }
        Ok(preempted)
    }

    fn describe(&self) -> String {
        let messages = self.listed.iter().map(|it| format!("{}: {}", it.name, it.message));
        format!("{}\n{}\n", self.oracle.describe(), Vec::from_iter(messages).join("\n"))
    }
}
