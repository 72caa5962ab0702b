//! Requests to one cluster, each with a deadline.

use std::time::Duration;

use futures::AsyncBufRead;
use kube::client::Body;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::ClusterError;
use crate::object::List;

/// For a call that does little work on the server.
pub(crate) const DEADLINE: Duration = Duration::from_secs(5);

/// A client for one cluster. Clones share its connections.
#[derive(Clone)]
pub struct ClusterClient {
    pub(crate) client: kube::Client,
    server: String,
}

pub(crate) async fn within<T>(
    deadline: Duration,
    action: &str,
    call: impl Future<Output = Result<T, ClusterError>>,
) -> Result<T, ClusterError> {
    let silence = || {
        ClusterError::Route(format!(
            "no answer in {} s to the request to {action}",
            deadline.as_secs()
        ))
    };
    tokio::time::timeout(deadline, call).await.unwrap_or_else(|_| Err(silence()))
}

/// kube would log a body that it cannot decode, and a pod's may hold secrets.
pub(crate) fn decode<T: DeserializeOwned>(json: &[u8], action: &str) -> Result<T, ClusterError> {
    serde_json::from_slice(json).map_err(|_| {
        ClusterError::Server(format!(
            "the answer to the request to {action} is not the Kubernetes API's"
        ))
    })
}

fn request<B>(path: &str, body: B, action: &str) -> Result<http::Request<B>, ClusterError> {
    let request =
        http::Request::get(path).header(http::header::ACCEPT, "application/json").body(body);
    request.map_err(|error| ClusterError::of(&kube::Error::HttpError(error), action))
}

impl ClusterClient {
    pub(crate) fn new(client: kube::Client, server: String) -> Self {
        Self { client, server }
    }

    /// The API server's URL, which holds no credentials.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Checks that the cluster answers an authenticated read, and returns its version. The health
    /// endpoints and `/version` alone prove nothing, since they answer anyone.
    pub async fn probe(&self) -> Result<String, ClusterError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            git_version: String,
        }
        self.get::<List<IgnoredAny>>("/api/v1/nodes?limit=1", "list nodes", DEADLINE).await?;
        let version: Version = self.get("/version", "get /version", DEADLINE).await?;
        Ok(version.git_version.chars().filter(char::is_ascii_graphic).take(64).collect())
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        action: &str,
        deadline: Duration,
    ) -> Result<T, ClusterError> {
        let failure = |error| ClusterError::of(&error, action);
        within(deadline, action, async {
            let response =
                self.client.send(request(path, Body::empty(), action)?).await.map_err(failure)?;
            if !response.status().is_success() {
                return Err(ClusterError::of_status(response.status().as_u16(), action));
            }
            decode(&response.into_body().collect_bytes().await.map_err(failure)?, action)
        })
        .await
    }

    /// The deadline covers only the start of the reply.
    pub(crate) async fn stream(
        &self,
        path: &str,
        action: &str,
    ) -> Result<impl AsyncBufRead + use<>, ClusterError> {
        let open = self.client.request_stream(request(path, Vec::new(), action)?);
        within(DEADLINE, action, async {
            open.await.map_err(|error| ClusterError::of(&error, action))
        })
        .await
    }
}
