//! Placements, with the queue run as the leader runs it.

mod confirmation;
mod division;
mod failover;
mod lifecycle;
mod moves;
mod order;
mod preemption;
mod saved_room;
mod spreading;
mod take_back;
mod world;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Workload;
use berth_model::decision::{Action, Decision};
use berth_model::placement::*;
use berth_model::*;
use berth_scheduler::{Applied, MoveScan, Obstacle, PlacementRequest, PlacementStatus};

use crate::fleet::*;

/// `placement` is `tenant/name`.
pub fn key(placement: &str) -> PlacementKey {
    let (tenant, own) = placement.split_once('/').unwrap();
    PlacementKey { tenant: Some(name(tenant)), name: name(own) }
}

pub fn request(placement: &str, workload: Workload, terms: Terms) -> PlacementRequest {
    let spec = PlacementSpec::new(&key(placement), workload, terms, &[]).unwrap().into();
    PlacementRequest::new(key(placement), spec)
}

pub fn at(priority: i32, workload: Workload) -> Workload {
    Workload { priority, ..workload }
}

pub fn preemptible(priority: i32, workload: Workload) -> Workload {
    Workload { is_preemptible: true, ..at(priority, workload) }
}

/// Each as its action, its placement's name, and its victims'.
pub fn summary(decisions: &[Decision]) -> Vec<String> {
    let line = |it: &Decision| {
        let victims: String =
            it.victims.iter().map(|it| format!(" {}", it.placement.name)).collect();
        format!("{:?} {}{victims}", it.action, it.workload.application.as_ref().unwrap())
    };
    decisions.iter().map(line).collect()
}

impl Fleet {
    pub fn try_to_apply(&mut self, request: &PlacementRequest) -> Result<Applied, Error> {
        let savepoint = self.ledger.savepoint();
        let applied = self.ledger.apply_placement(request, self.now);
        match applied {
            Ok(_) => self.ledger.keep(savepoint),
            Err(_) => self.ledger.roll_back_to(savepoint),
        }
        assert_eq!(self.ledger.audit(), [""; 0]);
        applied
    }

    pub fn apply(&mut self, placement: &str, workload: Workload) -> PlacementState {
        self.try_to_apply(&request(placement, workload, Terms::default())).unwrap();
        self.state(placement)
    }

    /// With a pod running on each of `nodes`.
    pub fn deploy(&mut self, placement: &str, workload: Workload, nodes: &[usize]) {
        let cores = workload.demand.components()[0].requests.cpu.0 / 1000;
        assert_eq!(self.apply(placement, workload), PlacementState::Placed);
        nodes.iter().for_each(|node| self.start(self.id_of(placement), cores, *node));
    }

    pub fn delete(&mut self, placement: &str) {
        assert!(self.ledger.delete_placement(&key(placement), "", self.now).unwrap());
        assert_eq!(self.ledger.audit(), [""; 0]);
    }

    pub fn survey(&mut self) -> Vec<berth_scheduler::QueueTask> {
        let mut tasks = Vec::new();
        self.surveyor.survey(self.ledger.snapshot(), PATIENCE, self.now, |part| {
            tasks.extend_from_slice(part)
        });
        tasks
    }

    /// Runs the queue and the moves until they have nothing to do, and gives what was decided.
    pub fn run_queue(&mut self) -> Vec<String> {
        let mut decisions = Vec::new();
        for _ in 0..20 {
            self.now = self.now + Duration::from_millis(500);
            self.ledger.catch_up(self.now);
            let due = MoveScan::default().due(&self.ledger, self.now);
            due.iter().for_each(|key| drop(self.ledger.tend(key, self.now)));
            let tasks = self.survey();
            if tasks.is_empty() && due.is_empty() {
                assert_eq!(self.ledger.audit(), [""; 0]);
                return summary(&decisions);
            }
            for task in tasks {
                decisions.extend(self.ledger.perform(&task, self.now).decisions);
            }
        }
        panic!("the queue does not come to rest: {:?}", summary(&decisions));
    }

    /// Lets time pass while the probers report, and runs the queue.
    pub fn after(&mut self, time: Duration) -> Vec<String> {
        self.now = self.now + time;
        self.observe_all();
        self.run_queue()
    }

    pub fn status(&self, placement: &str) -> PlacementStatus {
        self.ledger.snapshot().placement_status(&key(placement), &|_| true, self.now).unwrap()
    }

    pub fn placement(&self, placement: &str) -> Arc<Placement> {
        Arc::clone(self.ledger.placement(&key(placement)).unwrap())
    }

    pub fn state(&self, placement: &str) -> PlacementState {
        self.placement(placement).state()
    }

    pub fn id_of(&self, placement: &str) -> AllocationId {
        self.placement(placement).parts[0].allocation
    }

    pub fn listed(&self, placement: &str) -> String {
        self.placement(placement).parts.iter().map(|part| part.cluster.to_string()).collect()
    }

    pub fn obstacle(&self, placement: &str) -> (WaitReason, String) {
        let Obstacle { reason, message } = self.status(placement).obstacle.unwrap();
        (reason, message)
    }

    /// As `a: n0 n1`, or empty.
    pub fn nominated(&self, placement: &str) -> String {
        let text = |it: &Nomination| {
            format!(
                "{}: {}",
                it.cluster,
                Vec::from_iter(it.nodes.keys().map(NodeName::as_str)).join(" ")
            )
        };
        Vec::from_iter(self.placement(placement).nominations().iter().map(text)).join(", ")
    }

    /// The names of those that wait, in order.
    pub fn queue(&self) -> Vec<String> {
        let all =
            self.ledger.snapshot().queue(&Default::default(), (0, usize::MAX), &|_| true, self.now);
        for it in &all {
            assert_eq!(self.status(&it.placement.key.to_string()).position, it.position);
        }
        all.iter().map(|it| it.placement.key.name.to_string()).collect()
    }

    pub fn remove_pods_of(&mut self, id: AllocationId) {
        let cluster = self.get(id).cluster.to_string();
        self.change(&cluster, |it| it.pod_groups.retain(|group| group.labelled_for() != Some(id)));
    }

    /// Pods of no allocation on cluster `a`: so many, of one core each, on each node.
    pub fn fill(&mut self, counts: &[usize]) {
        let on = |(node, count): (usize, &usize)| vec![pod(None, 1, Some(node)); *count];
        self.change("a", |a| {
            a.pod_groups.retain(|group| !group.labels.is_empty());
            a.pod_groups.extend(counts.iter().enumerate().flat_map(on));
        });
    }

    /// What a dry run says would be decided.
    pub fn rehearse(&self, placement: &str, workload: Workload) -> (Action, Vec<String>) {
        let request = request(placement, workload, Terms::default());
        let decision = self.ledger.snapshot().try_placement(&request, self.now).unwrap().1.unwrap();
        assert_eq!(decision.id, None);
        (decision.action, decision.victims.iter().map(|it| it.placement.to_string()).collect())
    }
}

pub const PATIENCE: Duration = Duration::from_mins(5);
pub const HOUR: Duration = Duration::from_hours(1);
pub const NOTHING: [&str; 0] = [];
