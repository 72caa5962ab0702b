//! A model of a cluster: its nodes, pods and workloads, a scheduler and the kubelets.

use std::fmt;

use berth_model::AllocationId;
use fastrand::Rng;

use super::application::{Component, Form, Kind, Scope, pick};
use super::size::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Ready,
    NotReady,
    Cordoned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub size: Size,
    pub condition: Condition,
}

/// What puts an object in an allocation's scope. Each allocation has a namespace of its own.
#[derive(Clone, Copy, PartialEq, Eq, derive_more::Debug)]
#[debug("#{number}")]
pub struct Owner {
    /// That of the call that made the allocation.
    pub number: usize,
    pub id: AllocationId,
    pub form: Form,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pod {
    /// Rises with the time of creation.
    pub uid: usize,
    pub owner: Option<Owner>,
    /// `None` for a stranger.
    pub template: Option<Component>,
    pub size: Size,
    pub node: Option<usize>,
    pub is_terminating: bool,
}

/// A Deployment, DaemonSet or Job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload {
    /// Rises with the time of creation, as a pod's does.
    pub uid: usize,
    pub owner: Owner,
    pub spec: Component,
    /// A Job's pods that have run to their end.
    pub succeeded: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    pub workloads: Vec<Workload>,
    pub objects_created: usize,
}

impl Pod {
    pub fn is_of(&self, owner: Owner, component: &str) -> bool {
        self.owner == Some(owner) && self.template.is_some_and(|it| it.name == component)
    }

    pub fn is_running(&self) -> bool {
        self.node.is_some() && !self.is_terminating
    }
}

impl fmt::Debug for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pod {} ", self.uid)?;
        self.owner.map_or(Ok(()), |owner| write!(f, "{owner:?} "))?;
        match self.template {
            Some(template) => write!(f, "{} v{} {:?}", template.name, template.image, self.size)?,
            None => write!(f, "stranger {:?}", self.size)?,
        }
        match self.node {
            Some(node) if self.is_terminating => write!(f, " terminating on n{node}"),
            Some(node) => write!(f, " on n{node}"),
            None => write!(f, " pending"),
        }
    }
}

impl Workload {
    pub fn is_finished(&self) -> bool {
        self.spec.kind == Kind::Job && self.succeeded >= self.spec.replicas
    }
}

impl Cluster {
    pub fn random(rng: &mut Rng) -> Self {
        let node = |rng: &mut Rng| Node {
            size: Size { cpu: pick(rng, &[4000, 4000, 6000, 8000]), memory: 8192 },
            condition: Condition::Ready,
        };
        let count = pick(rng, &[1, 2, 2, 3, 3]);
        Self { nodes: (0..count).map(|_| node(rng)).collect(), ..Self::default() }
    }

    pub fn is_usable(&self, node: usize) -> bool {
        self.nodes[node].condition == Condition::Ready
    }

    pub fn usable_nodes(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|node| self.is_usable(*node))
    }

    pub fn unrequested(&self, node: usize) -> Size {
        let pods = self.pods.iter().filter(|pod| pod.node == Some(node));
        self.nodes[node].size - pods.map(|pod| pod.size).sum()
    }

    pub fn create(&mut self, owner: Option<Owner>, template: Option<Component>, size: Size) {
        self.objects_created += 1;
        let uid = self.objects_created;
        self.pods.push(Pod { uid, owner, template, size, node: None, is_terminating: false });
    }

    /// A pod that has no node goes at once, and any other when its kubelet has stopped it.
    pub fn delete(&mut self, is_chosen: impl Fn(&Pod) -> bool) {
        for pod in self.pods.iter_mut().filter(|pod| is_chosen(pod)) {
            pod.is_terminating = true;
        }
        self.pods.retain(|pod| pod.node.is_some() || !pod.is_terminating);
    }

    pub fn stop_terminating_pods(&mut self) {
        self.pods.retain(|pod| !pod.is_terminating);
    }

    /// Binds each pending pod to the node that it leaves emptiest. It knows nothing of holds.
    pub fn schedule(&mut self) {
        for index in 0..self.pods.len() {
            let Pod { size, node: None, .. } = self.pods[index] else { continue };
            let share_left = |node: &usize| {
                let (left, all) = (self.unrequested(*node) - size, self.nodes[*node].size);
                (left.cpu * 1000 / all.cpu).min(left.memory * 1000 / all.memory)
            };
            let fitting = self.usable_nodes().filter(|node| size.fits_in(self.unrequested(*node)));
            self.pods[index].node = fitting.max_by_key(share_left);
        }
    }

    /// As `kubectl apply --prune`. A Job cannot be changed, so a changed one is made anew.
    pub fn apply(&mut self, owner: Owner, components: &[Component]) {
        let is_kept = |old: &Component| {
            let is_same = |new: &Component| new.name == old.name && old.kind != Kind::Job;
            components.iter().any(|new| new == old || is_same(new))
        };
        self.workloads.retain(|it| it.owner != owner || is_kept(&it.spec));
        self.delete(|pod| pod.owner == Some(owner) && pod.template.is_some_and(|it| !is_kept(&it)));
        for &spec in components {
            let mut workloads = self.workloads.iter_mut();
            match workloads.find(|it| it.owner == owner && it.spec.name == spec.name) {
                Some(workload) => workload.spec = spec,
                None => {
                    self.objects_created += 1;
                    self.workloads.push(Workload {
                        uid: self.objects_created,
                        owner,
                        spec,
                        succeeded: 0,
                    });
                }
            }
        }
    }

    /// Lets up to `most` of a Job's running pods succeed.
    pub fn complete(&mut self, job: usize, most: usize) {
        let Workload { owner, spec, .. } = self.workloads[job];
        let done = self.pods.extract_if(.., |pod| pod.is_of(owner, spec.name) && pod.is_running());
        self.workloads[job].succeeded += done.take(most).count();
    }

    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let nodes =
            self.nodes.iter().enumerate().filter(|(index, it)| before.nodes[*index] != **it);
        let jobs = self.workloads.iter().filter(|it| it.is_finished());
        let gone = before.pods.iter().filter(|old| self.pods.iter().all(|it| it.uid != old.uid));
        let changed = self.pods.iter().filter(|pod| !before.pods.contains(pod));
        (nodes.map(|(index, node)| format!("n{index} is {:?}", node.condition)))
            .chain(gone.map(|pod| format!("pod {} is gone", pod.uid)))
            .chain(changed.map(|pod| format!("{pod:?}")))
            .chain(
                jobs.filter(|job| !before.workloads.contains(job))
                    .map(|job| format!("the Job of {:?} has finished", job.owner)),
            )
            .collect()
    }
}
