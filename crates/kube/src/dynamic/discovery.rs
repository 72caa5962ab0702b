//! Which kinds a cluster serves, and at which paths.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::reference::{escape, group_of};
use super::{ObjectError, ObjectRef, Objects, items, text};
use crate::Call;

/// A kind that a cluster serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiKind {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// As RBAC and URLs name it.
    pub plural: String,
    /// Whether its objects are in namespaces.
    pub namespaced: bool,
    /// What can be done with it.
    pub verbs: Vec<String>,
}

fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

impl ApiKind {
    /// As kubectl names it: `secrets`, `deployments.apps`.
    pub fn resource(&self) -> String {
        match group_of(&self.api_version) {
            "" => self.plural.clone(),
            group => format!("{}.{group}", self.plural),
        }
    }

    pub(super) fn path(&self, namespace: Option<&str>) -> String {
        let (root, plural) = (root(&self.api_version), escape(&self.plural));
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{root}/namespaces/{}/{plural}", escape(namespace)),
            None => format!("{root}/{plural}"),
        }
    }

    pub(super) fn path_of(&self, object: &ObjectRef) -> Result<String, ObjectError> {
        // Any of these would address something else: a delete, the whole collection.
        let is_segment = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('/');
        let namespace = object.namespace.as_deref();
        let reason = if !is_segment(&object.name) {
            "that is not a name"
        } else if self.namespaced && !namespace.is_some_and(is_segment) {
            "it needs a namespace"
        } else {
            return Ok(format!("{}/{}", self.path(namespace), escape(&object.name)));
        };
        Err(ObjectError::Invalid { object: object.to_string(), reason: reason.into() })
    }
}

/// The kinds found so far, by API version.
#[derive(Default)]
pub(super) struct Catalogue(Mutex<BTreeMap<String, Vec<ApiKind>>>);

impl Catalogue {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Vec<ApiKind>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Objects {
    /// Finds a kind. An absence is never remembered, so a new CRD's kind is found once it is served.
    pub async fn kind(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<ApiKind>, ObjectError> {
        let find = |kinds: &Vec<ApiKind>| kinds.iter().find(|found| found.kind == kind).cloned();
        let known = self.catalogue.lock().get(api_version).and_then(find);
        match known {
            Some(kind) => Ok(Some(kind)),
            None => Ok(find(&self.discover(api_version).await?)),
        }
    }

    /// Every kind, each in its group's most preferred version that has it. An extension server
    /// that is down is left out, since one broken metrics server should not stop a search.
    pub async fn kinds(&self) -> Result<Vec<ApiKind>, ObjectError> {
        let groups: Value = self.client.call(Call::get("/apis", "get /apis")).await?.json()?;
        let mut kinds = self.discover("v1").await?;
        for version in items(&groups["groups"]).flat_map(|group| items(&group["versions"])) {
            let api_version = text(&version["groupVersion"]);
            let found = match self.discover(api_version).await {
                Err(ObjectError::Unavailable(_)) if group_of(api_version).contains('.') => continue,
                found => found?,
            };
            for kind in found {
                if !kinds.iter().any(|known| known.resource() == kind.resource()) {
                    kinds.push(kind);
                }
            }
        }
        Ok(kinds)
    }

    async fn discover(&self, api_version: &str) -> Result<Vec<ApiKind>, ObjectError> {
        let path = root(api_version);
        let reply = self.client.call(Call::get(&path, format!("get {path}"))).await?;
        let listing: Value = match reply.status {
            404 => return Ok(Vec::new()),
            503 => return Err(ObjectError::Unavailable(format!("{api_version} is not answering"))),
            _ => reply.json()?,
        };
        let kinds: Vec<_> = items(&listing["resources"])
            .filter(|resource| !text(&resource["name"]).contains('/'))
            .map(|resource| ApiKind {
                api_version: api_version.into(),
                kind: text(&resource["kind"]).into(),
                plural: text(&resource["name"]).into(),
                namespaced: resource["namespaced"] == true,
                verbs: items(&resource["verbs"]).map(|verb| text(verb).into()).collect(),
            })
            .collect();
        self.catalogue.lock().insert(api_version.into(), kinds.clone());
        Ok(kinds)
    }
}
