//! A recorded decision, in the model's terms.

use std::collections::BTreeMap;

use berth_model::placement::Nomination;
use berth_model::{AllocationId, Resources};
use berth_proto::v1::{Action, Outcome, RejectionReason};
use berth_scheduler::PlacementStatus;

use super::statuses::status_of;
use crate::messages::RecordedDecision;
use crate::tests::simulation::placements::calls::{cluster_of, number_of};
use crate::tests::simulation::size::Size;

/// What must be free on each of some nodes.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("{nodes:?} on cluster {cluster}")]
pub struct Saved {
    pub cluster: usize,
    pub nodes: BTreeMap<usize, Size>,
}

#[derive(derive_more::Debug)]
#[debug("p{number}: {kind:?}{}", if *is_by_queue { ", by the queue" } else { "" })]
pub struct Verdict {
    pub number: usize,
    pub is_by_queue: bool,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    Placed {
        cluster: usize,
        /// Left out of the history, since it is not the same in two runs of a seed.
        id: Hidden,
    },
    Resized {
        replicas: usize,
    },
    Refused {
        is_for_saved_room: bool,
    },
    Nominated(Saved),
    Preempted {
        saved: Saved,
        victims: Vec<usize>,
    },
}

#[derive(Clone, Copy, derive_more::Debug)]
#[debug("..")]
pub struct Hidden(pub AllocationId);

/// What followed a decision in its step. A wait or a nomination ends without a decision, so only
/// one that is still there afterwards is known to have been there at the time.
#[derive(Clone, Copy)]
pub struct Sequel<'a> {
    pub verdicts: &'a [Verdict],
    pub statuses: &'a [PlacementStatus],
}

impl<'a> Sequel<'a> {
    fn decides_for(self, number: usize) -> bool {
        self.verdicts.iter().any(|it| it.number == number)
    }

    pub fn had_wait(self, number: usize) -> bool {
        self.decides_for(number)
            || status_of(self.statuses, number).is_some_and(|it| it.placement.waiting.is_some())
    }

    pub fn kept_nomination(self, number: usize) -> Option<&'a Nomination> {
        status_of(self.statuses, number)
            .filter(|_| !self.decides_for(number))?
            .placement
            .nominations()
            .first()
    }
}

fn node_of(name: &str) -> usize {
    name.trim_start_matches('n').parse().unwrap()
}

impl Saved {
    pub fn of(nomination: &Nomination) -> Self {
        let nodes =
            nomination.nodes.iter().map(|(name, it)| (node_of(name.as_str()), Size::of(it)));
        Self { cluster: cluster_of(nomination.cluster.as_str()), nodes: nodes.collect() }
    }
}

impl Verdict {
    pub fn of(decision: &RecordedDecision) -> Self {
        let saved = || {
            let room = &decision.saved_room[0];
            let nodes = room.nodes.iter().map(|node| {
                (node_of(&node.name), Size::of(&Resources::parse(&node.requests).unwrap()))
            });
            Saved { cluster: cluster_of(&room.cluster), nodes: nodes.collect() }
        };
        let kind = match (decision.action(), decision.outcome()) {
            (_, Outcome::Refused | Outcome::Unavailable) => {
                let mut reasons = decision.rejections.iter().map(|it| it.reason());
                Kind::Refused {
                    is_for_saved_room: reasons.any(|it| it == RejectionReason::SavedRoom),
                }
            }
            (Action::Place, Outcome::Placed) => Kind::Placed {
                cluster: cluster_of(&decision.cluster),
                id: Hidden(decision.allocation_id.parse().unwrap()),
            },
            (Action::Resize, Outcome::Placed) => {
                Kind::Resized { replicas: decision.components[0].replicas.unwrap() as usize }
            }
            (Action::Nominate, Outcome::Waiting) => Kind::Nominated(saved()),
            (Action::Preempt, Outcome::Waiting) => {
                let victims = decision.victims.iter().map(|it| number_of(&it.name)).collect();
                Kind::Preempted { saved: saved(), victims }
            }
            other => panic!("no call leads to {other:?}"),
        };
        let (number, is_by_queue) =
            (number_of(&decision.application), decision.caller == "(queue)");
        Self { number, is_by_queue, kind }
    }
}
