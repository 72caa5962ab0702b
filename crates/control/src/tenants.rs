//! Tenants: their quotas, and suspending and resuming them.

use berth_environments::destined_for;
use berth_model::environment::OPERATION_KINDS;
use berth_model::operation::{Operation, OperationKind, Task};
use berth_model::tenant::TenantPatch;
use berth_model::{Error, Namespace, Reason, TenantName};
use berth_scheduler::{Entitlement, TenantStatus};
use berth_store::OperationFilter;
use berth_suspension::Direction;

use crate::leader::LeaderState;
use crate::{Control, Once, Reply, Result};

pub struct SetSuspension {
    pub tenant: TenantName,
    pub direction: Direction,
    /// Whether a resume goes ahead where the tenant's allocations no longer fit.
    pub force: bool,
}

impl Control {
    pub async fn tenant(&self, name: TenantName) -> Result<TenantStatus> {
        self.leader.call(move |state| Ok(state.ledger.tenant(&name))).await
    }

    /// `is_suspended` keeps only the tenants that are so, or only those that are not.
    pub async fn tenants(
        &self,
        is_suspended: Option<bool>,
        after: Option<TenantName>,
        limit: usize,
    ) -> Result<Vec<TenantStatus>> {
        let is_wanted = move |it: &TenantStatus| {
            is_suspended.is_none_or(|wanted| it.tenant.is_suspended == wanted)
        };
        let list = move |state: &mut LeaderState| {
            Ok(state.ledger.tenants(after).filter(is_wanted).take(limit).collect())
        };
        self.leader.call(list).await
    }

    /// What any of `tenants` may use. `None` if one of them may use every pool.
    pub async fn entitlement(&self, tenants: Vec<TenantName>) -> Result<Option<Entitlement>> {
        self.leader.call(move |state| Ok(state.ledger.entitlement(&tenants))).await
    }

    /// Refuses a namespace unless `is_allowed` takes every tenant that has one of that name, or is to get it.
    pub async fn check_claim(
        &self,
        namespace: Namespace,
        field: &str,
        is_allowed: impl Fn(Option<&TenantName>) -> bool,
    ) -> Result<()> {
        let future = destined_for(&namespace).map(|key| Some(key.tenant));
        let own = namespace.clone();
        let present = self.leader.call(move |state| Ok(state.ledger.tenants_in(&own))).await?;
        if present.iter().chain(&future).all(|tenant| is_allowed(tenant.as_ref())) {
            return Ok(());
        }
        Err(Error::new(Reason::PermissionDenied, format!("{namespace} is someone else's"))
            .at(field))
    }

    pub async fn update_tenant(
        &self,
        name: TenantName,
        etag: String,
        patch: TenantPatch,
        once: Once<TenantStatus>,
    ) -> Result<Reply<TenantStatus>> {
        self.once(once.of(Some(&name)), move |state| {
            state.ledger.update_tenant(&name, &etag, patch)?;
            Ok(state.ledger.tenant(&name))
        })
        .await
    }

    /// The new state, the cancelling of what goes against it, and its operation are one commit.
    pub async fn set_suspension(
        &self,
        SetSuspension { tenant, direction, force }: SetSuspension,
        once: Once<(Operation, TenantStatus)>,
    ) -> Result<Reply<(Operation, TenantStatus)>> {
        self.once(once.of(Some(&tenant)), move |state| {
            let task = Task::for_tenant(direction.in_fleet(), tenant.clone(), None);
            let operation = state.start_operation(task, None)?;
            let mut cancel = |kinds: &[OperationKind], subject| {
                state.write(state.store.cancel_operations(&OperationFilter {
                    tenant: Some(tenant.clone()),
                    kinds: kinds.into(),
                    subject,
                    // A later request may be in the same commit.
                    before: Some(operation.spec.id),
                    ..OperationFilter::default()
                }));
            };
            let opposite = direction.opposite();
            cancel(&[opposite.in_fleet(), opposite.in_namespaces()], Some(String::new()));
            match direction {
                Direction::Suspend => {
                    cancel(&OPERATION_KINDS, None);
                    state.ledger.suspend_tenant(&tenant, state.now);
                }
                Direction::Resume => state.ledger.resume_tenant(&tenant, force),
            }
            Ok((operation, state.ledger.tenant(&tenant)))
        })
        .await
    }
}
