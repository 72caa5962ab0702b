//! Admission policies that refuse what Rancher, GKE Autopilot and OpenShift refuse, since none of
//! those can run here.

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use crate::control_plane::{client, send};
use crate::{ControlPlane, User, eventually};

const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";

impl ControlPlane {
    /// Only a user with `updatepsa` may give a namespace a Pod Security label.
    pub async fn imitate_rancher(&self) -> Result<()> {
        let rule = format!(
            "object.metadata.?labels[?'{POD_SECURITY}'] == \
             (oldObject == null ? optional.none() : oldObject.metadata.?labels[?'{POD_SECURITY}']) \
             || authorizer.group('management.cattle.io').resource('projects').check('updatepsa').allowed()"
        );
        self.enforce("rancher.cattle.io.namespaces", &["namespaces"], &rule, "Unauthorized")
            .await?;
        // An administrator has every right, so the policy is tried on a user who has only this one.
        let rbac = "/apis/rbac.authorization.k8s.io/v1";
        let rules = json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}]);
        let metadata = json!({"name": "rancher-trial"});
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"kind": "ClusterRole", "name": "rancher-trial"},
            "subjects": [{"kind": "User", "name": "rancher-trial"}],
        });
        let role = json!({"metadata": metadata, "rules": rules});
        self.request(Method::POST, &format!("{rbac}/clusterroles"), role).await?;
        self.request(Method::POST, &format!("{rbac}/clusterrolebindings"), binding).await?;
        let labelled = json!({"metadata": {"name": "trial", "labels": {POD_SECURITY: "baseline"}}});
        self.until_refused("rancher-trial", "/api/v1/namespaces", &labelled).await
    }

    /// Nobody may make a ServiceAccount or a Secret in `kube-system`.
    pub async fn imitate_autopilot(&self) -> Result<()> {
        let (rule, why) = ("request.namespace != 'kube-system'", "the namespace is managed");
        self.enforce("autopilot", &["serviceaccounts", "secrets"], rule, why).await?;
        let path = "/api/v1/namespaces/kube-system/serviceaccounts";
        self.until_refused("", path, &json!({"metadata": {"name": "trial"}})).await
    }

    /// A pod may ask only for ids in its namespace's range. Nothing gives it one that it lacks.
    pub async fn imitate_openshift(&self) -> Result<()> {
        let annotations = json!({"openshift.io/sa.scc.uid-range": "1000000000/10000"});
        let patch = json!({"metadata": {"annotations": annotations}});
        self.patch("/api/v1/namespaces/kube-system", patch).await?;
        let rule = "[object.spec.?securityContext.?runAsUser, object.spec.?securityContext.?fsGroup]\
                    .all(id, id.orValue(1000000000) >= 1000000000)";
        let why = "unable to validate against any security context constraint";
        self.enforce("openshift", &["pods"], rule, why).await?;
        let containers = json!([{"name": "a", "image": "a"}]);
        let spec = json!({"containers": containers, "securityContext": {"runAsUser": 1000}});
        let pod = json!({"metadata": {"name": "trial"}, "spec": spec});
        self.until_refused("", "/api/v1/namespaces/default/pods", &pod).await
    }

    async fn enforce(&self, name: &str, resources: &[&str], rule: &str, why: &str) -> Result<()> {
        let path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
        let matched = json!({
            "apiGroups": [""], "apiVersions": ["v1"], "resources": resources,
            "operations": ["CREATE", "UPDATE"],
        });
        let policy = json!({
            "matchConstraints": {"resourceRules": [matched]},
            "validations": [{"expression": rule, "message": why, "reason": "Forbidden"}],
        });
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        for (ending, spec) in [("ies", policy), ("ybindings", binding)] {
            let object = json!({"metadata": {"name": name}, "spec": spec});
            self.request(Method::POST, &format!("{path}{ending}"), object).await?;
        }
        Ok(())
    }

    /// A policy takes effect a moment after it is made. An empty `user` is the administrator.
    async fn until_refused(&self, user: &str, path: &str, object: &Value) -> Result<()> {
        let mut kubeconfig = self.kubeconfig(User::Admin)?;
        if !user.is_empty() {
            kubeconfig["users"][0]["user"]["as"] = user.into();
        }
        let client = client(kubeconfig)?;
        eventually(async || {
            let answer = send(&client, Method::POST, &format!("{path}?dryRun=All"), object).await;
            let said = format!("{answer:?}");
            ensure!(said.contains("ValidatingAdmissionPolicy"), "no policy refuses it: {said}");
            Ok(())
        })
        .await
    }
}
