//! `berth cluster describe`.

use anyhow::Result;
use berth_proto::v1;

use super::checks::results;
use super::{bootstrap, health, node_template, resources};
use crate::exit::Exit;
use crate::output::{ApiEnum, Details, Output, pairs, sentence, time};
use crate::session::{Session, rpc};

pub(super) async fn run(berth: &Session, out: Output, name: String) -> Result<Exit> {
    let reply = super::get(berth, &name).await?;
    let cluster = reply.cluster.clone().unwrap_or_default();
    let health = cluster.health.clone().unwrap_or_default();
    let facts = results::with_certificates(facts(&cluster), &health);
    let mut parts = vec![facts.render(), results::table(&health, out)];
    // A cluster that has not been observed has no accounts.
    if cluster.utilisation.is_some() {
        let request = v1::GetClusterResourcesRequest { name: name.clone() };
        match berth.attempt(request, rpc!(clusters.get_cluster_resources)).await {
            Ok(capacity) => {
                parts.extend([resources::totals(&capacity, out), resources::growth(&capacity, out)])
            }
            Err(status) => {
                parts.push(sentence(format!("Its room is unknown: {}", status.message())))
            }
        }
    }
    out.show(&reply, [name], || parts)
}

fn facts(cluster: &v1::Cluster) -> Details {
    let health = cluster.health.clone().unwrap_or_default();
    let storage = cluster.object_storage.iter().flat_map(|s| [&s.endpoint, &s.admin_secret]);
    let gates = cluster.closed_gates.iter().map(|(gate, reason)| format!("{gate}: {reason}"));
    Details::default()
        .with("Cluster", &cluster.name)
        .with("Description", &cluster.description)
        .with("Default", if cluster.is_default { "yes" } else { "" })
        .with("State", cluster.state().text())
        .with("Health", health::verdict(&health))
        .with_each("Closed gates", gates)
        .with("Probed", time(health.probe_time))
        .with("Server", &cluster.server)
        .with("Version", &health.version)
        .with("Provider", &cluster.provider)
        .with("Region", &cluster.region)
        .with("Weight", cluster.weight.unwrap_or(1))
        .with("Labels", pairs(&cluster.labels))
        .with("Pools", cluster.pools.join(", "))
        .with("Applications", cluster.applications)
        .with("Storage", &cluster.storage_capacity)
        .with("Pod overhead", pairs(&cluster.pod_overhead))
        .with_each("Node templates", cluster.node_templates.iter().map(node_template::formatted))
        .with("Bootstrap", bootstrap::status_line(cluster))
        .with_each("Registry", cluster.registry.iter().flat_map(|r| [&r.address, &r.note]))
        .with_each("Pull secret", cluster.registry.iter().map(|registry| &registry.pull_secret))
        .with_each("Object storage", storage)
        .with_each("Status annotation", cluster.status_annotation.iter().map(|it| &it.key))
        .with_each(
            "Namespace prefix",
            [&cluster.namespace_prefix].into_iter().filter(|it| !it.is_empty()),
        )
        .with("Registered", time(cluster.create_time))
}
