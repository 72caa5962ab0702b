//! Any request to a cluster, for callers that judge the reply themselves.

use std::time::Duration;

use http::{Method, header};
use kube::client::Body;
use serde::de::DeserializeOwned;

use crate::client::{DEADLINE, decode, within};
use crate::{ClusterClient, ClusterError, throttling};

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    /// Its path and query, escaped.
    pub path: String,
    /// Its content type and body, if it has them.
    pub body: Option<(&'static str, Vec<u8>)>,
    pub accept: &'static str,
    /// Completes "the user may not ...".
    pub action: String,
    /// For the whole reply.
    pub deadline: Duration,
}

impl Call {
    /// A read of JSON that does little work on the server.
    pub fn get(path: impl Into<String>, action: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            body: None,
            accept: "application/json, */*",
            action: action.into(),
            deadline: DEADLINE,
        }
    }
}

/// A server's answer, whatever its status. Its body may hold secrets, so it has no `Debug`.
pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
    action: String,
}

impl Reply {
    /// The reply, if its status is one of success.
    pub fn ok(self) -> Result<Self, ClusterError> {
        match self.status {
            200..300 => Ok(self),
            status => Err(ClusterError::of_status(status, &self.action)),
        }
    }

    /// The body of a successful reply.
    pub fn json<T: DeserializeOwned>(self) -> Result<T, ClusterError> {
        let Self { body, action, .. } = self.ok()?;
        decode(&body, &action)
    }
}

impl ClusterClient {
    /// Makes a request. It fails only if no whole reply comes in time.
    pub async fn call(&self, call: Call) -> Result<Reply, ClusterError> {
        let Call { method, path, body, accept, action, deadline } = call;
        let failure = |error| ClusterError::of(&error, &action);
        let request =
            http::Request::builder().method(method).uri(path).header(header::ACCEPT, accept);
        let request = match body {
            Some((kind, bytes)) => request.header(header::CONTENT_TYPE, kind).body(bytes.into()),
            None => request.body(Body::empty()),
        };
        let request = request.map_err(kube::Error::HttpError).map_err(failure)?;
        let exchange = async {
            let response = throttling::send(&self.client, request).await?;
            Ok((response.status().as_u16(), response.into_body().collect_bytes().await?))
        };
        let (status, body) = within(deadline, &action, exchange).await?.map_err(failure)?;
        Ok(Reply { status, body: body.into(), action })
    }
}
