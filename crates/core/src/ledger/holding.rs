//! One hold while its pods arrive: which replicas they replace, and where the rest lie.

use crate::resources::Resource;
use crate::{COMPONENT_LABEL, Component, Hold, NodeName, Pod, PodGroup, Resources, Spots};

/// The vectors run parallel to the components.
pub(super) struct Holding<'a> {
    pub(super) components: &'a [Component],
    /// Its stored form, which says where every replica lies, replaced or not.
    pub(super) hold: Hold,
    /// Where those lie that no pod has replaced.
    pub(super) waiting: Vec<Spots>,
    /// Whether a replica's pod may not last: it has no node yet, or is from before the allocation.
    has_stand_in: bool,
}

/// Takes one replica off `node`, if one is there.
fn lift(spots: &mut Spots, node: &NodeName) -> bool {
    match spots.get_mut(node) {
        None => return false,
        Some(1) => drop(spots.remove(node)),
        Some(count) => *count -= 1,
    }
    true
}

fn shift(spots: &mut Spots, from: &NodeName, to: &NodeName) {
    if lift(spots, from) {
        *spots.entry(to.clone()).or_default() += 1;
    }
}

/// How unlike two sizes are, in thousandths: relative, so that no resource drowns the others.
fn distance(a: &Resources, b: &Resources) -> u64 {
    let mut larger = a.clone();
    larger.raise_to(b);
    let gap = |(resource, larger): (Resource<'_>, i64)| {
        a.get(resource).abs_diff(b.get(resource)) as f64 / larger as f64
    };
    (larger.amounts().map(gap).sum::<f64>() * 1000.0).ceil() as u64
}

impl<'a> Holding<'a> {
    pub(super) fn new(components: &'a [Component], hold: &Hold) -> Self {
        Self { components, hold: hold.clone(), waiting: hold.spots.clone(), has_stand_in: false }
    }

    /// Whether every replica has a pod that can be relied on, so that the hold may be forgotten.
    pub(super) fn is_met(&self) -> bool {
        !self.has_stand_in && self.waiting.iter().all(Spots::is_empty)
    }

    fn is_prior(&self, pod: Pod) -> bool {
        self.hold.prior_pods.is_some_and(|newest| pod.create_time <= newest)
    }

    /// The components that a pod may be a replica of: the one that it names, else those nearest to
    /// it in size. If they have all their pods it is a surplus, as in a rollout, and must not
    /// cancel the room of a larger component. Nor may a small pod that was there beforehand.
    fn matches(&self, group: &PodGroup, pod: Pod) -> Vec<usize> {
        let hint = group.labels.get(COMPONENT_LABEL);
        let hinted = self.components.iter().position(|c| Some(c.name.as_str()) == hint);
        let distances: Vec<_> = (hinted.map_or(0..self.components.len(), |index| index..index + 1))
            .filter(|index| self.components[*index].replicas > 0)
            .map(|index| (index, distance(&self.components[index].requests, &group.requests)))
            .collect();
        let least = distances.iter().map(|(_, distance)| *distance).min();
        let nearest = distances.into_iter().filter(|(_, distance)| Some(*distance) == least);
        let covers =
            |index: &usize| group.requests.lacks(&self.components[*index].requests).is_none();
        nearest
            .map(|(index, _)| index)
            .filter(|index| !self.is_prior(pod) || covers(index))
            .collect()
    }

    /// Lets each pod, given with its node, replace a waiting replica.
    pub(super) fn replace_with_bound(&mut self, mut pods: Vec<(&PodGroup, Pod, &NodeName)>) {
        // The surest go first, so that a stray pod does not take the place of a true replica.
        pods.sort_by_key(|(group, pod, _)| {
            (self.is_prior(*pod), group.labels.get(COMPONENT_LABEL).is_none())
        });
        let mut unclaimed: Vec<u32> =
            self.waiting.iter().map(|spots| spots.values().sum()).collect();
        let mut elsewhere = Vec::new();
        for (group, pod, node) in pods {
            let open = self.matches(group, pod).into_iter().filter(|index| unclaimed[*index] > 0);
            if let Some(index) = open.min_by_key(|index| !self.waiting[*index].contains_key(node)) {
                unclaimed[index] -= 1;
                self.has_stand_in |= self.is_prior(pod);
                if !lift(&mut self.waiting[index], node) {
                    elsewhere.push((index, node));
                }
            }
        }
        // Recording where such a pod landed makes the next observation match it the same way.
        for (index, node) in elsewhere {
            if let Some(from) = self.waiting[index].keys().next().cloned() {
                lift(&mut self.waiting[index], &from);
                shift(&mut self.hold.spots[index], &from, node);
            }
        }
    }

    /// Lets a pod with no node replace a waiting replica, and returns its component and its node.
    pub(super) fn replace_with_unbound(
        &mut self,
        group: &PodGroup,
        pod: Pod,
    ) -> Option<(usize, NodeName)> {
        let first_waiting =
            |index: usize| Some((index, self.waiting[index].keys().next()?.clone()));
        let (index, node) = self.matches(group, pod).into_iter().find_map(first_waiting)?;
        lift(&mut self.waiting[index], &node);
        self.has_stand_in = true;
        Some((index, node))
    }

    /// Moves a waiting replica.
    pub(super) fn relocate(&mut self, component: usize, from: &NodeName, to: &NodeName) {
        shift(&mut self.waiting[component], from, to);
        shift(&mut self.hold.spots[component], from, to);
    }
}
