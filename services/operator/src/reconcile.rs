//! Brings one object and its placement in step.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;

use crate::attempt::Attempt;
use crate::failure::{Failure, Refusal};
use crate::hub::Hub;
use crate::link::Link;
use crate::object::{Applied, Placement, Status};
use crate::owner::Owners;
use crate::status::{self, Answer, Outcome, SYNCED};
use crate::{OperatorSettings, events};

const FINALIZER: &str = "berth.dev/placement";
/// In case a change was missed, as of a namespace's label.
const RECHECK: Duration = Duration::from_mins(5);
/// A waiter's position and reason change with no message in the watch.
const RECHECK_WAITER: Duration = Duration::from_secs(30);
const RECHECK_RECOVERY: Duration = Duration::from_secs(3);
const SHORTEST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(1);

pub(crate) struct Operator {
    pub(crate) hub: Hub,
    pub(crate) berth: Link,
    pub(crate) owners: Owners,
    pub(crate) settings: OperatorSettings,
    /// Whether [`Self::recover`] has run since the watch on Berth last broke.
    pub(crate) has_recovered: AtomicBool,
}

/// A retry waits for as long as the fault has lasted, so that the pauses double.
fn pause_after(object: &Placement, status: Option<&Status>, now: &Time) -> Duration {
    let fault = status.and_then(|it| it.condition(SYNCED));
    if fault.is_some_and(|it| it.status == "True") {
        return if status.is_some_and(|it| it.queue_position.is_some()) {
            RECHECK_WAITER
        } else {
            RECHECK
        };
    }
    let since =
        fault.map(|it| &it.last_transition_time).or(object.metadata.creation_timestamp.as_ref());
    let lasted = since.and_then(|it| now.0.duration_since(it.0).try_into().ok());
    lasted.unwrap_or(Duration::ZERO).clamp(SHORTEST_RETRY, LONGEST_RETRY)
}

impl Operator {
    pub(crate) async fn reconcile(&self, namespace: &str, name: &str) -> Result<Action, Failure> {
        let Some(mut object) = self.hub.placement(namespace, name).await? else {
            return Ok(Action::await_change());
        };
        let (is_deleted, mut finalizers) =
            (object.metadata.deletion_timestamp.is_some(), object.finalizers().to_vec());
        match (finalizers.iter().any(|it| it == FINALIZER), is_deleted) {
            (true, _) => {}
            (false, true) => return Ok(Action::await_change()),
            (false, false) => {
                finalizers.push(FINALIZER.into());
                object = self.hub.set_finalizers(&object, finalizers).await?;
            }
        }

        let has_recovered = self.has_recovered.load(Ordering::SeqCst);
        let mut attempt = match Attempt::begin(self, &object, has_recovered).await {
            Ok(attempt) if has_recovered => attempt,
            // Recovery wakes it, but may yet fail, and the status is then to say why.
            Ok(_) => return Ok(Action::requeue(RECHECK_RECOVERY)),
            // The token is at fault, and nothing is known of the placement.
            Err(Failure::Refused(why)) => {
                return self.report(&object, None, Err(Failure::BerthUnavailable(why))).await;
            }
            Err(failure) => return self.report(&object, None, Err(failure)).await,
        };
        let mut outcome = match is_deleted {
            false => attempt.apply().await,
            true => match attempt.release().await {
                Ok(()) => return self.let_go(&object).await,
                Err(failure) => Err(failure),
            },
        };
        let is_lost = attempt.has_lost_record();
        if let (true, Err(Failure::Refused(Refusal { message, .. }))) = (is_lost, &mut outcome) {
            let cause = message.trim_start_matches("current_clusters: ");
            *message = format!(
                "Berth has lost its record of this placement, and cannot take it back: {cause}"
            );
        }
        let answer = attempt.answer().await?;
        let action = self.report(&object, answer.as_ref(), outcome).await?;
        if is_lost {
            return Err(Failure::NotTakenBack(action));
        }
        // The next look shows Berth the status that has just been written.
        let can_confirm = attempt.is_unconfirmed && answer.is_some();
        Ok(if can_confirm { Action::requeue(SHORTEST_RETRY) } else { action })
    }

    async fn let_go(&self, object: &Placement) -> Result<Action, Failure> {
        let others = object.finalizers().iter().filter(|it| *it != FINALIZER);
        self.hub.set_finalizers(object, others.cloned().collect()).await?;
        Ok(Action::await_change())
    }

    /// Only the replica whose write of the status succeeds tells of it.
    async fn report(
        &self,
        object: &Placement,
        own: Option<&Answer>,
        outcome: Result<Applied, Failure>,
    ) -> Result<Action, Failure> {
        let outcome = match outcome {
            Err(Failure::Refused(refusal)) => Outcome::Refused(refusal),
            Err(Failure::BerthUnavailable(problem)) => Outcome::Unanswered(problem),
            outcome => Outcome::Applied(outcome?),
        };
        // A condition's time has whole seconds.
        let now = Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default());
        let next = status::next(object, own, &outcome, &now);
        let events = match (&next, &outcome) {
            (Some(new), _) if next != object.status => {
                self.hub.set_status(object, new).await?;
                events::between(&object.status.clone().unwrap_or_default(), new)
            }
            (None, Outcome::Unanswered(problem)) => {
                vec![events::warning(&problem.reason, &problem.message)]
            }
            _ => Vec::new(),
        };
        for event in events {
            self.hub.publish(object, event).await;
        }
        Ok(Action::requeue(pause_after(object, next.as_ref(), &now)))
    }
}
