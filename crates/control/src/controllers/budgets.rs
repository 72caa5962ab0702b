//! Keeps each namespace's quotas at its budget, and gives a budget to those that 0.1.0 made.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use berth_model::budget::BudgetKey;
use berth_model::environment::EnvironmentState;
use berth_scheduler::{BudgetRequest, Ledger};
use berth_store::environments::EnvironmentFilter;
use berth_store::grants::Ending;

use super::Controller;
use super::backoff::Backoff;
use crate::leader::LeaderState;
use crate::{Control, Result};

const STARTS_A_ROUND: usize = 32;
const FIRST_RETRY: Duration = Duration::from_millis(500);

/// A budget at one revision, with how many pods its namespace has and whether its cluster answers.
/// It is worth another look as soon as any of those changes.
type Work = (BudgetKey, u64, usize, bool);

pub(crate) struct BudgetController(Backoff<Work>);

impl Default for BudgetController {
    fn default() -> Self {
        Self(Backoff::new(FIRST_RETRY))
    }
}

impl Controller for BudgetController {
    const TASK: &str = "look for quotas to update";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let (Self(backoff), policy) = (self, control.settings.policy.digest());
        let find = move |ledger: &Ledger, now| {
            let due = ledger.budgets().filter(|budget| ledger.is_budget_due(budget, policy, now));
            let work = due.map(|budget| {
                let BudgetKey { cluster, namespace } = &budget.key;
                let (pods, answers) =
                    (ledger.pods_in(cluster, namespace), ledger.is_reachable(cluster, now));
                (budget.key.clone(), budget.revision, pods, answers)
            });
            Ok(work.collect::<HashSet<Work>>())
        };
        let undone = control.leader.view(find).await?;
        backoff.retain(|work| undone.contains(work));
        let due: Vec<_> =
            undone.into_iter().filter(|it| backoff.is_due(it)).take(STARTS_A_ROUND).collect();
        for work in due {
            // One hung cluster delays no other.
            let (control, key) = (Arc::clone(control), work.0.clone());
            tokio::spawn(async move { control.try_to_follow(key).await });
            backoff.tried(work);
        }
        Ok(())
    }
}

pub(crate) struct UnbudgetedController;

impl Controller for UnbudgetedController {
    const TASK: &str = "look for namespaces that have no budget";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let filter = EnvironmentFilter { only_unbudgeted: true, ..Default::default() };
        // In this order, so that an environment which has credentials is seen as one.
        let grants = control.store.unbudgeted_grants().await?;
        let environments = control.store.environments(&filter, None, None).await?;
        let has_credentials: HashSet<_> = grants.iter().map(|grant| grant.allocation).collect();
        let of_environments: HashSet<_> = environments.iter().map(|it| it.allocation).collect();

        let is_at_rest = |state| {
            matches!(
                state,
                EnvironmentState::Running | EnvironmentState::Paused | EnvironmentState::Failed
            )
        };
        let resting = environments.into_iter().filter(|it| is_at_rest(it.state));
        let resting = resting.map(|it| (it.allocation, it.owner, it.namespace, Some(it.key.name)));
        let others = grants
            .into_iter()
            .filter(|it| it.ending == Ending::Revoke && !of_environments.contains(&it.allocation));
        let others = others.map(|it| (it.allocation, it.allocation, it.namespace, None));
        for (id, owner, namespace, environment) in resting.chain(others).collect::<Vec<_>>() {
            let is_open = has_credentials.contains(&id);
            let assume = move |LeaderState { ledger, .. }: &mut LeaderState| {
                if let Ok(allocation) = ledger.allocation(id) {
                    let request = BudgetRequest::new(&allocation, namespace);
                    ledger.assume_budget(BudgetRequest { owner, environment, is_open, ..request });
                }
                Ok(())
            };
            control.leader.call(assume).await?;
        }
        Ok(())
    }
}
