//! What an upgrade will do, in which order, and what forbids it.

use std::collections::BTreeSet;

use berth_health::Target;
use berth_health::nodes::NodeView;
use berth_health::upgrade::{self, Facts, Step};
use berth_model::{AtField, Error, Reason, listed};
use serde::{Deserialize, Serialize};

use super::readiness::GroupSnapshot;
use crate::owner::ControlPlane;
use crate::release::lags;
use crate::{MachineApi, MachineError, Release};

/// Who upgrades the control plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ControlPlaneStep {
    /// It is on the target version already.
    Done,
    /// Berth sets the version, and Cluster API does the rest.
    ClusterApi,
    /// The operator or the provider does, and Berth waits.
    External,
}

/// A group that is not finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupStep {
    pub name: String,
    /// What its template has now.
    pub kubelet_version: String,
    pub replicas: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// What the API server runs now.
    pub control_plane_version: String,
    /// The first step.
    pub control_plane: ControlPlaneStep,
    /// The node groups to upgrade after it, in order.
    pub groups: Vec<GroupStep>,
    /// If there are none, it may start.
    pub blockers: Vec<String>,
    /// What may slow it, what it leaves out, and what may break after it.
    pub warnings: Vec<String>,
}

impl MachineApi {
    /// Reads the cluster and plans its upgrade to `version`. It changes nothing.
    pub async fn plan_upgrade(&self, version: &str) -> Result<Plan, MachineError> {
        let exact = Release::parse(version).at("version")?;
        let target = version.parse().at("version")?;
        let facts = Facts::read(&self.cluster.client).await?;
        let (snapshots, managed) =
            tokio::try_join!(self.snapshots(&facts.nodes), self.managed_control_plane())?;
        let mut plan = Plan::new(&facts, snapshots, managed.as_ref(), target);
        if plan.blockers.is_empty() && managed.is_some_and(|plane| plane.is_set_behind(target)) {
            Release::resolve(version, &self.control_plane).at("version")?;
        }
        if self.control_plane.has_suffix() && exact.is_some_and(|exact| !exact.has_suffix()) {
            plan.warnings.push(format!(
                "the control plane runs {}: its machines may need such a suffix on the version",
                self.control_plane
            ));
        }
        Ok(plan)
    }
}

impl Plan {
    fn new(
        facts: &Facts,
        mut snapshots: Vec<GroupSnapshot>,
        managed: Option<&ControlPlane>,
        target: Target,
    ) -> Self {
        let check = upgrade::judge(facts, target);
        let is_behind = check.next_step == Step::ControlPlane;
        let control_plane = match managed {
            Some(plane) if is_behind || plane.pending(target).is_some() => {
                ControlPlaneStep::ClusterApi
            }
            None if is_behind => ControlPlaneStep::External,
            _ => ControlPlaneStep::Done,
        };
        let mut blockers: Vec<_> = check.blockers.into_iter().map(|it| it.message).collect();
        let mut warnings = check.warnings;
        warnings.extend(left_out(&facts.nodes, &snapshots, target));

        let is_untouched =
            |snapshot: &GroupSnapshot| lags(&snapshot.group.spec.kubelet_version, target);
        snapshots.retain(|snapshot| {
            snapshot.group.delete_time().is_none()
                && (is_untouched(snapshot) || snapshot.pending(Some(target)).is_some())
        });
        // Cluster API takes a topology's groups in its own order. Of the rest, one that was begun
        // is finished before another is.
        let sequence = managed.map(ControlPlane::topology_order).unwrap_or_default();
        snapshots.sort_by_key(|snapshot| {
            let place =
                sequence.iter().position(|name| Some(*name) == snapshot.group.topology_name());
            (place.unwrap_or(usize::MAX), is_untouched(snapshot))
        });
        blockers.extend(snapshots.iter().filter(|snapshot| snapshot.group.spec.paused).map(
            |snapshot| {
                format!(
                    "the node group {} is paused, so it would never roll out",
                    snapshot.group.name()
                )
            },
        ));
        let step = |GroupSnapshot { group, .. }: GroupSnapshot| GroupStep {
            name: group.name().into(),
            replicas: group.spec.size().replicas,
            kubelet_version: group.spec.kubelet_version,
        };
        Self {
            control_plane_version: check.control_plane.to_string(),
            control_plane,
            groups: snapshots.into_iter().map(step).collect(),
            blockers,
            warnings,
        }
    }

    /// Refuses an upgrade that has blockers.
    pub fn check(&self) -> Result<(), Error> {
        if self.blockers.is_empty() {
            return Ok(());
        }
        let message = format!("the upgrade may not start: {}", self.blockers.join("; "));
        Err(Error::new(Reason::UpgradeBlocked, message))
    }
}

fn left_out(nodes: &[NodeView], snapshots: &[GroupSnapshot], target: Target) -> Option<String> {
    let members = snapshots.iter().flat_map(|snapshot| &snapshot.members);
    let grouped: BTreeSet<_> = members.filter_map(|it| Some(&it.node.as_ref()?.name)).collect();
    let others = nodes.iter().filter(|node| {
        !node.is_control_plane
            && !grouped.contains(&node.name)
            && lags(&node.system.kubelet_version, target)
    });
    let others = Some(listed(others.map(|node| &node.name))).filter(|names| !names.is_empty())?;
    Some(format!("some workers are in no node group, and are yours to upgrade: {others}"))
}
