//! Undoes what a suspension did in some namespaces, note by note.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_kube::dynamic::{ObjectError, ObjectRef, Write};
use berth_model::{Namespace, StorageUser};
use berth_operations::{Failure, Run};
use berth_proto::internal::RetakeRoomRequest;
use berth_store::{Cause, Subject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::faults::Faults;
use super::namespaces::Target;
use super::site::{Site, Undo, uid};
use super::workloads::{self, POD_MAKERS, STOPPED, is_terminating};
use super::{barrier, leader, storage};

const USER: &str = "enable the storage user";
const ROOM: &str = "take the room";
const QUOTA: &str = "lift the quota";
const WORKLOADS: &str = "start workloads";
const PODS: &str = "recreate pods";
const FORGET: &str = "forget the suspension";
pub(super) const STEPS: [&str; 6] = [USER, ROOM, QUOTA, WORKLOADS, PODS, FORGET];

/// Admission may cache a namespace's quotas for 30 s.
const ADMISSION_LIMIT: Duration = Duration::from_secs(45);
const TERMINATION_LIMIT: Duration = Duration::from_mins(3);
const NUDGE: &str = "berth.dev/resumed";

/// The namespaces of a resume.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Survey {
    /// Those that it starts again.
    pub(super) freed: Vec<Target>,
    /// Those that stay suspended for another cause.
    pub(super) kept: Vec<Target>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Quota,
    Workloads,
    Pods,
}

/// Without the room nothing is started. With it, every step is tried in every namespace.
pub(super) async fn restore(
    run: &Run,
    cause: &Cause,
    survey: &Survey,
    user: &StorageUser,
) -> Result<(), Failure> {
    let mut faults = Faults::default();
    faults.note(run.step(USER, || storage::enable(run, cause, user)).await);
    if faults.note(run.step(ROOM, || take_room(run, survey)).await).is_some() {
        for (step, phase) in
            [(QUOTA, Phase::Quota), (WORKLOADS, Phase::Workloads), (PODS, Phase::Pods)]
        {
            faults.note(run.step(step, || in_each(run, &survey.freed, phase)).await);
        }
    }
    faults.finish()?;
    run.step(FORGET, || async {
        let cluster = run.cluster(run.cluster_name()?).await?;
        let (restraints, mut writes) = (run.store().restraints(&cluster), Vec::new());
        for target in &survey.freed {
            writes.extend(restraints.clear(&target.subject()));
        }
        for target in &survey.kept {
            writes.push(restraints.remove(&target.subject(), cause));
        }
        run.apply(writes).await
    })
    .await
}

async fn take_room(run: &Run, survey: &Survey) -> Result<(), Failure> {
    let kept_namespaces = survey.kept.iter().map(|target| target.name.to_string()).collect();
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
    let (site, mut faults) = (Site::open(run).await?, Faults::default());
    for target in targets {
        if target.exists(&site.objects).await? {
            faults.note(match phase {
                Phase::Quota => site.reopen(target).await,
                Phase::Workloads | Phase::Pods => site.undo_all(target, phase).await,
            });
        }
    }
    faults.finish()
}

impl Site<'_> {
    /// Sorts what `cause` has stopped, whatever its labels now say, and the `others` that it might
    /// have.
    pub(super) async fn survey(
        &self,
        cause: &Cause,
        others: Vec<Target>,
    ) -> Result<Survey, Failure> {
        let (mut targets, mut survey) = (BTreeSet::from_iter(others), Survey::default());
        for restraint in self.restraints().by(cause).await? {
            if let Subject::Namespace(name, uid) = restraint.subject {
                targets.insert(Target { name, uid });
            }
        }
        for target in targets {
            let restraints = self.restraints().on(&target.subject()).await?;
            match restraints.into_iter().find(|restraint| restraint.cause != *cause) {
                Some(other) if target.exists(&self.objects).await? => {
                    self.run.warn(&stays_suspended(&target.name, &other.cause));
                    survey.kept.push(target);
                }
                _ => survey.freed.push(target),
            }
        }
        Ok(survey)
    }

    async fn reopen(&self, target: &Target) -> Result<(), Failure> {
        barrier::lower(&self.objects, &target.name).await?;
        if self.restraints().on(&target.subject()).await?.is_empty() {
            return Ok(());
        }
        while !barrier::is_lifted(&self.objects, &target.name).await? {
            let what = format!("the cluster to admit pods in {}", target.name);
            self.pause(&what, ADMISSION_LIMIT, "QUOTA_NOT_LIFTED").await?;
        }
        let mut faults = Faults::default();
        for kind in POD_MAKERS {
            for controller in
                faults.note(target.list(&self.objects, kind).await).unwrap_or_default()
            {
                if workloads::wants_pods(&controller) {
                    faults.note(self.nudge(&controller).await);
                }
            }
        }
        faults.finish()
    }

    /// Any change makes a controller that has been backing off try again at once.
    async fn nudge(&self, controller: &Value) -> Result<(), ObjectError> {
        let reference = ObjectRef::of(controller)?;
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
        let (subject, mut faults) = (target.subject(), Faults::default());
        let mut notes = Vec::from_iter(self.recall(&subject).await?);
        notes.sort_by_key(|(_, undo)| match undo {
            Undo::Set(object, _) => STOPPED.iter().rev().position(|(_, kind)| *kind == object.kind),
            Undo::Create(_) | Undo::Enable => None,
        });
        for (old_uid, undo) in &notes {
            let outcome = match (undo, phase) {
                (Undo::Set(object, setting), Phase::Workloads) => {
                    match self.objects.get(object).await {
                        Ok(Some(live)) if uid(&live) == old_uid => {
                            self.set(live, *setting).await.map_err(Into::into)
                        }
                        Ok(_) => Ok(()),
                        Err(error) => Err(error.into()),
                    }
                }
                (Undo::Create(pod), Phase::Pods) => self.recreate(pod).await,
                _ => continue,
            };
            if faults.note(outcome).is_some() {
                self.forget(&subject, old_uid).await?;
            }
        }
        faults.finish()
    }

    /// A pod that has the name is the old one, never deleted, or its successor.
    async fn recreate(&self, pod: &Value) -> Result<(), Failure> {
        let reference = ObjectRef::of(pod)?;
        while let Some(live) = self.objects.get(&reference).await? {
            if !is_terminating(&live) {
                return Ok(());
            }
            self.pause(&format!("the old {reference} to end"), TERMINATION_LIMIT, "PODS_REMAIN")
                .await?;
        }
        match self.objects.create(pod, Write::Commit).await {
            Ok(_) => Ok(()),
            // Another of the cluster's API servers may not have seen the quota go.
            Err(error) if barrier::has_refused(&error) => {
                Err(Failure::transient("QUOTA_NOT_LIFTED", error.to_string()))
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
