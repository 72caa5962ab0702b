//! Traces, metrics and logs, and the dashboards and alerts that are made from them.

mod dashboards;
mod export;
mod prometheus;
mod schema;
mod traces;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use berth_proto::v1::*;
use berth_testkit::eventually;
use serde_json::Value;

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

/// The names in a folder of the repository.
fn shipped_folder(path: &str) -> Result<BTreeSet<String>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot list {path}"))?;
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Every dashboard, by the name of its file.
fn shipped_dashboards() -> Result<BTreeMap<String, Value>> {
    let mut dashboards = BTreeMap::new();
    for file in shipped_folder("deploy/grafana/dashboards")? {
        let text = shipped(&format!("deploy/grafana/dashboards/{file}"))?;
        dashboards.insert(file.clone(), serde_json::from_str(&text).context(file)?);
    }
    ensure!(!dashboards.is_empty(), "there are no dashboards");
    Ok(dashboards)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A dashboard's rows and panels, with those that a collapsed row holds.
fn panels(dashboard: &Value) -> impl Iterator<Item = &Value> {
    items(&dashboard["panels"]).flat_map(|it| std::iter::once(it).chain(items(&it["panels"])))
}

async fn outcome(berth: &Berth, operation: Option<Operation>) -> Result<OperationState> {
    Ok(berth.operation_ended(&operation.context("no operation began")?.id).await?.state())
}
