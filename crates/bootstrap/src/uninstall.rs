//! Removes what a bootstrap made. It goes by Berth's label and territory, and so needs no profile.

use std::cmp::Reverse;
use std::time::Duration;

use berth_kube::ClusterClient;
use berth_kube::objects::{DynamicObject, ObjectExt, ObjectRef};
use serde_json::json;

use crate::context::StepContext;
use crate::inventory::{self, Stage};
use crate::render::Mode;
use crate::{OnWait, StepError, UnbootstrapStep};

const TIMEOUT: Duration = Duration::from_secs(600);

/// What becomes of volume claims, of the namespaces that hold any, and of an add-on's
/// CustomResourceDefinitions that others' objects use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Data {
    /// They stay, and a later bootstrap uses them again.
    Keep,
    /// They are deleted too.
    Delete,
}

/// A cluster to remove Berth's objects from.
#[derive(Clone, Copy)]
pub struct Unbootstrap<'a> {
    pub client: &'a ClusterClient,
    pub data: Data,
}

impl Unbootstrap<'_> {
    /// Runs one step, whose predecessors have succeeded at some time.
    pub async fn run(&self, step: UnbootstrapStep, on_wait: OnWait<'_>) -> Result<(), StepError> {
        let context = StepContext::new(self.client, TIMEOUT, on_wait);
        let objects = &context.objects;
        match step {
            UnbootstrapStep::RestoreNodes => {
                for live in inventory::of_kind(objects, "apps/v1", "DaemonSet").await? {
                    context.restore_nodes(&live).await?;
                }
                Ok(())
            }
            UnbootstrapStep::DeleteObjects => {
                let found = inventory::all(objects).await?;
                context.delete(inventory::deletable(objects, found, self.data).await?).await
            }
        }
    }
}

impl StepContext<'_> {
    /// If `live` is a DaemonSet that has changed nodes, rolls it out once more to change them back.
    pub(crate) async fn restore_nodes(&self, live: &DynamicObject) -> Result<(), StepError> {
        if Mode::of(&live.data).is_none_or(|mode| mode == Mode::Idle) {
            return Ok(());
        }
        let daemon_set = ObjectRef::of_live(live);
        let mut patch = json!({"metadata": {"uid": live.uid_str()}});
        Mode::Remove.set(&mut patch);
        self.objects.merge_patch(&daemon_set, &patch).await?;
        self.until_rolled_out(&daemon_set).await
    }

    /// Each stage is gone before the next is touched, since a finalizer may need its controller.
    pub(crate) async fn delete(&self, mut found: Vec<DynamicObject>) -> Result<(), StepError> {
        found.sort_by_key(|live| Reverse(Stage::of_live(live)));
        for stage in found.chunk_by(|one, next| Stage::of_live(one) == Stage::of_live(next)) {
            for live in stage {
                if !live.is_terminating() {
                    self.objects.delete_live(live).await?;
                }
            }
            for live in stage {
                self.wait.until_gone(&self.objects, live).await?;
            }
        }
        Ok(())
    }
}
