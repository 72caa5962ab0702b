//! The demand that manifests make.

#![allow(clippy::unwrap_used, reason = "a test's own functions may fail it")]

mod autoscalers;
mod counting;
mod drafts;
mod kinds;
mod pods;
mod rules;

use berth_manifest::{Reader, Reading};
use berth_model::demand::Component;
use serde_json::{Value, json};

/// A pod spec with one container, and `more`.
fn pod_spec(more: Value) -> Value {
    with(json!({"containers": [{"resources": {"requests": {"cpu": "1"}}}]}), more)
}

/// Overlays `more`, mapping by mapping.
fn with(mut base: Value, more: Value) -> Value {
    let (true, Value::Object(entries)) = (base.is_object(), more.clone()) else { return more };
    for (key, value) in entries {
        base[&key] = with(base[&key].take(), value);
    }
    base
}

/// A workload whose pods are labelled `app: <name>`.
fn workload(kind: &str, name: &str, spec: Value, pod: Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(pod)});
    let (version, base) = match kind {
        "Pod" => ("v1", template),
        "ReplicationController" => ("v1", json!({"spec": {"template": template}})),
        "Job" => ("batch/v1", json!({"spec": {"template": template}})),
        "CronJob" => {
            ("batch/v1", json!({"spec": {"jobTemplate": {"spec": {"template": template}}}}))
        }
        _ => (
            "apps/v1",
            json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}),
        ),
    };
    with(
        base,
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
    )
}

fn deployment(name: &str, pod: Value) -> Value {
    workload("Deployment", name, json!({}), pod)
}

fn read_text(text: &str) -> (Vec<Component>, Vec<String>) {
    read_with(&Reader::default(), text)
}

fn read_with(reader: &Reader, text: &str) -> (Vec<Component>, Vec<String>) {
    let Reading { demand, warnings, .. } = reader.read(text).unwrap();
    (demand.components().to_vec(), warnings.iter().map(ToString::to_string).collect())
}

fn read(objects: &[Value]) -> (Vec<Component>, Vec<String>) {
    read_text(&json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
}

fn one(object: Value) -> Component {
    read(&[object]).0.remove(0)
}

fn refusal(text: impl ToString) -> String {
    Reader::default().read(&text.to_string()).err().unwrap().to_string()
}
