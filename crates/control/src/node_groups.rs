//! Node groups, which are kept in the clusters. Only a retry's reply is stored here.

use berth_health::nodes::NodeView;
use berth_health::usage::{self, Usage, UsageError};
use berth_machines::lifecycle::Paused;
use berth_machines::{Changed, Fleet, Group, GroupName, MachineApi, Member, Patch, Settings, Spec};
use berth_model::{ClusterName, Error, Reason};

use crate::{Control, Once, Reply, Result};

impl Control {
    pub(crate) fn machines(&self) -> Fleet<'_> {
        Fleet { store: &self.store, dialer: &self.dialer }
    }

    pub async fn machine_api(&self, cluster: &ClusterName) -> Result<MachineApi> {
        Ok(self.machines().open(&self.registered(cluster).await?).await?)
    }

    pub async fn node_group(
        &self,
        cluster: &ClusterName,
        name: &GroupName,
    ) -> Result<(MachineApi, Group)> {
        let api = self.machine_api(cluster).await?;
        let group = api.get(name).await?;
        Ok((api, group))
    }

    pub async fn node_group_members(
        &self,
        cluster: &ClusterName,
        name: &GroupName,
        hide_new_problems: bool,
    ) -> Result<Vec<Member>> {
        let (api, group) = self.node_group(cluster, name).await?;
        let mut members = api.members(&group).await?;
        let nodes =
            members.iter_mut().filter_map(|it| it.node.as_mut().filter(|_| hide_new_problems));
        nodes.for_each(|node| node.hide_problems_if_new(self.now()));
        Ok(members)
    }

    /// A group's nodes, each with its live use if that was measured.
    pub async fn node_group_use(
        &self,
        cluster: &ClusterName,
        name: &GroupName,
    ) -> Result<Vec<(Option<Usage>, NodeView)>> {
        let (api, group) = self.node_group(cluster, name).await?;
        let nodes: Vec<_> =
            api.members(&group).await?.into_iter().filter_map(|it| it.node).collect();
        let mut live = usage::of(api.client(), &nodes).await.map_err(|error| match error {
            UsageError::Cluster(error) => error.into(),
            other => Error::new(Reason::ClusterRefused, other.to_string()),
        })?;
        Ok(nodes.into_iter().map(|node| (live.remove(&node.name), node)).collect())
    }

    pub async fn create_node_group(
        &self,
        cluster: &ClusterName,
        name: &GroupName,
        spec: &Spec,
        once: Once<Changed>,
    ) -> Result<Reply<Changed>> {
        let key = once.key().map(|key| key.request.clone());
        let create =
            async { Ok(self.machine_api(cluster).await?.create(name, spec, key.as_ref()).await?) };
        self.once_in_cluster(once, create).await
    }

    pub async fn patch_node_group(
        &self,
        cluster: &ClusterName,
        name: &GroupName,
        patch: Patch,
        apply_defaults: bool,
        once: Once<Changed>,
    ) -> Result<Reply<Changed>> {
        let patch = async {
            Ok(self.machine_api(cluster).await?.patch(name, patch, apply_defaults).await?)
        };
        self.once_in_cluster(once, patch).await
    }

    /// Returns warnings.
    pub async fn delete_node_group(
        &self,
        cluster: &ClusterName,
        name: &GroupName,
        once: Once<Vec<String>>,
    ) -> Result<Reply<Vec<String>>> {
        let delete = async { Ok(self.machine_api(cluster).await?.delete(name).await?) };
        self.once_in_cluster(once, delete).await
    }

    pub async fn machine_settings(
        &self,
        cluster: &ClusterName,
    ) -> Result<(Settings, Option<Paused>)> {
        let (machines, cluster) = (self.machines(), self.registered(cluster).await?);
        Ok((machines.settings(&cluster).await?, machines.paused(&cluster).await?))
    }

    pub async fn patch_machine_settings(
        &self,
        cluster: &ClusterName,
        patch: Patch,
        once: Once<(Settings, Option<Paused>)>,
    ) -> Result<Reply<(Settings, Option<Paused>)>> {
        self.once_in_cluster(once, async {
            let (machines, cluster) = (self.machines(), self.registered(cluster).await?);
            Ok((machines.patch_settings(&cluster, patch).await?, machines.paused(&cluster).await?))
        })
        .await
    }
}
