//! Whether a Deployment, StatefulSet or DaemonSet runs its latest template.

use std::fmt;

use serde_json::Value;

use super::{ObjectError, ObjectRef, Objects, Obstacle};

/// Where a workload stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// It does not exist.
    Missing,
    /// Its pods are not all current and available.
    Underway(Progress),
    /// They are, or it is of a kind that has no rollout.
    Done,
}

/// An unfinished rollout. It displays as a phrase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    /// How many pods there should be.
    pub wanted: u64,
    /// How many have the latest template.
    pub updated: u64,
    /// How many are available, of any template.
    pub available: u64,
    /// What is in the way, if anything shows.
    pub obstacle: Option<Obstacle>,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { wanted, updated, available, obstacle } = self;
        write!(f, "{updated} of {wanted} pods updated, {available} available")?;
        obstacle.iter().try_for_each(|obstacle| write!(f, "; {}", obstacle.detail))
    }
}

impl Rollout {
    /// Whether objects of this kind have rollouts.
    pub fn applies_to(object: &ObjectRef) -> bool {
        object.group() == "apps"
            && matches!(object.kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet")
    }

    /// Judges a workload by its own status, which names no obstacle.
    pub fn of(workload: &Value) -> Self {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        let count = |field: &str| status[field].as_u64().unwrap_or(0);
        let (wanted, updated, available, present) = match workload["kind"].as_str() {
            Some("Deployment" | "StatefulSet") => (
                spec["replicas"].as_u64().unwrap_or(1),
                count("updatedReplicas"),
                count("availableReplicas"),
                count("replicas"),
            ),
            Some("DaemonSet") => (
                count("desiredNumberScheduled"),
                count("updatedNumberScheduled"),
                count("numberAvailable"),
                count("currentNumberScheduled"),
            ),
            _ => return Self::Done,
        };
        // The controller will never update these pods by itself.
        let exempt = match &spec["updateStrategy"] {
            strategy if strategy["type"] == "OnDelete" => wanted,
            strategy => strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0),
        };
        let generation = workload["metadata"]["generation"].as_u64().unwrap_or(0);
        if count("observedGeneration") < generation {
            Self::Underway(Progress { wanted, updated: 0, available, obstacle: None })
        } else if updated.saturating_add(exempt) < wanted || available < wanted || present > wanted
        {
            Self::Underway(Progress { wanted, updated, available, obstacle: None })
        } else {
            Self::Done
        }
    }
}

impl Objects {
    /// Whether a workload is rolled out and, if not, why. The reason comes from its pods, claims and
    /// events, and is left out if the user may not read those.
    pub async fn rollout(&self, workload: &ObjectRef) -> Result<Rollout, ObjectError> {
        let Some(live) = self.get(workload).await? else { return Ok(Rollout::Missing) };
        let mut rollout = Rollout::of(&live);
        if let Rollout::Underway(progress) = &mut rollout {
            progress.obstacle = self.obstacle(&live, progress.wanted).await;
        }
        Ok(rollout)
    }
}
