//! Waits until a cluster's workers are ready, and on a version if one is given.

use std::time::Duration;

use berth_health::{Target, nodes};
use berth_kube::objects::Pending;
use berth_model::{AtField, Reason, Selector};
use berth_operations::Failure;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::Job;
use super::readiness::of_workers;
use crate::api::Connected;
use crate::{MachineApi, MachineError};

/// The input of a wait.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitForWorkers {
    pub version: Option<String>,
    pub group: Option<String>,
    /// How many workers there must be.
    pub min_workers: u32,
    /// For the whole wait.
    pub timeout: Duration,
}

impl WaitForWorkers {
    pub(super) async fn perform(&self, job: Job<'_>) -> Result<(), Failure> {
        let target = self.version.as_deref().map(str::parse).transpose().at("version")?;
        let (api, reached) = (OnceCell::new(), OnceCell::new());
        let look = || async {
            let pending = match &self.group {
                Some(name) => of_group(job.open_once(&api).await?, name, target).await?,
                None => {
                    let (cluster, api) = reached.get_or_try_init(|| reach(job)).await?;
                    self.of_cluster(cluster, api.as_ref(), target).await?
                }
            };
            // Progress does not extend this timeout.
            Ok(pending.map(|pending| Pending::new(pending.what)))
        };
        job.run.step("wait for the workers", || job.until(self.timeout, look)).await
    }

    async fn of_cluster(
        &self,
        cluster: &Connected,
        api: Option<&MachineApi>,
        target: Option<Target>,
    ) -> Result<Option<Pending>, MachineError> {
        if let Some(target) = target {
            let running = cluster.release().await?.version;
            if running.is_behind(target) {
                let what = format!("the control plane, which runs {running}, to reach {target}");
                return Ok(Some(Pending::new(what)));
            }
        }
        let nodes = nodes::list(&cluster.client, &Selector::default()).await?;
        if let Some(api) = api {
            let snapshots = api.snapshots(&nodes).await?;
            if let Some(pending) = snapshots.iter().find_map(|snapshot| snapshot.pending(target)) {
                return Ok(Some(pending));
            }
        }
        Ok(of_workers(&nodes, target, self.min_workers as usize))
    }
}

/// A cluster with no machine API still has workers.
async fn reach(job: Job<'_>) -> Result<(Connected, Option<MachineApi>), Failure> {
    match job.open().await {
        Ok(api) => Ok((api.cluster.clone(), Some(api))),
        Err(failure) if failure.is(Reason::NoMachineApi) => {
            Ok((job.fleet().connect(&job.cluster().await?).await?, None))
        }
        Err(failure) => Err(failure),
    }
}

async fn of_group(
    api: &MachineApi,
    name: &str,
    target: Option<Target>,
) -> Result<Option<Pending>, MachineError> {
    let group = api.find(name).await?.ok_or_else(|| api.no_group(name))?;
    Ok(api.snapshot_of(group).await?.pending(target))
}
