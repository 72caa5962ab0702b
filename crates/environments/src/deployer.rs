//! Checks, applies and prunes a revision's objects, as the namespace's own identity.

use std::collections::BTreeSet;

use berth_kube::dynamic::{ObjectError, ObjectRef, Objects, Wait, Write, condition, items, text};
use berth_operations::Failure;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::confinement::CLUSTER_SCOPED;
use super::managed_namespace::{DEPLOYER, ENVIRONMENT_LABEL, ManagedNamespace};
use super::manifests::{Manifests, controller, is_claim};
use super::stage::{Wave, kind_of, pod_spec};
use super::switch;
use super::workloads::{is_leaving, uid};

/// On a Job or a Pod, which cannot be changed, tells whether the manifests have changed it.
const DIGEST: &str = "berth.dev/digest";
const REFUSED: &str = "OBJECT_REFUSED";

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
    pub(super) home: &'a ManagedNamespace,
}

/// A denial here is the manifests' fault, not a gap in Berth's own permissions.
fn refusal(object: &ObjectRef, error: ObjectError) -> Failure {
    match error {
        ObjectError::Forbidden { resource, .. } => Failure::new(
            REFUSED,
            format!(
                "{object} was refused: an environment may not have {resource}, unless the \
                 ClusterRole {DEPLOYER} allows them"
            ),
        ),
        ObjectError::UnknownKind { .. } => {
            Failure::new(REFUSED, format!("{object} was refused: {error}"))
        }
        error if is_over_quota(&error) => Failure::new("QUOTA_EXCEEDED", error.to_string()),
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
fn turns_to_recreate(object: &Value, live: &Value) -> bool {
    kind_of(object) == ("apps", "Deployment")
        && object["spec"]["strategy"]["type"] == "Recreate"
        && live["spec"]["strategy"]["rollingUpdate"].is_object()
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
                return Err(Failure::new(REFUSED, format!("{reference} {CLUSTER_SCOPED}")));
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
        let live = self.objects.get(reference).await?;
        let cannot_tell =
            |live: &Value| is_replaced_whole(object) || turns_to_recreate(object, live);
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
        match self.objects.get(&reference).await.map_err(refused)? {
            Some(live) if is_leaving(&live) || is_outdated(&live, &object) => {
                self.objects.delete(&reference, uid(&live)).await.map_err(refused)?;
                if is_dropped {
                    return Ok(());
                }
                wait.until_gone(&self.objects, &live).await?;
            }
            Some(live) => {
                if pod_spec(&live).is_some() {
                    switch::start(&self.objects, &live).await.map_err(refused)?;
                }
                if is_replaced_whole(&live) {
                    return Ok(());
                }
                if turns_to_recreate(&object, &live) {
                    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
                    let patch = json!({"spec": {"strategy": strategy}});
                    self.objects.merge_patch(&reference, &patch).await.map_err(refused)?;
                }
            }
            None if is_dropped => return Ok(()),
            None => {}
        }
        self.objects.apply(&object, Write::Commit).await.map(drop).map_err(refused)
    }

    /// What an earlier revision applied and `manifests` lack, the last wave first. No claim is.
    pub(super) async fn leftovers(
        &self,
        kinds: &BTreeSet<(String, String)>,
        manifests: &Manifests,
    ) -> Result<Vec<Value>, ObjectError> {
        let (namespace, mut found) = (Some(self.home.namespace.as_str()), Vec::new());
        for (api_version, kind) in kinds {
            found.extend(self.objects.list(api_version, kind, namespace, ENVIRONMENT_LABEL).await?);
        }
        found.retain(|live| !is_claim(live) && controller(live).is_none() && !manifests.has(live));
        found.sort_by_key(|live| std::cmp::Reverse(Wave::of(live)));
        Ok(found)
    }
}

/// Deploying again is also the way to run a failed one again.
fn is_outdated(live: &Value, wanted: &Value) -> bool {
    let [had, has] = [live, wanted].map(|object| text(&object["metadata"]["annotations"][DIGEST]));
    is_replaced_whole(wanted)
        && (had != has
            || live["status"]["phase"] == "Failed"
            || condition(live, "Failed", "True").is_some())
}
