//! Decides which allocation each pod belongs to.
//!
//! A pod belongs to one allocation at most. If it stood in for a held replica of two, one
//! replica's room would be counted zero times.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use berth_model::allocation::{ALLOCATION_LABEL, Allocation, PodScope};
use berth_model::demand::Evidence;
use berth_model::observation::{Job, Observation, Pod, PodGroup};
use berth_model::{AllocationId, Namespace};

/// A pod, with the place of its allocation in the list that was given.
#[derive(Clone, Copy)]
pub(super) struct OwnedPod<'a> {
    pub(super) group: &'a PodGroup,
    /// The group's place in the observation.
    pub(super) place: usize,
    pub(super) pod: Pod,
    pub(super) owner: Option<usize>,
}

impl<'a> OwnedPod<'a> {
    /// Pods in the order of their observation, a group at a time.
    pub(super) fn by_group(pods: &[Self]) -> impl Iterator<Item = (&'a PodGroup, &[Self])> {
        pods.chunk_by(|a, b| std::ptr::eq(a.group, b.group)).map(|pods| (pods[0].group, pods))
    }
}

/// Each allocation's Jobs, by its place in the list.
pub(super) fn attribute_jobs<'a>(
    observation: &'a Observation,
    allocations: &[Arc<Allocation>],
) -> HashMap<usize, Vec<&'a Job>> {
    let mut jobs = HashMap::<usize, Vec<&Job>>::new();
    if !observation.jobs.is_empty() {
        for (job, owner) in Claims::new(allocations).on_jobs(&observation.jobs) {
            jobs.entry(owner).or_default().push(job);
        }
    }
    jobs
}

/// Every pod of an observation. `allocations` are in order of id.
pub(super) fn attribute<'a>(
    observation: &'a Observation,
    allocations: &[Arc<Allocation>],
) -> Vec<OwnedPod<'a>> {
    let claims = Claims::new(allocations);
    let mut vacancies: Vec<u32> = allocations.iter().map(|a| a.demand().replicas()).collect();
    let mut pods = Vec::new();
    let name = |group: &'a PodGroup| (&group.namespace, &*group.controller);
    let jobs = claims.on_jobs(&observation.jobs).into_iter();
    let jobs: HashMap<_, _> = jobs.map(|(job, owner)| (name(&job.template), owner)).collect();
    for (place, group) in observation.pod_groups.iter().enumerate() {
        let of_job = jobs.get(&name(group)).filter(|_| group.is_job);
        let claimants = of_job.map_or_else(|| claims.on(group), |owner| vec![*owner]);
        for &pod in &group.pods {
            let with_vacancy = claimants.iter().find(|owner| vacancies[**owner] > 0);
            let owner = with_vacancy.or(claimants.first()).copied();
            if let Some(owner) = owner.filter(|_| !pod.terminating) {
                vacancies[owner] = vacancies[owner].saturating_sub(1);
            }
            pods.push(OwnedPod { group, place, pod, owner });
        }
    }
    pods
}

/// A namespace, and a label that the selector insists on if it insists on any.
type Key<'a> = (&'a Namespace, Option<(&'a str, &'a str)>);

struct Claims<'a> {
    allocations: &'a [Arc<Allocation>],
    /// Spares trying every selector of a shared namespace on every pod there.
    scoped: HashMap<Key<'a>, Vec<(usize, &'a PodScope)>>,
}

impl<'a> Claims<'a> {
    fn new(allocations: &'a [Arc<Allocation>]) -> Self {
        let mut scoped = HashMap::<_, Vec<_>>::new();
        for (index, allocation) in allocations.iter().enumerate() {
            if let Some(scope) = &allocation.workload.pods {
                let key = (&scope.namespace, scope.selector.equalities().next());
                scoped.entry(key).or_default().push((index, scope));
            }
        }
        Self { allocations, scoped }
    }

    fn is_live(&self, index: usize) -> bool {
        self.allocations[index].state.is_live()
    }

    /// The Jobs that have an owner, oldest first. One that an allocation has had stays with it.
    fn on_jobs<'j>(&self, jobs: &'j [Job]) -> Vec<(&'j Job, usize)> {
        if jobs.is_empty() {
            return Vec::new();
        }
        let (mut known, mut taken) = (HashMap::new(), vec![0_u32; self.allocations.len()]);
        for (index, allocation) in self.allocations.iter().enumerate() {
            known.extend(allocation.jobs.own.iter().map(|key| (key, index)));
        }
        let mut owned = Vec::new();
        for job in jobs {
            let earlier = known.get(&job.key()).copied();
            let owner = earlier.filter(|it| self.is_live(*it)).or_else(|| {
                let ended = earlier.and_then(|it| self.allocations[it].end_time);
                let mut claimants = self.on(&job.template);
                claimants.retain(|owner| {
                    let allocation = &self.allocations[*owner];
                    // An application that is allocated or adopted anew takes its running Job along.
                    ended.is_none_or(|ended| ended <= allocation.create_time)
                        && allocation.jobs.is_of_this_run(job)
                        && !allocation.likeness(&job.template).components.is_empty()
                });
                let waits = |owner: &&usize| {
                    let allocation = &self.allocations[**owner];
                    taken[**owner] < allocation.demand().replicas() && !allocation.has_finished()
                };
                claimants.iter().find(waits).or(claimants.first()).copied().or(earlier)
            });
            if let Some(owner) = owner {
                if self.allocations[owner].jobs.is_of_this_run(job) {
                    taken[owner] = taken[owner].saturating_add(job.parallelism);
                }
                owned.push((job, owner));
            }
        }
        owned
    }

    /// Those with the strongest claim on the group, in the order in which they take its pods.
    fn on(&self, group: &PodGroup) -> Vec<usize> {
        let id = group.labels.get(ALLOCATION_LABEL).and_then(|id| id.parse::<AllocationId>().ok());
        let labelled = id.and_then(|id| self.allocations.binary_search_by_key(&id, |a| a.id).ok());
        let by_label = labelled.filter(|index| self.allocations[*index].workload.pods.is_none());
        if let Some(index) = by_label.filter(|index| self.is_live(*index)) {
            return vec![index];
        }

        let keys = group.labels.iter().map(Some).chain([None]);
        let mut claims: Vec<_> = keys
            .filter_map(|label| self.scoped.get(&(&group.namespace, label)))
            .flatten()
            .filter(|(_, scope)| scope.covers(group))
            .map(|&(index, scope)| (index, !scope.selector.is_empty()))
            .chain(by_label.map(|index| (index, false)))
            .map(|(index, has_selector)| {
                let is_live = self.is_live(index);
                // Of the ended, the newest is the likeliest to have left the pods behind.
                let recency = if is_live { 0 } else { index };
                let strength = (is_live, labelled == Some(index), has_selector, recency);
                (Reverse(strength), index)
            })
            .collect();
        claims.sort_unstable();
        let strongest = claims.chunk_by(|a, b| a.0 == b.0).next().unwrap_or_default();
        self.likeliest(strongest.iter().map(|(_, index)| *index).collect(), group)
    }

    /// Of allocations that share a namespace, those whose components the pods most resemble.
    fn likeliest(&self, claimants: Vec<usize>, group: &PodGroup) -> Vec<usize> {
        if claimants.len() < 2 {
            return claimants;
        }
        let judge = |index: usize| (self.allocations[index].likeness(group), index);
        let mut judged: Vec<_> = claimants.into_iter().map(judge).collect();
        let best = judged.iter().map(|(it, _)| it.evidence).max().unwrap_or(Evidence::Against);
        judged.retain(|(likeness, _)| likeness.evidence == best);
        judged.sort_by_key(|(likeness, _)| (!likeness.is_sure, likeness.distance));
        judged.into_iter().map(|(_, index)| index).collect()
    }
}
