//! `berth nodegroup nodes`, `metrics` and `events`.

use anyhow::Result;
use berth_proto::v1;

use super::Named;
use crate::exit::Exit;
use crate::output::{Output, Table, age, bar, bytes, cores};
use crate::session::{Session, rpc};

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

/// Empty for a machine with no node.
fn amount(machine: &v1::NodeGroupNode, of: fn(&v1::Resources) -> String) -> String {
    machine.node.iter().flat_map(|node| &node.allocatable).map(of).collect()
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
        let reply = berth.list(request, None, rpc!(node_groups.list_node_group_nodes)).await?;
        out.remark_on_list(reply.nodes.len(), "", "The group has no machines.");
        out.show(&reply, reply.nodes.iter().map(|it| &it.machine), || {
            let machines = Table::of(&reply.nodes, out)
                .column("MACHINE", |it| &it.machine)
                .column("STATE", state)
                .column("VERSION", version)
                .spare("NODE", |it| it.node.as_ref().map_or("", |node| &node.name))
                .spare("ADDRESS", address)
                .wide("SSH USER", |it| &it.ssh_user)
                .wide("CPU", |it| amount(it, |all| cores(all.cpu_millicores)))
                .wide("MEMORY", |it| amount(it, |all| bytes(all.memory_bytes)))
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
        let reply = berth.list(request, None, rpc!(node_groups.list_node_group_metrics)).await?;
        out.show_list(
            &reply,
            "The group has no nodes.",
            |it| &it.node,
            |table| {
                let both = |it: &v1::NodeGroupMetric| it.r#use.zip(it.allocatable.clone());
                let cpu = |(used, allocatable): (v1::LiveUse, v1::Resources)| {
                    format!(
                        "{} of {}",
                        cores(used.cpu_millicores),
                        cores(allocatable.cpu_millicores)
                    )
                };
                let memory = |(used, allocatable): (v1::LiveUse, v1::Resources)| {
                    format!("{} of {}", bytes(used.memory_bytes), bytes(allocatable.memory_bytes))
                };
                table
                    .column("NODE", |it| &it.node)
                    .column("CPU", |it| bar(it.r#use.and_then(|used| used.cpu_share)))
                    .spare("CORES", |it| both(it).map(cpu).unwrap_or_default())
                    .column("MEMORY", |it| bar(it.r#use.and_then(|used| used.memory_share)))
                    .spare("BYTES", |it| both(it).map(memory).unwrap_or_default())
            },
        )
    }

    pub(super) async fn events(self, berth: &Session, out: Output, r#type: String) -> Result<Exit> {
        let Self { cluster, name } = self;
        let request =
            v1::ListNodeGroupEventsRequest { cluster, name, r#type, ..Default::default() };
        let reply = berth.list(request, None, rpc!(node_groups.list_node_group_events)).await?;
        out.show_list(
            &reply,
            "No events found.",
            |event| &event.name,
            |table| {
                table
                    .column("AGE", |event| age(event.last_time))
                    .column("TYPE", |event| event.r#type.to_lowercase())
                    .wide("KIND", |event| &event.object_kind)
                    .column("OBJECT", |event| &event.object_name)
                    .spare("REASON", |event| &event.reason)
                    .wide("COUNT", |event| event.count)
                    .folded("MESSAGE", |event| &event.message)
            },
        )
    }
}
