//! Finds the machine API of a cluster, and reads its node groups.

use berth_kube::objects::{DynamicObject, ObjectError, ObjectRef, Objects};
use berth_kube::{ClusterClient, ClusterError, Dialer};
use berth_model::cluster::Cluster;
use berth_model::{ClusterName, Reason};
use berth_store::Store;

use crate::{Dialect, Group, GroupName, MachineError, Release, Settings, Spec};

/// Where machine-controller keeps its objects.
pub(crate) const SYSTEM_NAMESPACE: &str = "kube-system";

/// What it takes to reach any registered cluster.
#[derive(Clone, Copy)]
pub struct Fleet<'a> {
    /// Has the clusters, their credentials and their machine settings.
    pub store: &'a Store,
    pub dialer: &'a Dialer,
}

impl Fleet<'_> {
    /// A cluster's machine API, by its stored settings.
    pub async fn open(self, cluster: &Cluster) -> Result<MachineApi, MachineError> {
        self.open_with(cluster, &self.settings(cluster).await?).await
    }

    pub(crate) async fn open_with(
        self,
        cluster: &Cluster,
        settings: &Settings,
    ) -> Result<MachineApi, MachineError> {
        let connected = self.connect(cluster).await?;
        let Some(source) = &settings.cluster_api else {
            return MachineApi::find_on(connected.clone(), connected, settings).await;
        };
        let name = ClusterName::trusted(&*source.management_cluster);
        let host = self.store.cluster(&name).await?.ok_or_else(|| {
            let message = format!(
                "cluster {} has no machine API: its management cluster {name} is not registered",
                cluster.name
            );
            MachineError::new(Reason::NoMachineApi, message)
        })?;
        // A management cluster may well be INACTIVE, since nothing is to be placed on it.
        MachineApi::find_on(connected, self.dial(&host).await?, settings).await
    }

    /// Refuses a cluster that its operator has switched off.
    pub(crate) async fn connect(self, cluster: &Cluster) -> Result<Connected, MachineError> {
        if !cluster.is_probed() {
            let message = format!("cluster {} is not ready: it is INACTIVE", cluster.name);
            return Err(MachineError::new(Reason::ClusterNotReady, message));
        }
        self.dial(cluster).await
    }

    async fn dial(self, cluster: &Cluster) -> Result<Connected, MachineError> {
        let client = berth_operations::connect::<MachineError>(self.store, self.dialer, cluster);
        Ok(Connected { name: cluster.name.clone(), client: client.await? })
    }
}

/// A registered cluster, and a client for it.
#[derive(Clone)]
pub(crate) struct Connected {
    pub(crate) name: ClusterName,
    pub(crate) client: ClusterClient,
}

impl Connected {
    /// Its control plane's version. Every call starts with this, which shows that it is ready.
    pub(crate) async fn release(&self) -> Result<Release, ClusterError> {
        Release::of_server(&self.client.probe().await?).ok_or_else(|| {
            ClusterError::Server("/version gives no version that can be read".into())
        })
    }

    pub(crate) fn not_ready(&self, error: ClusterError) -> MachineError {
        MachineError::NotReady { cluster: self.name.clone(), cause: error }
    }
}

/// One cluster's node groups, for the length of one call or one step.
pub struct MachineApi {
    /// Where the nodes are.
    pub(crate) cluster: Connected,
    /// Where the machines are.
    pub(crate) host: Connected,
    /// Those of the host cluster.
    pub(crate) objects: Objects,
    pub(crate) dialect: Dialect,
    pub(crate) namespace: String,
    /// The name of Cluster API's Cluster; empty for machine-controller.
    pub(crate) owner: String,
    pub(crate) control_plane: Release,
    pub(crate) defaults: Spec,
}

impl MachineApi {
    /// `host` is the management cluster that `settings` name, or else `cluster` again.
    async fn find_on(
        cluster: Connected,
        host: Connected,
        settings: &Settings,
    ) -> Result<Self, MachineError> {
        let control_plane = cluster.release().await.map_err(|error| cluster.not_ready(error))?;
        let (dialects, namespace, owner): (&[_], _, _) = match &settings.cluster_api {
            None => (&[Dialect::MachineController], SYSTEM_NAMESPACE, ""),
            Some(source) => (
                &[Dialect::ClusterApiV1beta2, Dialect::ClusterApiV1beta1],
                source.namespace.as_str(),
                source.cluster_name.as_str(),
            ),
        };
        let objects = host.client.objects();
        for &dialect in dialects {
            match objects.kind(dialect.api_version(), "MachineDeployment").await {
                Ok(None) => {}
                Err(ObjectError::Cluster(error)) => return Err(host.not_ready(error)),
                Err(error) => return Err(error.into()),
                Ok(Some(_)) => {
                    return Ok(Self {
                        cluster,
                        host,
                        objects,
                        dialect,
                        namespace: namespace.into(),
                        owner: owner.into(),
                        control_plane,
                        defaults: settings.defaults.clone(),
                    });
                }
            }
        }
        let lack = match settings.cluster_api {
            None => "it does not serve machine-controller's MachineDeployments, and its machine \
                     settings name no Cluster API management cluster"
                .into(),
            Some(_) => format!("its management cluster {} does not serve Cluster API", host.name),
        };
        let message = format!("cluster {} has no machine API: {lack}", cluster.name);
        Err(MachineError::new(Reason::NoMachineApi, message))
    }

    /// The cluster's groups, by name.
    pub async fn list(&self) -> Result<Vec<Group>, MachineError> {
        let all = self.all("MachineDeployment", "").await?.into_iter();
        let mut groups: Vec<_> = all.map(|object| Group::new(self.dialect, object)).collect();
        groups.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(groups)
    }

    pub async fn get(&self, name: &GroupName) -> Result<Group, MachineError> {
        self.find(name.as_str()).await?.ok_or_else(|| self.no_group(name.as_str()))
    }

    pub(crate) async fn find(&self, name: &str) -> Result<Option<Group>, MachineError> {
        let object = self.objects.get(&self.reference("MachineDeployment", name)).await?;
        Ok(object.filter(|object| self.is_ours(object)).map(|it| Group::new(self.dialect, it)))
    }

    pub(crate) fn no_group(&self, name: &str) -> MachineError {
        let message = format!("cluster {} has no node group named {name}", self.cluster.name);
        MachineError::new(Reason::NodeGroupNotFound, message)
    }

    pub(crate) fn reference(&self, kind: &str, name: &str) -> ObjectRef {
        ObjectRef::new(self.dialect.api_version(), kind, Some(&self.namespace), name)
    }

    /// This cluster's objects of one of the machine API's kinds.
    pub(crate) async fn all(
        &self,
        kind: &str,
        selector: &str,
    ) -> Result<Vec<DynamicObject>, MachineError> {
        let (api_version, namespace) = (self.dialect.api_version(), Some(&*self.namespace));
        let mut all = self.objects.list(api_version, kind, namespace, selector).await?;
        all.retain(|object| self.is_ours(object));
        Ok(all)
    }

    /// A namespace of a management cluster may hold the machines of many clusters.
    fn is_ours(&self, object: &DynamicObject) -> bool {
        !self.dialect.is_cluster_api() || object.data["spec"]["clusterName"] == self.owner
    }
}
