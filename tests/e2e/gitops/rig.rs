//! A hub with the chart's CRD and roles, operators that have only those rights, and clusters to deploy to.

use std::fs;

use anyhow::{Result, ensure};
use berth_testkit::argo::ApplicationSet;
use berth_testkit::kubelet::Kubelet;
use berth_testkit::relay::Relay;
use berth_testkit::{ControlPlane, NodeSpec, Server, User, eventually};
use http::Method;
use serde_json::{Value, json};

use crate::calls::cluster;
use crate::deployment::Berth;
use crate::faults::rig::Program;
use crate::manual::chart::render;
use crate::manual::root;

/// The object of `examples/gitops`.
pub const WEB: &str = "argocd/web";

pub fn example(file: &str) -> Result<String> {
    Ok(fs::read_to_string(root().join("examples/gitops").join(file))?)
}

/// `object` is written as `argocd/web`.
fn path_of(object: &str) -> String {
    format!("/apis/berth.dev/v1alpha1/namespaces/{}", object.replace('/', "/placements/"))
}

/// As `a:2 b:2`.
pub fn shares(object: &Value) -> String {
    let entries = object["status"]["clusters"].as_array().into_iter().flatten();
    let mut all = Vec::from_iter(
        entries.map(|it| format!("{}:{}", it["name"], it["replicas"]).replace('"', "")),
    );
    all.sort();
    all.join(" ")
}

/// As `False InvalidField: spec...`, if it is about the present generation.
pub fn condition(object: &Value, kind: &str) -> String {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    let found = all.find(|it| {
        it["type"] == kind && it["observedGeneration"] == object["metadata"]["generation"]
    });
    let words = |it: &Value| {
        ["status", "reason", "message"].map(|key| it[key].as_str().unwrap().to_owned())
    };
    found
        .map(words)
        .map(|[status, reason, message]| format!("{status} {reason}: {message}"))
        .unwrap_or_default()
}

pub struct Hub {
    pub plane: ControlPlane,
}

impl Hub {
    pub async fn start() -> Result<Self> {
        let plane = ControlPlane::start([]).await?;
        let chart = render("operator.enabled=true")?;
        plane.kubectl("apply -n default -f -", &chart)?;
        plane.kubectl("wait --for=condition=Established crd/placements.berth.dev", "")?;
        plane.kubectl("create namespace argocd", "")?;
        Ok(Self { plane })
    }

    /// Has the operators that are started from now on work here, as the chart's ServiceAccount.
    pub fn serve(&self, berth: &mut Berth) -> Result<()> {
        let mut kubeconfig = self.plane.kubeconfig(User::Guest)?;
        kubeconfig["users"][0]["user"]["token"] =
            self.plane.kubectl("create token berth-operator", "")?.into();
        let file = berth.folder.path().join("hub.kubeconfig");
        fs::write(&file, kubeconfig.to_string())?;
        berth.settings.extend([
            ("KUBECONFIG", file.display().to_string()),
            ("BERTH_TRUSTED_NAMESPACES", "argocd".into()),
        ]);
        Ok(())
    }

    pub async fn create(&self, object: &str, spec: Value) -> Result<()> {
        let (namespace, name) = object.split_once('/').unwrap();
        let object = json!({"apiVersion": "berth.dev/v1alpha1", "kind": "Placement", "metadata": {"name": name}, "spec": spec});
        let path = path_of(&format!("{namespace}/"));
        self.plane.request(Method::POST, path.trim_end_matches('/'), object).await.map(drop)
    }

    pub async fn get(&self, object: &str) -> Result<Value> {
        self.plane.request(Method::GET, &path_of(object), Value::Null).await
    }

    pub async fn change(&self, object: &str, spec: Value) -> Result<()> {
        self.plane.patch(&path_of(object), json!({"spec": spec})).await
    }

    pub async fn scale(&self, object: &str, replicas: i32) -> Result<()> {
        let mut components = self.get(object).await?["spec"]["components"].take();
        components[0]["replicas"] = replicas.into();
        self.change(object, json!({"components": components})).await
    }

    /// It does not wait for the finalizer.
    pub async fn delete(&self, object: &str) -> Result<()> {
        self.plane.request(Method::DELETE, &path_of(object), Value::Null).await.map(drop)
    }

    pub async fn is_gone(&self, object: &str) -> Result<()> {
        eventually(async || {
            let found = self.get(object).await;
            ensure!(
                found.as_ref().is_err_and(|it| it.to_string().contains("not found")),
                "{found:?}"
            );
            Ok(())
        })
        .await
    }

    /// Waits for its shares, and for its condition Ready to start with `ready`.
    pub async fn shows(&self, object: &str, expected: &str, ready: &str) -> Result<Value> {
        self.comes_to(object, |it| {
            shares(it) == expected && condition(it, "Ready").starts_with(ready)
        })
        .await
    }

    pub async fn comes_to(&self, object: &str, is_so: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(async || {
            let found = self.get(object).await?;
            ensure!(is_so(&found), "{found:#}");
            Ok(found)
        })
        .await
    }

    /// Every version of an object after `since`, none of which a deploy tool may be harmed by.
    pub fn versions_after(&self, since: &Value) -> Result<Vec<Value>> {
        let [namespace, name, version] = ["namespace", "name", "resourceVersion"]
            .map(|it| since["metadata"][it].as_str().unwrap());
        let list = path_of(&format!("{namespace}/"));
        let watch = format!(
            "{}?watch=1&timeoutSeconds=1&resourceVersion={version}&fieldSelector=metadata.name%3D{name}",
            list.trim_end_matches('/')
        );
        let lines = self.plane.kubectl(&format!("get --raw {watch}"), "")?;
        lines
            .lines()
            .map(|line| Ok(serde_json::from_str::<Value>(line)?["object"].take()))
            .collect()
    }

    /// Waits for an event of the object, given as `Reason: part of its note`.
    pub async fn tells(&self, object: &str, event: &str) -> Result<()> {
        let ((namespace, name), (reason, words)) =
            (object.split_once('/').unwrap(), event.split_once(": ").unwrap());
        let path = format!(
            "/api/v1/namespaces/{namespace}/events?fieldSelector=involvedObject.name%3D{name},reason%3D{reason}"
        );
        eventually(async || {
            let events = self.plane.request(Method::GET, &path, Value::Null).await?;
            ensure!(
                events["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|it| it["message"].as_str().unwrap().contains(words)),
                "{events}"
            );
            Ok(())
        })
        .await
    }
}

pub async fn start_operator(berth: &Berth) -> Result<Program> {
    Program::start(berth, "berth-operator").await
}

/// A cluster of four cores, on which a Deployment comes to have Ready pods.
pub struct Member {
    pub name: &'static str,
    pub relay: Relay,
    _kubelet: Kubelet,
    _servers: [Server; 2],
    pub plane: ControlPlane,
    kubeconfig: Value,
}

impl Member {
    pub async fn start(name: &'static str) -> Result<Self> {
        let plane = ControlPlane::start(NodeSpec::several(2, "2", "16Gi")).await?;
        let (relay, kubeconfig) = plane.behind_relay(User::Berth).await?;
        let (_kubelet, _servers) =
            (plane.start_kubelet()?, [plane.start_scheduler()?, plane.start_controllers()?]);
        Ok(Self { name, relay, _kubelet, _servers, plane, kubeconfig })
    }

    pub async fn join(&self, berth: &Berth, region: &str) -> Result<()> {
        let cluster = berth_proto::v1::Cluster { region: region.into(), ..cluster(self.name) };
        berth.register_with(cluster, self.kubeconfig.to_string()).await?;
        eventually(async || berth.resources(self.name).await).await.map(drop)
    }

    /// The uids of the example's pods that are bound to a node.
    pub async fn pods(&self) -> Result<Vec<Value>> {
        let path = "/api/v1/namespaces/web/pods?fieldSelector=spec.nodeName!%3D";
        let pods = self.plane.request(Method::GET, path, Value::Null).await?;
        Ok(pods["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["metadata"]["uid"].clone())
            .collect())
    }

    /// Waits until it has so many of those, Berth counts them, and holds nothing more.
    pub async fn runs(&self, berth: &Berth, count: i64) -> Result<()> {
        eventually(async || {
            let pods = self.pods().await?;
            ensure!(pods.len() as i64 == count, "{} has {pods:?}", self.name);
            Ok(())
        })
        .await?;
        berth.millicores_become(self.name, [500 * count, 0, 4000 - 500 * count]).await
    }
}

pub fn planes<'a>(members: &[&'a Member]) -> Vec<(&'static str, &'a ControlPlane)> {
    members.iter().map(|it| (it.name, &it.plane)).collect()
}

pub fn application_set() -> Result<ApplicationSet> {
    ApplicationSet::read(&example("argocd.yaml")?, &root())
}
