//! The fields of Cluster API's machine templates, in v1beta1 and v1beta2.

use berth_kube::objects::{items, text};
use berth_model::objects::group_of;
use berth_model::{Error, listed};
use serde_json::{Value, json};

use super::{Dialect, labels_of, or_null, required};
use crate::rules::is_in_domain;
use crate::spec::{Cloud, Spec, Template};

const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub(crate) const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
/// Cluster API keeps this domain for labels that go on to the nodes.
const NODE_DOMAIN: &str = "node.cluster.x-k8s.io";

/// The machines' labels are the nodes' too, so the selector's are among them.
pub(super) fn is_system_label(object: &Value, key: &str) -> bool {
    let selector = &object["spec"]["selector"];
    (is_in_domain(key, "cluster.x-k8s.io") && !is_in_domain(key, NODE_DOMAIN))
        || selector["matchLabels"].get(key).is_some()
        || items(&selector["matchExpressions"]).any(|rule| rule["key"] == key)
}

impl Template {
    /// Reads a reference in either version's form.
    pub(crate) fn read(reference: &Value) -> Option<Self> {
        let of_version = group_of(text(&reference["apiVersion"]));
        Some(Self {
            api_group: reference["apiGroup"].as_str().unwrap_or(of_version).into(),
            kind: text(&reference["kind"]).into(),
            name: reference["name"].as_str()?.into(),
        })
    }

    /// `role` names the API group that providers of this kind of template use.
    fn render(&self, dialect: Dialect, role: &str, old: &Value) -> Value {
        let group = match &*self.api_group {
            "" => format!("{role}.cluster.x-k8s.io"),
            group => group.into(),
        };
        if dialect == Dialect::ClusterApiV1beta2 {
            return json!({"apiGroup": group, "kind": self.kind, "name": self.name});
        }
        // Cluster API moves a reference to whichever version its provider serves.
        let kept = text(&old["apiVersion"]).strip_prefix(&group).and_then(|v| v.strip_prefix('/'));
        let api_version = format!("{group}/{}", kept.unwrap_or("v1beta1"));
        json!({"apiVersion": api_version, "kind": self.kind, "name": self.name})
    }
}

pub(super) fn read(template: &Value) -> Spec {
    let machine = &template["spec"];
    let cloud = Cloud {
        infrastructure_template: Template::read(&machine["infrastructureRef"]),
        bootstrap_template: Template::read(&machine["bootstrap"]["configRef"]),
        bootstrap_secret: text(&machine["bootstrap"]["dataSecretName"]).into(),
        failure_domain: text(&machine["failureDomain"]).into(),
        ..Cloud::default()
    };
    Spec { labels: labels_of(template), cloud, ..Spec::default() }
}

pub(super) fn render(dialect: Dialect, spec: &Spec, old: &Value) -> Value {
    let Spec { cloud, kubelet_version, labels, .. } = spec;
    let infrastructure = (cloud.infrastructure_template.as_ref())
        .map(|template| template.render(dialect, "infrastructure", &old["infrastructureRef"]));
    let bootstrap = (cloud.bootstrap_template.as_ref())
        .map(|template| template.render(dialect, "bootstrap", &old["bootstrap"]["configRef"]));
    json!({
        "metadata": {"labels": labels},
        "spec": {
            "version": (!kubelet_version.is_empty()).then(|| format!("v{kubelet_version}")),
            "infrastructureRef": infrastructure,
            "bootstrap": {"configRef": bootstrap, "dataSecretName": or_null(&cloud.bootstrap_secret)},
            "failureDomain": or_null(&cloud.failure_domain),
        },
    })
}

pub(super) fn skeleton(name: &str, owner: &str) -> Value {
    let labels = json!({CLUSTER_LABEL: owner, DEPLOYMENT_LABEL: name});
    json!({
        "metadata": {"labels": {CLUSTER_LABEL: owner}},
        "spec": {
            "clusterName": owner,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"clusterName": owner}},
        },
    })
}

/// The fields that only this API has, and whether each is set.
pub(super) fn own_fields(Spec { cloud, .. }: &Spec) -> Vec<(&'static str, bool)> {
    vec![
        ("cloud.infrastructureTemplate", cloud.infrastructure_template.is_some()),
        ("cloud.bootstrapTemplate", cloud.bootstrap_template.is_some()),
        ("cloud.bootstrapSecret", !cloud.bootstrap_secret.is_empty()),
        ("cloud.failureDomain", !cloud.failure_domain.is_empty()),
    ]
}

pub(super) fn check(cloud: &Cloud) -> Result<(), Error> {
    for (field, template, is_needed) in [
        ("cloud.infrastructureTemplate", &cloud.infrastructure_template, true),
        ("cloud.bootstrapTemplate", &cloud.bootstrap_template, cloud.bootstrap_secret.is_empty()),
    ] {
        match template {
            None if is_needed => return Err(required(field)),
            Some(Template { kind, name, .. }) if kind.is_empty() || name.is_empty() => {
                return Err(Error::invalid(field, "needs a kind and a name"));
            }
            Some(Template { api_group, .. }) if api_group.contains('/') => {
                return Err(Error::invalid(field, "takes an API group, with no version"));
            }
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn unsynced_labels(old: &Spec, new: &Spec) -> Option<String> {
    let is_synced = |key: &str| {
        key.starts_with("node-role.kubernetes.io/")
            || is_in_domain(key, "node-restriction.kubernetes.io")
            || is_in_domain(key, NODE_DOMAIN)
    };
    let keys = new.labels.keys().filter(|key| !old.labels.contains_key(*key) && !is_synced(key));
    let keys = Some(listed(keys)).filter(|keys| !keys.is_empty())?;
    Some(format!(
        "Cluster API copies {keys} from the machines to their nodes only if its \
         --additional-sync-machine-labels says so"
    ))
}
