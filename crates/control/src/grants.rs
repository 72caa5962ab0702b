//! Takes back the credentials and the namespaces of allocations that have ended.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use berth_kube::Kubeconfig;
use berth_kube::objects::Objects;
use berth_model::budget::BudgetKey;
use berth_model::{AllocationId, ClusterName, Error, listed};
use berth_store::grants::{Ending, Grant};
use futures::{StreamExt, stream};

use crate::budgets::{WAIT, in_time, namespace_of, refusal};
use crate::leader::LeaderState;
use crate::{Control, Result};

const AT_ONCE: usize = 16;

/// The allocations that this process has made a grant for, so that a release reads nothing to find
/// that it has none.
#[derive(Default)]
pub(crate) struct Grants(Mutex<HashSet<AllocationId>>);

impl Grants {
    fn lock(&self) -> MutexGuard<'_, HashSet<AllocationId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key_of(grant: &Grant) -> BudgetKey {
    BudgetKey { namespace: grant.namespace.clone(), cluster: grant.cluster.clone() }
}

impl Control {
    pub(crate) async fn remember(&self, grant: &Grant) -> Result<()> {
        self.store.apply(vec![self.store.put_grant(grant, self.now())?]).await?;
        self.grants.lock().insert(grant.allocation);
        Ok(())
    }

    /// Revokes an ended allocation's credentials now, if it can. A controller does the rest.
    pub(crate) async fn revoke_credentials(&self, allocation: AllocationId) {
        let has_grant = self.grants.lock().remove(&allocation);
        if has_grant
            && let Ok(Some(grant @ Grant { ending: Ending::Revoke, .. })) =
                self.store.grant(allocation).await
        {
            self.try_to_take_back(grant).await;
        }
    }

    pub(crate) async fn try_to_take_back(&self, grant: Grant) {
        let take_back = async {
            // A cluster that has been deleted took Berth's own credentials along.
            match self.kubeconfig_of(&grant.cluster).await? {
                Some(own) => {
                    self.take_back(&self.dialer.connect(&own).await?.objects(), &own, &grant).await
                }
                None => self.forget(&grant).await,
            }
        };
        let Err(error) = in_time(take_back).await else { return };
        let (key, Grant { cluster, namespace, allocation, ending }) = (key_of(&grant), grant);
        tracing::warn!(%error, %cluster, %namespace, "cannot take a namespace back yet");
        // What the tenant has given up on a dead cluster is not to keep it from running elsewhere.
        let write_off = move |LeaderState { ledger, now, .. }: &mut LeaderState| {
            if ending != Ending::Revoke && !ledger.is_reachable(&cluster, *now) {
                ledger.end_budget(&key, allocation);
            }
            Ok(())
        };
        self.leader.call(write_off).await.ok();
    }

    pub(crate) async fn kubeconfig_of(&self, name: &ClusterName) -> Result<Option<Kubeconfig>> {
        match self.store.cluster(name).await? {
            Some(cluster) => berth_operations::kubeconfig(&self.store, &cluster).await.map(Some),
            None => Ok(None),
        }
    }

    async fn take_back(&self, objects: &Objects, own: &Kubeconfig, grant: &Grant) -> Result<()> {
        let (key, owner) = (key_of(grant), grant.allocation);
        let managed = namespace_of(&key, owner);
        match &grant.ending {
            Ending::Revoke => managed.revoke(objects).await?,
            Ending::Delete => managed.remove(objects).await?,
            Ending::Vacate(kinds) => {
                managed.vacate(objects, (&self.dialer, own), kinds, WAIT).await.map_err(refusal)?;
                let detach = move |state: &mut LeaderState| {
                    state.ledger.detach_budget(&key, owner);
                    Ok(())
                };
                self.leader.call(detach).await?;
            }
        }
        self.forget(grant).await
    }

    async fn forget(&self, grant: &Grant) -> Result<()> {
        self.grants.lock().remove(&grant.allocation);
        Ok(self.store.apply(vec![self.store.delete_grant(grant)]).await?)
    }

    /// Takes back every grant on a cluster that is being deleted. `own` is Berth's kubeconfig,
    /// as it was read before the deletion. Returns what to warn of.
    pub(crate) async fn take_back_all(
        &self,
        cluster: &ClusterName,
        own: &Result<Option<Kubeconfig>>,
    ) -> Result<Option<String>> {
        let grants = self.store.grants_on(cluster).await?;
        if grants.is_empty() {
            return Ok(None);
        }
        let all = async {
            let own = own
                .as_ref()
                .map_err(Error::clone)?
                .as_ref()
                .ok_or_else(|| Error::no_cluster(cluster))?;
            let objects = &self.dialer.connect(own).await?.objects();
            let each = |grant| async move { self.take_back(objects, own, &grant).await };
            let outcomes = stream::iter(grants).map(each).buffer_unordered(AT_ONCE);
            outcomes.collect::<Vec<_>>().await.into_iter().collect::<Result<()>>()
        };
        let Err(error) = in_time(all).await else { return Ok(None) };
        let left =
            listed(self.store.grants_on(cluster).await?.into_iter().map(|grant| grant.namespace));
        Ok(Some(format!(
            "could not revoke the credentials for these namespaces, so delete the ServiceAccount \
             berth-deployer in each: {left}. The cause: {error}"
        )))
    }
}
