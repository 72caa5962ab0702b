//! Watches a cluster's namespaces for the status annotation, and raises the operations it asks for.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use berth_core::{
    AnnotationKey, Cluster, ClusterName, Namespace, OperationKind, OperationState, Task,
};
use berth_kube::{Annotated, ClusterClient, Dialer};
use berth_operations::{Failure, LeaderLink};
use berth_proto::internal::StartOperationRequest;
use berth_proto::internal::worker_service_client::WorkerServiceClient;
use berth_store::{Cause, OperationFilter, Store, Subject};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::annotation::{self, NORMAL};
use super::faults::Faults;
use super::{Backoff, Direction, namespaces};

/// Nothing shows who set an annotation.
const CALLER: &str = "anonymous";
const FIRST_RETRY: Duration = Duration::from_secs(10);
/// A cluster's unfinished operations beyond which no more are raised for now.
const MAX_UNFINISHED: usize = 50;

type Found = BTreeMap<Namespace, Annotated>;
/// A namespace's UID and request, with its tenant's generation and whether this cluster lags it: a
/// resume that the tenant's suspension refused is worth another try when either changes.
type Request = (String, Direction, u64, bool);

/// One cluster's watcher.
pub struct Sentry {
    /// The database.
    pub store: Store,
    /// How to reach the cluster.
    pub dialer: Dialer,
    /// The cluster.
    pub cluster: ClusterName,
    /// How often its settings, and the requests that are still open, are read again.
    pub interval: Duration,
}

impl Sentry {
    /// Does nothing but read the cluster's settings, for as long as they name no annotation.
    pub async fn run(self) -> Infallible {
        let (link, mut last) = (LeaderLink::new(self.store.clone()), None);
        loop {
            // Boxed, so that a cluster with no annotation to watch does not keep the room for it.
            let failure = Box::pin(self.watch(&link)).await.err().map(|failure| failure.message);
            if let Some(failure) = failure.as_ref().filter(|_| failure != last) {
                tracing::warn!("cannot watch the namespaces' annotations: {failure}");
            }
            last = failure;
            sleep(self.interval).await;
        }
    }

    async fn settings(&self) -> Result<Option<(Cluster, AnnotationKey)>, Failure> {
        let cluster = self.store.cluster(&self.cluster).await?;
        Ok(cluster.and_then(|cluster| {
            cluster.settings.status_annotation.clone().map(|key| (cluster, key))
        }))
    }

    /// Returns when the setting changes.
    async fn watch(&self, link: &LeaderLink) -> Result<(), Failure> {
        let Some((cluster, key)) = self.settings().await? else { return Ok(()) };
        let client =
            berth_operations::connect::<Failure>(&self.store, &self.dialer, &cluster).await?;
        let (sender, mut found) = watch::channel(Found::new());
        let answer = async {
            let mut backoff = Backoff::new(FIRST_RETRY);
            loop {
                timeout(self.interval, found.changed()).await.ok();
                if self.settings().await?.is_none_or(|(_, now)| now != key) {
                    return Ok(());
                }
                let asking = found.borrow_and_update().clone();
                let raised = self.raise(link, &cluster, &asking, &mut backoff).await;
                if let Err(failure) = raised.and(reset_unknown(&client, &key, &asking).await) {
                    tracing::warn!("cannot act on the namespaces' annotations: {failure}");
                }
            }
        };
        tokio::select! {
            error = client.follow_annotation(key.as_str(), &sender) => Err(error.into()),
            ended = answer => ended,
        }
    }

    async fn raise(
        &self,
        link: &LeaderLink,
        cluster: &Cluster,
        found: &Found,
        backoff: &mut Backoff<Request>,
    ) -> Result<(), Failure> {
        // In this order, so that an operation which ends meanwhile is seen in one or the other.
        let busy = self.unfinished().await?;
        let mut suspended = BTreeSet::new();
        for restraint in self.store.restraints(cluster).complete().await? {
            if let (Subject::Namespace(_, uid), Cause::Annotation(_)) =
                (restraint.subject, restraint.cause)
            {
                suspended.insert(uid);
            }
        }

        let (mut open, mut places) = (HashSet::new(), MAX_UNFINISHED.saturating_sub(busy.len()));
        for (name, Annotated { uid, tenant, value }) in found {
            let Some(direction) = Direction::asked_by(value) else { continue };
            let is_done = direction == Direction::Suspend && suspended.contains(uid);
            if is_done || namespaces::has_system_name(name.as_str()) {
                continue;
            }
            let mut request = (uid.clone(), direction, 0, false);
            if let (Some(tenant), Direction::Resume) = (tenant, direction) {
                let tenant = self.store.tenant(tenant).await?;
                (request.2, request.3) =
                    (tenant.generation, tenant.lagging.contains(&self.cluster));
            }
            open.insert(request.clone());
            if places > 0 && !busy.contains(name.as_str()) && backoff.is_due(&request) {
                let (kind, cluster) = (direction.in_namespaces(), self.cluster.clone());
                let task = match tenant {
                    Some(tenant) => Task::for_tenant(kind, tenant.clone(), Some(cluster)),
                    None => Task {
                        lane: format!("namespace/{cluster}/{name}"),
                        ..Task::on_cluster(kind, cluster)
                    },
                };
                let task = serde_json::to_string(&Task { subject: name.to_string(), ..task })?;
                let mut leader = WorkerServiceClient::new(link.client(CALLER).await?.channel());
                leader
                    .start_operation(StartOperationRequest { task, ..Default::default() })
                    .await?;
                backoff.tried(request);
                places -= 1;
            }
        }
        backoff.retain(|request| open.contains(request));
        Ok(())
    }

    /// The namespaces that an operation is still to work on.
    async fn unfinished(&self) -> Result<BTreeSet<String>, Failure> {
        let filter = OperationFilter {
            cluster: Some(self.cluster.clone()),
            kinds: vec![OperationKind::SuspendNamespaces, OperationKind::ResumeNamespaces],
            states: vec![OperationState::Pending, OperationState::Running],
            ..OperationFilter::default()
        };
        let operations = self.store.operations(&filter, None, 10_000).await?.into_iter();
        Ok(operations.map(|o| o.commission.task.subject).filter(|name| !name.is_empty()).collect())
    }
}

async fn reset_unknown(
    client: &ClusterClient,
    key: &AnnotationKey,
    found: &Found,
) -> Result<(), Failure> {
    let (objects, mut faults) = (client.objects(), Faults::default());
    for (name, Annotated { value, .. }) in found {
        if value != NORMAL
            && Direction::asked_by(value).is_none()
            && !namespaces::has_system_name(name.as_str())
        {
            tracing::info!(namespace = %name, "its annotation has an unknown value, and is set to {NORMAL}");
            faults.note(annotation::reset(&objects, name, key.as_str(), value).await);
        }
    }
    faults.finish()
}
