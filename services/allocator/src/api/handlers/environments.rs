//! `EnvironmentService`.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use berth_control::Result;
use berth_control::allocate::Allocate;
use berth_control::environments::{Comparison, Deploy, Deploying, Outlook};
use berth_environments::{EnvironmentInput, Manifests, Occasion, Policy, masked_list};
use berth_manifest::Reader;
use berth_model::decision::{Concern, Warning};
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
    PlanEnvironment,
    MoveEnvironment,
    RestoreEnvironment,
    PauseEnvironment,
    ResumeEnvironment,
    DeleteEnvironment,
    GetEnvironment,
    GetEnvironmentNamespace,
    ListEnvironments,
    ListRevisions,
    GetRevision,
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
    let (key, timeout) =
        (environment_key(tenant, name)?, parse::duration(timeout, "timeout", TIMEOUTS)?);
    Ok(EnvironmentInput::new(key, timeout, call.control.settings.policy.clone()))
}

async fn objects_of(
    input: &EnvironmentInput,
    text: &str,
    policy: Option<Policy>,
) -> Result<(Manifests, Vec<String>)> {
    let (name, namespace) = (input.key.name.clone(), input.home());
    let read = move |text: &str| {
        let mut warnings = Vec::new();
        let manifests = Manifests::read(text, (&name, &namespace), policy.as_ref(), &mut warnings);
        Ok((manifests.at("manifests")?.on(Some(Occasion::Install)), warnings))
    };
    parse::read_manifests(text.into(), read).await
}

/// Reads a deploy's manifests as for a first one, and gives `input` its namespace and warnings.
async fn read_deploy(
    call: &Call<'_>,
    input: &mut EnvironmentInput,
    text: &str,
    namespace: &str,
) -> Result<Manifests> {
    // Only the text as it was written has the lines that an error should name.
    let reader = || Reader { raises_cpu_limits: true, ..Reader::of(&call.api.kinds) };
    let reading = parse::demand(Vec::new(), text.into(), reader).await?;
    let mut remarks = reading.ok_or_else(|| Error::invalid("manifests", "are required"))?.warnings;
    // An environment has its own words for hooks, and gives autoscalers their headroom.
    remarks.retain(|it| {
        !matches!(
            it,
            Warning::Manifest { concern: Concern::HelmHook | Concern::CountedAtMinimum, .. }
        )
    });
    let asked = parse::optional(namespace, "namespace")?;
    input.namespace = Some(call.control.environment_namespace(&input.key, asked).await?);
    let (manifests, warnings) = objects_of(input, text, Some(input.policy.clone())).await?;
    input.warnings = [warnings, render::texts(remarks)].concat();
    Ok(manifests)
}

async fn allocate(call: &Call<'_>, request: v1::AllocateRequest) -> Result<Allocate> {
    let (allocate, _) = parse::allocate(request, &call.api.kinds, false).await?;
    Ok(Allocate { warnings: Vec::new(), ..*allocate })
}

async fn deploy_environment(
    call: Call<'_>,
    request: v1::DeployEnvironmentRequest,
) -> Result<v1::DeployEnvironmentResponse> {
    let key = call.key(&request.request_id, &request)?;
    let mut input = input(&call, &request.tenant, &request.name, request.timeout)?;
    let (region, selector) = (request.preferred_region, request.cluster_selector);
    input.preference = Preference { pool: request.pool, region, selector };
    let manifests = read_deploy(&call, &mut input, &request.manifests, &request.namespace).await?;
    let allocate = allocate(&call, input.allocate_request(manifests.demand())).await?;
    let deploy = Deploy { input, manifests: request.manifests.into(), allocate };
    let reply = |Deploying { operation, warnings }: &_| v1::DeployEnvironmentResponse {
        operation: Some(render::operation(operation)),
        warnings: warnings.clone(),
    };
    key.once(|once| call.control.deploy_environment(deploy, once), reply).await
}

async fn plan_environment(
    call: Call<'_>,
    request: v1::PlanEnvironmentRequest,
) -> Result<v1::PlanEnvironmentResponse> {
    let mut input = input(&call, &request.tenant, &request.name, None)?;
    let (region, selector) = (request.preferred_region, request.cluster_selector);
    input.preference = Preference { pool: request.pool, region, selector };
    let mut manifests =
        read_deploy(&call, &mut input, &request.manifests, &request.namespace).await?;
    let Comparison { environment, current, warnings } =
        call.control.compare(&input, &mut manifests).await?;
    let (mut revision, mut before) = (0, None);
    if let Some((number, text)) = current {
        (revision, before) =
            (number, Some(objects_of(&input, text.expose_secret(), None).await?.0));
        manifests = manifests.on(Some(Occasion::Upgrade));
    }
    let wanted = match &environment {
        Some(environment) => input.reallocate_request(environment, manifests.demand()),
        None => input.allocate_request(manifests.demand()),
    };
    let outlook =
        call.control.plan_environment(&input, environment.as_ref(), allocate(&call, wanted).await?);
    let Outlook { decision, warnings: of_quota } = outlook.await?;
    let mut seen = HashSet::new();
    let all = [
        input.warnings.clone(),
        warnings,
        render::texts(&decision.warnings),
        of_quota,
        manifests.unusual_rights(),
    ];
    Ok(v1::PlanEnvironmentResponse {
        decision: Some(render::decision(&decision, call.caller)),
        namespace: input.home().to_string(),
        revision,
        objects: manifests.changes(before.as_ref()).into_iter().map(render::planned).collect(),
        warnings: all.into_iter().flatten().filter(|it| seen.insert(it.clone())).collect(),
    })
}

async fn move_environment(
    call: Call<'_>,
    request: v1::MoveEnvironmentRequest,
) -> Result<v1::MoveEnvironmentResponse> {
    let key = call.key(&request.request_id, &request)?;
    let mut input = input(&call, &request.tenant, &request.name, request.timeout)?;
    let (region, selector) = (request.preferred_region, request.cluster_selector);
    input.preference = Preference { pool: request.pool, region, selector };
    (input.destination, input.leaves_data) =
        (parse::optional(&request.cluster, "cluster")?, request.leave_data);
    input.may_double = !call.is_a_tenants();
    // What is wrong with its fields is better said now than by the operation.
    allocate(&call, input.allocate_request(String::new())).await?;
    let start = |once| call.control.change_environment(OperationKind::MoveEnvironment, input, once);
    Ok(v1::MoveEnvironmentResponse { operation: Some(key.once(start, render::operation).await?) })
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
    Ok(v1::GetEnvironmentResponse { environment: call.control.shown(&[stored]).await?.pop() })
}

async fn get_environment_namespace(
    call: Call<'_>,
    request: v1::GetEnvironmentNamespaceRequest,
) -> Result<v1::GetEnvironmentNamespaceResponse> {
    let key = environment_key(&request.tenant, &request.name)?;
    let namespace = call.control.environment_namespace(&key, None).await?.to_string();
    Ok(v1::GetEnvironmentNamespaceResponse { namespace })
}

async fn list_environments(
    call: Call<'_>,
    mut request: v1::ListEnvironmentsRequest,
) -> Result<v1::ListEnvironmentsResponse> {
    let filter = EnvironmentFilter {
        tenant: parse::optional(&request.tenant, "tenant")?,
        cluster: parse::optional(&request.cluster, "cluster")?,
        ..Default::default()
    };
    let (page, store) = (page!(request)?, &call.control.store);
    let stored = store.environments(&filter, page.after.as_ref(), Some(page.limit())).await?;
    let key = |it: &v1::Environment| format!("{}/{}", it.tenant, it.name);
    let (environments, next_page_token) = page.fill(call.control.shown(&stored).await?, key);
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

async fn get_revision(
    call: Call<'_>,
    request: v1::GetRevisionRequest,
) -> Result<v1::GetRevisionResponse> {
    let stored =
        call.control.environment(&environment_key(&request.tenant, &request.name)?).await?;
    let (revision, text) =
        call.control.revision(&stored, Some(request.revision).filter(|it| *it > 0)).await?;
    let manifests = parse::read_manifests(text.expose_secret().into(), |text| {
        masked_list(text).at("manifests")
    })
    .await?;
    Ok(v1::GetRevisionResponse {
        revision: Some(render::revision(revision, stored.current())),
        manifests,
    })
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
        warnings: issued.warnings,
    })
}
