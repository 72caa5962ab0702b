//! Compares an allocation's demand with its next one: which pods stay, and which make way.

use std::collections::HashMap;

use berth_model::Resources;
use berth_model::allocation::{Allocation, Hold, JobState, NodeAssignments, Rollout};
use berth_model::demand::{Component, Demand, Evidence, Likeness};

use super::ownership::OwnedPod;
use crate::capacity::Capacity;
use crate::node_set::NodeSet;
use crate::schedule::{Bearing, ExistingPods, Fate, Outgoing, Unbound};

/// Bounds the record of an allocation that is resized again and again, and never deployed.
const EARLIER_SIZES: usize = 32;

/// An allocation, and the demand that it is to have.
pub(super) struct DemandChange<'a> {
    old: &'a Allocation,
    /// As asked for, and with the overhead.
    asked: &'a Demand,
    new: &'a Demand,
    /// For each old component, the new one that takes over from it.
    successors: Vec<Option<usize>>,
    /// Whether even a component that has not changed gets new pods.
    restarts_all: bool,
}

fn add_once(sizes: &mut Vec<Resources>, size: &Resources) {
    if !sizes.contains(size) {
        sizes.push(size.clone());
    }
}

/// By name, and then by size: an adopted application's names need not be its manifests'.
fn pair(old: &[Component], new: &[Component]) -> Vec<Option<usize>> {
    let namesake = |old: &Component| new.iter().position(|new| new.name == old.name);
    let mut successors: Vec<_> = old.iter().map(namesake).collect();
    let mut others = Vec::new();
    for (from, old) in old.iter().enumerate().filter(|(from, _)| successors[*from].is_none()) {
        for (to, new) in new.iter().enumerate() {
            if (old.is_daemon, old.has_pods()) == (new.is_daemon, new.has_pods()) {
                others.push((!is_within(new, old), old.requests.distance(&new.requests), from, to));
            }
        }
    }
    others.sort_unstable();
    for (_, _, from, to) in others {
        if successors[from].is_none() && !successors.contains(&Some(to)) {
            successors[from] = Some(to);
        }
    }
    successors
}

fn is_within(new: &Component, old: &Component) -> bool {
    new.is_daemon == old.is_daemon
        && new.replicas <= old.replicas
        && old.requests.covers(&new.requests)
}

impl<'a> DemandChange<'a> {
    pub(super) fn new(
        old: &'a Allocation,
        asked: &'a Demand,
        new: &'a Demand,
        restarts_all: bool,
    ) -> Self {
        let successors = pair(old.demand().components(), new.components());
        Self { old, asked, new, successors, restarts_all }
    }

    fn predecessor(&self, new: usize) -> Option<usize> {
        self.successors.iter().position(|successor| *successor == Some(new))
    }

    pub(super) fn replicas_before(&self, new: usize) -> u32 {
        self.predecessor(new).map_or(0, |from| self.old.demand().components()[from].replicas)
    }

    /// Whether no component has more pods than before, or larger ones, or needs other nodes. What
    /// was asked for counts too, so that a rise in the cluster's overhead forbids no shrinking.
    pub(super) fn only_shrinks(&self, has_same_overhead: bool) -> bool {
        let shrinks = |old: &Demand, new: &Demand| {
            new.components().iter().enumerate().filter(|(_, new)| new.has_pods()).all(
                |(to, new)| {
                    let old = self.predecessor(to).map(|from| &old.components()[from]);
                    old.is_some_and(|old| {
                        let pods = new
                            .pod
                            .as_ref()
                            .zip(old.pod.as_ref().filter(|_| old.template.is_some()));
                        is_within(new, old)
                            && new.rules.is_as_wide_as(&old.rules)
                            && pods.is_none_or(|(new, old)| new.needs_the_same_as(old))
                    })
                },
            )
        };
        shrinks(self.old.demand(), self.new)
            || (has_same_overhead && shrinks(&self.old.workload.demand, self.asked))
    }

    /// Whether a component's pods are sure to be replaced. An adopted one's template is not known,
    /// and during an earlier rollout a change may be going back to the pods that still run.
    pub(super) fn surely_rolls(&self, to: usize) -> bool {
        let earlier = self.old.hold.as_ref().and_then(|hold| hold.rollout.as_ref());
        let is_rolling =
            earlier.is_some_and(|it| !it.restarted.is_empty() || !it.seen_sizes.is_empty());
        let differs = |from: usize| {
            let (before, after) =
                (&self.old.workload.demand.components()[from], &self.asked.components()[to]);
            let revision = |it: &Component| it.pod.as_ref()?.revision;
            let has_new_template = match revision(before).zip(revision(after)) {
                Some((before, after)) => before != after,
                None => before.template.is_some() && before.template != after.template,
            };
            has_new_template
                || (!self.old.workload.is_observed && before.requests != after.requests)
        };
        !is_rolling && (self.restarts_all || self.predecessor(to).is_some_and(differs))
    }

    /// Sorts the allocation's `pods`, and says how later observations are to tell them apart.
    /// `surges` says how many of each component's old pods stay until its last new one starts.
    pub(super) fn sort<'p>(
        &self,
        pods: &'p [OwnedPod<'p>],
        capacity: Option<&Capacity>,
        surges: &[u32],
    ) -> (ExistingPods, Rollout) {
        let (before, after) = (self.old.workload.demand.components(), self.asked.components());
        let (mut existing, mut rollout) = (ExistingPods::default(), Rollout::default());
        for (from, successor) in self.successors.iter().enumerate() {
            let is_resized = successor.is_none_or(|to| after[to].requests != before[from].requests);
            if is_resized && before[from].has_pods() {
                let size = &self.old.demand().components()[from].requests;
                add_once(&mut rollout.declared_sizes, size);
            }
        }

        let judge =
            |(group, pods)| (pods, self.old.likeness(group), self.asked.likeness(self.new, group));
        let groups: Vec<_> = OwnedPod::by_group(pods).map(judge).collect();
        self.note_unbound(&groups, capacity, &mut existing, &mut rollout);

        let (mut kept, mut lingering) = (vec![0; after.len()], vec![0; after.len()]);
        let bound = groups.iter().flat_map(|(pods, likeness, next)| {
            pods.iter().filter_map(move |owned| Some((owned, owned.pod.node?, likeness, next)))
        });
        let mut pods: Vec<_> = bound.collect();
        // A stray pod must not be taken for the surge, which is then not held.
        pods.sort_by_key(|(OwnedPod { pod, .. }, node, it, _)| {
            (pod.terminating, !it.is_sure, pod.create_time, *node)
        });
        for (owned @ &OwnedPod { group, pod, place, .. }, node, likeness, next) in pods {
            let (size, nearest) = (&group.requests, &likeness.components);
            if nearest.is_empty() {
                // A stranger keeps its room. One that only the new demand knows was deployed early.
                let stays = |to: &&usize| {
                    kept[**to] < after[**to].replicas && size.covers(&after[**to].requests)
                };
                match next.components.iter().find(stays) {
                    _ if !next.is_sure || next.evidence == Evidence::Size => continue,
                    Some(&to) if !pod.terminating && !self.restarts_all => {
                        kept[to] += 1;
                        existing.kept.push((to, node));
                        existing.note_fate(place, Fate::Stays);
                        continue;
                    }
                    _ => {}
                }
            } else if next.components.is_empty() {
                add_once(&mut rollout.seen_sizes, size);
            }
            let has_vacancy = |from: &&usize| {
                self.successors[**from].is_some_and(|to| kept[to] < after[to].replicas)
            };
            let from = nearest.iter().find(has_vacancy).or(nearest.first()).copied();
            let mut successor = from.and_then(|from| self.successors[from]);
            match from.zip(successor).map(|(from, to)| (self.pod_change(owned, from, to), to)) {
                Some((PodChange::Stays, to)) => {
                    if !pod.terminating && (after[to].is_daemon || kept[to] < after[to].replicas) {
                        kept[to] += 1;
                        existing.kept.push((to, node));
                        existing.note_fate(place, Fate::Stays);
                        continue;
                    }
                    successor = None;
                }
                Some((PodChange::Restarts, to)) => drop(rollout.restarted.insert(to)),
                Some((PodChange::Resizes, _)) | None => add_once(&mut rollout.seen_sizes, size),
            }
            let lingers = successor.filter(|to| surges.get(*to) > Some(&lingering[*to]));
            if let Some(to) = lingers {
                lingering[to] += 1;
                rollout.lingering.push(size.clone());
            }
            let (size, lingers) = (size.clone(), lingers.is_some());
            existing.note_fate(place, if lingers { Fate::Lingers } else { Fate::Leaves });
            let makes_way = from.filter(|_| !lingers && !pod.terminating);
            existing.making_way.extend(makes_way.map(|from| (from, size.clone())));
            let bearing = successor.map(|to| Bearing::of(group, &self.new.components()[to], to));
            let bearing = bearing.unwrap_or_default();
            existing.outgoing.push(Outgoing { node, size, successor, lingers, bearing });
        }
        // An old pod must not pass for a new one of another component that has its size.
        let is_mistakable = |to: &usize| {
            kept[*to] == 0 && rollout.seen_sizes.contains(&self.new.components()[*to].requests)
        };
        rollout.restarted.extend((0..after.len()).filter(is_mistakable));
        existing.unbound.retain(|pod| !rollout.restarted.contains(&pod.component));
        existing.unbound.sort_by_key(|pod| pod.component);
        self.note_earlier_sizes(&mut rollout);
        (existing, rollout)
    }

    /// A pod that waits for the scheduler and stays brings its room. An old one has none to hand
    /// over, but must not pass for new. Each group comes with its likeness before and after.
    fn note_unbound(
        &self,
        groups: &[(&[OwnedPod<'_>], Likeness, Likeness)],
        capacity: Option<&Capacity>,
        existing: &mut ExistingPods,
        rollout: &mut Rollout,
    ) {
        for (pods, likeness, next) in groups {
            let Some(&from) = likeness.components.first() else { continue };
            let OwnedPod { group, place, .. } = pods[0];
            let mut nodes = capacity.into_iter().flat_map(|it| it.expected_nodes(place));
            for owned in pods.iter().filter(|owned| owned.pod.node.is_none()) {
                existing.note_fate(owned.place, Fate::Leaves);
                existing.making_way.push((from, group.requests.clone()));
                match self.successors[from].map(|to| (self.pod_change(owned, from, to), to)) {
                    Some((PodChange::Stays, to)) => {
                        if !owned.pod.terminating
                            && next.is_sure
                            && next.components.contains(&to)
                            && let Some(node) = nodes.next()
                        {
                            let size = group.requests.at_most(&self.new.components()[to].requests);
                            existing.unbound.push(Unbound { component: to, node, size });
                        }
                    }
                    Some((PodChange::Restarts, to)) => drop(rollout.restarted.insert(to)),
                    Some((PodChange::Resizes, _)) | None => {
                        add_once(&mut rollout.seen_sizes, &group.requests)
                    }
                }
            }
        }
    }

    /// While an earlier rollout is under way, the version before it may still get pods.
    fn note_earlier_sizes(&self, rollout: &mut Rollout) {
        let Some(earlier) = self.old.hold.as_ref().and_then(|hold| hold.rollout.as_ref()) else {
            return;
        };
        for (sizes, earlier) in [
            (&mut rollout.declared_sizes, &earlier.declared_sizes),
            (&mut rollout.seen_sizes, &earlier.seen_sizes),
        ] {
            earlier.iter().take(EARLIER_SIZES).for_each(|size| add_once(sizes, size));
        }
    }

    fn pod_change(
        &self,
        &OwnedPod { group, pod, .. }: &OwnedPod<'_>,
        from: usize,
        to: usize,
    ) -> PodChange {
        let (before, after) =
            (&self.old.workload.demand.components()[from], &self.asked.components()[to]);
        let size = &group.requests;
        if before.requests != after.requests {
            let is_new = *size == after.requests || *size == self.new.components()[to].requests;
            return if is_new { PodChange::Stays } else { PodChange::Resizes };
        }
        // An earlier resize may never have been carried out, or still be under way.
        if !size.covers(&after.requests) {
            return PodChange::Resizes;
        }
        let rolling = self.old.hold.as_ref().filter(|hold| hold.rollout.is_some());
        let matches =
            |hold: &Hold| hold.matches(self.old.demand(), &self.old.likeness(group), group, pod);
        let is_due = rolling.is_some_and(|hold| matches(hold).is_empty());
        let is_same = (&before.rules, before.template) == (&after.rules, after.template);
        if is_same && !is_due && !self.restarts_all {
            PodChange::Stays
        } else {
            PodChange::Restarts
        }
    }

    /// Puts each replica where its predecessor has a pod or a held replica that is large enough.
    /// One that has neither gets no node: that room may be another's by now.
    pub(super) fn in_place(
        &self,
        existing: &ExistingPods,
        node_set: Option<&NodeSet>,
    ) -> Vec<NodeAssignments> {
        let assignments = |(to, component): (usize, &Component)| {
            let kept = existing.kept.iter().filter(|(c, _)| *c == to).map(|(_, node)| *node);
            let outgoing = (existing.outgoing.iter())
                .filter(|pod| pod.successor == Some(to) && pod.size.covers(&component.requests));
            let of_pods = kept.chain(outgoing.map(|pod| pod.node));
            let mut nodes: Vec<_> =
                of_pods.filter_map(|node| Some(&node_set?[node].name)).collect();
            let was_as_large = |from: &usize| {
                self.old.demand().components()[*from].requests.covers(&component.requests)
            };
            let from = self.predecessor(to).filter(was_as_large);
            // A hold still lists a Job's replicas that have succeeded, but not their room.
            let is_no_job = |from: &usize| {
                let state = self.old.jobs.state(&self.old.demand().components()[*from]);
                state.is_none_or(|state| state == JobState::NotAJob)
            };
            let held = self
                .old
                .hold
                .as_ref()
                .zip(from.filter(is_no_job))
                .map(|(hold, from)| &hold.assignments[from]);
            // A new leader has no observation yet, but knows where the pods last ran.
            let running = from.and_then(|from| self.old.running.get(from));
            let ran =
                running.filter(|it| node_set.is_none() && !it.is_presumed).map(|it| &it.nodes);
            let mut counts = HashMap::<_, u32>::new();
            nodes.iter().for_each(|name| *counts.entry(*name).or_default() += 1);
            for (name, count) in ran.into_iter().chain(held).flatten() {
                let there = counts.entry(name).or_default();
                nodes.extend(std::iter::repeat_n(name, count.saturating_sub(*there) as usize));
                *there = *count.max(there);
            }
            let mut assignments = NodeAssignments::new();
            let wanted = if component.is_daemon { usize::MAX } else { component.replicas as usize };
            for name in nodes.into_iter().take(wanted) {
                *assignments.entry(name.clone()).or_default() += 1;
            }
            assignments
        };
        self.new.components().iter().enumerate().map(assignments).collect()
    }
}

/// What a resize does with one pod.
enum PodChange {
    Stays,
    /// It is replaced by one of the same size.
    Restarts,
    Resizes,
}
