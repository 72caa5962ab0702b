//! `berth cluster nodes`.

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::output::{Output, Table, age, bar, bytes, cores, note};
use crate::session::{Session, rpc};

#[derive(clap::Args, Debug)]
pub struct Nodes {
    /// The cluster's name
    name: String,
    /// Only those that match, as in pool=gpu
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// Only those that have a problem
    #[arg(long)]
    problems: bool,
    /// Leave out the problems of nodes under five minutes old
    #[arg(long)]
    hide_new: bool,
}

impl Nodes {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::ListNodesRequest {
            cluster: self.name,
            selector: self.selector.unwrap_or_default(),
            only_problems: self.problems,
            hide_new_problems: self.hide_new,
            with_use: out != Output::Name,
            ..Default::default()
        };
        let reply = berth.list(request, None, rpc!(maintenance.list_nodes)).await?;
        let nodes = &reply.nodes;
        out.show(&reply, nodes.iter().map(|node| &node.name), || {
            vec![table(nodes, out), problems(nodes, out)]
        })?;
        let if_empty = if self.problems { "No node has a problem." } else { "No nodes found." };
        out.remark_on_list(nodes.len(), "", if_empty);
        if !reply.use_error.is_empty() && !nodes.is_empty() {
            note(&format!("Live use is unknown: {}.", reply.use_error));
        }
        Ok(Exit::Done)
    }
}

fn status(node: &v1::Node) -> String {
    let readiness = if node.ready { "ready" } else { "not-ready" };
    format!("{readiness}{}", if node.cordoned { ",cordoned" } else { "" })
}

fn addresses(node: &v1::Node) -> String {
    let ips = node.addresses.iter().filter(|address| address.r#type.ends_with("IP"));
    ips.map(|address| address.address.as_str()).collect::<Vec<_>>().join(",")
}

/// The use and the allocatable amount, in figures.
fn figures(node: &v1::Node) -> String {
    let Some((used, whole)) = node.r#use.zip(node.allocatable.as_ref()) else {
        return String::new();
    };
    let cpu = format!("{}/{}", cores(used.cpu_millicores), cores(whole.cpu_millicores));
    format!("{cpu}, {}/{}", bytes(used.memory_bytes), bytes(whole.memory_bytes))
}

fn table(nodes: &[v1::Node], out: Output) -> String {
    let system = |node: &v1::Node| node.system.clone().unwrap_or_default();
    let mut table =
        Table::of(nodes, out).column("NODE", |node| &node.name).column("STATUS", status);
    if nodes.iter().any(|node| node.r#use.is_some()) {
        table = table
            .spare("CPU", |node| bar(node.r#use.and_then(|used| used.cpu_share)))
            .spare("MEMORY", |node| bar(node.r#use.and_then(|used| used.memory_share)))
            .wide("USE", figures);
    }
    table
        .spare("VERSION", |node| system(node).kubelet_version)
        .spare("ROLE", |node| if node.control_plane { "control-plane" } else { "worker" })
        .spare("ADDRESSES", addresses)
        .spare("AGE", |node| age(node.create_time))
        .wide("SYSTEM", |node| system(node).os_image)
        .wide("ARCH", |node| system(node).architecture)
        .wide("KERNEL", |node| system(node).kernel_version)
        .wide("RUNTIME", |node| system(node).container_runtime_version)
        .render()
}

fn problems(nodes: &[v1::Node], out: Output) -> String {
    let rows: Vec<_> = nodes
        .iter()
        .flat_map(|node| node.problems.iter().map(|problem| (&node.name, problem)))
        .collect();
    let why = |v1::NodeProblem { reason, message, .. }: &v1::NodeProblem| {
        let between = if reason.is_empty() || message.is_empty() { "" } else { ": " };
        format!("{reason}{between}{message}")
    };
    Table::of(&rows, out)
        .folded("NODE", |(node, _)| node)
        .column("PROBLEM", |(_, problem)| format!("{}={}", problem.condition, problem.status))
        .spare("FOR", |(_, problem)| age(problem.start_time))
        .folded("WHY", |(_, problem)| why(problem))
        .render()
}
