//! Whether a whole demand fits on a cluster's nodes, and where.

use std::cmp::Reverse;

use berth_model::allocation::NodeAssignments;
use berth_model::decision::{Decision, ScaleUp, Warning};
use berth_model::demand::Component;
use berth_model::{ComponentName, Resources};

use super::layout::Layout;
use crate::capacity::Capacity;
use crate::node_set::NodeSet;

/// Where every replica of a demand goes.
#[derive(Debug, Default)]
pub(crate) struct Fit {
    /// By component.
    pub(crate) assignments: Vec<NodeAssignments>,
    /// The order in which the pods must be created, where the request's own would strand one.
    pub(crate) sequence: Option<Vec<ComponentName>>,
    /// The nodes that it needs and that do not exist yet.
    pub(crate) scale_ups: Vec<ScaleUp>,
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
}

/// The pods that an allocation has already. Their room is taken.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExistingPods {
    /// The component and node of each that goes on as a replica.
    pub(crate) kept: Vec<(usize, usize)>,
    pub(crate) outgoing: Vec<Outgoing>,
}

/// Assigns `components` to nodes in the order given or, failing that, with the hardest first. The error is a
/// sentence about the first attempt.
pub(crate) fn fit(
    capacity: &Capacity,
    components: &[Component],
    existing: &ExistingPods,
) -> Result<Fit, String> {
    let mut sequence: Vec<usize> = (0..components.len()).collect();
    let misfit = match attempt(capacity, components, existing, &sequence) {
        Ok(fit) => return Ok(fit),
        Err(misfit) if components.len() == 1 => return Err(misfit),
        Err(misfit) => misfit,
    };
    let layout = Layout::new(&capacity.node_set, &capacity.free, components);
    sequence.sort_by_cached_key(|index| {
        let component @ Component { requests, is_daemon, .. } = &components[*index];
        (!is_daemon, layout.choices(component), Reverse((requests.cpu, requests.memory)))
    });
    if sequence.is_sorted() {
        return Err(misfit);
    }
    let fit = attempt(capacity, components, existing, &sequence).map_err(|_| misfit)?;
    let with_pods = sequence.iter().filter(|index| !fit.assignments[**index].is_empty());
    Ok(Fit {
        sequence: Some(with_pods.map(|index| components[*index].name.clone()).collect()),
        ..fit
    })
}

fn attempt(
    capacity: &Capacity,
    components: &[Component],
    existing: &ExistingPods,
    sequence: &[usize],
) -> Result<Fit, String> {
    let node_set = &*capacity.node_set;
    let mut layout = Layout::new(node_set, &capacity.free, components);
    for (daemon, node) in daemons_to_come(node_set, components) {
        let (free, requests) = (layout.free_mut(node), &components[daemon].requests);
        if free.lacks(requests).is_some() {
            free.pods = 0;
        }
        *free -= requests;
    }
    if !(existing.kept.is_empty() && existing.outgoing.is_empty()) {
        roll(&mut layout, components, existing, sequence)?;
    }
    for &index in sequence {
        match components[index] {
            Component { is_daemon: true, .. } => layout.assign_daemon(index)?,
            Component { replicas, .. } => layout.assign_up_to(index, replicas)?,
        }
    }
    for (daemon, node) in daemons_to_come(node_set, components) {
        if layout.opened.contains(&node) {
            layout.record(daemon, node);
        }
    }

    let scale_ups = node_set.templates.iter().filter_map(|kind| {
        let nodes = layout.opened.range(kind.to_come.clone()).count().try_into().ok()?;
        (nodes > 0).then(|| ScaleUp { template: kind.template.clone(), nodes })
    });
    Ok(Fit { scale_ups: scale_ups.collect(), assignments: layout.assignments, sequence: None })
}

/// Each daemon, with each node still to come that it would run on. It takes room there before any
/// other pod, but is no reason to add the node.
fn daemons_to_come(
    node_set: &NodeSet,
    components: &[Component],
) -> impl Iterator<Item = (usize, usize)> {
    let daemons = components.iter().enumerate().filter(|(_, component)| component.is_daemon);
    daemons.flat_map(move |(index, daemon)| {
        let nodes =
            node_set.to_come().filter(|node| daemon.rules.obstacle(&node_set[*node]).is_none());
        nodes.map(move |node| (index, node))
    })
}

/// Plays a rollout: the surge starts beside every old pod, and then the old pods make way.
fn roll(
    layout: &mut Layout<'_>,
    components: &[Component],
    ExistingPods { kept, outgoing }: &ExistingPods,
    sequence: &[usize],
) -> Result<(), String> {
    let before = |index: usize| outgoing.iter().filter(move |pod| pod.successor == Some(index));
    for &(component, node) in kept {
        layout.record(component, node);
    }
    for (component, node) in outgoing.iter().filter_map(|pod| Some((pod.successor?, pod.node))) {
        layout.note(component, node, 1);
    }
    for &index in sequence {
        let surge = before(index).filter(|pod| pod.lingers).count().try_into().unwrap_or(0);
        layout
            .assign_up_to(index, components[index].replicas.min(layout.assigned(index) + surge))?;
    }
    for pod in outgoing.iter().filter(|pod| !pod.lingers) {
        *layout.free_mut(pod.node) += &pod.size;
        if let Some(component) = pod.successor {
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
        decision.warnings.extend(self.sequence.clone().map(Warning::CreationOrder));
        if !self.scale_ups.is_empty() {
            decision.warnings.push(Warning::ScaleUp(self.scale_ups.clone()));
            decision.scale_ups.clone_from(&self.scale_ups);
        }
    }
}
