//! A namespace and a kubeconfig for a caller that deploys by itself, and taking them back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use berth_environments::{ManagedNamespace, Quota, is_reserved, namespace_for};
use berth_kube::objects::{Objects, Wait};
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::{AllocationId, Error, Namespace, Reason};
use berth_operations::{Failure, FailureReason, Retry};
use berth_store::environments::Grant;
use secrecy::SecretString;
use tokio::time::timeout;

use crate::{Control, Result, messages};

/// For each of three waits, which together stay inside a caller's minute.
const WAIT_LIMIT: Duration = Duration::from_secs(15);
/// For one try at revoking. It is also the time between two tries.
pub(crate) const REVOKE_LIMIT: Duration = Duration::from_secs(10);

pub struct IssuedCredentials {
    pub kubeconfig: SecretString,
    pub namespace: Namespace,
    /// In RFC 3339, as the cluster gave it.
    pub expiry: String,
}

/// The grants that this process has made, so that a release reads nothing to find that it has none.
#[derive(Default)]
pub(crate) struct Grants(Mutex<HashMap<AllocationId, Grant>>);

impl Grants {
    fn lock(&self) -> MutexGuard<'_, HashMap<AllocationId, Grant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn refusal(failure: Failure) -> Error {
    let reason = if failure.is(Reason::NameTaken) {
        Reason::NameTaken
    } else if failure.retry != Retry::Never || failure.reason == FailureReason::TimedOut {
        Reason::ClusterUnavailable
    } else {
        Reason::ClusterRefused
    };
    Error::new(reason, failure.message)
}

impl Control {
    pub async fn issue_credentials(
        &self,
        id: AllocationId,
        lifetime: Duration,
    ) -> Result<IssuedCredentials> {
        let allocation = self.entitled(id).await?;
        let namespace = namespace_for(&allocation);
        if is_reserved(namespace.as_str()) {
            let problem = format!("the namespace {namespace} is kept for the cluster's own use");
            return Err(Error::new(Reason::NameTaken, problem));
        }
        let cluster = self.registered(&allocation.cluster).await?;
        let objects = self.connect(&cluster).await?.objects();
        let grant =
            Grant { allocation: id, cluster: cluster.name.clone(), namespace, is_abandoned: false };
        let managed =
            ManagedNamespace { tenant: allocation.workload.tenant.clone(), ..namespace_of(&grant) };
        let wait = Wait { timeout: WAIT_LIMIT, on_wait: &|_| () };

        let predecessor = self.predecessor(&objects, &managed, &allocation).await?;
        let pod_security = self.settings.pod_security;
        managed.claim(&objects, pod_security, predecessor, wait).await.map_err(refusal)?;
        let quota = Quota::of(&messages::allocation(&allocation));
        managed.limit(&objects, &quota, wait).await.map_err(refusal)?;
        self.remember(&grant).await?;
        managed.admit(&objects).await?;
        let token = managed.token(&objects, lifetime).await?;
        let own = berth_operations::kubeconfig::<Error>(&self.store, &cluster).await?;
        let as_deployer = self.dialer.connect(&own.with_token("deployer", &token.secret)).await?;
        managed.until_admitted(&as_deployer.objects(), wait).await.map_err(refusal)?;
        if let Err(ended) = self.entitled(id).await {
            // A revocation may have run meanwhile, and found nothing yet.
            self.remember(&grant).await?;
            return Err(ended);
        }

        let (cluster, namespace) = (cluster.name.as_str(), grant.namespace.as_str());
        tracing::info!(target: berth_telemetry::AUDIT, allocation = %id, %cluster, namespace, "issued credentials");
        let kubeconfig = own.for_guest(cluster, namespace, &token.secret).to_text();
        Ok(IssuedCredentials { kubeconfig, namespace: grant.namespace, expiry: token.expiry })
    }

    /// The allocation, if it may have credentials now.
    async fn entitled(&self, id: AllocationId) -> Result<Arc<Allocation>> {
        self.leader.warmed_up().await;
        self.with_allocation(Some(id), move |state| {
            let allocation = state.ledger.allocation(id)?;
            let mut tenant = allocation.workload.tenant.iter();
            tenant.try_for_each(|name| state.ledger.check_not_suspended(name))?;
            match allocation.state {
                AllocationState::Reserved | AllocationState::Active => Ok(allocation),
                other => {
                    let problem =
                        format!("allocation {id} is {other}, and cannot have credentials");
                    Err(Error::new(Reason::ForbiddenTransition, problem))
                }
            }
        })
        .await
    }

    /// An ended allocation whose namespace passes to `new`. With no tenant, only an application's
    /// name shows that the two have the same owner.
    async fn predecessor(
        &self,
        objects: &Objects,
        managed: &ManagedNamespace,
        new: &Allocation,
    ) -> Result<Option<AllocationId>> {
        let Some(id) = managed.earlier_owner(objects).await? else { return Ok(None) };
        let (old, name) = (self.store.allocation(id).await?, &new.workload.application);
        let is_namesake =
            old.as_ref().is_some_and(|old| name.is_some() && old.workload.application == *name);
        let has_ended = old.is_none_or(|old| !old.state.is_live());
        Ok((has_ended && (managed.tenant.is_some() || is_namesake)).then_some(id))
    }

    async fn remember(&self, grant: &Grant) -> Result<()> {
        self.store.apply(vec![self.store.put_grant(grant, self.now())]).await?;
        self.grants.lock().insert(grant.allocation, grant.clone());
        Ok(())
    }

    /// Revokes an ended allocation's credentials now, if it can. A controller does the rest.
    pub(crate) async fn revoke_credentials(&self, allocation: AllocationId) {
        let grant = self.grants.lock().remove(&allocation);
        if let Some(grant) = grant {
            self.try_to_revoke(grant).await;
        }
    }

    pub(crate) async fn try_to_revoke(&self, grant: Grant) {
        let silence = |_| Err(Error::new(Reason::ClusterUnavailable, "no answer"));
        if let Err(error) = timeout(REVOKE_LIMIT, self.revoke(&grant)).await.unwrap_or_else(silence)
        {
            let Grant { cluster, namespace, .. } = grant;
            tracing::warn!(%error, %cluster, %namespace, "cannot take a namespace back yet");
        }
    }

    async fn revoke(&self, grant: &Grant) -> Result<()> {
        // A cluster that has been deleted took its credentials along.
        if let Some(cluster) = self.store.cluster(&grant.cluster).await? {
            let objects = self.connect(&cluster).await?.objects();
            match grant.is_abandoned {
                true => namespace_of(grant).remove(&objects).await?,
                false => namespace_of(grant).revoke(&objects).await?,
            }
        }
        self.grants.lock().remove(&grant.allocation);
        Ok(self.store.apply(vec![self.store.delete_grant(grant.allocation)]).await?)
    }
}

fn namespace_of(grant: &Grant) -> ManagedNamespace {
    let (namespace, owner) = (grant.namespace.clone(), grant.allocation);
    ManagedNamespace { namespace, owner, tenant: None, environment: None }
}
