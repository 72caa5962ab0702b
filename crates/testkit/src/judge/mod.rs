//! A real control plane that says whether objects run, and can be emptied for the next ones.

mod verdict;
mod volumes;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use crate::kubelet::{items, send, text};
use crate::{ControlPlane, Server, eventually};

const CLUSTER_KINDS: [&str; 10] = [
    "CSINode",
    "CustomResourceDefinition",
    "DeviceClass",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceSlice",
    "RuntimeClass",
    "StorageClass",
];
/// How often, and how far apart, an object is sent again: admission learns of a class or a CRD a
/// moment after it was made.
const ATTEMPTS: (u32, Duration) = (4, Duration::from_millis(150));

/// An API server, a scheduler and the controllers. Stand-ins make volumes and end deleted pods.
pub struct Judge {
    client: kube::Client,
    /// Where objects have been made since it was last emptied.
    collections: BTreeSet<String>,
    namespaces: BTreeSet<String>,
    /// Whose pods are waited for.
    workloads: Vec<Value>,
    _components: [Server; 2],
    pub plane: ControlPlane,
}

fn collection(version: &str, kind: &str, namespace: &str) -> String {
    let root = if version == "v1" { "api" } else { "apis" };
    let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
    match CLUSTER_KINDS.contains(&kind) {
        true => format!("/{root}/{version}/{plural}"),
        false => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
    }
}

impl Judge {
    pub async fn start() -> Result<Self> {
        let plane = ControlPlane::start([]).await?;
        Ok(Self {
            client: plane.admin_client()?,
            collections: BTreeSet::new(),
            namespaces: BTreeSet::new(),
            workloads: Vec::new(),
            _components: [plane.start_controllers()?, plane.start_scheduler()?],
            plane,
        })
    }

    async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(items(&send(&self.client, Method::GET, path, None).await?["items"]).cloned().collect())
    }

    /// The path of the claim that `object` is to change, once that has the volume that it names.
    async fn existing_claim(&self, collection: &str, object: &Value) -> Result<Option<String>> {
        if object["kind"] != "PersistentVolumeClaim" {
            return Ok(None);
        }
        let name = text(&object["metadata"]["name"]);
        eventually(async || {
            let claims = self.list(collection).await?;
            let claim = claims.iter().find(|it| it["metadata"]["name"] == name);
            let is_binding = |it: &Value| {
                it["spec"]["volumeName"].is_string() && it["status"]["phase"] != "Bound"
            };
            ensure!(!claim.is_some_and(is_binding), "the claim {name} is not bound");
            Ok(claim.map(|_| format!("{collection}/{name}")))
        })
        .await
    }

    /// Once the controller has seen the volumes, claims bind them in the order of their creation.
    async fn wait_for_volumes(&self, collection: &str) -> Result<()> {
        eventually(async || {
            let volumes = self.list(collection).await?;
            ensure!(volumes.iter().all(|it| it["status"]["phase"] != "Pending"), "{volumes:?}");
            Ok(())
        })
        .await
    }

    /// Once it has acted, its target is to have as many pods as it has set.
    async fn follow_autoscaler(&mut self, collection: &str, autoscaler: &Value) -> Result<()> {
        let path = format!("{collection}/{}", text(&autoscaler["metadata"]["name"]));
        let wanted = eventually(async || {
            let status = &send(&self.client, Method::GET, &path, None).await?["status"];
            ensure!(status["conditions"].is_array(), "the autoscaler has not acted yet");
            Ok(status["desiredReplicas"].as_u64().max(status["currentReplicas"].as_u64()))
        })
        .await?;
        let target = &autoscaler["spec"]["scaleTargetRef"];
        let is_target = |it: &&mut Value| {
            (&it["kind"], &it["metadata"]["name"]) == (&target["kind"], &target["name"])
        };
        self.workloads
            .iter_mut()
            .filter(is_target)
            .for_each(|it| it["spec"]["replicas"] = wanted.into());
        Ok(())
    }

    /// Creates an object or changes a claim, in `namespace` unless it names one, and waits for the
    /// scheduler's verdict on its pods. The inner error is the API server's refusal. Admission
    /// remembers a namespace's policies for a while, so a name must not be used again after
    /// [`Self::empty`].
    pub async fn apply(&mut self, object: &Value, namespace: &str) -> Result<Result<(), String>> {
        let (mut object, kind) = (object.clone(), text(&object["kind"]));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace).to_owned();
        let path = collection(text(&object["apiVersion"]), kind, &namespace);
        if kind == "Namespace" {
            self.namespaces.insert(text(&object["metadata"]["name"]).into());
        } else if !CLUSTER_KINDS.contains(&kind) {
            object["metadata"]["namespace"] = namespace.into();
        }
        let (method, target) = match self.existing_claim(&path, &object).await? {
            Some(claim) => (Method::PATCH, claim),
            None => (Method::POST, path.clone()),
        };
        for attempt in 1.. {
            match send(&self.client, method.clone(), &target, Some(object.clone())).await {
                Ok(_) => break,
                Err(refusal) if attempt == ATTEMPTS.0 => return Ok(Err(refusal.to_string())),
                Err(_) => tokio::time::sleep(ATTEMPTS.1).await,
            }
        }
        if kind == "PersistentVolume" {
            self.wait_for_volumes(&path).await?;
        }
        if kind == "HorizontalPodAutoscaler" {
            self.follow_autoscaler(&path, &object).await?;
        }
        // A custom kind's objects go with its definition.
        let version = text(&object["apiVersion"]);
        if kind != "Namespace" && (!version.contains('.') || version.contains(".k8s.io/")) {
            self.collections.insert(path);
        }
        if verdict::makes_pods(kind) || kind == "ResourceQuota" {
            self.workloads.push(object);
            self.wait_for_verdicts().await?;
        }
        Ok(Ok(()))
    }

    /// Removes everything but the namespaces.
    pub async fn empty(&mut self) -> Result<()> {
        let mut collections = Vec::from_iter(std::mem::take(&mut self.collections));
        // Controllers go before what they make, and that before the nodes.
        collections
            .sort_by_key(|path| (!path.contains("/namespaces/"), !path.starts_with("/apis/")));
        let place = collections
            .partition_point(|it| it.contains("/namespaces/") && it.starts_with("/apis/"));
        let made = self.namespaces.iter().flat_map(|namespace| {
            [
                ("apps/v1", "ReplicaSet"),
                ("v1", "Pod"),
                ("v1", "PersistentVolumeClaim"),
                ("resource.k8s.io/v1", "ResourceClaim"),
            ]
            .map(|(version, kind)| collection(version, kind, namespace))
        });
        collections.splice(place..place, made.chain(["/api/v1/persistentvolumes".into()]));
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        eventually(async || {
            let mut left = Vec::new();
            for path in &collections {
                for object in self.list(path).await? {
                    let name = text(&object["metadata"]["name"]);
                    if !name.starts_with("system-") {
                        let path = format!("{path}/{name}");
                        if object["metadata"]["finalizers"].is_array()
                            && !path.contains("definitions")
                        {
                            let patch = json!({"metadata": {"finalizers": null}});
                            send(&self.client, Method::PATCH, &path, Some(patch)).await.ok();
                        }
                        send(&self.client, Method::DELETE, &path, Some(options.clone())).await.ok();
                        left.push(path);
                    }
                }
            }
            ensure!(left.is_empty(), "still there: {left:?}");
            Ok(())
        })
        .await?;
        self.namespaces.clear();
        self.workloads.clear();
        Ok(())
    }
}
