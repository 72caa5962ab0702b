//! `berth allocate` and `berth release`.

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use berth_proto::v1;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::output::{self, say};
use crate::pair;
use crate::session::{Server, Session, new_request_id};

/// Apart from 1, for any other error, and from 2, which clap uses for bad usage.
const NOTHING_FITS: u8 = 3;

/// The arguments of `berth allocate`.
#[derive(clap::Args, Debug)]
#[command(after_help = "Exits with 3 if nothing fits.\n\nExamples:\n  \
    berth allocate shop --cpu 500m --memory 1Gi --replicas 3\n  \
    berth allocate train --request nvidia.com/gpu=2 --tolerate nvidia.com/gpu\n  \
    berth allocate shop --cpu 2 --selector region=eu-west-1 --dry-run")]
pub struct Allocate {
    /// The application's name
    application: Option<String>,
    /// Cpu for each replica [default: 100m]
    #[arg(long, value_name = "QUANTITY")]
    cpu: Option<String>,
    /// Memory for each replica [default: 128Mi]
    #[arg(long, value_name = "QUANTITY")]
    memory: Option<String>,
    /// Another resource for each replica; may be repeated
    #[arg(long = "request", value_parser = pair, value_name = "NAME=QUANTITY")]
    requests: Vec<(String, String)>,
    /// How many pods [default: 1]
    #[arg(long)]
    replicas: Option<i32>,
    /// Persistent storage in all [default: 2Gi]
    #[arg(long, value_name = "QUANTITY")]
    storage: Option<String>,
    /// A label that its nodes must have; may be repeated
    #[arg(long, value_parser = pair, value_name = "KEY=VALUE")]
    node_selector: Vec<(String, String)>,
    /// Tolerate the taints with this key; may be repeated
    #[arg(long, value_name = "KEY")]
    tolerate: Vec<String>,
    /// Whose it is
    #[arg(long)]
    tenant: Option<String>,
    /// The namespace whose pods will be its own [default: pods are known by a label]
    #[arg(long, short)]
    namespace: Option<String>,
    /// The pool to place it in [default: the default pool, else the whole fleet]
    #[arg(long)]
    pool: Option<String>,
    /// Only clusters that match, as in region=eu,tier!=gold
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// weighted-resource, least-loaded, least-apps, round-robin, weighted-round-robin,
    /// region-based or bin-pack [default: the pool's]
    #[arg(long, value_parser = strategy)]
    strategy: Option<v1::Strategy>,
    /// The region that region-based prefers
    #[arg(long, value_name = "REGION")]
    prefer_region: Option<String>,
    /// How long to hold the room for pods that have not appeared [default: 15m]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    hold: Option<Duration>,
    /// Show the ranking and why the other clusters lost, and hold nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    server: Server,
}

/// The arguments of `berth release`.
#[derive(clap::Args, Debug)]
pub struct Release {
    /// The allocation's id
    id: String,
    #[command(flatten)]
    server: Server,
}

fn strategy(text: &str) -> Result<v1::Strategy, &'static str> {
    let name = format!("STRATEGY_{}", text.to_uppercase().replace('-', "_"));
    v1::Strategy::from_str_name(&name).ok_or("not a strategy: see --help")
}

impl Allocate {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let standard = [("cpu", self.cpu), ("memory", self.memory)];
        let standard =
            standard.into_iter().filter_map(|(name, amount)| Some((name.into(), amount?)));
        let tolerate =
            |key| v1::Toleration { key, operator: "Exists".into(), ..Default::default() };
        let component = v1::Component {
            replicas: self.replicas,
            requests: self.requests.into_iter().chain(standard).collect(),
            storage: self.storage.unwrap_or_default(),
            node_selector: self.node_selector.into_iter().collect(),
            tolerations: self.tolerate.into_iter().map(tolerate).collect(),
            ..Default::default()
        };
        let request = v1::AllocateRequest {
            request_id: new_request_id()?,
            application: self.application.unwrap_or_default(),
            tenant: self.tenant.unwrap_or_default(),
            pool: self.pool.unwrap_or_default(),
            components: vec![component],
            preferred_region: self.prefer_region.unwrap_or_default(),
            cluster_selector: self.selector.unwrap_or_default(),
            hold_ttl: self.hold.map(berth_proto::duration),
            dry_run: self.dry_run,
            strategy: self.strategy.unwrap_or_default().into(),
            namespace: self.namespace.unwrap_or_default(),
            ..Default::default()
        };

        let session = self.server.open()?;
        let reply = session
            .attempt(request, async |berth, request| berth.allocator().allocate(request).await);
        let (allocation, decision) = match reply.await {
            Ok(reply) => (reply.allocation, reply.decision.unwrap_or_default()),
            Err(status) => (None, refusal(&session, &status).await?),
        };
        for warning in &decision.warnings {
            eprintln!("warning: {warning}");
        }
        match &allocation {
            Some(allocation) if !self.dry_run => say(placed(allocation))?,
            _ => say(explained(&decision))?,
        }
        Ok(match decision.outcome() {
            v1::Outcome::Placed => ExitCode::SUCCESS,
            v1::Outcome::Refused => ExitCode::from(NOTHING_FITS),
            v1::Outcome::Unavailable | v1::Outcome::Unspecified => ExitCode::FAILURE,
        })
    }
}

/// The decision behind "nothing fits". Any other status is an error.
async fn refusal(session: &Session, status: &Status) -> Result<v1::Decision> {
    let info = status.get_details_error_info().filter(|_| status.code() == Code::ResourceExhausted);
    let id = info.and_then(|mut info| info.metadata.remove("decision_id"));
    let request = v1::GetDecisionRequest { id: id.ok_or_else(|| session.explain(status))? };
    let reply =
        session.call(request, async |berth, request| berth.allocator().get_decision(request).await);
    Ok(reply.await?.decision.unwrap_or_default())
}

fn subject(application: &str) -> &str {
    if application.is_empty() { "the application" } else { application }
}

fn placed(allocation: &v1::Allocation) -> String {
    let until = allocation.hold_expire_time.and_then(|time| SystemTime::try_from(time).ok());
    let mut lines = vec![
        format!("Placed {} on {}.", subject(&allocation.application), allocation.cluster),
        format!("  allocation  {}", allocation.id),
    ];
    lines.extend(
        until.map(|time| format!("  held until  {}", humantime::format_rfc3339_seconds(time))),
    );
    if allocation.namespace.is_empty() {
        lines.extend(
            allocation.pod_labels.iter().map(|(key, value)| format!("  pod label   {key}={value}")),
        );
    }
    lines.join("\n")
}

fn explained(decision: &v1::Decision) -> String {
    let subject = subject(&decision.application);
    let strategy = output::word(decision.strategy().as_str_name(), "STRATEGY_");
    let mut parts = vec![match decision.outcome() {
        v1::Outcome::Placed => {
            format!("Would place {subject} on {}, by {strategy}.", decision.cluster)
        }
        _ if decision.rejections.is_empty() => {
            "No cluster is registered. Add one with `berth cluster add NAME`.".into()
        }
        v1::Outcome::Refused => format!("No cluster fits {subject}."),
        _ => format!("No cluster can be chosen for {subject} now."),
    }];
    if !decision.candidates.is_empty() {
        let row = |candidate: &v1::Candidate| {
            let [cpu, memory] = output::shares(candidate.utilisation);
            let (score, health) =
                (format!("{:.2}", candidate.score), output::health(candidate.health()));
            [
                candidate.cluster.clone(),
                score,
                health,
                cpu,
                memory,
                candidate.applications.to_string(),
            ]
        };
        let header = ["CLUSTER", "SCORE", "HEALTH", "CPU", "MEMORY", "APPS"];
        parts.push(output::table(header, decision.candidates.iter().map(row), false));
    }
    if !decision.rejections.is_empty() {
        let listed = decision.rejections.iter().map(|r| [r.cluster.clone(), r.message.clone()]);
        let counted = decision.other_rejections.iter().map(|count| {
            [
                format!("{} more", count.clusters),
                output::word(count.reason().as_str_name(), "REJECTION_REASON_"),
            ]
        });
        parts.push(output::table(["CLUSTER", "WHY NOT"], listed.chain(counted), true));
    }
    parts.join("\n\n")
}

impl Release {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::ReleaseAllocationRequest { id: self.id, request_id: String::new() };
        let session = self.server.open()?;
        let reply = session.call(request, async |berth, request| {
            berth.allocator().release_allocation(request).await
        });
        let allocation = reply.await?.allocation.unwrap_or_default();
        let state = output::word(allocation.state().as_str_name(), "ALLOCATION_STATE_");
        say(format_args!("Allocation {} on {} is {state}.", allocation.id, allocation.cluster))
    }
}
