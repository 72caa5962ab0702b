//! What happens in the clusters without Berth's knowledge.

use berth_model::allocation::AllocationState;
use fastrand::Rng;

use super::CLUSTERS;
use super::application::{Kind, pick};
use super::cluster::Condition;
use super::events::Event;
use super::size::Size;
use super::world::World;

#[derive(Clone, Copy)]
pub enum Disturbance {
    Deploy,
    RunControllers,
    Evict,
    CompleteJob,
    Stranger,
    Flap,
}

impl World<'_> {
    pub fn disturb(&mut self, disturbance: Disturbance, rng: &mut Rng) {
        let cluster = rng.usize(..CLUSTERS);
        let before = self.clusters[cluster].clone();
        let event = match disturbance {
            Disturbance::Deploy => self.deploy(cluster, rng),
            Disturbance::RunControllers => self.run_controllers(cluster, rng),
            Disturbance::Evict => self.evict(cluster, rng),
            Disturbance::CompleteJob => self.complete_job(cluster, rng),
            Disturbance::Stranger => self.add_or_remove_stranger(cluster, rng),
            Disturbance::Flap => self.flap(cluster, rng),
        };
        event.into_iter().for_each(|event| self.count(event));
        let changes = self.clusters[cluster].changes_since(&before);
        if !changes.is_empty() {
            self.note(format!("on cluster {cluster}: {}", changes.join("; ")));
        }
    }

    /// An owner may deploy late, even after its hold has expired.
    fn deploy(&mut self, cluster: usize, rng: &mut Rng) -> Option<Event> {
        for promise in self.oracle.room(cluster).promises.into_iter().filter(|_| rng.u8(..3) > 0) {
            let components = match promise.state {
                AllocationState::Paused | AllocationState::Released => &[][..],
                _ => &promise.application.components,
            };
            self.clusters[cluster].apply(promise.owner, components);
        }
        self.run_controllers(cluster, rng)
    }

    fn run_controllers(&mut self, cluster: usize, rng: &mut Rng) -> Option<Event> {
        let cluster = &mut self.clusters[cluster];
        if rng.u8(..3) > 0 {
            cluster.stop_terminating_pods();
        }
        for workload in cluster.workloads.clone() {
            cluster.reconcile(workload, pick(rng, &[0, 1, 4, 4]));
        }
        if rng.u8(..5) > 0 {
            cluster.schedule();
        }
        cluster.pods.iter().any(|pod| pod.node.is_none()).then_some(Event::PodLeftPending)
    }

    fn evict(&mut self, cluster: usize, rng: &mut Rng) -> Option<Event> {
        let cluster = &mut self.clusters[cluster];
        let victim = *rng.choice(&cluster.pods)?;
        cluster.delete(|pod| *pod == victim);
        if rng.bool() {
            cluster.stop_terminating_pods();
        }
        victim.template.map(|_| Event::PodEvicted)
    }

    fn complete_job(&mut self, cluster: usize, rng: &mut Rng) -> Option<Event> {
        let cluster = &mut self.clusters[cluster];
        let mut workloads = cluster.workloads.iter();
        let job = workloads.position(|it| it.spec.kind == Kind::Job && !it.is_finished())?;
        cluster.complete(job, pick(rng, &[1, 4, 4]));
        cluster.workloads[job].is_finished().then_some(Event::JobFinished)
    }

    /// A stranger in an allocation's scope is smaller than any replica, as a debug pod is.
    fn add_or_remove_stranger(&mut self, cluster: usize, rng: &mut Rng) -> Option<Event> {
        let owner = rng.choice(self.oracle.room(cluster).promises).map(|promise| promise.owner);
        let cluster = &mut self.clusters[cluster];
        let (owner, cpu, event) = match rng.u8(..4) {
            0 => {
                cluster.pods.remove(cluster.pods.iter().position(|pod| pod.template.is_none())?);
                return None;
            }
            1 => (None, pick(rng, &[250, 1000, 2000]), Event::StrangerElsewhere),
            _ => (Some(owner?), pick(rng, &[10, 100]), Event::StrangerInScope),
        };
        cluster.create(owner, None, Size { cpu, memory: cpu / 2 });
        cluster.schedule();
        Some(event)
    }

    fn flap(&mut self, cluster: usize, rng: &mut Rng) -> Option<Event> {
        let nodes = &mut self.clusters[cluster].nodes;
        let down = nodes.iter().position(|node| node.condition != Condition::Ready);
        if let Some(node) = down.filter(|_| rng.u8(..6) > 0) {
            nodes[node].condition = Condition::Ready;
            return None;
        }
        let flaps = [
            (Condition::NotReady, Event::NodeNotReady),
            (Condition::Cordoned, Event::NodeCordoned),
        ];
        let (node, (condition, event)) = (rng.usize(..nodes.len()), pick(rng, &flaps));
        nodes[node].condition = condition;
        Some(event)
    }
}
