//! Takes back what ended allocations were granted, and forgets environments that never began.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use berth_environments::ManagedNamespace;
use berth_model::environment::Environment;
use berth_model::{AllocationId, Error, Reason};
use berth_store::environments::{EnvironmentFilter, Grant};
use tokio::time::{sleep, timeout};

use crate::api::Api;
use crate::api::status::Refusal;
use crate::leader::Desk;

const EVERY: Duration = Duration::from_secs(1);
const PER_SWEEP: u64 = 32;
/// For one grant. It is also the time between two tries.
const PATIENCE: Duration = Duration::from_secs(10);

/// The grants that this process has made, so that a release reads nothing to find that it has none.
#[derive(Clone, Default)]
pub(in crate::api) struct Granted(Arc<Mutex<HashMap<AllocationId, Grant>>>);

impl Granted {
    fn lock(&self) -> MutexGuard<'_, HashMap<AllocationId, Grant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Api {
    pub(super) async fn remember(&self, grant: &Grant) -> Result<(), Refusal> {
        self.store.apply(vec![self.store.put_grant(grant, berth_runtime::now())]).await?;
        self.granted.lock().insert(grant.allocation, grant.clone());
        Ok(())
    }

    /// Revokes an ended allocation's credentials now, if it can. The sweep does the rest.
    pub(in crate::api) async fn revoke_credentials(&self, allocation: AllocationId) {
        let grant = self.granted.lock().remove(&allocation);
        if let Some(grant) = grant {
            self.clone().settle(grant).await;
        }
    }

    async fn settle(self, grant: Grant) {
        let silence = |_| Err(Error::new(Reason::ClusterUnavailable, "no answer").into());
        let settled = timeout(PATIENCE, self.take_back(&grant)).await.unwrap_or_else(silence);
        if let Err(error) = settled.map_err(Error::from) {
            let Grant { cluster, namespace, .. } = grant;
            tracing::warn!(%error, %cluster, %namespace, "cannot take a namespace back yet");
        }
    }

    async fn take_back(&self, grant: &Grant) -> Result<(), Refusal> {
        // A cluster that has been deleted took its credentials along.
        if let Some(cluster) = self.store.cluster(&grant.cluster).await? {
            let objects = self.connect(&cluster).await?.objects();
            let home = ManagedNamespace {
                namespace: grant.namespace.clone(),
                owner: grant.allocation,
                tenant: None,
                environment: None,
            };
            match grant.is_abandoned {
                true => home.remove(&objects).await?,
                false => home.revoke(&objects).await?,
            }
        }
        self.granted.lock().remove(&grant.allocation);
        Ok(self.store.apply(vec![self.store.delete_grant(grant.allocation)]).await?)
    }

    pub(super) async fn sweep_namespaces(self) {
        loop {
            sleep(EVERY).await;
            if self.leader.is_here() {
                // Either meets an outage that others report, and comes again.
                self.sweep_grants().await.ok();
                self.sweep_unbegun().await.ok();
            }
        }
    }

    async fn sweep_grants(&self) -> Result<(), Refusal> {
        let now = berth_runtime::now();
        for grant in self.store.due_grants(now, PER_SWEEP).await? {
            self.store
                .apply(vec![self.store.postpone_grant(grant.allocation, now + PATIENCE)])
                .await?;
            // One hung cluster delays no other.
            tokio::spawn(self.clone().settle(grant));
        }
        Ok(())
    }

    /// A first deploy that is cancelled before its turn never runs, so it cannot clean up.
    async fn sweep_unbegun(&self) -> Result<(), Refusal> {
        let filter = EnvironmentFilter { only_pending: true, ..Default::default() };
        for pending in self.store.environments(&filter, None, None).await? {
            // Read again, since its deploy may have both begun and ended meanwhile.
            if self.live_operation(&pending.key).await?.is_some()
                || self.store.environment(&pending.key).await?.as_ref() != Some(&pending)
            {
                continue;
            }
            let (writes, Environment { allocation, .. }) =
                (self.store.delete_environment(&pending), pending);
            let forget = move |desk: &mut Desk, now| {
                // One that is not in memory ended long ago.
                desk.ledger.release(allocation, now).ok();
                writes.into_iter().for_each(|write| desk.write(write));
                Ok(())
            };
            self.leader.call(forget).await?;
        }
        Ok(())
    }
}
