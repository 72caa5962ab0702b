//! Berth's answers, judged by a real kube-scheduler on the same nodes.

mod fill;
mod table;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use berth_testkit::{ControlPlane, eventually};
use http::Method;
use serde_json::{Value, json};

const PODS: &str = "/api/v1/namespaces/default/pods";

/// Identical pods, labelled `app: <name>`.
#[derive(Clone)]
struct App {
    name: String,
    replicas: usize,
    spec: Value,
}

fn container(name: &str, resources: Value) -> Value {
    json!({"name": name, "image": "pause", "resources": resources})
}

impl App {
    fn new(name: &str, replicas: usize, cpu: &str, memory: &str) -> Self {
        let main = container("main", json!({"requests": {"cpu": cpu, "memory": memory}}));
        Self { name: name.into(), replicas, spec: json!({"containers": [main]}) }
    }

    /// What Berth is shown.
    fn manifest(&self) -> String {
        let labels = json!({"app": self.name});
        let template = json!({"metadata": {"labels": labels}, "spec": self.spec});
        let spec = json!({"replicas": self.replicas, "selector": {"matchLabels": labels}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": self.name}, "spec": spec})
            .to_string()
    }

    /// What the scheduler is shown.
    fn pods(&self) -> impl Iterator<Item = Value> {
        (0..self.replicas).map(|replica| {
            let name = format!("{}-{replica}", self.name);
            json!({"metadata": {"name": name, "labels": {"app": self.name}}, "spec": self.spec})
        })
    }
}

/// Creates the pods in order, waits for the scheduler's verdict on each, and removes them again.
/// Returns the applications that had an unschedulable pod.
async fn stranded(plane: &ControlPlane, pods: Vec<Value>) -> Result<BTreeSet<String>> {
    let count = pods.len();
    for pod in pods {
        plane.request(Method::POST, PODS, pod).await?;
    }
    let unbound = format!("{PODS}?fieldSelector=spec.nodeName%3D");
    let stranded = eventually(async || {
        let list = plane.request(Method::GET, &unbound, Value::Null).await?;
        let verdict = |pod: &Value| {
            let reason = &pod["status"]["conditions"][0]["reason"];
            ensure!(reason == "Unschedulable", "of {count} pods, one has no verdict: {pod}");
            Ok(pod["metadata"]["labels"]["app"].as_str().context("no label")?.to_owned())
        };
        list["items"].as_array().context("no items")?.iter().map(verdict).collect()
    });
    let stranded = stranded.await?;
    // The unbound go first, or they would be bound as room is freed, and outlive their deletion in
    // the scheduler's cache.
    plane.request(Method::DELETE, &unbound, Value::Null).await?;
    plane.delete_pods("default").await?;
    Ok(stranded)
}
