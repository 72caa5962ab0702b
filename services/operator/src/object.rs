//! The Placement object. `deploy/crds/placements.yaml` has its schema.

use std::collections::BTreeMap;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Its spec is left as JSON, so that one bad object cannot make a list of them unreadable.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Placement {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) metadata: ObjectMeta,
    pub(crate) spec: Map<String, Value>,
    pub(crate) status: Option<Status>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    /// Written even when it is empty, since Argo CD panics on a status without it.
    pub(crate) clusters: Vec<BTreeMap<String, String>>,
    /// For a column of `kubectl get`, which cannot join a list.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) cluster_names: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) state: Option<State>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) queue_position: Option<i32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    pub(crate) conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
    /// Set once Berth has had the placement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tenant: Option<String>,
    /// The placement's latest, whose `warnings` it has.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) decision_id: String,
    /// The revision that had these `clusters`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) revision: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) granted: Vec<Grant>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) lost_cluster: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) applied: Option<Applied>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
pub(crate) enum State {
    Waiting,
    Placed,
    Degraded,
    Finished,
    Expired,
    /// One that a later release has added.
    #[serde(other)]
    Unknown,
}

/// What some of its clusters have, for a Berth that is restored. The fields are those of `CurrentShare`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Grant {
    pub(crate) clusters: Vec<String>,
    /// Without their replicas.
    pub(crate) components: Vec<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) outdated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) finished: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leaving: Option<String>,
}

/// The last spec that Berth accepted, which need not be sent again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Applied {
    pub(crate) digest: String,
    /// A digest of the part that says what pods it has.
    pub(crate) demand: String,
    /// The generation that it gave Berth's placement.
    pub(crate) generation: u64,
}

impl k8s_openapi::Resource for Placement {
    const API_VERSION: &'static str = "berth.dev/v1alpha1";
    const GROUP: &'static str = "berth.dev";
    const KIND: &'static str = "Placement";
    const VERSION: &'static str = "v1alpha1";
    const URL_PATH_SEGMENT: &'static str = "placements";
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for Placement {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl Placement {
    pub(crate) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// The tenant under which Berth has had it.
    pub(crate) fn placed_tenant(&self) -> Option<&str> {
        self.status.as_ref()?.tenant.as_deref()
    }
}

impl Status {
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.clusters.iter().filter_map(|it| it.get("name"))
    }

    pub(crate) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.type_ == kind)
    }
}
