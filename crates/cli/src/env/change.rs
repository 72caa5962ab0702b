//! The `berth env` commands that start an operation.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use berth_client::Manifests;
use berth_proto::v1;
use tonic::Code;

use super::Target;
use crate::exit::Exit;
use crate::operation::Follow;
use crate::output::{Output, note, warn};
use crate::session::{Session, new_request_id, rpc};
use crate::{decision, planned};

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
    /// For a first deploy, its namespace [default: what `berth env namespace` prints]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Show where it would go and what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args, Debug)]
pub struct Move {
    #[command(flatten)]
    change: Change,
    /// The cluster to move to [default: Berth chooses]
    #[arg(long, value_name = "CLUSTER")]
    to: Option<String>,
    /// The pool to choose from [default: the environment's]
    #[arg(long)]
    pool: Option<String>,
    /// The region to prefer [default: the environment's]
    #[arg(long, value_name = "REGION")]
    prefer_region: Option<String>,
    /// Labels that the cluster must have [default: the environment's, unless --to is given]
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// Start with empty volumes, and keep the old claims where they are
    #[arg(long)]
    leave_data: bool,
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
            namespace: self.namespace.unwrap_or_default(),
            request_id: new_request_id()?,
        };
        if self.dry_run {
            return plan(berth, out, request).await.map_err(|error| manifests.locate(error));
        }
        let reply = match berth.attempt(request, rpc!(environments.deploy_environment)).await {
            Err(status) if status.code() == Code::ResourceExhausted => {
                note(&format!("{tenant}/{name} was not placed: {}", status.message()));
                return Ok(Exit::NothingFits);
            }
            reply => reply.map_err(|status| manifests.locate(berth.explain(&status)))?,
        };
        if !follow.waits() {
            warn(&reply.warnings);
        }
        follow_and_locate(berth, out, follow, reply.operation).await
    }
}

async fn plan(berth: &Session, out: Output, deploy: v1::DeployEnvironmentRequest) -> Result<Exit> {
    let request = v1::PlanEnvironmentRequest {
        tenant: deploy.tenant,
        name: deploy.name,
        manifests: deploy.manifests,
        pool: deploy.pool,
        preferred_region: deploy.preferred_region,
        cluster_selector: deploy.cluster_selector,
        namespace: deploy.namespace,
    };
    let reply = berth.call(request, rpc!(environments.plan_environment)).await?;
    let decision = reply.decision.clone().unwrap_or_default();
    let subject = match reply.revision {
        0 => "The first deploy".into(),
        number => format!("Compared with revision {number}, the deploy"),
    };
    warn(&reply.warnings);
    out.show(&reply, planned::names(&reply.objects), || {
        [
            decision::explained(&decision, true, out),
            planned::described(&reply.objects, &subject, out),
        ]
        .concat()
    })?;
    Ok(decision.outcome().into())
}

/// Follows a deploy or a move, and says where the environment is after it.
async fn follow_and_locate(
    berth: &Session,
    out: Output,
    follow: Follow,
    operation: Option<v1::Operation>,
) -> Result<Exit> {
    let v1::Operation { tenant, subject: name, .. } = operation.clone().unwrap_or_default();
    let exit = follow.run(berth, out, operation).await?;
    if follow.waits() && exit == Exit::Done && out.is_for_people() {
        let request = v1::GetEnvironmentRequest { tenant, name };
        // It has succeeded, whatever has become of the environment since.
        let now = berth.attempt(request, rpc!(environments.get_environment)).await;
        if let Some(found) = now.ok().and_then(|reply| reply.environment) {
            let verb =
                if found.state() == v1::EnvironmentState::Paused { "is paused" } else { "runs" };
            let v1::Environment { revision, cluster, namespace, .. } = found;
            note(&format!(
                "Revision {revision} {verb} on {cluster}, in the namespace {namespace}."
            ));
        }
    }
    Ok(exit)
}

impl Move {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let (timeout, (tenant, name)) = (self.change.timeout(), self.change.target.names()?);
        let request = v1::MoveEnvironmentRequest {
            tenant,
            name,
            cluster: self.to.unwrap_or_default(),
            pool: self.pool.unwrap_or_default(),
            preferred_region: self.prefer_region.unwrap_or_default(),
            cluster_selector: self.selector.unwrap_or_default(),
            leave_data: self.leave_data,
            timeout,
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(environments.move_environment)).await?;
        follow_and_locate(berth, out, self.change.follow, reply.operation).await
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
