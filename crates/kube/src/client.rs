//! Requests to one cluster, each with a deadline.

use std::time::Duration;

use futures::AsyncBufRead;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::{Call, ClusterError, ObjectList};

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
    call: impl Future<Output = T>,
) -> Result<T, ClusterError> {
    tokio::time::timeout(deadline, call).await.map_err(|_| {
        let seconds = deadline.as_secs();
        ClusterError::Route(format!("no answer in {seconds} s to the request to {action}"))
    })
}

/// kube would log a body that it cannot decode, and a pod's may hold secrets.
pub(crate) fn decode<T: DeserializeOwned>(json: &[u8], action: &str) -> Result<T, ClusterError> {
    serde_json::from_slice(json).map_err(|_| ClusterError::undecodable(action))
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
        self.get::<ObjectList<IgnoredAny>>("/api/v1/nodes?limit=1", "list nodes", DEADLINE).await?;
        let version: Version = self.get("/version", "get /version", DEADLINE).await?;
        Ok(version.git_version.chars().filter(char::is_ascii_graphic).take(64).collect())
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        action: &str,
        deadline: Duration,
    ) -> Result<T, ClusterError> {
        self.call(Call { deadline, ..Call::get(path, action) }).await?.json()
    }

    /// The deadline covers only the start of the reply.
    pub(crate) async fn stream(
        &self,
        path: &str,
        action: &str,
    ) -> Result<impl AsyncBufRead + use<>, ClusterError> {
        let open = async {
            let request = http::Request::get(path).header(http::header::ACCEPT, "application/json");
            self.client
                .request_stream(request.body(Vec::new()).map_err(kube::Error::HttpError)?)
                .await
        };
        within(DEADLINE, action, open).await?.map_err(|error| ClusterError::of(&error, action))
    }
}
