//! Takes a cluster to another version: its control plane, and then its groups one at a time.

use std::time::Duration;

use berth_health::Target;
use berth_kube::objects::Pending;
use berth_model::{AtField, Reason, listed};
use berth_operations::{Failure, FailureReason};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{ControlPlaneStep, Job, Plan};
use crate::release::lags;
use crate::{MachineApi, Release, Spec};

const CONTROL_PLANE_STEP: &str = "control plane";

/// The input of an upgrade.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upgrade {
    /// As the caller spelled it, since a distribution's suffix is part of it.
    pub version: String,
    /// How long the control plane may take, and how long a group may go without progress.
    pub timeout: Duration,
}

fn group_step(name: &str) -> String {
    format!("node group {name}")
}

impl Upgrade {
    pub(super) async fn perform(&self, job: Job<'_>) -> Result<(), Failure> {
        let (run, target): (_, Target) = (job.run, self.version.parse().at("version")?);
        let work = async {
            let plan = run.step("plan", || self.plan(job)).await?;
            let is_due = plan.control_plane != ControlPlaneStep::Done;
            run.plan(is_due.then_some(CONTROL_PLANE_STEP));
            run.plan(plan.groups.iter().map(|group| group_step(&group.name)));
            if is_due {
                run.step(CONTROL_PLANE_STEP, || self.control_plane(job, target)).await?;
            }
            for group in &plan.groups {
                run.step(&group_step(&group.name), || self.group(job, &group.name, target)).await?;
            }
            Ok(())
        };
        job.without_placements("upgrade", &format!("it is being upgraded to {target}"), work).await
    }

    async fn plan(&self, job: Job<'_>) -> Result<Plan, Failure> {
        let plan = job.open().await?.plan_upgrade(&self.version).await?;
        plan.check()?;
        plan.warnings.iter().for_each(|warning| job.run.warn(warning));
        Ok(plan)
    }

    async fn control_plane(&self, job: Job<'_>, target: Target) -> Result<(), Failure> {
        let api = OnceCell::new();
        job.until(self.timeout, || async {
            self.advance_control_plane(job.open_once(&api).await?, target).await
        })
        .await
    }

    async fn advance_control_plane(
        &self,
        api: &MachineApi,
        target: Target,
    ) -> Result<Option<Pending>, Failure> {
        let managed = api.managed_control_plane().await?;
        if let Some(plane) = &managed {
            if plane.is_set_behind(target) {
                let release = Release::resolve(&self.version, &api.control_plane).at("version")?;
                api.set_version(plane, &release).await?;
            }
            if let Some(failure) = plane.failure() {
                let message = format!("{} has failed: {failure}", plane.reference);
                return Err(Failure::new(FailureReason::MachineFailed, message));
            }
            if let Some(what) = plane.pending(target) {
                return Ok(Some(Pending::new(what)));
            }
        }
        let who = if managed.is_some() { "Cluster API" } else { "the operator or the provider" };
        let running = api.cluster.release().await?.version;
        if running.is_behind(target) {
            let what = format!("{who} to upgrade the control plane from {running} to {target}");
            return Ok(Some(Pending::new(what)));
        }
        // `/version` speaks only for the member that happened to answer.
        let mut late = api.nodes().await?;
        late.retain(|node| {
            node.is_control_plane && (!node.ready || lags(&node.system.kubelet_version, target))
        });
        let names = listed(late.iter().map(|node| &node.name));
        let what = format!("{who} to bring the control plane's nodes to {target}: {names}");
        Ok((!late.is_empty()).then(|| Pending::new(what)))
    }

    async fn group(&self, job: Job<'_>, name: &str, target: Target) -> Result<(), Failure> {
        let api = job.open().await?;
        let upgraded = |old: &Spec| match lags(&old.kubelet_version, target) {
            true => Ok(Spec { kubelet_version: self.version.clone(), ..old.clone() }),
            false => Ok(old.clone()),
        };
        let look = || async {
            let Some(group) = api.find(name).await? else {
                job.run.warn(&format!("the node group {name} was deleted during the upgrade"));
                return Ok(None);
            };
            if lags(&group.spec.kubelet_version, target) {
                return Ok(Some(Pending::new(format!("{name} to be given the version {target}"))));
            }
            let snapshot = api.snapshot_of(group).await?;
            snapshot.check(Some(target))?;
            Ok(snapshot.pending(Some(target)))
        };
        // A topology hands the version on to its groups by itself.
        let group = api.find(name).await?;
        if group.is_some_and(|it| it.topology_name().is_none() && it.delete_time().is_none()) {
            match api.change(name, None, &upgraded).await.map_err(Failure::from) {
                Err(failure) if !failure.is(Reason::NodeGroupNotFound) => return Err(failure),
                _ => {}
            }
        }
        job.until(self.timeout, look).await
    }
}
