//! The `berth env` commands that start an operation.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use berth_proto::v1;
use tonic::Code;

use super::Target;
use crate::exit::Exit;
use crate::manifests::Manifests;
use crate::operation::Follow;
use crate::output::{Output, note, warn};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Change {
    #[command(flatten)]
    pub(super) target: Target,
    /// How long each stage may take [default: 5m for a deploy, else the last deploy's]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub(super) follow: Follow,
}

#[derive(clap::Args, Debug)]
pub struct Deploy {
    #[command(flatten)]
    change: Change,
    /// Manifests: a file, a folder, or - for standard input; may be repeated
    #[arg(long = "filename", short, required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// For a first deploy, the pool to choose from
    #[arg(long)]
    pool: Option<String>,
    /// For a first deploy, the region to prefer
    #[arg(long, value_name = "REGION")]
    prefer_region: Option<String>,
    /// For a first deploy, labels that the cluster must have
    #[arg(long, short = 'l')]
    selector: Option<String>,
}

#[derive(clap::Args, Debug)]
pub struct Restore {
    #[command(flatten)]
    change: Change,
    /// Which [default: the good one before the current]
    #[arg(long, value_name = "NUMBER")]
    revision: Option<NonZeroU32>,
}

impl Change {
    pub(super) fn timeout(&self) -> Option<prost_types::Duration> {
        self.timeout.map(berth_proto::duration)
    }
}

impl Deploy {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let (timeout, follow) = (self.change.timeout(), self.change.follow);
        let ((tenant, name), manifests) =
            (self.change.target.names()?, Manifests::read(&self.files)?);
        let request = v1::DeployEnvironmentRequest {
            tenant: tenant.clone(),
            name: name.clone(),
            manifests: manifests.text(),
            timeout,
            pool: self.pool.unwrap_or_default(),
            preferred_region: self.prefer_region.unwrap_or_default(),
            cluster_selector: self.selector.unwrap_or_default(),
            request_id: new_request_id()?,
        };
        let reply = match berth.attempt(request, rpc!(environments.deploy_environment)).await {
            Err(status) if status.code() == Code::ResourceExhausted => {
                note(&format!("{tenant}/{name} was not placed: {}", status.message()));
                return Ok(Exit::NothingFits);
            }
            reply => reply.map_err(|status| manifests.locate(berth.explain(&status)))?,
        };
        if !follow.waits() {
            warn(&reply.warnings);
            return follow.run(berth, out, reply.operation).await;
        }
        let exit = follow.run(berth, out, reply.operation).await?;
        if exit == Exit::Done && matches!(out, Output::Text | Output::Wide) {
            let request = v1::GetEnvironmentRequest { tenant, name };
            // The deploy has succeeded, whatever has become of the environment since.
            let now = berth.attempt(request, rpc!(environments.get_environment)).await;
            if let Some(found) = now.ok().and_then(|reply| reply.environment) {
                let v1::Environment { revision, cluster, namespace, .. } = found;
                note(&format!(
                    "Revision {revision} runs on {cluster}, in the namespace {namespace}."
                ));
            }
        }
        Ok(exit)
    }
}

impl Restore {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let (timeout, request_id) = (self.change.timeout(), new_request_id()?);
        let ((tenant, name), revision) =
            (self.change.target.names()?, self.revision.map_or(0, Into::into));
        let request = v1::RestoreEnvironmentRequest { tenant, name, revision, timeout, request_id };
        let reply = berth.call(request, rpc!(environments.restore_environment)).await?;
        self.change.follow.run(berth, out, reply.operation).await
    }
}
