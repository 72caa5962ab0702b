//! Cluster API's Cluster object: the control plane that it manages, and its topology if it has one.

use berth_health::Target;
use berth_kube::objects::{DynamicObject, ObjectRef, ResourceExt, items, text};
use berth_model::{Error, Reason};
use serde_json::{Value, json};

use crate::patch::difference;
use crate::release::lags;
use crate::spec::Template;
use crate::{Group, MachineApi, MachineError, Release, Size};

/// A control plane that Cluster API upgrades.
pub(crate) struct ControlPlane {
    /// Such as a KubeadmControlPlane.
    pub(crate) reference: ObjectRef,
    object: DynamicObject,
    /// The Cluster, if its topology sets the version.
    topology: Option<DynamicObject>,
}

impl ControlPlane {
    /// The names of the groups in the topology, in the order in which Cluster API upgrades them.
    pub(crate) fn topology_order(&self) -> Vec<&str> {
        self.topology.iter().flat_map(entries).map(|entry| text(&entry["name"])).collect()
    }

    /// Whether it has yet to be told of `target`.
    pub(crate) fn is_set_behind(&self, target: Target) -> bool {
        let topology =
            self.topology.as_ref().map(|it| text(&it.data["spec"]["topology"]["version"]));
        lags(topology.unwrap_or(text(&self.object.data["spec"]["version"])), target)
    }

    /// What keeps it from being done with `target`. The API server says so as soon as one member is.
    pub(crate) fn pending(&self, target: Target) -> Option<String> {
        let (spec, status) = (&self.object.data["spec"], &self.object.data["status"]);
        // All are optional in Cluster API's contract, and hosted control planes often lack them.
        let is_old = status["version"].as_str().is_some_and(|oldest| lags(oldest, target));
        let counts = status["replicas"].as_i64().zip(spec["replicas"].as_i64());
        let has_spare = counts.is_some_and(|(has, wants)| has != wants);
        let seen = status["observedGeneration"].as_i64();
        let is_unseen = seen.is_some() && seen < self.object.metadata.generation;
        (is_old || has_spare || is_unseen || self.is_set_behind(target))
            .then(|| format!("Cluster API has yet to bring {} to {target}", self.reference))
    }

    /// What its controller has given up on.
    pub(crate) fn failure(&self) -> Option<&str> {
        let status = &self.object.data["status"];
        (status["failureMessage"].as_str())
            .or_else(|| status["deprecated"]["v1beta1"]["failureMessage"].as_str())
    }
}

fn entries(cluster: &DynamicObject) -> impl Iterator<Item = &Value> {
    items(&cluster.data["spec"]["topology"]["workers"]["machineDeployments"])
}

impl MachineApi {
    async fn owner_object(&self) -> Result<Option<DynamicObject>, MachineError> {
        if !self.dialect.is_cluster_api() {
            return Ok(None);
        }
        Ok(self.objects.get(&self.reference("Cluster", &self.owner)).await?)
    }

    /// `None` where the control plane is the operator's or a provider's to upgrade.
    pub(crate) async fn managed_control_plane(&self) -> Result<Option<ControlPlane>, MachineError> {
        let Some(cluster) = self.owner_object().await? else { return Ok(None) };
        let Some(named) = Template::read(&cluster.data["spec"]["controlPlaneRef"]) else {
            return Ok(None);
        };
        let Some(api_version) = self.objects.preferred_version(&named.api_group).await? else {
            return Ok(None);
        };
        let reference =
            ObjectRef::new(&api_version, &named.kind, Some(&self.namespace), &named.name);
        let Some(object) = self.objects.get(&reference).await? else { return Ok(None) };
        let topology = cluster.data["spec"]["topology"].is_object().then_some(cluster);
        let has_version = object.data["spec"]["version"].is_string();
        Ok(has_version.then_some(ControlPlane { reference, object, topology }))
    }

    /// Tells Cluster API to upgrade a control plane, unless that has changed since it was read.
    pub(crate) async fn set_version(
        &self,
        plane: &ControlPlane,
        release: &Release,
    ) -> Result<(), MachineError> {
        let version = json!({"version": format!("v{release}")});
        let (object, spec) = match &plane.topology {
            Some(cluster) => (cluster, json!({"topology": version})),
            None => (&plane.object, version),
        };
        self.patch_spec(object, spec).await
    }

    /// A topology would undo a change of size that was made on its MachineDeployment alone.
    pub(crate) async fn resize_in_topology(
        &self,
        name: &str,
        size: Size,
    ) -> Result<(), MachineError> {
        let Some(cluster) = self.owner_object().await? else { return Ok(()) };
        let resized = |entry: &Value| {
            let mut entry = entry.clone();
            if entry["name"] == name {
                // Cluster API refuses a number of replicas beside the autoscaler's bounds.
                let is_fixed = size.min.is_none() && size.max.is_none();
                let change = json!({
                    "replicas": is_fixed.then_some(size.replicas),
                    "metadata": {"annotations": self.dialect.annotations(size)},
                });
                json_patch::merge(&mut entry, &change);
                // It refuses empty metadata too.
                if entry["metadata"] == json!({"annotations": {}}) {
                    json_patch::merge(&mut entry, &json!({"metadata": null}));
                }
            }
            entry
        };
        let (old, new): (Value, Value) =
            (entries(&cluster).cloned().collect(), entries(&cluster).map(resized).collect());
        let Some(all) = difference(&old, &new) else { return Ok(()) };
        self.patch_spec(&cluster, json!({"topology": {"workers": {"machineDeployments": all}}}))
            .await
    }

    async fn patch_spec(&self, object: &DynamicObject, spec: Value) -> Result<(), MachineError> {
        let same = json!({"resourceVersion": object.resource_version()});
        let patch = json!({"metadata": same, "spec": spec});
        self.objects.merge_patch(&ObjectRef::of_live(object), &patch).await?;
        Ok(())
    }

    pub(crate) fn belongs_to_topology(&self, group: &Group) -> Error {
        let message = format!(
            "the node group {} comes from a ClusterClass, which would undo any change but of its \
             size: edit spec.topology of {} on {}",
            group.name(),
            self.reference("Cluster", &self.owner),
            self.host.name,
        );
        Error::new(Reason::ForbiddenTransition, message)
    }
}
