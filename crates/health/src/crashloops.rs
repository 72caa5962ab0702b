//! Lists the pods that keep crashing, and deletes them on request.

use std::cmp::Reverse;

use berth_kube::{Call, ClusterClient, ClusterError, ListParams, Metadata};
use berth_model::{Namespace, Selector};
use futures::StreamExt;
use http::Method;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, PodStatus};
use kube::api::{DeleteParams, Preconditions};
use serde::Deserialize;
use serde_json::json;

const DELETES_AT_ONCE: usize = 8;

/// Which crash-looping pods are meant. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only those in this namespace.
    pub namespace: Option<Namespace>,
    /// Only those whose labels match.
    pub selector: Selector,
    /// Only those whose looping container has restarted at least this often.
    pub min_restarts: u32,
}

/// A pod with a container that keeps crashing. Only [`list`] makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CrashLoop {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub node: String,
    /// Its controller, as `Kind/name`. With none, nothing replaces it once it is deleted.
    pub owner: Option<String>,
    /// Of its looping containers, the one that has restarted most.
    pub container: String,
    /// That container's restart count.
    pub restarts: u32,
    /// How that container last ended.
    pub last_exit: Option<Exit>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exit {
    pub exit_code: i32,
    /// Such as `Error` or `OOMKilled`.
    pub reason: String,
}

/// What became of one pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// It was deleted, with its usual grace period.
    Deleted,
    /// In a dry run: the server would have deleted it.
    WouldDelete,
    Gone,
    /// Another pod has its name now, and was left alone.
    Replaced,
    /// The server refused, or did not answer.
    Failed(ClusterError),
}

/// The crash-looping pods that `filter` means, most restarts first.
pub async fn list(client: &ClusterClient, filter: &Filter) -> Result<Vec<CrashLoop>, ClusterError> {
    let (path, action) = match &filter.namespace {
        Some(namespace) => (
            format!("/api/v1/namespaces/{namespace}/pods"),
            format!("list pods in the namespace {namespace}"),
        ),
        None => ("/api/v1/pods".into(), "list pods".into()),
    };
    let params = ListParams::default().labels(&filter.selector.to_string());
    let params = params.fields("status.phase!=Succeeded,status.phase!=Failed");
    let keep = |pod: Pod| pod.crash_loop().filter(|found| found.restarts >= filter.min_restarts);
    let mut pods = client.list(&path, params, &action, keep).await?;
    pods.sort_by_key(|pod| Reverse(pod.restarts));
    Ok(pods)
}

/// Deletes exactly these pods, and says what became of each, in order. A dry run is the server's,
/// so it shows a missing permission too.
pub async fn delete(client: &ClusterClient, pods: &[CrashLoop], dry_run: bool) -> Vec<Deletion> {
    let deletes: Vec<_> = pods.iter().map(|pod| delete_one(client, pod, dry_run)).collect();
    futures::stream::iter(deletes).buffered(DELETES_AT_ONCE).collect().await
}

async fn delete_one(client: &ClusterClient, pod: &CrashLoop, dry_run: bool) -> Deletion {
    let CrashLoop { namespace, name, uid, .. } = pod;
    // With a body, the server ignores the query, so the dry run must be asked for here.
    let same = Preconditions { uid: Some(uid.clone()), resource_version: None };
    let options = json!(DeleteParams { dry_run, ..DeleteParams::default().preconditions(same) });
    let call = Call {
        method: Method::DELETE,
        body: Some(("application/json", options.to_string().into())),
        ..Call::get(
            format!("/api/v1/namespaces/{namespace}/pods/{name}"),
            format!("delete pods in the namespace {namespace}"),
        )
    };
    let outcome = client.call(call).await.and_then(|reply| match reply.status {
        404 => Ok(Deletion::Gone),
        409 => Ok(Deletion::Replaced),
        _ => reply.ok().map(|_| if dry_run { Deletion::WouldDelete } else { Deletion::Deleted }),
    });
    outcome.unwrap_or_else(Deletion::Failed)
}

/// Every pod of a cluster may be read, so of its spec only the node is decoded.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: PodStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
}

fn exit(state: Option<&ContainerState>) -> Option<Exit> {
    let end = state?.terminated.as_ref()?;
    Some(Exit { exit_code: end.exit_code, reason: end.reason.clone().unwrap_or_default() })
}

/// For part of each round, a kubelet shows the latest crash instead of the back-off.
fn is_looping(ContainerStatus { state, last_state, .. }: &ContainerStatus) -> bool {
    let has_failed = |state| exit(state).is_some_and(|exit| exit.exit_code != 0);
    let waiting = state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
    waiting == Some("CrashLoopBackOff")
        || (has_failed(state.as_ref()) && has_failed(last_state.as_ref()))
}

impl Pod {
    fn crash_loop(self) -> Option<CrashLoop> {
        let Self { metadata, spec, status } = self;
        if metadata.deletion_timestamp.is_some() {
            return None;
        }
        let containers =
            status.init_container_statuses.into_iter().chain(status.container_statuses);
        let worst = containers.flatten().filter(is_looping).max_by_key(|c| c.restart_count)?;
        let owner = metadata.owner_references.iter().find(|owner| owner.controller);
        Some(CrashLoop {
            owner: owner.map(|owner| format!("{}/{}", owner.kind, owner.name)),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            node: spec.node_name,
            container: worst.name,
            restarts: worst.restart_count.unsigned_abs(),
            last_exit: exit(worst.state.as_ref()).or(exit(worst.last_state.as_ref())),
        })
    }
}
