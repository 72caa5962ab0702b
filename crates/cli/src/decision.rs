//! `berth decision`, and how any decision is explained.

use std::num::NonZeroUsize;

use anyhow::Result;
use berth_proto::v1;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::exit::Exit;
use crate::flags::{Scope, api_enum};
use crate::output::{ApiEnum, Details, Output, Table, age, bar, counted, sentence, time};
use crate::session::{Session, rpc};
use crate::{demand, placement};

pub(crate) const EXAMPLES: &str = "\
Examples:
  berth decision list --outcome refused
  berth decision get 019b5461-7c2e-7000-8a41-5d0c3e9f27b6";

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// List decisions, refusals too, newest first
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  \
        berth decision list --application shop\n  berth decision list --outcome refused --limit 10"
    )]
    List(List),
    /// Show a decision: the demand, the ranking, and why the other clusters lost
    #[command(
        visible_alias = "describe",
        after_help = "Examples:\n  \
        berth decision get 019b5461-7c2e-7000-8a41-5d0c3e9f27b6"
    )]
    Get {
        /// Its id
        id: String,
    },
}

#[derive(clap::Args, Debug)]
pub struct List {
    #[command(flatten)]
    scope: Scope,
    /// Only those that came out so
    #[arg(long, value_parser = api_enum::<v1::Outcome>())]
    outcome: Option<v1::Outcome>,
    /// At most this many
    #[arg(long, default_value = "50", value_name = "COUNT")]
    limit: NonZeroUsize,
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::List(list) => list.run(berth, out).await,
            Self::Get { id } => {
                let request = v1::GetDecisionRequest { id };
                let reply = berth.call(request, rpc!(allocator.get_decision)).await?;
                let decision = reply.decision.clone().unwrap_or_default();
                out.show(&reply, [&decision.id], || described(&decision, out))
            }
        }
    }
}

impl List {
    async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let Scope { cluster, pool, tenant, application } = self.scope;
        let outcome = self.outcome.unwrap_or_default().into();
        let request = v1::ListDecisionsRequest {
            cluster,
            pool,
            tenant,
            application,
            outcome,
            ..Default::default()
        };
        let reply = berth.list(request, Some(self.limit), rpc!(allocator.list_decisions)).await?;
        out.show_list(
            &reply,
            "No decisions found.",
            |d| &d.id,
            |table| {
                table
                    .column("ID", |d| &d.id)
                    .column("APPLICATION", |d| &d.application)
                    .column("OUTCOME", outcome_of)
                    .spare("CLUSTER", |d| &d.cluster)
                    .spare("AGE", |d| age(d.create_time))
                    .wide("TENANT", |d| &d.tenant)
                    .wide("POOL", |d| &d.pool)
                    .wide("STRATEGY", strategy_of)
                    .wide("CALLER", |d| &d.caller)
            },
        )
    }
}

/// Turns "nothing fits" into a reply, which `refused` makes from the decision and its warnings.
pub(crate) async fn or_refusal<T>(
    berth: &Session,
    reply: Result<T, Status>,
    refused: impl FnOnce(Option<v1::Decision>, Vec<String>, Vec<v1::WarningDetail>) -> T,
) -> Result<T> {
    let Err(status) = &reply else { return Ok(reply?) };
    let info = status.get_details_error_info().filter(|_| status.code() == Code::ResourceExhausted);
    let id = info.and_then(|mut info| info.metadata.remove("decision_id"));
    let request = v1::GetDecisionRequest { id: id.ok_or_else(|| berth.explain(status))? };
    let decision =
        berth.call(request, rpc!(allocator.get_decision)).await?.decision.unwrap_or_default();
    Ok(refused(Some(decision.clone()), decision.warnings, decision.warning_details))
}

pub(crate) fn subject(application: &str) -> &str {
    if application.is_empty() { "the application" } else { application }
}

/// The nodes that an autoscaler must add. Empty if there are none.
pub(crate) fn scale_up(decision: &v1::Decision) -> String {
    let of_kind = |up: &v1::ScaleUp| counted(up.nodes, &format!("{} node", up.node_template));
    decision.scale_ups.iter().map(of_kind).collect::<Vec<_>>().join(", ")
}

fn outcome_of(decision: &v1::Decision) -> String {
    let outcome = match (decision.outcome(), decision.action()) {
        (v1::Outcome::Placed, v1::Action::Adopt) => "adopted".into(),
        (v1::Outcome::Placed, v1::Action::Resize) => "resized".into(),
        (v1::Outcome::Placed, v1::Action::Resume) => "resumed".into(),
        (v1::Outcome::Waiting, v1::Action::Nominate) => "nominated".into(),
        (v1::Outcome::Waiting, v1::Action::Preempt) => "preempting".into(),
        (outcome, _) => outcome.text(),
    };
    if decision.later_failure.is_some() { format!("{outcome}, then failed") } else { outcome }
}

/// Only a choice among clusters has a strategy and a ranking.
fn chooses_cluster(decision: &v1::Decision) -> bool {
    matches!(decision.action(), v1::Action::Place | v1::Action::Unspecified)
}

fn strategy_of(decision: &v1::Decision) -> String {
    if chooses_cluster(decision) { decision.strategy().text() } else { String::new() }
}

/// A refusal, or what a dry run would do.
pub(crate) fn explained(decision: &v1::Decision, with_demand: bool, out: Output) -> Vec<String> {
    let (subject, cluster) = (subject(&decision.application), &decision.cluster);
    let stays = !chooses_cluster(decision);
    let verb = decision.action().text();
    let mut headline = match decision.outcome() {
        v1::Outcome::Placed if stays => format!("Would {verb} {subject} on {cluster}."),
        v1::Outcome::Placed => {
            format!("Would place {subject} on {cluster}, by {}.", decision.strategy().text())
        }
        _ if decision.rejections.is_empty() => {
            "No cluster is registered. Add one with `berth cluster add NAME`.".into()
        }
        _ if decision.rejections[0].reason() == v1::RejectionReason::OverQuota => {
            format!("There is no quota to {verb} {subject}.")
        }
        v1::Outcome::Refused if stays => format!("There is no room to {verb} {subject}."),
        v1::Outcome::Refused => format!("No cluster fits {subject}."),
        _ => format!("No cluster can be chosen for {subject} now."),
    };
    if !decision.scale_ups.is_empty() {
        headline += &format!(" Its autoscaler must first add {}.", scale_up(decision));
    }
    [sentence(headline)].into_iter().chain(grounds(decision, with_demand, out)).collect()
}

pub(crate) fn grounds(decision: &v1::Decision, with_demand: bool, out: Output) -> [String; 3] {
    let demand = if with_demand { &decision.components[..] } else { &[] };
    [demand::table(demand, out), ranking(decision, out), rejections(decision, out)]
}

fn described(decision: &v1::Decision, out: Output) -> Vec<String> {
    let (failure, named) = (decision.later_failure.as_ref(), decision.named_later);
    let facts = Details::default()
        .with("Decision", &decision.id)
        .with("Made", time(decision.create_time))
        .with("Caller", &decision.caller)
        .with("Tenant", &decision.tenant)
        .with(
            "Application",
            decision.application.clone() + if named { " (named later)" } else { "" },
        )
        .with("Pool", &decision.pool)
        .with_each("Priority", Some(decision.priority).filter(|it| *it != 0))
        .with("Strategy", strategy_of(decision))
        .with("Outcome", outcome_of(decision))
        .with("Cluster", &decision.cluster)
        .with("Allocation", &decision.allocation_id)
        .with_each("Failed", failure.map(|it| time(it.fail_time)))
        .with_each("Failure", failure.map(|it| &it.message))
        .with_each("Replaced by", failure.map(|it| &it.replaced_by))
        .with_each("All clusters", placement::chosen_clusters(decision))
        .with_each("Saved room", placement::saved_room(&decision.saved_room))
        .with("Scale-up", scale_up(decision))
        .with("Fallback", &decision.fallback_reason)
        .with_each("Warnings", &decision.warnings);
    let first = [facts.render(), placement::victims(decision, out)];
    first.into_iter().chain(grounds(decision, true, out)).collect()
}

fn ranking(decision: &v1::Decision, out: Output) -> String {
    if !chooses_cluster(decision) {
        return String::new();
    }
    let mut table = Table::of(&decision.candidates, out)
        .column("CLUSTER", |c| &c.cluster)
        .column("SCORE", |c| format!("{:.2}", c.score))
        .spare("HEALTH", |c| c.health().text())
        .spare("CPU", |c| bar(c.utilisation.map(|used| used.cpu)))
        .spare("MEMORY", |c| bar(c.utilisation.map(|used| used.memory)))
        .wide("PODS", |c| bar(c.utilisation.map(|used| used.pods)))
        .spare("APPS", |c| c.applications)
        .wide("WEIGHT", |c| c.weight);
    if decision.candidates.iter().any(|candidate| candidate.needs_scale_up) {
        table = table.column("ROOM", |c| if c.needs_scale_up { "after scale-up" } else { "now" });
    }
    table.render()
}

fn rejections(decision: &v1::Decision, out: Output) -> String {
    let listed = decision.rejections.iter().map(|r| (r.cluster.clone(), r.message.clone()));
    let others = decision.other_rejections.iter();
    let counted = others.map(|count| (format!("{} more", count.clusters), count.reason().text()));
    let rows: Vec<_> = listed.chain(counted).collect();
    Table::of(&rows, out).column("CLUSTER", |row| &row.0).folded("WHY NOT", |row| &row.1).render()
}
