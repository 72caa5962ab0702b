//! A cluster in which pods run, and the objects that a tenant has there.

use anyhow::{Context, Result, ensure};
use berth_testkit::kubelet::Kubelet;
use berth_testkit::{ControlPlane, Minio, NodeSpec, Server, User, eventually};
use http::Method;
use serde_json::{Value, json};

use super::calls::said;
use crate::calls::cluster;
use crate::deployment::Berth;

/// In the environment of every pod.
pub const POD_SECRET: &str = "pod-password-77c1";

pub struct Rig {
    _kubelet: Kubelet,
    _components: [Server; 2],
    pub plane: ControlPlane,
    pub minio: Minio,
}

pub fn path(namespace: &str, plural: &str) -> String {
    let api = match plural.split('/').next().unwrap() {
        "deployments" | "statefulsets" | "replicasets" | "daemonsets" => "apis/apps/v1",
        "jobs" | "cronjobs" => "apis/batch/v1",
        _ => "api/v1",
    };
    format!("/{api}/namespaces/{namespace}/{plural}")
}

/// Labelled `app=<name>`, and with no name of its own.
pub fn template(name: &str) -> Value {
    let container = json!({
        "name": "main",
        "image": "pause",
        "env": [{"name": "PASSWORD", "value": POD_SECRET}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    });
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

/// The spec of a Deployment, or of a kind like it.
pub fn replicated(name: &str, replicas: u32) -> Value {
    json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template(name)})
}

impl Rig {
    /// Two nodes of two cores, and the storage user `acme`. The guest may do what a suspension
    /// says that it needs, and watch nodes and pods.
    pub async fn start() -> Result<Self> {
        let (plane, minio) = tokio::try_join!(
            ControlPlane::start(NodeSpec::several(2, "2", "8Gi")),
            Minio::start()
        )?;
        let _components = [plane.start_scheduler()?, plane.start_controllers()?];
        minio.add_user("acme")?;
        let rig = Self { _kubelet: plane.start_kubelet()?, _components, plane, minio };

        let mut rules = berth_testkit::shipped_rules(&["placement", "tenants"])?;
        rules.push(json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["minio"], "verbs": ["get"]}));
        let (rbac, metadata) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": "berth"}));
        rig.post(&format!("{rbac}/clusterroles"), json!({"metadata": metadata, "rules": rules}))
            .await?;
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"kind": "ClusterRole", "name": "berth"},
            "subjects": [{"kind": "User", "name": "guest"}],
        });
        rig.post(&format!("{rbac}/clusterrolebindings"), binding).await?;
        let keys = json!({"rootUser": Minio::ADMIN, "rootPassword": Minio::PASSWORD});
        let secret = json!({"metadata": {"name": "minio"}, "stringData": keys});
        rig.post(&path("default", "secrets"), secret).await?;
        Ok(rig)
    }

    pub async fn register(&self, berth: &Berth) -> Result<()> {
        self.register_through(berth, self.plane.kubeconfig(User::Guest)?).await
    }

    /// As `eu`, with its MinIO.
    pub async fn register_through(&self, berth: &Berth, kubeconfig: Value) -> Result<()> {
        eventually(async || Ok(berth.register_with(cluster("eu"), kubeconfig.to_string()).await?))
            .await?;
        let url = self.minio.url();
        said(
            berth,
            &format!(
                "cluster update eu --object-storage {url} --object-storage-secret default/minio"
            ),
        )
        .await?;
        eventually(async || berth.resources("eu").await).await.map(drop)
    }

    pub async fn post(&self, path: &str, object: Value) -> Result<Value> {
        self.plane.request(Method::POST, path, object).await
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.plane.request(Method::GET, path, Value::Null).await
    }

    pub async fn list(&self, namespace: &str, plural: &str) -> Result<Vec<Value>> {
        self.get(&path(namespace, plural)).await?["items"].as_array().cloned().context("no list")
    }

    pub async fn add_namespace(&self, name: &str, tenant: &str) -> Result<()> {
        let metadata = json!({"name": name, "labels": {"berth.dev/tenant": tenant}});
        self.post("/api/v1/namespaces", json!({"metadata": metadata})).await.map(drop)
    }

    pub async fn add(&self, namespace: &str, plural: &str, name: &str, spec: Value) -> Result<()> {
        let metadata =
            json!({"name": name, "labels": {"app": name}, "annotations": {"note": "mine"}});
        self.post(&path(namespace, plural), json!({"metadata": metadata, "spec": spec}))
            .await
            .map(drop)
    }

    pub async fn add_pod(&self, namespace: &str, name: &str) -> Result<()> {
        self.add(namespace, "pods", name, template(name)["spec"].take()).await
    }

    /// Acme's namespace, with the Deployment `web` of two replicas and the bare pod `tool`.
    pub async fn add_shop(&self, namespace: &str) -> Result<()> {
        self.add_namespace(namespace, "acme").await?;
        self.add(namespace, "deployments", "web", replicated("web", 2)).await?;
        self.add_pod(namespace, "tool").await?;
        self.comes_to_run(namespace, "tool web web").await
    }

    /// The `app` of each pod that has not finished, in order. One that is not Running has a `?`.
    pub async fn running(&self, namespace: &str) -> Result<String> {
        let mut apps = Vec::new();
        for pod in self.list(namespace, "pods").await? {
            let app = pod["metadata"]["labels"]["app"].as_str().unwrap_or_default();
            match pod["status"]["phase"].as_str() {
                Some("Succeeded" | "Failed") => {}
                Some("Running") => apps.push(app.to_owned()),
                _ => apps.push(format!("{app}?")),
            }
        }
        apps.sort();
        Ok(apps.join(" "))
    }

    pub async fn comes_to_run(&self, namespace: &str, apps: &str) -> Result<()> {
        eventually(async || {
            let running = self.running(namespace).await?;
            ensure!(running == apps, "{namespace} runs {running:?}, not {apps:?}");
            Ok(())
        })
        .await
    }
}
