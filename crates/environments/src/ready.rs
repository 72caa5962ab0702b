//! Waits until workloads are ready, and says what keeps them.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use berth_kube::objects::{
    ObjectError, ObjectExt, ObjectRef, Objects, Pending, ResourceExt, Wait, WaitError,
};
use berth_kube::workloads::{Kind, Rollout, Typed, Workload};
use berth_model::FailureReason;
use serde_json::Value;

pub(super) fn references<'a>(manifests: impl IntoIterator<Item = &'a Value>) -> Vec<ObjectRef> {
    manifests.into_iter().flat_map(ObjectRef::of).collect()
}

/// Waits for all of them together. An object that is not a workload is ready at once.
pub(super) async fn until_ready(
    objects: &Objects,
    mut workloads: Vec<ObjectRef>,
    wait: Wait<'_>,
) -> Result<(), WaitError> {
    workloads.retain(|object| Kind::of(&object.api_version, &object.kind).is_some());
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

/// Waits until a Job or a Pod has succeeded.
pub(super) async fn until_succeeded(
    objects: &Objects,
    run: &ObjectRef,
    wait: Wait<'_>,
) -> Result<(), WaitError> {
    wait.until(|| async {
        let live =
            objects.workload(run).await?.ok_or_else(|| ObjectError::NotFound(run.to_string()))?;
        require_unfailed(&live)?;
        if live.is_finished() {
            return Ok(None);
        }
        Ok(Some(with_obstacle(objects, &live, 1, format!("{run} to finish")).await))
    })
    .await
}

fn require_unfailed(live: &Workload) -> Result<(), WaitError> {
    let Some(why) = live.failure() else { return Ok(()) };
    let message = format!("{} has failed: {}", ObjectRef::of_live(live), why.trim());
    let message = message.trim_end_matches([':', ' ']).into();
    Err(WaitError::Stuck { reason: FailureReason::CrashLoop, message })
}

async fn pending(objects: &Objects, workload: &ObjectRef) -> Result<Option<Pending>, WaitError> {
    if Rollout::applies_to(workload) {
        return objects.pending_rollout(workload).await;
    }
    let live = match objects.workload(workload).await? {
        Some(live) => live,
        // It may be set to be deleted as soon as it has finished.
        None if workload.kind == "Job" => return Ok(None),
        None => return Err(ObjectError::NotFound(workload.to_string()).into()),
    };
    require_unfailed(&live)?;
    let (wanted, ready) = match live.typed() {
        Typed::Job(spec, status) if spec.suspend != Some(true) && spec.parallelism != Some(0) => {
            (1, Some(status.ready.unwrap_or(0) + status.succeeded.unwrap_or(0)))
        }
        Typed::Pod(..) if !live.is_finished() => (1, live.is("Ready").then_some(1)),
        Typed::ReplicaSet(_, status) => (live.replicas(), status.ready_replicas),
        Typed::ReplicationController(_, status) => (live.replicas(), status.ready_replicas),
        _ => return Ok(None),
    };
    let (wanted, ready) = (wanted.cast_signed(), ready.unwrap_or(0));
    if ready >= wanted {
        return Ok(None);
    }
    let what = format!("{workload}: {ready} of {wanted} pods ready");
    Ok(Some(with_obstacle(objects, &live, wanted, what).await))
}

/// `what` is waited for, with whatever shows to keep a workload from its `wanted` pods.
async fn with_obstacle(objects: &Objects, live: &Workload, wanted: i32, what: String) -> Pending {
    let obstacle = objects.obstacle(live, wanted).await;
    let detail = obstacle.as_ref().map(|found| format!("; {}", found.detail)).unwrap_or_default();
    Pending { what: what + &detail, cause: obstacle.map(|found| found.cause), done: 0 }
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
        let Some(set) = objects.workload(workload).await? else { return Ok(()) };
        let Typed::StatefulSet(_, status) = set.typed() else { return Ok(()) };
        if status.observed_generation != set.metadata.generation || set.exempt_from_rollout() > 0 {
            return Ok(());
        }
        let latest = status.update_revision.as_deref().unwrap_or_default();
        let outdated = format!("controller-revision-hash,controller-revision-hash!={latest}");
        for pod in objects.workloads(Kind::Pod, workload.namespace.as_deref(), &outdated).await? {
            let is_own = pod.controller().is_some_and(|owner| owner.uid == set.uid_str());
            if is_own && !pod.is("Ready") && !pod.is_terminating() && self.is_first(pod.name_any())
            {
                objects.delete_live(&pod).await?;
            }
        }
        Ok(())
    }

    fn is_first(&self, pod: String) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(pod)
    }
}
