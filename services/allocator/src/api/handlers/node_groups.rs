//! `NodeGroupService`.

use std::time::SystemTime;

use berth_control::Result;
use berth_machines::{Changed, GroupName};
use berth_model::{AtField, ClusterName, Timestamp};
use berth_proto::v1;

use super::{Call, service};
use crate::api::paging::Page;
use crate::api::{parse, render};

service!(v1::NodeGroupService {
    CreateNodeGroup,
    GetNodeGroup,
    ListNodeGroups,
    PatchNodeGroup,
    DeleteNodeGroup,
    ListNodeGroupNodes,
    ListNodeGroupMetrics,
    ListNodeGroupEvents,
    GetMachineSettings,
    PatchMachineSettings,
});

fn names(cluster: &str, name: &str) -> Result<(ClusterName, GroupName)> {
    let name = name.parse().at("name")?;
    Ok((cluster.parse().at("cluster")?, name))
}

async fn create_node_group(
    call: Call<'_>,
    request: v1::CreateNodeGroupRequest,
) -> Result<v1::CreateNodeGroupResponse> {
    let key = call.key(&request.request_id, &request)?;
    let given = request.node_group.unwrap_or_default();
    let (name, spec) = (given.name.parse().at("node_group.name")?, parse::node_group(given)?);
    let cluster = request.cluster.parse().at("cluster")?;
    let reply = |Changed { group, warnings }: &_| v1::CreateNodeGroupResponse {
        node_group: Some(render::node_group(group)),
        warnings: warnings.clone(),
    };
    key.once(|once| call.control.create_node_group(&cluster, &name, &spec, once), reply).await
}

async fn get_node_group(
    call: Call<'_>,
    request: v1::GetNodeGroupRequest,
) -> Result<v1::GetNodeGroupResponse> {
    let (cluster, name) = names(&request.cluster, &request.name)?;
    let (_, group) = call.control.node_group(&cluster, &name).await?;
    Ok(v1::GetNodeGroupResponse { node_group: Some(render::node_group(&group)) })
}

async fn list_node_groups(
    call: Call<'_>,
    request: v1::ListNodeGroupsRequest,
) -> Result<v1::ListNodeGroupsResponse> {
    let page = Page::parse(request.page_size, &request.page_token, &request.cluster)?;
    let all =
        call.control.machine_api(&request.cluster.parse().at("cluster")?).await?.list().await?;
    let (node_groups, next_page_token) =
        page.cut(all.iter().map(render::node_group), |it| it.name.clone());
    Ok(v1::ListNodeGroupsResponse { node_groups, next_page_token })
}

async fn patch_node_group(
    call: Call<'_>,
    request: v1::PatchNodeGroupRequest,
) -> Result<v1::PatchNodeGroupResponse> {
    let key = call.key(&request.request_id, &request)?;
    let ((cluster, name), patch) =
        (names(&request.cluster, &request.name)?, parse::patch(request.patch)?);
    let patch =
        |once| call.control.patch_node_group(&cluster, &name, patch, request.apply_defaults, once);
    let reply = |Changed { group, warnings }: &_| v1::PatchNodeGroupResponse {
        node_group: Some(render::node_group(group)),
        warnings: warnings.clone(),
    };
    key.once(patch, reply).await
}

async fn delete_node_group(
    call: Call<'_>,
    request: v1::DeleteNodeGroupRequest,
) -> Result<v1::DeleteNodeGroupResponse> {
    let key = call.key(&request.request_id, &request)?;
    let (cluster, name) = names(&request.cluster, &request.name)?;
    let delete = |once| call.control.delete_node_group(&cluster, &name, once);
    key.once(delete, |warnings| v1::DeleteNodeGroupResponse { warnings: warnings.clone() }).await
}

async fn list_node_group_nodes(
    call: Call<'_>,
    request: v1::ListNodeGroupNodesRequest,
) -> Result<v1::ListNodeGroupNodesResponse> {
    let query = format!("{}/{}", request.cluster, request.name);
    let page = Page::parse(request.page_size, &request.page_token, &query)?;
    let (cluster, name) = names(&request.cluster, &request.name)?;
    let members =
        call.control.node_group_members(&cluster, &name, request.hide_new_problems).await?;
    let (nodes, next_page_token) =
        page.cut(members.into_iter().map(render::member), |it| it.machine.clone());
    Ok(v1::ListNodeGroupNodesResponse { nodes, next_page_token })
}

async fn list_node_group_metrics(
    call: Call<'_>,
    request: v1::ListNodeGroupMetricsRequest,
) -> Result<v1::ListNodeGroupMetricsResponse> {
    let query = format!("{}/{}", request.cluster, request.name);
    let page = Page::parse(request.page_size, &request.page_token, &query)?;
    let (cluster, name) = names(&request.cluster, &request.name)?;
    let measured = call.control.node_group_use(&cluster, &name).await?;
    let all = measured.iter().map(|(live, node)| v1::NodeGroupMetric {
        node: node.name.to_string(),
        allocatable: Some((&node.allocatable).into()),
        r#use: live.as_ref().map(render::live_use),
    });
    let (metrics, next_page_token) = page.cut(all, |metric| metric.node.clone());
    Ok(v1::ListNodeGroupMetricsResponse { metrics, next_page_token })
}

fn event_key(event: &v1::NodeGroupEvent) -> String {
    let time = event.last_time.and_then(|time| SystemTime::try_from(time).ok());
    format!("{:020}/{}", time.map(Timestamp::from).unwrap_or_default().0, event.name)
}

async fn list_node_group_events(
    call: Call<'_>,
    request: v1::ListNodeGroupEventsRequest,
) -> Result<v1::ListNodeGroupEventsResponse> {
    let only = parse::optional(&request.r#type, "type")?;
    let query = format!("{}/{}/{only:?}", request.cluster, request.name);
    let page = Page::parse(request.page_size, &request.page_token, &query)?;
    let (cluster, name) = names(&request.cluster, &request.name)?;
    let (api, group) = call.control.node_group(&cluster, &name).await?;
    let all = api.events(&group, only).await?.into_iter().map(render::event);
    let (events, next_page_token) = page.cut(all, event_key);
    Ok(v1::ListNodeGroupEventsResponse { events, next_page_token })
}

async fn get_machine_settings(
    call: Call<'_>,
    request: v1::GetMachineSettingsRequest,
) -> Result<v1::GetMachineSettingsResponse> {
    let cluster = request.cluster.parse().at("cluster")?;
    let (settings, paused) = call.control.machine_settings(&cluster).await?;
    let settings = Some(render::machine_settings(&cluster, settings, paused));
    Ok(v1::GetMachineSettingsResponse { settings })
}

async fn patch_machine_settings(
    call: Call<'_>,
    request: v1::PatchMachineSettingsRequest,
) -> Result<v1::PatchMachineSettingsResponse> {
    let (key, patch) = (call.key(&request.request_id, &request)?, parse::patch(request.patch)?);
    let cluster: ClusterName = request.cluster.parse().at("cluster")?;
    let (name, patch) =
        (cluster.clone(), |once| call.control.patch_machine_settings(&cluster, patch, once));
    key.once(patch, move |(settings, paused)| v1::PatchMachineSettingsResponse {
        settings: Some(render::machine_settings(&name, settings.clone(), paused.clone())),
    })
    .await
}
