//! Checks, applies and prunes a revision's objects, as the namespace's own identity.

use std::collections::BTreeSet;

use berth_kube::objects::{
    DynamicObject, ObjectError, ObjectExt, ObjectRef, Objects, Wait, Write, items,
};
use berth_kube::workloads::{Typed, Workload};
use berth_model::Reason;
use berth_operations::{Failure, FailureReason};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::confinement::CLUSTER_SCOPED;
use super::managed_namespace::{DEPLOYER, ENVIRONMENT_LABEL, ManagedNamespace};
use super::manifests::Manifests;
use super::stage::{Wave, kind_of, pod_spec};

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
    pub(super) managed: &'a ManagedNamespace,
}

/// A denial here is the manifests' fault, not a gap in Berth's own permissions.
fn refusal(object: &ObjectRef, error: ObjectError) -> Failure {
    match error {
        ObjectError::Forbidden { resource, .. } => Failure::new(
            FailureReason::ObjectRefused,
            format!(
                "{object} was refused: an environment may not have {resource}, unless the \
                 ClusterRole {DEPLOYER} allows them"
            ),
        ),
        ObjectError::UnknownKind { .. } => {
            Failure::new(FailureReason::ObjectRefused, format!("{object} was refused: {error}"))
        }
        error if is_over_quota(&error) => Failure::new(Reason::QuotaExceeded, error.to_string()),
        error => error.into(),
    }
}

fn is_over_quota(error: &ObjectError) -> bool {
    matches!(error, ObjectError::Invalid { reason, .. } if reason.contains("exceeded quota"))
}

fn is_replaced_whole(object: &Value) -> bool {
    matches!(kind_of(object), ("", "Pod") | ("batch", "Job"))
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
    /// Has the server judge every object, and stores none.
    pub(super) async fn check(&self, manifests: &Manifests) -> Result<(), Failure> {
        for object in manifests.objects() {
            let reference = ObjectRef::of(object)?;
            let kind = self.objects.kind(&reference.api_version, &reference.kind).await?;
            if kind.is_some_and(|kind| !kind.namespaced) {
                let reference = ObjectRef { namespace: None, ..reference };
                let message = format!("{reference} {CLUSTER_SCOPED}");
                return Err(Failure::new(FailureReason::ObjectRefused, message));
            }
            self.try_out(object, &reference).await.map_err(|error| refusal(&reference, error))?;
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
        let cannot_tell =
            |live: &Workload| is_replaced_whole(object) || turns_to_recreate(object, live);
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
        wait: Wait<'_>,
    ) -> Result<(), Failure> {
        let reference = ObjectRef::of(object)?;
        let refused = |error| refusal(&reference, error);
        let mut object = object.clone();
        if is_replaced_whole(&object) {
            let digest = hex::encode(&Sha256::digest(object.to_string())[..16]);
            object["metadata"]["annotations"][DIGEST] = digest.into();
        }
        let is_dropped = jobs == Jobs::Drop && kind_of(&object) == ("batch", "Job");
        let live = self.objects.get(&reference).await.map_err(refused)?;
        let workload = live.clone().and_then(Workload::of);
        let is_outdated = workload.as_ref().is_some_and(|live| is_outdated(live, &object));
        match (live, workload) {
            (Some(live), _) if live.is_terminating() || is_outdated => {
                self.objects.delete_live(&live).await.map_err(refused)?;
                if is_dropped {
                    return Ok(());
                }
                wait.until_gone(&self.objects, &live).await?;
            }
            (_, Some(live)) => {
                self.objects.unpause(&live).await.map_err(refused)?;
                if is_replaced_whole(&object) {
                    return Ok(());
                }
                if turns_to_recreate(&object, &live) {
                    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
                    let patch = json!({"spec": {"strategy": strategy}});
                    self.objects.merge_patch(&reference, &patch).await.map_err(refused)?;
                }
            }
            (None, _) if is_dropped => return Ok(()),
            _ => {}
        }
        self.objects.apply(&object, Write::Commit).await.map(drop).map_err(refused)
    }

    /// What an earlier revision applied and `manifests` lack, the last wave first. No claim is.
    pub(super) async fn leftovers(
        &self,
        kinds: &BTreeSet<(String, String)>,
        manifests: &Manifests,
    ) -> Result<Vec<DynamicObject>, ObjectError> {
        let (namespace, mut found) = (Some(self.managed.namespace.as_str()), Vec::new());
        for (api_version, kind) in kinds {
            found.extend(self.objects.list(api_version, kind, namespace, ENVIRONMENT_LABEL).await?);
        }
        found.retain(|live| {
            let object = ObjectRef::of_live(live);
            let is_claim = (object.group(), &*object.kind) == ("", "PersistentVolumeClaim");
            !is_claim && live.controller().is_none() && !manifests.has(live)
        });
        found.sort_by_cached_key(|live| std::cmp::Reverse(Wave::of_live(live)));
        Ok(found)
    }
}

/// Deploying again is also the way to run a failed one again.
fn is_outdated(live: &Workload, wanted: &Value) -> bool {
    let is_changed = live.annotation(DIGEST) != wanted["metadata"]["annotations"][DIGEST].as_str();
    is_replaced_whole(wanted) && (is_changed || live.failure().is_some())
}
