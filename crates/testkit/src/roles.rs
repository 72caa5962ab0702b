//! The roles in deploy/rbac, which are all that Berth's user is given.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use http::Method;
use serde_json::{Value, json};

use crate::{ControlPlane, eventually};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/rbac")
}

fn objects(file: &Path) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(file).with_context(|| file.display().to_string())?;
    Ok(serde_saphyr::from_multiple(&text)?)
}

/// The rules that are shipped for these features, for a test that grants no others.
pub fn shipped_rules(features: &[&str]) -> Result<Vec<Value>> {
    let mut rules = Vec::new();
    for feature in features {
        for role in objects(&folder().join(format!("{feature}.yaml")))? {
            rules.extend(role["rules"].as_array().into_iter().flatten().cloned());
        }
    }
    Ok(rules)
}

impl ControlPlane {
    /// Binds every shipped role to [`crate::User::Berth`], under names that the CLI does not use.
    pub(crate) async fn grant_shipped_roles(&self) -> Result<()> {
        let mut last = Value::Null;
        for entry in std::fs::read_dir(folder())? {
            for mut object in objects(&entry?.path())? {
                let name =
                    format!("test-{}", object["metadata"]["name"].as_str().unwrap_or_default());
                object["metadata"]["name"] = json!(name);
                if object.get("roleRef").is_some() {
                    object["roleRef"]["name"] = json!(name);
                    object["subjects"] = json!([{"kind": "User", "name": "berth"}]);
                } else {
                    last = object["rules"][0].clone();
                }
                let place = object["metadata"]["namespace"]
                    .as_str()
                    .map(|name| format!("namespaces/{name}/"));
                let plural =
                    format!("{}s", object["kind"].as_str().unwrap_or_default().to_lowercase());
                let path = format!(
                    "/apis/rbac.authorization.k8s.io/v1/{}{plural}",
                    place.unwrap_or_default()
                );
                self.request(Method::POST, &path, object).await?;
            }
        }
        // The authorizer learns of roles a moment later, and in order.
        let attributes = json!({
            "verb": last["verbs"][0], "group": last["apiGroups"][0], "resource": last["resources"][0],
            "name": last["resourceNames"][0], "namespace": "kube-system",
        });
        let review = json!({"spec": {"user": "berth", "resourceAttributes": attributes}});
        eventually(async || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let verdict = self.request(Method::POST, path, review.clone()).await?;
            (verdict["status"]["allowed"] == true)
                .then_some(())
                .context("the roles do not count yet")
        })
        .await
    }
}
