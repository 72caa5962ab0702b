//! On the leader, finds the clusters that are not as a tenant should be, and starts the work there.

use std::collections::HashSet;
use std::time::Duration;

use berth_model::cluster::Cluster;
use berth_model::operation::{OperationState, Origin};
use berth_model::tenant::Tenant;
use berth_model::{ClusterName, Error, TenantName};
use berth_runtime::Process;
use berth_store::OperationFilter;
use berth_suspension::{Backoff, Direction, unbarred_tenants};
use futures::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use crate::api::Api;
use crate::api::layer::Caller;
use crate::api::status::Refusal;
use crate::leader::Desk;

/// A new cluster owes every suspension at once, and is not to be flooded.
const STARTS_A_ROUND: usize = 100;
const MAX_UNFINISHED: u64 = 10_000;
const INSPECTED_AT_ONCE: usize = 8;
const INSPECTION_LIMIT: Duration = Duration::from_mins(1);

/// A cluster that lags one generation of a tenant.
type Debt = (TenantName, ClusterName, u64);

/// Two tasks, so that a slow cluster's inspection delays no other's catching up.
pub(super) fn start(process: &mut Process, api: &Api, interval: Duration) {
    let (sweeper, inspector) = (api.clone(), api.clone());
    process.spawn_until_shutdown("sweep of tenants", async move {
        let mut backoff = Backoff::new(interval);
        loop {
            sleep(interval).await;
            if sweeper.leader.is_here()
                && let Err(refusal) = sweeper.start_overdue(&mut backoff).await
            {
                tracing::warn!("cannot sweep the tenants: {}", Error::from(refusal));
            }
        }
    });
    process.spawn_until_shutdown("inspection of suspensions", async move {
        loop {
            sleep(interval).await;
            if inspector.leader.is_here() {
                // The sweep reports a leader that does not answer.
                inspector.inspect_fleet().await.ok();
            }
        }
    });
}

impl Api {
    /// A cluster that does not answer its probes is left until it does.
    async fn start_overdue(&self, backoff: &mut Backoff<Debt>) -> Result<(), Refusal> {
        let find = |desk: &mut Desk, now| {
            let mut debts = HashSet::new();
            for Tenant { name, lagging, generation, .. } in desk.ledger.unsettled_tenants() {
                let answering =
                    lagging.iter().filter(|cluster| desk.ledger.is_answering(cluster, now));
                debts.extend(answering.map(|cluster| (name.clone(), cluster.clone(), *generation)));
            }
            Ok(debts)
        };
        let debts: HashSet<Debt> = self.leader.call(find).await?;
        backoff.retain(|debt| debts.contains(debt));
        if debts.is_empty() {
            return Ok(());
        }

        let directions = [Direction::Suspend, Direction::Resume];
        let filter = OperationFilter {
            kinds: directions.iter().flat_map(|d| [d.in_fleet(), d.in_namespaces()]).collect(),
            subject: Some(String::new()),
            states: vec![OperationState::Pending, OperationState::Running],
            ..OperationFilter::default()
        };
        let unfinished = self.store.operations(&filter, None, MAX_UNFINISHED).await?.into_iter();
        let busy: HashSet<_> =
            unfinished.filter_map(|o| Some((o.spec.task.tenant?, o.spec.task.cluster))).collect();
        let is_busy = |(tenant, cluster, _): &Debt| {
            [None, Some(cluster.clone())]
                .into_iter()
                .any(|place| busy.contains(&(tenant.clone(), place)))
        };
        let due = debts.into_iter().filter(|debt| backoff.is_due(debt) && !is_busy(debt));
        let due: Vec<_> = due.take(STARTS_A_ROUND).collect();
        due.iter().for_each(|debt| backoff.tried(debt.clone()));

        let start = move |desk: &mut Desk, now| {
            let mut started = Vec::new();
            for (name, cluster, generation) in due {
                let tenant = desk.ledger.tenant(&name).tenant;
                if tenant.generation == generation && tenant.lagging.contains(&cluster) {
                    let task = Direction::of(&tenant).on_cluster(name, cluster);
                    let origin =
                        Origin { caller: Caller::default().to_string(), ..Origin::default() };
                    started.push(desk.start(task, origin, None, now)?.spec.id);
                }
            }
            Ok(started)
        };
        self.leader.call(start).await?.iter().for_each(|id| self.wake(&id.to_string()));
        Ok(())
    }

    /// Looks for suspended tenants' namespaces that are new, or have lost their quota.
    async fn inspect_fleet(&self) -> Result<(), Error> {
        let find = |desk: &mut Desk, now| {
            let has_any = desk.ledger.unsettled_tenants().any(|tenant| tenant.is_suspended);
            let clusters = desk.ledger.clusters();
            Ok(clusters
                .filter(|c| has_any && desk.ledger.is_answering(&c.name, now))
                .cloned()
                .collect())
        };
        let clusters: Vec<Cluster> = self.leader.call(find).await?;
        let inspect = |cluster: Cluster| async move {
            if let Ok(Err(refusal)) =
                timeout(INSPECTION_LIMIT, self.inspect_suspensions(&cluster)).await
            {
                tracing::debug!(cluster = %cluster.name, "cannot inspect suspensions: {}", Error::from(refusal));
            }
        };
        stream::iter(clusters).for_each_concurrent(INSPECTED_AT_ONCE, inspect).await;
        Ok(())
    }

    async fn inspect_suspensions(&self, cluster: &Cluster) -> Result<(), Refusal> {
        // What is seen says nothing of a suspension that ends while it is being read.
        let name = cluster.name.clone();
        let find = move |desk: &mut Desk, _| {
            let settled = desk
                .ledger
                .unsettled_tenants()
                .filter(|t| t.is_suspended && !t.lagging.contains(&name));
            Ok(settled.map(|tenant| tenant.name.clone()).collect())
        };
        let mut drifted: Vec<TenantName> = self.leader.call(find).await?;
        if drifted.is_empty() {
            return Ok(());
        }
        let unbarred = unbarred_tenants(&self.connect(cluster).await?).await?;
        drifted.retain(|tenant| unbarred.contains(tenant));
        let name = cluster.name.clone();
        let record = move |desk: &mut Desk, _| {
            drifted.iter().for_each(|tenant| desk.ledger.cluster_drifted(tenant, &name));
            Ok(())
        };
        Ok(self.leader.call(record).await?)
    }
}
