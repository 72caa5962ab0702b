//! What one step needs of a cluster: its objects, and waits on them.

use std::time::Duration;

use berth_kube::ClusterClient;
use berth_kube::objects::{ObjectError, ObjectRef, Objects, OnWait, Pending, Wait};
use serde_json::Value;

use crate::StepError;
use crate::inventory::served_kinds;

pub(crate) struct StepContext<'a> {
    pub(crate) objects: Objects,
    pub(crate) wait: Wait<'a>,
}

impl<'a> StepContext<'a> {
    pub(crate) fn new(client: &ClusterClient, timeout: Duration, on_wait: OnWait<'a>) -> Self {
        Self { objects: client.objects(), wait: Wait { timeout, on_wait } }
    }

    pub(crate) async fn until_rolled_out(&self, workload: &ObjectRef) -> Result<(), StepError> {
        Ok(self.wait.until(|| self.objects.pending_rollout(workload)).await?)
    }

    /// Like [`Self::until_rolled_out`], but a DaemonSet need not run on nodes that are not ready.
    pub(crate) async fn until_running(&self, workload: &ObjectRef) -> Result<(), StepError> {
        let look = || async {
            let Some(pending) = self.objects.pending_rollout(workload).await? else {
                return Ok(None);
            };
            match self.objects.is_rolled_out_on_ready_nodes(workload).await {
                Err(ObjectError::Forbidden { .. }) => Ok(Some(pending)),
                is_done => Ok((!is_done?).then_some(pending)),
            }
        };
        Ok(self.wait.until(look).await?)
    }

    /// Waits until the kind that a CustomResourceDefinition defines can be used.
    pub(crate) async fn until_served(&self, definition: &Value) -> Result<(), StepError> {
        for (api_version, kind) in served_kinds(definition) {
            let look = || async {
                let is_absent = self.objects.kind(&api_version, &kind).await?.is_none();
                Ok(is_absent.then(|| Pending::new(format!("the kind {kind} to be served"))))
            };
            self.wait.until(look).await?;
        }
        Ok(())
    }
}
