//! Reads, applies and deletes objects of any kind.

mod create;
mod discovery;
mod error;
mod obstacle;
mod reference;
mod rollout;
mod wait;

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

pub use self::discovery::ApiKind;
use self::discovery::Catalogue;
use self::error::Attempt;
pub use self::error::ObjectError;
pub use self::obstacle::{Cause, Obstacle, condition};
pub use self::reference::ObjectRef;
use self::reference::escape;
pub use self::rollout::{Progress, Rollout};
pub use self::wait::{OnWait, Pending, Wait, WaitError};
use crate::object::List;
use crate::{Call, ClusterClient, Reply};

/// The name under which the API server records the fields that Berth has set.
pub const FIELD_MANAGER: &str = "berth";

/// A write may wait for admission webhooks, which have up to 30 s.
const DEADLINE: Duration = Duration::from_secs(35);
const PAGE: u32 = 500;

/// Whether a write is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// It is.
    Commit,
    /// The server checks it and answers as if it were.
    DryRun,
}

/// A cluster's objects, as JSON. It remembers the kinds it has found, so keep it for one task only.
pub struct Objects {
    client: ClusterClient,
    catalogue: Catalogue,
}

impl ClusterClient {
    /// Access to objects of any kind.
    pub fn objects(&self) -> Objects {
        Objects { client: self.clone(), catalogue: Catalogue::default() }
    }
}

impl Objects {
    /// The object, or `None` if there is none or its kind is not served.
    pub async fn get(&self, object: &ObjectRef) -> Result<Option<Value>, ObjectError> {
        let Some(kind) = self.kind(&object.api_version, &object.kind).await? else {
            return Ok(None);
        };
        let (attempt, path) = (Attempt::on("get", &kind, object), kind.path_of(object)?);
        match self.send(&attempt, Method::GET, path, None).await {
            Err(ObjectError::NotFound(_)) => Ok(None),
            reply => Ok(Some(reply?.json()?)),
        }
    }

    /// The objects that match a label selector, in one namespace or all. A kind that is not served
    /// has none.
    pub async fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<Value>, ObjectError> {
        self.list_by(api_version, kind, namespace, "labelSelector", selector).await
    }

    async fn list_by(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        parameter: &str,
        selector: &str,
    ) -> Result<Vec<Value>, ObjectError> {
        let Some(kind) = self.kind(api_version, kind).await? else { return Ok(Vec::new()) };
        let attempt = Attempt { verb: "list", kind: &kind, namespace, name: None };
        let query =
            format!("{}?limit={PAGE}&{parameter}={}", kind.path(namespace), escape(selector));
        let (mut objects, mut token) = (Vec::new(), String::new());
        loop {
            let path = format!("{query}&continue={}", escape(&token));
            let page: List<serde_json::Map<String, Value>> =
                self.send(&attempt, Method::GET, path, None).await?.json()?;
            // The items of a built-in kind's list do not say what they are.
            objects.extend(page.items.into_iter().flatten().map(|mut item| {
                item.insert("apiVersion".into(), api_version.into());
                item.insert("kind".into(), kind.kind.as_str().into());
                Value::Object(item)
            }));
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }

    /// Applies an object on the server, taking back any field that another manager has changed. A
    /// `metadata.uid` or `metadata.resourceVersion` in it is a precondition.
    pub async fn apply(&self, object: &Value, write: Write) -> Result<Value, ObjectError> {
        let reference = ObjectRef::of(object)?;
        let kind = self.served(&reference).await?;
        let mut object = object.clone();
        if !kind.namespaced
            && let Some(metadata) = object["metadata"].as_object_mut()
        {
            metadata.remove("namespace");
        }
        let dry_run = if write == Write::DryRun { "&dryRun=All" } else { "" };
        let path = kind.path_of(&reference)?;
        let path = format!("{path}?fieldManager={FIELD_MANAGER}&force=true{dry_run}");
        let body = Some(("application/apply-patch+yaml", &object));
        let attempt = Attempt::on("patch", &kind, &reference);
        Ok(self.send(&attempt, Method::PATCH, path, body).await?.json()?)
    }

    /// Changes an object by a JSON merge patch. A `metadata.resourceVersion` in it is a
    /// precondition.
    pub async fn merge_patch(
        &self,
        object: &ObjectRef,
        patch: &Value,
    ) -> Result<Value, ObjectError> {
        let kind = self.served(object).await?;
        let path = format!("{}?fieldManager={FIELD_MANAGER}", kind.path_of(object)?);
        let body = Some(("application/merge-patch+json", patch));
        let attempt = Attempt::on("patch", &kind, object);
        Ok(self.send(&attempt, Method::PATCH, path, body).await?.json()?)
    }

    /// Starts to delete the object with this UID, and what it owns. Returns false if it was gone
    /// already; another that has since taken its name is left alone.
    pub async fn delete(&self, object: &ObjectRef, uid: &str) -> Result<bool, ObjectError> {
        let Some(kind) = self.kind(&object.api_version, &object.kind).await? else {
            return Ok(false);
        };
        let options = json!({"preconditions": {"uid": uid}, "propagationPolicy": "Background"});
        let (attempt, path) = (Attempt::on("delete", &kind, object), kind.path_of(object)?);
        match self.send(&attempt, Method::DELETE, path, Some(("application/json", &options))).await
        {
            Ok(_) => Ok(true),
            Err(ObjectError::NotFound(_)) => Ok(false),
            Err(conflict @ ObjectError::Conflict(_)) => match self.get(object).await? {
                Some(live) if live["metadata"]["uid"] == uid => Err(conflict),
                _ => Ok(false),
            },
            Err(error) => Err(error),
        }
    }

    async fn served(&self, object: &ObjectRef) -> Result<ApiKind, ObjectError> {
        let ObjectRef { api_version, kind, .. } = object;
        self.kind(api_version, kind).await?.ok_or_else(|| ObjectError::UnknownKind {
            api_version: api_version.clone(),
            kind: kind.clone(),
        })
    }

    async fn send(
        &self,
        attempt: &Attempt<'_>,
        method: Method,
        path: String,
        body: Option<(&'static str, &Value)>,
    ) -> Result<Reply, ObjectError> {
        let body = body.map(|(content_type, json)| (content_type, json.to_string().into_bytes()));
        let call = Call { method, body, deadline: DEADLINE, ..Call::get(path, attempt.action()) };
        let reply = self.client.call(call).await?;
        match reply.status {
            200..300 => Ok(reply),
            _ => Err(attempt.failure(&reply)),
        }
    }
}

/// The items of a JSON array; anything else has none.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// The text of a JSON string; anything else is empty.
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}
