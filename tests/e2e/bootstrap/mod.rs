//! Bootstraps, and the operations that they run as.

mod crashes;
mod lanes;
mod story;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use berth_proto::v1::*;
use berth_testkit::kubelet::Kubelet;
use berth_testkit::{ControlPlane, NodeSpec, Server, User, eventually};
use http::Method;
use serde_json::Value;
use tonic::Status;

use crate::calls::cluster;
use crate::deployment::Berth;

const NAMESPACE: &str = "namespaces/berth-build";

/// A cluster in which workloads become ready.
struct Live {
    kubelet: Kubelet,
    _components: [Server; 2],
    plane: ControlPlane,
}

impl Live {
    async fn start() -> Result<Self> {
        let plane = ControlPlane::start(NodeSpec::several(1, "4", "8Gi")).await?;
        let _components = [plane.start_scheduler()?, plane.start_controllers()?];
        Ok(Self { kubelet: plane.start_kubelet()?, _components, plane })
    }

    /// The resourceVersion of each object that has Berth's label.
    async fn versions(&self) -> Result<BTreeMap<String, String>> {
        let core =
            ["namespaces", "serviceaccounts", "secrets", "services", "persistentvolumeclaims"];
        let mut versions = BTreeMap::new();
        for (api, kind) in
            core.map(|kind| ("api/v1", kind)).into_iter().chain([("apis/apps/v1", "deployments")])
        {
            let path = format!("/{api}/{kind}?labelSelector=berth.dev/bootstrap");
            let list = self.plane.request(Method::GET, &path, Value::Null).await?;
            for item in list["items"].as_array().context("no list")? {
                let [name, version] = ["name", "resourceVersion"]
                    .map(|field| item["metadata"][field].as_str().unwrap());
                versions.insert(format!("{kind}/{name}"), version.into());
            }
        }
        Ok(versions)
    }
}

fn registration(name: &str, plane: &ControlPlane, user: User) -> Result<RegisterClusterRequest> {
    let kubeconfig = plane.kubeconfig(user)?.to_string();
    Ok(RegisterClusterRequest { cluster: Some(cluster(name)), kubeconfig, ..Default::default() })
}

fn order(name: &str) -> BootstrapClusterRequest {
    BootstrapClusterRequest { name: name.into(), ..Default::default() }
}

async fn begin(berth: &Berth, name: &str) -> Result<String, Status> {
    Ok(berth
        .client
        .clusters()
        .bootstrap_cluster(order(name))
        .await?
        .into_inner()
        .operation
        .unwrap()
        .id)
}

/// Waits for the operation's end, which must be `state`.
async fn ends(berth: &Berth, id: &str, state: OperationState) -> Result<Operation> {
    let operation = berth.operation_ended(id).await?;
    ensure!(operation.state() == state, "{operation:#?}");
    Ok(operation)
}

/// Waits until a step says something that starts with `words`.
async fn says(berth: &Berth, id: &str, words: &str) -> Result<Operation> {
    berth
        .operation_when(id, |now| now.steps.iter().any(|step| step.message.starts_with(words)))
        .await
}
