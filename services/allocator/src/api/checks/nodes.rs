//! `ListNodes`, and a node as the API shows it.

use std::collections::BTreeMap;

use berth_health::nodes::{self, NodeAddress, NodeView, Problem};
use berth_health::usage::{self, Usage};
use berth_model::{AtField, NodeName};
use berth_proto::{timestamp, v1};

use super::dial;
use crate::api::Api;
use crate::api::paging::Page;
use crate::api::status::Refusal;

pub(super) async fn list(
    api: &Api,
    request: v1::ListNodesRequest,
) -> Result<v1::ListNodesResponse, Refusal> {
    let query = v1::ListNodesRequest { page_size: 0, page_token: String::new(), ..request };
    let page = Page::<NodeName>::parse(request.page_size, &request.page_token, &query)?;
    let name = query.cluster.parse().at("cluster")?;
    let selector = query.selector.parse().at("selector")?;

    let client = dial(api, &name).await?;
    let (mut views, now) = (nodes::list(&client, &selector).await?, berth_runtime::now());
    views.retain_mut(|view| {
        if query.hide_new_problems {
            view.hide_problems_if_new(now);
        }
        Some(&view.name) > page.after.as_ref() && !(query.only_problems && view.problems.is_empty())
    });
    let measured =
        if query.with_use { usage::of(&client, &views).await } else { Ok(BTreeMap::new()) };
    let use_error = measured.as_ref().err().map(ToString::to_string).unwrap_or_default();
    let measured = measured.unwrap_or_default();
    let with_use =
        |view: NodeView| v1::Node { r#use: measured.get(&view.name).map(live_use), ..node(view) };
    let (nodes, next_page_token) =
        page.fill(views.into_iter().map(with_use), |node| node.name.clone());
    Ok(v1::ListNodesResponse { nodes, next_page_token, use_error })
}

pub(in crate::api) fn live_use(usage: &Usage) -> v1::LiveUse {
    v1::LiveUse {
        cpu_millicores: usage.cpu.0,
        memory_bytes: usage.memory.0,
        cpu_share: usage.cpu_share.map(|share| share as f32),
        memory_share: usage.memory_share.map(|share| share as f32),
    }
}

pub(in crate::api) fn node(view: NodeView) -> v1::Node {
    let address = |NodeAddress { kind, address }| v1::NodeAddress { r#type: kind, address };
    let problem = |Problem { condition, status, reason, message, since }| v1::NodeProblem {
        condition,
        status,
        reason,
        message,
        start_time: since.map(timestamp),
    };
    let system = view.system;
    v1::Node {
        name: view.name.to_string(),
        uid: view.uid,
        provider_id: view.provider_id,
        create_time: Some(timestamp(view.create_time)),
        labels: view.labels.to_map(),
        control_plane: view.is_control_plane,
        ready: view.ready,
        cordoned: view.cordoned,
        addresses: view.addresses.into_iter().map(address).collect(),
        system: Some(v1::NodeSystem {
            architecture: system.architecture,
            operating_system: system.operating_system,
            os_image: system.os_image,
            kernel_version: system.kernel_version,
            container_runtime_version: system.container_runtime_version,
            kubelet_version: system.kubelet_version,
            kube_proxy_version: system.kube_proxy_version,
        }),
        capacity: Some((&view.capacity).into()),
        allocatable: Some((&view.allocatable).into()),
        problems: view.problems.into_iter().map(problem).collect(),
        r#use: None,
    }
}
