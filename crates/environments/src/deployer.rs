//! Checks, applies and prunes a revision's objects, as the namespace's own identity.

use berth_kube::objects::{
    DynamicObject, ObjectError, ObjectExt, ObjectRef, Objects, Wait, Write, items, text,
};
use berth_kube::workloads::{Typed, Workload};
use berth_model::Reason;
use berth_model::environment::{AppliedKinds, DEPLOYER, ENVIRONMENT_LABEL, RBAC};
use berth_model::objects::group_of;
use berth_operations::{Failure, FailureReason};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::confinement::CLUSTER_SCOPED;
use super::managed_namespace::ManagedNamespace;
use super::manifests::Manifests;
use super::roles::{RBAC_GROUP, Rights, is_binding};
use super::scaling::Scaling;
use super::stage::{Wave, is_run_once, kind_of, pod_spec};

/// On a Job or a Pod, which cannot be changed, tells whether the manifests have changed it.
const DIGEST: &str = "berth.dev/digest";

/// What becomes of a Job that is not there as the manifests have it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Jobs {
    Run,
    /// For a rollback: an old migration must not run after a newer one.
    Drop,
}

/// A namespace's objects, as its deployer sees them.
pub(super) struct Deployer<'a> {
    pub(super) objects: Objects,
    /// As Berth's own user, for roles.
    pub(super) own: &'a Objects,
    pub(super) managed: &'a ManagedNamespace,
}

fn refused(object: &ObjectRef, why: &str) -> Failure {
    Failure::new(FailureReason::ObjectRefused, format!("{object} was refused: {why}"))
}

/// A denial here is the manifests' fault, not a gap in Berth's own permissions.
fn refusal(object: &ObjectRef, error: ObjectError) -> Failure {
    match error {
        ObjectError::Forbidden { .. } if object.group() == RBAC_GROUP => {
            refused(object, &format!("Berth's own user needs the role for environments: {error}"))
        }
        ObjectError::Forbidden { resource, .. } => Failure::new(
            FailureReason::ObjectRefused,
            format!(
                "{object} was refused: an environment may not have {resource}, unless the \
                 ClusterRole {DEPLOYER} allows them"
            ),
        ),
        ObjectError::UnknownKind { .. } => refused(object, &error.to_string()),
        error if is_over_quota(&error) => Failure::new(Reason::QuotaExceeded, error.to_string()),
        error => error.into(),
    }
}

fn is_over_quota(error: &ObjectError) -> bool {
    matches!(error, ObjectError::Invalid { reason, .. } if reason.contains("exceeded quota"))
}

/// An apply cannot remove the default settings of a rolling update, which `Recreate` forbids.
fn turns_to_recreate(object: &Value, live: &Workload) -> bool {
    let Typed::Deployment(spec, _) = live.typed() else { return false };
    object["spec"]["strategy"]["type"] == "Recreate"
        && spec.strategy.as_ref().is_some_and(|strategy| strategy.rolling_update.is_some())
}

/// A pod that Pod Security judges as it would the workload's, and that needs nothing else to exist.
fn sample_pod(workload: &Value) -> Option<Value> {
    let mut spec = pod_spec(workload)?.as_object()?.clone();
    spec.retain(|field, _| !field.starts_with("serviceAccount"));
    let mut volumes: Vec<_> = spec.get("volumes").into_iter().flat_map(items).cloned().collect();
    volumes.extend(items(&workload["spec"]["volumeClaimTemplates"]).map(|template| {
        let name = &template["metadata"]["name"];
        json!({"name": name, "persistentVolumeClaim": {"claimName": name}})
    }));
    spec.insert("volumes".into(), volumes.into());
    let metadata = json!({"name": DEPLOYER, "namespace": workload["metadata"]["namespace"]});
    Some(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

impl Deployer<'_> {
    fn for_kind(&self, api_version: &str) -> &Objects {
        if group_of(api_version) == RBAC_GROUP { self.own } else { &self.objects }
    }

    /// Has the server judge every object, and stores none.
    pub(super) async fn check(&self, manifests: &Manifests) -> Result<(), Failure> {
        for object in manifests.applied() {
            let reference = ObjectRef::of(object)?;
            let kind = self.objects.kind(&reference.api_version, &reference.kind).await?;
            if kind.is_some_and(|kind| !kind.namespaced) {
                let reference = ObjectRef { namespace: None, ..reference };
                let message = format!("{reference} {CLUSTER_SCOPED}");
                return Err(Failure::new(FailureReason::ObjectRefused, message));
            }
            match reference.group() {
                RBAC_GROUP => self.check_role(object, &reference).await?,
                _ => self
                    .try_out(object, &reference)
                    .await
                    .map_err(|error| refusal(&reference, error))?,
            }
        }
        Ok(())
    }

    async fn check_role(&self, object: &Value, reference: &ObjectRef) -> Result<(), Failure> {
        let refusing = |error| refusal(reference, error);
        if let Some(excess) = Rights::read(self.own).await?.excess(object) {
            return Err(refused(reference, &format!("it {excess}")));
        }
        // One that cannot be listed would never be pruned.
        let namespace = reference.namespace.as_deref();
        self.own
            .list(RBAC, &reference.kind, namespace, ENVIRONMENT_LABEL)
            .await
            .map_err(refusing)?;
        self.require_own(object).await?;
        // The server judges a binding by its Role, which may be still to come.
        if !is_binding(object) {
            self.own.apply(object, Write::DryRun).await.map_err(refusing)?;
        }
        Ok(())
    }

    /// Keeps a Role or a RoleBinding from replacing an administrator's, or from binding one.
    async fn require_own(&self, object: &Value) -> Result<(), Failure> {
        let reference = ObjectRef::of(object)?;
        let role = Some(text(&object["roleRef"]["name"])).filter(|_| is_binding(object));
        let role =
            role.map(|name| ObjectRef::new(RBAC, "Role", reference.namespace.as_deref(), name));
        for other in role.iter().chain([&reference]) {
            if self
                .own
                .get(other)
                .await?
                .is_some_and(|live| live.label(ENVIRONMENT_LABEL).is_none())
            {
                return Err(refused(
                    &reference,
                    &format!("{other} exists, and is not the environment's"),
                ));
            }
        }
        Ok(())
    }

    async fn try_out(&self, object: &Value, reference: &ObjectRef) -> Result<(), ObjectError> {
        // A controller would only keep trying, until the stage's time had run out.
        if let Some(pod) = sample_pod(object)
            && let Err(ObjectError::Invalid { reason, .. }) =
                self.objects.create(&pod, Write::DryRun).await
            && let Some(start) = reason.find("violates PodSecurity")
        {
            return Err(ObjectError::Invalid {
                object: reference.to_string(),
                reason: format!("it {}", &reason[start..]),
            });
        }
        // A pod needs its ServiceAccount, which may be still to come.
        let live = self.objects.get(reference).await?.and_then(Workload::of);
        let cannot_tell = |live: &Workload| is_run_once(object) || turns_to_recreate(object, live);
        if kind_of(object) == ("", "Pod") || live.as_ref().is_some_and(cannot_tell) {
            return Ok(());
        }
        match self.objects.apply(object, Write::DryRun).await {
            // The quota is still that of the last revision.
            Err(error) if !is_over_quota(&error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes an object what the manifests say, and starts it if a pause has left it stopped.
    pub(super) async fn put(
        &self,
        object: &Value,
        jobs: Jobs,
        scaling: Scaling<'_>,
        wait: Wait<'_>,
    ) -> Result<(), Failure> {
        let reference = ObjectRef::of(object)?;
        let (objects, refused) =
            (self.for_kind(&reference.api_version), |error| refusal(&reference, error));
        if reference.group() == RBAC_GROUP {
            self.require_own(object).await?;
        }
        let mut object = object.clone();
        if is_run_once(&object) {
            let digest = hex::encode(&Sha256::digest(object.to_string())[..16]);
            object["metadata"]["annotations"][DIGEST] = digest.into();
        }
        let is_dropped = jobs == Jobs::Drop && kind_of(&object) == ("batch", "Job");
        let mut live = objects.get(&reference).await.map_err(refused)?;
        let workload = live.clone().and_then(Workload::of);
        let is_outdated = workload.as_ref().is_some_and(|live| is_outdated(live, &object));
        match (&live, workload) {
            (Some(old), _)
                if old.is_terminating() || is_outdated || binds_another(old, &object) =>
            {
                objects.delete_live(old).await.map_err(refused)?;
                if is_dropped {
                    return Ok(());
                }
                wait.until_gone(objects, old).await?;
                live = None;
            }
            (_, Some(workload)) => {
                objects.unpause(&workload).await.map_err(refused)?;
                if is_run_once(&object) {
                    return Ok(());
                }
                if turns_to_recreate(&object, &workload) {
                    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
                    let patch = json!({"spec": {"strategy": strategy}});
                    objects.merge_patch(&reference, &patch).await.map_err(refused)?;
                }
                if workload.replicas() == 0 {
                    live = objects.get(&reference).await.map_err(refused)?;
                }
            }
            (None, _) if is_dropped => return Ok(()),
            _ => {}
        }
        scaling.adjust(&mut object, live.as_ref());
        objects.apply(&object, Write::Commit).await.map(drop).map_err(refused)
    }

    /// Like [`Self::put`], and leaves an object that exists as it is.
    pub(super) async fn supply(
        &self,
        object: &Value,
        scaling: Scaling<'_>,
        wait: Wait<'_>,
    ) -> Result<(), Failure> {
        let reference = ObjectRef::of(object)?;
        match self.for_kind(&reference.api_version).get(&reference).await {
            Ok(None) => self.put(object, Jobs::Drop, scaling, wait).await,
            found => found.map(drop).map_err(|error| refusal(&reference, error)),
        }
    }

    pub(super) async fn delete(&self, live: &DynamicObject) -> Result<(), ObjectError> {
        self.for_kind(&ObjectRef::of_live(live).api_version).delete_live(live).await
    }

    /// What was applied of these `kinds` and is not to stay, the last wave first. Every claim stays.
    pub(super) async fn leftovers(
        &self,
        kinds: &AppliedKinds,
        stays: impl Fn(&DynamicObject) -> bool,
    ) -> Result<Vec<DynamicObject>, ObjectError> {
        let (namespace, mut found) = (Some(self.managed.namespace.as_str()), Vec::new());
        for (api_version, kind) in kinds {
            found.extend(
                self.for_kind(api_version)
                    .list(api_version, kind, namespace, ENVIRONMENT_LABEL)
                    .await?,
            );
        }
        found.retain(|live| {
            let object = ObjectRef::of_live(live);
            let is_claim = (object.group(), &*object.kind) == ("", "PersistentVolumeClaim");
            !is_claim && live.controller().is_none() && !stays(live)
        });
        found.sort_by_cached_key(|live| std::cmp::Reverse(Wave::of_live(live)));
        Ok(found)
    }
}

/// A RoleBinding's role cannot be changed.
fn binds_another(live: &DynamicObject, wanted: &Value) -> bool {
    is_binding(wanted)
        && ["kind", "name"].iter().any(|it| live.data["roleRef"][it] != wanted["roleRef"][it])
}

/// Deploying again is also the way to run a failed one again.
fn is_outdated(live: &Workload, wanted: &Value) -> bool {
    let is_changed = live.annotation(DIGEST) != wanted["metadata"]["annotations"][DIGEST].as_str();
    is_run_once(wanted) && (is_changed || live.failure().is_some())
}
