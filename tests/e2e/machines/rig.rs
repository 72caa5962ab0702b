//! A Berth with the cluster `eu`, its machine API, and the stand-in controller.

use anyhow::Result;
use berth_testkit::machines::{MachineApi, MachineController};
use berth_testkit::members::Front;
use berth_testkit::{Borrowed, ControlPlane, User, eventually};
use http::Method;
use serde_json::{Value, json};

use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

/// What the control plane says that it runs, whichever release the tests have.
pub const VERSION: &str = "1.33.5";
pub const SSH_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ops@home";

pub struct Rig {
    pub controller: Option<MachineController>,
    pub berth: Berth,
    /// Before `eu`'s API server.
    pub front: Front,
    /// Has the MachineDeployments. Berth has only the shipped roles there.
    pub host: ControlPlane,
    /// Has the nodes, unless the host does.
    workload: Option<Borrowed>,
    pub api: MachineApi,
}

async fn grant(plane: &ControlPlane, is_workload: bool) -> Result<()> {
    let features = ["placement", "node-groups", "health", "tear-down"];
    let rules = berth_testkit::shipped_rules(&features[..if is_workload { 4 } else { 2 }])?;
    let (root, metadata) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": "berth"}));
    let role = json!({"metadata": metadata, "rules": rules});
    plane.request(Method::POST, &format!("{root}/clusterroles"), role).await?;
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": "berth"},
        "subjects": [{"kind": "User", "name": "guest"}],
    });
    plane.request(Method::POST, &format!("{root}/clusterrolebindings"), binding).await.map(drop)
}

impl Rig {
    /// With `eu` on one control plane that has no machine API yet.
    pub async fn bare(api: MachineApi) -> Result<Self> {
        Self::registered(api, Mode::Embedded, false).await
    }

    async fn registered(api: MachineApi, mode: Mode, has_hub: bool) -> Result<Self> {
        let workload =
            async { Ok(if has_hub { Some(ControlPlane::borrow([]).await?) } else { None }) };
        let (berth, host, workload) =
            tokio::try_join!(Berth::start(mode), ControlPlane::start([]), workload)?;
        grant(&host, !has_hub).await?;
        let front = match &workload {
            Some(workload) => Front::start(workload, User::Berth).await?,
            None => Front::start(&host, User::Guest).await?,
        };
        let rig = Self { controller: None, berth, front, host, workload, api };
        rig.run_version(VERSION);
        let hub = has_hub.then_some(("hub", rig.host.kubeconfig(User::Guest)?));
        for (name, kubeconfig) in [("eu", rig.front.kubeconfig())].into_iter().chain(hub) {
            // A new role takes a moment to count.
            eventually(async || {
                Ok(rig.berth.register_with(cluster(name), kubeconfig.to_string()).await?)
            })
            .await?;
        }
        Ok(rig)
    }

    /// Ready for a group to be made from the defaults. Cluster API is in the cluster `hub`.
    pub async fn start(api: MachineApi, mode: Mode) -> Result<Self> {
        let mut rig = Self::registered(api, mode, api != MachineApi::MachineController).await?;
        rig.host.install_machine_api(api).await?;
        rig.configure("hub").await?;
        Ok(rig)
    }

    pub async fn configure(&mut self, management_cluster: &str) -> Result<()> {
        self.controller = Some(self.host.start_machine_controller(self.api, self.nodes())?);
        if !self.is_cluster_api() {
            let cloud = json!({"provider": "aws", "instanceType": "t3.small", "settings": {"region": "eu-1", "diskSize": 25}});
            let defaults =
                json!({"cloud": cloud, "operatingSystem": "ubuntu", "sshPublicKeys": [SSH_KEY]});
            self.patch_settings(json!({"defaults": defaults})).await?;
            return Ok(());
        }
        let (group, kind) = ("controlplane.cluster.x-k8s.io", "KubeadmControlPlane");
        let api_version = format!("controlplane.{}", self.api.api_version());
        let reference = match self.api {
            MachineApi::ClusterApiV1beta2 => json!({"apiGroup": group, "kind": kind, "name": "eu"}),
            _ => json!({"apiVersion": api_version, "kind": kind, "name": "eu"}),
        };
        let plane = json!({
            "apiVersion": api_version, "kind": kind, "metadata": {"name": "eu"},
            "spec": {"version": format!("v{VERSION}")},
        });
        let planes = self.control_plane_path().replace("/eu", "");
        tokio::try_join!(
            self.host.request(Method::POST, &planes, plane),
            self.post(
                "Cluster",
                json!({"metadata": {"name": "eu"}, "spec": {"controlPlaneRef": reference}})
            ),
        )?;
        self.report_control_plane(VERSION).await?;
        let cloud = json!({
            "infrastructureTemplate": {"kind": "DockerMachineTemplate", "name": "small"},
            "bootstrapTemplate": {"kind": "KubeadmConfigTemplate", "name": "join"},
        });
        let source = json!({"management_cluster": management_cluster});
        self.patch_settings(json!({"cluster_api": source, "defaults": {"cloud": cloud}})).await?;
        Ok(())
    }

    pub fn is_cluster_api(&self) -> bool {
        self.api != MachineApi::MachineController
    }

    pub fn controller(&self) -> &MachineController {
        self.controller.as_ref().unwrap()
    }

    /// The control plane that has the nodes.
    pub fn nodes(&self) -> &ControlPlane {
        self.workload.as_deref().unwrap_or(&self.host)
    }

    pub fn run_version(&self, version: &str) {
        self.front.answer("/version", 200, json!({"gitVersion": format!("v{version}")}));
    }

    pub fn namespace(&self) -> &'static str {
        if self.is_cluster_api() { "default" } else { "kube-system" }
    }

    /// Of `plural` or `plural/name`, in the machine API.
    pub fn path(&self, rest: &str) -> String {
        format!("/apis/{}/namespaces/{}/{rest}", self.api.api_version(), self.namespace())
    }

    pub fn control_plane_path(&self) -> String {
        self.path("kubeadmcontrolplanes/eu").replace("/apis/", "/apis/controlplane.")
    }

    /// As Cluster API does once the last member runs `version`.
    pub async fn report_control_plane(&self, version: &str) -> Result<()> {
        let status = json!({"status": {"version": format!("v{version}")}});
        self.host.patch(&format!("{}/status", self.control_plane_path()), status).await
    }

    pub async fn read(&self, path: &str) -> Result<Value> {
        self.host.request(Method::GET, path, Value::Null).await
    }

    pub async fn post(&self, kind: &str, mut object: Value) -> Result<Value> {
        (object["apiVersion"], object["kind"]) = (self.api.api_version().into(), kind.into());
        self.host
            .request(Method::POST, &self.path(&format!("{}s", kind.to_lowercase())), object)
            .await
    }

    /// A group's MachineDeployment.
    pub async fn object(&self, name: &str) -> Result<Value> {
        self.read(&self.path(&format!("machinedeployments/{name}"))).await
    }

    /// Changes it behind Berth's back.
    pub async fn edit(&self, name: &str, patch: Value) -> Result<()> {
        self.host.patch(&self.path(&format!("machinedeployments/{name}")), patch).await
    }

    /// The kubelet version of each of `eu`'s nodes.
    pub async fn kubelets(&self) -> Result<Vec<String>> {
        let nodes = self.nodes().request(Method::GET, "/api/v1/nodes", Value::Null).await?;
        let version =
            |node: &Value| node["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().into();
        Ok(nodes["items"].as_array().unwrap().iter().map(version).collect())
    }
}
