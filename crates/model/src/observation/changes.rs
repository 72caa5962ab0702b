//! How one observation differs from the one before, which is far less to send than all of it.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use super::{Job, Node, Observation, PodGroup};
use crate::objects::{ClusterObjects, ObjectChanges};

/// The next items of a list.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit<T> {
    /// These of the earlier list.
    Keep(Range<usize>),
    Add(Box<T>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservationChanges {
    pub nodes: Vec<Edit<Node>>,
    /// The pods of a group that is kept stay on the nodes of the same names.
    pub pod_groups: Vec<Edit<PodGroup>>,
    pub jobs: Vec<Edit<Job>>,
    pub jobs_unread: Option<Arc<str>>,
    pub objects: ObjectChanges,
}

impl ObservationChanges {
    pub fn added_groups(&self) -> impl Iterator<Item = &PodGroup> {
        self.pod_groups
            .iter()
            .filter_map(|edit| if let Edit::Add(it) = edit { Some(&**it) } else { None })
    }
}

/// Enough of an observation to tell what the next one changes. A prober that kept a copy of each
/// cluster's would need a quarter more memory, so this has a digest of each node, group and Job.
pub struct Outline {
    /// Random, so that nobody can choose two pods with the same digest.
    key: RandomState,
    nodes: Box<[u64]>,
    pod_groups: Box<[u64]>,
    jobs: Box<[u64]>,
    objects: Arc<ClusterObjects>,
}

impl Outline {
    pub fn of(observation: &Observation) -> Self {
        Self::with_key(observation, RandomState::new())
    }

    fn with_key(observation: &Observation, key: RandomState) -> Self {
        let Observation { nodes, pod_groups, jobs, objects, .. } = observation;
        let names: Vec<_> = nodes.iter().map(|node| key.hash_one(&node.name)).collect();
        let of_group = |group: &PodGroup| {
            let PodGroup {
                namespace,
                labels,
                requests,
                rules,
                traits,
                controller,
                is_daemon,
                is_job,
                pods,
            } = group;
            let mut digest = key.build_hasher();
            (namespace, labels, requests, rules, traits, controller, is_daemon, is_job)
                .hash(&mut digest);
            for pod in pods {
                let node = pod.node.map(|node| names[node]);
                (pod.create_time.0, node, pod.terminating, pod.phase).hash(&mut digest);
            }
            digest.finish()
        };
        let of_job = |job: &Job| {
            let Job { template, create_time, parallelism, wanted, is_finished, is_periodic } = job;
            key.hash_one((
                of_group(template),
                create_time.0,
                parallelism,
                wanted,
                is_finished,
                is_periodic,
            ))
        };
        Self {
            nodes: nodes.iter().map(|node| key.hash_one(node)).collect(),
            pod_groups: pod_groups.iter().map(of_group).collect(),
            jobs: jobs.iter().map(of_job).collect(),
            objects: Arc::clone(objects),
            key,
        }
    }

    /// What `next` changes, and its own outline.
    pub fn changes_to(&self, next: &Observation) -> (ObservationChanges, Self) {
        let outline = Self::with_key(next, self.key.clone());
        let changes = ObservationChanges {
            nodes: edits(&self.nodes, &outline.nodes, &next.nodes),
            pod_groups: edits(&self.pod_groups, &outline.pod_groups, &next.pod_groups),
            jobs: edits(&self.jobs, &outline.jobs, &next.jobs),
            jobs_unread: next.jobs_unread.clone(),
            objects: next.objects.changes_since(&self.objects),
        };
        (changes, outline)
    }
}

/// `after` has the digests of the `items`.
fn edits<T: Clone>(before: &[u64], after: &[u64], items: &[T]) -> Vec<Edit<T>> {
    let (places, mut edits) = (before.iter().zip(0..).collect::<HashMap<_, usize>>(), Vec::new());
    for (digest, item) in after.iter().zip(items) {
        match edits.last_mut() {
            Some(Edit::Keep(run)) if before.get(run.end) == Some(digest) => run.end += 1,
            _ => edits.push(match places.get(digest) {
                Some(&place) => Edit::Keep(place..place + 1),
                None => Edit::Add(Box::new(item.clone())),
            }),
        }
    }
    edits
}

fn edited<T: Clone>(
    old: &[T],
    edits: &[Edit<T>],
    keep: impl Fn(&T) -> Option<T>,
) -> Option<Vec<T>> {
    let mut new = Vec::with_capacity(old.len() + edits.len());
    for edit in edits {
        match edit {
            Edit::Add(item) => new.push(T::clone(item)),
            Edit::Keep(run) => old
                .get(run.clone())?
                .iter()
                .try_for_each(|item| keep(item).map(|it| new.push(it)))?,
        }
    }
    Some(new)
}

impl Observation {
    /// `None` if `changes` cannot have been made from this observation.
    pub fn changed(&self, changes: &ObservationChanges) -> Option<Self> {
        let mut objects = ClusterObjects::clone(&self.objects);
        objects.apply(&changes.objects);
        let mut next = Self {
            nodes: edited(&self.nodes, &changes.nodes, |node| Some(node.clone()))?,
            pod_groups: Vec::new(),
            jobs: edited(&self.jobs, &changes.jobs, |job| Some(job.clone()))?,
            jobs_unread: changes.jobs_unread.clone(),
            objects: Arc::new(objects),
            lacks_traits: self.lacks_traits,
        };
        let places: Vec<_> = self.nodes.iter().map(|node| next.node_index(&node.name)).collect();
        next.pod_groups = edited(&self.pod_groups, &changes.pod_groups, |group| {
            let mut group = group.clone();
            for node in group.pods.iter_mut().filter_map(|pod| pod.node.as_mut()) {
                *node = places[*node]?;
            }
            Some(group)
        })?;
        next.is_consistent().then_some(next)
    }

    /// The ledger searches the nodes by name, and indexes them by a pod's number.
    pub fn is_consistent(&self) -> bool {
        let mut used = self.pod_groups.iter().flat_map(|it| &it.pods).filter_map(|pod| pod.node);
        self.nodes.is_sorted_by(|one, next| one.name < next.name)
            && used.all(|node| node < self.nodes.len())
    }
}
