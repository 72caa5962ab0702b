//! Undoes what a suspension did in some namespaces, note by note.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_kube::objects::{ObjectError, ObjectExt, ObjectRef, Write};
use berth_kube::workloads::{Scale, Workload};
use berth_model::{Namespace, StorageUser};
use berth_operations::{Failure, FailureReason, Run};
use berth_proto::internal::RetakeRoomRequest;
use berth_store::{Cause, Restraint, Subject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::{ClusterContext, Undo};
use super::failures::Failures;
use super::namespaces::Target;
use super::workloads::{self, POD_MAKERS, STOPPED};
use super::{bindings, leader, storage, zero_quota};

const USER: &str = "enable the storage user";
const CAPACITY: &str = "take the room";
const QUOTA: &str = "lift the quota";
const WORKLOADS: &str = "start workloads";
const PODS: &str = "recreate pods";
const FORGET: &str = "forget the suspension";
pub(super) const STEPS: [&str; 6] = [USER, CAPACITY, QUOTA, WORKLOADS, PODS, FORGET];

/// Admission may cache a namespace's quotas for 30 s.
const ADMISSION_LIMIT: Duration = Duration::from_secs(45);
const TERMINATION_LIMIT: Duration = Duration::from_mins(3);
const NUDGE: &str = "berth.dev/resumed";

/// The namespaces of a resume.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ResumeScope {
    /// Namespaces that it starts again.
    pub(super) freed: Vec<Target>,
    /// Namespaces that stay suspended for another cause.
    pub(super) kept: Vec<Target>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Quota,
    Workloads,
    Pods,
}

/// Without the capacity nothing is started. With it, every step is tried in every namespace.
pub(super) async fn restore(
    run: &Run,
    cause: &Cause,
    scope: &ResumeScope,
    user: &StorageUser,
) -> Result<(), Failure> {
    let mut failures = Failures::default();
    failures.check(run.step(USER, || storage::enable(run, cause, user)).await);
    if failures.check(run.step(CAPACITY, || reserve_capacity(run, scope)).await).is_some() {
        for (step, phase) in
            [(QUOTA, Phase::Quota), (WORKLOADS, Phase::Workloads), (PODS, Phase::Pods)]
        {
            failures.check(run.step(step, || in_each(run, &scope.freed, phase)).await);
        }
    }
    failures.finish()?;
    run.step(FORGET, || async {
        let cluster = run.cluster(run.cluster_name()?).await?;
        let (restraints, mut writes) = (run.store().restraints(&cluster), Vec::new());
        for target in &scope.freed {
            writes.extend(restraints.clear(&target.subject()));
        }
        for target in &scope.kept {
            writes.push(restraints.remove(&target.subject(), cause));
        }
        run.apply(writes).await
    })
    .await
}

async fn reserve_capacity(run: &Run, scope: &ResumeScope) -> Result<(), Failure> {
    let kept_namespaces = scope.kept.iter().map(|target| target.name.to_string()).collect();
    let request = RetakeRoomRequest { claim: Some(run.claim()), kept_namespaces };
    for warning in leader(run).await?.retake_room(request).await?.into_inner().warnings {
        run.warn(&warning);
    }
    Ok(())
}

async fn in_each(run: &Run, targets: &[Target], phase: Phase) -> Result<(), Failure> {
    if targets.is_empty() {
        return Ok(());
    }
    let (context, mut failures) = (ClusterContext::open(run).await?, Failures::default());
    for target in targets {
        if target.exists(&context.objects).await? {
            failures.check(match phase {
                Phase::Quota => context.reopen(target).await,
                Phase::Workloads | Phase::Pods => context.undo_all(target, phase).await,
            });
        }
    }
    failures.finish()
}

impl ClusterContext<'_> {
    /// The namespaces that `cause` has stopped. Some may be gone.
    pub(super) async fn restrained(&self, cause: &Cause) -> Result<BTreeSet<Target>, Failure> {
        let target = |restraint: Restraint| match restraint.subject {
            Subject::Namespace(name, uid) => Some(Target { name, uid }),
            Subject::StorageUser(_) => None,
        };
        Ok(self.restraints().by(cause).await?.into_iter().filter_map(target).collect())
    }

    /// Splits the namespaces that `cause` has stopped, whatever their labels now say, and the `others`
    /// that it might have, into those to start and those that another cause keeps suspended.
    pub(super) async fn scope(
        &self,
        cause: &Cause,
        others: Vec<Target>,
    ) -> Result<ResumeScope, Failure> {
        let (mut targets, mut scope) = (self.restrained(cause).await?, ResumeScope::default());
        targets.extend(others);
        for target in targets {
            let restraints = self.restraints().on(&target.subject()).await?;
            match restraints.into_iter().find(|restraint| restraint.cause != *cause) {
                Some(other) if target.exists(&self.objects).await? => {
                    self.run.warn(&stays_suspended(&target.name, &other.cause));
                    scope.kept.push(target);
                }
                _ => scope.freed.push(target),
            }
        }
        Ok(scope)
    }

    async fn reopen(&self, target: &Target) -> Result<(), Failure> {
        zero_quota::delete(&self.objects, &target.name).await?;
        if self.restraints().on(&target.subject()).await?.is_empty() {
            return Ok(());
        }
        while !zero_quota::is_lifted(&self.objects, &target.name).await? {
            let what = format!("the cluster to admit pods in {}", target.name);
            self.pause(&what, ADMISSION_LIMIT, FailureReason::QuotaNotLifted).await?;
        }
        let mut failures = Failures::default();
        for kind in POD_MAKERS {
            for controller in
                failures.check(target.list(&self.objects, kind).await).unwrap_or_default()
            {
                if workloads::wants_pods(&controller) {
                    failures.check(self.nudge(&controller).await);
                }
            }
        }
        failures.finish()
    }

    /// Any change makes a controller that has been backing off try again at once.
    async fn nudge(&self, controller: &Workload) -> Result<(), ObjectError> {
        let reference = ObjectRef::of_live(controller);
        for value in [json!("true"), Value::Null] {
            let patch = json!({"metadata": {"annotations": {NUDGE: value}}});
            match self.objects.merge_patch(&reference, &patch).await {
                Ok(_) | Err(ObjectError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Controllers start in the opposite order to that in which they stopped.
    async fn undo_all(&self, target: &Target, phase: Phase) -> Result<(), Failure> {
        let (subject, mut failures) = (target.subject(), Failures::default());
        let mut notes = Vec::from_iter(self.recall(&subject).await?);
        notes.sort_by_key(|(_, undo)| match undo {
            Undo::Set(object, _) => {
                STOPPED.iter().rev().position(|&kind| object.kind == <&str>::from(kind))
            }
            Undo::Create(_) | Undo::Enable => None,
        });
        for (old_uid, undo) in &notes {
            let outcome = match (undo, phase) {
                (Undo::Set(object, scale), Phase::Workloads) => {
                    self.rescale(object, old_uid, *scale).await
                }
                (Undo::Create(binding), Phase::Workloads) if binding["kind"] == bindings::KIND => {
                    self.recreate(binding).await
                }
                (Undo::Create(pod), Phase::Pods) => self.recreate(pod).await,
                _ => continue,
            };
            if failures.check(outcome).is_some() {
                self.forget(&subject, old_uid).await?;
            }
        }
        failures.finish()
    }

    async fn rescale(&self, object: &ObjectRef, uid: &str, scale: Scale) -> Result<(), Failure> {
        if let Some(live) = self.objects.workload(object).await?.filter(|it| it.uid_str() == uid) {
            self.objects.set_scale(&live, scale).await?;
        }
        Ok(())
    }

    /// An object that has the name is the old one, never deleted, or its successor.
    async fn recreate(&self, pod: &Value) -> Result<(), Failure> {
        let reference = ObjectRef::of(pod)?;
        while let Some(live) = self.objects.get(&reference).await? {
            if !live.is_terminating() {
                return Ok(());
            }
            let what = format!("the old {reference} to end");
            self.pause(&what, TERMINATION_LIMIT, FailureReason::PodsRemain).await?;
        }
        match self.objects.create(pod, Write::Commit).await {
            Ok(_) => Ok(()),
            // Another of the cluster's API servers may not have seen the quota go.
            Err(error) if zero_quota::has_refused(&error) => {
                Err(Failure::transient(FailureReason::QuotaNotLifted, error.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }
}

pub(super) fn stays_suspended(namespace: &Namespace, cause: &Cause) -> String {
    match cause {
        Cause::Tenant(tenant) => {
            format!("namespace {namespace} stays suspended with tenant {tenant}")
        }
        Cause::Annotation(_) => format!("namespace {namespace} stays suspended by its annotation"),
    }
}
