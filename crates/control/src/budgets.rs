//! Carries a namespace's budget to its cluster.
//!
//! Only the leader writes the quotas, and one call at a time for each namespace. So an older budget
//! never replaces a newer one there, and what a cluster was last seen to enforce stays true.

use std::time::Duration;

use berth_environments::{Limits, ManagedNamespace};
use berth_kube::objects::{ObjectExt, Objects, Wait};
use berth_model::budget::{BudgetKey, Enforcement, Sizing};
use berth_model::{AllocationId, Error, Reason};
use berth_operations::{Failure, FailureReason, Retry};
use berth_scheduler::BudgetRequest;
use tokio::time::timeout;

use crate::leader::LeaderState;
use crate::{Control, Result};

/// For what a cluster's own controllers do. Three such waits stay inside a caller's minute.
pub(crate) const WAIT: Wait<'static> = Wait { timeout: Duration::from_secs(15), on_wait: &|_| () };
/// For one try at work in a cluster that a controller will come back to.
pub(crate) const TRY_LIMIT: Duration = Duration::from_secs(10);

pub(crate) fn refusal(failure: Failure) -> Error {
    let reason = match failure.reason {
        FailureReason::Api(reason @ (Reason::NameTaken | Reason::TenantSuspended)) => reason,
        FailureReason::TimedOut => Reason::ClusterUnavailable,
        _ if failure.retry != Retry::Never || failure.is(Reason::ClusterUnavailable) => {
            Reason::ClusterUnavailable
        }
        _ => Reason::ClusterRefused,
    };
    Error::new(reason, failure.message)
}

pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let silence = |_| Err(Error::new(Reason::ClusterUnavailable, "the cluster did not answer"));
    timeout(TRY_LIMIT, work).await.unwrap_or_else(silence)
}

/// For finding and limiting the namespace, and not for making it.
pub(crate) fn namespace_of(key: &BudgetKey, owner: AllocationId) -> ManagedNamespace {
    ManagedNamespace { namespace: key.namespace.clone(), owner, tenant: None, environment: None }
}

impl Control {
    /// Sizes a budget, and returns once the cluster enforces it. The namespace must be the request's.
    pub(crate) async fn set_budget(
        &self,
        objects: &Objects,
        mut request: BudgetRequest,
    ) -> Result<Sizing> {
        let key = request.key.clone();
        let _turn = self.limiting.take(&key).await;
        request.in_use = namespace_of(&key, request.owner).in_use(objects).await?;
        let id = Some(request.allocation);
        let sizing =
            self.with_allocation(id, move |state| state.ledger.set_budget(&request)).await?;
        self.enforce(objects, &key).await.map(|()| sizing)
    }

    /// Tightens an environment's namespace for credentials, and leaves its size alone.
    pub(crate) async fn open_budget(&self, objects: &Objects, key: &BudgetKey) -> Result<()> {
        let (_turn, own) = (self.limiting.take(key).await, key.clone());
        let open = move |state: &mut LeaderState| {
            state.ledger.open_budget(&own);
            Ok(())
        };
        self.leader.call(open).await?;
        self.enforce(objects, key).await
    }

    /// The caller has the namespace's turn.
    async fn enforce(&self, objects: &Objects, key: &BudgetKey) -> Result<()> {
        let (own, policy) = (key.clone(), &self.settings.policy);
        let read = move |LeaderState { ledger, .. }: &mut LeaderState| {
            Ok(ledger.budget(&own).map(|budget| {
                let quota = ledger.quota_of(budget.tenant.as_ref());
                (budget.clone(), quota, ledger.default_priority_classes(&own.cluster))
            }))
        };
        let Some((budget, quota, default_classes)) = self.leader.call(read).await? else {
            return Ok(());
        };
        let managed = namespace_of(key, budget.owner);
        let limits = Limits::of(&budget, &quota, policy, &default_classes);
        managed.limit(objects, &limits, WAIT).await.map_err(refusal)?;
        let in_use = managed.in_use(objects).await?;
        let enforced = Enforcement { revision: budget.revision, quota, policy: policy.digest() };
        let note = move |state: &mut LeaderState| {
            state.ledger.budget_enforced(&budget.key, enforced, &in_use);
            Ok(())
        };
        self.leader.call(note).await
    }

    /// Brings a budget and its namespace up to date, if its cluster lets it.
    pub(crate) async fn try_to_follow(&self, key: BudgetKey) {
        if let Err(error) = in_time(self.follow(&key)).await {
            let BudgetKey { cluster, namespace } = key;
            tracing::warn!(%error, %cluster, %namespace, "cannot update a namespace's quota yet");
        }
    }

    async fn follow(&self, key: &BudgetKey) -> Result<()> {
        let (_turn, own) = (self.limiting.take(key).await, key.clone());
        let find = move |LeaderState { ledger, now, .. }: &mut LeaderState| {
            ledger.end_unused_budget(&own);
            Ok(ledger
                .budget(&own)
                .filter(|_| ledger.is_reachable(&own.cluster, *now))
                .map(|it| it.owner))
        };
        let Some(owner) = self.leader.call(find).await? else { return Ok(()) };
        let (objects, managed) =
            (self.connect_to(&key.cluster).await?.objects(), namespace_of(key, owner));
        let in_use = match managed.find(&objects).await? {
            // Its quota may be gone before its pods are.
            Some(live) if live.is_terminating() && !managed.is_vacant(&objects).await? => {
                return Ok(());
            }
            Some(live) if !live.is_terminating() => managed.in_use(&objects).await?,
            _ => return self.end_budget(key.clone(), owner).await,
        };
        let own = key.clone();
        let refresh = move |state: &mut LeaderState| {
            state.ledger.refresh_budget(&own, in_use, state.now);
            Ok(())
        };
        self.leader.call(refresh).await?;
        self.enforce(&objects, key).await
    }

    pub(crate) async fn end_budget(&self, key: BudgetKey, owner: AllocationId) -> Result<()> {
        let end = move |state: &mut LeaderState| {
            state.ledger.end_budget(&key, owner);
            Ok(())
        };
        self.leader.call(end).await
    }
}
