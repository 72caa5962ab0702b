//! One step that a survey has found worth taking, and how the ledger checks and takes it.

use std::sync::Arc;

use berth_model::Timestamp;
use berth_model::allocation::Allocation;
use berth_model::placement::{Nomination, Placement, PlacementKey};

use super::Progress;
use super::admission::{Admission, Occasion};
use super::nomination::Saving;
use crate::ledger::Ledger;

#[derive(Clone, Debug)]
pub(super) enum Step {
    Admit,
    Save(Saving),
    /// A change to its nominations that is no decision: they have gained, or can no longer help.
    Amend(Vec<Nomination>),
    /// It has gained nothing for too long.
    Withdraw,
}

#[derive(Clone, Debug)]
pub struct QueueTask {
    pub(super) placement: Arc<Placement>,
    pub(super) step: Step,
    pub(super) is_large: bool,
}

impl QueueTask {
    /// Whether it may need a rehearsal, so that tasks which are sent with it would pass it.
    pub fn is_large(&self) -> bool {
        self.is_large
    }

    pub(in crate::ledger) fn placement(&self) -> &PlacementKey {
        &self.placement.key
    }

    pub(super) fn victims(&self) -> &[Arc<Allocation>] {
        match &self.step {
            Step::Save(plan) => &plan.victims,
            _ => &[],
        }
    }
}

impl Ledger {
    /// Does nothing, or only admits the placement, if it is no longer as the survey saw it.
    pub fn perform(&mut self, task: &QueueTask, now: Timestamp) -> Progress {
        let (seen, mut progress) = (&task.placement, Progress::default());
        let Some(present) =
            self.placements.get(&seen.key).filter(|it| it.waiting.is_some()).cloned()
        else {
            return progress;
        };
        let is_as_seen = (present.ticket, present.generation, &present.parts)
            == (seen.ticket, seen.generation, &seen.parts);
        match &task.step {
            Step::Admit => drop(self.admit(&seen.key, Occasion::Queue, None, &mut progress, now)),
            _ if !is_as_seen => {}
            Step::Save(plan) if plan.victims.is_empty() => {
                progress.decisions.extend(self.save_room(&present, plan, now))
            }
            Step::Save(plan) => {
                // Room may have appeared since the survey.
                let admission = self.admit(&seen.key, Occasion::Queue, None, &mut progress, now);
                if matches!(admission, Admission::Refused(_) | Admission::Paused(_))
                    && !progress.has_arranged
                    && self.still_makes_room(&present, plan, now).is_some()
                {
                    progress.decisions.extend(self.save_room(&present, plan, now));
                }
            }
            Step::Amend(nominations) if !present.nominations().is_empty() => {
                self.set_nominations(&seen.key, nominations.clone(), now);
            }
            Step::Amend(_) => {}
            Step::Withdraw => self.withdraw_nominations(&seen.key, now),
        }
        progress
    }
}
