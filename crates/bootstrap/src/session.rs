//! One step's dealings with a cluster, and its waits.

use std::time::Duration;

use berth_kube::ClusterClient;
pub use berth_kube::dynamic::OnWait;
use berth_kube::dynamic::{ObjectRef, Objects, Pending, Wait, text};
use serde_json::Value;

use crate::StepError;

pub(crate) struct Session<'a> {
    pub(crate) objects: Objects,
    wait: Wait<'a>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(client: &ClusterClient, timeout: Duration, on_wait: OnWait<'a>) -> Self {
        Self { objects: client.objects(), wait: Wait { timeout, on_wait } }
    }

    pub(crate) async fn until_rolled_out(&self, workload: &ObjectRef) -> Result<(), StepError> {
        Ok(self.wait.until(|| self.objects.pending_rollout(workload)).await?)
    }

    pub(crate) async fn until_gone(&self, live: &Value) -> Result<(), StepError> {
        Ok(self.wait.until_gone(&self.objects, live).await?)
    }

    /// Waits until the kind that a CustomResourceDefinition defines can be used.
    pub(crate) async fn until_served(&self, definition: &Value) -> Result<(), StepError> {
        let spec = &definition["spec"];
        let kind = text(&spec["names"]["kind"]);
        for version in spec["versions"].as_array().into_iter().flatten() {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let look = || async {
                let is_absent = self.objects.kind(&api_version, kind).await?.is_none();
                Ok(is_absent.then(|| Pending::new(format!("the kind {kind} to be served"))))
            };
            if version["served"] == true {
                self.wait.until(look).await?;
            }
        }
        Ok(())
    }
}
