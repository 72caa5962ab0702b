//! Calls on the cluster that has the objects, each with a deadline.

use std::fmt::Debug;
use std::time::Duration;

use berth_kube::ClusterError;
use futures::FutureExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::api::events::v1::Event as Record;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::events::Event;
use crate::failure::Failure;
use crate::object::{Placement, Status};

const DEADLINE: Duration = Duration::from_secs(10);
const MANAGER: &str = "berth-operator";

pub(crate) struct Hub {
    client: Client,
    /// This replica, as its events name it.
    instance: String,
}

/// `action` completes "the user may not ...".
async fn within<T>(
    action: &str,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    let answer = tokio::time::timeout(DEADLINE, call).await;
    let answer = answer.map_err(|_| ClusterError::silent(DEADLINE, action))?;
    answer.map_err(|error| Failure::of_hub(&error, action))
}

async fn get<K>(api: Api<K>, name: &str) -> Result<Option<K>, Failure>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    within(&format!("get {}", K::plural(&())), api.get_opt(name)).await
}

impl Hub {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, instance: std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.into()) }
    }

    pub(crate) fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    fn placements_in(&self, namespace: &str) -> Api<Placement> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// What tells this cluster from every other, and from one that is built to replace it.
    pub(crate) async fn id(&self) -> Result<String, Failure> {
        let uid = self.namespace("kube-system").await?.and_then(|it| it.metadata.uid);
        Ok(uid.ok_or_else(|| ClusterError::Server("it has no namespace kube-system".into()))?)
    }

    pub(crate) async fn namespace(&self, name: &str) -> Result<Option<Namespace>, Failure> {
        get(self.all(), name).await
    }

    pub(crate) async fn config_map(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<ConfigMap>, Failure> {
        get(Api::namespaced(self.client.clone(), namespace), name).await
    }

    /// As it is now, which a cache cannot say.
    pub(crate) async fn placement(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Placement>, Failure> {
        get(self.placements_in(namespace), name).await
    }

    /// Like every write, it fails if the object has changed since it was read.
    pub(crate) async fn set_finalizers(
        &self,
        object: &Placement,
        finalizers: Vec<String>,
    ) -> Result<Placement, Failure> {
        let version = &object.metadata.resource_version;
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}}),
        );
        let options = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let api = self.placements_in(object.namespace());
        let patched = api.patch(object.name(), &options, &patch).map(|answer| match answer {
            // Another replica has let it go.
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            answer => answer.map(Some),
        });
        within("patch placements", patched).await?.ok_or(Failure::Outdated)
    }

    pub(crate) async fn set_status(
        &self,
        object: &Placement,
        status: &Status,
    ) -> Result<(), Failure> {
        let new = Placement { status: Some(status.clone()), ..object.clone() };
        let options = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        let api = self.placements_in(object.namespace());
        within("update placements/status", api.replace_status(object.name(), &options, &new))
            .await
            .map(drop)
    }

    /// Its name comes of the object's version, so that no replica or retry tells it twice. kube's
    /// recorder would instead fold every event of one reason into the first one's note.
    pub(crate) async fn publish(&self, object: &Placement, event: Event) {
        let ObjectMeta { uid, resource_version, .. } = object.metadata.clone();
        let name = [uid, resource_version, Some(event.reason.to_lowercase())]
            .map(Option::unwrap_or_default);
        let record = Record {
            metadata: ObjectMeta { name: Some(name.join(".")), ..ObjectMeta::default() },
            regarding: Some(object.object_ref(&())),
            type_: Some(event.kind.to_string()),
            reason: Some(event.reason),
            note: Some(event.note),
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(MANAGER.into()),
            reporting_instance: Some(self.instance.clone()),
            ..Record::default()
        };
        let api = Api::namespaced(self.client.clone(), object.namespace());
        match within("create events", api.create(&PostParams::default(), &record)).await {
            Ok(_) => {
                tracing::info!(reason = record.reason, "{:?}", record.note.unwrap_or_default())
            }
            Err(Failure::Outdated) => {}
            Err(error) => {
                tracing::warn!(%error, reason = record.reason, "an event was not recorded")
            }
        }
    }
}
