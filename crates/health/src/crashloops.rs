//! Lists the pods that keep crashing, and deletes them on request.

use std::cmp::Reverse;

use berth_kube::{Call, ClusterClient, ClusterError};
use berth_model::{Namespace, Selector};
use futures::StreamExt;
use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::read::{self, Metadata};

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
    /// The pod's namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its node.
    pub node: String,
    /// Its controller, as `Kind/name`. With none, nothing replaces it once it is deleted.
    pub owner: Option<String>,
    /// Of its looping containers, the one that has restarted most.
    pub container: String,
    /// How often.
    pub restarts: u32,
    /// How that container last ended.
    pub last_exit: Option<Exit>,
}

/// How a container ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    /// Its exit code.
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
    /// It had already gone.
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
    let selector = filter.selector.to_string();
    let parameters = [
        ("labelSelector", selector.as_str()),
        ("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed"),
    ];
    let keep = |pod: Pod| pod.crash_loop().filter(|found| found.restarts >= filter.min_restarts);
    let mut pods = read::list(client, &path, &parameters, &action, keep).await?;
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
    let options = json!({
        "apiVersion": "v1",
        "kind": "DeleteOptions",
        "preconditions": {"uid": uid},
        "dryRun": dry_run.then_some(["All"]),
    });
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_count: u32,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Waiting>,
    terminated: Option<Exit>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
}

impl State {
    fn has_failed(&self) -> bool {
        self.terminated.as_ref().is_some_and(|exit| exit.exit_code != 0)
    }
}

impl Container {
    /// For part of each round, a kubelet shows the latest crash instead of the back-off.
    fn is_looping(&self) -> bool {
        self.state.waiting.as_ref().is_some_and(|waiting| waiting.reason == "CrashLoopBackOff")
            || (self.state.has_failed() && self.last_state.has_failed())
    }
}

impl Pod {
    fn crash_loop(self) -> Option<CrashLoop> {
        let Self { metadata, spec, status } = self;
        if metadata.deletion_timestamp.is_some() {
            return None;
        }
        let containers =
            status.init_container_statuses.into_iter().chain(status.container_statuses);
        let worst = containers.filter(Container::is_looping).max_by_key(|c| c.restart_count)?;
        let owner = metadata.owner_references.iter().find(|owner| owner.controller);
        Some(CrashLoop {
            owner: owner.map(|owner| format!("{}/{}", owner.kind, owner.name)),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            node: spec.node_name,
            container: worst.name,
            restarts: worst.restart_count,
            last_exit: worst.state.terminated.or(worst.last_state.terminated),
        })
    }
}
