//! What the dry runs of an upgrade and of a tear-down print.

use anyhow::Result;
use berth_proto::v1::{self, ControlPlaneUpgrade};

use crate::exit::Exit;
use crate::output::{Details, Output, Table, counted, sentence, warn};

pub(super) fn upgrade(
    out: Output,
    v1::UpgradeClusterRequest { cluster, version, .. }: &v1::UpgradeClusterRequest,
    reply: &v1::UpgradeClusterResponse,
) -> Result<Exit> {
    let plan = reply.plan.clone().unwrap_or_default();
    let by = match plan.control_plane() {
        ControlPlaneUpgrade::ClusterApi => Some("Cluster API upgrades it"),
        ControlPlaneUpgrade::External => Some("you or the provider upgrade it; Berth waits"),
        ControlPlaneUpgrade::Done | ControlPlaneUpgrade::Unspecified => None,
    };
    let first =
        by.map(|by| ["control plane".into(), plan.control_plane_version.clone(), by.into()]);
    let groups = plan.node_groups.iter().map(|group| {
        let how = format!("roll out {}", counted(group.replicas, "machine"));
        [format!("node group {}", group.name), group.kubelet_version.clone(), how]
    });
    let steps: Vec<[String; 3]> = first.into_iter().chain(groups).collect();
    warn(&plan.warnings);
    out.show(reply, plan.node_groups.iter().map(|group| &group.name), || {
        let headline = match (plan.blockers.is_empty(), steps.is_empty()) {
            (false, _) => format!("{cluster} cannot be upgraded to {version} now."),
            (true, true) => format!("{cluster} has nothing to upgrade to {version}."),
            (true, false) => format!("Would upgrade {cluster} to {version}, in this order."),
        };
        let table = Table::of(&steps, out)
            .column("STEP", |[step, _, _]| step)
            .column("FROM", |[_, from, _]| from)
            .folded("HOW", |[_, _, how]| how);
        let blockers = Details::default().with_each("Blockers", &plan.blockers);
        vec![sentence(headline), blockers.render(), table.render()]
    })?;
    Ok(if plan.blockers.is_empty() { Exit::Done } else { Exit::ClusterUnhealthy })
}

pub(super) fn teardown(out: Output, reply: &v1::TearDownClusterResponse) -> Result<Exit> {
    let found = reply.objects.iter().filter(|objects| objects.count > 0);
    let total =
        counted(found.clone().map(|objects| u64::from(objects.count)).sum::<u64>(), "object");
    out.show(reply, found.map(|objects| &objects.kind), || {
        let table = Table::of(&reply.objects, out).column("KIND", |objects| &objects.kind).column(
            "OBJECTS",
            |objects| {
                if objects.installed { objects.count.to_string() } else { "not installed".into() }
            },
        );
        vec![sentence(format!("Would delete {total}, in all namespaces.")), table.render()]
    })
}
