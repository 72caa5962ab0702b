//! Stops all that runs in some namespaces. Whatever is changed has been noted first.

use std::time::Duration;

use berth_kube::objects::{ObjectError, ObjectExt, ObjectRef, ResourceExt};
use berth_kube::workloads::{Kind, Scale, Workload};
use berth_model::{StorageUser, listed};
use berth_operations::{Failure, FailureReason, Run};
use berth_store::Cause;

use super::context::{ClusterContext, Undo};
use super::failures::Failures;
use super::namespaces::Target;
use super::{bindings, pods, storage, workloads, zero_quota};

const QUOTA: &str = "set a quota of zero";
const BINDINGS: &str = "withdraw credentials";
const WORKLOADS: &str = "stop workloads";
const PODS: &str = "delete pods";
const USER: &str = "disable the storage user";
const CHECK: &str = "check that no pod runs";
pub(super) const STEPS: [&str; 6] = [QUOTA, BINDINGS, WORKLOADS, PODS, USER, CHECK];

const ADMISSION_LIMIT: Duration = Duration::from_secs(30);
/// Pods get their own grace period. One that takes longer is left to the sweep.
const TERMINATION_LIMIT: Duration = Duration::from_mins(3);

#[derive(Clone, Copy)]
enum Phase {
    CreateQuota,
    AwaitQuota,
    Bindings,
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
    let mut failures = Failures::default();
    failures.check(
        run.step(QUOTA, || in_each(run, targets, &[Phase::CreateQuota, Phase::AwaitQuota])).await,
    );
    failures.check(run.step(BINDINGS, || in_each(run, targets, &[Phase::Bindings])).await);
    failures.check(run.step(WORKLOADS, || in_each(run, targets, &[Phase::Workloads])).await);
    failures.check(run.step(PODS, || in_each(run, targets, &[Phase::Pods])).await);
    // Without all of those, pods may keep coming back.
    let is_worth_waiting = failures.is_empty();
    failures.check(run.step(USER, || storage::disable(run, cause, user)).await);
    if is_worth_waiting {
        failures.check(run.step(CHECK, || in_each(run, targets, &[Phase::Check])).await);
    }
    failures.finish()
}

async fn in_each(run: &Run, targets: &[Target], phases: &[Phase]) -> Result<(), Failure> {
    if targets.is_empty() {
        return Ok(());
    }
    let (context, mut failures) = (ClusterContext::open(run).await?, Failures::default());
    let mut going: Vec<&Target> = targets.iter().collect();
    for phase in phases {
        for target in std::mem::take(&mut going) {
            if target.exists(&context.objects).await? {
                going.extend(failures.check(context.stop(target, *phase).await).map(|()| target));
            }
        }
    }
    failures.finish()
}

impl ClusterContext<'_> {
    async fn stop(&self, target: &Target, phase: Phase) -> Result<(), Failure> {
        let name = &target.name;
        match phase {
            Phase::CreateQuota => zero_quota::create(&self.objects, name).await?,
            Phase::AwaitQuota => {
                while !zero_quota::is_enforced(&self.objects, name).await? {
                    let what = format!("the cluster to enforce the quota in {name}");
                    self.pause(&what, ADMISSION_LIMIT, FailureReason::QuotaNotEnforced).await?;
                }
            }
            Phase::Bindings => {
                let found = bindings::of(&self.objects, name).await?;
                let notes: Vec<_> = found
                    .iter()
                    .map(|it| (it.uid_str(), Undo::Create(bindings::manifest(it))))
                    .collect();
                self.remember(&target.subject(), &notes).await?;
                for binding in &found {
                    self.objects.delete_live(binding).await?;
                }
            }
            Phase::Workloads => {
                let mut failures = Failures::default();
                for kind in workloads::STOPPED {
                    failures.check(self.stop_all(target, kind).await);
                }
                failures.finish()?;
            }
            Phase::Pods => drop(self.delete_pods(target).await?),
            Phase::Check => {
                while let left @ [_, ..] = &self.delete_pods(target).await?[..] {
                    let what = format!("pods in {name} to end: {}", listed(left));
                    self.pause(&what, TERMINATION_LIMIT, FailureReason::PodsRemain).await?;
                }
            }
        }
        Ok(())
    }

    async fn stop_all(&self, target: &Target, kind: Kind) -> Result<(), Failure> {
        let mut controllers = target.list(&self.objects, kind).await?;
        controllers.retain(workloads::is_to_be_stopped);
        // Those that are stopped already are noted too, and so are stopped after the resume.
        let scaled: Vec<_> = controllers.iter().filter_map(|it| Some((it, it.scale()?))).collect();
        let mut notes = Vec::new();
        for (controller, scale) in &scaled {
            notes.push((controller.uid_str(), Undo::Set(ObjectRef::of_live(controller), *scale)));
        }
        self.remember(&target.subject(), &notes).await?;
        let mut failures = Failures::default();
        for (controller, scale) in scaled {
            failures.check(self.objects.set_scale(controller, scale.stopped()).await);
        }
        failures.finish()
    }

    /// Returns the names of the pods that had not ended. Those that have finished stay.
    async fn delete_pods(&self, target: &Target) -> Result<Vec<String>, Failure> {
        let mut running = target.list(&self.objects, Kind::Pod).await?;
        running.retain(|pod| !pod.is_finished());
        let mut notes = Vec::new();
        for pod in running.iter().filter(|pod| pods::is_bare(pod)) {
            notes.push((pod.uid_str(), Undo::Create(pods::manifest(pod))));
        }
        self.remember(&target.subject(), &notes).await?;

        let mut failures = Failures::default();
        for pod in running.iter().filter(|pod| !pod.is_terminating()) {
            failures.check(self.delete_pod(pod).await);
        }
        failures.finish()?;
        Ok(running.iter().map(|pod| pod.name_any()).collect())
    }

    async fn delete_pod(&self, pod: &Workload) -> Result<(), ObjectError> {
        // A Job counts as failed any pod that it did not delete itself, and may then give up.
        if let Some(owner) = pod.controller().filter(|owner| owner.kind == "Job") {
            let job = ObjectRef::new("batch/v1", "Job", pod.namespace().as_deref(), &owner.name);
            let is_about_to = |job: Workload| {
                job.uid_str() == owner.uid
                    && job.scale() == Some(Scale::Suspend(true))
                    && workloads::is_to_be_stopped(&job)
                    && !job.is("Suspended")
            };
            if self.objects.workload(&job).await?.is_some_and(is_about_to) {
                return Ok(());
            }
        }
        self.objects.delete_live(pod).await
    }
}
