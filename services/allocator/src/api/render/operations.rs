//! Operations, and what one would do to each object.

use berth_kube::objects::diff::{Change, FieldChange, Planned};
use berth_model::operation::{Operation, OperationState, Step};
use berth_proto::{timestamp, v1};

use super::text;

pub(crate) fn operation(operation: &Operation) -> v1::Operation {
    let (spec, progress) = (&operation.spec, &operation.progress);
    let step = |step: &Step| v1::OperationStep {
        name: step.name.clone(),
        state: v1::StepState::from(step.state).into(),
        message: step.message.clone(),
        attempts: step.attempts,
        start_time: step.start_time.map(timestamp),
        end_time: step.end_time.map(timestamp),
    };
    let error = progress.error.clone().map(|error| v1::OperationError {
        step: error.step,
        reason: error.reason,
        message: error.message,
    });
    let unbegun = || v1::OperationError {
        step: String::new(),
        reason: operation.state.to_string(),
        message: "it was cancelled before it began".into(),
    };
    v1::Operation {
        id: spec.id.to_string(),
        state: v1::OperationState::from(operation.state).into(),
        error: error.or_else(|| (operation.state == OperationState::Cancelled).then(unbegun)),
        kind: spec.task.kind.to_string(),
        cluster: text(spec.task.cluster.as_ref()),
        tenant: text(spec.task.tenant.as_ref()),
        subject: spec.task.subject.clone(),
        steps: progress.steps.iter().map(step).collect(),
        warnings: progress.warnings.clone(),
        cancel_requested: operation.is_cancel_requested,
        caller: spec.origin.caller.clone(),
        parent: text(spec.origin.parent),
        retry_of: text(spec.origin.retry_of),
        create_time: Some(timestamp(spec.create_time)),
        start_time: progress.start_time.map(timestamp),
        end_time: operation.end_time.map(timestamp),
    }
}

pub(crate) fn planned(
    Planned { step, object, change, manifest }: Planned<impl ToString>,
) -> v1::PlannedObject {
    let field = |FieldChange { path, before, after }| v1::FieldChange {
        path,
        before: before.to_string(),
        after: after.to_string(),
    };
    let (change, fields) = match change {
        Change::Create => (v1::ObjectChange::Create, Vec::new()),
        Change::Update(fields) => (v1::ObjectChange::Update, fields),
        Change::Unchanged => (v1::ObjectChange::Unchanged, Vec::new()),
        Change::Delete => (v1::ObjectChange::Delete, Vec::new()),
        Change::NotOwned => (v1::ObjectChange::NotOwned, Vec::new()),
    };
    v1::PlannedObject {
        step: step.to_string(),
        api_version: object.api_version,
        kind: object.kind,
        namespace: object.namespace.unwrap_or_default(),
        name: object.name,
        change: change.into(),
        fields: fields.into_iter().map(field).collect(),
        manifest: text(manifest),
    }
}
