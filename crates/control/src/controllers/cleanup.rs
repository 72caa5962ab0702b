//! Removes what is no longer needed: old records, grants, and environments that never began.

use std::sync::Arc;

use berth_model::metering::Period;
use berth_store::environments::EnvironmentFilter;

use super::Controller;
use crate::budgets::TRY_LIMIT;
use crate::leader::LeaderState;
use crate::{Control, Result};

const GRANTS_A_ROUND: u64 = 32;

/// No decision rests on the rows that it deletes, so it needs no fence.
pub(crate) struct RetentionController;

impl Controller for RetentionController {
    const TASK: &str = "delete old records";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let (Control { store, settings, .. }, now) = (&**control, control.now());
        let rows = store.sweep(settings.retention, now).await?
            + store.sweep_audit_events(now - settings.audit_retention).await?
            + store.sweep_usage(Period::kept(settings.usage_retention, now).start).await?;
        tracing::debug!(rows, "deleted old records");
        let cutoff = now - settings.retention.allocations;
        let delete = move |state: &mut LeaderState| {
            Ok(state.ledger.delete_ended_placements(cutoff, state.now))
        };
        while control.leader.call(delete).await? {}
        Ok(())
    }
}

/// Takes back the credentials and namespaces of allocations that have ended.
pub(crate) struct GrantController;

impl Controller for GrantController {
    const TASK: &str = "look for credentials to revoke";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let (store, now) = (&control.store, control.now());
        for grant in store.due_grants(now, GRANTS_A_ROUND).await? {
            store.apply(vec![store.postpone_grant(grant.allocation, now + TRY_LIMIT)]).await?;
            // One hung cluster delays no other.
            let control = Arc::clone(control);
            tokio::spawn(async move { control.try_to_take_back(grant).await });
        }
        Ok(())
    }
}

/// A first deploy that is cancelled before its turn never runs, so it cannot clean up after itself.
pub(crate) struct PendingEnvironmentController;

impl Controller for PendingEnvironmentController {
    const TASK: &str = "look for environments that never began";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let filter = EnvironmentFilter { only_pending: true, ..Default::default() };
        for pending in control.store.environments(&filter, None, None).await? {
            // Read again, since its deploy may have both begun and ended meanwhile.
            if control.live_operation(&pending.key).await?.is_some()
                || control.store.environment(&pending.key).await?.as_ref() != Some(&pending)
            {
                continue;
            }
            let forget = move |state: &mut LeaderState| {
                // An allocation that is not in memory ended long ago.
                state.ledger.release(pending.allocation, state.now).ok();
                state.store.delete_environment(&pending).into_iter().for_each(|it| state.write(it));
                Ok(())
            };
            control.leader.call(forget).await?;
        }
        Ok(())
    }
}
