//! Empties a namespace that its environment has moved away from, and keeps its data.

use std::time::Duration;

use berth_kube::objects::{ObjectError, ObjectExt, ObjectRef, Objects, ResourceExt, Wait};
use berth_kube::workloads::Kind;
use berth_kube::{Dialer, Kubeconfig, ListParams};
use berth_model::environment::{AppliedKinds, LEFT_BEHIND_LABEL};
use berth_operations::Failure;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::json;
use strum::VariantArray;

use super::ManagedNamespace;
use super::deployer::Deployer;
use super::manifests::is_exposed;

/// The least that an API server grants.
const TOKEN_LIFETIME: Duration = Duration::from_mins(10);

impl ManagedNamespace {
    /// The claims that outlast their pods.
    pub async fn claims(
        &self,
        objects: &Objects,
    ) -> Result<Vec<PersistentVolumeClaim>, ObjectError> {
        let mut claims: Vec<PersistentVolumeClaim> =
            objects.list_as(Some(self.namespace.as_str()), ListParams::default()).await?;
        claims.retain(|it| {
            !it.is_terminating() && it.controller().is_none_or(|owner| owner.kind != "Pod")
        });
        Ok(claims)
    }

    /// Whether it has nothing that a tenant's quota could count.
    pub async fn is_vacant(&self, objects: &Objects) -> Result<bool, ObjectError> {
        for kind in ["Pod", "PersistentVolumeClaim", "Service"] {
            let all = objects.list("v1", kind, Some(self.namespace.as_str()), "").await?;
            if all.iter().any(|it| kind != "Service" || is_exposed(&it.data["spec"])) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Deletes the namespace or, if it has claims, its workloads, its Services and what was applied
    /// of these `kinds`.
    pub async fn vacate(
        &self,
        objects: &Objects,
        way_in: (&Dialer, &Kubeconfig),
        kinds: &AppliedKinds,
        wait: Wait<'_>,
    ) -> Result<(), Failure> {
        if self.find(objects).await?.is_none_or(|live| live.is_terminating()) {
            return Ok(());
        }
        let (claims, namespace) = (self.claims(objects).await?, Some(self.namespace.as_str()));
        if claims.is_empty() {
            return Ok(self.remove(objects).await?);
        }
        for claim in claims.iter().filter(|claim| !claim.owner_references().is_empty()) {
            let claim = ObjectRef::new("v1", "PersistentVolumeClaim", namespace, &claim.name_any());
            objects.merge_patch(&claim, &json!({"metadata": {"ownerReferences": null}})).await?;
        }

        self.admit(objects).await?;
        let (_, as_deployer) = self.sign_in(objects, way_in, TOKEN_LIFETIME).await?;
        self.until_admitted(&as_deployer, wait).await?;
        let deployer = Deployer { objects: as_deployer, own: objects, managed: self };
        for live in deployer.leftovers(kinds, |_| false).await? {
            deployer.delete(&live).await?;
        }
        // From here on nobody else can make more.
        self.revoke(objects).await?;
        let mut rest = objects.list("v1", "Service", namespace, "").await?;
        for kind in Kind::VARIANTS {
            rest.extend(
                objects.workloads(*kind, namespace, "").await?.iter().map(|it| (**it).clone()),
            );
        }
        for live in &rest {
            objects.delete_live(live).await?;
        }
        if let Some(live) = self.find(objects).await? {
            let metadata = json!({"resourceVersion": live.resource_version(), "labels": {LEFT_BEHIND_LABEL: "true"}});
            objects.merge_patch(&self.itself(), &json!({"metadata": metadata})).await?;
        }
        Ok(())
    }
}
