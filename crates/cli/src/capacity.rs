//! `berth capacity`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use berth_model::{Resource, Resources};
use berth_proto::v1;

use crate::allocate::PlacementFlags;
use crate::demand::Demand;
use crate::exit::Exit;
use crate::output::{Output, Table, sentence, warn};
use crate::session::{Session, rpc};

pub(crate) const EXAMPLES: &str = "\
It counts what `berth allocate` would admit with the same flags, one copy after another, and holds \
nothing. Without -f, a copy is by default one pod of 100m cpu and 128Mi, with 2Gi of storage. Exits \
with 3 if no copy fits.

Examples:
  berth capacity -f app.yaml
  berth capacity --cpu 2 --memory 8Gi --replicas 3 --selector region=eu
  berth capacity -f app.yaml --namespace-each --tenant acme -o json";

#[derive(clap::Args, Debug)]
pub struct Capacity {
    /// Whose the copies would be, so that its quota and pools count
    #[arg(long)]
    tenant: Option<String>,
    /// The namespace that every copy would run in, so that its quotas and limits count
    #[arg(long, short)]
    namespace: Option<String>,
    /// Only the pods there that match are a copy's own, as in app=shop
    #[arg(long, value_name = "SELECTOR", requires = "namespace")]
    pod_selector: Option<String>,
    /// Give each copy a new namespace, so that anti-affinity applies only within it
    #[arg(long, conflicts_with = "namespace")]
    namespace_each: bool,
    /// Count no cluster where a rule or a workload could not be checked
    #[arg(long)]
    strict: bool,
    /// Above that of a waiting placement, they may take the room that is saved for it
    #[arg(long, default_value_t, allow_negative_numbers = true, value_name = "NUMBER")]
    priority: i32,
    #[command(flatten)]
    demand: Demand,
    #[command(flatten)]
    placement: PlacementFlags,
}

fn amounts(quantities: &BTreeMap<String, String>, out: Output) -> String {
    let resources = Resources::parse(quantities).unwrap_or_default();
    // Scratch space and huge pages are left over on nearly every node.
    let is_shown = |it: &Resource<'_>| match it {
        Resource::Cpu | Resource::Memory => true,
        Resource::Pods => false,
        Resource::Extended(name) => out == Output::Wide || name.as_str().contains('/'),
    };
    let shown = resources.amounts().filter(|(it, _)| is_shown(it));
    Vec::from_iter(shown.map(|(it, amount)| format!("{} {it}", it.readable(amount)))).join(", ")
}

fn headline(reply: &v1::EstimateCapacityResponse) -> String {
    let fit = match reply.copies {
        0 if !reply.is_lower_bound => "No more copies fit".into(),
        copies if reply.is_lower_bound => format!("At least {copies} more copies fit"),
        1 => "1 more copy fits".into(),
        copies => format!("{copies} more copies fit"),
    };
    match &*reply.over_quota {
        _ if reply.is_lower_bound => {
            format!("{fit}. The count stopped there: use --selector to count fewer clusters.")
        }
        "" if reply.clusters.is_empty() => format!("{fit}: there is no cluster that it may use."),
        "" => format!("{fit}."),
        why => format!("{fit}. With another, {why}."),
    }
}

fn described(reply: &v1::EstimateCapacityResponse, out: Output) -> Vec<String> {
    let table = Table::of(&reply.clusters, out)
        .column("CLUSTER", |it| &it.cluster)
        .column("COPIES", |it| it.copies)
        .if_any("NEW NODES", |it| {
            if it.new_nodes > 0 { it.new_nodes.to_string() } else { String::new() }
        })
        .column("RUNS OUT", |it| &it.scarce_resource)
        .wide("FREE", |it| amounts(&it.free, out))
        .folded("UNUSABLE", |it| amounts(&it.unusable, out))
        .folded("WHY NO MORE", |it| it.limit.as_ref().map_or("it has room", |it| &it.message));
    let unusable = match amounts(&reply.unusable, out) {
        none if none.is_empty() => none,
        some => sentence(format!("Left unusable, on nodes too full for one of its pods: {some}.")),
    };
    vec![sentence(headline(reply)), table.render(), unusable]
}

impl Capacity {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let (request, manifests) = self.demand.fill_in(self.placement.bounds())?;
        let application = Some(v1::AllocateRequest {
            tenant: self.tenant.unwrap_or_default(),
            namespace: self.namespace.unwrap_or_default(),
            pod_selector: self.pod_selector.unwrap_or_default(),
            strict: self.strict,
            priority: self.priority,
            manifests: manifests.text(),
            ..request
        });
        let request =
            v1::EstimateCapacityRequest { application, namespace_each: self.namespace_each };
        let reply =
            berth.call(request, rpc!(capacity.estimate_capacity)).await.map_err(|error| {
                // The flags and files are the whole request.
                let own =
                    error.to_string().strip_prefix("application.").map(|it| anyhow!(it.to_owned()));
                manifests.locate(own.unwrap_or(error))
            })?;
        warn(&reply.warnings);
        let with_room = reply.clusters.iter().filter(|it| it.copies > 0).map(|it| &it.cluster);
        out.show(&reply, with_room, || described(&reply, out))?;
        Ok(if reply.copies > 0 { Exit::Done } else { Exit::NothingFits })
    }
}
