//! Short forms of the calls on tenants and their operations.

use anyhow::{Context, Result, ensure};
use berth_proto::Channel;
use berth_proto::v1::tenant_service_client::TenantServiceClient;
use berth_proto::v1::*;
use berth_testkit::eventually;
use tonic::Status;

use crate::deployment::Berth;

pub fn tenants(berth: &Berth) -> TenantServiceClient<Channel> {
    TenantServiceClient::new(berth.client.channel())
}

pub fn for_acme(request: AllocateRequest) -> AllocateRequest {
    AllocateRequest { tenant: "acme".into(), ..request }
}

pub async fn acme(berth: &Berth) -> Result<Tenant> {
    let reply = tenants(berth).get_tenant(GetTenantRequest { name: "acme".into() }).await?;
    reply.into_inner().tenant.context("no tenant")
}

/// Returns the operation's id.
pub async fn suspend(berth: &Berth, name: &str) -> Result<String, Status> {
    let request = SuspendTenantRequest { name: name.into(), ..Default::default() };
    Ok(tenants(berth).suspend_tenant(request).await?.into_inner().operation.unwrap().id)
}

/// Returns the operation's id.
pub async fn resume(berth: &Berth, name: &str) -> Result<String, Status> {
    let request = ResumeTenantRequest { name: name.into(), ..Default::default() };
    Ok(tenants(berth).resume_tenant(request).await?.into_inner().operation.unwrap().id)
}

/// Acme's, newest first.
pub async fn operations(berth: &Berth) -> Result<Vec<Operation>> {
    let request = ListOperationsRequest { tenant: "acme".into(), ..Default::default() };
    Ok(berth.client.operations().list_operations(request).await?.into_inner().operations)
}

/// Returns its warnings.
pub async fn succeeds(berth: &Berth, id: &str) -> Result<Vec<String>> {
    let operation = berth.operation_ended(id).await?;
    ensure!(
        operation.state() == OperationState::Succeeded,
        "{:?}\n{}",
        operation.error,
        berth.logs()
    );
    Ok(operation.warnings)
}

pub async fn fails(berth: &Berth, id: &str) -> Result<OperationError> {
    berth.operation_ended(id).await?.error.context("it succeeded")
}

/// Waits until no cluster lags, and no operation of acme's is left.
pub async fn settled(berth: &Berth) -> Result<()> {
    eventually(async || {
        let (lagging, mut live) = (acme(berth).await?.lagging_clusters, operations(berth).await?);
        live.retain(|operation| operation.end_time.is_none());
        ensure!(lagging.is_empty() && live.is_empty(), "{lagging:?} {live:?}\n{}", berth.logs());
        Ok(())
    })
    .await
}

/// The exit code and all the output of `berth`. The test's own tasks go on meanwhile.
pub async fn run(berth: &Berth, line: &str) -> Result<(i32, String)> {
    let mut command = berth.command("berth")?;
    command.args(line.split(' '));
    let output = tokio::task::spawn_blocking(move || command.output()).await??;
    Ok((
        output.status.code().context("no code")?,
        String::from_utf8([output.stderr, output.stdout].concat())?,
    ))
}

/// The output of a command that must succeed.
pub async fn said(berth: &Berth, line: &str) -> Result<String> {
    let (code, output) = run(berth, line).await?;
    ensure!(code == 0, "{line}: {output}\n{}", berth.logs());
    Ok(output)
}
