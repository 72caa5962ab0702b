//! Why a workload's pods are not becoming ready.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::error::one_line;
use super::{ObjectRef, Objects, items, text};

/// A kind of obstacle. Any of them may pass by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No node takes a pod.
    Unschedulable,
    /// An image cannot be pulled.
    ImagePull,
    /// A container keeps ending.
    CrashLoop,
    /// A quota leaves no room for a pod.
    Quota,
    /// A pod's claim has no volume.
    UnboundClaim,
    /// Admission refuses the pods, or a container's Secret or ConfigMap is missing.
    Misconfigured,
}

impl Cause {
    /// The reason for which an operation fails on it.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Unschedulable => "UNSCHEDULABLE",
            Self::ImagePull => "IMAGE_PULL",
            Self::CrashLoop => "CRASH_LOOP",
            Self::Quota => "QUOTA_EXCEEDED",
            Self::UnboundClaim => "UNBOUND_CLAIM",
            Self::Misconfigured => "OBJECT_REFUSED",
        }
    }
}

/// What keeps a rollout from finishing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// Its kind.
    pub cause: Cause,
    /// A phrase that names the pod, image or claim, with the cluster's own words.
    pub detail: String,
}

impl Obstacle {
    fn new(cause: Cause, detail: &str) -> Self {
        Self { cause, detail: one_line(detail) }
    }

    fn of_refusal(message: &Value) -> Self {
        let message = text(message);
        let is_quota = message.contains("exceeded quota") || message.contains("failed quota");
        let cause = if is_quota { Cause::Quota } else { Cause::Misconfigured };
        Self::new(cause, &format!("a pod cannot be made: {message}"))
    }

    fn of_container(pod: &str, status: &Value) -> Option<Self> {
        let (name, waiting) = (text(&status["name"]), &status["state"]["waiting"]);
        let message = text(&waiting["message"]);
        let (cause, detail) = match text(&waiting["reason"]) {
            "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => {
                let image = text(&status["image"]);
                (Cause::ImagePull, format!("pod {pod} cannot pull {image}: {message}"))
            }
            "CreateContainerConfigError" | "CreateContainerError" => {
                (Cause::Misconfigured, format!("{name} in pod {pod} cannot start: {message}"))
            }
            reason => {
                // Between two back-offs, a crashing container shows as having just ended.
                let end = match reason {
                    "CrashLoopBackOff" => &status["lastState"]["terminated"],
                    _ => Some(&status["state"]["terminated"])
                        .filter(|end| end["exitCode"].as_i64().is_some_and(|code| code != 0))?,
                };
                let (code, words) = (&end["exitCode"], text(&end["message"]));
                let detail = format!("{name} in pod {pod} keeps ending (status {code}) {words}");
                (Cause::CrashLoop, detail)
            }
        };
        Some(Self::new(cause, &detail))
    }
}

/// An object's condition of this type, if it has this status.
pub fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .find(|condition| condition["type"] == name && condition["status"] == status)
}

impl Objects {
    /// What keeps a pod, or a workload that should have `wanted` pods, from being ready.
    pub async fn obstacle(&self, workload: &Value, wanted: u64) -> Option<Obstacle> {
        if workload["kind"] == "Pod" {
            return self.obstacle_of_pod(workload).await;
        }
        if let Some(failure) = condition(workload, "ReplicaFailure", "True") {
            return Some(Obstacle::of_refusal(&failure["message"]));
        }
        let namespace = workload["metadata"]["namespace"].as_str();
        let selector = LabelSelector::deserialize(&workload["spec"]["selector"]).ok()?;
        let selector = Selector::try_from(selector).ok()?.to_string();
        let mut pods = self.list("v1", "Pod", namespace, &selector).await.ok()?;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        // The newest pod is of the latest template. Many may be stuck, mostly for the one reason.
        pods.sort_by_cached_key(|pod| text(&pod["metadata"]["creationTimestamp"]).to_owned());
        let unready = pods.iter().rev().filter(|pod| condition(pod, "Ready", "True").is_none());
        for pod in unready.take(10).collect::<Vec<_>>() {
            if let Some(obstacle) = self.obstacle_of_pod(pod).await {
                return Some(obstacle);
            }
        }
        if workload["kind"] == "Deployment" || pods.len() as u64 >= wanted {
            return None;
        }
        // The other kinds have no condition for a refused pod.
        let uid = text(&workload["metadata"]["uid"]);
        let fields = format!("involvedObject.uid={uid},reason=FailedCreate");
        let events = self.list_by("v1", "Event", namespace, "fieldSelector", &fields).await.ok()?;
        let latest = events.iter().max_by_key(|event| text(&event["lastTimestamp"]))?;
        Some(Obstacle::of_refusal(&latest["message"]))
    }

    async fn obstacle_of_pod(&self, pod: &Value) -> Option<Obstacle> {
        let (name, status) = (text(&pod["metadata"]["name"]), &pod["status"]);
        if pod["spec"]["nodeName"].is_string() {
            return items(&status["initContainerStatuses"])
                .chain(items(&status["containerStatuses"]))
                .find_map(|container| Obstacle::of_container(name, container));
        }
        // A claim that waits for its first consumer is unbound because of the pod, not the reverse.
        let refusal = condition(pod, "PodScheduled", "False").map(|found| text(&found["message"]));
        if refusal.is_none_or(|message| message.to_lowercase().contains("persistentvolumeclaim"))
            && let Some(claim) = self.unbound_claim(pod).await
        {
            let detail = format!("the claim {claim} has no volume: check its storage class");
            return Some(Obstacle::new(Cause::UnboundClaim, &detail));
        }
        Some(Obstacle::new(Cause::Unschedulable, &format!("no node takes {name}: {}", refusal?)))
    }

    async fn unbound_claim<'a>(&self, pod: &'a Value) -> Option<&'a str> {
        let namespace = pod["metadata"]["namespace"].as_str();
        for volume in items(&pod["spec"]["volumes"]) {
            let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() else {
                continue;
            };
            let claim = ObjectRef::new("v1", "PersistentVolumeClaim", namespace, name);
            if self.get(&claim).await.ok()?.is_none_or(|claim| claim["status"]["phase"] != "Bound")
            {
                return Some(name);
            }
        }
        None
    }
}
