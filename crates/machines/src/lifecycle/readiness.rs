//! What is left to wait for, of a group or of a cluster's workers.

use berth_health::Target;
use berth_health::nodes::NodeView;
use berth_kube::objects::Pending;
use berth_model::listed;
use berth_operations::{Failure, FailureReason};

use crate::release::lags;
use crate::{Group, MachineApi, MachineError, Member};

fn is_behind(node: &NodeView, target: Option<Target>) -> bool {
    target.is_some_and(|target| lags(&node.system.kubelet_version, target))
}

fn on(target: Option<Target>) -> String {
    target.map(|target| format!(" on {target}")).unwrap_or_default()
}

/// A group with its machines, read at about one time.
pub(super) struct GroupSnapshot {
    pub(super) group: Group,
    pub(super) members: Vec<Member>,
}

impl MachineApi {
    pub(super) async fn snapshot_of(&self, group: Group) -> Result<GroupSnapshot, MachineError> {
        Ok(GroupSnapshot { members: self.members(&group).await?, group })
    }

    pub(super) async fn snapshots(
        &self,
        nodes: &[NodeView],
    ) -> Result<Vec<GroupSnapshot>, MachineError> {
        let mut snapshots = Vec::new();
        for group in self.list().await? {
            snapshots
                .push(GroupSnapshot { members: self.members_among(&group, nodes).await?, group });
        }
        Ok(snapshots)
    }
}

impl GroupSnapshot {
    /// The controller's counts say nothing of what the nodes run, so both are asked.
    pub(super) fn pending(&self, target: Option<Target>) -> Option<Pending> {
        let (name, has) = (self.group.name(), self.members.len());
        let wanted = usize::try_from(self.group.spec.size().replicas).unwrap_or(0);
        let is_good = |member: &&Member| {
            let node = member.node.as_ref().filter(|_| member.delete_time.is_none());
            node.is_some_and(|node| node.ready && !is_behind(node, target))
        };
        let good = self.members.iter().filter(is_good).count();
        let what = if good < wanted {
            let fault =
                self.members.iter().find_map(|it| Some((it, it.faults().into_iter().next()?)));
            let fault = fault.map(|(it, fault)| format!(" ({}: {})", it.name, fault.message));
            let (on, fault) = (on(target), fault.unwrap_or_default());
            format!("{name}: {good} of {wanted} machines are ready{on}{fault}")
        } else if has > wanted {
            format!("{name}: {} of its machines have yet to go", has - wanted)
        } else if !self.group.is_rolled_out() {
            format!("{name}: its controller has yet to report the rollout done")
        } else {
            return None;
        };
        let done = good.min(wanted) + wanted.saturating_sub(has - good);
        Some(Pending { done: done as u64, ..Pending::new(what) })
    }

    /// Fails if the controller has given up on a machine that is to stay.
    pub(super) fn check(&self, target: Option<Target>) -> Result<(), Failure> {
        let is_to_stay = |member: &&Member| {
            member.delete_time.is_none()
                && target.is_none_or(|it| !lags(&member.kubelet_version, it))
        };
        for member in self.members.iter().filter(is_to_stay) {
            if let Some(fault) = member.faults().into_iter().find(|fault| fault.is_final) {
                let (group, machine) = (self.group.name(), &member.name);
                let message =
                    format!("the machine {machine} of {group} has failed: {}", fault.message);
                return Err(Failure::new(FailureReason::MachineFailed, message));
            }
        }
        Ok(())
    }
}

/// Of all the workers, in a group or not.
pub(super) fn of_workers(
    nodes: &[NodeView],
    target: Option<Target>,
    least: usize,
) -> Option<Pending> {
    let workers = || nodes.iter().filter(|node| !node.is_control_plane);
    let late = listed(workers().filter(|it| !it.ready || is_behind(it, target)).map(|it| &it.name));
    let what = match workers().count() {
        _ if !late.is_empty() => format!("workers to be ready{}: {late}", on(target)),
        count if count < least => format!("{least} workers, of which {count} have joined"),
        _ if nodes.is_empty() => "a first node to join".into(),
        _ => return None,
    };
    Some(Pending::new(what))
}
