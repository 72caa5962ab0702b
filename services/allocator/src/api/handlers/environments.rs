//! `EnvironmentService`.

use std::ops::RangeInclusive;
use std::time::Duration;

use berth_control::Result;
use berth_control::allocate::Allocate;
use berth_control::environments::{Deploy, Deploying};
use berth_environments::{EnvironmentInput, Manifests, namespace_of};
use berth_manifest::Reader;
use berth_model::environment::{EnvironmentKey, Preference};
use berth_model::operation::OperationKind;
use berth_model::{AtField, Error};
use berth_proto::v1;
use berth_store::environments::EnvironmentFilter;
use secrecy::ExposeSecret;

use super::{Call, service};
use crate::api::paging::{Page, page};
use crate::api::{parse, render};

const TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(24);
/// Of credentials. The least is the API server's.
const LIFETIMES: RangeInclusive<Duration> = Duration::from_mins(10)..=Duration::from_hours(24);
const DEFAULT_LIFETIME: Duration = Duration::from_hours(1);

service!(v1::EnvironmentService {
    DeployEnvironment,
    RestoreEnvironment,
    PauseEnvironment,
    ResumeEnvironment,
    DeleteEnvironment,
    GetEnvironment,
    ListEnvironments,
    ListRevisions,
    IssueCredentials,
});

fn environment_key(tenant: &str, name: &str) -> Result<EnvironmentKey> {
    Ok(EnvironmentKey { tenant: tenant.parse().at("tenant")?, name: name.parse().at("name")? })
}

fn input(
    call: &Call<'_>,
    tenant: &str,
    name: &str,
    timeout: Option<prost_types::Duration>,
) -> Result<EnvironmentInput> {
    Ok(EnvironmentInput {
        key: environment_key(tenant, name)?,
        timeout: parse::duration(timeout, "timeout", TIMEOUTS)?,
        pod_security: call.control.settings.pod_security,
        preference: Preference::default(),
        restores: None,
        allocation: None,
        warnings: Vec::new(),
    })
}

async fn deploy_environment(
    call: Call<'_>,
    request: v1::DeployEnvironmentRequest,
) -> Result<v1::DeployEnvironmentResponse> {
    let key = call.key(&request.request_id, &request)?;
    let mut input = input(&call, &request.tenant, &request.name, request.timeout)?;
    let (region, selector) = (request.preferred_region, request.cluster_selector);
    input.preference = Preference { pool: request.pool, region, selector };
    // Only the text as it was written has the lines that an error should name.
    let reader = || Reader { raises_cpu_limits: true, ..Reader::of(&call.api.kinds) };
    let reading = parse::demand(Vec::new(), request.manifests.clone(), reader).await?;
    let remarks = reading.ok_or_else(|| Error::invalid("manifests", "are required"))?.warnings;
    let EnvironmentKey { tenant, name } = input.key.clone();
    let read = move |text: &str| {
        let mut warnings = Vec::new();
        let manifests = Manifests::read(text, &name, &namespace_of(&tenant, &name), &mut warnings);
        Ok((manifests.at("manifests")?.demand(), warnings))
    };
    let (demand, warnings) = parse::read_manifests(request.manifests.clone(), read).await?;
    input.warnings = [render::texts(warnings), render::texts(remarks)].concat();
    let (allocate, _) = parse::allocate(input.allocate_request(demand), &call.api.kinds).await?;
    let allocate = Allocate { warnings: Vec::new(), ..*allocate };
    let deploy = Deploy { input, manifests: request.manifests.into(), allocate };
    let reply = |Deploying { operation, warnings }: &_| v1::DeployEnvironmentResponse {
        operation: Some(render::operation(operation)),
        warnings: warnings.clone(),
    };
    key.once(|once| call.control.deploy_environment(deploy, once), reply).await
}

async fn restore_environment(
    call: Call<'_>,
    request: v1::RestoreEnvironmentRequest,
) -> Result<v1::RestoreEnvironmentResponse> {
    let key = call.key(&request.request_id, &request)?;
    let mut input = input(&call, &request.tenant, &request.name, request.timeout)?;
    input.restores = Some(request.revision).filter(|number| *number > 0);
    let restore = |once| call.control.restore_environment(input, once);
    let operation = Some(key.once(restore, render::operation).await?);
    Ok(v1::RestoreEnvironmentResponse { operation })
}

/// The handler of an RPC that only names an environment, and starts the operation of its own name.
macro_rules! change {
    ($handler:ident, $kind:ident, $request:ident, $response:ident) => {
        async fn $handler(call: Call<'_>, request: v1::$request) -> Result<v1::$response> {
            let key = call.key(&request.request_id, &request)?;
            let input = input(&call, &request.tenant, &request.name, request.timeout)?;
            let start = |once| call.control.change_environment(OperationKind::$kind, input, once);
            Ok(v1::$response { operation: Some(key.once(start, render::operation).await?) })
        }
    };
}

change!(pause_environment, PauseEnvironment, PauseEnvironmentRequest, PauseEnvironmentResponse);
change!(resume_environment, ResumeEnvironment, ResumeEnvironmentRequest, ResumeEnvironmentResponse);
change!(delete_environment, DeleteEnvironment, DeleteEnvironmentRequest, DeleteEnvironmentResponse);

async fn get_environment(
    call: Call<'_>,
    request: v1::GetEnvironmentRequest,
) -> Result<v1::GetEnvironmentResponse> {
    let stored =
        call.control.environment(&environment_key(&request.tenant, &request.name)?).await?;
    Ok(v1::GetEnvironmentResponse { environment: Some(render::environment(&stored)) })
}

async fn list_environments(
    call: Call<'_>,
    mut request: v1::ListEnvironmentsRequest,
) -> Result<v1::ListEnvironmentsResponse> {
    let filter = EnvironmentFilter {
        tenant: parse::optional(&request.tenant, "tenant")?,
        cluster: parse::optional(&request.cluster, "cluster")?,
        only_pending: false,
    };
    let (page, store) = (page!(request)?, &call.control.store);
    let stored = store.environments(&filter, page.after.as_ref(), Some(page.limit())).await?;
    let key = |it: &v1::Environment| format!("{}/{}", it.tenant, it.name);
    let (environments, next_page_token) = page.fill(stored.iter().map(render::environment), key);
    Ok(v1::ListEnvironmentsResponse { environments, next_page_token })
}

async fn list_revisions(
    call: Call<'_>,
    mut request: v1::ListRevisionsRequest,
) -> Result<v1::ListRevisionsResponse> {
    let stored =
        call.control.environment(&environment_key(&request.tenant, &request.name)?).await?;
    let page: Page<u32> = page!(request)?;
    let older = stored.revisions.iter().rev().filter(|it| page.after.is_none_or(|n| it.number < n));
    let older = older.map(|revision| render::revision(revision, stored.current()));
    let (revisions, next_page_token) = page.fill(older, |revision| revision.number.to_string());
    Ok(v1::ListRevisionsResponse { revisions, next_page_token })
}

async fn issue_credentials(
    call: Call<'_>,
    request: v1::IssueCredentialsRequest,
) -> Result<v1::IssueCredentialsResponse> {
    // A reply with a secret is never stored, so the id is only checked.
    call.key(&request.request_id, &request)?;
    let lifetime = parse::duration(request.lifetime, "lifetime", LIFETIMES)?;
    if request.allocation_id.is_empty() {
        return Err(Error::invalid("allocation_id", "is required"));
    }
    let id = parse::allocation_id(&request.allocation_id)?;
    let issued = call.control.issue_credentials(id, lifetime.unwrap_or(DEFAULT_LIFETIME)).await?;
    Ok(v1::IssueCredentialsResponse {
        kubeconfig: issued.kubeconfig.expose_secret().into(),
        namespace: issued.namespace.to_string(),
        expire_time: issued.expiry.parse().ok(),
    })
}
