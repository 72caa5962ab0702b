//! Brings each cluster to what its tenants' suspensions say.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use berth_model::cluster::Cluster;
use berth_model::tenant::Tenant;
use berth_model::{ClusterName, TenantName};
use berth_store::OperationFilter;
use berth_suspension::{Direction, unbarred_tenants};
use futures::{StreamExt, stream};
use tokio::time::timeout;

use super::Controller;
use super::backoff::Backoff;
use crate::leader::LeaderState;
use crate::{Control, Result};

/// A new cluster lags every suspension at once, and is not to be flooded.
const STARTS_A_ROUND: usize = 100;
const MAX_UNFINISHED: u64 = 10_000;
const INSPECTED_AT_ONCE: usize = 8;
const INSPECTION_LIMIT: Duration = Duration::from_mins(1);

/// A cluster that has yet to carry out one generation of a tenant's suspension.
type Lag = (TenantName, ClusterName, u64);

/// Starts an operation on each cluster that lags, once it answers its probes.
pub(crate) struct CatchUpController(Backoff<Lag>);

impl CatchUpController {
    pub(crate) fn new(interval: Duration) -> Self {
        Self(Backoff::new(interval))
    }
}

fn lags(state: &mut LeaderState) -> Result<HashSet<Lag>> {
    let mut lags = HashSet::new();
    for Tenant { name, lagging, generation, .. } in state.ledger.unsettled_tenants() {
        let answering = lagging.iter().filter(|it| state.ledger.is_answering(it, state.now));
        lags.extend(answering.map(|cluster| (name.clone(), cluster.clone(), *generation)));
    }
    Ok(lags)
}

impl Controller for CatchUpController {
    const TASK: &str = "sweep the tenants";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let (Self(backoff), lags) = (self, control.leader.call(lags).await?);
        backoff.retain(|lag| lags.contains(lag));
        if lags.is_empty() {
            return Ok(());
        }

        let directions = [Direction::Suspend, Direction::Resume];
        let kinds = directions.iter().flat_map(|d| [d.in_fleet(), d.in_namespaces()]).collect();
        let filter = OperationFilter { kinds, subject: Some(String::new()), ..Default::default() };
        let unfinished = control.unfinished(filter, MAX_UNFINISHED).await?.into_iter();
        let busy: HashSet<_> =
            unfinished.filter_map(|o| Some((o.spec.task.tenant?, o.spec.task.cluster))).collect();
        let is_busy = |(tenant, cluster, _): &Lag| {
            [None, Some(cluster.clone())].into_iter().any(|on| busy.contains(&(tenant.clone(), on)))
        };
        let due = lags.into_iter().filter(|lag| backoff.is_due(lag) && !is_busy(lag));
        let due: Vec<_> = due.take(STARTS_A_ROUND).collect();
        due.iter().for_each(|lag| backoff.tried(lag.clone()));

        let start = move |state: &mut LeaderState| {
            for (name, cluster, generation) in due {
                let tenant = state.ledger.tenant(&name).tenant;
                if tenant.generation == generation && tenant.lagging.contains(&cluster) {
                    let task = Direction::of(&tenant).on_cluster(name, cluster);
                    state.start_operation(task, None)?;
                }
            }
            Ok(())
        };
        control.leader.call(start).await
    }
}

/// Marks a cluster as lagging where a suspended tenant has a new namespace, or one that has lost its
/// quota. It runs apart from the catching up, which a slow cluster would otherwise delay.
pub(crate) struct DriftController;

impl Controller for DriftController {
    const TASK: &str = "inspect the suspensions";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let find = |LeaderState { ledger, now, .. }: &mut LeaderState| {
            let has_any = ledger.unsettled_tenants().any(|tenant| tenant.is_suspended);
            let answering =
                ledger.clusters().filter(|it| has_any && ledger.is_answering(&it.name, *now));
            Ok(answering.cloned().collect::<Vec<_>>())
        };
        let inspect = |cluster: Cluster| async move {
            if let Ok(Err(error)) = timeout(INSPECTION_LIMIT, inspect(control, &cluster)).await {
                tracing::debug!(cluster = %cluster.name, "cannot inspect suspensions: {error}");
            }
        };
        let clusters = stream::iter(control.leader.call(find).await?);
        clusters.for_each_concurrent(INSPECTED_AT_ONCE, inspect).await;
        Ok(())
    }
}

async fn inspect(control: &Control, cluster: &Cluster) -> Result<()> {
    // Read first: what is then seen says nothing of a suspension that is carried out meanwhile.
    let name = cluster.name.clone();
    let find = move |state: &mut LeaderState| {
        let tenants = state.ledger.unsettled_tenants();
        let suspended = tenants.filter(|it| it.is_suspended && !it.lagging.contains(&name));
        Ok(suspended.map(|tenant| tenant.name.clone()).collect())
    };
    let mut drifted: Vec<TenantName> = control.leader.call(find).await?;
    if drifted.is_empty() {
        return Ok(());
    }
    let restraints = control.store.restraints(cluster).all().await?;
    let unbarred = unbarred_tenants(&control.connect(cluster).await?, restraints).await?;
    drifted.retain(|tenant| unbarred.contains(tenant));
    let name = cluster.name.clone();
    let record = move |state: &mut LeaderState| {
        drifted.iter().for_each(|tenant| state.ledger.cluster_drifted(tenant, &name));
        Ok(())
    };
    control.leader.call(record).await
}
