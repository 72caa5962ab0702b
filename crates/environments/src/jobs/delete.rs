//! Removes an environment: its services in order, then its namespace, and last its allocation.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_kube::objects::{ObjectExt, ObjectRef, Objects, ResourceExt, WaitError};
use berth_kube::workloads::{Kind, Workload};
use berth_model::environment::EnvironmentState;
use berth_model::{Reason, listed};
use berth_operations::{Failure, Retry, Run};

use super::context::EnvironmentContext;
use crate::EnvironmentInput;
use crate::stage::{STATEFUL, STATELESS, Stage, Wave};
use crate::workloads::RootOwner;

const NAMES_SHOWN: usize = 10;

pub(super) async fn delete(run: &Run, input: &EnvironmentInput) -> Result<(), Failure> {
    let context = EnvironmentContext::begin(run, input, EnvironmentState::Deleting).await?;
    run.plan([STATELESS.name, STATEFUL.name, "verify", "namespace", "release"]);
    let steps = async {
        // Once pods have outstayed one timeout, the namespace's is the only other.
        let mut timeout = context.timeout;
        for stage in [STATELESS, STATEFUL] {
            if !run.step(stage.name, || context.remove(stage, timeout)).await? {
                timeout = Duration::ZERO;
            }
        }
        run.step("verify", || context.verify_removal()).await?;
        run.step("namespace", || context.remove_namespace()).await
    };
    match steps.await {
        Ok(()) => run.cleanup("release", || context.forget()).await,
        failed => context.end(EnvironmentState::Failed, failed).await,
    }
}

impl EnvironmentContext<'_> {
    /// The cluster, unless it has been deleted from Berth or has no such namespace.
    async fn occupied(&self) -> Result<Option<Objects>, Failure> {
        match self.objects().await {
            Ok(objects) => Ok(self.managed.find(&objects).await?.map(|_| objects)),
            Err(failure) if failure.is(Reason::ClusterNotFound) => {
                let (cluster, namespace) = (&self.before.cluster, &self.managed.namespace);
                self.run.warn(&format!(
                    "{cluster} is no longer registered, so its namespace {namespace} stays"
                ));
                Ok(None)
            }
            Err(failure) => Err(failure),
        }
    }

    /// Returns whether the stage's pods ended in time.
    async fn remove(&self, stage: Stage, timeout: Duration) -> Result<bool, Failure> {
        let Some(objects) = self.occupied().await? else { return Ok(true) };
        let mut is_in_time = true;
        for wave in stage.waves.iter().rev() {
            let mut unstoppable = BTreeSet::new();
            for live in self.workloads(&objects).await?.of_wave(*wave) {
                if !self.remove_workload(&objects, live).await? {
                    unstoppable.insert(live.uid_str().to_owned());
                }
            }
            let must_go = |owner: &RootOwner<'_>| match owner {
                RootOwner::Workload(live) => {
                    Wave::of_live(live) == *wave && !unstoppable.contains(live.uid_str())
                }
                other => other.is_deleted(),
            };
            let timeout = if is_in_time { timeout } else { Duration::ZERO };
            match self.until_stopped(&objects, timeout, must_go).await {
                Err(WaitError::Stuck { .. }) => is_in_time = false,
                stopped => stopped?,
            }
        }
        Ok(is_in_time)
    }

    /// Returns whether its pods will end. One that will not go is scaled to zero instead.
    async fn remove_workload(&self, objects: &Objects, live: &Workload) -> Result<bool, Failure> {
        let reference = ObjectRef::of_live(live);
        match objects.delete_live(live).await.map_err(Failure::from) {
            Ok(()) if live.finalizers().is_empty() => return Ok(true),
            Ok(()) => self.run.warn(&format!("{reference} stays until its finalizers are done")),
            Err(failure) if failure.retry == Retry::Never => {
                self.run.warn(&format!("{reference} was not deleted: {failure}"))
            }
            Err(failure) => return Err(failure),
        }
        Ok(live.kind() != Kind::Pod && objects.pause(live).await.is_ok())
    }

    async fn verify_removal(&self) -> Result<(), Failure> {
        let Some(objects) = self.occupied().await? else { return Ok(()) };
        let all = self.workloads(&objects).await?;
        let pods: Vec<_> =
            all.running_pods().map(|(pod, _)| ObjectRef::of_live(pod)).take(NAMES_SHOWN).collect();
        if !pods.is_empty() {
            self.run.warn(&format!("left to go with the namespace: {}", listed(pods)));
        }
        Ok(())
    }

    async fn remove_namespace(&self) -> Result<(), Failure> {
        let Some(objects) = self.occupied().await? else { return Ok(()) };
        self.managed.remove(&objects).await?;
        let Err(mut failure) = self.managed.until_removed(&objects, self.wait()).await else {
            return Ok(());
        };
        // The namespace's status counts what is left, and does not name it.
        let mut kinds = self.before.kinds.clone();
        kinds.extend(
            ["Pod", "PersistentVolumeClaim"].map(|kind| ("v1".to_owned(), kind.to_owned())),
        );
        let mut left = Vec::new();
        if failure.retry == Retry::Never {
            for (api_version, kind) in kinds {
                let found = objects
                    .list(&api_version, &kind, Some(self.managed.namespace.as_str()), "")
                    .await;
                left.extend(found.unwrap_or_default().iter().map(ObjectRef::of_live));
            }
        }
        if !left.is_empty() {
            left.truncate(NAMES_SHOWN);
            failure.message = format!("{}; still there: {}", failure.message, listed(left));
        }
        Err(failure)
    }
}
