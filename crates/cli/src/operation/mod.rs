//! `berth operation`.

mod follow;
mod interrupt;
mod progress;

use std::num::NonZeroUsize;

use anyhow::Result;
use berth_proto::v1;

pub(crate) use self::follow::Follow;
use crate::exit::Exit;
use crate::flags::api_enum;
use crate::output::{ApiEnum, Details, Output, Table, age, sentence, time};
use crate::session::{Session, new_request_id, rpc};

pub(crate) const EXAMPLES: &str = "\
Examples:
  berth operation list --state failed
  berth operation watch ID
  berth operation retry ID";

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// List operations, newest first
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  berth operation list --cluster eu-1 --state running"
    )]
    List(List),
    /// Show an operation and its steps
    #[command(
        visible_alias = "describe",
        after_help = "Examples:\n  berth operation get ID -o yaml"
    )]
    Get(OperationId),
    /// Follow an operation to its end
    #[command(
        after_help = "Exits with 1 unless it succeeds.\n\nExamples:\n  berth operation watch ID"
    )]
    Watch(OperationId),
    /// Stop an operation
    #[command(after_help = "Examples:\n  berth operation cancel ID")]
    Cancel(OperationId),
    /// Do a failed or cancelled operation again, as a new one
    #[command(after_help = "Examples:\n  berth operation retry ID --no-wait")]
    Retry {
        /// The operation's id
        id: String,
        #[command(flatten)]
        follow: Follow,
    },
}

#[derive(clap::Args, Debug)]
pub struct OperationId {
    /// The operation's id
    id: String,
}

#[derive(clap::Args, Debug)]
pub struct List {
    /// Only those on this cluster
    #[arg(long)]
    cluster: Option<String>,
    /// Only those for this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only those of this kind, such as bootstrap
    #[arg(long)]
    kind: Option<String>,
    /// Only those that this operation started
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// Only those in this state; may be repeated
    #[arg(long = "state", value_parser = api_enum::<v1::OperationState>())]
    #[arg(value_delimiter = ',', value_name = "STATE")]
    states: Vec<v1::OperationState>,
    /// At most this many
    #[arg(long, default_value = "50", value_name = "COUNT")]
    limit: NonZeroUsize,
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::List(list) => list.run(berth, out).await,
            Self::Get(OperationId { id }) => {
                let request = v1::GetOperationRequest { id: id.clone() };
                let reply = berth.call(request, rpc!(operations.get_operation)).await?;
                out.show(&reply, [id], || {
                    describe(&reply.operation.clone().unwrap_or_default(), out)
                })
            }
            Self::Watch(OperationId { id }) => {
                let operation = follow::to_end(berth, out, id).await?;
                follow::conclude(out, &operation)
            }
            Self::Cancel(OperationId { id }) => cancel(berth, out, id).await,
            Self::Retry { id, follow } => {
                let request = v1::RetryOperationRequest { id, request_id: new_request_id()? };
                let reply = berth.call(request, rpc!(operations.retry_operation)).await?;
                follow.run(berth, out, reply.operation).await
            }
        }
    }
}

async fn cancel(berth: &Session, out: Output, id: String) -> Result<Exit> {
    let request = v1::CancelOperationRequest { id: id.clone(), request_id: new_request_id()? };
    let reply = berth.call(request, rpc!(operations.cancel_operation)).await?;
    let text = match reply.operation.as_ref().map(v1::Operation::state).unwrap_or_default() {
        v1::OperationState::Cancelled => "It is cancelled.".into(),
        v1::OperationState::Running => "Its worker will stop, and tidy up.".into(),
        ended => format!("It has already {}.", ended.text()),
    };
    out.show(&reply, [id], || vec![sentence(text)])
}

/// Whom and where an operation is for.
fn target(operation: &v1::Operation) -> String {
    match (&*operation.tenant, &*operation.cluster) {
        ("", cluster) => cluster.into(),
        (tenant, "") => tenant.into(),
        (tenant, cluster) => format!("{tenant}@{cluster}"),
    }
}

impl List {
    async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::ListOperationsRequest {
            cluster: self.cluster.unwrap_or_default(),
            tenant: self.tenant.unwrap_or_default(),
            kind: self.kind.unwrap_or_default(),
            parent: self.parent.unwrap_or_default(),
            states: self.states.into_iter().map(Into::into).collect(),
            ..Default::default()
        };
        let reply = berth.list(request, Some(self.limit), rpc!(operations.list_operations)).await?;
        out.show_list(
            &reply,
            "No operations found.",
            |o| &o.id,
            |table| {
                table
                    .column("ID", |o| &o.id)
                    .column("KIND", |o| &o.kind)
                    .column("STATE", |o| o.state().text())
                    .spare("TARGET", target)
                    .spare("AGE", |o| age(o.create_time))
                    .wide("SUBJECT", |o| &o.subject)
                    .wide("REASON", |o| o.error.as_ref().map_or("", |error| &error.reason))
                    .wide("CALLER", |o| &o.caller)
            },
        )
    }
}

fn describe(operation: &v1::Operation, out: Output) -> Vec<String> {
    let error = operation.error.iter().map(|error| format!("{}: {}", error.reason, error.message));
    let facts = Details::default()
        .with("Operation", &operation.id)
        .with("Kind", &operation.kind)
        .with("Cluster", &operation.cluster)
        .with("Tenant", &operation.tenant)
        .with("Subject", &operation.subject)
        .with("State", operation.state().text())
        .with_each("Error", error)
        .with_each("Warnings", &operation.warnings)
        .with("Caller", &operation.caller)
        .with("Parent", &operation.parent)
        .with("Retry of", &operation.retry_of)
        .with("Created", time(operation.create_time))
        .with("Ended", time(operation.end_time));
    let steps = Table::of(&operation.steps, out)
        .column("STEP", |step| &step.name)
        .column("STATE", |step| step.state().text())
        .wide("TRIES", |step| step.attempts)
        .wide("BEGUN", |step| time(step.start_time))
        .folded("MESSAGE", |step| &step.message);
    vec![facts.render(), steps.render()]
}
