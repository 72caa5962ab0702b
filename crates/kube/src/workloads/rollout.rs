//! Whether a Deployment, StatefulSet or DaemonSet runs its latest template.

use std::fmt;

use super::{Obstacle, Typed, Workload};
use crate::objects::{ObjectError, ObjectRef, Objects, Pending, Result, WaitError};

/// Where a workload stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rollout {
    Missing,
    /// Its pods are not all current and available.
    Underway(Progress),
    /// They are, or it is of a kind that has no rollout.
    Done,
}

/// An unfinished rollout. It displays as a phrase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub wanted: i32,
    /// How many have the latest template.
    pub updated: i32,
    /// How many are available, of any template.
    pub available: i32,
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
    fn of(workload: &Workload) -> Self {
        let (wanted, observed, counts) = match workload.typed() {
            Typed::Deployment(spec, status) => {
                let counts = [status.updated_replicas, status.available_replicas, status.replicas];
                (spec.replicas.unwrap_or(1), status.observed_generation, counts)
            }
            Typed::StatefulSet(spec, status) => {
                let counts =
                    [status.updated_replicas, status.available_replicas, Some(status.replicas)];
                (spec.replicas.unwrap_or(1), status.observed_generation, counts)
            }
            Typed::DaemonSet(_, status) => {
                let present = Some(status.current_number_scheduled);
                let counts = [status.updated_number_scheduled, status.number_available, present];
                (status.desired_number_scheduled, status.observed_generation, counts)
            }
            _ => return Self::Done,
        };
        let [updated, available, present] = counts.map(Option::unwrap_or_default);
        let is_updated = updated.saturating_add(workload.exempt_from_rollout()) >= wanted;
        if observed.unwrap_or(0) < workload.metadata.generation.unwrap_or(0) {
            Self::Underway(Progress { wanted, updated: 0, available, obstacle: None })
        } else if !is_updated || available < wanted || present > wanted {
            Self::Underway(Progress { wanted, updated, available, obstacle: None })
        } else {
            Self::Done
        }
    }
}

impl Workload {
    /// How many pods its controller will never update by itself: a partition's, or with `OnDelete`
    /// any number.
    pub fn exempt_from_rollout(&self) -> i32 {
        let (strategy, partition) = match self.typed() {
            Typed::StatefulSet(spec, _) => {
                let strategy = spec.update_strategy.clone().unwrap_or_default();
                (strategy.type_, strategy.rolling_update.and_then(|rolling| rolling.partition))
            }
            Typed::DaemonSet(spec, _) => {
                (spec.update_strategy.clone().and_then(|it| it.type_), None)
            }
            _ => (None, None),
        };
        if strategy.as_deref() == Some("OnDelete") { i32::MAX } else { partition.unwrap_or(0) }
    }
}

impl Objects {
    /// Whether a workload is rolled out and, if not, why. The reason comes from its pods, claims and
    /// events, and is left out if the user may not read those.
    pub async fn rollout(&self, workload: &ObjectRef) -> Result<Rollout> {
        let Some(live) = self.workload(workload).await? else { return Ok(Rollout::Missing) };
        let mut rollout = Rollout::of(&live);
        if let Rollout::Underway(progress) = &mut rollout {
            progress.obstacle = self.obstacle(&live, progress.wanted).await;
        }
        Ok(rollout)
    }

    /// What is left of a workload's rollout. One that does not exist is an error.
    pub async fn pending_rollout(
        &self,
        workload: &ObjectRef,
    ) -> Result<Option<Pending>, WaitError> {
        match self.rollout(workload).await? {
            Rollout::Done => Ok(None),
            Rollout::Missing => Err(ObjectError::NotFound(workload.to_string()).into()),
            Rollout::Underway(progress) => Ok(Some(Pending {
                what: format!("{workload}: {progress}"),
                cause: progress.obstacle.map(|found| found.cause),
                done: progress.updated.unsigned_abs().into(),
            })),
        }
    }
}
