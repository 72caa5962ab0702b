//! The machine APIs' CRDs: small ones, or the upstream ones from the folder `BERTH_TEST_CRDS`.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::{KINDS, MachineApi, items, text};
use crate::{ControlPlane, eventually};

const PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A kind that takes any fields, and has a status of its own.
pub fn crd(api_version: &str, kind: &str, is_namespaced: bool) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "metadata": {
            "name": format!("{plural}.{group}"),
            // The groups under k8s.io are refused without it.
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "scope": if is_namespaced { "Namespaced" } else { "Cluster" },
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": anything()},
            }],
        },
    })
}

fn anything() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Each serves only the API's version, since nothing here converts between two.
fn upstream(folder: &Path, api: MachineApi) -> Result<Vec<Value>> {
    let name =
        if api == MachineApi::MachineController { "machine-controller" } else { "cluster-api" };
    let (folder, mut all) = (folder.join(name), Vec::<Value>::new());
    for file in
        fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        all.extend(serde_saphyr::from_multiple::<Value>(&fs::read_to_string(file?.path())?)?);
    }
    ensure!(all.len() == KINDS.len(), "{} does not have the CRDs of {KINDS:?}", folder.display());
    for crd in &mut all {
        let is_meant = |version: &&Value| api.api_version().ends_with(text(&version["name"]));
        let mut version =
            items(&crd["spec"]["versions"]).find(is_meant).context("no version")?.clone();
        version["storage"] = true.into();
        crd["spec"]["versions"] = json!([version]);
    }
    Ok(all)
}

impl ControlPlane {
    /// Installs CRDs, and waits until their kinds are served. Not for a borrowed control plane.
    pub async fn install_crds(&self, crds: &[Value]) -> Result<()> {
        for crd in crds {
            self.request(Method::POST, PATH, crd.clone()).await?;
        }
        for spec in crds.iter().map(|crd| &crd["spec"]) {
            let version =
                format!("{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
            eventually(async || {
                let get = |path: String| async move {
                    self.request(Method::GET, &path, Value::Null).await
                };
                let served = get(format!("/apis/{version}")).await?;
                ensure!(
                    items(&served["resources"]).any(|it| it["name"] == spec["names"]["plural"])
                );
                ensure!(get("/apis".into()).await?.to_string().contains(&format!("\"{version}\"")));
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Installs a machine API's kinds. Cluster API's Cluster and KubeadmControlPlane are always small.
    pub async fn install_machine_api(&self, api: MachineApi) -> Result<()> {
        let mut crds = match env::var_os("BERTH_TEST_CRDS").filter(|folder| !folder.is_empty()) {
            Some(folder) => upstream(folder.as_ref(), api)?,
            None => KINDS.map(|kind| crd(api.api_version(), kind, true)).into(),
        };
        if api != MachineApi::MachineController {
            let control_planes = format!("controlplane.{}", api.api_version());
            crds.push(crd(api.api_version(), "Cluster", true));
            crds.push(crd(&control_planes, "KubeadmControlPlane", true));
        }
        self.install_crds(&crds).await
    }
}
