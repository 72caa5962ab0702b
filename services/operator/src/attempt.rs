//! One look at an object and at what Berth has under its name, and the calls that this leads to.

use berth_client::Manifests;
use berth_proto::v1;
use kube::ResourceExt;

use crate::failure::Failure;
use crate::object::{Applied, Placement};
use crate::owner::Owners;
use crate::reconcile::Operator;
use crate::spec::{ConfigMapRef, spec_of};
use crate::status::Answer;
use crate::take_back;
use crate::tenancy::Tenancy;

pub(crate) struct Attempt<'a> {
    operator: &'a Operator,
    object: &'a Placement,
    tenancy: Tenancy,
    owner: String,
    /// That of the same object on the hub that this one replaces.
    former_owner: Option<String>,
    found: Option<v1::Placement>,
    /// Whether the status has what Berth no longer knows of.
    pub(crate) is_forgotten: bool,
    /// Whether Berth still waits to be shown a status that agrees with it.
    pub(crate) is_unconfirmed: bool,
    /// Those of applying the spec, if that was done.
    warnings: Option<Vec<String>>,
}

impl<'a> Attempt<'a> {
    pub(crate) async fn begin(
        operator: &'a Operator,
        object: &'a Placement,
        confirm: bool,
    ) -> Result<Self, Failure> {
        let Operator { hub, berth, owners, settings, .. } = operator;
        let (namespace, status) =
            (hub.namespace(object.namespace()).await?, object.status.as_ref());
        let tenancy = Tenancy::of(object, namespace.as_ref(), settings.trusts(object.namespace()));
        let request = v1::GetPlacementRequest {
            tenant: tenancy.tenant.clone(),
            name: object.name().into(),
            current_revision: status.map(|it| it.revision.clone()).unwrap_or_default(),
            as_tenant: tenancy.is_limited,
            confirm,
        };
        let reply = berth.get(request).await?;
        Ok(Self {
            operator,
            object,
            tenancy,
            owner: owners.of(object),
            former_owner: settings.former_hub.as_deref().map(|it| Owners::on(it).of(object)),
            is_forgotten: reply.revision_forgotten
                || (reply.placement.is_none() && status.is_some()),
            is_unconfirmed: reply.unconfirmed,
            found: reply.placement,
            warnings: None,
        })
    }

    /// What the status may show. The warnings of a decision are read from its record, since the
    /// queue or another replica may have led to it.
    pub(crate) async fn answer(&self) -> Result<Option<Answer>, Failure> {
        let Some(placement) = self.in_reach().filter(|_| !self.is_forgotten).cloned() else {
            return Ok(None);
        };
        let (id, mut warnings) = (&placement.decision_id, self.warnings.clone());
        let is_new = self.object.status.as_ref().is_none_or(|it| it.decision_id != *id);
        if !id.is_empty() && (is_new || warnings.is_some()) {
            // A victim's latest is that of the placement which preempted it.
            let is_own = |it: &v1::Decision| {
                (&it.tenant, &it.application) == (&placement.tenant, &placement.name)
            };
            if let Some(decision) = self.operator.berth.decision(id).await?.filter(is_own) {
                let all = warnings.get_or_insert_default();
                all.extend(Vec::from_iter(
                    decision.warnings.into_iter().filter(|it| !all.contains(it)),
                ));
            }
        }
        Ok(Some(Answer { placement, warnings }))
    }

    /// Whether the status has a placement that Berth has forgotten, and not only a refusal.
    pub(crate) fn has_lost_record(&self) -> bool {
        self.is_forgotten && self.object.status.as_ref().is_some_and(|it| !it.revision.is_empty())
    }

    fn is_own(&self, placement: &v1::Placement) -> bool {
        placement.owner == self.owner || self.former_owner.as_ref() == Some(&placement.owner)
    }

    /// Its placement, or one that it takes over as soon as its spec is accepted.
    fn in_reach(&self) -> Option<&v1::Placement> {
        let is_free = |it: &v1::Placement| it.owner.is_empty() && self.tenancy.check().is_ok();
        self.found.as_ref().filter(|it| self.is_own(it) || is_free(it))
    }

    /// Any other placement of its name is left alone.
    pub(crate) async fn release(&self) -> Result<(), Failure> {
        let Some(own) = self.found.as_ref().filter(|it| self.is_own(it)) else { return Ok(()) };
        self.operator.berth.delete(own).await?;
        tracing::info!("released the placement of a deleted object");
        Ok(())
    }

    fn check_owner(&self) -> Result<(), Failure> {
        let other = self.found.as_ref().filter(|_| self.in_reach().is_none());
        let Some(v1::Placement { tenant, name, owner, .. }) = other else { return Ok(()) };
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

    pub(crate) async fn apply(&mut self) -> Result<Applied, Failure> {
        let (Operator { hub, berth, .. }, object) = (self.operator, self.object);
        self.tenancy.check()?;
        self.check_owner()?;
        let manifests = self.manifests().await?;
        let spec = spec_of(object, manifests.as_ref())?;
        let present = Applied::of(&spec);
        let last = object.status.as_ref().and_then(|it| it.applied.as_ref());
        let own = self.found.as_ref().filter(|it| it.owner == self.owner && !self.is_forgotten);
        let known = own.map(|it| Applied { generation: it.generation, ..present.clone() });
        if let Some(known) = known.filter(|it| Some(it) == last) {
            return Ok(known);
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
            force: self
                .found
                .as_ref()
                .is_some_and(|it| self.former_owner.as_ref() == Some(&it.owner)),
            expected_revision: Some(
                self.found.as_ref().map(|it| it.revision.clone()).unwrap_or_default(),
            ),
            as_tenant: self.tenancy.is_limited,
            ..Default::default()
        };
        if let Some(status) = object.status.as_ref().filter(|_| self.is_forgotten) {
            take_back::remind(&mut request, status, &present);
        }
        let reply = berth.apply(request).await.map_err(|it| located(it, manifests.as_ref()))?;
        let is_unchanged = reply.change() == v1::PlacementChange::Unchanged;
        let placement =
            reply.placement.filter(|it| it.owner == self.owner).ok_or(Failure::Outdated)?;
        // The reply may show a change that followed, and that is not this spec's.
        let before = self.found.as_ref().map_or(0, |it| it.generation);
        let generation = placement.generation.min(before + u64::from(!is_unchanged));
        self.is_unconfirmed |= self.is_forgotten;
        (self.found, self.is_forgotten, self.warnings) =
            (Some(placement), false, Some(reply.warnings));
        Ok(Applied { generation, ..present })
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
