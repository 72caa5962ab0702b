//! What a prober saw in a cluster: as much of its nodes, pods and other objects as placement needs.

mod changes;
mod job;
mod pod_rules;
mod report;

use std::sync::Arc;

pub use self::changes::{Edit, ObservationChanges, Outline};
pub use self::job::{Job, JobKey, QUEUE_LABEL};
pub use self::pod_rules::{
    AffinityTerm, DeviceClaim, HostPort, NUMBERING_LABELS, PodIdentity, PodRules, PodTraits,
    SpreadConstraint,
};
pub use self::report::{Checked, ProbeId, Report, ReportBody, ReportVersion};
use crate::allocation::ALLOCATION_LABEL;
use crate::demand::{NodeRules, Taint};
use crate::health::NodeCount;
use crate::objects::ClusterObjects;
use crate::{AllocationId, Labels, Namespace, NodeName, Resources, Timestamp};

/// A whole, consistent view of one cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    /// In order of name.
    pub nodes: Vec<Node>,
    /// Every pod that has not finished.
    pub pod_groups: Vec<PodGroup>,
    /// Oldest first.
    pub jobs: Vec<Job>,
    /// Why the Jobs are not known, if they are not.
    pub jobs_unread: Option<Arc<str>>,
    pub objects: Arc<ClusterObjects>,
    /// Whether the prober is of a release that does not send pods' [`PodTraits`].
    pub lacks_traits: bool,
}

impl Observation {
    pub fn node_count(&self) -> NodeCount {
        NodeCount::of(&self.nodes)
    }

    /// Where the node called `name` is in [`Self::nodes`].
    pub fn node_index(&self, name: &NodeName) -> Option<usize> {
        self.nodes.binary_search_by(|node| node.name.cmp(name)).ok()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub name: NodeName,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub ready: bool,
    pub cordoned: bool,
    /// What the machine has.
    pub capacity: Resources,
    /// What pods may use of that.
    pub allocatable: Resources,
}

impl Node {
    /// Whether the node counts as capacity.
    pub fn is_usable(&self) -> bool {
        self.ready && !self.cordoned
    }

    /// Its roles, as `kubectl get nodes` shows them.
    pub fn roles(&self) -> Vec<&str> {
        let mut roles: Vec<_> = (self.labels.iter())
            .filter_map(|(key, value)| match key {
                "kubernetes.io/role" => Some(value),
                _ => key.strip_prefix("node-role.kubernetes.io/"),
            })
            .filter(|role| !role.is_empty())
            .collect();
        roles.sort_unstable();
        roles.dedup();
        roles
    }
}

/// Pods that differ only in where and when they started, as a workload's replicas do.
#[derive(Clone, Debug, PartialEq)]
pub struct PodGroup {
    pub namespace: Namespace,
    pub labels: Labels,
    /// What each takes, its pod slot included.
    pub requests: Resources,
    pub rules: NodeRules,
    /// Few have any.
    pub traits: Option<Arc<PodTraits>>,
    /// The name of their Deployment or other controller; empty if they have none.
    pub controller: Arc<str>,
    /// Whether their controller is a DaemonSet.
    pub is_daemon: bool,
    /// Whether their controller is a Job.
    pub is_job: bool,
    pub pods: Vec<Pod>,
}

impl PodGroup {
    pub fn identity(&self) -> PodIdentity<'_> {
        let namespace = Some(self.namespace.as_str());
        PodIdentity { namespace, labels: &self.labels, selected_by: None }
    }

    /// The allocation that its label names.
    pub fn labelled_for(&self) -> Option<AllocationId> {
        self.labels.get(ALLOCATION_LABEL)?.parse().ok()
    }

    pub fn pod_rules(&self) -> &PodRules {
        self.traits.as_ref().map_or(PodRules::NONE, |traits| &traits.rules)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pod {
    /// When it was created, by its cluster's clock.
    pub create_time: Timestamp,
    /// Its place in [`Observation::nodes`]; `None` while it waits for the scheduler.
    pub node: Option<usize>,
    /// Whether it is being deleted. It takes room until it is gone.
    pub terminating: bool,
    pub phase: Phase,
}

/// How far a pod has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// The prober is of a release that does not say.
    #[default]
    Unknown,
    /// It waits for a node, or for its images and volumes.
    Pending,
    /// It has started, and is not ready.
    Running,
    Ready,
}
