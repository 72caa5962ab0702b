//! `berth nodegroup nodes`, `metrics` and `events`.

use anyhow::Result;
use berth_proto::v1;
use berth_proto::v1::node_group_service_client::NodeGroupServiceClient;

use super::Named;
use crate::exit::Exit;
use crate::output::{Output, Table, age, bar, bytes, cores};
use crate::session::{Session, paged, rpc};

paged! {
    ListNodeGroupEventsRequest => ListNodeGroupEventsResponse.events,
    ListNodeGroupMetricsRequest => ListNodeGroupMetricsResponse.metrics,
    ListNodeGroupNodesRequest => ListNodeGroupNodesResponse.nodes,
}

fn state(machine: &v1::NodeGroupNode) -> &'static str {
    match &machine.node {
        _ if machine.delete_time.is_some() => "deleting",
        _ if machine.errors.iter().any(|error| error.terminal) => "failed",
        None => "pending",
        Some(node) if !node.ready => "not-ready",
        Some(node) if node.cordoned => "cordoned",
        Some(_) => "ready",
    }
}

fn version(machine: &v1::NodeGroupNode) -> &str {
    let running = machine.node.as_ref().and_then(|node| node.system.as_ref());
    running
        .map_or(&*machine.kubelet_version, |system| system.kubelet_version.trim_start_matches('v'))
}

/// The one that is most likely to be reachable.
fn address(machine: &v1::NodeGroupNode) -> &str {
    let of_type = |kind| machine.addresses.iter().find(|address| address.r#type == kind);
    let best = of_type("ExternalIP").or(of_type("InternalIP")).or(machine.addresses.first());
    best.map_or("", |best| &best.address)
}

impl Named {
    pub(super) async fn nodes(
        self,
        berth: &Session,
        out: Output,
        hide_new_problems: bool,
    ) -> Result<Exit> {
        let Self { cluster, name } = self;
        let request = v1::ListNodeGroupNodesRequest {
            cluster,
            name,
            hide_new_problems,
            ..Default::default()
        };
        let reply =
            berth.list(request, None, rpc!(NodeGroupServiceClient::list_node_group_nodes)).await?;
        out.remark_on_list(reply.nodes.len(), "", "The group has no machines.");
        out.show(&reply, reply.nodes.iter().map(|it| &it.machine), || {
            let room =
                |it: &v1::NodeGroupNode| it.node.as_ref().and_then(|node| node.allocatable.clone());
            let machines = Table::of(&reply.nodes, out)
                .column("MACHINE", |it| &it.machine)
                .column("STATE", state)
                .column("VERSION", version)
                .spare("NODE", |it| it.node.as_ref().map_or("", |node| &node.name))
                .spare("ADDRESS", address)
                .wide("SSH USER", |it| &it.ssh_user)
                .wide("CPU", |it| {
                    room(it).map(|room| cores(room.cpu_millicores)).unwrap_or_default()
                })
                .wide("MEMORY", |it| {
                    room(it).map(|room| bytes(room.memory_bytes)).unwrap_or_default()
                })
                .spare("AGE", |it| age(it.create_time));
            let errors: Vec<_> = reply
                .nodes
                .iter()
                .flat_map(|it| it.errors.iter().map(move |error| (it, error)))
                .collect();
            let errors = Table::of(&errors, out)
                .column("MACHINE", |(it, _)| &it.machine)
                .folded("ERROR", |(_, error)| &error.message);
            vec![machines.render(), errors.render()]
        })
    }

    pub(super) async fn metrics(self, berth: &Session, out: Output) -> Result<Exit> {
        let Self { cluster, name } = self;
        let request = v1::ListNodeGroupMetricsRequest { cluster, name, ..Default::default() };
        let reply = berth
            .list(request, None, rpc!(NodeGroupServiceClient::list_node_group_metrics))
            .await?;
        out.remark_on_list(reply.metrics.len(), "", "The group has no nodes.");
        out.show(&reply, reply.metrics.iter().map(|it| &it.node), || {
            let both = |it: &v1::NodeGroupMetric| it.r#use.zip(it.allocatable.clone());
            let cpu = |(used, room): (v1::LiveUse, v1::Resources)| {
                format!("{} of {}", cores(used.cpu_millicores), cores(room.cpu_millicores))
            };
            let memory = |(used, room): (v1::LiveUse, v1::Resources)| {
                format!("{} of {}", bytes(used.memory_bytes), bytes(room.memory_bytes))
            };
            let table = Table::of(&reply.metrics, out)
                .column("NODE", |it| &it.node)
                .column("CPU", |it| bar(it.r#use.and_then(|used| used.cpu_share)))
                .spare("CORES", |it| both(it).map(cpu).unwrap_or_default())
                .column("MEMORY", |it| bar(it.r#use.and_then(|used| used.memory_share)))
                .spare("BYTES", |it| both(it).map(memory).unwrap_or_default());
            vec![table.render()]
        })
    }

    pub(super) async fn events(self, berth: &Session, out: Output, r#type: String) -> Result<Exit> {
        let Self { cluster, name } = self;
        let request =
            v1::ListNodeGroupEventsRequest { cluster, name, r#type, ..Default::default() };
        let reply =
            berth.list(request, None, rpc!(NodeGroupServiceClient::list_node_group_events)).await?;
        out.remark_on_list(reply.events.len(), "", "No events found.");
        out.show(&reply, reply.events.iter().map(|event| &event.name), || {
            let table = Table::of(&reply.events, out)
                .column("AGE", |event| age(event.last_time))
                .column("TYPE", |event| event.r#type.to_lowercase())
                .wide("KIND", |event| &event.object_kind)
                .column("OBJECT", |event| &event.object_name)
                .spare("REASON", |event| &event.reason)
                .wide("COUNT", |event| event.count)
                .folded("MESSAGE", |event| &event.message);
            vec![table.render()]
        })
    }
}
