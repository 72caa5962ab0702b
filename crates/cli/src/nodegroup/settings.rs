//! `berth nodegroup settings`.

use anyhow::Result;
use berth_proto::{json_to_struct, v1};
use prost::Message;
use serde_json::Value;

use super::flags::{Document, MachineFlags};
use super::show::{bounds, with_machine};
use crate::exit::Exit;
use crate::output::{Details, Output, Table};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Settings {
    /// The cluster's name
    cluster: String,
    /// The registered cluster whose Cluster API has this one's machines
    #[arg(long, value_name = "CLUSTER")]
    management_cluster: Option<String>,
    /// Their namespace there [default: default]
    #[arg(long)]
    namespace: Option<String>,
    /// The name of the Cluster object there [default: this cluster's]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Look for machine-controller in the cluster itself again
    #[arg(long, conflicts_with_all = ["management_cluster", "namespace", "cluster_name"])]
    no_cluster_api: bool,
    #[command(flatten)]
    document: Document,
    #[command(flatten)]
    machine: MachineFlags,
}

impl Settings {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let (cluster, mut draft) = (self.cluster, self.document.draft("settings")?);
        draft.set(["clusterApi", "managementCluster"], self.management_cluster);
        draft.set(["clusterApi", "namespace"], self.namespace);
        draft.set(["clusterApi", "clusterName"], self.cluster_name);
        draft.set(["clusterApi"], self.no_cluster_api.then_some(Value::Null));
        self.machine.add_to(&mut draft, &["defaults"])?;
        if draft.0.is_empty() {
            let request = v1::GetMachineSettingsRequest { cluster };
            let reply = berth.call(request, rpc!(node_groups.get_machine_settings)).await?;
            return show(out, &reply, reply.settings.clone().unwrap_or_default());
        }
        let (patch, request_id) = (Some(json_to_struct(draft.0)), new_request_id()?);
        let request = v1::PatchMachineSettingsRequest { cluster, patch, request_id };
        let reply = berth.call(request, rpc!(node_groups.patch_machine_settings)).await?;
        show(out, &reply, reply.settings.clone().unwrap_or_default())
    }
}

fn show(out: Output, reply: &impl Message, settings: v1::MachineSettings) -> Result<Exit> {
    let v1::MachineSettings { cluster, cluster_api, defaults, paused, remembered_sizes } = settings;
    out.show(reply, [&cluster], || {
        let place = cluster_api
            .map(|it| format!("{}/{} on {}", it.namespace, it.cluster_name, it.management_cluster));
        let facts = Details::default()
            .with("Cluster", &cluster)
            .with("Paused", if paused { "yes" } else { "" })
            .with("Cluster API", place.unwrap_or_default());
        let sizes: Vec<_> = remembered_sizes.into_iter().collect();
        let sizes = Table::of(&sizes, out)
            .column("NODE GROUP", |(name, _)| name)
            .column("RESUMES WITH", |(_, size)| size.replicas)
            .column("AUTOSCALING", |(_, size)| bounds(size.min_replicas, size.max_replicas));
        vec![with_machine(facts, defaults.unwrap_or_default()).render(), sizes.render()]
    })
}
