//! `berth tenant`.

mod update;
mod view;

use anyhow::Result;
use berth_proto::v1;

use crate::exit::Exit;
use crate::flags::api_enum;
use crate::operation::Follow;
use crate::output::Output;
use crate::session::{Session, new_request_id, rpc};

pub(crate) const EXAMPLES: &str = "\
Examples:
  berth tenant update acme --quota cpu=16,memory=64Gi,applications=10
  berth tenant update acme --pools eu,gpu
  berth tenant suspend acme
  berth tenant resume acme";

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// List the tenants, with their use against their quotas
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  berth tenant list --state suspended"
    )]
    List {
        /// Only those in this state
        #[arg(long, value_parser = api_enum::<v1::TenantState>())]
        state: Option<v1::TenantState>,
    },
    /// Show a tenant, and its use against its quota
    #[command(visible_alias = "describe", after_help = "Examples:\n  berth tenant get acme")]
    Get {
        /// Its name
        name: String,
    },
    /// Change a tenant's quota or object storage user
    #[command(after_help = "Examples:\n  \
        berth tenant update acme --quota cpu=16,storage=500Gi,nvidia.com/gpu=2\n  \
        berth tenant update acme --remove-quota cpu --object-storage-user acme-s3")]
    Update(update::Update),
    /// Stop all that a tenant runs, on every cluster; its data stays
    #[command(after_help = "Examples:\n  berth tenant suspend acme")]
    Suspend {
        /// Its name
        name: String,
        #[command(flatten)]
        follow: Follow,
    },
    /// Take a tenant's room again, and undo its suspension
    #[command(
        after_help = "Examples:\n  berth tenant resume acme\n  berth tenant resume acme --force"
    )]
    Resume {
        /// Its name
        name: String,
        /// Go ahead where there is no room, or past its quota
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        follow: Follow,
    },
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::List { state } => {
                let state = state.unwrap_or_default().into();
                let request = v1::ListTenantsRequest { state, ..Default::default() };
                let reply = berth.list(request, None, rpc!(tenants.list_tenants)).await?;
                out.show_list(&reply, "No tenants found.", |tenant| &tenant.name, view::columns)
            }
            Self::Get { name } => {
                let reply = get(berth, name).await?;
                let tenant = reply.tenant.clone().unwrap_or_default();
                out.show(&reply, [&tenant.name], || {
                    vec![view::facts(&tenant), view::usage(&tenant, out)]
                })
            }
            Self::Update(update) => update.run(berth, out).await,
            Self::Suspend { name, follow } => {
                let request = v1::SuspendTenantRequest { name, request_id: new_request_id()? };
                let reply = berth.call(request, rpc!(tenants.suspend_tenant)).await?;
                follow.run(berth, out, reply.operation).await
            }
            Self::Resume { name, force, follow } => {
                let request =
                    v1::ResumeTenantRequest { name, force, request_id: new_request_id()? };
                let reply = berth.call(request, rpc!(tenants.resume_tenant)).await?;
                follow.run(berth, out, reply.operation).await
            }
        }
    }
}

async fn get(berth: &Session, name: String) -> Result<v1::GetTenantResponse> {
    berth.call(v1::GetTenantRequest { name }, rpc!(tenants.get_tenant)).await
}
