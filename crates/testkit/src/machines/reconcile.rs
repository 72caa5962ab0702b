//! One pass of the stand-in machine controller over all that there is.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use super::{Fate, MachineApi, Shared, items, lock, text};
use crate::NodeSpec;
use crate::kubelet::send;

const POLL: Duration = Duration::from_millis(100);

pub(super) struct Reconciler {
    pub(super) api: MachineApi,
    pub(super) host: kube::Client,
    pub(super) workload: kube::Client,
    pub(super) shared: Arc<Mutex<Shared>>,
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn owns(owner: &Value, object: &Value) -> bool {
    object["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
}

fn has_joined(machine: &Value) -> bool {
    machine["status"]["nodeRef"].is_object()
}

impl Reconciler {
    /// Each pass starts from fresh lists, so whatever fails in one is tried again in the next.
    pub(super) async fn run(self) {
        loop {
            if let Err(error) = self.pass().await {
                lock(&self.shared).last_error = format!("{error:#}");
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn pass(&self) -> Result<()> {
        let list = async |plural: &str| -> Result<Vec<Value>> {
            let path = format!("/apis/{}/{plural}", self.api.api_version());
            Ok(items(&send(&self.host, Method::GET, &path, None).await?["items"])
                .cloned()
                .collect())
        };
        let groups = list("machinedeployments").await?;
        let (sets, machines) = (list("machinesets").await?, list("machines").await?);
        for group in &groups {
            let sets: Vec<_> = sets.iter().filter(|set| owns(group, set)).collect();
            let is_its = |machine: &&Value| sets.iter().any(|set| owns(set, machine));
            let machines: Vec<_> = machines.iter().filter(is_its).collect();
            self.tend(group, &sets, &machines).await?;
        }
        // As the garbage collector would.
        for set in sets.iter().filter(|set| !groups.iter().any(|group| owns(group, set))) {
            for machine in machines.iter().filter(|machine| owns(set, machine)) {
                self.remove(machine).await?;
            }
            send(&self.host, Method::DELETE, &self.path(set), None).await?;
        }
        Ok(())
    }

    async fn tend(&self, group: &Value, sets: &[&Value], machines: &[&Value]) -> Result<()> {
        let (spec, mut hasher) = (&group["spec"], DefaultHasher::new());
        spec["template"]["spec"].to_string().hash(&mut hasher);
        let latest = format!("{}-{:05x}", name(group), hasher.finish() >> 44);
        // A paused group is scaled, but keeps the template that it had.
        let in_use = || sets.iter().find(|set| machines.iter().any(|machine| owns(set, machine)));
        let kept = in_use().or(sets.first()).filter(|_| spec["paused"] == true);
        let Some(set) = kept.or(sets.iter().find(|set| name(set) == latest)) else {
            let mut set = json!({"selector": spec["selector"], "template": spec["template"]});
            if let Some(cluster) = spec.get("clusterName") {
                set["clusterName"] = cluster.clone();
            }
            return self.make("MachineSet", &latest, group, set).await;
        };

        let (new, old): (Vec<&Value>, Vec<&Value>) = machines.iter().partition(|it| owns(set, it));
        self.report(group, machines, if name(set) == latest { new.len() } else { 0 }).await?;
        let wanted = usize::try_from(spec["replicas"].as_u64().unwrap_or(1))?;
        let is_steady = new.iter().all(|machine| has_joined(machine));
        if let Some(spare) =
            new.get(wanted).or(old.first().filter(|_| is_steady && machines.len() > wanted))
        {
            return self.remove(spare).await;
        }
        if new.len() < wanted && machines.len() <= wanted {
            let name = format!("{latest}-{:05x}", getrandom::u32()? >> 12);
            let mut spec = set["spec"]["template"]["spec"].clone();
            spec["providerID"] = format!("stand-in:///{name}").into();
            self.make("Machine", &name, set, spec).await?;
        }
        let fate = lock(&self.shared).fates.get(name(group)).cloned().unwrap_or(Fate::Join);
        for machine in new.iter().filter(|machine| !has_joined(machine)) {
            match &fate {
                Fate::Join => self.join(machine).await?,
                Fate::Hang => {}
                Fate::Fail(message) => {
                    self.set_status(machine, self.failure(Some(message))).await?
                }
            }
        }
        Ok(())
    }

    /// A count of zero is left out, as the real controllers do.
    async fn report(&self, group: &Value, machines: &[&Value], updated: usize) -> Result<()> {
        let count = |count: usize| (count > 0).then_some(count);
        let ready = count(machines.iter().filter(|machine| has_joined(machine)).count());
        let updated_field = match self.api {
            MachineApi::ClusterApiV1beta2 => "upToDateReplicas",
            _ => "updatedReplicas",
        };
        let status = json!({
            "observedGeneration": group["metadata"]["generation"],
            "replicas": count(machines.len()),
            updated_field: count(updated),
            "readyReplicas": ready,
            "availableReplicas": ready,
        });
        self.set_status(group, status).await
    }

    /// With no message, the patch that takes a failure back.
    fn failure(&self, message: Option<&str>) -> Value {
        let reason = message.map(|_| "CreateError");
        let of_cluster_api = json!({"failureReason": reason, "failureMessage": message});
        match self.api {
            MachineApi::MachineController => {
                json!({"errorReason": reason, "errorMessage": message})
            }
            MachineApi::ClusterApiV1beta1 => of_cluster_api,
            MachineApi::ClusterApiV1beta2 => {
                json!({"deprecated": message.map(|_| json!({"v1beta1": of_cluster_api}))})
            }
        }
    }

    /// The node is not named as its machine is, so only a true join finds it. Its address is a name
    /// that cannot resolve.
    async fn join(&self, machine: &Value) -> Result<()> {
        let (spec, node_name) = (&machine["spec"], format!("node-{}", name(machine)));
        let version = spec.get("version").unwrap_or(&spec["versions"]["kubelet"]);
        let mut node = NodeSpec::new(&node_name, "4", "16Gi");
        for (key, value) in spec["metadata"]["labels"].as_object().into_iter().flatten() {
            node = node.label(key, text(value));
        }
        let taint =
            |it: &Value| json!({"key": it["key"], "value": it["value"], "effect": it["effect"]});
        let taints: Vec<_> = items(&spec["taints"]).map(taint).collect();
        node.0["spec"] = json!({"providerID": spec["providerID"], "taints": taints});
        node.0["status"]["addresses"] =
            json!([{"type": "Hostname", "address": format!("{node_name}.invalid")}]);
        node.0["status"]["nodeInfo"] = json!({
            "kubeletVersion": format!("v{}", text(version).trim_start_matches('v')),
            "architecture": "amd64",
        });
        // An earlier pass may have made it.
        send(&self.workload, Method::POST, "/api/v1/nodes", Some(node.0)).await.ok();
        let node =
            send(&self.workload, Method::GET, &format!("/api/v1/nodes/{node_name}"), None).await?;
        let mut status = self.failure(None);
        status["nodeRef"] = match self.api {
            MachineApi::ClusterApiV1beta2 => json!({"name": node_name}),
            _ => json!({"kind": "Node", "name": node_name, "uid": node["metadata"]["uid"]}),
        };
        self.set_status(machine, status).await
    }

    async fn remove(&self, machine: &Value) -> Result<()> {
        let node = format!("/api/v1/nodes/node-{}", name(machine));
        // It may never have had one.
        send(&self.workload, Method::DELETE, &node, None).await.ok();
        send(&self.host, Method::DELETE, &self.path(machine), None).await.map(drop)
    }

    async fn make(&self, kind: &str, name: &str, owner: &Value, spec: Value) -> Result<()> {
        let (api_version, of_owner) = (self.api.api_version(), &owner["metadata"]);
        let object = json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {
                "name": name,
                "namespace": of_owner["namespace"],
                "labels": owner["spec"]["template"]["metadata"]["labels"],
                "ownerReferences": [{
                    "apiVersion": api_version, "kind": owner["kind"], "controller": true,
                    "name": of_owner["name"], "uid": of_owner["uid"],
                }],
            },
            "spec": spec,
        });
        send(&self.host, Method::POST, &self.collection(&object), Some(object)).await.map(drop)
    }

    /// machine-controller's own CRD gives a Machine's status no path of its own.
    async fn set_status(&self, object: &Value, status: Value) -> Result<()> {
        let mut fields = status.as_object().into_iter().flatten();
        if fields.all(|(field, value)| object["status"][field] == *value) {
            return Ok(());
        }
        let (path, patch) = (self.path(object), json!({"status": status}));
        match send(&self.host, Method::PATCH, &format!("{path}/status"), Some(patch.clone())).await
        {
            Err(_) if self.api == MachineApi::MachineController => {
                send(&self.host, Method::PATCH, &path, Some(patch)).await.map(drop)
            }
            patched => patched.map(drop),
        }
    }

    fn collection(&self, object: &Value) -> String {
        let (namespace, kind) = (text(&object["metadata"]["namespace"]), text(&object["kind"]));
        format!("/apis/{}/namespaces/{namespace}/{}s", self.api.api_version(), kind.to_lowercase())
    }

    fn path(&self, object: &Value) -> String {
        format!("{}/{}", self.collection(object), name(object))
    }
}
