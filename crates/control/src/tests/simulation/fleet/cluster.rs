//! A model cluster of one node, with the deploy tool that acts on it and the prober that watches it.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::allocation::COMPONENT_LABEL;
use berth_model::health::{HealthTracker, NodeCount};
use berth_model::observation::{
    self, Node, Observation, Phase, PodGroup, ProbeId, Report, ReportBody, ReportVersion,
};
use berth_model::{AllocationId, ClusterId, ClusterName, Labels, Region, Timestamp};

use super::shown::Part;
use super::spec::{COMPONENTS, cores};
use crate::tests::rig::name;
use crate::tests::simulation::leader::NOW;
use crate::tests::simulation::prober::namespace;

pub const PROBE_INTERVAL: Duration = Duration::from_secs(15);

pub fn cluster_name(cluster: usize) -> ClusterName {
    name(&format!("c{cluster}"))
}

#[derive(Clone, Copy, derive_more::Debug)]
#[debug("r{region}{}", if *is_gold { " gold" } else { "" })]
pub struct Traits {
    pub region: usize,
    pub is_gold: bool,
}

impl Traits {
    pub fn region(self) -> Region {
        name(&format!("r{}", self.region))
    }

    pub fn labels(self) -> Labels {
        let tier = if self.is_gold { "gold" } else { "plain" };
        Labels::trusted([("tier".into(), tier.into())].into())
    }
}

#[derive(Clone, Copy)]
pub struct Pod {
    pub placement: usize,
    pub component: usize,
    pub is_ready: bool,
    pub create_time: Timestamp,
    /// Only the deploy tool knows it. Berth goes by the namespace.
    deployed_for: AllocationId,
}

pub struct Cluster {
    pub cores: usize,
    pub is_up: bool,
    pub has_prober: bool,
    pub pods: Vec<Pod>,
    tracker: HealthTracker,
    has_answered: bool,
    reports: u64,
}

impl Cluster {
    pub fn new(cores: usize) -> Self {
        let (pods, tracker, has_answered, reports) = Default::default();
        Self { cores, is_up: true, has_prober: true, pods, tracker, has_answered, reports }
    }

    /// Brings the placement's pods to its share, or removes them where it has none.
    pub fn deploy(&mut self, placement: usize, part: Option<&Part>, is_ready: bool) {
        let id = part.map(|it| it.id);
        self.pods.retain(|it| it.placement != placement || Some(it.deployed_for) == id);
        let Some(part) = part else { return };
        for (component, wanted) in part.replicas().into_iter().enumerate() {
            let mut count = 0;
            self.pods.retain_mut(|pod| {
                let is_own = (pod.placement, pod.component) == (placement, component);
                count += usize::from(is_own);
                pod.is_ready |= is_own && is_ready;
                !is_own || count <= wanted
            });
            let (create_time, deployed_for) = (NOW.get(), part.id);
            let pod = Pod { placement, component, is_ready, create_time, deployed_for };
            let missing = wanted.saturating_sub(count).min(self.cores - self.pods.len());
            self.pods.extend(vec![pod; missing]);
        }
    }

    pub fn probe(&mut self) {
        self.has_answered = self.is_up;
        if self.is_up {
            let nodes = NodeCount { ready: 1, total: 1 };
            self.tracker.succeeded(NOW.get(), Duration::ZERO, "v1".into(), nodes);
        } else {
            self.tracker.failed(NOW.get(), Duration::ZERO, "no route");
        }
    }

    /// Whether its prober sees a change to its pods before the next probe.
    pub fn is_watched(&self) -> bool {
        self.has_prober && self.has_answered && self.is_up
    }

    pub fn report(&mut self, cluster: ClusterId, epoch: i64) -> Report {
        self.reports += 1;
        Report {
            cluster,
            version: ReportVersion { epoch: 1, sequence: self.reports },
            answers: ProbeId { epoch, serial: 1 },
            made_at: NOW.get(),
            interval: Some(PROBE_INTERVAL),
            health: self.tracker.health().clone(),
            body: match self.has_answered {
                true => ReportBody::Observed(self.observe().into()),
                false => ReportBody::Failed("no route".into()),
            },
            checked: None,
        }
    }

    fn observe(&self) -> Observation {
        let node = Node {
            name: name("n0"),
            labels: Labels::default(),
            taints: Vec::new(),
            ready: true,
            cordoned: false,
            capacity: cores(self.cores, 110),
            allocatable: cores(self.cores, 110),
        };
        let mut groups = BTreeMap::new();
        for pod in &self.pods {
            let group = groups.entry((pod.placement, pod.component)).or_insert_with(|| group(pod));
            group.pods.push(observation::Pod {
                create_time: pod.create_time,
                node: Some(0),
                terminating: false,
                phase: if pod.is_ready { Phase::Ready } else { Phase::Running },
            });
        }
        let pod_groups = groups.into_values().collect();
        Observation { nodes: vec![node], pod_groups, ..Observation::default() }
    }
}

fn group(pod: &Pod) -> PodGroup {
    let component = COMPONENTS[pod.component];
    PodGroup {
        namespace: namespace(pod.placement),
        labels: Labels::trusted([(COMPONENT_LABEL.into(), component.into())].into()),
        requests: cores(1, 1),
        rules: Default::default(),
        traits: None,
        controller: component.into(),
        is_daemon: false,
        is_job: false,
        pods: Vec::new(),
    }
}
