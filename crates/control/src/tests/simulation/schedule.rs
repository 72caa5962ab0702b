//! Chooses a schedule's steps from its seed, and ends it by emptying and refilling the clusters.

use std::time::Duration;

use anyhow::{Result, ensure};
use berth_model::allocation::AllocationState;
use berth_model::{Reason, Timestamp};
use berth_store::Store;
use fastrand::Rng;

use super::CLUSTERS;
use super::application::{Application, Component, Form, Kind, NAMES, Scope, pick};
use super::calls::{Call, Change, Request, Target};
use super::cluster::{Cluster, Condition};
use super::disturbances::Disturbance;
use super::events::Event;
use super::leader::{Fault, NOW};
use super::prober::Message;
use super::world::{History, World};

const STEPS: usize = 120;
pub const START: Timestamp = Timestamp(1_800_000_000_000);

#[derive(Clone, Copy)]
enum Step {
    Call,
    Retry,
    Report,
    LateReport,
    Wait,
    Cluster(Disturbance),
}

/// Each step with the weights that a schedule may give it. One that leaves some steps out goes
/// deeper with the others.
const WEIGHTS: [(Step, &[usize]); 11] = [
    (Step::Call, &[7, 11]),
    (Step::Retry, &[2]),
    (Step::Report, &[16, 24]),
    (Step::LateReport, &[0, 3]),
    (Step::Wait, &[2, 6]),
    (Step::Cluster(Disturbance::Deploy), &[8, 20]),
    (Step::Cluster(Disturbance::RunControllers), &[10, 20]),
    (Step::Cluster(Disturbance::Evict), &[0, 6, 12]),
    (Step::Cluster(Disturbance::CompleteJob), &[5]),
    (Step::Cluster(Disturbance::Stranger), &[0, 3, 8]),
    (Step::Cluster(Disturbance::Flap), &[0, 3, 8]),
];

struct Schedule<'a> {
    rng: Rng,
    world: World<'a>,
    /// Of a hundred calls, how many meet a fault.
    fault_rate: u8,
    calls: Vec<Call>,
    unanswered: Vec<Call>,
    delayed: Vec<(Message, Event)>,
}

pub async fn run(seed: u64, store: Store, history: &mut History) -> Result<()> {
    NOW.set(START);
    let mut rng = Rng::with_seed(seed);
    let clusters = [(); CLUSTERS].map(|()| Cluster::random(&mut rng));
    history.steps.extend(clusters.iter().map(|cluster| format!("{:?}", cluster.nodes)));
    let steps = WEIGHTS.map(|(step, weights)| vec![step; pick(&mut rng, weights)]).concat();
    let fault_rate = pick(&mut rng, &[0, 8, 16]);
    let world = World::new(store, clusters, history).await;
    let (calls, unanswered, delayed) = Default::default();
    let mut schedule = Schedule { rng, world, fault_rate, calls, unanswered, delayed };
    schedule.report_all().await?;
    for _ in 0..STEPS {
        // Ids begin with the time, so this orders them whichever leader made them.
        NOW.set(NOW.get() + Duration::from_millis(10));
        let step = pick(&mut schedule.rng, &steps);
        schedule.take(step).await?;
    }
    schedule.release_everything().await?;
    schedule.allocate_everything().await
}

impl Schedule<'_> {
    async fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Call => {
                let count = pick(&mut self.rng, &[1, 1, 1, 2, 3]);
                let calls = (0..count).map(|_| self.random_call()).collect();
                self.send(calls).await?;
            }
            Step::Retry => {
                let mut calls = std::mem::take(&mut self.unanswered);
                calls.extend(self.rng.choice(&self.calls).cloned());
                let open: Vec<_> =
                    calls.iter().filter(|it| !self.world.has_taken_effect(it)).cloned().collect();
                self.send(calls).await?;
                if open.iter().any(|call| self.world.has_taken_effect(call)) {
                    self.world.count(Event::RetryTookEffect);
                }
            }
            Step::Report => self.report().await?,
            Step::LateReport if self.delayed.is_empty() => {}
            Step::LateReport => {
                let (message, event) = self.delayed.remove(self.rng.usize(..self.delayed.len()));
                self.world.count(event);
                self.world.deliver(&message, None).await?;
            }
            Step::Wait => {
                let seconds = pick(&mut self.rng, &[3, 20, 40, 100, 100, 280]);
                self.world.wait(Duration::from_secs(seconds)).await;
            }
            Step::Cluster(disturbance) => self.world.disturb(disturbance, &mut self.rng),
        }
        Ok(())
    }

    fn fault(&mut self, rate: u8) -> Option<Fault> {
        use Fault::{CommitRefused, CrashAfterCommit, CrashAfterReply, CrashBeforeCommit};
        let faults =
            [CommitRefused, CrashBeforeCommit, CrashAfterCommit, CrashAfterCommit, CrashAfterReply];
        (self.rng.u8(..100) < rate).then(|| pick(&mut self.rng, &faults))
    }

    async fn report(&mut self) -> Result<()> {
        let message = self.world.probe(self.rng.usize(..CLUSTERS), self.rng.u8(..4) > 0);
        if message.is_heartbeat() {
            self.world.count(Event::Heartbeat);
        }
        match self.rng.u8(..12) {
            0 => self.world.count(Event::ReportLost),
            1 => self.delayed.push((message, Event::ReportLate)),
            fate => {
                let fault = self.fault(self.fault_rate / 4);
                self.world.deliver(&message, fault).await?;
                if fate == 2 {
                    self.delayed.push((message, Event::ReportRepeated));
                }
            }
        }
        Ok(())
    }

    async fn report_all(&mut self) -> Result<()> {
        for cluster in 0..CLUSTERS {
            let message = self.world.probe(cluster, false);
            self.world.deliver(&message, None).await?;
        }
        Ok(())
    }

    async fn send(&mut self, calls: Vec<Call>) -> Result<()> {
        let fault = self.fault(self.fault_rate);
        let refusals = self.world.send(&calls, fault).await?;
        let unanswered = calls.into_iter().zip(refusals);
        let unanswered = unanswered.filter(|(_, refusal)| *refusal == Some(Reason::NoLeader));
        self.unanswered.extend(unanswered.map(|(call, _)| call));
        Ok(())
    }

    fn call(&mut self, request: Request) -> Call {
        let call = Call { number: self.calls.len(), request };
        self.calls.push(call.clone());
        call
    }

    fn random_call(&mut self) -> Call {
        let rng = &mut self.rng;
        let ttl = Duration::from_secs(pick(rng, &[60, 300, 900]));
        let promises = self.world.oracle.promises.values();
        let live: Vec<_> = promises.filter(|promise| promise.state.is_live()).collect();
        let Some(promise) = live.get(rng.usize(..=live.len().max(2))) else {
            let (application, target) = (Application::random(rng), Target::AnyCluster);
            return self.call(Request::Allocate { application, ttl, target });
        };
        let change = match rng.u8(..12) {
            0..=7 if promise.state == AllocationState::Paused => Change::Resume { ttl },
            0 => {
                let application = promise.application.clone();
                let target = Target::Replacing(promise.owner);
                return self.call(Request::Allocate { application, ttl, target });
            }
            1 | 2 => Change::Confirm { pods_created: rng.bool() },
            3 | 4 => Change::Pause,
            10 | 11 => Change::Release,
            _ => {
                let (application, restarts_all) = promise.application.changed(rng);
                Change::Resize { application, restarts_all, ttl }
            }
        };
        self.call(Request::Change(promise.owner, change))
    }

    async fn release_everything(&mut self) -> Result<()> {
        self.world.send(&self.unanswered, None).await?;
        self.world.check_stored().await?;
        let promises = self.world.oracle.promises.values();
        let owners: Vec<_> = promises.map(|promise| (promise.owner, promise.state)).collect();
        let mut calls = Vec::new();
        for (owner, state) in owners {
            if state == AllocationState::Expired {
                self.world.count(Event::Expired);
            }
            // An expired allocation comes back if its pods do.
            if state != AllocationState::Released {
                calls.push(self.call(Request::Change(owner, Change::Release)));
            }
        }
        self.world.send(&calls, None).await?;
        for cluster in &mut self.world.clusters {
            (cluster.pods, cluster.workloads) = Default::default();
            cluster.nodes.iter_mut().for_each(|node| node.condition = Condition::Ready);
        }
        self.world.note("every pod goes, and every node is ready".into());
        self.report_all().await
    }

    async fn allocate_everything(&mut self) -> Result<()> {
        let calls: [_; CLUSTERS] = std::array::from_fn(|cluster| {
            let nodes = NAMES.into_iter().zip(&self.world.clusters[cluster].nodes);
            let (kind, form, scope) = (Kind::Recreate, Form::Components, Scope::Namespace);
            let components = nodes
                .map(|(name, node)| Component {
                    name,
                    kind,
                    replicas: 1,
                    size: node.size,
                    image: 0,
                })
                .collect();
            let application = Application { form, scope, components };
            let (ttl, target) = (Duration::from_mins(1), Target::Cluster(cluster));
            self.call(Request::Allocate { application, ttl, target })
        });
        let refusals = self.world.send(&calls, None).await?;
        ensure!(refusals.iter().all(Option::is_none), "an empty cluster cannot be filled");
        self.world.check_stored().await
    }
}
