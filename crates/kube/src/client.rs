//! Requests to one cluster, each with a deadline.

use std::time::Duration;

use futures::{AsyncBufRead, TryStreamExt};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::{ClusterError, ObjectList, throttling};

/// For a connection, and for a call that does little work on the server.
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
    tokio::time::timeout(deadline, call).await.map_err(|_| ClusterError::silent(deadline, action))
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

    /// Unlike [`Self::call`], it does not wait for the body of a failure.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        action: &str,
        deadline: Duration,
    ) -> Result<T, ClusterError> {
        let exchange = || async {
            let body = self.open(path, action).await?.collect_bytes().await;
            decode(&body.map_err(|error| ClusterError::of(&error, action))?, action)
        };
        throttling::read(|| async { within(deadline, action, exchange()).await? }).await
    }

    /// The deadline covers only the start of the reply, and a 429 is the caller's to wait out.
    pub(crate) async fn stream(
        &self,
        path: &str,
        action: &str,
    ) -> Result<impl AsyncBufRead + use<>, ClusterError> {
        let body = within(DEADLINE, action, self.open(path, action)).await??;
        Ok(body.into_data_stream().map_err(std::io::Error::other).into_async_read())
    }

    async fn open(&self, path: &str, action: &str) -> Result<Body, ClusterError> {
        let failure = |error| ClusterError::of(&error, action);
        let request = http::Request::get(path).header(http::header::ACCEPT, "application/json");
        let request =
            request.body(Body::empty()).map_err(kube::Error::HttpError).map_err(failure)?;
        match self.client.send(request).await.map_err(failure)? {
            response if response.status().is_success() => Ok(response.into_body()),
            response => Err(ClusterError::of_response(&response, action)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use hyper::body::{Bytes, Frame};
    use serde_json::{Value, json};

    use super::*;
    use crate::{Dialer, Kubeconfig, ListParams};

    #[tokio::test(start_paused = true)]
    async fn a_refusal_is_named_though_its_body_never_ends() {
        let serve = |_| async {
            let never = futures::stream::pending::<Result<Frame<Bytes>, Infallible>>();
            http::Response::builder().status(403).body(http_body_util::StreamBody::new(never))
        };
        let client = ClusterClient::new(kube::Client::new(tower::service_fn(serve), ""), "".into());
        let error = client.probe().await.unwrap_err();
        assert!(matches!(&error, ClusterError::Permission(it) if it == "list nodes"), "{error}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_server_is_named_alike_whether_the_connection_or_the_call_runs_out() {
        let hung = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": hung.local_addr().unwrap()}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
        });
        let kubeconfig = Kubeconfig::parse(&kubeconfig.to_string().into(), "").unwrap();
        let client = Dialer::default().connect(&kubeconfig).await.unwrap();
        // With a probe's deadline the two end together. With a page's, the connection's ends first.
        for deadline in [DEADLINE, DEADLINE * 6] {
            let error = client.get::<Value>("/", "list nodes", deadline).await.unwrap_err();
            assert_eq!(error.to_string(), "route: no answer in 5 s to the request to list nodes");
        }
    }

    #[tokio::test]
    async fn a_read_from_the_cache_is_paged_by_a_server_that_has_none() {
        let serve = |request: http::Request<Body>| async move {
            let query = request.uri().query().unwrap().trim_start_matches('&');
            let next = if query.contains("continue") { "" } else { "next" };
            let page = json!({"metadata": {"continue": next}, "items": [query]});
            http::Response::builder().body(Body::from(page.to_string().into_bytes()))
        };
        let client = ClusterClient::new(kube::Client::new(tower::service_fn(serve), ""), "".into());
        let asked = client.list("/api/v1/nodes", ListParams::default().at("0"), "", Some::<Value>);
        assert_eq!(
            asked.await.unwrap(),
            ["resourceVersion=0&limit=500", "continue=next&limit=500"]
        );
    }
}
