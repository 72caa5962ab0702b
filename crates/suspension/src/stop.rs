//! Stops all that runs in some namespaces. Whatever is changed has been noted first.

use std::time::Duration;

use berth_kube::dynamic::{ObjectError, ObjectRef, text};
use berth_model::{StorageUser, listed};
use berth_operations::{Failure, Run};
use berth_store::Cause;
use serde_json::Value;

use super::faults::Faults;
use super::namespaces::Target;
use super::site::{Site, Undo, uid};
use super::workloads::{self, Setting, controller_of, has_condition, is_terminating};
use super::{barrier, pods, storage};

const QUOTA: &str = "set a quota of zero";
const WORKLOADS: &str = "stop workloads";
const PODS: &str = "delete pods";
const USER: &str = "disable the storage user";
const CHECK: &str = "check that no pod runs";
pub(super) const STEPS: [&str; 5] = [QUOTA, WORKLOADS, PODS, USER, CHECK];

const ADMISSION_LIMIT: Duration = Duration::from_secs(30);
/// Pods get their own grace period. One that takes longer is left to the sweep.
const TERMINATION_LIMIT: Duration = Duration::from_mins(3);
/// A controller that writes its status between a read and a patch makes the patch fail.
const PATCH_ATTEMPTS: usize = 5;

#[derive(Clone, Copy)]
enum Phase {
    Raise,
    Enforce,
    Workloads,
    Pods,
    Check,
}

/// Every step is tried, in every namespace, whatever became of the others.
pub(super) async fn stop(
    run: &Run,
    cause: &Cause,
    targets: &[Target],
    user: &StorageUser,
) -> Result<(), Failure> {
    let mut faults = Faults::default();
    faults.note(run.step(QUOTA, || in_each(run, targets, &[Phase::Raise, Phase::Enforce])).await);
    faults.note(run.step(WORKLOADS, || in_each(run, targets, &[Phase::Workloads])).await);
    faults.note(run.step(PODS, || in_each(run, targets, &[Phase::Pods])).await);
    // Without all three, pods may keep coming back.
    let is_worth_waiting = faults.is_empty();
    faults.note(run.step(USER, || storage::disable(run, cause, user)).await);
    if is_worth_waiting {
        faults.note(run.step(CHECK, || in_each(run, targets, &[Phase::Check])).await);
    }
    faults.finish()
}

async fn in_each(run: &Run, targets: &[Target], phases: &[Phase]) -> Result<(), Failure> {
    if targets.is_empty() {
        return Ok(());
    }
    let (site, mut faults) = (Site::open(run).await?, Faults::default());
    let mut going: Vec<&Target> = targets.iter().collect();
    for phase in phases {
        for target in std::mem::take(&mut going) {
            if target.exists(&site.objects).await? {
                going.extend(faults.note(site.stop(target, *phase).await).map(|()| target));
            }
        }
    }
    faults.finish()
}

impl Site<'_> {
    async fn stop(&self, target: &Target, phase: Phase) -> Result<(), Failure> {
        let name = &target.name;
        match phase {
            Phase::Raise => barrier::raise(&self.objects, name).await?,
            Phase::Enforce => {
                while !barrier::is_enforced(&self.objects, name).await? {
                    let what = format!("the cluster to enforce the quota in {name}");
                    self.pause(&what, ADMISSION_LIMIT, "QUOTA_NOT_ENFORCED").await?;
                }
            }
            Phase::Workloads => {
                let mut faults = Faults::default();
                for kind in workloads::STOPPED {
                    faults.note(self.stop_all(target, kind).await);
                }
                faults.finish()?;
            }
            Phase::Pods => drop(self.delete_pods(target).await?),
            Phase::Check => {
                while let left @ [_, ..] = &self.delete_pods(target).await?[..] {
                    let what = format!("pods in {name} to end: {}", listed(left));
                    self.pause(&what, TERMINATION_LIMIT, "PODS_REMAIN").await?;
                }
            }
        }
        Ok(())
    }

    async fn stop_all(&self, target: &Target, kind: (&str, &str)) -> Result<(), Failure> {
        let mut controllers = target.list(&self.objects, kind).await?;
        controllers.retain(workloads::is_to_be_stopped);
        // Those that are stopped already are noted too, and so are stopped after the resume.
        let mut notes = Vec::new();
        for controller in &controllers {
            notes.push((
                uid(controller),
                Undo::Set(ObjectRef::of(controller)?, Setting::of(controller)),
            ));
        }
        self.remember(&target.subject(), &notes).await?;
        let mut faults = Faults::default();
        for controller in &controllers {
            faults.note(self.set(controller.clone(), Setting::of(controller).stopped()).await);
        }
        faults.finish()
    }

    /// Gives a controller a setting, unless it has gone or been replaced since it was read.
    pub(super) async fn set(
        &self,
        mut controller: Value,
        setting: Setting,
    ) -> Result<(), ObjectError> {
        let (reference, mut attempts) = (ObjectRef::of(&controller)?, 0);
        while let Some(patch) = setting.patch_for(&controller) {
            attempts += 1;
            match self.objects.merge_patch(&reference, &patch).await {
                Ok(_) | Err(ObjectError::NotFound(_)) => break,
                Err(ObjectError::Conflict(_)) if attempts < PATCH_ATTEMPTS => {}
                Err(error) => return Err(error),
            }
            match self.objects.get(&reference).await? {
                Some(fresh) if uid(&fresh) == uid(&controller) => controller = fresh,
                _ => break,
            }
        }
        Ok(())
    }

    /// Returns the names of the pods that had not ended. Those that have finished stay.
    async fn delete_pods(&self, target: &Target) -> Result<Vec<String>, Failure> {
        let mut running = target.list(&self.objects, ("v1", "Pod")).await?;
        running.retain(pods::is_unfinished);
        let mut notes = Vec::new();
        for pod in running.iter().filter(|pod| pods::is_bare(pod)) {
            notes.push((uid(pod), Undo::Create(pods::manifest(pod))));
        }
        self.remember(&target.subject(), &notes).await?;

        let mut faults = Faults::default();
        for pod in &running {
            faults.note(self.delete_pod(pod).await);
        }
        faults.finish()?;
        Ok(running.iter().map(|pod| text(&pod["metadata"]["name"]).into()).collect())
    }

    async fn delete_pod(&self, pod: &Value) -> Result<(), ObjectError> {
        if is_terminating(pod) {
            return Ok(());
        }
        let reference = ObjectRef::of(pod)?;
        // A Job counts as failed any pod that it did not delete itself, and may then give up.
        if let Some(owner) = controller_of(pod).filter(|owner| owner["kind"] == "Job") {
            let job = ObjectRef::new(
                "batch/v1",
                "Job",
                reference.namespace.as_deref(),
                text(&owner["name"]),
            );
            let is_about_to = |job: Value| {
                job["metadata"]["uid"] == owner["uid"]
                    && job["spec"]["suspend"] == true
                    && workloads::is_to_be_stopped(&job)
                    && !has_condition(&job, "Suspended")
            };
            if self.objects.get(&job).await?.is_some_and(is_about_to) {
                return Ok(());
            }
        }
        self.objects.delete(&reference, uid(pod)).await.map(drop)
    }
}
