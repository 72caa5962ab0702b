//! A cluster's machine settings: where its Cluster API is, and the defaults for its new groups.

use berth_kube::objects::ObjectError;
use berth_model::cluster::Cluster;
use berth_model::{AtField, ClusterName, Error, Namespace, Reason};
use berth_store::machines::MachineRecord;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::credentials::Literals;
use crate::error::despite_conflicts;
use crate::{Dialect, Fleet, GroupName, MachineApi, MachineError, Patch, Spec, rules, secret};

/// Groups that take their credentials from the defaults all refer to this.
const DEFAULTS_SECRET: &str = "berth-machine-defaults";
/// They are ignored, so that settings which were read can be edited and sent back.
const OUTPUT_FIELDS: [&str; 3] = ["cluster", "paused", "rememberedSizes"];

/// A cluster's machine settings. They are stored in their serde form, and hold no credential.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// Unset where the cluster has machine-controller, or no machine API.
    pub cluster_api: Option<ClusterApi>,
    /// Only the operating system, the SSH keys and the cloud are ever set.
    pub defaults: Spec,
}

/// Where Cluster API keeps a cluster's machines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterApi {
    /// A registered cluster.
    pub management_cluster: String,
    pub namespace: String,
    /// The name of the Cluster object.
    pub cluster_name: String,
}

fn in_defaults(error: Error) -> Error {
    let field = error.field.map(|field| format!("defaults.{field}"));
    Error { message: format!("defaults.{}", error.message), field, ..error }
}

impl ClusterApi {
    fn settle(&mut self, cluster: &ClusterName) -> Result<(), Error> {
        for (field, default) in
            [(&mut self.namespace, "default"), (&mut self.cluster_name, cluster.as_str())]
        {
            if field.is_empty() {
                *field = default.into();
            }
        }
        self.management_cluster.parse::<ClusterName>().at("clusterApi.managementCluster")?;
        self.namespace.parse::<Namespace>().at("clusterApi.namespace")?;
        self.cluster_name.parse::<GroupName>().at("clusterApi.clusterName").map(drop)
    }
}

impl Settings {
    fn patched(&self, patch: &Patch, cluster: &ClusterName) -> Result<Self, Error> {
        let mut new = patch.applied_to(self)?;
        if let Some(source) = &mut new.cluster_api {
            source.settle(cluster)?;
        }
        new.settle_defaults(&self.defaults).map_err(in_defaults)?;
        Ok(new)
    }

    fn settle_defaults(&mut self, old: &Spec) -> Result<(), Error> {
        const FIELDS: [&str; 4] =
            ["cloud", "operatingSystem", "operatingSystemSettings", "sshPublicKeys"];
        let new = &mut self.defaults;
        if let Some(field) =
            Patch::setting(new).0.keys().find(|field| !FIELDS.contains(&field.as_str()))
        {
            return Err(Error::invalid(field, format!("is not one of {}", FIELDS.join(", "))));
        }
        let is_bare = new.cloud.settings.is_empty() && new.cloud.instance_type.is_empty();
        if self.cluster_api.is_none() && new.cloud.provider.is_empty() && !is_bare {
            return Err(Error::invalid("cloud.provider", "is required with the cloud's settings"));
        }
        new.cloud.lift_changes(&old.cloud)?;
        rules::settle_machine(old, new)?;
        match self.cluster_api {
            Some(_) => Dialect::ClusterApiV1beta2.check_fields(new),
            None => Dialect::MachineController.check_fields(new),
        }
    }
}

impl MachineApi {
    /// A misspelt name would otherwise give a cluster with no groups, and no error.
    async fn check_owner(&self) -> Result<(), MachineError> {
        let owner = self.reference("Cluster", &self.owner);
        let is_served = self.objects.kind(&owner.api_version, &owner.kind).await?.is_some();
        if is_served && self.objects.get(&owner).await?.is_none() {
            let message = format!("the management cluster {} has no {owner}", self.host.name);
            return Err(MachineError::new(Reason::NoMachineApi, message));
        }
        Ok(())
    }
}

impl Fleet<'_> {
    /// A cluster's settings, which are empty until some are set.
    pub async fn settings(self, cluster: &Cluster) -> Result<Settings, MachineError> {
        Ok(self
            .store
            .machine_record(cluster.id, MachineRecord::Settings)
            .await?
            .unwrap_or_default()
            .0)
    }

    /// Changes them. The clusters are called only to try a new Cluster API, or to store credentials.
    pub async fn patch_settings(
        self,
        cluster: &Cluster,
        mut patch: Patch,
    ) -> Result<Settings, MachineError> {
        patch.0.retain(|field, _| !OUTPUT_FIELDS.contains(&&**field));
        let literals = match patch.0.get_mut("defaults") {
            Some(Value::Object(defaults)) => {
                secret::take_credentials(defaults, DEFAULTS_SECRET).map_err(in_defaults)?
            }
            _ => Literals::default(),
        };
        despite_conflicts(|| async {
            let stored = self.store.machine_record(cluster.id, MachineRecord::Settings).await?;
            let (old, revision): (Settings, _) = stored.unwrap_or_default();
            let new = old.patched(&patch, &cluster.name)?;
            if new.cluster_api.is_some() && new.cluster_api != old.cluster_api {
                self.open_with(cluster, &new).await?.check_owner().await?;
            }
            let save = async {
                match self.store.replace_machine_settings(cluster.id, revision, &new).await? {
                    true => Ok(()),
                    false => Err(ObjectError::Conflict("the machine settings".into()).into()),
                }
            };
            if literals.0.is_empty() {
                save.await?;
            } else {
                let api = self.open_with(cluster, &new).await?;
                api.with_secret(DEFAULTS_SECRET, &literals, save).await?;
            }
            Ok(new)
        })
        .await
    }
}
