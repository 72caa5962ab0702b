//! An object's next status. Its `clusters` change only by Berth's word on the object's own placement.

use berth_proto::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::failure::Refusal;
use crate::object::{Applied, Placement, State, Status};
use crate::spec::in_camel_case;
use crate::take_back::grants;

/// Berth has what the spec asks.
pub(crate) const READY: &str = "Ready";
/// Berth has accepted the spec.
pub(crate) const SYNCED: &str = "Synced";
/// A spec can have a warning for each of its objects.
const MAX_WARNINGS: usize = 20;

/// What came of an object's present spec.
pub(crate) enum Outcome {
    Applied(Applied),
    Refused(Refusal),
    /// With the reason why Berth could not be asked.
    Unanswered(Refusal),
}

/// An object's own placement, as a Berth that has forgotten nothing has it.
#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) placement: v1::Placement,
    /// `None` if they are as they were.
    pub(crate) warnings: Option<Vec<String>>,
}

fn state_of(placement: &v1::Placement) -> State {
    match placement.state() {
        v1::PlacementState::Waiting => State::Waiting,
        v1::PlacementState::Placed => State::Placed,
        v1::PlacementState::Degraded => State::Degraded,
        v1::PlacementState::Finished => State::Finished,
        v1::PlacementState::Expired => State::Expired,
        v1::PlacementState::Deleted | v1::PlacementState::Unspecified => State::Unknown,
    }
}

impl Status {
    fn show(&mut self, Answer { placement, warnings }: &Answer) {
        if let Some(warnings) = warnings {
            self.warnings =
                warnings.iter().take(MAX_WARNINGS).map(|it| in_camel_case(it)).collect();
        }
        self.decision_id.clone_from(&placement.decision_id);
        self.clusters = berth_proto::deploy_targets(placement);
        self.cluster_names = placement.clusters.join(",");
        self.state = Some(state_of(placement));
        self.message = in_camel_case(&placement.message);
        self.queue_position = Some(placement.queue_position).filter(|it| *it > 0);
        self.tenant = Some(placement.tenant.clone());
        self.revision.clone_from(&placement.revision);
        self.granted = grants(placement);
        self.lost_cluster.clone_from(&placement.lost_cluster);
    }

    fn set(&mut self, mut new: Condition) {
        match self.conditions.iter_mut().find(|it| it.type_ == new.type_) {
            Some(old) => {
                if old.status == new.status {
                    new.last_transition_time = old.last_transition_time.clone();
                }
                *old = new;
            }
            None => self.conditions.push(new),
        }
    }
}

/// `None` means that it is to have no status yet.
pub(crate) fn next(
    object: &Placement,
    own: Option<&Answer>,
    outcome: &Outcome,
    now: &Time,
) -> Option<Status> {
    let generation = object.metadata.generation;
    let condition = |kind: &str, status: &str, reason: &str, message: &str| Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: generation,
        last_transition_time: now.clone(),
    };
    let mut status = match (&object.status, outcome, own) {
        (None, Outcome::Unanswered(_), None) => return None,
        (old, ..) => old.clone().unwrap_or_default(),
    };
    own.into_iter().for_each(|answer| status.show(answer));
    match outcome {
        Outcome::Unanswered(Refusal { reason, message }) => {
            // Its words may differ with each try.
            let said = status
                .condition(SYNCED)
                .filter(|it| it.status == "Unknown" && it.reason == *reason);
            let message = said.map_or(message, |it| &it.message).clone();
            status.set(condition(SYNCED, "Unknown", reason, &message));
            return Some(status);
        }
        Outcome::Refused(Refusal { reason, message }) => {
            [READY, SYNCED]
                .into_iter()
                .for_each(|kind| status.set(condition(kind, "False", reason, message)));
        }
        Outcome::Applied(applied) => {
            status.applied = Some(applied.clone());
            let state = status.state.unwrap_or(State::Unknown);
            let is_met =
                if matches!(state, State::Placed | State::Finished) { "True" } else { "False" };
            status.set(condition(READY, is_met, &state.to_string(), &status.message.clone()));
            status.set(condition(SYNCED, "True", "Applied", ""));
        }
    }
    status.observed_generation = generation;
    Some(status)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Time {
        Time(Timestamp::from_second(second).unwrap())
    }

    fn object(generation: i64, status: Option<Status>) -> Placement {
        let mut object = Placement { status, ..Default::default() };
        object.metadata.generation = Some(generation);
        object
    }

    fn on(clusters: &[&str], state: v1::PlacementState) -> Answer {
        let clusters = clusters.iter().map(|it| it.to_string()).collect();
        let placement = v1::Placement { clusters, state: state.into(), ..Default::default() };
        Answer { placement, warnings: None }
    }

    fn applied() -> Outcome {
        Outcome::Applied(Applied::default())
    }

    fn outage() -> Outcome {
        Outcome::Unanswered(Refusal { reason: "BerthUnavailable".into(), message: "down".into() })
    }

    fn refusal() -> Outcome {
        Outcome::Refused(Refusal { reason: "InvalidField".into(), message: "no".into() })
    }

    fn summary(status: &Status) -> String {
        let conditions = status.conditions.iter().map(|it| {
            format!(" {}={}@{}", it.type_, it.status, it.last_transition_time.0.as_second())
        });
        format!(
            "[{}] {}{}",
            status.cluster_names,
            status.observed_generation.unwrap(),
            String::from_iter(conditions)
        )
    }

    #[test]
    fn there_is_no_status_before_berth_answers_and_always_a_list_after() {
        let new = object(1, None);
        assert_eq!(next(&new, None, &outage(), &at(0)), None);
        let waiting = on(&[], v1::PlacementState::Waiting);
        for (own, outcome) in [(None, refusal()), (Some(&waiting), applied())] {
            assert_eq!(json!(next(&new, own, &outcome, &at(0)))["clusters"], json!([]));
        }
    }

    #[test]
    fn neither_an_outage_nor_a_refusal_takes_a_cluster_but_berth_still_can() {
        let (placed, moved) =
            (on(&["a", "b"], v1::PlacementState::Placed), on(&["c"], v1::PlacementState::Placed));
        let mut status = None;
        for (second, (generation, own, outcome, expected)) in (0..).zip([
            (1, Some(&placed), applied(), "[a,b] 1 Ready=True@0 Synced=True@0"),
            (1, Some(&placed), applied(), "[a,b] 1 Ready=True@0 Synced=True@0"),
            (2, None, outage(), "[a,b] 1 Ready=True@0 Synced=Unknown@2"),
            (2, None, refusal(), "[a,b] 2 Ready=False@3 Synced=False@3"),
            (2, Some(&moved), refusal(), "[c] 2 Ready=False@3 Synced=False@3"),
            (3, Some(&moved), applied(), "[c] 3 Ready=True@5 Synced=True@5"),
        ]) {
            status = next(&object(generation, status), own, &outcome, &at(second));
            assert_eq!(summary(status.as_ref().unwrap()), expected);
        }
    }
}
