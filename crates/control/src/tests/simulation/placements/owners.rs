//! What owners and strangers do in a cluster, late and without Berth's knowledge.

use fastrand::Rng;

use super::oracle::{Promise, Standing};
use crate::tests::simulation::application::pick;
use crate::tests::simulation::cluster::{Cluster, Condition};
use crate::tests::simulation::size::Size;

#[derive(Clone, Copy)]
pub enum Activity {
    /// Owners create the pods of what is listed.
    Deploy,
    /// Owners remove the pods of what is no longer listed.
    Prune,
    Evict,
    Stranger,
    Flap,
}

impl Activity {
    pub fn happen(self, cluster: &mut Cluster, promises: &[&Promise], rng: &mut Rng) {
        if rng.u8(..3) > 0 {
            cluster.stop_terminating_pods();
        }
        for promise in promises {
            match (self, promise.standing == Standing::Live) {
                (Self::Deploy, true) if rng.u8(..5) > 0 => deploy(cluster, promise),
                (Self::Prune, false) if rng.bool() => {
                    cluster.delete(|pod| pod.owner == Some(promise.owner));
                }
                _ => {}
            }
        }
        match self {
            Self::Deploy | Self::Prune => {}
            Self::Evict => evict(cluster, promises, rng),
            Self::Stranger => add_or_remove_stranger(cluster, rng),
            Self::Flap => flap(cluster, rng),
        }
        cluster.schedule();
        cluster.pods.retain(|pod| pod.owner.is_some() || pod.node.is_some());
    }
}

fn deploy(cluster: &mut Cluster, promise: &Promise) {
    let mut kept = 0;
    cluster.pods.retain(|pod| {
        kept += usize::from(pod.owner == Some(promise.owner));
        pod.owner != Some(promise.owner) || kept <= promise.spec.replicas
    });
    for _ in kept..promise.spec.replicas {
        cluster.create(Some(promise.owner), Some(promise.spec.component()), promise.spec.size);
    }
    cluster.schedule();
}

/// Only a placement's replica is held for as long as it has no pod.
fn evict(cluster: &mut Cluster, promises: &[&Promise], rng: &mut Rng) {
    let Some(promise) = rng.choice(promises).filter(|it| it.is_of_placement) else { return };
    if let Some(pod) = cluster.pods.iter().position(|pod| pod.owner == Some(promise.owner)) {
        cluster.pods.remove(pod);
    }
}

fn add_or_remove_stranger(cluster: &mut Cluster, rng: &mut Rng) {
    match cluster.pods.iter().position(|pod| pod.owner.is_none()).filter(|_| rng.bool()) {
        Some(pod) => _ = cluster.pods.remove(pod),
        None => {
            let cpu = pick(rng, &[250, 1000, 2000]);
            cluster.create(None, None, Size { cpu, memory: cpu / 2 });
        }
    }
}

fn flap(cluster: &mut Cluster, rng: &mut Rng) {
    let nodes = &mut cluster.nodes;
    match nodes.iter().position(|node| node.condition != Condition::Ready) {
        Some(node) => nodes[node].condition = Condition::Ready,
        None => {
            let node = rng.usize(..nodes.len());
            nodes[node].condition = pick(rng, &[Condition::NotReady, Condition::Cordoned]);
        }
    }
}
