//! One hold while its pods arrive: which replicas they replace, and where the rest lie.

use crate::resources::Resource;
use crate::{COMPONENT_LABEL, Component, NodeName, PodGroup, Resources, Spots};

/// The vectors run parallel to the components.
pub(super) struct Holding<'a> {
    pub(super) components: &'a [Component],
    /// Where every replica lies, replaced or not: the hold's stored form.
    pub(super) spots: Vec<Spots>,
    /// Where those lie that no pod has replaced.
    pub(super) waiting: Vec<Spots>,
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
    pub(super) fn new(components: &'a [Component], spots: &[Spots]) -> Self {
        Self { components, spots: spots.to_vec(), waiting: spots.to_vec() }
    }

    pub(super) fn is_met(&self) -> bool {
        self.waiting.iter().all(Spots::is_empty)
    }

    /// The components that a pod of `group` may be a replica of, with their distance from it.
    fn matches(&self, group: &PodGroup) -> impl Iterator<Item = (usize, u64)> {
        let hint = group.labels.get(COMPONENT_LABEL);
        let hinted = self.components.iter().position(|c| Some(c.name.as_str()) == hint);
        let indexes = hinted.map_or(0..self.components.len(), |index| index..index + 1);
        indexes.map(|index| (index, distance(&self.components[index].requests, &group.requests)))
    }

    /// Lets each pod, given with its node, replace the waiting replica nearest to it in size.
    pub(super) fn replace_with_bound(&mut self, mut pods: Vec<(&PodGroup, &NodeName)>) {
        // The surest go first, so that a stray pod does not take the place of a true replica.
        pods.sort_by_cached_key(|(group, _)| {
            let is_unhinted = group.labels.get(COMPONENT_LABEL).is_none();
            (is_unhinted, self.matches(group).map(|(_, distance)| distance).min())
        });
        let mut unclaimed: Vec<u32> =
            self.waiting.iter().map(|spots| spots.values().sum()).collect();
        let mut elsewhere = Vec::new();
        for (group, node) in pods {
            let nearest = (self.matches(group).filter(|(index, _)| unclaimed[*index] > 0))
                .min_by_key(|&(index, distance)| {
                    (distance, !self.waiting[index].contains_key(node))
                });
            if let Some((index, _)) = nearest {
                unclaimed[index] -= 1;
                if !lift(&mut self.waiting[index], node) {
                    elsewhere.push((index, node));
                }
            }
        }
        // Recording where such a pod landed makes the next observation match it the same way.
        for (index, node) in elsewhere {
            if let Some(from) = self.waiting[index].keys().next().cloned() {
                self.replace(index, &from);
                shift(&mut self.spots[index], &from, node);
            }
        }
    }

    /// The waiting replica that a pod with no node would replace: its component and its node.
    pub(super) fn nearest_waiting(&self, group: &PodGroup) -> Option<(usize, NodeName)> {
        let waiting = self.matches(group).filter(|(index, _)| !self.waiting[*index].is_empty());
        let (index, _) = waiting.min_by_key(|(_, distance)| *distance)?;
        Some((index, self.waiting[index].keys().next()?.clone()))
    }

    pub(super) fn replace(&mut self, component: usize, node: &NodeName) {
        lift(&mut self.waiting[component], node);
    }

    /// Moves a waiting replica.
    pub(super) fn relocate(&mut self, component: usize, from: &NodeName, to: &NodeName) {
        shift(&mut self.waiting[component], from, to);
        shift(&mut self.spots[component], from, to);
    }
}
