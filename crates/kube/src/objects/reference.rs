//! A reference to one object, by its kind and name.

use std::fmt;

use berth_model::objects::group_of;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{DynamicObject, ObjectError, ResourceExt, Result};

/// Names one object. It displays as `Kind namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectRef {
    /// Such as `v1` or `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Ignored for a kind that has no namespaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        }
    }

    /// The object that a manifest describes.
    pub fn of(object: &Value) -> Result<Self> {
        let field = |pointer| object.pointer(pointer)?.as_str().filter(|text| !text.is_empty());
        match (field("/apiVersion"), field("/kind"), field("/metadata/name")) {
            (Some(api_version), Some(kind), Some(name)) => {
                Ok(Self::new(api_version, kind, field("/metadata/namespace"), name))
            }
            _ => Err(ObjectError::Invalid {
                object: "an object".into(),
                reason: "it needs an apiVersion, a kind and a metadata.name".into(),
            }),
        }
    }

    /// For an object that was read from a cluster.
    pub fn of_live(live: &DynamicObject) -> Self {
        let kube::api::TypeMeta { api_version, kind } = live.types.clone().unwrap_or_default();
        Self { api_version, kind, namespace: live.namespace(), name: live.name_any() }
    }

    pub(super) fn invalid(&self, reason: &str) -> ObjectError {
        ObjectError::Invalid { object: self.to_string(), reason: reason.into() }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}
