//! `berth cluster resources`.

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::output::{Output, Table, bar, bytes, cores};
use crate::session::{Session, rpc};

#[derive(clap::Args, Debug)]
pub struct Resources {
    /// The cluster's name
    name: String,
    /// Show what each namespace takes instead
    #[arg(long)]
    by_namespace: bool,
}

/// One resource of a node or a cluster.
struct ResourceRow {
    name: String,
    allocatable: i64,
    requested: i64,
    held: i64,
    free: i64,
}

fn amount(resources: Option<&v1::Resources>, name: &str) -> i64 {
    resources.map_or(0, |resources| match name {
        "cpu" => resources.cpu_millicores,
        "memory" => resources.memory_bytes,
        "pods" => resources.pods,
        _ => resources.extended.get(name).copied().unwrap_or_default(),
    })
}

fn formatted(amount: i64, name: &str) -> String {
    match name {
        "cpu" => cores(amount),
        "memory" | "storage" | "ephemeral-storage" => bytes(amount),
        _ if name.starts_with("hugepages-") => bytes(amount),
        _ => amount.to_string(),
    }
}

fn shown(resources: Option<&v1::Resources>, name: &str) -> String {
    formatted(amount(resources, name), name)
}

impl ResourceRow {
    fn of(usage: Option<&v1::Usage>, name: &str) -> Self {
        let part = |of: fn(&v1::Usage) -> Option<&v1::Resources>| amount(usage.and_then(of), name);
        Self {
            name: name.into(),
            allocatable: part(|usage| usage.allocatable.as_ref()),
            requested: part(|usage| usage.requested.as_ref()),
            held: part(|usage| usage.held.as_ref()),
            free: part(|usage| usage.free.as_ref()),
        }
    }

    fn bar(&self) -> String {
        let taken = self.requested.saturating_add(self.held) as f32;
        bar((self.allocatable > 0).then(|| taken / self.allocatable as f32))
    }

    fn free(&self) -> String {
        formatted(self.free, &self.name)
    }
}

impl Resources {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        if self.by_namespace {
            return namespaces(berth, out, self.name).await;
        }
        let request = v1::GetClusterResourcesRequest { name: self.name };
        let reply = berth.call(request, rpc!(clusters.get_cluster_resources)).await?;
        out.show(&reply, reply.nodes.iter().map(|node| &node.name), || {
            vec![totals(&reply, out), nodes(&reply.nodes, out), growth(&reply, out)]
        })
    }
}

pub(super) fn totals(reply: &v1::GetClusterResourcesResponse, out: Output) -> String {
    let total = reply.total.as_ref();
    let offered = total.iter().flat_map(|total| &total.allocatable).flat_map(|all| &all.extended);
    let extended = offered.filter(|(_, amount)| **amount > 0).map(|(name, _)| name.as_str());
    let names = ["cpu", "memory", "pods"].into_iter().chain(extended);
    let mut accounts: Vec<_> = names.map(|name| ResourceRow::of(total, name)).collect();
    accounts.extend(reply.storage_capacity_bytes.map(|capacity| ResourceRow {
        name: "storage".into(),
        allocatable: capacity,
        requested: reply.claimed_storage_bytes,
        held: 0,
        free: capacity.saturating_sub(reply.claimed_storage_bytes),
    }));
    Table::of(&accounts, out)
        .column("RESOURCE", |a| &a.name)
        .column("TAKEN", ResourceRow::bar)
        .column("FREE", ResourceRow::free)
        .spare("REQUESTED", |a| formatted(a.requested, &a.name))
        .spare("HELD", |a| formatted(a.held, &a.name))
        .spare("ALLOCATABLE", |a| formatted(a.allocatable, &a.name))
        .render()
}

fn nodes(nodes: &[v1::NodeResources], out: Output) -> String {
    let account = |node: &v1::NodeResources, name| ResourceRow::of(node.usage.as_ref(), name);
    let status = |node: &v1::NodeResources| match node {
        _ if !node.node_template.is_empty() => "to-come",
        v1::NodeResources { ready: false, .. } => "not-ready",
        v1::NodeResources { cordoned: true, .. } => "cordoned",
        _ => "ready",
    };
    Table::of(nodes, out)
        .column("NODE", |node| &node.name)
        .column("STATUS", status)
        .spare("CPU", |node| account(node, "cpu").bar())
        .spare("MEMORY", |node| account(node, "memory").bar())
        .wide("PODS", |node| account(node, "pods").bar())
        .spare("FREE", |node| {
            [account(node, "cpu").free(), account(node, "memory").free()].join(", ")
        })
        .spare("APPS", |node| node.usage.as_ref().map_or(0, |usage| usage.applications))
        .wide("ROLES", |node| node.roles.join(","))
        .wide("TAINTS", |node| node.taints.join(","))
        .render()
}

pub(super) fn growth(reply: &v1::GetClusterResourcesResponse, out: Output) -> String {
    Table::of(&reply.growth, out)
        .column("NODE TEMPLATE", |kind| &kind.node_template)
        .column("EXISTING", |kind| kind.existing_nodes)
        .column("TO COME", |kind| kind.nodes_to_come)
        .column("EXPECTED", |kind| kind.expected_nodes)
        .spare("CPU EACH", |kind| shown(kind.allocatable.as_ref(), "cpu"))
        .spare("MEMORY EACH", |kind| shown(kind.allocatable.as_ref(), "memory"))
        .render()
}

async fn namespaces(berth: &Session, out: Output, cluster: String) -> Result<Exit> {
    let request = v1::ListNamespacesRequest { cluster, ..Default::default() };
    let reply = berth.list(request, None, rpc!(clusters.list_namespaces)).await?;
    out.show_list(
        &reply,
        "It has no pods.",
        |usage| &usage.name,
        |table| {
            table
                .column("NAMESPACE", |usage| &usage.name)
                .column("PODS", |usage| shown(usage.requested.as_ref(), "pods"))
                .spare("CPU", |usage| shown(usage.requested.as_ref(), "cpu"))
                .spare("MEMORY", |usage| shown(usage.requested.as_ref(), "memory"))
                .spare("UNALLOCATED PODS", |usage| shown(usage.unallocated.as_ref(), "pods"))
        },
    )
}
