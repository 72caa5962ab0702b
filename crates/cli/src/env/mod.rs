//! `berth env`.

mod change;
mod show;

use anyhow::{Context, Result, bail};
use berth_model::quote;
use berth_proto::v1;

pub(crate) use self::show::columns;
use crate::exit::Exit;
use crate::output::Output;
use crate::session::{Session, rpc};

pub(crate) const EXAMPLES: &str = "\
An environment is named TENANT/NAME, or NAME with --tenant.

Examples:
  berth env deploy acme/shop -f manifests/
  berth env list
  berth env pause acme/shop";

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Place and apply manifests, or a new revision of them
    #[command(after_help = "\
        A deploy that fails is rolled back. Exits with 3 if it does not fit.\n\nExamples:\n  \
        berth env deploy acme/shop -f manifests/ --dry-run\n  \
        helm template chart | berth env deploy acme/shop -f - --timeout 10m")]
    Deploy(Box<change::Deploy>),
    /// List environments, by tenant and name
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  berth env list --tenant acme -o wide"
    )]
    List(show::List),
    /// Show an environment
    #[command(visible_alias = "describe", after_help = "Examples:\n  berth env get acme/shop")]
    Get(Target),
    /// List an environment's revisions, newest first
    #[command(visible_alias = "history", after_help = "Examples:\n  berth env revisions acme/shop")]
    Revisions(Target),
    /// Print a revision's manifests, with Secrets masked
    #[command(after_help = "Examples:\n  berth env manifests acme/shop --revision 3")]
    Manifests(show::Manifests),
    /// Print its namespace or, before its first deploy, the one that it would get
    #[command(after_help = "Examples:\n  berth env namespace acme/shop")]
    Namespace(Target),
    /// Deploy it on another cluster, and then remove the old copy
    #[command(after_help = "\
        It takes the room that a drain holds for it. Exits with 3 if no other cluster fits.\n\n\
        Examples:\n  berth env move acme/shop\n  berth env move acme/shop --to eu-2 --leave-data")]
    Move(Box<change::Move>),
    /// Deploy an earlier revision again
    #[command(
        visible_alias = "rollback",
        after_help = "Examples:\n  berth env restore acme/shop\n  \
        berth env restore acme/shop --revision 3"
    )]
    Restore(change::Restore),
    /// Stop its services and free their compute; its volumes stay
    #[command(after_help = "Examples:\n  berth env pause acme/shop")]
    Pause(change::Change),
    /// Take its room again, and start its services
    #[command(after_help = "Exits with 3 if its cluster has no room.\n\nExamples:\n  \
        berth env resume acme/shop")]
    Resume(change::Change),
    /// Remove it, with its namespace and its volume claims
    #[command(visible_alias = "rm", after_help = "Examples:\n  berth env delete acme/shop")]
    Delete(change::Change),
    /// Print a kubeconfig for an allocation that you deploy yourself
    #[command(after_help = "\
        It works in the allocation's namespace alone, until it expires or the allocation ends.\n\n\
        Examples:\n  berth env credentials shop --lifetime 30m > shop.kubeconfig")]
    Credentials(show::Credentials),
}

#[derive(clap::Args, Debug)]
pub struct Target {
    /// TENANT/NAME, or NAME with --tenant
    environment: String,
    /// Whose it is
    #[arg(long)]
    tenant: Option<String>,
}

impl Target {
    /// Returns the tenant and the name.
    fn names(self) -> Result<(String, String)> {
        match (self.environment.split_once('/'), self.tenant) {
            (Some((tenant, _)), Some(other)) if tenant != other => {
                bail!("{} is not the tenant {}'s", quote(&self.environment), quote(&other))
            }
            (Some((tenant, name)), _) => Ok((tenant.into(), name.into())),
            (None, tenant) => Ok((
                tenant.context("say whose it is: write TENANT/NAME, or give --tenant")?,
                self.environment,
            )),
        }
    }
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        // Starts an operation whose request only names the environment, and follows it.
        macro_rules! change {
            ($given:ident, $method:ident, $request:ident) => {{
                let (timeout, request_id) = ($given.timeout(), crate::session::new_request_id()?);
                let (tenant, name) = $given.target.names()?;
                let request = v1::$request { tenant, name, timeout, request_id };
                let reply = berth.call(request, rpc!(environments.$method)).await?;
                $given.follow.run(berth, out, reply.operation).await
            }};
        }
        match self {
            Self::Deploy(deploy) => deploy.run(berth, out).await,
            Self::List(list) => list.run(berth, out).await,
            Self::Get(target) => target.describe(berth, out).await,
            Self::Revisions(target) => target.revisions(berth, out).await,
            Self::Manifests(manifests) => manifests.run(berth, out).await,
            Self::Namespace(target) => target.namespace(berth, out).await,
            Self::Move(given) => given.run(berth, out).await,
            Self::Restore(restore) => restore.run(berth, out).await,
            Self::Pause(given) => change!(given, pause_environment, PauseEnvironmentRequest),
            Self::Resume(given) => change!(given, resume_environment, ResumeEnvironmentRequest),
            Self::Delete(given) => change!(given, delete_environment, DeleteEnvironmentRequest),
            Self::Credentials(credentials) => credentials.run(berth, out).await,
        }
    }
}
