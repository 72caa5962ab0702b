//! `IssueCredentials`: a namespace and a kubeconfig for a caller that deploys by itself.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use berth_environments::{ManagedNamespace, Quota, is_reserved, namespace_for};
use berth_kube::objects::{Objects, Wait};
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::{AllocationId, Error, Reason};
use berth_operations::{Failure, FailureReason, Retry};
use berth_proto::v1;
use berth_store::environments::Grant;
use secrecy::ExposeSecret;

use super::Environments;
use super::changes::duration;
use crate::api::status::Refusal;
use crate::api::{parse, render};
use crate::leader::Desk;

/// The least is the API server's.
const LIFETIMES: RangeInclusive<Duration> = Duration::from_mins(10)..=Duration::from_hours(24);
const DEFAULT_LIFETIME: Duration = Duration::from_hours(1);
/// For each of three waits, which together stay inside a caller's minute.
const PATIENCE: Duration = Duration::from_secs(15);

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

impl Environments {
    /// The allocation, if it may have credentials now.
    async fn entitled(&self, id: AllocationId) -> Result<Arc<Allocation>, Refusal> {
        let check = move |desk: &mut Desk, _| {
            let allocation = desk.ledger.allocation(id)?;
            allocation
                .workload
                .tenant
                .iter()
                .try_for_each(|name| desk.ledger.check_not_suspended(name))?;
            match allocation.state {
                AllocationState::Reserved | AllocationState::Active => Ok(allocation),
                state => {
                    let problem =
                        format!("allocation {id} is {state}, and cannot have credentials");
                    Err(Error::new(Reason::ForbiddenTransition, problem))
                }
            }
        };
        self.api.with_allocation(id, check).await
    }

    /// An ended allocation whose namespace passes to `new`. With no tenant, only an application's
    /// name shows that the two have the same owner.
    async fn predecessor(
        &self,
        objects: &Objects,
        home: &ManagedNamespace,
        new: &Allocation,
    ) -> Result<Option<AllocationId>, Refusal> {
        let Some(id) = home.earlier_owner(objects).await? else { return Ok(None) };
        let old = self.api.store.allocation(id).await?;
        let name = &new.workload.application;
        let is_namesake =
            old.as_ref().is_some_and(|old| name.is_some() && old.workload.application == *name);
        let has_ended = old.is_none_or(|old| !old.state.is_live());
        Ok((has_ended && (home.tenant.is_some() || is_namesake)).then_some(id))
    }

    pub(super) async fn issue(
        &self,
        request: v1::IssueCredentialsRequest,
    ) -> Result<v1::IssueCredentialsResponse, Refusal> {
        let api = &self.api;
        parse::ticket("IssueCredentials", &request.request_id, &request)?;
        let lifetime =
            duration(request.lifetime, "lifetime", LIFETIMES)?.unwrap_or(DEFAULT_LIFETIME);
        if request.allocation_id.is_empty() {
            return Err(Error::invalid("allocation_id", "is required").into());
        }
        let allocation = self.entitled(parse::allocation_id(&request.allocation_id)?).await?;
        let (id, namespace) = (allocation.id, namespace_for(&allocation));
        if is_reserved(namespace.as_str()) {
            let problem = format!("the namespace {namespace} is kept for the cluster's own use");
            return Err(Error::new(Reason::NameTaken, problem).into());
        }
        let cluster = api.registered(&allocation.cluster).await?;
        let objects = api.connect(&cluster).await?.objects();
        let tenant = allocation.workload.tenant.clone();
        let home =
            ManagedNamespace { namespace: namespace.clone(), owner: id, tenant, environment: None };
        let wait = Wait { timeout: PATIENCE, on_wait: &|_| () };

        let predecessor = self.predecessor(&objects, &home, &allocation).await?;
        home.claim(&objects, self.pod_security, predecessor, wait).await.map_err(refusal)?;
        home.limit(&objects, &Quota::of(&render::allocation(&allocation)), wait)
            .await
            .map_err(refusal)?;
        let grant =
            Grant { allocation: id, cluster: cluster.name.clone(), namespace, is_abandoned: false };
        api.remember(&grant).await?;
        home.admit(&objects).await?;
        let token = home.token(&objects, lifetime).await?;
        let own = berth_operations::kubeconfig::<Refusal>(&api.store, &cluster).await?;
        let as_deployer = api.dialer.connect(&own.with_token("deployer", &token.secret)).await?;
        home.until_admitted(&as_deployer.objects(), wait).await.map_err(refusal)?;
        if let Err(ended) = self.entitled(id).await {
            // A revocation may have run meanwhile, and found nothing yet.
            api.remember(&grant).await?;
            return Err(ended);
        }

        let namespace = grant.namespace.to_string();
        tracing::info!(target: berth_telemetry::AUDIT, allocation = %id, cluster = %cluster.name, namespace, "issued credentials");
        let kubeconfig = own.for_guest(cluster.name.as_str(), &namespace, &token.secret).to_text();
        Ok(v1::IssueCredentialsResponse {
            kubeconfig: kubeconfig.expose_secret().into(),
            namespace,
            expire_time: token.expiry.parse().ok(),
        })
    }
}
