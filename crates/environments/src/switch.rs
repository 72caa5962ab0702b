//! Stops one workload, and starts it again as it was.
//!
//! What it was goes into an annotation in the very patch that stops it, so no crash comes between
//! the two, and a second stop cannot remember a count of zero.

use berth_kube::dynamic::{ObjectError, ObjectRef, Objects, text};
use serde_json::{Value, json};

use super::workloads::is_finished;

/// On a stopped workload, its replicas. As a node selector, it keeps a DaemonSet off every node.
const PAUSED: &str = "berth.dev/paused";

fn remembered(live: &Value) -> Option<u32> {
    live["metadata"]["annotations"][PAUSED].as_str()?.parse().ok()
}

/// How many replicas it is set to have. A kind that has no count has one, or none.
fn replicas(live: &Value) -> u64 {
    let spec = &live["spec"];
    match text(&live["kind"]) {
        "Pod" => 0,
        "Job" | "CronJob" => (spec["suspend"] != true && !is_finished(live)).into(),
        "DaemonSet" => spec["template"]["spec"]["nodeSelector"][PAUSED].is_null().into(),
        _ => spec["replicas"].as_u64().unwrap_or(1),
    }
}

fn patch(live: &Value, replicas: u32, remember: Option<u64>) -> Value {
    let spec = match text(&live["kind"]) {
        "Job" | "CronJob" => json!({"suspend": replicas == 0}),
        "DaemonSet" => {
            json!({"template": {"spec": {"nodeSelector": {PAUSED: (replicas == 0).then_some("true")}}}})
        }
        _ => json!({"replicas": replicas}),
    };
    let annotations = json!({PAUSED: remember.map(|count| count.to_string())});
    let version = &live["metadata"]["resourceVersion"];
    json!({"metadata": {"resourceVersion": version, "annotations": annotations}, "spec": spec})
}

/// One that is stopped already is left alone, and so stays stopped after a start.
pub(super) async fn stop(objects: &Objects, live: &Value) -> Result<(), ObjectError> {
    change(objects, live, |live| {
        let running = Some(replicas(live)).filter(|count| *count > 0)?;
        Some(patch(live, 0, Some(remembered(live).map_or(running, Into::into))))
    })
    .await
}

pub(super) async fn start(objects: &Objects, live: &Value) -> Result<(), ObjectError> {
    change(objects, live, |live| {
        let count = remembered(live).filter(|_| live["kind"] != "Pod")?;
        Some(patch(live, count, None))
    })
    .await
}

/// A controller that writes the workload's status is enough to fail the precondition.
async fn change(
    objects: &Objects,
    live: &Value,
    patch_for: impl Fn(&Value) -> Option<Value>,
) -> Result<(), ObjectError> {
    const ATTEMPTS: usize = 5;
    let (reference, mut patch) = (ObjectRef::of(live)?, patch_for(live));
    for _ in 0..ATTEMPTS {
        let Some(attempt) = &patch else { return Ok(()) };
        match objects.merge_patch(&reference, attempt).await {
            Ok(_) | Err(ObjectError::NotFound(_)) => return Ok(()),
            Err(ObjectError::Conflict(_)) => {
                patch = objects.get(&reference).await?.as_ref().and_then(&patch_for);
            }
            Err(error) => return Err(error),
        }
    }
    Err(ObjectError::Conflict(reference.to_string()))
}
