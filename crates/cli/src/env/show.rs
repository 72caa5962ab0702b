//! The `berth env` commands that print environments, revisions and credentials.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;
use berth_proto::v1;

use super::Target;
use crate::allocation::{Purpose, id_of};
use crate::exit::Exit;
use crate::output::{ApiEnum, Details, Output, Table, age, note, time, warn};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct List {
    /// Only this tenant's
    #[arg(long)]
    tenant: Option<String>,
    /// Only those on this cluster
    #[arg(long)]
    cluster: Option<String>,
}

#[derive(clap::Args, Debug)]
pub struct Credentials {
    /// The allocation's id, or its application
    allocation: String,
    /// Whose application it is [default: anyone's]
    #[arg(long)]
    tenant: Option<String>,
    /// How long they work, from 10m to 24h [default: 1h]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    lifetime: Option<Duration>,
}

#[derive(clap::Args, Debug)]
pub struct Manifests {
    #[command(flatten)]
    target: Target,
    /// Which [default: the current one]
    #[arg(long, value_name = "NUMBER")]
    revision: Option<NonZeroU32>,
}

fn full_name(environment: &v1::Environment) -> String {
    format!("{}/{}", environment.tenant, environment.name)
}

fn number(revision: u32) -> String {
    if revision == 0 { String::new() } else { revision.to_string() }
}

pub(crate) fn columns(table: Table<'_, v1::Environment>) -> Table<'_, v1::Environment> {
    table
        .column("ENVIRONMENT", full_name)
        .column("STATE", |e| e.state().text())
        .column("CLUSTER", |e| &e.cluster)
        .spare("REVISION", |e| number(e.revision))
        .spare("NAMESPACE", |e| &e.namespace)
        .spare("AGE", |e| age(e.create_time))
        .wide("ALLOCATION", |e| &e.allocation_id)
}

impl List {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let (tenant, cluster) = (self.tenant.unwrap_or_default(), self.cluster.unwrap_or_default());
        let request = v1::ListEnvironmentsRequest { tenant, cluster, ..Default::default() };
        let reply = berth.list(request, None, rpc!(environments.list_environments)).await?;
        out.show_list(&reply, "No environments found.", full_name, columns)
    }
}

impl Target {
    pub(super) async fn describe(self, berth: &Session, out: Output) -> Result<Exit> {
        let (tenant, name) = self.names()?;
        let request = v1::GetEnvironmentRequest { tenant, name };
        let reply = berth.call(request, rpc!(environments.get_environment)).await?;
        let environment = reply.environment.clone().unwrap_or_default();
        let facts = Details::default()
            .with("Environment", full_name(&environment))
            .with("State", environment.state().text())
            .with("Revision", number(environment.revision))
            .with("Cluster", &environment.cluster)
            .with("Namespace", &environment.namespace)
            .with("Allocation", &environment.allocation_id)
            .with("Operation", &environment.operation_id)
            .with("Failure", &environment.message)
            .with("Created", time(environment.create_time));
        out.show(&reply, [full_name(&environment)], || vec![facts.render()])
    }

    pub(super) async fn namespace(self, berth: &Session, out: Output) -> Result<Exit> {
        let (tenant, name) = self.names()?;
        let request = v1::GetEnvironmentNamespaceRequest { tenant, name };
        let reply = berth.call(request, rpc!(environments.get_environment_namespace)).await?;
        out.show(&reply, [&reply.namespace], || vec![reply.namespace.clone()])
    }

    pub(super) async fn revisions(self, berth: &Session, out: Output) -> Result<Exit> {
        let (tenant, name) = self.names()?;
        let request = v1::ListRevisionsRequest { tenant, name, ..Default::default() };
        let reply = berth.list(request, None, rpc!(environments.list_revisions)).await?;
        let remark = |revision: &v1::Revision| match revision.restores {
            from if from > 0 && revision.message.is_empty() => format!("restores {from}"),
            _ => revision.message.clone(),
        };
        out.show(&reply, reply.revisions.iter().map(|r| r.number.to_string()), || {
            let table = Table::of(&reply.revisions, out)
                .column("REVISION", |r| r.number)
                .column("STATE", |r| r.state().text())
                .column("AGE", |r| age(r.create_time))
                .wide("OPERATION", |r| &r.operation_id)
                .folded("NOTE", remark);
            vec![table.render()]
        })
    }
}

impl Manifests {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let ((tenant, name), revision) =
            (self.target.names()?, self.revision.map_or(0, Into::into));
        let request = v1::GetRevisionRequest { tenant, name, revision };
        let reply = berth.call(request, rpc!(environments.get_revision)).await?;
        out.show_for_kubectl(&reply.manifests, Output::Yaml)
    }
}

impl Credentials {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let tenant = self.tenant.unwrap_or_default();
        let request = v1::IssueCredentialsRequest {
            allocation_id: id_of(berth, &self.allocation, &tenant, Purpose::Other).await?,
            lifetime: self.lifetime.map(berth_proto::duration),
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(environments.issue_credentials)).await?;
        warn(&reply.warnings);
        note(&format!("For the namespace {}, until {}.", reply.namespace, time(reply.expire_time)));
        out.show_kubeconfig(&reply.kubeconfig)
    }
}
