//! `NodeGroupService`.

use std::time::SystemTime;

use berth_health::usage::{self, UsageError};
use berth_machines::{Changed, Group, GroupName, MachineApi};
use berth_model::{AtField, Error, Reason, Timestamp};
use berth_proto::v1;
use berth_proto::v1::node_group_service_server::NodeGroupService;
use tonic::Request;

use super::convert;
use crate::api::paging::Page;
use crate::api::status::{Refusal, answer};
use crate::api::{Answer, Api, checks, parse};

impl Api {
    async fn machine_api(&self, cluster: &str) -> Result<MachineApi, Refusal> {
        Ok(self.fleet().open(&self.cluster_named(cluster).await?).await?)
    }

    async fn node_group(&self, cluster: &str, name: &str) -> Result<(MachineApi, Group), Refusal> {
        let name = name.parse().at("name")?;
        let api = self.machine_api(cluster).await?;
        let group = api.get(&name).await?;
        Ok((api, group))
    }
}

/// One page of a list that was read whole, and is in the order of its keys.
fn page_of<T: prost::Message>(
    page: &Page<String>,
    all: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> String,
) -> (Vec<T>, String) {
    page.fill(all.into_iter().filter(|item| Some(&key(item)) > page.after.as_ref()), &key)
}

fn event_key(event: &v1::NodeGroupEvent) -> String {
    let time = event.last_time.and_then(|time| SystemTime::try_from(time).ok());
    format!("{:020}/{}", time.map(Timestamp::from).unwrap_or_default().0, event.name)
}

fn no_use(error: UsageError) -> Refusal {
    match error {
        UsageError::Cluster(error) => error.into(),
        other => Error::new(Reason::ClusterRefused, other.to_string()).into(),
    }
}

#[tonic::async_trait]
impl NodeGroupService for Api {
    async fn create_node_group(
        &self,
        request: Request<v1::CreateNodeGroupRequest>,
    ) -> Answer<v1::CreateNodeGroupResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("CreateNodeGroup", &request.request_id, &request)?;
            let given = request.node_group.unwrap_or_default();
            let name: GroupName = given.name.parse().at("node_group.name")?;
            let (spec, key) = (convert::spec(given)?, ticket.clone().map(|ticket| ticket.key));
            self.once_in_cluster(ticket, async {
                let api = self.machine_api(&request.cluster).await?;
                let Changed { group, warnings } = api.create(&name, &spec, key.as_ref()).await?;
                Ok(v1::CreateNodeGroupResponse {
                    node_group: Some(convert::node_group(&group)),
                    warnings,
                })
            })
            .await
        })
        .await
    }

    async fn get_node_group(
        &self,
        request: Request<v1::GetNodeGroupRequest>,
    ) -> Answer<v1::GetNodeGroupResponse> {
        let request = request.into_inner();
        answer(async {
            let (_, group) = self.node_group(&request.cluster, &request.name).await?;
            Ok(v1::GetNodeGroupResponse { node_group: Some(convert::node_group(&group)) })
        })
        .await
    }

    async fn list_node_groups(
        &self,
        request: Request<v1::ListNodeGroupsRequest>,
    ) -> Answer<v1::ListNodeGroupsResponse> {
        let request = request.into_inner();
        answer(async {
            let page = Page::parse(request.page_size, &request.page_token, &request.cluster)?;
            let all = self.machine_api(&request.cluster).await?.list().await?;
            let (node_groups, next_page_token) =
                page_of(&page, all.iter().map(convert::node_group), |group| group.name.clone());
            Ok(v1::ListNodeGroupsResponse { node_groups, next_page_token })
        })
        .await
    }

    async fn patch_node_group(
        &self,
        request: Request<v1::PatchNodeGroupRequest>,
    ) -> Answer<v1::PatchNodeGroupResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("PatchNodeGroup", &request.request_id, &request)?;
            let (name, patch) = (request.name.parse().at("name")?, convert::patch(request.patch)?);
            self.once_in_cluster(ticket, async {
                let api = self.machine_api(&request.cluster).await?;
                let Changed { group, warnings } =
                    api.patch(&name, patch, request.apply_defaults).await?;
                Ok(v1::PatchNodeGroupResponse {
                    node_group: Some(convert::node_group(&group)),
                    warnings,
                })
            })
            .await
        })
        .await
    }

    async fn delete_node_group(
        &self,
        request: Request<v1::DeleteNodeGroupRequest>,
    ) -> Answer<v1::DeleteNodeGroupResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("DeleteNodeGroup", &request.request_id, &request)?;
            let name = request.name.parse().at("name")?;
            self.once_in_cluster(ticket, async {
                let warnings = self.machine_api(&request.cluster).await?.delete(&name).await?;
                Ok(v1::DeleteNodeGroupResponse { warnings })
            })
            .await
        })
        .await
    }

    async fn list_node_group_nodes(
        &self,
        request: Request<v1::ListNodeGroupNodesRequest>,
    ) -> Answer<v1::ListNodeGroupNodesResponse> {
        let request = request.into_inner();
        answer(async {
            let query = format!("{}/{}", request.cluster, request.name);
            let page = Page::parse(request.page_size, &request.page_token, &query)?;
            let (api, group) = self.node_group(&request.cluster, &request.name).await?;
            let (mut members, now) = (api.members(&group).await?, berth_runtime::now());
            if request.hide_new_problems {
                let nodes = members.iter_mut().filter_map(|member| member.node.as_mut());
                nodes.for_each(|node| node.hide_problems_if_new(now));
            }
            let (nodes, next_page_token) =
                page_of(&page, members.into_iter().map(convert::member), |it| it.machine.clone());
            Ok(v1::ListNodeGroupNodesResponse { nodes, next_page_token })
        })
        .await
    }

    async fn list_node_group_metrics(
        &self,
        request: Request<v1::ListNodeGroupMetricsRequest>,
    ) -> Answer<v1::ListNodeGroupMetricsResponse> {
        let request = request.into_inner();
        answer(async {
            let query = format!("{}/{}", request.cluster, request.name);
            let page = Page::parse(request.page_size, &request.page_token, &query)?;
            let (api, group) = self.node_group(&request.cluster, &request.name).await?;
            let mut nodes: Vec<_> =
                api.members(&group).await?.into_iter().filter_map(|it| it.node).collect();
            nodes.sort_by(|a, b| a.name.cmp(&b.name));
            let measured = usage::of(api.client(), &nodes).await.map_err(no_use)?;
            let all = nodes.iter().map(|node| v1::NodeGroupMetric {
                node: node.name.to_string(),
                allocatable: Some((&node.allocatable).into()),
                r#use: measured.get(&node.name).map(checks::nodes::live_use),
            });
            let (metrics, next_page_token) = page_of(&page, all, |metric| metric.node.clone());
            Ok(v1::ListNodeGroupMetricsResponse { metrics, next_page_token })
        })
        .await
    }

    async fn list_node_group_events(
        &self,
        request: Request<v1::ListNodeGroupEventsRequest>,
    ) -> Answer<v1::ListNodeGroupEventsResponse> {
        let request = request.into_inner();
        answer(async {
            let only = parse::optional(&request.r#type, "type")?;
            let query = format!("{}/{}/{only:?}", request.cluster, request.name);
            let page = Page::parse(request.page_size, &request.page_token, &query)?;
            let (api, group) = self.node_group(&request.cluster, &request.name).await?;
            let all = api.events(&group, only).await?.into_iter().map(convert::event);
            let (events, next_page_token) = page_of(&page, all, event_key);
            Ok(v1::ListNodeGroupEventsResponse { events, next_page_token })
        })
        .await
    }

    async fn get_machine_settings(
        &self,
        request: Request<v1::GetMachineSettingsRequest>,
    ) -> Answer<v1::GetMachineSettingsResponse> {
        answer(async {
            let (fleet, cluster) =
                (self.fleet(), self.cluster_named(&request.get_ref().cluster).await?);
            let (settings, paused) =
                (fleet.settings(&cluster).await?, fleet.paused(&cluster).await?);
            Ok(v1::GetMachineSettingsResponse {
                settings: Some(convert::settings(&cluster.name, settings, paused)),
            })
        })
        .await
    }

    async fn patch_machine_settings(
        &self,
        request: Request<v1::PatchMachineSettingsRequest>,
    ) -> Answer<v1::PatchMachineSettingsResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("PatchMachineSettings", &request.request_id, &request)?;
            let (fleet, patch) = (self.fleet(), convert::patch(request.patch)?);
            self.once_in_cluster(ticket, async {
                let cluster = self.cluster_named(&request.cluster).await?;
                let changed = fleet.patch_settings(&cluster, patch).await?;
                let settings =
                    convert::settings(&cluster.name, changed, fleet.paused(&cluster).await?);
                Ok(v1::PatchMachineSettingsResponse { settings: Some(settings) })
            })
            .await
        })
        .await
    }
}
