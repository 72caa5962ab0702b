//! Nodes and pods as plain API objects. No kubelet runs, so a node is whatever its status says.

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct NodeSpec(pub(crate) Value);

impl NodeSpec {
    /// A ready node with 110 pod slots.
    pub fn new(name: &str, cpu: &str, memory: &str) -> Self {
        let size = json!({"cpu": cpu, "memory": memory, "pods": "110"});
        Self(json!({
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
            "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
        }))
    }

    /// `count` ready nodes of one size, named `node-1` and so on.
    pub fn several(count: usize, cpu: &str, memory: &str) -> Vec<Self> {
        (1..=count).map(|number| Self::new(&format!("node-{number}"), cpu, memory)).collect()
    }

    #[must_use]
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    /// As a cloud's controller leaves it.
    #[must_use]
    pub fn in_cloud(mut self, scheme: &str, region: &str) -> Self {
        let name = self.0["metadata"]["name"].as_str().unwrap_or_default();
        self.0["spec"]["providerID"] = format!("{scheme}:///{region}/{name}").into();
        self.label("topology.kubernetes.io/region", region)
    }

    #[must_use]
    pub fn resource(mut self, name: &str, amount: &str) -> Self {
        for list in ["capacity", "allocatable"] {
            self.0["status"][list][name] = amount.into();
        }
        self
    }

    /// With one NoSchedule taint.
    #[must_use]
    pub fn tainted(mut self, key: &str) -> Self {
        self.0["spec"]["taints"] = json!([{"key": key, "effect": "NoSchedule"}]);
        self
    }

    /// Marked unschedulable.
    #[must_use]
    pub fn cordoned(mut self) -> Self {
        self.0["spec"]["unschedulable"] = true.into();
        self
    }

    /// With its Ready condition false.
    #[must_use]
    pub fn not_ready(mut self) -> Self {
        self.0["status"]["conditions"][0]["status"] = "False".into();
        self
    }
}

#[derive(Clone, Debug)]
pub struct PodSpec(pub(crate) Value);

impl PodSpec {
    /// A pod with one container and no node, in the namespace `default`.
    pub fn new(name: &str, cpu: &str, memory: &str) -> Self {
        let resources = json!({"requests": {"cpu": cpu, "memory": memory}});
        Self(json!({
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"containers": [{"name": "main", "image": "pause", "resources": resources}]},
        }))
    }

    /// Bound to a node.
    #[must_use]
    pub fn on(self, node: &str) -> Self {
        self.with("nodeName", node.into())
    }

    /// In a namespace that exists.
    #[must_use]
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.0["metadata"]["namespace"] = namespace.into();
        self
    }

    #[must_use]
    pub fn labels(
        mut self,
        labels: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        for (key, value) in labels {
            self.0["metadata"]["labels"][key.as_ref()] = value.as_ref().into();
        }
        self
    }

    #[must_use]
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.0["spec"][field] = value;
        self
    }
}
