//! Short forms for running applications, redeploys, moves and node templates.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::demand::*;
use berth_model::observation::*;
use berth_model::*;
use berth_scheduler::{Adoption, AllocationRequest, Resize};

use crate::fleet::*;

pub fn ttl(seconds: u64) -> HoldTtl {
    Duration::from_secs(seconds).try_into().unwrap()
}

pub fn in_namespace(selector: &str, workload: Workload) -> Workload {
    Workload { pods: Some(adoption("a", selector).pods), ..workload }
}

pub fn named(application: &str, workload: Workload) -> Workload {
    Workload { application: Some(name(application)), ..workload }
}

pub fn on(cluster: &str, workload: Workload) -> Workload {
    Workload { cluster_selector: name(&format!("name={cluster}")), ..workload }
}

pub fn born(time: Timestamp, mut group: PodGroup) -> PodGroup {
    group.pods[0].create_time = time;
    group
}

/// As from manifests: one workload whose pods are labelled `app=<name>`.
pub fn declared(workload: &str, runs: Runs, replicas: u32, cores: i64) -> Component {
    Component {
        pod_labels: labels(&[("app", workload)]),
        template: Some(1),
        runs: Some(runs),
        ..Component::new(name(workload), replicas, pod(None, cores, None).requests)
    }
}

/// In the namespace `default`.
pub fn manifests(components: Vec<Component>) -> Workload {
    in_namespace("", Workload::new(Demand::new(components).unwrap()))
}

/// A pod of the workload that [`declared`] has.
pub fn pod_of(workload: &str, cores: i64, node: usize) -> PodGroup {
    let labels = labels(&[("app", workload)]);
    PodGroup { labels, controller: workload.into(), ..pod(None, cores, Some(node)) }
}

pub fn daemon(cores: i64) -> Workload {
    workload_of(vec![ComponentSpec { is_daemon: true, ..spec(1, cores) }])
}

pub fn resize_to(specs: Vec<ComponentSpec>) -> Resize {
    let demand = workload_of(specs).demand;
    demand.into()
}

/// Of pods in the namespace `default`.
pub fn adoption(cluster: &str, selector: &str) -> Adoption {
    Adoption {
        cluster: name(cluster),
        pods: PodScope { namespace: name("default"), selector: name(selector) },
        tenant: None,
        application: None,
        storage: Bytes(0),
        has_volumes: false,
        pool: None,
        cluster_selector: Selector::default(),
    }
}

pub fn replacing(old: &Allocation) -> AllocationRequest {
    AllocationRequest { replaces: Some(old.id), ..Arc::clone(&old.workload).into() }
}

/// Its nodes are labelled `kind=<name>`.
pub fn template(kind: &str, cores: i64, max_nodes: u32) -> NodeTemplate {
    NodeTemplate {
        name: name(kind),
        allocatable: nodes(&[cores]).remove(0).allocatable,
        labels: labels(&[("kind", kind)]),
        taints: Vec::new(),
        selector: Selector::default(),
        max_nodes,
    }
}

/// As an autoscaler would.
pub fn add_node(cluster: &mut Observation, template: &NodeTemplate) {
    cluster.nodes.push(Node {
        name: name(&format!("n{}", cluster.nodes.len())),
        labels: template.labels.clone(),
        taints: template.taints.clone(),
        ..nodes(&[template.allocatable.cpu.0 / 1000]).remove(0)
    });
}

/// The first rejection's sentence.
pub fn objection(decision: &Decision) -> &str {
    assert_eq!(decision.outcome, Outcome::Refused, "{decision:?}");
    &decision.rejections[0].message
}

impl Fleet {
    /// Starts a pod that is younger than every other.
    pub fn start(&mut self, id: AllocationId, cores: i64, node: usize) {
        let cluster = self.get(id).cluster.to_string();
        self.add_pod(&cluster, born(self.now, pod(Some(id), cores, Some(node))));
    }

    /// An allocation with a replica running on each of `nodes`.
    pub fn run(&mut self, cores: i64, nodes: &[usize]) -> AllocationId {
        let id = self.allocate(workload(nodes.len() as i32, cores));
        nodes.iter().for_each(|node| self.start(id, cores, *node));
        assert_eq!(self.get(id).hold, None);
        id
    }

    /// Adds a pod to cluster `a` that is younger than every other.
    pub fn arrive(&mut self, pod: PodGroup) {
        self.add_pod("a", born(self.now, pod));
    }

    pub fn remove_pod(&mut self, cluster: &str, place: usize) {
        self.change(cluster, |cluster| drop(cluster.pod_groups.remove(place)));
    }

    pub fn redeploy(&mut self, id: AllocationId, resize: Resize) -> Decision {
        let decision = self.ledger.resize(id, resize, false, self.now).unwrap().decision;
        assert_eq!(self.ledger.audit(), [""; 0]);
        decision
    }

    pub fn resize(&mut self, id: AllocationId, replicas: i32, cores: i64) -> Decision {
        self.redeploy(id, resize_to(vec![spec(replicas, cores)]))
    }

    pub fn set_state(&mut self, cluster: &str, state: ClusterState) {
        self.update(cluster, ClusterPatch { state: Some(state), ..Default::default() });
    }

    pub fn declare(&mut self, cluster: &str, templates: Vec<NodeTemplate>) {
        let patch = ClusterPatch { node_templates: Some(templates), ..Default::default() };
        self.update(cluster, patch);
    }

    pub fn limit_storage(&mut self, cluster: &str, gibibytes: i64) {
        let storage_capacity = Some(Some(Bytes(gibibytes << 30)));
        self.update(cluster, ClusterPatch { storage_capacity, ..Default::default() });
    }

    /// Where a component's replicas are held, as `n0:2 n1:1`.
    pub fn assignments(&self, id: AllocationId, component: usize) -> String {
        let assignments = self.get(id).hold.as_ref().unwrap().assignments[component].clone();
        assignments
            .iter()
            .map(|(node, count)| format!("{node}:{count}"))
            .collect::<Vec<_>>()
            .join(" ")
    }
}
