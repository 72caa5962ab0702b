//! Plays a change to the fleet: nodes join, clusters are drained, and the queue runs until it rests.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{Allocation, HoldTtl};
use berth_model::decision::{Decision, Rejection, RejectionReason};
use berth_model::placement::{Placement, PlacementKey};
use berth_model::{ClusterName, Error, Selector, Timestamp};

use super::NodeAddition;
use crate::ledger::{Ledger, PlacementFilter, Progress, Reassignment, Surveyor};

const LISTED: usize = 1000;
/// Finding why one waits takes several fits.
const EXPLAINED: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Scenario {
    /// An empty one loses no cluster.
    pub lose: Selector,
    pub additions: Vec<NodeAddition>,
}

/// A count, with the first of what was counted.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally<T> {
    pub count: usize,
    pub first: Vec<T>,
}

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self { count: 0, first: Vec::new() }
    }
}

impl<T> Tally<T> {
    fn add(&mut self, item: impl FnOnce() -> T) {
        self.count += 1;
        if self.first.len() < LISTED {
            self.first.push(item());
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Displacement {
    pub allocation: Arc<Allocation>,
    /// Where it goes, or why it fits nowhere.
    pub outcome: Result<ClusterName, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SimulatedPlacement {
    pub key: PlacementKey,
    pub clusters: Vec<ClusterName>,
    /// Why it waits, if it does.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Simulation {
    pub lost: Vec<ClusterName>,
    pub added_nodes: u64,
    pub moved: Tally<Displacement>,
    pub stranded: Tally<Displacement>,
    /// The displaced allocations that the allowance did not reach.
    pub untried: usize,
    pub admitted: Tally<SimulatedPlacement>,
    /// Each with the cluster that it loses.
    pub preempted: Tally<SimulatedPlacement>,
    pub waiting: Tally<SimulatedPlacement>,
    pub is_incomplete: bool,
}

impl Simulation {
    fn has_lost(&self, cluster: &ClusterName) -> bool {
        self.lost.binary_search(cluster).is_ok()
    }

    fn count(&mut self, allocation: Arc<Allocation>, outcome: Result<ClusterName, String>) {
        let tally = if outcome.is_ok() { &mut self.moved } else { &mut self.stranded };
        tally.add(|| Displacement { allocation, outcome });
    }

    /// With no id, which would never be found, and with the lost clusters called so.
    fn explain(&self, mut refusal: Decision) -> String {
        use RejectionReason::{CannotPlaceAgain, Excluded, NotActive};
        refusal.id = None;
        refusal.shortfall.take_if(|_| refusal.members.iter().any(|it| self.has_lost(&it.cluster)));
        for Rejection { cluster, reason, message, .. } in &mut refusal.rejections {
            match reason {
                // Every cluster has the same.
                CannotPlaceAgain => return std::mem::take(message),
                NotActive | Excluded if self.has_lost(cluster) => *message = "it is lost".into(),
                _ => {}
            }
        }
        refusal.refusal().map(|it| it.message).unwrap_or_default()
    }

    fn placement(&self, placement: &Placement, message: String) -> SimulatedPlacement {
        let clusters = placement.parts.iter().map(|it| it.cluster.clone());
        let mut clusters = Vec::from_iter(clusters.filter(|it| !self.has_lost(it)));
        clusters.sort();
        SimulatedPlacement { key: placement.key.clone(), clusters, message }
    }
}

impl Ledger {
    /// This ledger is a snapshot. Room is saved for those that have waited for `patience`.
    pub fn simulate(
        &mut self,
        Scenario { lose, additions }: &Scenario,
        patience: Duration,
        allowance: u64,
        now: Timestamp,
    ) -> Result<Simulation, Error> {
        self.limit_effort(allowance);
        let lost = self
            .clusters()
            .filter(|it| !lose.is_empty() && lose.unmet(|key| it.label(key)).is_none());
        let lost = lost.map(|it| it.name.clone()).collect();
        let added_nodes = self.add_nodes(additions, now)?;
        let mut simulation = Simulation { lost, added_nodes, ..Simulation::default() };
        self.drain_lost(&mut simulation, now)?;
        simulation.is_incomplete =
            self.effort.has_run_out() || !self.run_queue(&mut simulation, patience, now);
        simulation.waiting.count = self.count_waiters();
        let explained = if simulation.is_incomplete { 0 } else { EXPLAINED };
        for status in self.queue(&PlacementFilter::default(), (0, explained), &|_| true, now) {
            let why = status.obstacle.map(|it| it.message).unwrap_or_default();
            simulation.waiting.first.push(simulation.placement(&status.placement, why));
        }
        Ok(simulation)
    }

    fn drain_lost(&mut self, simulation: &mut Simulation, now: Timestamp) -> Result<(), Error> {
        let (lost, fleet) = (simulation.lost.clone(), self.clusters.iter().len());
        lost.iter().try_for_each(|name| self.stop_placing_on(name, now))?;
        let mut moving = Vec::new();
        for name in &lost {
            for portion in self.portions_by_rank(name, |_| true)? {
                self.spend_on_decisions(portion.len(), fleet);
                let moved = match self.effort.has_run_out() {
                    true => Vec::new(),
                    false => self.drain_portion(name, &portion, HoldTtl::default(), now)?,
                };
                // Some of them may have been refused only for lack of time.
                if self.effort.has_run_out() {
                    simulation.untried += portion.len();
                    continue;
                }
                for Reassignment { old, replacement, decision, .. } in moved {
                    match (replacement, decision) {
                        (Some(new), None) => moving.push((old, new)),
                        (Some(new), Some(_)) => simulation.count(old, Ok(new.cluster.clone())),
                        (None, refusal) => {
                            let why = refusal.map(|it| simulation.explain(it)).unwrap_or_default();
                            simulation.count(old, Err(why));
                        }
                    }
                }
            }
        }
        // A drain is content with a move that is under way, wherever that leads.
        for (old, earlier) in moving {
            let target = &self.successor_of(&old).unwrap_or(&earlier).cluster;
            let outcome = match (simulation.has_lost(target), self.is_down(target, now)) {
                (true, _) => Err(format!("it is moving to {target}, which is lost too")),
                (false, true) => Err(format!("it is moving to {target}, which is down")),
                (false, false) => Ok(target.clone()),
            };
            simulation.count(old, outcome);
        }
        Ok(())
    }

    /// Returns whether it came to rest within the allowance.
    fn run_queue(
        &mut self,
        simulation: &mut Simulation,
        patience: Duration,
        now: Timestamp,
    ) -> bool {
        let (mut surveyor, fleet) = (Surveyor::default(), self.clusters.iter().len());
        while self.has_waiters() {
            self.spend_on_decisions(1, fleet + self.count_waiters());
            let mut tasks = Vec::new();
            let steps =
                surveyor.survey(self.snapshot(), patience, now, |it| tasks.extend_from_slice(it));
            self.effort.spend(steps);
            self.spend_on_decisions(2 * tasks.len(), fleet);
            if tasks.is_empty() && !surveyor.has_put_any_off() {
                break;
            }
            for task in &tasks {
                if !self.effort.has_run_out() {
                    let progress = self.perform(task, now);
                    self.count_progress(simulation, task.placement(), progress);
                }
            }
            if self.effort.has_run_out() {
                return false;
            }
        }
        true
    }

    fn count_progress(&self, simulation: &mut Simulation, key: &PlacementKey, progress: Progress) {
        for decision in &progress.decisions {
            for victim in &decision.victims {
                let cluster = self.allocations.get(victim.allocation).map(|it| it.cluster.clone());
                let (key, clusters) = (victim.placement.clone(), Vec::from_iter(cluster));
                simulation.preempted.add(|| SimulatedPlacement {
                    key,
                    clusters,
                    message: String::new(),
                });
            }
        }
        if let Some(placement) = self.placement(key).ok().filter(|_| progress.waited.is_some()) {
            let admitted = simulation.placement(placement, String::new());
            simulation.admitted.add(|| admitted);
        }
    }
}
