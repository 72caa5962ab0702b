//! Reads a list page by page, so that neither the API server nor Berth holds it whole.

use std::time::Duration;

use kube::api::{ListParams, ObjectList};
use serde::de::DeserializeOwned;

use crate::{ClusterClient, ClusterError};

const PAGE: u32 = 500;
const PAGE_DEADLINE: Duration = Duration::from_secs(30);

/// Gives `each` every item of the pages that `fetch` reads, and returns the list's resourceVersion.
pub(crate) async fn paginate<T: Clone, E, F: Future<Output = Result<ObjectList<T>, E>>>(
    mut params: ListParams,
    fetch: impl Fn(ListParams) -> F,
    mut each: impl FnMut(T),
) -> Result<String, E> {
    // kube would drop the version for a limit, so `ClusterClient::page` adds that limit itself.
    params.limit = params.resource_version.is_none().then_some(PAGE);
    loop {
        let ObjectList { metadata, items, .. } = fetch(params.clone()).await?;
        items.into_iter().for_each(&mut each);
        params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(metadata.resource_version.unwrap_or_default());
        }
    }
}

impl ClusterClient {
    /// Lists the collection at `path`, and keeps only what `keep` makes of each object. `action`
    /// completes "the user may not ...".
    pub async fn list<T: Clone + DeserializeOwned, K>(
        &self,
        path: &str,
        params: ListParams,
        action: &str,
        mut keep: impl FnMut(T) -> Option<K>,
    ) -> Result<Vec<K>, ClusterError> {
        let (fetch, mut kept) = (|params| self.page(path, params, action), Vec::new());
        paginate(params, fetch, |object| kept.extend(keep(object))).await?;
        Ok(kept)
    }

    pub(crate) async fn page<T: Clone + DeserializeOwned>(
        &self,
        path: &str,
        params: ListParams,
        action: &str,
    ) -> Result<ObjectList<T>, ClusterError> {
        let url = url(kube::core::Request::new(path).list(&params))?;
        let url = if params.limit.is_some() { url } else { format!("{url}&limit={PAGE}") };
        self.get(&url, action, PAGE_DEADLINE).await
    }
}

/// The path and query of a request that kube has built.
pub(crate) fn url(
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> Result<String, ClusterError> {
    Ok(request.map_err(|error| ClusterError::Server(error.to_string()))?.uri().to_string())
}
