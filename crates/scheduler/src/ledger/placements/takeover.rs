//! Has allocations that exist already follow a placement's spec, in all but their size.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::decision::{Action, Decision, Outcome};
use berth_model::placement::{Part, PlacementKey};
use berth_model::{Error, Reason, Timestamp};

use crate::ledger::Ledger;

/// Refuses what a resize cannot change: its pods would be taken for those that it has.
fn check_can_become(allocation: &Allocation, wanted: &Workload) -> Result<(), Error> {
    let Allocation { id, workload: own, .. } = allocation;
    let (field, had) = match (&own.pods, &wanted.pods) {
        (Some(old), Some(new)) if old.namespace == new.namespace && old != new => {
            ("spec.pod_selector", old.selector.to_string())
        }
        (Some(old), new) if Some(old) != new.as_ref() => {
            ("spec.namespace", old.namespace.to_string())
        }
        _ if own.spread_group != wanted.spread_group => {
            ("spec.spread_group", own.spread_group.iter().map(ToString::to_string).collect())
        }
        _ => return Ok(()),
    };
    let problem = format!(
        "cannot change from {had:?} while allocation {id} is live: keep it, or use another name"
    );
    Err(Error::new(Reason::ForbiddenTransition, problem).at(field))
}

impl Ledger {
    /// Makes the live allocation of a placement's name its own, if it has none and there is one.
    pub(super) fn take_over(
        &mut self,
        key: &PlacementKey,
        now: Timestamp,
    ) -> Result<Option<Decision>, Error> {
        let placement = Arc::clone(self.placement(key)?);
        let wanted = placement.spec.workload();
        let Some(old) = self.namesakes(wanted).pop().filter(|_| !placement.is_live()) else {
            return Ok(None);
        };
        let Allocation { id, cluster, workload, .. } = &*old;
        let is_environments = (workload.pods.iter())
            .flat_map(|scope| self.budgets.in_namespace(&scope.namespace))
            .any(|it| it.environment.as_ref().is_some_and(|it| it.as_str() == key.name.as_str()));
        let obstacle = if is_environments {
            Some("is an environment's: use another name")
        } else if self.partner_of(&old).is_some() {
            Some("is being moved: release one of the two first")
        } else if old.state == AllocationState::Paused && old.suspended_from.is_none() {
            Some("is paused: resume or release it first")
        } else {
            None
        };
        if let Some(obstacle) = obstacle {
            let problem =
                format!("{key} has the live allocation {id} on {cluster}, which {obstacle}");
            return Err(Error::new(Reason::ApplicationTaken, problem));
        }
        let mut decision = Decision::new(Action::Adopt, Arc::clone(wanted), old.pool.clone(), now);
        (decision.outcome, decision.allocation) = (Outcome::Placed, Some(*id));
        decision.candidates.push(self.entry(cluster)?.candidate(0.0, false, now));
        let decided = self.identify(&mut decision);
        self.edit_placement(key, now, |new| {
            new.parts = vec![Part::new(cluster.clone(), *id)];
            (new.loss, new.decision) = (None, Some(decided));
        });
        Ok(Some(decision))
    }

    /// Refuses a spec that the placement's allocations cannot follow, and notes the clusters that it forbids.
    pub(super) fn check_clusters_of(
        &mut self,
        key: &PlacementKey,
        now: Timestamp,
    ) -> Result<(), Error> {
        let placement = Arc::clone(self.placement(key)?);
        let wanted = placement.spec.workload();
        self.live_allocations_of(&placement)
            .iter()
            .try_for_each(|it| check_can_become(it, wanted))?;
        self.call_off_needless_moves(&placement, now);
        self.note_departures(key, now);
        Ok(())
    }

    /// Gives a placement's allocations the rest of its spec, whether or not they have its size.
    pub(super) fn impose_spec(&mut self, key: &PlacementKey, now: Timestamp) {
        let Some(placement) = self.placements.get(key).cloned() else { return };
        let wanted = placement.spec.workload();
        for old in self.live_allocations_of(&placement) {
            if Arc::ptr_eq(&old.workload, wanted) {
                continue;
            }
            self.edit_allocation(&old, |new| {
                let Workload {
                    demand,
                    pods,
                    pod_overhead,
                    is_observed,
                    is_confined,
                    pays_overhead,
                    was_adopted,
                    ..
                } = Workload::clone(&new.workload);
                new.workload = Arc::new(Workload {
                    demand,
                    pods,
                    pod_overhead,
                    is_observed,
                    is_confined,
                    pays_overhead,
                    was_adopted,
                    ..Workload::clone(wanted)
                });
                if !old.workload.is_of_placement {
                    new.hold.iter_mut().for_each(|hold| hold.expire_time = Timestamp::NEVER);
                }
                new.end_if_finished(now);
            });
        }
    }
}
