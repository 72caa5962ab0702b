//! Reads a Pod, and counts what it takes as kube-scheduler does.

use std::collections::BTreeMap;

use berth_model::demand::{NodeRules, NodeTerm, PodSize, Toleration};
use berth_model::observation::{DeviceClaim, HostPort, Phase, PodRules, PodTraits};
use berth_model::{Labels, Operator, Requirement, Resources};
use k8s_openapi::api::core::v1::{self as api, NodeSelectorRequirement};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::pod_rules::{PodAffinity, TopologySpread};
use crate::slim::{Condition, Metadata, Object, ResourceList, or_default};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodObject {
    pub(crate) metadata: Metadata,
    pub(crate) spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) node_name: String,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: ResourceList,
    scheduling_gates: Vec<IgnoredAny>,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<api::Toleration>,
    affinity: Affinity,
    topology_spread_constraints: Vec<TopologySpread>,
    pub(crate) host_network: bool,
    priority: i32,
    volumes: Vec<Volume>,
    resource_claims: Vec<ResourceClaim>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<api::PersistentVolumeClaimVolumeSource>,
    ephemeral: Option<IgnoredAny>,
}

/// In a spec or in a status.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceClaim {
    name: String,
    resource_claim_name: Option<String>,
    resource_claim_template_name: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: api::NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Requirements,
    restart_policy: String,
    ports: Vec<Port>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    container_port: u32,
    host_port: u32,
    protocol: String,
    #[serde(rename = "hostIP")]
    host_ip: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: ResourceList,
    limits: ResourceList,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    /// Before Kubernetes 1.33; a condition since.
    resize: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    resource_claim_statuses: Vec<ResourceClaim>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    resources: Option<Granted>,
    allocated_resources: ResourceList,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Granted {
    requests: ResourceList,
}

impl Object for PodObject {
    const PLURAL: &'static str = "pods";
    const FIELD_SELECTOR: &'static str = "status.phase!=Succeeded,status.phase!=Failed";

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl PodObject {
    /// A finished pod takes no room, and one behind a scheduling gate is not asking for any yet.
    pub(crate) fn counts(&self) -> bool {
        !matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
            && self.spec.scheduling_gates.is_empty()
    }

    /// The name of its Deployment or other controller, and whether every node has such a pod. A
    /// static pod, which its Node owns, counts as one of those.
    pub(crate) fn controller(&self) -> (&str, bool) {
        let Metadata { owner_references, labels, .. } = &self.metadata;
        let Some(owner) = owner_references.iter().find(|owner| owner.controller) else {
            return ("", false);
        };
        let hash = || labels.get("pod-template-hash").or(labels.get("rollouts-pod-template-hash"));
        let deployment = || owner.name.strip_suffix(hash()?)?.strip_suffix('-');
        match owner.kind.as_str() {
            "Node" => ("", true),
            kind => (deployment().unwrap_or(&owner.name), kind == "DaemonSet"),
        }
    }

    pub(crate) fn is_of_job(&self) -> bool {
        self.metadata.is_controlled_by("Job")
    }

    pub(crate) fn phase(&self) -> Phase {
        let is_ready = |it: &Condition| it.r#type == "Ready" && it.status == "True";
        match self.status.phase.as_str() {
            _ if self.spec.node_name.is_empty() => Phase::Pending,
            _ if self.status.conditions.iter().any(is_ready) => Phase::Ready,
            "" | "Pending" => Phase::Pending,
            _ => Phase::Running,
        }
    }

    /// The pod that an API server makes of a template: a limit with no request is also the request.
    pub(crate) fn defaulted(mut self) -> Self {
        for container in self.spec.containers.iter_mut().chain(&mut self.spec.init_containers) {
            let Requirements { requests, limits } = &mut container.resources;
            requests.fill_from(std::mem::take(limits));
        }
        self
    }

    pub(crate) fn pod_rules(&self) -> PodRules {
        let Spec { affinity, containers, init_containers, host_network, .. } = &self.spec;
        let sidecars = init_containers.iter().filter(|it| it.restart_policy == "Always");
        let on_host = |port: &Port| {
            let number = if *host_network { port.container_port } else { port.host_port };
            (number > 0).then(|| HostPort::new(number, &port.protocol, &port.host_ip))
        };
        let ports = containers.iter().chain(sidecars).flat_map(|it| &it.ports);
        let mut host_ports: Vec<_> = ports.filter_map(on_host).collect();
        host_ports.sort_by_key(|port| port.number);
        let spread = self.spec.topology_spread_constraints.iter();
        PodRules {
            affinity: affinity.pod_affinity.terms(),
            anti_affinity: affinity.pod_anti_affinity.terms(),
            spread: spread.filter_map(|it| it.constraint(&self.metadata)).collect(),
            host_ports,
        }
    }

    /// The names of the PersistentVolumeClaims that it mounts.
    pub(crate) fn claims(&self) -> Vec<String> {
        let claim = |volume: &Volume| match &volume.persistent_volume_claim {
            Some(source) => Some(source.claim_name.clone()),
            None => volume.ephemeral.map(|_| format!("{}-{}", self.metadata.name, volume.name)),
        };
        self.spec.volumes.iter().filter_map(claim).collect()
    }

    /// `None` where it has none.
    pub(crate) fn traits(&self) -> Option<PodTraits> {
        let device_claim = |claim: &ResourceClaim| {
            let Some(template) = claim.resource_claim_template_name.clone() else {
                return claim.resource_claim_name.clone().map(DeviceClaim::Named);
            };
            let status =
                self.status.resource_claim_statuses.iter().find(|it| it.name == claim.name);
            let made = status.and_then(|status| status.resource_claim_name.clone());
            Some(DeviceClaim::FromTemplate { template, made })
        };
        let traits = PodTraits {
            rules: self.pod_rules(),
            claims: self.claims(),
            device_claims: self.spec.resource_claims.iter().filter_map(device_claim).collect(),
            low_priority: Some(self.spec.priority).filter(|priority| *priority < 0),
            is_stuck: self.spec.node_name.is_empty() && self.status.conditions.iter().any(is_stuck),
        };
        (traits != PodTraits::default()).then_some(traits)
    }

    /// What the pod takes on its node, its pod slot included.
    pub(crate) fn requests(&self) -> Resources {
        let mut size = PodSize::default();
        for container in &self.spec.init_containers {
            if container.restart_policy == "Always" {
                size.add_lasting(&self.resized(container));
            } else {
                size.add_init(container.resources.requests.resources());
            }
        }
        for container in &self.spec.containers {
            size.add_lasting(&self.resized(container));
        }
        let mut running = size.peak();
        self.spec.resources.requests.write_over(&mut running);
        running += &self.spec.overhead.resources();
        running.pods = 1;
        running
    }

    /// During a resize, a container takes the most of what it wants, has and was granted.
    fn resized(&self, container: &Container) -> Resources {
        let mut statuses =
            self.status.container_statuses.iter().chain(&self.status.init_container_statuses);
        let status = statuses.find(|status| status.name == container.name);
        let wanted = container.resources.requests.resources();
        let Some(ContainerStatus { resources: Some(actual), allocated_resources, .. }) = status
        else {
            return wanted;
        };
        let mut most = if self.is_resize_infeasible() { Resources::default() } else { wanted };
        most.raise_to(&actual.requests.resources());
        most.raise_to(&allocated_resources.resources());
        most
    }

    fn is_resize_infeasible(&self) -> bool {
        let says_so = |c: &Condition| c.r#type == "PodResizePending" && c.reason == "Infeasible";
        self.status.resize == "Infeasible" || self.status.conditions.iter().any(says_so)
    }
}

/// The scheduler gives its causes only in words. What it says after them is about preemption.
fn is_stuck(Condition { r#type, reason, message, .. }: &Condition) -> bool {
    let causes = message.split("preemption:").next().unwrap_or_default();
    (r#type.as_str(), reason.as_str()) == ("PodScheduled", "Unschedulable")
        && causes.contains("nodes are available")
        && !["Insufficient ", "Too many pods"].iter().any(|room| causes.contains(room))
}

impl Spec {
    /// Where the scheduler may put the pod.
    pub(crate) fn into_rules(self) -> NodeRules {
        let toleration = |given: api::Toleration| {
            let [key, operator, value, effect] =
                [given.key, given.operator, given.value, given.effect]
                    .map(Option::unwrap_or_default);
            Toleration::parse(&key, &operator, &value, &effect).ok().filter(|it| !it.is_usual())
        };
        let requirements = |given: Option<Vec<NodeSelectorRequirement>>| {
            let read = |rule: NodeSelectorRequirement| {
                let operator: Operator = rule.operator.parse().ok()?;
                Some(Requirement {
                    key: rule.key,
                    operator,
                    values: rule.values.unwrap_or_default(),
                })
            };
            given.into_iter().flatten().filter_map(read).collect()
        };
        let term = |term: api::NodeSelectorTerm| NodeTerm {
            labels: requirements(term.match_expressions),
            names: requirements(term.match_fields),
        };
        let required =
            self.affinity.node_affinity.required_during_scheduling_ignored_during_execution;
        NodeRules {
            node_selector: Labels::trusted(self.node_selector),
            tolerations: self.tolerations.into_iter().filter_map(toleration).collect(),
            affinity: required
                .into_iter()
                .flat_map(|all| all.node_selector_terms)
                .map(term)
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn container(name: &str, cpu: &str) -> Value {
        json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
    }

    fn millicores(spec: Value, status: Value) -> i64 {
        let pod: PodObject =
            serde_json::from_value(json!({"spec": spec, "status": status})).unwrap();
        pod.requests().cpu.0
    }

    #[test]
    fn an_init_container_counts_with_the_sidecars_before_it() {
        let (init, mut sidecar) = (container("init", "500m"), container("sidecar", "100m"));
        sidecar["restartPolicy"] = "Always".into();
        let spec = |inits: Value, app| json!({"initContainers": inits, "containers": [container("app", app)], "overhead": {"cpu": "50m"}});
        assert_eq!(millicores(spec(json!([sidecar, init]), "200m"), json!({})), 650);
        assert_eq!(millicores(spec(json!([init, sidecar]), "200m"), json!({})), 550);
        assert_eq!(millicores(spec(json!([init, sidecar]), "1"), json!({})), 1150);
    }

    #[test]
    fn pod_level_requests_replace_only_the_resources_they_name() {
        let app = json!({"name": "app", "resources": {"requests": {"cpu": "1", "memory": "1181116006400m"}}});
        let spec = json!({"containers": [app], "resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "10m"}});
        let requests =
            serde_json::from_value::<PodObject>(json!({"spec": spec})).unwrap().requests();
        assert_eq!((requests.cpu.0, requests.memory.0, requests.pods), (3010, 1_181_116_007, 1));
    }

    #[test]
    fn a_resize_counts_the_largest_size_unless_it_is_infeasible() {
        let during = |wanted, actual, allocated, reason| {
            let status = json!({
                "conditions": [{"type": "PodResizePending", "reason": reason}],
                "containerStatuses": [{
                    "name": "app",
                    "resources": {"requests": {"cpu": actual}},
                    "allocatedResources": {"cpu": allocated},
                }],
            });
            millicores(json!({"containers": [container("app", wanted)]}), status)
        };
        assert_eq!(during("4", "1", "2", "Deferred"), 4000);
        assert_eq!(during("4", "1", "2", "Infeasible"), 2000);
        assert_eq!(during("1", "3", "1", ""), 3000);
    }
}
