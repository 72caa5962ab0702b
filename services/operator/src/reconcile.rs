//! Brings one object and its placement in step.

use std::time::Duration;

use berth_client::Manifests;
use berth_proto::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::failure::Failure;
use crate::hub::Hub;
use crate::link::Link;
use crate::object::{Applied, Placement, Status};
use crate::owner::Owners;
use crate::spec::{ConfigMapRef, spec_of};
use crate::status::{self, Outcome, SYNCED};
use crate::tenancy::Tenancy;
use crate::{OperatorSettings, events, take_back};

const FINALIZER: &str = "berth.dev/placement";
/// In case a change was missed, as of a namespace's label.
const RECHECK: Duration = Duration::from_mins(5);
/// A waiter's position and reason change with no message in the watch.
const RECHECK_WAITER: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_mins(1);

pub(crate) struct Operator {
    pub(crate) hub: Hub,
    pub(crate) berth: Link,
    pub(crate) owners: Owners,
    pub(crate) settings: OperatorSettings,
}

/// One look at an object, and at what Berth has under its name.
struct Attempt<'a> {
    operator: &'a Operator,
    object: &'a Placement,
    tenancy: Tenancy,
    owner: String,
    found: Option<v1::Placement>,
    /// Whether the status has what Berth no longer knows of.
    is_forgotten: bool,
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
    lasted.unwrap_or(Duration::ZERO).clamp(Duration::from_secs(1), LONGEST_RETRY)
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

        let mut attempt = match self.look_up(&object).await {
            Ok(attempt) => attempt,
            Err(failure) => return self.report(&object, None, Err(failure)).await,
        };
        let outcome = match is_deleted {
            false => attempt.apply().await,
            true => match attempt.release().await {
                Ok(()) => return Ok(Action::await_change()),
                Err(failure) => Err(failure),
            },
        };
        self.report(&object, attempt.own().filter(|_| !attempt.is_forgotten), outcome).await
    }

    async fn look_up<'a>(&'a self, object: &'a Placement) -> Result<Attempt<'a>, Failure> {
        let namespace = self.hub.namespace(object.namespace()).await?;
        let tenancy =
            Tenancy::of(object, namespace.as_ref(), self.settings.trusts(object.namespace()));
        let request = v1::GetPlacementRequest {
            tenant: tenancy.tenant.clone(),
            name: object.name().into(),
            current_revision: object
                .status
                .as_ref()
                .map(|it| it.revision.clone())
                .unwrap_or_default(),
            as_tenant: tenancy.is_limited,
        };
        let v1::GetPlacementResponse { placement: found, revision_forgotten } =
            self.berth.get(request).await?;
        let is_forgotten = revision_forgotten || (found.is_none() && object.status.is_some());
        Ok(Attempt {
            operator: self,
            object,
            tenancy,
            owner: self.owners.of(object),
            found,
            is_forgotten,
        })
    }

    /// Only the replica whose write of the status succeeds tells of it.
    async fn report(
        &self,
        object: &Placement,
        own: Option<&v1::Placement>,
        outcome: Result<Outcome, Failure>,
    ) -> Result<Action, Failure> {
        let outcome = match outcome {
            Err(Failure::Refused(refusal)) => Outcome::Refused(refusal),
            Err(Failure::BerthUnavailable(problem)) => Outcome::Unanswered(problem),
            outcome => outcome?,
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
                vec![events::warning("BerthUnavailable", problem)]
            }
            _ => Vec::new(),
        };
        for event in events {
            self.hub.publish(object, event).await;
        }
        Ok(Action::requeue(pause_after(object, next.as_ref(), &now)))
    }
}

impl Attempt<'_> {
    fn own(&self) -> Option<&v1::Placement> {
        self.found.as_ref().filter(|it| it.owner == self.owner)
    }

    async fn release(&self) -> Result<(), Failure> {
        let Operator { hub, berth, .. } = self.operator;
        if let Some(own) = self.own() {
            berth.delete(own).await?;
            tracing::info!("released the placement of a deleted object");
        }
        let others = self.object.finalizers().iter().filter(|it| *it != FINALIZER);
        hub.set_finalizers(self.object, others.cloned().collect()).await.map(drop)
    }

    /// Returns whether the placement must be taken from the hub that this one replaces.
    fn check_owner(&self) -> Result<bool, Failure> {
        let other = self.found.as_ref().filter(|it| !it.owner.is_empty() && it.owner != self.owner);
        let Some(v1::Placement { tenant, name, owner, .. }) = other else { return Ok(false) };
        let former =
            self.operator.settings.former_hub.as_deref().map(|it| Owners::on(it).of(self.object));
        if former.as_ref() == Some(owner) {
            return Ok(true);
        }
        Err(Failure::refused(
            "OwnedByAnother",
            format!("placement {tenant}/{name} is managed by {owner:?}"),
        ))
    }

    async fn manifests(&self) -> Result<Option<Manifests>, Failure> {
        let Some(source) = ConfigMapRef::of(self.object) else { return Ok(None) };
        let found = self.operator.hub.config_map(self.object.namespace(), &source.name).await?;
        source.manifests(found.as_ref()).map(Some)
    }

    async fn apply(&mut self) -> Result<Outcome, Failure> {
        let (Operator { hub, berth, .. }, object) = (self.operator, self.object);
        self.tenancy.check()?;
        let (force, manifests) = (self.check_owner()?, self.manifests().await?);
        let spec = spec_of(object, manifests.as_ref())?;
        let digest = hex::encode(&Sha256::digest(spec.encode_to_vec())[..16]);
        let applied = |placement: &v1::Placement| Applied {
            digest: digest.clone(),
            generation: placement.generation,
        };
        let last = object.status.as_ref().and_then(|it| it.applied.clone());
        if !self.is_forgotten && self.own().is_some_and(|own| Some(applied(own)) == last) {
            return Ok(Outcome::Known);
        }

        // A spec that is read after the revision is no older than the one that made that.
        let latest = hub.placement(object.namespace(), object.name()).await?;
        if latest.is_none_or(|it| it.resource_version() != object.resource_version()) {
            return Err(Failure::Outdated);
        }
        let mut request = v1::ApplyPlacementRequest {
            tenant: self.tenancy.tenant.clone(),
            name: object.name().into(),
            spec: Some(spec),
            owner: self.owner.clone(),
            force,
            expected_revision: Some(
                self.found.as_ref().map(|it| it.revision.clone()).unwrap_or_default(),
            ),
            as_tenant: self.tenancy.is_limited,
            ..Default::default()
        };
        if let Some(status) = object.status.as_ref().filter(|_| self.is_forgotten) {
            take_back::remind(&mut request, status, &digest);
        }
        let reply = berth.apply(request).await.map_err(|it| located(it, manifests.as_ref()))?;
        let is_unchanged = reply.change() == v1::PlacementChange::Unchanged;
        let placement =
            reply.placement.filter(|it| it.owner == self.owner).ok_or(Failure::Outdated)?;
        // The reply may show a change that followed, and that is not this spec's.
        let mut applied = applied(&placement);
        applied.generation = applied
            .generation
            .min(self.found.as_ref().map_or(0, |it| it.generation) + u64::from(!is_unchanged));
        // Another replica has just applied it, and only that call had the decision's warnings.
        let warnings =
            (!is_unchanged || last.is_none_or(|it| it.digest != digest)).then_some(reply.warnings);
        (self.found, self.is_forgotten) = (Some(placement), false);
        Ok(Outcome::Accepted { applied, warnings })
    }
}

/// With a ConfigMap's key and line, where Berth has refused a place in the joined text.
fn located(mut failure: Failure, manifests: Option<&Manifests>) -> Failure {
    if let (Failure::Refused(refusal), Some(manifests)) = (&mut failure, manifests)
        && let Some(message) =
            refusal.message.strip_prefix("spec.").and_then(|it| manifests.relocated(it))
    {
        refusal.message = message;
    }
    failure
}
