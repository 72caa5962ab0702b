//! A cluster in which workloads run, and short forms for asking Berth about them.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::kubelet::Kubelet;
use berth_testkit::{ControlPlane, NodeSpec, Server, eventually};
use http::Method;
use serde_json::{Value, json};

use crate::deployment::Berth;

/// So that only the nodes limit what fits.
pub const NO_THRESHOLD: (&str, &str) = ("BERTH_CPU_THRESHOLD", "1");

pub struct Site {
    pub kubelet: Kubelet,
    /// Nothing replaces a pod while they are stopped.
    pub controllers: Server,
    _scheduler: Server,
    pub plane: ControlPlane,
}

impl Site {
    pub async fn start(nodes: Vec<NodeSpec>) -> Result<Self> {
        let plane = ControlPlane::start(nodes).await?;
        let (controllers, _scheduler) = (plane.start_controllers()?, plane.start_scheduler()?);
        Ok(Self { kubelet: plane.start_kubelet()?, controllers, _scheduler, plane })
    }

    /// Makes its namespace too.
    pub async fn create(&self, namespace: &str, object: &Value) -> Result<()> {
        let made = json!({"metadata": {"name": namespace}});
        self.plane.request(Method::POST, "/api/v1/namespaces", made).await.ok();
        let (version, kind) =
            (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
        let root = if version == "v1" { "api" } else { "apis" };
        let path = format!("/{root}/{version}/namespaces/{namespace}/{}s", kind.to_lowercase());
        self.plane.request(Method::POST, &path, object.clone()).await.map(drop)
    }

    pub async fn scale(&self, namespace: &str, replicas: u32) -> Result<()> {
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/web/scale");
        self.plane.patch(&path, json!({"spec": {"replicas": replicas}})).await
    }

    /// The path of a running pod, once there is one.
    pub async fn running_pod(&self, namespace: &str) -> Result<String> {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        eventually(async || {
            let running = format!("{pods}?fieldSelector=status.phase%3DRunning");
            let list = self.plane.request(Method::GET, &running, Value::Null).await?;
            let name = list["items"][0]["metadata"]["name"].as_str();
            Ok(format!(
                "{pods}/{}",
                name.ok_or_else(|| anyhow::anyhow!("no pod runs in {namespace}"))?
            ))
        })
        .await
    }
}

/// For the tenant `acme`, in a namespace that has the application's name.
pub fn application(name: &str, workload: &Value) -> AllocateRequest {
    AllocateRequest {
        tenant: "acme".into(),
        application: name.into(),
        namespace: name.into(),
        manifests: workload.to_string(),
        ..Default::default()
    }
}

impl Berth {
    /// The words of standard output and then standard error, of a command that must succeed.
    pub async fn output(&self, line: &str) -> Result<String> {
        let mut command = self.command("berth")?;
        command.args(line.split(' ')).env("COLUMNS", "200");
        let output = tokio::task::spawn_blocking(move || command.output()).await??;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        let said = Vec::from_iter(said.split_whitespace()).join(" ");
        ensure!(output.status.success(), "berth {line}: {said}");
        Ok(said)
    }

    pub async fn comes_to_say(&self, line: &str, words: &str) -> Result<()> {
        eventually(async || {
            let said = self.output(line).await?;
            ensure!(said.contains(words), "berth {line} does not say {words:?}:\n{said}");
            Ok(())
        })
        .await
    }

    pub async fn comes_to(
        &self,
        id: &str,
        is_so: impl Fn(&Allocation, &Observed) -> bool,
    ) -> Result<Allocation> {
        eventually(async || {
            let allocation = self.allocation(id).await?;
            ensure!(is_so(&allocation, allocation.observed.as_ref().unwrap()), "{allocation:?}");
            Ok(allocation)
        })
        .await
    }

    /// What the tenant `acme` is charged.
    pub async fn charged(&self, resource: &str) -> Result<String> {
        let request = GetTenantRequest { name: "acme".into() };
        let mut tenant =
            self.client.tenants().get_tenant(request).await?.into_inner().tenant.unwrap();
        Ok(tenant.used.remove(resource).unwrap_or("0".into()))
    }
}
