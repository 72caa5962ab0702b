//! Suspends or resumes a tenant everywhere, by an operation on each cluster.

use berth_model::operation::{Operation, OperationState};
use berth_model::tenant::TENANT_LABEL;
use berth_model::{ClusterName, OperationId, Reason};
use berth_operations::{Failure, FailureReason, Run};

use super::cluster::FIND;
use super::failures::Failures;
use super::namespaces::Target;
use super::{Direction, wanted};

pub(super) async fn perform(run: &Run, direction: Direction) -> Result<(), Failure> {
    let children = run.step("start on each cluster", || start(run, direction)).await?;
    let step_of = |cluster: &ClusterName| format!("cluster {cluster}");
    let steps: Vec<_> = children.iter().map(|(cluster, _)| step_of(cluster)).collect();
    run.plan(&steps);
    let (mut failures, mut has_found_none) = (Failures::default(), true);
    for ((cluster, id), step) in children.iter().zip(&steps) {
        has_found_none &=
            failures.check(run.step(step, || follow(run, cluster, *id)).await) == Some(0);
    }
    if let (true, Direction::Suspend, Some(tenant)) =
        (has_found_none, direction, &run.spec.task.tenant)
    {
        run.warn(&format!(
            "found no namespace to suspend: none is labelled {TENANT_LABEL}={tenant}"
        ));
    }
    failures.finish()
}

async fn start(
    run: &Run,
    direction: Direction,
) -> Result<Vec<(ClusterName, OperationId)>, Failure> {
    let (tenant, mut children) = (wanted(run, direction).await?.name, Vec::new());
    for cluster in run.store().cluster_names().await? {
        let task = direction.on_cluster(tenant.clone(), cluster.clone());
        match run.start(cluster.as_str(), &task, None).await {
            Ok(id) => children.push((cluster, id)),
            Err(failure) if failure.is(Reason::ClusterNotFound) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(children)
}

/// Returns how many namespaces a suspend found there.
async fn follow(run: &Run, cluster: &ClusterName, id: OperationId) -> Result<usize, Failure> {
    run.waiting(&format!("waiting for operation {id}"));
    let Operation { state, progress, .. } = run.outcome_of(id).await?;
    for warning in &progress.warnings {
        run.warn(&format!("{cluster}: {warning}"));
    }
    let find = progress.steps.iter().find(|step| step.name == FIND);
    let found = find.and_then(|step| serde_json::from_str::<Vec<Target>>(&step.result).ok());
    let failure = match progress.error {
        _ if state == OperationState::Succeeded => return Ok(found.map_or(0, |found| found.len())),
        Some(error) => Failure::new(error.reason, format!("{cluster}: {}", error.message)),
        None => Failure::new(FailureReason::Cancelled, format!("{cluster}: it was cancelled")),
    };
    match run.store().cluster(cluster).await? {
        Some(cluster) if cluster.is_probed() => return Err(failure),
        // It may well be switched off, which must not fail every suspension in the fleet.
        Some(_) => {
            run.warn(&format!("{failure}; the cluster is inactive, and follows once it is not"))
        }
        None => {}
    }
    Ok(0)
}
