//! Reads, applies and deletes objects of any kind, through kube's `Api<DynamicObject>`.
//!
//! This layer adds what kube lacks: a deadline on every call, and errors that never quote a Secret.
//! The dialer turns kube's retries off, and the telemetry filter its logs, which quote replies.

mod apply_patch;
pub mod diff;
mod discovery;
mod error;
mod metadata;
mod reference;
mod rehearsal;
pub(crate) mod request;
mod wait;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestStatus};
use kube::Resource;
pub use kube::ResourceExt;
pub use kube::api::DynamicObject;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
pub use kube::core::Selector;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::discovery::ApiKind;
pub use self::error::ObjectError;
pub(crate) use self::error::one_line;
pub use self::metadata::ObjectExt;
pub use self::reference::ObjectRef;
pub use self::rehearsal::Rehearsed;
pub use self::wait::{OnWait, Pending, Wait, WaitError};
use crate::list::paginate;
use crate::{ClusterClient, ClusterError};

pub(crate) type Result<T, E = ObjectError> = std::result::Result<T, E>;

/// The name under which the API server records the fields that Berth has set.
pub const FIELD_MANAGER: &str = "berth";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Commit,
    /// The server checks the write and answers as if it had stored it.
    DryRun,
}

/// A cluster's objects. It caches discovery, so keep it for one task only.
pub struct Objects {
    client: kube::Client,
    /// The kinds found so far, by API version.
    kinds: Mutex<BTreeMap<String, Vec<ApiKind>>>,
}

impl ClusterClient {
    pub fn objects(&self) -> Objects {
        Objects { client: request::with_http_status(self.client.clone()), kinds: Mutex::default() }
    }
}

impl Objects {
    /// The object, or `None` if there is none or its kind is not served.
    pub async fn get(&self, object: &ObjectRef) -> Result<Option<DynamicObject>> {
        let read = async {
            let request = self.request("get", object).await?;
            request.send(request.api.get(&object.name)).await
        };
        unless_absent(read.await)
    }

    /// Like [`Self::get`], for a built-in kind.
    pub async fn get_as<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<K>> {
        let object = ObjectRef::new(&K::api_version(&()), &K::kind(&()), namespace, name);
        self.get(&object).await?.map(typed).transpose()
    }

    /// The objects that match a label selector, in one namespace or all. A kind that is not served
    /// has none.
    pub async fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<DynamicObject>> {
        self.select(api_version, kind, namespace, ListParams::default().labels(selector)).await
    }

    /// Like [`Self::list`], for a built-in kind and by any selector.
    pub async fn list_as<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<K>> {
        let found = self.select(&K::api_version(&()), &K::kind(&()), namespace, params).await?;
        found.into_iter().map(typed).collect()
    }

    async fn select(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<DynamicObject>> {
        let Some(kind) = self.kind(api_version, kind).await? else { return Ok(Vec::new()) };
        // The items of a built-in kind's list do not say what they are.
        let (types, mut found) = (DynamicObject::new("", &kind.resource).types, Vec::new());
        let request = &self.collection("list", kind, namespace);
        let fetch = |params| async move { request.send(request.api.list(&params)).await };
        paginate(params, fetch, |item| found.push(DynamicObject { types: types.clone(), ..item }))
            .await?;
        Ok(found)
    }

    /// Makes an object. Unlike an apply, it is a [`ObjectError::Conflict`] if the name is taken.
    pub async fn create(&self, object: &Value, write: Write) -> Result<DynamicObject> {
        let reference = ObjectRef::of(object)?;
        let request = self.request("create", &reference).await?;
        let object = DynamicObject::deserialize(object)
            .map_err(|_| reference.invalid("its metadata is malformed"))?;
        let field_manager = Some(FIELD_MANAGER.into());
        let params = PostParams { dry_run: write == Write::DryRun, field_manager };
        request.send(request.api.create(&params, &object)).await
    }

    /// Applies an object on the server, taking back any field that another manager has changed. A
    /// `metadata.uid` or `metadata.resourceVersion` in it is a precondition.
    pub async fn apply(&self, object: &Value, write: Write) -> Result<DynamicObject> {
        let (reference, mut object) = (ObjectRef::of(object)?, object.clone());
        let request = self.request("patch", &reference).await?;
        if !request.kind.namespaced {
            object["metadata"].as_object_mut().and_then(|fields| fields.remove("namespace"));
        }
        let mut params = PatchParams::apply(FIELD_MANAGER).force();
        params.dry_run = write == Write::DryRun;
        request.send(request.api.patch(&reference.name, &params, &Patch::Apply(&object))).await
    }

    /// Changes an object by a JSON merge patch. A `metadata.resourceVersion` in it is a
    /// precondition.
    pub async fn merge_patch(&self, object: &ObjectRef, patch: &Value) -> Result<DynamicObject> {
        let request = self.request("patch", object).await?;
        // Despite its name, this only sets the field manager.
        let params = PatchParams::apply(FIELD_MANAGER);
        request.send(request.api.patch(&object.name, &params, &Patch::Merge(patch))).await
    }

    /// Starts to delete the object with this UID, and what it owns. Returns false if it was gone
    /// already; another that has since taken its name is left alone.
    pub async fn delete(&self, object: &ObjectRef, uid: &str) -> Result<bool> {
        let same = Preconditions { uid: Some(uid.into()), resource_version: None };
        let params = DeleteParams::background().preconditions(same);
        let delete = async {
            let request = self.request("delete", object).await?;
            request.send(request.api.delete(&object.name, &params)).await.map(drop)
        };
        match unless_absent(delete.await) {
            Err(conflict @ ObjectError::Conflict(_)) => match self.get(object).await? {
                Some(live) if live.uid_str() == uid => Err(conflict),
                _ => Ok(false),
            },
            deleted => Ok(deleted?.is_some()),
        }
    }

    /// Like [`Self::delete`], for an object that was read.
    pub async fn delete_live(&self, live: &DynamicObject) -> Result<()> {
        self.delete(&ObjectRef::of_live(live), live.uid_str()).await.map(drop)
    }

    /// A token for a ServiceAccount. The server may shorten the `lifetime`, and refuses one under
    /// ten minutes.
    pub async fn request_token(
        &self,
        account: &ObjectRef,
        lifetime: Duration,
    ) -> Result<TokenRequestStatus> {
        let mut request = self.request("create", account).await?;
        // For errors, which name the resource as RBAC does.
        request.kind.resource.plural += "/token";
        let (params, body) =
            (PostParams::default(), json!({"spec": {"expirationSeconds": lifetime.as_secs()}}));
        let create = request.api.create_subresource("token", &account.name, &params, &body);
        let issued: TokenRequest = request.send(create).await?;
        Ok(issued.status.ok_or_else(|| ClusterError::undecodable(&request.action()))?)
    }
}

fn unless_absent<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(ObjectError::NotFound(_) | ObjectError::UnknownKind { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn typed<K: DeserializeOwned>(live: DynamicObject) -> Result<K> {
    Ok(K::deserialize(json!(live)).map_err(|_| ClusterError::undecodable("read an object"))?)
}

/// The items of an array in a manifest; anything else has none.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// The text of a string in a manifest; anything else is empty.
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}
