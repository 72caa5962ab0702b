//! Starting, cancelling and retrying operations.

use berth_model::operation::{Operation, OperationKind, OperationState, Origin};
use berth_model::{Error, OperationId, Reason};
use berth_scheduler::BootstrapOutcome;
use berth_store::OperationFilter;

use crate::leader::LeaderState;
use crate::{Control, Once, Reply, Result};

impl Control {
    /// Runs a `step` that starts an operation. Its worker needs the clusters to have been observed.
    pub(crate) async fn start<T: Send + 'static>(
        &self,
        once: Once<T>,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Send + 'static,
    ) -> Result<Reply<T>> {
        self.leader.warmed_up().await;
        self.once(once, step).await
    }

    pub async fn operation(&self, id: OperationId) -> Result<Operation> {
        let missing =
            || Error::new(Reason::OperationNotFound, format!("there is no operation {id}"));
        self.store.operation(id).await?.ok_or_else(missing)
    }

    /// Those that match `filter` and have yet to end, newest first.
    pub(crate) async fn unfinished(
        &self,
        filter: OperationFilter,
        limit: u64,
    ) -> Result<Vec<Operation>> {
        let states = vec![OperationState::Pending, OperationState::Running];
        Ok(self.store.operations(&OperationFilter { states, ..filter }, None, limit).await?)
    }

    /// Cancels its children too.
    pub async fn cancel_operation(&self, id: OperationId) -> Result<Operation> {
        self.operation(id).await?;
        let itself = OperationFilter { id: Some(id), ..Default::default() };
        let children = OperationFilter { parent: Some(id), ..Default::default() };
        self.store
            .apply([itself, children].map(|it| self.store.cancel_operations(&it)).into())
            .await?;
        let operation = self.operation(id).await?;
        // No worker reports on a bootstrap that was cancelled before it began.
        if matches!(operation.spec.task.kind, OperationKind::Bootstrap | OperationKind::Unbootstrap)
            && operation.state == OperationState::Cancelled
        {
            let outcome = BootstrapOutcome::Failed("it was cancelled".into());
            self.record_bootstrap(operation.spec.clone(), outcome).await?;
        }
        Ok(operation)
    }

    /// Starts a new operation with the same input.
    pub async fn retry_operation(
        &self,
        id: OperationId,
        once: Once<Operation>,
    ) -> Result<Reply<Operation>> {
        let Operation { spec: old, state, .. } = self.operation(id).await?;
        if !matches!(state, OperationState::Failed | OperationState::Cancelled) {
            let problem = format!(
                "only a failed or cancelled operation can be retried, and this one is {state}"
            );
            return Err(Error::new(Reason::ForbiddenTransition, problem));
        }
        let payload = self.store.operation_payload(id).await?;
        self.start(once.of(old.task.tenant.as_ref()), move |state| {
            if let Some(name) = &old.task.cluster
                && old.cluster_id != Some(state.ledger.cluster(name)?.id)
            {
                let problem = format!("the cluster {name} has been registered anew since");
                return Err(Error::new(Reason::ForbiddenTransition, problem));
            }
            let origin = Origin { retry_of: Some(id), ..state.caller.origin() };
            state.start_operation_from(origin, old.task, payload)
        })
        .await
    }
}
