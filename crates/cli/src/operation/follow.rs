//! Follows an operation that a command has started, to its end.

use anyhow::{Context, Result};
use berth_proto::v1;

use super::interrupt::unless_interrupted;
use super::progress::Display;
use crate::exit::Exit;
use crate::output::{ApiEnum, Output, note, sentence, warn};
use crate::session::{Session, rpc};

/// The flag of every command that starts an operation.
#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct Follow {
    /// Print the operation's id, and do not wait for it
    #[arg(long)]
    no_wait: bool,
}

impl Follow {
    pub(crate) fn waits(self) -> bool {
        !self.no_wait
    }

    /// Shows the operation's progress and its end, or only its id.
    pub(crate) async fn run(
        self,
        berth: &Session,
        out: Output,
        operation: Option<v1::Operation>,
    ) -> Result<Exit> {
        let operation = operation.context("the server started no operation")?;
        if self.no_wait {
            return out.show(&operation, [&operation.id], || vec![operation.id.clone()]);
        }
        conclude(out, &to_end(berth, out, operation.id).await?)
    }

    /// Like [`Self::run`], for a command that prints a result of its own: all goes to standard
    /// error, and the operation is returned as it was last seen.
    pub(crate) async fn on_stderr(
        self,
        berth: &Session,
        out: Output,
        operation: v1::Operation,
    ) -> Result<(v1::Operation, Exit)> {
        if self.no_wait {
            note(&format!("Its {} is operation {}.", operation.kind, operation.id));
            return Ok((operation, Exit::Done));
        }
        let ended = to_end(berth, out, operation.id).await?;
        warn(&ended.warnings);
        if exit(&ended) != Exit::Done {
            note(&verdict(&ended));
        }
        Ok((ended.clone(), exit(&ended)))
    }
}

pub(super) async fn to_end(berth: &Session, out: Output, id: String) -> Result<v1::Operation> {
    unless_interrupted(&id, show_progress(berth, out, id.clone())).await
}

/// It outlasts any outage, once the server has answered.
async fn show_progress(berth: &Session, out: Output, id: String) -> Result<v1::Operation> {
    let request = v1::WatchOperationRequest { id };
    let mut display = out.is_for_people().then(Display::new);
    let watch = rpc!(operations.watch_operation);
    let mut stream = berth.call(request.clone(), watch).await?;
    loop {
        let tell = |remark: &str| display.iter_mut().for_each(|display| display.interrupt(remark));
        let event = berth.next_message(&mut stream, &request, watch, tell).await?;
        let operation = event.operation.unwrap_or_default();
        display.iter_mut().for_each(|display| display.show(&operation));
        if operation.end_time.is_some() {
            return Ok(operation);
        }
    }
}

fn exit(operation: &v1::Operation) -> Exit {
    match (operation.state(), operation.error.as_ref().map(|error| &*error.reason)) {
        (v1::OperationState::Succeeded, _) => Exit::Done,
        (_, Some("NOTHING_FITS" | "QUOTA_EXCEEDED" | "WORK_LIMIT_EXCEEDED")) => Exit::NothingFits,
        _ => Exit::Failed,
    }
}

fn verdict(operation: &v1::Operation) -> String {
    let id = &operation.id;
    let kind = match &*operation.kind {
        "tear-down-cluster" => "tear-down",
        kind => kind.split('-').next().unwrap_or(kind),
    };
    match (operation.state(), &operation.error) {
        (v1::OperationState::Failed, Some(error)) => {
            let place =
                if error.step.is_empty() { String::new() } else { format!(" at {}", error.step) };
            let cause = error.message.trim_end_matches('.');
            format!("The {kind} failed{place}: {cause}. To try again: berth operation retry {id}")
        }
        (v1::OperationState::Cancelled, _) => format!("The {kind} was cancelled."),
        (state, _) => format!("The {kind} {}.", state.text()),
    }
}

pub(super) fn conclude(out: Output, operation: &v1::Operation) -> Result<Exit> {
    warn(&operation.warnings);
    out.show(operation, [&operation.id], || vec![sentence(verdict(operation))])?;
    Ok(exit(operation))
}
