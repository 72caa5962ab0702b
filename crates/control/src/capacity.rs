//! Estimates and simulations, which change nothing.

use berth_scheduler::{Estimate, Ledger, Scenario, Simulation};

use crate::allocate::Allocate;
use crate::{Control, Result};

/// In steps of work: about ten and thirty seconds.
const ESTIMATE_LIMIT: u64 = 1_000_000_000;
const SIMULATION_LIMIT: u64 = 3_000_000_000;

impl Control {
    /// The command replaces no allocation.
    pub async fn estimate(&self, command: Box<Allocate>, namespace_each: bool) -> Result<Estimate> {
        let ask = move |ledger: &mut Ledger, allowance, now| {
            let request = command.resolve(ledger)?;
            let mut estimate = ledger.estimate(request, namespace_each, allowance, now)?;
            for limit in estimate.clusters.values_mut().filter_map(|it| it.limit.as_mut()) {
                limit.name_waiter(|tenant| command.audience.may_know(tenant));
            }
            Ok(estimate)
        };
        self.leader.warmed_up().await.what_if(ask, |it| it.is_lower_bound, ESTIMATE_LIMIT).await
    }

    pub async fn simulate(&self, scenario: Scenario) -> Result<Simulation> {
        let patience = self.settings.queue_patience;
        let ask = move |ledger: &mut Ledger, allowance, now| {
            ledger.simulate(&scenario, patience, allowance, now)
        };
        self.leader.warmed_up().await.what_if(ask, |it| it.is_incomplete, SIMULATION_LIMIT).await
    }
}
