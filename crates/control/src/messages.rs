//! Decisions and allocations as the API's messages. The decision log and a drain's pages store that
//! form.

mod moves;
mod placements;

use std::collections::BTreeMap;

use berth_model::allocation::{ALLOCATION_LABEL, Allocation, Workload};
use berth_model::decision::{Candidate, Decision, Rejection, RejectionReason, ScaleUp, Warning};
use berth_model::demand::{Component, Demand, Toleration};
use berth_model::environment::{Environment, EnvironmentState};
use berth_model::{Error, Reason, Resources, Timestamp, Utilisation};
use berth_proto::{timestamp, v1};
use berth_scheduler::Reassignment;
use berth_store::Aftermath;
use prost::Message;

pub use self::placements::{placement, rehearsed_placement, withhold_victims};
use crate::{Caller, Result};

/// A decision as the log keeps it. Use cases pass it on, and decide nothing by it.
pub type RecordedDecision = v1::Decision;

/// Empty for `None`, as proto3 has it.
pub fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn texts(values: impl IntoIterator<Item: ToString>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

pub fn warning_details(warnings: &[Warning]) -> Vec<v1::WarningDetail> {
    let detail = |warning: &Warning| v1::WarningDetail {
        reason: warning.reason().into(),
        message: warning.to_string(),
        not_checked: warning.is_unchecked(),
    };
    warnings.iter().map(detail).collect()
}

pub fn decode<M: Message + Default>(stored: &[u8], what: &str) -> Result<M> {
    let corrupt = |error| format!("a stored {what} cannot be read: {error}");
    M::decode(stored).map_err(|error| Error::new(Reason::Internal, corrupt(error)))
}

pub fn quantities(resources: Option<&Resources>) -> BTreeMap<String, String> {
    resources.map(Resources::quantities).unwrap_or_default()
}

/// `laid` has the count of each daemon's replicas.
fn components(workload: &Workload, laid: Option<&Demand>) -> Vec<v1::Component> {
    let toleration = |toleration: &Toleration| v1::Toleration {
        key: text(toleration.key.as_ref()),
        operator: if toleration.value.is_some() { "Equal" } else { "Exists" }.into(),
        value: text(toleration.value.as_ref()),
        effect: text(toleration.effect.map(<&str>::from)),
    };
    let component = |(component, laid): (&Component, &Component)| v1::Component {
        name: component.name.to_string(),
        kind: v1::ComponentKind::from(component.kind).into(),
        replicas: laid.replicas.try_into().ok(),
        requests: component.requests.quantities(),
        limits: quantities(component.limits.as_ref()),
        storage: component.storage.to_string(),
        node_selector: component.rules.node_selector.to_map(),
        tolerations: component.rules.tolerations.iter().map(toleration).collect(),
        max_surge: component.surge.and_then(|surge| surge.try_into().ok()),
        per_node: component.is_daemon,
    };
    let laid = laid.unwrap_or(&workload.demand).components();
    workload.demand.components().iter().zip(laid).map(component).collect()
}

/// The part of an allocation that its request settles.
fn requested(workload: &Workload, laid: Option<&Demand>) -> v1::Allocation {
    v1::Allocation {
        application: text(workload.application.as_ref()),
        tenant: text(workload.tenant.as_ref()),
        namespace: text(workload.pods.as_ref().map(|scope| &scope.namespace)),
        pod_selector: text(workload.pods.as_ref().map(|scope| &scope.selector)),
        spread_group: text(workload.spread_group.as_ref()),
        components: components(workload, laid),
        release_when_finished: workload.release_when_finished,
        priority: workload.priority,
        of_placement: workload.is_of_placement,
        ..v1::Allocation::default()
    }
}

fn observed(allocation: &Allocation) -> v1::Observed {
    let Allocation { observed, jobs, .. } = allocation;
    let (ready, pending) = (i64::from(observed.ready), i64::from(observed.pending));
    let rest = observed.requests.pods - ready - pending;
    let (not_ready, unknown) = if observed.lacks_readiness { (0, rest) } else { (rest, 0) };
    let count = |pods: i64| pods.try_into().unwrap_or(i32::MAX);
    let finished = allocation.demand().components().iter().filter(|it| jobs.has_finished(it));
    let readiness = "which pods are ready: the prober is of a release that does not say";
    let jobs = observed.jobs_unread.as_ref().map(|why| format!("when its Jobs finish: {why}"));
    v1::Observed {
        ready_pods: count(ready),
        pending_pods: count(pending),
        not_ready_pods: count(not_ready),
        unknown_pods: count(unknown),
        requests: observed.requests.quantities(),
        drifted: observed.is_drifted,
        stale: allocation.is_stale(),
        finished_components: texts(finished.map(|component| &component.name)),
        not_checked: observed
            .lacks_readiness
            .then(|| readiness.into())
            .into_iter()
            .chain(jobs)
            .collect(),
    }
}

pub fn allocation(allocation: &Allocation) -> v1::Allocation {
    v1::Allocation {
        id: allocation.id.to_string(),
        cluster: allocation.cluster.to_string(),
        pool: text(allocation.pool.as_ref()),
        state: v1::AllocationState::from(allocation.state).into(),
        pod_labels: BTreeMap::from([(ALLOCATION_LABEL.into(), allocation.id.to_string())]),
        hold_expire_time: (allocation.hold.as_ref().map(|hold| hold.expire_time))
            .filter(|time| *time != Timestamp::NEVER)
            .map(timestamp),
        preempted: allocation.is_preempted,
        observed_replicas: allocation.observed_replicas.try_into().unwrap_or(i32::MAX),
        observed: Some(observed(allocation)),
        decision_id: allocation.decision.to_string(),
        replaces: text(allocation.replaces),
        replaced_by: text(allocation.replaced_by),
        message: allocation.message.clone(),
        create_time: Some(timestamp(allocation.create_time)),
        end_time: allocation.end_time.map(timestamp),
        pod_overhead: quantities(allocation.overhead.as_ref()),
        ..requested(&allocation.workload, allocation.laid.as_ref())
    }
}

/// An allocation that only a dry run of a placement has made.
pub(crate) fn unmade(allocation: &Allocation) -> v1::Allocation {
    v1::Allocation {
        cluster: allocation.cluster.to_string(),
        pool: text(allocation.pool.as_ref()),
        pod_overhead: quantities(allocation.overhead.as_ref()),
        ..requested(&allocation.workload, allocation.laid.as_ref())
    }
}

/// The allocation that a dry run would have made.
pub fn prospect(decision: &Decision) -> Option<v1::Allocation> {
    Some(v1::Allocation {
        cluster: decision.cluster()?.to_string(),
        pool: text(decision.pool.as_ref()),
        pod_overhead: quantities(decision.overhead.as_ref()),
        ..requested(&decision.workload, decision.laid.as_ref())
    })
}

pub fn rejection(rejection: &Rejection) -> v1::Rejection {
    v1::Rejection {
        cluster: rejection.cluster.to_string(),
        message: rejection.message.clone(),
        reason: v1::RejectionReason::from(rejection.reason).into(),
    }
}

pub fn decision(decision: &Decision, caller: Caller) -> RecordedDecision {
    let candidate = |candidate: &Candidate| v1::Candidate {
        cluster: candidate.cluster.to_string(),
        score: candidate.score,
        weight: candidate.weight.get(),
        applications: candidate.applications,
        health: v1::HealthStatus::from(candidate.health).into(),
        utilisation: Some(utilisation(candidate.utilisation)),
        needs_scale_up: candidate.needs_scale_up,
    };
    let scale_up =
        |up: &ScaleUp| v1::ScaleUp { node_template: up.template.to_string(), nodes: up.nodes };
    let others = decision.other_rejections.iter().map(|(&reason, &clusters)| v1::RejectionCount {
        reason: v1::RejectionReason::from(reason).into(),
        clusters,
    });
    v1::Decision {
        id: text(decision.id),
        strategy: v1::Strategy::from(decision.strategy).into(),
        candidates: decision.candidates.iter().map(candidate).collect(),
        rejections: decision.rejections.iter().map(rejection).collect(),
        other_rejections: others.collect(),
        outcome: v1::Outcome::from(decision.outcome).into(),
        cluster: text(decision.cluster()),
        allocation_id: text(decision.allocation),
        caller: caller.to_string(),
        tenant: text(decision.workload.tenant.as_ref()),
        application: text(decision.workload.application.as_ref()),
        pool: text(decision.pool.as_ref()),
        components: components(&decision.workload, decision.laid.as_ref()),
        fallback_reason: text(decision.fallback_reason.as_ref()),
        warnings: texts(&decision.warnings),
        warning_details: warning_details(&decision.warnings),
        create_time: Some(timestamp(decision.time)),
        action: v1::Action::from(decision.action).into(),
        scale_ups: decision.scale_ups.iter().map(scale_up).collect(),
        named_later: false,
        later_failure: None,
        priority: decision.workload.priority,
        saved_room: decision.nominations.iter().map(placements::saved_room).collect(),
        victims: decision.victims.iter().map(placements::victim).collect(),
        clusters: placements::chosen_clusters(decision),
        shortfall: decision.shortfall.as_deref().map(placements::shortfall),
    }
}

pub(crate) fn add_aftermath(decision: &mut RecordedDecision, aftermath: &Aftermath) {
    if let Some(name) = aftermath.application.as_ref().filter(|_| decision.application.is_empty()) {
        (decision.application, decision.named_later) = (name.clone(), true);
    }
    let failed = aftermath.failed.as_ref().filter(|_| decision.outcome() == v1::Outcome::Placed);
    decision.later_failure = failed.map(|failed| v1::LaterFailure {
        message: failed.message.clone(),
        fail_time: failed.end_time.map(timestamp),
        replaced_by: text(failed.replaced_by),
    });
}

pub fn utilisation(Utilisation { cpu, memory, pods }: Utilisation) -> v1::Utilisation {
    v1::Utilisation { cpu: cpu as f32, memory: memory as f32, pods: pods as f32 }
}

/// The API's name for each reason, which metrics use too. `None` is that no cluster is registered.
pub(crate) fn reason_name(reason: Option<RejectionReason>) -> &'static str {
    let name = reason.map(|reason| v1::RejectionReason::from(reason).as_str_name());
    name.map_or("NO_CLUSTER", |name| name.trim_start_matches("REJECTION_REASON_"))
}

pub(crate) fn rejection_reasons() -> impl Iterator<Item = Option<RejectionReason>> {
    let all = (0..=u8::MAX.into()).filter_map(|number: i32| number.try_into().ok());
    all.map(v1::RejectionReason::known)
}

pub(crate) fn environment(environment: &Environment, is_suspended: bool) -> v1::Environment {
    let state = match environment.state {
        EnvironmentState::Running if is_suspended => v1::EnvironmentState::Suspended,
        EnvironmentState::Pending => v1::EnvironmentState::Pending,
        EnvironmentState::Deploying => v1::EnvironmentState::Deploying,
        EnvironmentState::Running => v1::EnvironmentState::Running,
        EnvironmentState::Pausing => v1::EnvironmentState::Pausing,
        EnvironmentState::Paused => v1::EnvironmentState::Paused,
        EnvironmentState::Resuming => v1::EnvironmentState::Resuming,
        EnvironmentState::Deleting => v1::EnvironmentState::Deleting,
        EnvironmentState::Failed => v1::EnvironmentState::Failed,
    };
    v1::Environment {
        tenant: environment.key.tenant.to_string(),
        name: environment.key.name.to_string(),
        state: state.into(),
        message: environment.message.clone(),
        cluster: environment.cluster.to_string(),
        namespace: environment.namespace.to_string(),
        allocation_id: environment.allocation.to_string(),
        revision: environment.current().unwrap_or(0),
        operation_id: environment.operation.to_string(),
        create_time: Some(timestamp(environment.create_time)),
    }
}

pub(crate) fn reassignment(moved: &Reassignment) -> v1::Reassignment {
    let Reassignment { old, replacement, decision, warnings, .. } = moved;
    let earlier = replacement.as_ref().map(|replacement| replacement.decision);
    let outcome = decision.as_ref().map_or(v1::Outcome::Placed, |decision| decision.outcome.into());
    let refusal = decision.as_ref().and_then(Decision::refusal).map(|refusal| {
        let waits = old.workload.is_of_placement && refusal.reason != Reason::ForbiddenTransition;
        format!("{refusal}{}", if waits { "; its placement waits in the queue" } else { "" })
    });
    v1::Reassignment {
        allocation: Some(allocation(old)),
        replacement: replacement.as_deref().map(allocation),
        decision_id: text(decision.as_ref().map_or(earlier, |decision| decision.id)),
        outcome: outcome.into(),
        message: refusal.unwrap_or_default(),
        warning_details: warning_details(warnings),
        warnings: texts(warnings),
    }
}

/// A dry run's replacements and decisions do not exist, so they are shown without ids.
pub(crate) fn planned_reassignment(planned: &Reassignment) -> v1::Reassignment {
    let mut planned = planned.clone();
    let Some(decision) = &mut planned.decision else { return reassignment(&planned) };
    decision.id = None;
    let replacement = prospect(decision);
    let mut shown = v1::Reassignment { replacement, ..reassignment(&planned) };
    shown.allocation.iter_mut().for_each(|old| old.replaced_by.clear());
    shown
}
