//! Takes the journal of charges into hourly usage, and checks that against the ledger once a term.

use std::sync::Arc;

use berth_model::{AllocationId, Timestamp};

use super::Controller;
use crate::leader::LeaderState;
use crate::{Control, Result};

const RESTATED_AT_ONCE: usize = 500;

#[derive(Default)]
pub(crate) struct UsageController {
    has_checked: bool,
}

/// The allocations whose charges are not as recorded, as after a leader of 0.1.0, which records none.
/// One that only changes meanwhile may be among them, which does no harm.
async fn misstated(control: &Control) -> Result<Vec<AllocationId>> {
    let mut charges = control.leader.view(|ledger, _| Ok(ledger.charges())).await?;
    control.meter().await?;
    let (mut wrong, mut after) = (Vec::new(), None);
    loop {
        let hours = control.store.open_hours(after).await?;
        let Some(last) = hours.last() else { break };
        after = Some(last.allocation);
        let differs =
            hours.iter().filter(|it| !it.agrees_with(charges.remove(&it.allocation).as_ref()));
        wrong.extend(differs.map(|it| it.allocation));
    }
    wrong.extend(charges.into_keys());
    Ok(wrong)
}

async fn restate(control: &Control, ids: &[AllocationId]) -> Result<()> {
    let stored = control.store.allocations_of(ids).await?;
    let end_time = |id: &AllocationId| stored.iter().find(|it| it.id == *id)?.end_time;
    let all: Vec<(_, Option<Timestamp>)> = ids.iter().map(|id| (*id, end_time(id))).collect();
    let step = |state: &mut LeaderState| {
        all.into_iter().for_each(|(id, end_time)| state.ledger.restate_charge(id, end_time));
        Ok(())
    };
    control.leader.call(step).await
}

impl Controller for UsageController {
    const TASK: &str = "record usage";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        if !self.has_checked {
            // Callers wait for a new leader to hear from its clusters, and nobody for this.
            control.leader.readiness().wait_for(|is_ready| *is_ready).await.ok();
            for ids in misstated(control).await?.chunks(RESTATED_AT_ONCE) {
                restate(control, ids).await?;
            }
            self.has_checked = true;
        }
        control.meter().await
    }
}
