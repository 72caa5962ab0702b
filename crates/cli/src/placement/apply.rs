//! `berth placement apply`.

use std::time::Duration;

use anyhow::Result;
use berth_client::Manifests;
use berth_model::placement::MAX_CLUSTERS;
use berth_proto::v1::{self, PlacementChange, PlacementState};

use super::{Name, Target, describe, names, wait};
use crate::allocate::PlacementFlags;
use crate::decision;
use crate::demand::Demand;
use crate::exit::Exit;
use crate::output::{Output, aside, sentence, warn};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Apply {
    #[command(flatten)]
    target: Target,
    /// The namespace whose pods will be its own [default: pods are known by a label]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Only the pods there that match, as in app=shop
    #[arg(long, value_name = "SELECTOR", requires = "namespace")]
    pod_selector: Option<String>,
    /// Wait where a rule or a workload could not be checked, instead of warning
    #[arg(long)]
    strict: bool,
    /// Who manages it; an apply by another owner is then refused
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Take it from its present owner
    #[arg(long)]
    force: bool,
    /// If it has finished or given up, delete it and start anew
    #[arg(long, conflicts_with = "dry_run")]
    again: bool,
    /// Show what would happen and who would be preempted, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Return only once it is placed, and show its place in the queue meanwhile
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long; the placement stays in the queue
    #[arg(long, requires = "wait", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
    #[command(flatten)]
    queueing: Queueing,
    #[command(flatten)]
    spread: Spread,
    #[command(flatten)]
    demand: Demand,
    #[command(flatten)]
    placement: PlacementFlags,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Queue")]
struct Queueing {
    /// Higher goes first
    #[arg(long, default_value_t, allow_negative_numbers = true, value_name = "NUMBER")]
    priority: i32,
    /// A higher priority may take its room
    #[arg(long)]
    preemptible: bool,
    /// It may be moved or preempted although it has volumes, whose data stays behind
    #[arg(long)]
    abandon_volumes: bool,
    /// Leave the queue after waiting this long [default: never]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    wait_timeout: Option<Duration>,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Several clusters")]
struct Spread {
    /// On this many clusters, all together or not at all [default: 1]
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..=MAX_CLUSTERS as i64), value_name = "COUNT")]
    min_clusters: Option<i32>,
    /// On up to this many, where --divide needs them [default: --min-clusters]
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..=MAX_CLUSTERS as i64), value_name = "COUNT")]
    max_clusters: Option<i32>,
    /// No two of its clusters have the same region, provider, or value of this label
    #[arg(long, value_name = "LABEL")]
    spread_by: Option<String>,
    /// Share out this component's replicas, where each cluster would have them all; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "COMPONENT")]
    divide: Vec<String>,
    /// Replace a cluster that has been unhealthy for this long [default: never]
    #[arg(long, requires = "namespace", value_parser = humantime::parse_duration, value_name = "DURATION")]
    failover_after: Option<Duration>,
}

impl Apply {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let Demand { files, count_max_replicas, shape, pod_overhead } = self.demand;
        let (Name { tenant, name }, manifests) = (self.target.name()?, Manifests::read(&files)?);
        let (mut component, bounds) = (v1::Component::default(), self.placement.bounds());
        shape.apply(&mut component);
        let spec = v1::PlacementSpec {
            components: files.is_empty().then_some(component).into_iter().collect(),
            manifests: manifests.text(),
            count_max_replicas,
            pod_overhead: pod_overhead.into_iter().collect(),
            namespace: self.namespace.unwrap_or_default(),
            pod_selector: self.pod_selector.unwrap_or_default(),
            strict: self.strict,
            priority: self.queueing.priority,
            preemptible: self.queueing.preemptible,
            abandon_volumes: self.queueing.abandon_volumes,
            wait_timeout: self.queueing.wait_timeout.map(berth_proto::duration),
            min_clusters: self.spread.min_clusters.unwrap_or_default(),
            max_clusters: self.spread.max_clusters.unwrap_or_default(),
            spread_by: self.spread.spread_by.unwrap_or_default(),
            divide: self.spread.divide,
            failover_after: self.spread.failover_after.map(berth_proto::duration),
            pool: bounds.pool,
            cluster_selector: bounds.cluster_selector,
            exclude_clusters: bounds.exclude_clusters,
            spread_group: bounds.spread_group,
            strategy: bounds.strategy,
            preferred_region: bounds.preferred_region,
        };
        let request = v1::ApplyPlacementRequest {
            tenant,
            name,
            spec: Some(spec),
            dry_run: self.dry_run,
            owner: self.owner.unwrap_or_default(),
            force: self.force,
            request_id: new_request_id()?,
            ..Default::default()
        };
        let reply = berth.call(request.clone(), rpc!(placements.apply_placement)).await;
        let mut reply = reply.map_err(|error| manifests.locate(error))?;
        if self.again && reply.placement.as_ref().is_some_and(has_ended) {
            reply = start_anew(berth, request).await?;
        }
        warn(&reply.warnings);
        let mut placement = reply.placement.clone().unwrap_or_default();
        let (mut headline, has_to_wait) =
            (headline(&reply, self.dry_run), placement.queue_position > 0);
        if self.wait && has_to_wait {
            placement = wait::until_placed(berth, placement, self.timeout).await?;
            (reply.placement, headline) = (Some(placement.clone()), None);
        }

        // Victims that have no pods would make room at once.
        if self.dry_run && placement.wait_reason() == v1::WaitReason::Turn {
            let saved = std::mem::take(&mut placement.saved_room).into_iter().map(|it| it.cluster);
            let new = Vec::from_iter(saved.filter(|it| !placement.clusters.contains(it)));
            placement.clusters.extend(new);
            (placement.state, placement.queue_position) = (PlacementState::Placed.into(), 0);
            placement.message.clear();
        }
        let needs_cluster = self.wait || self.dry_run || out == Output::Cluster;
        let exit = match placement.state() {
            PlacementState::Finished if needs_cluster => Exit::NothingFits,
            PlacementState::Expired => Exit::NothingFits,
            _ if needs_cluster => wait::exit(&placement),
            _ => Exit::Done,
        };
        let mut text = vec![describe::in_short(&placement, headline, self.dry_run, out)];
        text.extend(has_ended(&placement).then(|| "To run it again, add --again.".into()));
        if let Some(decision) = &reply.decision {
            text.push(describe::victims(decision, out));
            text.extend(
                self.dry_run
                    .then(|| decision::grounds(decision, !manifests.is_empty(), out))
                    .into_iter()
                    .flatten(),
            );
        }
        if out == Output::Cluster && exit != Exit::Done {
            // A script must not deploy to a cluster that has no room for this spec.
            aside(text);
            return Ok(exit);
        }
        out.show(&reply, names(&placement, out), || text)?;
        Ok(exit)
    }
}

fn has_ended(placement: &v1::Placement) -> bool {
    matches!(placement.state(), PlacementState::Finished | PlacementState::Expired)
}

async fn start_anew(
    berth: &Session,
    request: v1::ApplyPlacementRequest,
) -> Result<v1::ApplyPlacementResponse> {
    let v1::ApplyPlacementRequest { tenant, name, owner, .. } = request.clone();
    let deletion =
        v1::DeletePlacementRequest { tenant, name, owner, request_id: new_request_id()? };
    berth.call(deletion, rpc!(placements.delete_placement)).await?;
    let request = v1::ApplyPlacementRequest { request_id: new_request_id()?, ..request };
    berth.call(request, rpc!(placements.apply_placement)).await
}

fn headline(reply: &v1::ApplyPlacementResponse, is_dry_run: bool) -> Option<String> {
    let placement = reply.placement.as_ref().filter(|it| it.state() != PlacementState::Deleted)?;
    let is_taken_over = reply
        .decision
        .as_ref()
        .is_some_and(|it| matches!(it.action(), v1::Action::Adopt | v1::Action::Resize));
    let [would, did] = match reply.change() {
        PlacementChange::Created if is_taken_over => {
            ["Would take over the allocation", "Took over the allocation"]
        }
        PlacementChange::Created => ["Would create the placement", "Created the placement"],
        PlacementChange::Changed => ["Would change the placement", "Changed the placement"],
        PlacementChange::Unchanged | PlacementChange::Unspecified => {
            ["Would change nothing in", "Changed nothing in"]
        }
    };
    Some(sentence(format!("{} {}.", if is_dry_run { would } else { did }, Name::of(placement))))
}
