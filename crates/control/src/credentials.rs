//! A namespace and a kubeconfig for a caller that deploys by itself.

use std::sync::Arc;
use std::time::Duration;

use berth_environments::{ManagedNamespace, destined_for, is_reserved, namespace_for};
use berth_kube::objects::Objects;
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::{AllocationId, Error, Namespace, Reason};
use berth_scheduler::{BudgetRequest, Ledger};
use berth_store::grants::{Ending, Grant};
use secrecy::SecretString;

use crate::budgets::{WAIT, refusal};
use crate::{Control, Result};

pub struct IssuedCredentials {
    pub kubeconfig: SecretString,
    pub namespace: Namespace,
    /// In RFC 3339, as the cluster gave it.
    pub expiry: String,
    /// What the tenant's quota keeps the namespace from having.
    pub warnings: Vec<String>,
}

/// The namespace that an allocation's credentials are for, unless its name rules that out.
fn namespace_of(allocation: &Allocation) -> Result<Namespace> {
    let namespace = namespace_for(allocation);
    let problem = match destined_for(&namespace) {
        Some(key) if Some(&key.tenant) != allocation.workload.tenant.as_ref() => {
            "is kept for another tenant"
        }
        _ if is_reserved(namespace.as_str()) => "is kept for the cluster's own use",
        _ => return Ok(namespace),
    };
    Err(Error::new(Reason::NameTaken, format!("the namespace {namespace} {problem}")))
}

impl Control {
    pub async fn issue_credentials(
        &self,
        id: AllocationId,
        lifetime: Duration,
    ) -> Result<IssuedCredentials> {
        let allocation = self.entitled(id).await?;
        let own = Arc::clone(&allocation);
        let plan = move |ledger: &Ledger, _| {
            // One that names no namespace keeps its first, even if its application is named later.
            let budget = ledger.budget_of(id);
            let namespace =
                budget.map_or_else(|| namespace_of(&own), |it| Ok(it.key.namespace.clone()))?;
            let request = BudgetRequest { is_open: true, ..BudgetRequest::new(&own, namespace) };
            match budget.is_some_and(|it| it.environment.is_some()) {
                true => Ok((request, true)),
                // A refusal for the tenant's quota is to leave no namespace behind.
                false => ledger.check_budget(&request).map(|()| (request, false)),
            }
        };
        let (request, is_environments) = self.leader.view(plan).await?;
        let namespace = request.key.namespace.clone();

        let cluster = self.registered(&allocation.cluster).await?;
        let objects = self.connect(&cluster).await?.objects();
        let tenant = allocation.workload.tenant.clone();
        let managed =
            ManagedNamespace { namespace: namespace.clone(), owner: id, tenant, environment: None };
        let predecessor = self.predecessor(&objects, &managed, &allocation).await?;
        let level = self.settings.policy.pod_security;
        managed.claim(&objects, level, predecessor, WAIT).await.map_err(refusal)?;
        managed.require_open(&objects).await.map_err(refusal)?;
        let mut warnings = Vec::new();
        match is_environments {
            true => self.open_budget(&objects, &request.key).await?,
            false => warnings = self.set_budget(&objects, request).await?.warnings,
        }
        let grant = Grant {
            allocation: id,
            cluster: cluster.name.clone(),
            namespace,
            ending: Ending::Revoke,
        };
        self.remember(&grant).await?;
        managed.admit(&objects).await?;
        let own = berth_operations::kubeconfig::<Error>(&self.store, &cluster).await?;
        let (token, as_deployer) =
            managed.sign_in(&objects, (&self.dialer, &own), lifetime).await?;
        managed.until_admitted(&as_deployer, WAIT).await.map_err(refusal)?;
        if let Err(ended) = self.entitled(id).await {
            // A revocation or a suspension may have run meanwhile, and found nothing yet.
            if matches!(ended.reason, Reason::TenantSuspended | Reason::ForbiddenTransition) {
                self.remember(&grant).await?;
                managed.revoke(&objects).await?;
            }
            return Err(ended);
        }

        let (cluster, namespace) = (cluster.name.as_str(), grant.namespace.as_str());
        tracing::info!(target: berth_telemetry::AUDIT, allocation = %id, %cluster, namespace, "issued credentials");
        let kubeconfig = own.for_guest(cluster, namespace, &token.secret).to_text();
        Ok(IssuedCredentials {
            kubeconfig,
            namespace: grant.namespace,
            expiry: token.expiry,
            warnings,
        })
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
}
