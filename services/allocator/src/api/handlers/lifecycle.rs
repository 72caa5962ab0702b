//! `LifecycleService`.

use std::time::Duration;

use berth_control::Result;
use berth_machines::lifecycle::{Addon, Pause, Remnant, Resume, TearDown, Upgrade, WaitForWorkers};
use berth_machines::{GroupName, Release};
use berth_model::{AtField, Error, listed, quote};
use berth_proto::v1;
use strum::VariantNames;

use super::{Call, service};
use crate::api::{parse, render};

const USUAL_TIMEOUT: Duration = Duration::from_mins(30);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

service!(v1::LifecycleService {
    WaitForWorkers,
    UpgradeCluster,
    PauseCluster,
    ResumeCluster,
    TearDownCluster,
});

fn timeout(given: Option<prost_types::Duration>) -> Result<Duration> {
    let Some(given) = given else { return Ok(USUAL_TIMEOUT) };
    let timeout =
        Duration::try_from(given).ok().filter(|it| !it.is_zero() && *it <= LONGEST_TIMEOUT);
    timeout.ok_or_else(|| Error::invalid("timeout", "must be above zero, and at most 24 hours"))
}

fn version(text: &str) -> Result<String> {
    Release::parse(text).at("version").map(|_| text.trim().into())
}

fn addons(names: &[String]) -> Result<Vec<Addon>> {
    if let Some(name) = names.iter().find(|name| name.parse::<Addon>().is_err()) {
        let problem = format!("{} is not one of {}", quote(name), listed(Addon::VARIANTS));
        return Err(Error::invalid("addons", problem));
    }
    let is_meant = |known: &&&str| names.is_empty() || names.iter().any(|name| name == **known);
    Ok(Addon::VARIANTS.iter().filter(is_meant).filter_map(|name| name.parse().ok()).collect())
}

async fn wait_for_workers(
    call: Call<'_>,
    request: v1::WaitForWorkersRequest,
) -> Result<v1::WaitForWorkersResponse> {
    let key = call.key(&request.request_id, &request)?;
    let group: Option<GroupName> = parse::optional(&request.node_group, "node_group")?;
    if group.is_some() && request.min_workers > 0 {
        return Err(Error::invalid("min_workers", "cannot be given with node_group"));
    }
    let wait = WaitForWorkers {
        version: (!request.version.is_empty()).then(|| version(&request.version)).transpose()?,
        group: group.map(|name| name.to_string()),
        min_workers: request.min_workers,
        timeout: timeout(request.timeout)?,
    };
    let cluster = request.cluster.parse().at("cluster")?;
    let start = |once| call.control.wait_for_workers(&cluster, wait, once);
    key.once(start, |(it, ())| v1::WaitForWorkersResponse {
        operation: Some(render::operation(it)),
    })
    .await
}

async fn upgrade_cluster(
    call: Call<'_>,
    request: v1::UpgradeClusterRequest,
) -> Result<v1::UpgradeClusterResponse> {
    let key = call.key(&request.request_id, &request)?;
    let upgrade =
        Upgrade { version: version(&request.version)?, timeout: timeout(request.timeout)? };
    let cluster = request.cluster.parse().at("cluster")?;
    if request.dry_run {
        let plan = render::upgrade_plan(call.control.plan_upgrade(&cluster, &upgrade).await?);
        return Ok(v1::UpgradeClusterResponse { operation: None, plan: Some(plan) });
    }
    let start = |once| call.control.upgrade_cluster(&cluster, upgrade, once);
    key.once(start, |(operation, plan)| v1::UpgradeClusterResponse {
        operation: Some(render::operation(operation)),
        plan: Some(render::upgrade_plan(plan.clone())),
    })
    .await
}

async fn pause_cluster(
    call: Call<'_>,
    request: v1::PauseClusterRequest,
) -> Result<v1::PauseClusterResponse> {
    let key = call.key(&request.request_id, &request)?;
    let pause = Pause { force: request.force, timeout: timeout(request.timeout)? };
    let cluster = request.cluster.parse().at("cluster")?;
    let start = |once| call.control.pause_cluster(&cluster, pause, once);
    key.once(start, |(it, ())| v1::PauseClusterResponse { operation: Some(render::operation(it)) })
        .await
}

async fn resume_cluster(
    call: Call<'_>,
    request: v1::ResumeClusterRequest,
) -> Result<v1::ResumeClusterResponse> {
    let key = call.key(&request.request_id, &request)?;
    let resume = Resume { timeout: timeout(request.timeout)? };
    let cluster = request.cluster.parse().at("cluster")?;
    let start = |once| call.control.resume_cluster(&cluster, resume, once);
    key.once(start, |(it, ())| v1::ResumeClusterResponse { operation: Some(render::operation(it)) })
        .await
}

fn addon_objects(remnants: &[Remnant]) -> Vec<v1::AddonObjects> {
    let objects = |Remnant { kind, count }: &Remnant| v1::AddonObjects {
        kind: kind.to_string(),
        installed: count.is_some(),
        count: count.unwrap_or(0).try_into().unwrap_or(u32::MAX),
    };
    remnants.iter().map(objects).collect()
}

async fn tear_down_cluster(
    call: Call<'_>,
    request: v1::TearDownClusterRequest,
) -> Result<v1::TearDownClusterResponse> {
    let (key, control) = (call.key(&request.request_id, &request)?, call.control);
    let teardown =
        TearDown { addons: addons(&request.addons)?, timeout: timeout(request.timeout)? };
    let cluster = request.cluster.parse().at("cluster")?;
    if request.dry_run {
        let objects = addon_objects(&control.survey_addons(&cluster, &teardown).await?);
        return Ok(v1::TearDownClusterResponse { operation: None, objects });
    }
    let start = |once| control.tear_down_cluster(&cluster, teardown, &request.confirm, once);
    key.once(start, |(operation, remnants)| v1::TearDownClusterResponse {
        operation: Some(render::operation(operation)),
        objects: addon_objects(remnants),
    })
    .await
}
