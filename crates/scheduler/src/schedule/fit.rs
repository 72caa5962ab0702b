//! Whether a whole demand fits on a cluster's nodes, and where.

use std::collections::BTreeMap;

use berth_model::Resources;
use berth_model::allocation::NodeAssignments;
use berth_model::decision::{Decision, ScaleUp, Subject, Warning};
use berth_model::demand::{Component, Demand};

use super::layout::{Layout, Misfit};
use super::order::ORDERING;
use super::{Bearing, Remarks};

/// Where every replica of a demand goes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fit {
    /// By component.
    pub(crate) assignments: Vec<NodeAssignments>,
    /// The order in which to create the pods, where another could strand one.
    pub(crate) order: Option<Warning>,
    /// The nodes that it needs and that do not exist yet.
    pub(crate) scale_ups: Vec<ScaleUp>,
    /// The demand as the cluster admits it, unless that is as it was declared.
    pub(crate) admitted: Option<Demand>,
    pub(crate) remarks: Remarks,
}

/// One of an allocation's pods that a resize removes.
#[derive(Clone, Debug)]
pub(crate) struct Outgoing {
    pub(crate) node: usize,
    pub(crate) size: Resources,
    /// The component that takes over from it, if one does.
    pub(crate) successor: Option<usize>,
    /// Whether it is part of the surge, and so still runs when the last new pod starts.
    pub(crate) lingers: bool,
    pub(crate) bearing: Bearing,
}

/// One of an allocation's pods that goes on as a replica, and waits for the scheduler.
#[derive(Clone, Debug)]
pub(crate) struct Unbound {
    pub(crate) component: usize,
    /// Where it is counted.
    pub(crate) node: usize,
    /// As much of its room as the replica asks for.
    pub(crate) size: Resources,
}

/// The pods that an allocation has already. Their room is taken.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExistingPods {
    /// The component and node of each that goes on as a replica.
    pub(crate) kept: Vec<(usize, usize)>,
    /// In order of component.
    pub(crate) unbound: Vec<Unbound>,
    pub(crate) outgoing: Vec<Outgoing>,
    /// The old component and the size of each that leaves its share of a quota to the new pods.
    pub(crate) making_way: Vec<(usize, Resources)>,
    /// Their groups, by place in the observation.
    pub(crate) groups: BTreeMap<usize, Fate>,
}

/// What a resize does with a group of pods. Where they differ, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Leaves,
    /// They go last, and keep their devices until then.
    Lingers,
    Stays,
}

impl ExistingPods {
    pub(crate) fn note_fate(&mut self, group: usize, fate: Fate) {
        let known = self.groups.entry(group).or_insert(fate);
        *known = fate.max(*known);
    }

    fn unbound_of(&self, component: usize) -> &[Unbound] {
        let from = &self.unbound[self.unbound.partition_point(|it| it.component < component)..];
        &from[..from.partition_point(|it| it.component == component)]
    }
}

/// Assigns the components to nodes in the order given or, where that fails or another order might,
/// with the hardest first. `empty` makes a layout with nothing in it. The error is about the order given.
pub(super) fn fit<'a>(
    empty: impl Fn() -> Layout<'a>,
    existing: &ExistingPods,
    remarks: &mut Remarks,
) -> Result<Fit, Misfit> {
    let layout = empty();
    let (components, mut all) = (layout.components, 0..layout.components.len());
    let given: Vec<usize> = all.clone().collect();
    let first = attempt(layout, existing, &given);
    if components.len() == 1 {
        return first;
    }
    let layout = empty();
    let until = layout.work.spent() + ORDERING;
    // The pods of a rollout take their predecessors' room, in an order that their controllers choose.
    let could_strand = |own: usize, others: &[usize], fit: &Fit| {
        existing.outgoing.is_empty() && layout.could_strand(own, others, &fit.assignments, until)
    };
    if first.as_ref().is_ok_and(|fit| !all.any(|own| could_strand(own, &given, fit))) {
        return first;
    }
    let hardest = empty().hardest_first();
    let mut by_hardness = hardest.iter().enumerate();
    if first
        .as_ref()
        .is_ok_and(|fit| !by_hardness.any(|(at, own)| could_strand(*own, &hardest[at..], fit)))
    {
        return first;
    }
    let second = (hardest != given).then(|| attempt(empty(), existing, &hardest));
    let is_certain = first.is_err();
    let (fit, order) = match (first, second) {
        (_, Some(Ok(fit))) => (fit, hardest),
        (Ok(fit), None) => (fit, given),
        (Ok(fit), Some(Err(_))) => {
            if let Some(own) = given.iter().find(|own| could_strand(**own, &given[..**own], &fit)) {
                let name = &components[*own].name;
                let why = format!("they may leave no node for {name}, and no order is safe");
                remarks.unchecked(Subject::Preferences, why);
            }
            (fit, given)
        }
        (Err(misfit), second) => {
            let stranded = second.and_then(Result::err).map_or(misfit.component, |it| it.component);
            stranded_first(empty, components, existing, hardest, stranded).ok_or(misfit)?
        }
    };
    let with_pods = order.iter().filter(|index| !fit.assignments[**index].is_empty());
    let order = with_pods.map(|index| components[*index].name.clone()).collect();
    Ok(Fit { order: Some(Warning::CreationOrder { order, is_certain }), ..fit })
}

/// Rules among pods can make a component harder than it looks. So the one that found no node is
/// moved to just after the daemons, a few times over.
fn stranded_first<'a>(
    empty: impl Fn() -> Layout<'a>,
    components: &[Component],
    existing: &ExistingPods,
    mut order: Vec<usize>,
    mut stranded: usize,
) -> Option<(Fit, Vec<usize>)> {
    const TRIES: usize = 2;
    let front = order.iter().take_while(|index| components[**index].is_daemon).count();
    for _ in (0..TRIES).filter(|_| components.iter().any(|it| !it.peers.is_empty())) {
        let place = order.iter().position(|index| *index == stranded).filter(|it| *it > front)?;
        order[front..=place].rotate_right(1);
        match attempt(empty(), existing, &order) {
            Ok(fit) => return Some((fit, order)),
            Err(misfit) => stranded = misfit.component,
        }
    }
    None
}

fn attempt(
    mut layout: Layout<'_>,
    existing: &ExistingPods,
    sequence: &[usize],
) -> Result<Fit, Misfit> {
    let Layout { node_set, components, .. } = layout;
    for daemon in (0..components.len()).filter(|index| components[*index].is_daemon) {
        layout.expect_daemon(daemon);
    }
    if !(existing.kept.is_empty() && existing.outgoing.is_empty()) {
        roll(&mut layout, components, existing, sequence)?;
    }
    for &index in sequence {
        layout.assign_unbound(index, existing.unbound_of(index));
        match components[index] {
            Component { is_daemon: true, .. } => layout.assign_daemon(index)?,
            Component { replicas, .. } => layout.assign_up_to(index, replicas)?,
        }
    }
    for (daemon, component) in components.iter().enumerate().filter(|(_, it)| it.is_daemon) {
        for node in layout.opened.clone() {
            if component.rules.obstacle(&node_set[node]).is_none() {
                layout.record(daemon, node);
            }
        }
    }

    let scale_ups = node_set.templates.iter().filter_map(|kind| {
        let nodes = layout.opened.range(kind.to_come.clone()).count().try_into().ok()?;
        (nodes > 0).then(|| ScaleUp { template: kind.template.clone(), nodes })
    });
    Ok(Fit { scale_ups: scale_ups.collect(), assignments: layout.assignments, ..Fit::default() })
}

/// Plays a rollout: the surge starts beside every old pod, and then the old pods make way.
fn roll(
    layout: &mut Layout<'_>,
    components: &[Component],
    ExistingPods { kept, outgoing, .. }: &ExistingPods,
    sequence: &[usize],
) -> Result<(), Misfit> {
    let before = |index: usize| outgoing.iter().filter(move |pod| pod.successor == Some(index));
    for &(component, node) in kept {
        layout.record(component, node);
    }
    let minded_by = |pod: &Outgoing| pod.successor.filter(|_| pod.bearing.is_counted);
    for (component, node) in outgoing.iter().filter_map(|pod| Some((minded_by(pod)?, pod.node))) {
        layout.note(component, node, 1);
    }
    for &index in sequence {
        let surge = before(index).filter(|pod| pod.lingers).count().try_into().unwrap_or(0);
        layout
            .assign_up_to(index, components[index].replicas.min(layout.assigned(index) + surge))?;
    }
    for pod in outgoing.iter().filter(|pod| !pod.lingers) {
        *layout.free_mut(pod.node) += &pod.size;
        if let Some(component) = minded_by(pod) {
            layout.forget(component, pod.node);
        }
    }
    // Where an old pod leaves its room to a new one, only the difference need be held.
    for &index in sequence {
        layout.assign_to(index, before(index).filter(|pod| !pod.lingers).map(|pod| pod.node));
    }
    Ok(())
}

impl Fit {
    /// Tells the caller what the fit depends on.
    pub(crate) fn explain(&self, decision: &mut Decision) {
        decision.warnings.extend(self.order.clone().into_iter().chain(self.remarks.warnings()));
        if !self.scale_ups.is_empty() {
            decision.warnings.push(Warning::ScaleUp(self.scale_ups.clone()));
            decision.scale_ups.clone_from(&self.scale_ups);
        }
    }
}
