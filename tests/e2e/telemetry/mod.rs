//! Traces, metrics and logs, and the dashboards and alerts that are made from them.

mod dashboards;
mod export;
mod prometheus;
mod traces;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use berth_proto::v1::*;
use berth_testkit::eventually;

use crate::deployment::Berth;

/// The trace of a caller, and its span in which it calls Berth.
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER_SPAN: &str = "00f067aa0ba902b7";

fn with_parent<T>(message: T, traceparent: &str) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.metadata_mut().insert("traceparent", traceparent.parse().unwrap());
    request
}

fn in_trace<T>(message: T) -> tonic::Request<T> {
    with_parent(message, &format!("00-{TRACE}-{CALLER_SPAN}-01"))
}

/// A file of the repository.
fn shipped(path: &str) -> Result<String> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    std::fs::read_to_string(file).with_context(|| format!("cannot read {path}"))
}

async fn outcome(berth: &Berth, operation: Option<Operation>) -> Result<OperationState> {
    Ok(berth.operation_ended(&operation.context("no operation began")?.id).await?.state())
}
