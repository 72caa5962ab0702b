//! Manifests against a cluster's pods, namespaces, storage and devices, as holds come and go.
//! tests/e2e/cases has a real control plane judge the first answer.

mod answers;
mod claims;
mod namespaces;
mod placements;
mod pods;
mod races;
mod rollouts;
mod verification;

use std::sync::Arc;

use berth_model::allocation::Workload;
use berth_model::decision::Decision;
use berth_model::objects::{Kind, key};
use berth_model::observation::{PodGroup, PodTraits};
use berth_model::*;
use berth_scheduler::Resize;
use serde_json::{Value, json};

use crate::fleet::*;
use crate::shorthand::*;

const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// One cluster, whose nodes have these cores, and zones `z0`, `z1`...
fn cluster(cores: &[i64]) -> Fleet {
    let mut fleet = Fleet::new(&[cores]);
    fleet.change("a", |a| {
        for (index, node) in a.nodes.iter_mut().enumerate() {
            node.labels = labels(&[(HOST, node.name.as_str()), ("zone", &format!("z{index}"))]);
        }
    });
    fleet
}

/// Its pods are labelled `app: <name>`, and are as large as those of [`pod`].
fn deployment(name: &str, replicas: u32, cores: i64, mut pod: Value) -> Value {
    if pod["containers"].is_null() {
        pod["containers"] = json!([{}]);
    }
    pod["containers"][0]["resources"]["requests"] = json!({"cpu": cores, "memory": "128Mi"});
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

fn plain(name: &str, replicas: u32, cores: i64) -> Value {
    deployment(name, replicas, cores, json!({}))
}

fn having(name: &str, replicas: u32, pod: Value) -> Value {
    deployment(name, replicas, 1, pod)
}

/// In the namespace `default`.
fn app(objects: &[Value]) -> Workload {
    let text = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    in_namespace("", Workload::new(berth_manifest::Reader::default().read(&text).unwrap().demand))
}

/// A running pod of a [`deployment`].
fn replica(workload: &Value, node: usize) -> PodGroup {
    let demand = app(std::slice::from_ref(workload)).demand;
    let component = &demand.components()[0];
    let template = component.pod.as_ref().unwrap();
    let traits = PodTraits {
        rules: template.rules.clone(),
        claims: template.claims.clone(),
        device_claims: template.device_claims.clone(),
        ..Default::default()
    };
    let pod = pod_of(component.name.as_str(), component.requests.cpu.0 / 1000, node);
    PodGroup { traits: Some(Arc::new(traits)), ..pod }
}

fn reasons(decision: &Decision) -> Vec<&'static str> {
    decision.warnings.iter().map(|warning| warning.reason()).collect()
}

impl Fleet {
    /// Gives the cluster an object, in the namespace `default` if its kind has one.
    fn put<T: Kind>(&mut self, name: &str, object: Value) {
        let key = key(if T::IS_NAMESPACED { "default" } else { "" }, name);
        let object: T = serde_json::from_value(object).unwrap();
        self.change("a", |a| {
            _ = T::table_mut(Arc::make_mut(&mut a.objects)).set(key, Some(object))
        });
    }

    fn refuses(&self, objects: &[Value]) -> String {
        objection(&self.dry_run(app(objects))).into()
    }

    fn roll(&mut self, id: AllocationId, objects: &[Value]) -> Decision {
        self.redeploy(id, Resize { demand: app(objects).demand, ..resize_to(Vec::new()) })
    }
}
