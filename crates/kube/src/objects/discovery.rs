//! Which kinds a cluster serves.
//!
//! kube's `Discovery` reads every group at once, and fails if one aggregated API server is down. So
//! each API version is discovered by itself, when it is first needed.

use std::sync::PoisonError;

use berth_model::objects::group_of;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::core::GroupVersion;
use kube::discovery::{ApiCapabilities, ApiResource, Scope, pinned_group};

use super::{ObjectError, Objects, Result};
use crate::ClusterError;
use crate::client::{DEADLINE, within};

/// A kind that a cluster serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiKind {
    pub resource: ApiResource,
    pub namespaced: bool,
    pub verbs: Vec<String>,
}

impl ApiKind {
    fn new((resource, can): (ApiResource, ApiCapabilities)) -> Self {
        Self { resource, namespaced: can.scope == Scope::Namespaced, verbs: can.operations }
    }

    /// As kubectl names it: `secrets`, `deployments.apps`.
    pub(super) fn name(&self) -> String {
        match group_of(&self.resource.api_version) {
            "" => self.resource.plural.clone(),
            group => format!("{}.{group}", self.resource.plural),
        }
    }
}

impl Objects {
    /// Finds a kind. An absence is never remembered, so a new CRD's kind is found once it is served.
    pub async fn kind(&self, api_version: &str, kind: &str) -> Result<Option<ApiKind>> {
        let find = |kinds: &Vec<ApiKind>| kinds.iter().find(|it| it.resource.kind == kind).cloned();
        let known = self.kinds.lock().ok().and_then(|kinds| find(kinds.get(api_version)?));
        match known {
            Some(kind) => Ok(Some(kind)),
            None => Ok(find(&self.discover(api_version).await?)),
        }
    }

    /// Every kind, each in its group's most preferred version that has it. An extension server
    /// that is down is left out, since one broken metrics server should not stop a search.
    pub async fn kinds(&self) -> Result<Vec<ApiKind>> {
        let (groups, mut kinds) = (self.groups().await?, self.discover("v1").await?);
        for group in &groups {
            for version in &group.versions {
                let found = match self.discover(&version.group_version).await {
                    Err(ObjectError::Unavailable(_)) if group.name.contains('.') => continue,
                    found => found?,
                };
                for kind in found {
                    if !kinds.iter().any(|known| known.name() == kind.name()) {
                        kinds.push(kind);
                    }
                }
            }
        }
        Ok(kinds)
    }

    /// The version in which the cluster prefers to serve an API group, as `group/version`.
    pub async fn preferred_version(&self, group: &str) -> Result<Option<String>, ClusterError> {
        let found = self.groups().await?.into_iter().find(|found| found.name == group);
        Ok(found.and_then(|found| Some(found.preferred_version?.group_version)))
    }

    async fn groups(&self) -> Result<Vec<APIGroup>, ClusterError> {
        let listed = within(DEADLINE, "get /apis", self.client.list_api_groups()).await?;
        Ok(listed.map_err(|error| ClusterError::of(&error, "get /apis"))?.groups)
    }

    async fn discover(&self, api_version: &str) -> Result<Vec<ApiKind>> {
        let Some(version) = parse(api_version) else { return Ok(Vec::new()) };
        let root = if version.group.is_empty() { "api" } else { "apis" };
        let action = &format!("get /{root}/{api_version}");
        let group = match within(DEADLINE, action, pinned_group(&self.client, &version)).await? {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Vec::new()),
            Err(kube::Error::Api(status)) if status.code == 503 => {
                return Err(ObjectError::Unavailable(format!("{api_version} is not answering")));
            }
            group => group.map_err(|error| ClusterError::of(&error, action))?,
        };
        let kinds: Vec<_> = group.recommended_resources().into_iter().map(ApiKind::new).collect();
        self.kinds
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(api_version.into(), kinds.clone());
        Ok(kinds)
    }
}

/// An API version comes from a user's manifest, and kube puts it into the URL unescaped.
fn parse(api_version: &str) -> Option<GroupVersion> {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    api_version.splitn(2, '/').all(is_name).then(|| api_version.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_version_cannot_address_another_path() {
        assert!(parse("v1").is_some() && parse("cluster.x-k8s.io/v1beta2").is_some());
        for bad in ["", "/v1", "../v1", "apps/v1/deployments", "v1?watch=true", "a b/v1"] {
            assert!(parse(bad).is_none(), "{bad}");
        }
    }
}
