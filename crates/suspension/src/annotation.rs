//! Suspends or resumes one namespace, because its annotation says so.

use berth_kube::objects::{ObjectError, ObjectExt, ObjectRef, Objects, ResourceExt};
use berth_model::tenant::NamespacePrefix;
use berth_model::{Namespace, Reason, StorageUser};
use berth_operations::{Failure, FailureReason, Run};
use berth_proto::internal::PauseNamespaceRequest;
use berth_store::Cause;
use serde_json::json;

use super::context::ClusterContext;
use super::namespaces::{self, Target};
use super::{Direction, leader, restore, stop};

pub(super) const NORMAL: &str = "Normal";
pub(super) const SUSPEND: &str = "Suspend";

const READ: &str = "read the namespace";
const PAUSE: &str = "pause its allocations";
const RECORD: &str = "record the namespace's state";

impl Direction {
    /// What a value of the annotation asks for.
    pub(super) fn asked_by(value: &str) -> Option<Self> {
        match value {
            SUSPEND => Some(Self::Suspend),
            "Resume" => Some(Self::Resume),
            _ => None,
        }
    }
}

/// Sets the annotation to `Normal`, unless it has changed since it said `seen`.
pub(super) async fn reset(
    objects: &Objects,
    name: &Namespace,
    key: &str,
    seen: &str,
) -> Result<(), ObjectError> {
    let namespace = namespaces::read(objects, name).await?;
    if let Some(namespace) = namespace.filter(|found| found.annotation(key) == Some(seen)) {
        let version = namespace.resource_version();
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {key: NORMAL}}});
        let reference = ObjectRef::new("v1", "Namespace", None, name.as_str());
        objects.merge_patch(&reference, &patch).await?;
    }
    Ok(())
}

pub(super) async fn suspend(run: &Run, name: Namespace) -> Result<(), Failure> {
    run.plan([READ, PAUSE]);
    run.plan(stop::STEPS);
    run.plan([RECORD]);
    let cause = Cause::Annotation(name.clone());
    let read = || async {
        let context = ClusterContext::open(run).await?;
        let (target, user) = context.requesting(&name, Direction::Suspend).await?;
        run.apply(vec![context.restraints().add(&target.subject(), &cause)]).await?;
        Ok((target, user))
    };
    let (target, user) = run.step(READ, read).await?;
    let pause = || async {
        let request = PauseNamespaceRequest { claim: Some(run.claim()) };
        Ok(leader(run).await?.pause_namespace(request).await.map(drop)?)
    };
    run.step(PAUSE, pause).await?;
    stop::stop(run, &cause, &[target], &user).await?;
    run.step(RECORD, || async {
        let cluster = run.cluster(run.cluster_name()?).await?;
        run.apply(vec![run.store().restraints(&cluster).mark(&cause, true)]).await
    })
    .await
}

pub(super) async fn resume(run: &Run, name: Namespace) -> Result<(), Failure> {
    run.plan([READ]);
    run.plan(restore::STEPS);
    run.plan([RECORD]);
    let cause = Cause::Annotation(name.clone());
    let read = || async {
        let context = ClusterContext::open(run).await?;
        let (target, user) = context.requesting(&name, Direction::Resume).await?;
        let restraints = context.restraints().on(&target.subject()).await?;
        if let Some(other) = restraints.into_iter().find(|restraint| restraint.cause != cause) {
            return Err(held(&name, &other.cause));
        }
        run.apply(vec![context.restraints().mark(&cause, false)]).await?;
        Ok((context.scope(&cause, vec![target]).await?, user))
    };
    let (scope, user) = run.step(READ, read).await?;
    restore::restore(run, &cause, &scope, &user).await?;
    run.step(RECORD, || async {
        let context = ClusterContext::open(run).await?;
        if let Some(key) = &context.cluster.settings.status_annotation {
            reset(&context.objects, &name, key.as_str(), "Resume").await?;
        }
        Ok(())
    })
    .await
}

fn held(name: &Namespace, cause: &Cause) -> Failure {
    berth_model::Error::new(Reason::TenantSuspended, restore::stays_suspended(name, cause)).into()
}

impl ClusterContext<'_> {
    /// The namespace and its storage user, provided that it still asks for this, and may have it.
    async fn requesting(
        &self,
        name: &Namespace,
        direction: Direction,
    ) -> Result<(Target, StorageUser), Failure> {
        let key = self.cluster.settings.status_annotation.as_ref();
        let namespace = namespaces::read(&self.objects, name).await?;
        let value = key.zip(namespace.as_ref()).and_then(|(key, it)| it.annotation(key.as_str()));
        // A namespace stays suspended until it asks for a resume.
        let is_suspended = !self.restrained(&Cause::Annotation(name.clone())).await?.is_empty();
        let standing = (is_suspended && key.is_some()).then_some(Direction::Suspend);
        let asks = value.and_then(Direction::asked_by).or(standing) == Some(direction);
        let Some(namespace) = namespace.filter(|_| asks) else {
            let message = format!("namespace {name} no longer asks for this");
            return Err(Failure::new(FailureReason::Superseded, message));
        };
        if namespaces::is_system(&namespace) {
            let message = namespaces::never_suspended(name);
            return Err(Failure::new(FailureReason::SystemNamespace, message));
        }
        let Some(tenant) = namespaces::tenant_of(&namespace) else {
            let prefix = self.cluster.settings.namespace_prefix.as_ref();
            return Ok((Target::of(&namespace), NamespacePrefix::user_of(prefix, name)));
        };
        let tenant = self.run.store().tenant(&tenant).await?;
        if tenant.is_suspended && direction == Direction::Resume {
            return Err(held(name, &Cause::Tenant(tenant.name)));
        }
        Ok((Target::of(&namespace), tenant.user()))
    }
}
