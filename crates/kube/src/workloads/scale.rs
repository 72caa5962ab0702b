//! Stops a workload's pods, and starts them again as they were.
//!
//! A suspension stores each [`Scale`] in Berth's database, where a tenant cannot edit it. An
//! environment's pause keeps the count in an annotation, written by the patch that stops the pods.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Typed, Workload};
use crate::objects::{ObjectError, ObjectExt, ObjectRef, Objects, ResourceExt, Result};

/// On a paused workload, its replicas. As a node selector, it keeps a DaemonSet off every node.
const PAUSED: &str = "berth.dev/paused";
/// A controller that writes its status between a read and a patch makes the patch fail.
const ATTEMPTS: usize = 5;

/// The part of a workload's spec that says whether it runs pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    #[serde(rename = "scale")]
    Replicas {
        replicas: u32,
        /// A StatefulSet's `whenScaled: Delete`, under which scaling to zero would delete its data.
        deletes_claims: bool,
    },
    /// Of a Job or a CronJob.
    Suspend(bool),
    /// Whether a DaemonSet selects no node. A suspension leaves DaemonSets alone, and stores none.
    Deselected(bool),
}

impl Scale {
    /// That of a stopped workload of the same kind, which keeps its claims.
    #[must_use]
    pub fn stopped(self) -> Self {
        match self {
            Self::Replicas { .. } => Self::Replicas { replicas: 0, deletes_claims: false },
            other => other.with(0),
        }
    }

    fn with(self, replicas: u32) -> Self {
        match self {
            Self::Replicas { deletes_claims, .. } => Self::Replicas { replicas, deletes_claims },
            Self::Suspend(_) => Self::Suspend(replicas == 0),
            Self::Deselected(_) => Self::Deselected(replicas == 0),
        }
    }
}

impl Workload {
    /// `None` for a pod.
    pub fn scale(&self) -> Option<Scale> {
        let count = |replicas: Option<i32>, deletes_claims| Scale::Replicas {
            replicas: replicas.unwrap_or(1).unsigned_abs(),
            deletes_claims,
        };
        Some(match self.typed() {
            Typed::Deployment(spec, _) => count(spec.replicas, false),
            Typed::ReplicaSet(spec, _) => count(spec.replicas, false),
            Typed::ReplicationController(spec, _) => count(spec.replicas, false),
            Typed::StatefulSet(spec, _) => {
                let policy = spec.persistent_volume_claim_retention_policy.as_ref();
                count(
                    spec.replicas,
                    policy.and_then(|it| it.when_scaled.as_deref()) == Some("Delete"),
                )
            }
            Typed::CronJob(spec) => Scale::Suspend(spec.suspend == Some(true)),
            Typed::Job(spec, _) => Scale::Suspend(spec.suspend == Some(true)),
            Typed::DaemonSet(spec, _) => {
                let nodes = spec.template.spec.as_ref().and_then(|pod| pod.node_selector.as_ref());
                Scale::Deselected(nodes.is_some_and(|labels| labels.contains_key(PAUSED)))
            }
            Typed::Pod(..) => return None,
        })
    }

    /// How many replicas it is set to have. A kind that has no count has one, or none.
    pub fn replicas(&self) -> u32 {
        match self.scale() {
            Some(Scale::Replicas { replicas, .. }) => replicas,
            Some(Scale::Suspend(false) | Scale::Deselected(false)) => (!self.is_finished()).into(),
            _ => 0,
        }
    }

    /// A merge patch that applies to this version of the workload only.
    pub(super) fn patch_to(&self, scale: Scale) -> Value {
        let mut spec = match scale {
            Scale::Replicas { replicas, .. } => json!({"replicas": replicas}),
            Scale::Suspend(suspend) => json!({"suspend": suspend}),
            Scale::Deselected(is_off) => {
                json!({"template": {"spec": {"nodeSelector": {PAUSED: is_off.then_some("true")}}}})
            }
        };
        if let Scale::Replicas { replicas, deletes_claims } = scale
            && self.scale().is_some_and(|now| now.with(replicas) != scale)
        {
            let policy = if deletes_claims { "Delete" } else { "Retain" };
            spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": policy});
        }
        json!({"metadata": {"resourceVersion": self.resource_version()}, "spec": spec})
    }

    fn remembered(&self) -> Option<u32> {
        self.annotation(PAUSED)?.parse().ok()
    }

    pub(super) fn pause_patch(&self) -> Option<Value> {
        let running = Some(self.replicas()).filter(|count| *count > 0)?;
        let mut patch = self.patch_to(self.scale()?.with(0));
        let count = self.remembered().unwrap_or(running);
        patch["metadata"]["annotations"] = json!({PAUSED: count.to_string()});
        Some(patch)
    }

    pub(super) fn unpause_patch(&self) -> Option<Value> {
        let mut patch = self.patch_to(self.scale()?.with(self.remembered()?));
        patch["metadata"]["annotations"] = json!({PAUSED: null});
        Some(patch)
    }
}

impl Objects {
    /// Gives a workload a scale, unless it has gone or been replaced since it was read.
    pub async fn set_scale(&self, workload: &Workload, scale: Scale) -> Result<()> {
        let is_due = |live: &Workload| live.uid() == workload.uid() && live.scale() != Some(scale);
        self.patch_latest(workload, &|live| is_due(live).then(|| live.patch_to(scale))).await
    }

    /// Stops a workload. One that is stopped already is left alone, so it stays stopped after
    /// [`Self::unpause`], and a second pause cannot remember a count of zero.
    pub async fn pause(&self, workload: &Workload) -> Result<()> {
        self.patch_latest(workload, &Workload::pause_patch).await
    }

    pub async fn unpause(&self, workload: &Workload) -> Result<()> {
        self.patch_latest(workload, &Workload::unpause_patch).await
    }

    async fn patch_latest(
        &self,
        workload: &Workload,
        patch_for: &(dyn Fn(&Workload) -> Option<Value> + Sync),
    ) -> Result<()> {
        let (reference, mut next) = (ObjectRef::of_live(workload), patch_for(workload));
        let mut attempts = 1;
        while let Some(patch) = next {
            match self.merge_patch(&reference, &patch).await {
                Ok(_) | Err(ObjectError::NotFound(_)) => break,
                Err(ObjectError::Conflict(_)) if attempts < ATTEMPTS => attempts += 1,
                Err(error) => return Err(error),
            }
            next = self.workload(&reference).await?.as_ref().and_then(patch_for);
        }
        Ok(())
    }
}
