//! Reads every kind that a cluster serves, from its aggregated discovery.
//!
//! The document's ETag makes asking again cheap, and kube's discovery does not use it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::objects::{ServedKinds, Table};
use http::{HeaderValue, StatusCode, header};
use kube::client::Body;
use serde::Deserialize;

use crate::client::{DEADLINE, decode, within};
use crate::slim::{Metadata, or_default};
use crate::{ClusterClient, ClusterError};

/// Kubernetes has had the first since 1.30, and the second since 1.27.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

#[derive(Deserialize)]
struct Groups {
    /// Missing from an older server's answer.
    items: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    #[serde(deserialize_with = "or_default")]
    resources: Vec<Resource>,
    freshness: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    response_kind: Option<ResponseKind>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl ClusterClient {
    /// `None` if nothing has changed since the answer whose ETag `known` has.
    pub(crate) async fn served_kinds(
        &self,
        known: &mut Option<HeaderValue>,
    ) -> Result<Option<Table<ServedKinds>>, ClusterError> {
        let Some((named, tag)) = self.discover("/apis", known.clone()).await? else {
            return Ok(None);
        };
        let core = self.discover("/api", None).await?.and_then(|(core, _)| core.items);
        *known = tag;
        let Some((named, core)) = named.items.zip(core) else {
            return Ok(Some(Table::Unread("the cluster has no aggregated discovery".into())));
        };
        let mut served = BTreeMap::new();
        for Group { metadata, versions } in core.iter().chain(&named) {
            for Version { version, resources, freshness } in versions {
                let kinds =
                    resources.iter().filter_map(|it| Some(&*it.response_kind.as_ref()?.kind));
                let kinds = if freshness == "Stale" {
                    ServedKinds::UNKNOWN
                } else {
                    ServedKinds::new(kinds)
                };
                served.insert(berth_model::objects::key(&metadata.name, version), kinds);
            }
        }
        Ok(Some(Table::Read(Arc::new(served))))
    }

    async fn discover(
        &self,
        path: &str,
        known: Option<HeaderValue>,
    ) -> Result<Option<(Groups, Option<HeaderValue>)>, ClusterError> {
        let action = &format!("get {path}");
        let failure = |error| ClusterError::of(&error, action);
        let mut request = http::Request::get(path).header(header::ACCEPT, AGGREGATED);
        if let Some(tag) = known {
            request = request.header(header::IF_NONE_MATCH, tag);
        }
        let request =
            request.body(Body::empty()).map_err(kube::Error::HttpError).map_err(failure)?;
        let exchange = async {
            let response = crate::throttling::send(&self.client, request).await.map_err(failure)?;
            // A header shares the connection's buffer, which a copy does not keep alive.
            let tag = response.headers().get(header::ETAG);
            let tag = tag.and_then(|tag| HeaderValue::from_bytes(tag.as_bytes()).ok());
            match response.status() {
                StatusCode::NOT_MODIFIED => Ok(None),
                StatusCode::OK => {
                    let body = response.into_body().collect_bytes().await.map_err(failure)?;
                    Ok(Some((decode(&body, action)?, tag)))
                }
                _ => Err(ClusterError::of_response(&response, action)),
            }
        };
        within(DEADLINE, action, exchange).await?
    }
}
