//! Waits until workloads are ready, and says what keeps them.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use berth_kube::dynamic::{
    Cause, ObjectError, ObjectRef, Objects, Pending, Rollout, Wait, WaitError, condition, text,
};
use serde_json::Value;

use super::manifests::controller;
use super::stage::pod_spec_path;
use super::workloads::{is_leaving, uid};

/// Waits for all the workloads among `wanted` together.
pub(super) async fn until_ready(
    objects: &Objects,
    wanted: &[&Value],
    wait: Wait<'_>,
) -> Result<(), WaitError> {
    let workloads = wanted.iter().filter(|object| pod_spec_path(object).is_some());
    let workloads: Vec<_> = workloads.map(|w| ObjectRef::of(w)).collect::<Result<_, _>>()?;
    let evicted = Evicted::default();
    wait.until(|| async {
        let mut all = Vec::new();
        for workload in &workloads {
            let Some(pending) = pending(objects, workload).await? else { continue };
            evicted.unblock(objects, workload).await?;
            all.push(pending);
        }
        let others = match all.len() {
            0 | 1 => String::new(),
            count => format!(" (and {} more)", count - 1),
        };
        // One with a known cause is the likeliest to be what the others wait for.
        let telling = all.into_iter().min_by_key(|pending| pending.cause.is_none());
        Ok(telling.map(|Pending { what, cause, .. }| Pending {
            what: what + &others,
            cause,
            done: 0,
        }))
    })
    .await
}

async fn pending(objects: &Objects, workload: &ObjectRef) -> Result<Option<Pending>, WaitError> {
    if Rollout::applies_to(workload) {
        return objects.pending_rollout(workload).await;
    }
    let live = match objects.get(workload).await? {
        Some(live) => live,
        // It may be set to be deleted as soon as it has finished.
        None if workload.kind == "Job" => return Ok(None),
        None => return Err(ObjectError::NotFound(workload.to_string()).into()),
    };
    let (spec, status) = (&live["spec"], &live["status"]);
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    let failure = match workload.kind.as_str() {
        "Pod" => Some(status).filter(|status| status["phase"] == "Failed"),
        _ => condition(&live, "Failed", "True"),
    };
    if let Some(failure) = failure {
        let why = format!("{} {}", text(&failure["reason"]), text(&failure["message"]));
        let message = format!("{workload} has failed: {}", why.trim());
        let message = message.trim_end_matches([':', ' ']).into();
        return Err(WaitError::Stuck { cause: Some(Cause::CrashLoop), message });
    }
    let (wanted, ready) = match workload.kind.as_str() {
        "CronJob" => return Ok(None),
        "Job" if spec["suspend"] == true || spec["parallelism"] == 0 => return Ok(None),
        "Job" => (1, count("ready") + count("succeeded")),
        "Pod" if status["phase"] == "Succeeded" => return Ok(None),
        "Pod" => (1, condition(&live, "Ready", "True").is_some().into()),
        _ => (spec["replicas"].as_u64().unwrap_or(1), count("readyReplicas")),
    };
    if ready >= wanted {
        return Ok(None);
    }
    let obstacle = objects.obstacle(&live, wanted).await;
    let detail = obstacle.as_ref().map(|found| format!("; {}", found.detail)).unwrap_or_default();
    let what = format!("{workload}: {ready} of {wanted} pods ready{detail}");
    Ok(Some(Pending { what, cause: obstacle.map(|found| found.cause), done: 0 }))
}

/// The names of the pods that have been deleted. Each goes once, so that this cannot loop.
#[derive(Default)]
struct Evicted(Mutex<HashSet<String>>);

impl Evicted {
    /// A StatefulSet replaces no pod while one is unready, even if the new template is the cure.
    /// So neither a rollback nor a fix would start, unless the outdated pod is deleted.
    async fn unblock(&self, objects: &Objects, workload: &ObjectRef) -> Result<(), ObjectError> {
        if workload.kind != "StatefulSet" {
            return Ok(());
        }
        let Some(set) = objects.get(workload).await? else { return Ok(()) };
        let strategy = &set["spec"]["updateStrategy"];
        if set["status"]["observedGeneration"] != set["metadata"]["generation"]
            || strategy["type"] == "OnDelete"
            || strategy["rollingUpdate"]["partition"].as_u64().is_some_and(|first| first > 0)
        {
            return Ok(());
        }
        let latest = text(&set["status"]["updateRevision"]);
        let outdated = format!("controller-revision-hash,controller-revision-hash!={latest}");
        for pod in objects.list("v1", "Pod", workload.namespace.as_deref(), &outdated).await? {
            let reference = ObjectRef::of(&pod)?;
            let is_stuck = controller(&pod).is_some_and(|owner| owner["uid"] == uid(&set))
                && condition(&pod, "Ready", "True").is_none()
                && !is_leaving(&pod);
            if is_stuck && self.is_first(&reference.name) {
                objects.delete(&reference, uid(&pod)).await?;
            }
        }
        Ok(())
    }

    fn is_first(&self, pod: &str) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(pod.into())
    }
}
