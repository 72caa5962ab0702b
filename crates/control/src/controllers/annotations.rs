//! Watches namespaces for the status annotation, and starts the operations that it asks for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::{Annotated, ClusterClient};
use berth_model::cluster::Cluster;
use berth_model::operation::{Lane, OperationKind, Task};
use berth_model::tenant::AnnotationKey;
use berth_model::{ClusterId, Namespace};
use berth_store::{Cause, OperationFilter, Restraint, Subject};
use berth_suspension::{Direction, reopened, requested, reset_unknown};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::backoff::Backoff;
use super::{Controller, drive};
use crate::leader::LeaderState;
use crate::{Control, Result};

const FIRST_RETRY: Duration = Duration::from_secs(10);
/// A cluster's unfinished operations beyond which no more are started for now.
const MAX_UNFINISHED: usize = 50;

/// How often the requests that are still open are looked at again.
pub(super) fn interval(tenant_sweep: Duration) -> Duration {
    tenant_sweep.min(FIRST_RETRY)
}

/// Keeps one watch for each cluster that has the setting, by the revision of its credentials.
#[derive(Default)]
pub(crate) struct AnnotationController {
    watches: HashMap<(ClusterId, u64, String), AbortOnDropHandle<Infallible>>,
}

impl Controller for AnnotationController {
    const TASK: &str = "find the clusters that have a status annotation";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let find = |state: &mut LeaderState| {
            let probed = state.ledger.clusters().filter(|cluster| cluster.is_probed());
            let keyed =
                probed.filter_map(|it| Some((it.settings.status_annotation.clone()?, it.clone())));
            Ok(keyed.collect::<Vec<_>>())
        };
        let wanted = control.leader.call(find).await?;
        let mut before = std::mem::take(&mut self.watches);
        for (key, cluster) in wanted {
            let id = (cluster.id, cluster.credentials_revision, key.as_str().into());
            let running = before.remove(&id).filter(|task| !task.is_finished());
            let task = running.unwrap_or_else(|| {
                let span = tracing::info_span!(target: berth_telemetry::UNTRACED, "watch", cluster = %cluster.name);
                let every = interval(control.settings.tenant_sweep_interval);
                let watch = drive(AnnotationWatch::new(cluster, key), every, Arc::clone(control));
                AbortOnDropHandle::new(tokio::spawn(watch.instrument(span)))
            });
            self.watches.insert(id, task);
        }
        Ok(())
    }

    fn wake_up(control: &Control) -> Option<&Notify> {
        Some(&control.clusters_changed)
    }
}

/// A namespace's UID and request, with its tenant's generation and whether this cluster lags it: a
/// resume that the tenant's suspension refused is worth another try when either changes.
type Request = (String, Direction, u64, bool);

pub(crate) struct AnnotationWatch {
    cluster: Cluster,
    key: AnnotationKey,
    backoff: Backoff<Request>,
}

impl Controller for AnnotationWatch {
    const TASK: &str = "watch the namespaces' annotations";

    /// Returns only when the watch fails.
    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let (client, key) = (control.connect(&self.cluster).await?, self.key.clone());
        let (sender, mut found) = watch::channel(BTreeMap::new());
        let answer = async {
            loop {
                timeout(interval(control.settings.tenant_sweep_interval), found.changed())
                    .await
                    .ok();
                let namespaces = found.borrow_and_update().clone();
                // A cluster that does not let Berth list quotas still has its requests heard.
                let reopened = self.reopened(control, &client).await.unwrap_or_default();
                let started = self
                    .start_requested(control, namespaces.clone(), reopened)
                    .await
                    .map_err(Into::into);
                if let Err(failure) = started.and(reset_unknown(&client, &key, &namespaces).await) {
                    tracing::warn!("cannot act on the namespaces' annotations: {failure}");
                }
            }
        };
        tokio::select! {
            error = client.follow_annotation(key.as_str(), &sender) => Err(error.into()),
            never = answer => never,
        }
    }
}

impl AnnotationWatch {
    pub(crate) fn new(cluster: Cluster, key: AnnotationKey) -> Self {
        Self { cluster, key, backoff: Backoff::new(FIRST_RETRY) }
    }

    async fn reopened(
        &self,
        control: &Control,
        client: &ClusterClient,
    ) -> Result<BTreeMap<Namespace, Annotated>> {
        Ok(reopened(client, control.store.restraints(&self.cluster).complete().await?).await?)
    }

    /// Those that are `reopened` are suspended again, unless they ask for a resume.
    pub(crate) async fn start_requested(
        &mut self,
        control: &Control,
        mut namespaces: BTreeMap<Namespace, Annotated>,
        reopened: BTreeMap<Namespace, Annotated>,
    ) -> Result<()> {
        // In this order, so that an operation which ends meanwhile is seen in one or the other.
        let (busy, cluster) = (self.busy_namespaces(control).await?, &self.cluster.name);
        let mut suspended = HashSet::new();
        for restraint in control.store.restraints(&self.cluster).complete().await? {
            if let Restraint {
                subject: Subject::Namespace(_, uid),
                cause: Cause::Annotation(_),
                ..
            } = restraint
            {
                suspended.insert(uid);
            }
        }

        for (name, annotated) in reopened {
            suspended.remove(&annotated.uid);
            if namespaces.get(&name).and_then(|it| requested(&name, it)).is_none() {
                namespaces.insert(name, annotated);
            }
        }

        let (mut open, mut places) = (HashSet::new(), MAX_UNFINISHED.saturating_sub(busy.len()));
        for (name, annotated @ Annotated { uid, tenant, .. }) in &namespaces {
            let Some(direction) = requested(name, annotated) else { continue };
            if direction == Direction::Suspend && suspended.contains(uid) {
                continue;
            }
            let mut request = (uid.clone(), direction, 0, false);
            if let (Some(tenant), Direction::Resume) = (tenant, direction) {
                let tenant = control.store.tenant(tenant).await?;
                (request.2, request.3) = (tenant.generation, tenant.lagging.contains(cluster));
            }
            open.insert(request.clone());
            if places > 0 && !busy.contains(name.as_str()) && self.backoff.is_due(&request) {
                let task = match tenant {
                    Some(tenant) => direction.on_cluster(tenant.clone(), cluster.clone()),
                    None => Task {
                        lane: Lane::Namespace(cluster.clone(), name.clone()),
                        ..Task::on_cluster(direction.in_namespaces(), cluster.clone())
                    },
                };
                // The caller is anonymous, since nothing shows who set an annotation.
                let task = Task { subject: name.to_string(), ..task };
                let leader = control.leader.warmed_up().await;
                leader.call(|state| state.start_operation(task, None)).await?;
                self.backoff.tried(request);
                places -= 1;
            }
        }
        self.backoff.retain(|request| open.contains(request));
        Ok(())
    }

    /// The namespaces that an operation is still to work on.
    async fn busy_namespaces(&self, control: &Control) -> Result<HashSet<String>> {
        let kinds = vec![OperationKind::SuspendNamespaces, OperationKind::ResumeNamespaces];
        let cluster = Some(self.cluster.name.clone());
        let filter = OperationFilter { cluster, kinds, ..Default::default() };
        let subjects =
            control.unfinished(filter, 10_000).await?.into_iter().map(|it| it.spec.task.subject);
        Ok(subjects.filter(|name| !name.is_empty()).collect())
    }
}
