//! Starting the operations on a cluster's machines: wait, upgrade, pause, resume and tear down.

use berth_machines::lifecycle::{Pause, Plan, Remnant, Resume, TearDown, Upgrade, WaitForWorkers};
use berth_model::operation::{Lane, Operation, OperationKind, Task};
use berth_model::{ClusterName, Error, listed};
use serde::Serialize;

use crate::{Control, Once, Reply, Result};

/// An operation, and what was found in the cluster before it was started.
type Started<T = ()> = (Operation, T);

fn task(kind: OperationKind, cluster: &ClusterName, subject: &str, input: &impl Serialize) -> Task {
    let input = berth_operations::input(input);
    Task { subject: subject.into(), input, ..Task::on_cluster(kind, cluster.clone()) }
}

impl Control {
    /// Starts `task` if `check` passes. A retry is not checked again, since the first call's own
    /// work may by now forbid it.
    async fn start_checked<T: Send + 'static>(
        &self,
        task: Task,
        once: Once<Started<T>>,
        check: impl Future<Output = Result<T>>,
    ) -> Result<Reply<Started<T>>> {
        if let Some(reply) = self.replay(&once).await? {
            return Ok(reply);
        }
        let found = check.await?;
        self.start(once, |state| Ok((state.start_operation(task, None)?, found))).await
    }

    pub async fn wait_for_workers(
        &self,
        cluster: &ClusterName,
        wait: WaitForWorkers,
        once: Once<Started>,
    ) -> Result<Reply<Started>> {
        let subject = wait.group.as_deref().or(wait.version.as_deref()).unwrap_or_default();
        // In the cluster's own lane, it would hold up the very work that it waits for.
        let lane = Lane::Wait(cluster.clone(), getrandom::u64().unwrap_or_default());
        let task = Task { lane, ..task(OperationKind::WaitForWorkers, cluster, subject, &wait) };
        // Starting it is refused for a cluster that is not registered.
        self.start_checked(task, once, async { Ok(()) }).await
    }

    pub async fn plan_upgrade(&self, cluster: &ClusterName, upgrade: &Upgrade) -> Result<Plan> {
        Ok(self.machine_api(cluster).await?.plan_upgrade(&upgrade.version).await?)
    }

    pub async fn upgrade_cluster(
        &self,
        cluster: &ClusterName,
        upgrade: Upgrade,
        once: Once<Started<Plan>>,
    ) -> Result<Reply<Started<Plan>>> {
        let task = task(OperationKind::UpgradeCluster, cluster, &upgrade.version, &upgrade);
        self.start_checked(task, once, async {
            let plan = self.plan_upgrade(cluster, &upgrade).await?;
            plan.check().map(|()| plan)
        })
        .await
    }

    pub async fn pause_cluster(
        &self,
        cluster: &ClusterName,
        pause: Pause,
        once: Once<Started>,
    ) -> Result<Reply<Started>> {
        let task = task(OperationKind::PauseCluster, cluster, "", &pause);
        let check =
            async { Ok(pause.check(self.machines(), &self.registered(cluster).await?).await?) };
        self.start_checked(task, once, check).await
    }

    pub async fn resume_cluster(
        &self,
        cluster: &ClusterName,
        resume: Resume,
        once: Once<Started>,
    ) -> Result<Reply<Started>> {
        let task = task(OperationKind::ResumeCluster, cluster, "", &resume);
        self.start_checked(task, once, async { self.machine_api(cluster).await.map(drop) }).await
    }

    /// What a tear-down would delete.
    pub async fn survey_addons(
        &self,
        cluster: &ClusterName,
        teardown: &TearDown,
    ) -> Result<Vec<Remnant>> {
        Ok(teardown.survey(self.machines(), &self.registered(cluster).await?).await?)
    }

    /// `confirm` must be the cluster's name.
    pub async fn tear_down_cluster(
        &self,
        cluster: &ClusterName,
        teardown: TearDown,
        confirm: &str,
        once: Once<Started<Vec<Remnant>>>,
    ) -> Result<Reply<Started<Vec<Remnant>>>> {
        if confirm != self.registered(cluster).await?.name.as_str() {
            let problem = format!("must be {cluster}, since this deletes objects for good");
            return Err(Error::invalid("confirm", problem));
        }
        let task =
            task(OperationKind::TearDownCluster, cluster, &listed(&teardown.addons), &teardown);
        self.start_checked(task, once, self.survey_addons(cluster, &teardown)).await
    }
}
