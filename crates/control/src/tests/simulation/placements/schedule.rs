//! Chooses a schedule's steps from its seed.

use std::mem::take;
use std::time::Duration;

use anyhow::Result;
use berth_store::Store;
use fastrand::Rng;

use super::calls::{Allowance, Call, NO_TENANT, Spec};
use super::events::Event;
use super::oracle::Standing;
use super::owners::Activity;
use super::world::World;
use crate::tests::simulation::CLUSTERS;
use crate::tests::simulation::application::pick;
use crate::tests::simulation::cluster::{Cluster, Condition};
use crate::tests::simulation::leader::{Fault, NOW};
use crate::tests::simulation::schedule::START;
use crate::tests::simulation::world::History;

const STEPS: usize = 100;
/// A longer queue only costs time.
const MOST_WAITERS: usize = 7;

#[derive(Clone, Copy)]
enum Step {
    Create,
    Change,
    Delete,
    Allocate,
    EndAllocation,
    UpdateTenant,
    SuspendOrResume,
    Rest,
    Wait,
    HandOver,
    InterruptRound,
    Cluster(Activity),
}

/// Each step with the weights that a schedule may give it.
const WEIGHTS: [(Step, &[usize]); 16] = [
    (Step::Create, &[16, 24]),
    (Step::Change, &[3, 10]),
    (Step::Delete, &[4, 8]),
    (Step::Allocate, &[2, 7]),
    (Step::EndAllocation, &[2, 5]),
    (Step::UpdateTenant, &[0, 2]),
    (Step::SuspendOrResume, &[0, 0, 3]),
    (Step::Rest, &[6]),
    (Step::Wait, &[3, 7]),
    (Step::HandOver, &[1]),
    (Step::InterruptRound, &[0, 1]),
    (Step::Cluster(Activity::Deploy), &[8, 24]),
    (Step::Cluster(Activity::Prune), &[4, 14]),
    (Step::Cluster(Activity::Evict), &[0, 3]),
    (Step::Cluster(Activity::Stranger), &[0, 4]),
    (Step::Cluster(Activity::Flap), &[0, 0, 4]),
];

struct Schedule<'a> {
    rng: Rng,
    world: World<'a>,
    /// Of a hundred calls, how many meet a fault.
    fault_rate: u8,
    names: usize,
}

pub async fn run(seed: u64, store: Store, history: &mut History<Event>) -> Result<()> {
    NOW.set(START);
    let mut rng = Rng::with_seed(seed);
    let clusters = [(); CLUSTERS].map(|()| Cluster::random(&mut rng));
    history.steps.extend(clusters.iter().map(|cluster| format!("{:?}", cluster.nodes)));
    let steps = WEIGHTS.map(|(step, weights)| vec![step; pick(&mut rng, weights)]).concat();
    let fault_rate = pick(&mut rng, &[0, 4, 10]);
    let world = World::new(store, clusters, history).await;
    let mut schedule = Schedule { rng, world, fault_rate, names: 0 };
    schedule.world.report_all().await?;
    for tenant in 0..NO_TENANT {
        let allowance = Allowance::random(&mut schedule.rng);
        schedule.world.send(Call::UpdateTenant(tenant, allowance), None).await?;
    }
    for _ in 0..STEPS {
        schedule.move_on();
        let step = pick(&mut schedule.rng, &steps);
        schedule.take(step).await?;
    }
    schedule.move_on();
    schedule.clear_away().await?;
    schedule.world.history.events = take(&mut schedule.world.oracle.events);
    Ok(())
}

impl Schedule<'_> {
    /// Ids begin with the time, so this orders them whichever leader made them.
    fn move_on(&mut self) {
        NOW.set(NOW.get() + Duration::from_millis(pick(&mut self.rng, &[10, 700])));
    }

    async fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Rest => self.world.rest().await,
            Step::Wait => {
                let seconds = pick(&mut self.rng, &[40, 200, 310, 310, 310, 1900, 3700]);
                self.world.wait(Duration::from_secs(seconds)).await;
                self.report_most().await?;
                self.world.rest().await
            }
            Step::HandOver => self.world.hand_over().await,
            Step::InterruptRound => {
                self.act(Activity::Prune).await?;
                let fault = pick(&mut self.rng, &[Fault::CommitRefused, Fault::CrashAfterReply]);
                self.world.interrupt_round(fault).await?;
                self.report_most().await
            }
            Step::Cluster(activity) => self.act(activity).await,
            _ => {
                let Some(call) = self.call(step) else { return Ok(()) };
                let faults = [Fault::CommitRefused, Fault::CrashBeforeCommit];
                let faults = [faults, [Fault::CrashAfterCommit; 2]].concat();
                let is_faulty = self.rng.u8(..100) < self.fault_rate;
                self.world.send(call, is_faulty.then(|| pick(&mut self.rng, &faults))).await?;
                if is_faulty { self.report_most().await } else { Ok(()) }
            }
        }
    }

    /// The queue must also do right by a cluster that it knows nothing recent of.
    async fn report_most(&mut self) -> Result<()> {
        for cluster in 0..CLUSTERS {
            if self.rng.u8(..10) > 0 {
                self.world.report(cluster).await?;
            }
        }
        Ok(())
    }

    async fn act(&mut self, activity: Activity) -> Result<()> {
        let (index, world) = (self.rng.usize(..CLUSTERS), &mut self.world);
        let promises: Vec<_> = world.oracle.promises_on(index).collect();
        let before = world.clusters[index].clone();
        activity.happen(&mut world.clusters[index], &promises, &mut self.rng);
        let changes = world.clusters[index].changes_since(&before);
        if !changes.is_empty() {
            world.note(format!("on cluster {index}: {}", changes.join("; ")));
        }
        if self.rng.u8(..5) > 0 { world.report(index).await } else { Ok(()) }
    }

    fn call(&mut self, step: Step) -> Option<Call> {
        let (rng, oracle) = (&mut self.rng, &self.world.oracle);
        let (tenant, waiters) = (rng.usize(..NO_TENANT), oracle.waiters().collect::<Vec<_>>());
        self.names += 1;
        Some(match step {
            Step::Create if waiters.len() >= MOST_WAITERS => {
                let waiter = rng.choice(waiters)?;
                Call::Delete(waiter.number, waiter.spec)
            }
            Step::Create => Call::Apply(self.names, Spec::random(rng)),
            Step::Allocate => Call::Allocate(self.names, Spec::random(rng)),
            Step::Delete => {
                let request = rng.choice(oracle.requests.values())?;
                Call::Delete(request.number, request.spec)
            }
            Step::Change => {
                let request = rng.choice(oracle.requests.values())?;
                let promise = oracle.promise_of(request);
                let (mut spec, other) = (request.spec, Spec::random(rng));
                match rng.u8(..10) {
                    _ if promise.is_some_and(|it| it.standing == Standing::Paused) => {}
                    0 => {}
                    1 => spec.priority = other.priority,
                    2 => spec.is_preemptible = !spec.is_preemptible,
                    3 | 4 if promise.is_none() => spec.size = other.size,
                    3..=5 => spec.replicas = (spec.replicas - 1).max(1),
                    _ => spec.replicas = (spec.replicas + 1).min(4),
                }
                Call::Apply(request.number, spec)
            }
            Step::EndAllocation => {
                let open = oracle.promises.iter().filter(|it| it.standing.is_open());
                let promise = rng.choice(open.collect::<Vec<_>>())?;
                pick(rng, &[Call::Release(promise.owner), Call::ReportFailure(promise.owner)])
            }
            Step::UpdateTenant => Call::UpdateTenant(tenant, Allowance::random(rng)),
            // Getting paused allocations their room back is an operation's work.
            _ => match oracle.tenants.iter().position(|it| it.is_suspended) {
                None => Call::Suspend(tenant),
                Some(tenant) => {
                    match oracle.promises.iter().find(|it| it.standing == Standing::Paused) {
                        Some(paused) => Call::Release(paused.owner),
                        None => Call::Resume(tenant),
                    }
                }
            },
        })
    }

    /// Every pod goes, which leaves only holds between the waiters and the room.
    async fn clear_away(&mut self) -> Result<()> {
        let promises = self.world.oracle.promises.iter();
        let plain: Vec<_> = (promises.filter(|it| !it.is_of_placement && it.standing.is_open()))
            .map(|it| Call::Release(it.owner))
            .collect();
        for call in plain {
            self.world.send(call, None).await?;
        }
        for cluster in &mut self.world.clusters {
            cluster.pods.clear();
            cluster.nodes.iter_mut().for_each(|node| node.condition = Condition::Ready);
        }
        self.world.note("every pod goes, and every node is ready".into());
        self.world.report_all().await?;
        self.world.rest().await?;
        self.world.check_stored().await
    }
}
