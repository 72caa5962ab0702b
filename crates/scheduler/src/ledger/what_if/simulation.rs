//! Plays a change to the fleet: nodes join, clusters are drained, and the queue runs until it rests.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{Allocation, HoldTtl};
use berth_model::decision::{Decision, Rejection};
use berth_model::placement::PlacementKey;
use berth_model::{ClusterName, Error, Selector, Timestamp};

use super::NodeAddition;
use crate::ledger::{Ledger, Progress, Reassignment, Surveyor};

const LISTED: usize = 1000;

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
    pub waiting: usize,
    pub is_incomplete: bool,
}

impl Simulation {
    fn count(&mut self, Reassignment { old: allocation, replacement, decision, .. }: Reassignment) {
        match replacement {
            Some(new) => {
                self.moved.add(|| Displacement { allocation, outcome: Ok(new.cluster.clone()) })
            }
            None => self.stranded.add(|| {
                let refusal = decision.and_then(|it| self_explanatory(it, &self.lost).refusal());
                Displacement {
                    allocation,
                    outcome: Err(refusal.map(|it| it.message).unwrap_or_default()),
                }
            }),
        }
    }
}

/// Its id will never be found, and a lost cluster is not in maintenance.
fn self_explanatory(mut decision: Decision, lost: &[ClusterName]) -> Decision {
    use berth_model::decision::RejectionReason::{Excluded, NotActive};
    decision.id = None;
    for Rejection { cluster, reason, message, .. } in &mut decision.rejections {
        if matches!(reason, NotActive | Excluded) && lost.binary_search(cluster).is_ok() {
            *message = "it is lost".into();
        }
    }
    decision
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
        simulation.waiting = self.count_waiters();
        Ok(simulation)
    }

    fn drain_lost(&mut self, simulation: &mut Simulation, now: Timestamp) -> Result<(), Error> {
        let (lost, fleet) = (simulation.lost.clone(), self.clusters.iter().len());
        lost.iter().try_for_each(|name| self.stop_placing_on(name, now))?;
        for name in &lost {
            for portion in self.portions_by_rank(name, |_| true)? {
                self.spend_on_decisions(portion.len(), fleet);
                let moved = match self.effort.has_run_out() {
                    true => Vec::new(),
                    false => self.drain_portion(name, &portion, HoldTtl::default(), now)?,
                };
                // Some of them may have been refused only for lack of time.
                match self.effort.has_run_out() {
                    true => simulation.untried += portion.len(),
                    false => moved.into_iter().for_each(|it| simulation.count(it)),
                }
            }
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
                simulation.preempted.add(|| SimulatedPlacement { key, clusters });
            }
        }
        if let Some(placement) = self.placement(key).ok().filter(|_| progress.waited.is_some()) {
            let clusters = placement.parts.iter().map(|it| it.cluster.clone());
            let mut clusters = Vec::from_iter(clusters.filter(|it| !simulation.lost.contains(it)));
            clusters.sort();
            simulation.admitted.add(|| SimulatedPlacement { key: key.clone(), clusters });
        }
    }
}
