//! What a namespace says of an application that pods do not: its tenant, and its volumes.

use std::collections::HashSet;

use berth_model::allocation::PodScope;
use berth_model::tenant::TENANT_LABEL;
use berth_model::{Bytes, Namespace, Quantity, TenantName};
use kube::api::ListParams;
use serde::Deserialize;

use crate::client::DEADLINE;
use crate::pod::PodObject;
use crate::slim::{Bare, Metadata};
use crate::{ClusterClient, ClusterError};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Claim {
    metadata: Metadata,
    status: ClaimStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    phase: String,
    capacity: Capacity,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Capacity {
    storage: String,
}

impl ClusterClient {
    /// The tenant that a namespace's label names.
    pub async fn tenant_of(
        &self,
        namespace: &Namespace,
    ) -> Result<Option<TenantName>, ClusterError> {
        let path = format!("/api/v1/namespaces/{namespace}");
        let Bare { metadata } = self.get(&path, "get namespaces", DEADLINE).await?;
        Ok(metadata.labels.get(TENANT_LABEL).and_then(|name| name.parse().ok()))
    }

    /// The capacity of a namespace's bound claims or, with a selector, of those that its pods mount.
    pub async fn bound_storage(&self, scope: &PodScope) -> Result<Bytes, ClusterError> {
        let path = |plural| format!("/api/v1/namespaces/{}/{plural}", scope.namespace);
        let mut mounted = None;
        if !scope.selector.is_empty() {
            let params = ListParams::default().labels(&scope.selector.to_string());
            let claims = |pod: PodObject| Some(pod.claims());
            let claims = self.list(&path("pods"), params, "list pods", claims).await?;
            mounted = Some(HashSet::<String>::from_iter(claims.into_iter().flatten()));
        }
        let size = |Claim { metadata, status }| {
            let counts = mounted.as_ref().is_none_or(|names| names.contains(&metadata.name));
            let size = status.capacity.storage.parse::<Quantity>().ok();
            size.filter(|_| counts && status.phase == "Bound").map(|size| size.bytes().0)
        };
        let (path, action) = (path("persistentvolumeclaims"), "list persistentvolumeclaims");
        let sizes = self.list(&path, ListParams::default(), action, size).await?;
        Ok(Bytes(sizes.into_iter().fold(0, i64::saturating_add)))
    }
}
