//! Notices the replicas that have lost their pods, and holds their room again for a while.

use berth_model::allocation::{Hold, NodeAssignments, Running};
use berth_model::demand::Component;
use berth_model::{NodeName, Timestamp};

use super::census::ComponentPods;
use super::hold_progress::{assign, unassign};
use crate::node_set::NodeSet;

/// One component's replicas, since the last observation.
pub(super) struct Turnover {
    pub(super) running: Running,
    /// The nodes of those that had a pod, and have none now.
    pub(super) lost: Vec<NodeName>,
}

impl Turnover {
    pub(super) fn of(
        component: &Component,
        before: Option<&Running>,
        pods: &ComponentPods,
        node_set: &NodeSet,
    ) -> Self {
        // A small pod that stays must not hide the loss of a true replica.
        let before = before.filter(|before| !before.nodes.is_empty());
        let is_presumed =
            pods.sure.nodes.is_empty() && before.is_none_or(|before| before.is_presumed);
        let replicas = if is_presumed { &pods.presumed } else { &pods.sure };
        let before = before.filter(|before| before.is_presumed == is_presumed);
        let mut vacated = before.map(|before| before.nodes.clone()).unwrap_or_default();
        let mut count = before.map_or(0, Running::count);

        let names = replicas.nodes.iter().map(|node| &node_set[*node].name);
        let (stayed, arrived): (Vec<_>, Vec<_>) =
            names.partition(|name| unassign(&mut vacated, name));
        let (mut nodes, mut lost) = (NodeAssignments::new(), each_replica(&vacated));
        stayed.into_iter().for_each(|name| assign(&mut nodes, name));
        for name in arrived {
            if component.is_daemon {
                nodes.insert(name.clone(), 1);
            } else if lost.pop().is_some() {
                assign(&mut nodes, name);
            } else if count < component.replicas {
                assign(&mut nodes, name);
                count += 1;
            }
        }
        // A pending successor makes up for no loss, since it takes nothing while it fits nowhere.
        Self { running: Running { is_presumed: is_presumed && !nodes.is_empty(), nodes }, lost }
    }
}

fn each_replica(assignments: &NodeAssignments) -> Vec<NodeName> {
    let repeat =
        |(name, count): (&NodeName, &u32)| std::iter::repeat_n(name.clone(), *count as usize);
    assignments.iter().flat_map(repeat).collect()
}

/// `hold`, or else a new one, with every lost replica in it until at least `until`.
pub(super) fn hold_again(
    hold: Option<Hold>,
    components: &[Component],
    turnovers: &[Turnover],
    newest_pod: Option<Timestamp>,
    until: Timestamp,
) -> Hold {
    // Presumed replicas are left out, or the rest of what they were declared with would be held.
    let with_pods = |Turnover { running, .. }: &Turnover| {
        if running.is_presumed { NodeAssignments::new() } else { running.nodes.clone() }
    };
    let mut hold = hold.unwrap_or_else(|| Hold {
        expire_time: until,
        assignments: turnovers.iter().map(with_pods).collect(),
        prior_pods: newest_pod,
        rollout: None,
        is_grace: true,
    });
    hold.expire_time = hold.expire_time.max(until);
    let parts = components.iter().zip(turnovers).zip(&mut hold.assignments);
    for ((component, Turnover { running, lost }), assignments) in parts {
        let listed = assignments.values().sum::<u32>() as usize;
        let wanted =
            lost.len() + if running.is_presumed { listed } else { running.count() as usize };
        if component.is_daemon {
            assignments.extend(lost.iter().map(|name| (name.clone(), 1)));
        } else {
            let unlisted = wanted.min(component.replicas as usize).saturating_sub(listed);
            lost.iter().cycle().take(unlisted).for_each(|name| assign(assignments, name));
        }
    }
    hold
}
