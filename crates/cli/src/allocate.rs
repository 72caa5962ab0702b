//! `berth allocate`, and the placement that `berth allocation move` shares with it.

use anyhow::Result;
use berth_client::Manifests;
use berth_proto::v1;

use crate::allocation::{self, Purpose, held};
use crate::decision;
use crate::demand::Demand;
use crate::exit::Exit;
use crate::flags::{Hold, api_enum};
use crate::output::{Output, aside, warn};
use crate::session::{Session, new_request_id, rpc};

pub(crate) const EXAMPLES: &str = "\
Without -f, it places one component, which by default is one replica of 100m and 128Mi, with 2Gi \
of storage. Exits with 3 if nothing fits.

Examples:
  berth allocate shop --cpu 500m --memory 1Gi --replicas 3
  cluster=$(berth allocate shop -f app.yaml -o cluster)
  berth allocate train --request nvidia.com/gpu=2 --tolerate nvidia.com/gpu
  berth allocate shop -f app.yaml --selector region=eu-west-1 --dry-run
  helm template shop ./chart | berth allocate shop -n shop -f - --verify -o json";

#[derive(clap::Args, Debug)]
pub struct Allocate {
    /// The application's name
    application: Option<String>,
    /// Whose it is
    #[arg(long)]
    tenant: Option<String>,
    /// The namespace whose pods will be its own [default: pods are known by a label]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Only the pods there that match, as in app=shop
    #[arg(long, value_name = "SELECTOR", requires = "namespace")]
    pod_selector: Option<String>,
    /// The live allocation that it is to succeed on another cluster: its id, or its application
    #[arg(long, value_name = "ALLOCATION")]
    replaces: Option<String>,
    /// Release it once all its Jobs have finished
    #[arg(long)]
    release_when_finished: bool,
    /// Refuse where a rule or a workload could not be checked, instead of warning
    #[arg(long)]
    strict: bool,
    /// Have the cluster's API server judge the manifests in a dry run, and go elsewhere if it refuses
    #[arg(long, requires = "files")]
    verify: bool,
    /// Above that of a waiting placement, it may take the room that is saved for it
    #[arg(long, default_value_t, allow_negative_numbers = true, value_name = "NUMBER")]
    priority: i32,
    #[command(flatten)]
    hold_flags: HoldFlags,
    #[command(flatten)]
    demand: Demand,
    #[command(flatten)]
    placement: PlacementFlags,
}

/// How room is to be taken.
#[derive(clap::Args, Debug)]
pub(crate) struct HoldFlags {
    #[command(flatten)]
    pub(crate) hold: Hold,
    /// Show what would happen and why, and hold nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Makes the command safe to repeat: a repeat gets the first answer
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
}

impl HoldFlags {
    pub(crate) fn request_id(&self) -> Result<String> {
        self.request_id.clone().map_or_else(new_request_id, Ok)
    }
}

/// Where an application may go.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Placement")]
pub(crate) struct PlacementFlags {
    /// The pool to place it in [default: the default pool, else the whole fleet]
    #[arg(long)]
    pool: Option<String>,
    /// Only clusters that match, as in region=eu,tier!=gold or name=eu-1
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// A cluster that it must not go to; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "CLUSTER")]
    exclude: Vec<String>,
    /// Keep it off the clusters of the tenant's other allocations in this group
    #[arg(long, value_name = "GROUP")]
    spread_group: Option<String>,
    /// How to choose [default: the pool's]
    #[arg(long, value_parser = api_enum::<v1::Strategy>())]
    strategy: Option<v1::Strategy>,
    /// The region that region-based prefers
    #[arg(long, value_name = "REGION")]
    prefer_region: Option<String>,
}

impl PlacementFlags {
    pub(crate) fn request(self, hold_flags: &HoldFlags) -> Result<v1::AllocateRequest> {
        Ok(v1::AllocateRequest {
            request_id: hold_flags.request_id()?,
            hold_ttl: hold_flags.hold.ttl(),
            dry_run: hold_flags.dry_run,
            ..self.bounds()
        })
    }

    pub(crate) fn bounds(self) -> v1::AllocateRequest {
        v1::AllocateRequest {
            pool: self.pool.unwrap_or_default(),
            cluster_selector: self.selector.unwrap_or_default(),
            exclude_clusters: self.exclude,
            spread_group: self.spread_group.unwrap_or_default(),
            strategy: self.strategy.unwrap_or_default().into(),
            preferred_region: self.prefer_region.unwrap_or_default(),
            ..Default::default()
        }
    }
}

impl Allocate {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let tenant = self.tenant.unwrap_or_default();
        let (request, manifests) =
            self.demand.fill_in(self.placement.request(&self.hold_flags)?)?;
        let replaces = match self.replaces {
            Some(name) => allocation::id_of(berth, &name, &tenant, Purpose::Other).await?,
            None => String::new(),
        };
        let request = v1::AllocateRequest {
            application: self.application.unwrap_or_default(),
            tenant,
            namespace: self.namespace.unwrap_or_default(),
            pod_selector: self.pod_selector.unwrap_or_default(),
            replaces,
            release_when_finished: self.release_when_finished,
            strict: self.strict,
            verify: self.verify,
            priority: self.priority,
            ..request
        };
        place(berth, out, request, &manifests).await
    }
}

pub(crate) async fn place(
    berth: &Session,
    out: Output,
    mut request: v1::AllocateRequest,
    manifests: &Manifests,
) -> Result<Exit> {
    request.manifests = manifests.text();
    let dry_run = request.dry_run;
    let reply = berth.attempt(request, rpc!(allocator.allocate)).await;
    let refused = |decision, warnings, warning_details| v1::AllocateResponse {
        allocation: None,
        decision,
        warnings,
        warning_details,
    };
    let reply =
        decision::or_refusal(berth, reply, refused).await.map_err(|e| manifests.locate(e))?;
    warn(&reply.warnings);
    let decision = reply.decision.clone().unwrap_or_default();
    let placed = reply.allocation.as_ref().filter(|_| !dry_run);
    let exit = if placed.is_some() { Exit::Done } else { decision.outcome().into() };
    let name = match out {
        Output::Cluster => reply.allocation.as_ref().map(|allocation| &allocation.cluster),
        _ => placed.map(|allocation| &allocation.id),
    };
    let explained = || decision::explained(&decision, !manifests.is_empty(), out);
    if out == Output::Cluster && exit != Exit::Done {
        // A script has captured standard output, and whoever reads its log needs the reasons.
        aside(explained());
    }
    out.show(&reply, name, || match placed {
        Some(allocation) => vec![held("Placed", allocation, &decision)],
        None => explained(),
    })?;
    Ok(exit)
}
