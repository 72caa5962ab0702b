//! A stand-in for the kubelets of a control plane's nodes, and for a volume provisioner. It runs
//! nothing: it writes the statuses that they would. Pods get no address, so nothing can dial one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::ControlPlane;

const POLL: Duration = Duration::from_millis(100);
const VOLUME_PREFIX: &str = "stand-in-";

/// How the containers of an image fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The image cannot be pulled.
    ImagePull,
    /// The containers keep exiting.
    CrashLoop,
    /// They run, but their readiness probe fails.
    NeverReady,
}

type PodFilter = Box<dyn Fn(&Value) -> bool + Send>;

#[derive(Default)]
struct Rules {
    faults: BTreeMap<String, Fault>,
    exit_codes: BTreeMap<String, i32>,
    held: Option<PodFilter>,
    stopped_nodes: BTreeSet<String>,
    unserved_classes: BTreeSet<String>,
}

/// Makes bound pods Running and Ready, finishes their deletion, and makes a volume for each claim,
/// which the controller manager then binds. It stops when it is dropped.
pub struct Kubelet {
    rules: Arc<Mutex<Rules>>,
    task: JoinHandle<()>,
}

impl ControlPlane {
    /// Starts a stand-in kubelet for all nodes, on the current runtime.
    pub fn start_kubelet(&self) -> Result<Kubelet> {
        let rules = Arc::<Mutex<Rules>>::default();
        let worker = Worker { client: self.admin_client()?, rules: rules.clone() };
        Ok(Kubelet { rules, task: tokio::spawn(worker.run()) })
    }
}

fn lock(rules: &Mutex<Rules>) -> MutexGuard<'_, Rules> {
    rules.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Kubelet {
    /// Keeps pods that use this image from becoming ready. Those that are ready stay so.
    pub fn break_image(&self, image: &str, fault: Fault) {
        lock(&self.rules).faults.insert(image.into(), fault);
    }

    /// Undoes [`Self::break_image`].
    pub fn mend_image(&self, image: &str) {
        lock(&self.rules).faults.remove(image);
    }

    /// Has the pods whose first container has this image end at once, with an exit code.
    pub fn end_image(&self, image: &str, exit_code: i32) {
        lock(&self.rules).exit_codes.insert(image.into(), exit_code);
    }

    /// Leaves the pods that match Pending. It replaces the filter given before.
    pub fn hold_pods(&self, filter: impl Fn(&Value) -> bool + Send + 'static) {
        lock(&self.rules).held = Some(Box::new(filter));
    }

    /// As on a node that is down: its pods neither start nor, once deleted, go.
    pub fn stop_on(&self, node: &str) {
        lock(&self.rules).stopped_nodes.insert(node.into());
    }

    /// Undoes [`Self::stop_on`].
    pub fn start_on(&self, node: &str) {
        lock(&self.rules).stopped_nodes.remove(node);
    }

    /// Makes no volumes for claims of this storage class.
    pub fn ignore_storage_class(&self, class: &str) {
        lock(&self.rules).unserved_classes.insert(class.into());
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

pub(crate) fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

impl Rules {
    fn container_status(&self, container: &Value, runs_once: bool) -> Value {
        let fault = self.faults.get(text(&container["image"]));
        let waiting = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
        let mut status = json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": fault.is_none(), "restartCount": 0,
        });
        status["state"] = match fault {
            Some(Fault::ImagePull) => waiting("ImagePullBackOff", "Back-off pulling image"),
            Some(Fault::CrashLoop) => {
                status["lastState"] = json!({"terminated": {"exitCode": 1, "reason": "Error"}});
                waiting("CrashLoopBackOff", "back-off restarting failed container")
            }
            None if runs_once => json!({"terminated": {"exitCode": 0, "reason": "Completed"}}),
            None | Some(Fault::NeverReady) => json!({"running": {}}),
        };
        status
    }

    /// The status that a pod should be given, if it does not have it yet.
    fn next_status(&self, pod: &Value) -> Option<Value> {
        let (spec, status) = (&pod["spec"], &pod["status"]);
        let is_settled = matches!(text(&status["phase"]), "Succeeded" | "Failed")
            || items(&status["conditions"]).any(|c| c["type"] == "Ready" && c["status"] == "True");
        if is_settled || self.held.as_ref().is_some_and(|is_held| is_held(pod)) {
            return None;
        }
        let container = &spec["containers"][0];
        if let Some(code) = self.exit_codes.get(text(&container["image"])) {
            let mut ended = self.container_status(container, true);
            ended["state"] = json!({"terminated": {"exitCode": code}});
            let phase = if *code == 0 { "Succeeded" } else { "Failed" };
            return Some(json!({"phase": phase, "containerStatuses": [ended]}));
        }
        let first: Vec<_> = items(&spec["initContainers"])
            .map(|init| self.container_status(init, init["restartPolicy"] != "Always"))
            .collect();
        let main: Vec<_> =
            items(&spec["containers"]).map(|main| self.container_status(main, false)).collect();
        let all = || first.iter().chain(&main);
        let is_ready = all().all(|container| container["ready"] == true);
        let written =
            items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
        if !is_ready && written.map(|old| &old["state"]).eq(all().map(|new| &new["state"])) {
            return None;
        }
        let now = Time(Timestamp::now());
        let condition = |name, holds| {
            let status = if holds { "True" } else { "False" };
            json!({"type": name, "status": status, "lastTransitionTime": now})
        };
        let is_pulling = all().any(|c| c["state"]["waiting"]["reason"] == "ImagePullBackOff");
        Some(json!({
            "phase": if is_pulling { "Pending" } else { "Running" },
            "startTime": now,
            "conditions": [
                condition("PodScheduled", true),
                condition("ContainersReady", is_ready),
                condition("Ready", is_ready),
            ],
            "initContainerStatuses": first,
            "containerStatuses": main,
        }))
    }
}

struct Worker {
    client: kube::Client,
    rules: Arc<Mutex<Rules>>,
}

impl Worker {
    /// Each pass starts from a fresh list, so whatever fails in one is tried again in the next.
    async fn run(self) {
        loop {
            for pod in self.list("pods?fieldSelector=spec.nodeName!%3D").await {
                self.tend_pod(&pod).await.ok();
            }
            for claim in self.list("persistentvolumeclaims").await {
                self.provision(&claim).await.ok();
            }
            for volume in self.list("persistentvolumes").await {
                self.reclaim(&volume).await.ok();
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn tend_pod(&self, pod: &Value) -> Result<()> {
        if lock(&self.rules).stopped_nodes.contains(text(&pod["spec"]["nodeName"])) {
            return Ok(());
        }
        let metadata = &pod["metadata"];
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        let path = format!("namespaces/{namespace}/pods/{name}");
        let same_pod = json!({"uid": metadata["uid"]});
        let status = lock(&self.rules).next_status(pod);
        if metadata["deletionTimestamp"].is_string() {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": same_pod});
            self.send(Method::DELETE, &path, Some(options)).await?;
        } else if let Some(status) = status {
            let patch = json!({"metadata": same_pod, "status": status});
            self.send(Method::PATCH, &format!("{path}/status"), Some(patch)).await?;
        }
        Ok(())
    }

    async fn provision(&self, claim: &Value) -> Result<()> {
        let spec = &claim["spec"];
        if spec["volumeName"].is_string()
            || lock(&self.rules).unserved_classes.contains(text(&spec["storageClassName"]))
        {
            return Ok(());
        }
        let volume = volume_for(claim, "stand-in.berth.dev");
        self.send(Method::POST, "persistentvolumes", Some(volume)).await.map(drop)
    }

    async fn reclaim(&self, volume: &Value) -> Result<()> {
        let name = text(&volume["metadata"]["name"]);
        if name.starts_with(VOLUME_PREFIX) && volume["status"]["phase"] == "Released" {
            self.send(Method::DELETE, &format!("persistentvolumes/{name}"), None).await?;
        }
        Ok(())
    }

    async fn list(&self, path: &str) -> Vec<Value> {
        let list = self.send(Method::GET, path, None).await.unwrap_or_default();
        items(&list["items"]).cloned().collect()
    }

    async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        send(&self.client, method, &format!("/api/v1/{path}"), body).await
    }
}

/// A volume that is reserved for a claim.
pub(crate) fn volume_for(claim: &Value, driver: &str) -> Value {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    json!({
        "metadata": {"name": format!("{VOLUME_PREFIX}{}", text(&metadata["uid"]))},
        "spec": {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            // Not a host path, which the controller manager could be led to delete.
            "csi": {"driver": driver, "volumeHandle": metadata["uid"]},
        },
    })
}

/// A PATCH is a JSON merge patch.
pub(crate) async fn send(
    client: &kube::Client,
    method: Method,
    path: &str,
    body: Option<Value>,
) -> Result<Value> {
    let is_patch = method == Method::PATCH;
    let kind = if is_patch { "application/merge-patch+json" } else { "application/json" };
    let request = http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", kind)
        .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())?;
    Ok(serde_json::from_str(&client.request_text(request).await?)?)
}
