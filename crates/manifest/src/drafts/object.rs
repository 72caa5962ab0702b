//! An object as it is sent in a dry run.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::catalog::Kind;
use crate::field::Read;
use crate::node::{NULL, Node};
use crate::workload::Workload;
use crate::{ManifestError, Source};

/// What `kubectl get` prints, and a creation would be refused for.
const SERVER_FIELDS: [&str; 5] =
    ["creationTimestamp", "managedFields", "ownerReferences", "resourceVersion", "uid"];

#[derive(Clone)]
pub struct Draft {
    pub api_version: String,
    pub kind: String,
    /// `None` is the request's.
    pub namespace: Option<String>,
    /// `None` where it has none that is safe in a URL, or where a change would be judged by a
    /// Secret's stand-in values.
    pub name_to_change: Option<String>,
    /// Whether one that exists is used as it is, or deleted first, and so is never changed.
    pub is_never_changed: bool,
    /// As `Kind/name`, or in words.
    pub title: String,
    /// Whether the manifests bring its CRD, so that a cluster's is missing or about to be replaced.
    pub brings_definition: bool,
    pub json: Arc<[u8]>,
}

fn in_url(name: &str) -> Option<String> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
    is_plain.then(|| name.into())
}

impl Draft {
    pub(super) fn of(object: &Source, defined: &BTreeSet<(String, String)>) -> Read<Self> {
        let is_secret = (object.group(), &*object.kind) == ("", "Secret");
        let value = if is_secret { masked(object)? } else { object.value.clone() };
        let metadata = value["metadata"].without(&SERVER_FIELDS);
        let is_hook = !metadata["annotations"]["helm.sh/hook"].is_null();
        let Source { api_version, kind, namespace, name, .. } = object.clone();
        Ok(Self {
            name_to_change: in_url(&name).filter(|_| !is_secret),
            is_never_changed: is_hook || kind == "Namespace",
            brings_definition: defined.contains(&(api_version.clone(), kind.clone())),
            api_version,
            kind,
            namespace,
            title: object.title(),
            json: value.without(&["status"]).with("metadata", metadata).to_json().into(),
        })
    }

    /// The claims that a workload's first pod gets from templates.
    pub(super) fn of_claims(workload: &Workload<'_>) -> Read<Vec<Self>> {
        let Workload { object, kind, pod, pod_labels, .. } = workload;
        let draft = |template: &Node, name: Option<String>, metadata: Node| Self {
            api_version: "v1".into(),
            kind: "PersistentVolumeClaim".into(),
            namespace: object.namespace.clone(),
            name_to_change: name.as_deref().and_then(in_url),
            is_never_changed: true,
            title: format!("a claim of {}", object.title()),
            brings_definition: false,
            json: Node::from(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}))
                .with("metadata", metadata.without(&SERVER_FIELDS))
                .with("spec", template["spec"].clone())
                .to_json()
                .into(),
        };
        let mut claims = Vec::new();
        let stateful = if *kind == Kind::StatefulSet { &object.value["spec"] } else { &NULL };
        for template in stateful["volumeClaimTemplates"].items() {
            let own = &template["metadata"];
            let stem = own["name"].as_str().unwrap_or_default();
            let name = format!("{stem}-{}-{}", object.name, workload.first_ordinal()?);
            let add = |labels: Node, (key, value)| labels.with(key, value);
            let labels = pod_labels.iter().fold(own["labels"].clone(), add);
            let metadata = own.without(&["namespace"]).with("name", &*name).with("labels", labels);
            claims.push(draft(template, Some(name), metadata));
        }
        for volume in pod.template["spec"]["volumes"].items() {
            if let Some(template) = volume["ephemeral"].get("volumeClaimTemplate") {
                let (own, stem) = (&template["metadata"], format!("{}-", object.stem()));
                let metadata = own.without(&["name", "namespace"]).with("generateName", &*stem);
                claims.push(draft(template, None, metadata));
            }
        }
        Ok(claims)
    }
}

/// A cluster that is only asked may never get the application, so it does not get its secrets.
/// What it would say of their values is said here.
fn masked(secret: &Source) -> Read<Node> {
    let metadata = &secret.value["metadata"];
    let annotations =
        metadata["annotations"].without(&["kubectl.kubernetes.io/last-applied-configuration"]);
    let mut masked = secret.value.with("metadata", metadata.with("annotations", annotations));
    // `{}` also passes for a Docker configuration.
    for (field, stand_in) in [("data", "e30="), ("stringData", "{}")] {
        // A key is not named, since in broken YAML it may be a part of the value.
        let refuse = |line, problem| Err(ManifestError::at(secret.document, line, field, problem));
        let given = &secret.value[field];
        if !given.is_null() && !given.is_map() {
            return refuse(given.line, "must be a mapping");
        }
        for (_, value) in given.entries().iter().filter(|(_, value)| !value.is_null()) {
            match value.as_str().map(|text| STANDARD.decode(text.replace(['\r', '\n'], ""))) {
                None => {
                    return refuse(value.line, "has a value that is not text: put it in quotes");
                }
                Some(Err(_)) if field == "data" => {
                    return refuse(value.line, "has a value that is not base64");
                }
                Some(_) => {}
            }
        }
        let entries = given.entries().iter().map(|(key, _)| (key.clone(), stand_in.into()));
        masked = masked.with(field, Node::map(entries.collect()));
    }
    Ok(masked)
}
