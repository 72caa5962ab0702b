//! Why a workload's pods are not becoming ready.

use berth_model::{FailureReason, Reason};
use k8s_openapi::api::core::v1::{ContainerStatus, Event, PersistentVolumeClaim, PodSpec};
use serde_json::json;

use super::daemon_set::node_of;
use super::{Kind, Typed, Workload, or_empty};
use crate::ListParams;
use crate::objects::{ObjectExt, Objects, ResourceExt, Selector, one_line};

/// What keeps a rollout from finishing. It may yet pass by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// The reason for which an operation fails if it does not pass.
    pub cause: FailureReason,
    /// A phrase that names the pod, image or claim, with the cluster's own words.
    pub detail: String,
}

impl Obstacle {
    fn new(cause: FailureReason, detail: &str) -> Self {
        Self { cause, detail: one_line(detail) }
    }

    fn of_refusal(message: &str) -> Self {
        let is_quota = message.contains("exceeded quota") || message.contains("failed quota");
        let cause =
            if is_quota { Reason::QuotaExceeded.into() } else { FailureReason::ObjectRefused };
        Self::new(cause, &format!("a pod cannot be made: {message}"))
    }

    fn of_container(pod: &str, status: &ContainerStatus) -> Option<Self> {
        use FailureReason::{CrashLoop, ImagePull, ObjectRefused};
        let ContainerStatus { name, image, state, last_state, .. } = status;
        let state = state.clone()?;
        let waiting = state.waiting.unwrap_or_default();
        let message = or_empty(&waiting.message);
        let (cause, detail) = match or_empty(&waiting.reason) {
            "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => {
                (ImagePull, format!("pod {pod} cannot pull {image}: {message}"))
            }
            "CreateContainerConfigError" | "CreateContainerError" => {
                (ObjectRefused, format!("{name} in pod {pod} cannot start: {message}"))
            }
            reason => {
                // Between two back-offs, a crashing container shows as having just ended.
                let end = match reason {
                    "CrashLoopBackOff" => last_state.clone().and_then(|last| last.terminated),
                    _ => Some(state.terminated.filter(|end| end.exit_code != 0)?),
                };
                let code = json!(end.as_ref().map(|end| end.exit_code));
                let words = end.and_then(|end| end.message).unwrap_or_default();
                (CrashLoop, format!("{name} in pod {pod} keeps ending (status {code}) {words}"))
            }
        };
        Some(Self::new(cause, &detail))
    }
}

impl Objects {
    /// What keeps a pod, or a workload that should have `wanted` pods, from being ready.
    pub async fn obstacle(&self, workload: &Workload, wanted: i32) -> Option<Obstacle> {
        if let Some(failure) = workload.condition("ReplicaFailure", "True") {
            return Some(Obstacle::of_refusal(&failure.message));
        }
        let selector = match workload.typed() {
            Typed::Deployment(spec, _) => spec.selector.clone(),
            Typed::StatefulSet(spec, _) => spec.selector.clone(),
            Typed::DaemonSet(spec, _) => spec.selector.clone(),
            Typed::ReplicaSet(spec, _) => spec.selector.clone(),
            Typed::Job(spec, _) => spec.selector.clone()?,
            // Its selector has another form, so all of the namespace's pods are looked at.
            Typed::ReplicationController(..) => Default::default(),
            Typed::CronJob(_) | Typed::Pod(..) => return self.obstacle_of_pod(workload).await,
        };
        let namespace = workload.metadata.namespace.as_deref();
        let selector = Selector::try_from(selector).ok()?.to_string();
        let mut pods = self.workloads(Kind::Pod, namespace, &selector).await.ok()?;
        // The newest pod is of the latest template. Many may be stuck, mostly for the one reason.
        pods.sort_by_key(|pod| pod.creation_timestamp());
        let (ending, pods): (Vec<_>, Vec<_>) =
            pods.iter().rev().partition(|it| it.is_terminating());
        let unready: Vec<_> = pods.iter().filter(|pod| !pod.is("Ready")).take(10).collect();
        for pod in &unready {
            if let Some(obstacle) = self.obstacle_of_pod(pod).await {
                return Some(obstacle);
            }
        }
        // Their controllers wait for a pod on a node that is down. The others replace it elsewhere.
        if matches!(workload.kind(), Kind::DaemonSet | Kind::StatefulSet) {
            for pod in ending.iter().take(10).chain(unready).collect::<Vec<_>>() {
                if let Some(obstacle) = self.obstacle_of_node(pod).await {
                    return Some(obstacle);
                }
            }
        }
        if workload.kind() == Kind::Deployment || pods.len() as i64 >= wanted.into() {
            return None;
        }
        // The other kinds have no condition for a refused pod.
        let fields = format!("involvedObject.uid={},reason=FailedCreate", workload.uid_str());
        let events = self.list_as::<Event>(namespace, ListParams::default().fields(&fields)).await;
        let latest = events.ok()?.into_iter().max_by_key(|event| event.last_timestamp.clone())?;
        Some(Obstacle::of_refusal(or_empty(&latest.message)))
    }

    async fn obstacle_of_node(&self, pod: &Workload) -> Option<Obstacle> {
        let (node, name) = (node_of(pod)?, pod.name_any());
        let next = if pod.is_terminating() { "end" } else { "run" };
        let detail = format!("the node {node} is not ready, so the pod {name} cannot {next}");
        self.is_down(node).await.ok()?.then(|| Obstacle::new(FailureReason::TimedOut, &detail))
    }

    async fn obstacle_of_pod(&self, pod: &Workload) -> Option<Obstacle> {
        let (Typed::Pod(spec, status), name) = (pod.typed(), pod.name_any()) else { return None };
        if spec.node_name.is_some() {
            let all = status.init_container_statuses.iter().chain(&status.container_statuses);
            return all.flatten().find_map(|container| Obstacle::of_container(&name, container));
        }
        // A claim that waits for its first consumer is unbound because of the pod, not the reverse.
        let refusal = pod.condition("PodScheduled", "False").map(|found| &found.message);
        if refusal.is_none_or(|message| message.to_lowercase().contains("persistentvolumeclaim"))
            && let Some(claim) = self.unbound_claim(pod.metadata.namespace.as_deref(), spec).await
        {
            let detail = format!("the claim {claim} has no volume: check its storage class");
            return Some(Obstacle::new(FailureReason::UnboundClaim, &detail));
        }
        let detail = format!("no node takes {name}: {}", refusal?);
        Some(Obstacle::new(FailureReason::Unschedulable, &detail))
    }

    async fn unbound_claim<'a>(
        &self,
        namespace: Option<&str>,
        pod: &'a PodSpec,
    ) -> Option<&'a str> {
        for volume in pod.volumes.as_deref()? {
            let Some(source) = &volume.persistent_volume_claim else { continue };
            let claim = self.get_as::<PersistentVolumeClaim>(namespace, &source.claim_name).await;
            if claim.ok()?.and_then(|claim| claim.status?.phase).as_deref() != Some("Bound") {
                return Some(&source.claim_name);
            }
        }
        None
    }
}
