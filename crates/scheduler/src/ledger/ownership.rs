//! Decides which allocation each pod belongs to.
//!
//! A pod belongs to one allocation at most. If it stood in for a held replica of two, one
//! replica's room would be counted zero times.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_model::allocation::{Allocation, PodScope};
use berth_model::demand::Evidence;
use berth_model::objects::{ClusterObjects, NamespaceSettings};
use berth_model::observation::{Job, Observation, Pod, PodGroup};
use berth_model::{AllocationId, Namespace, TenantName};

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

/// Pods and Jobs with their allocations, each in the order of the observation.
pub(super) struct Attribution<'a> {
    pub(super) pods: Vec<OwnedPod<'a>>,
    /// The place of each Job that has an owner, and the owner's.
    pub(super) jobs: Vec<(usize, usize)>,
}

/// Of a whole observation. `allocations` are in order of id.
pub(super) fn attribute<'a>(
    observation: &'a Observation,
    allocations: &[Arc<Allocation>],
) -> Attribution<'a> {
    attribute_some(
        observation,
        0..observation.pod_groups.len(),
        0..observation.jobs.len(),
        allocations,
    )
}

/// Of the groups and the Jobs at some places. `allocations` must have all that may claim them.
pub(super) fn attribute_some<'a>(
    observation: &'a Observation,
    groups: impl Iterator<Item = usize>,
    jobs: impl Iterator<Item = usize>,
    allocations: &[Arc<Allocation>],
) -> Attribution<'a> {
    let claims = Claims::new(allocations, &observation.objects);
    let mut vacancies: Vec<u32> = allocations.iter().map(|a| a.demand().replicas()).collect();
    let mut pods = Vec::new();
    let name = |group: &'a PodGroup| (&group.namespace, &*group.controller);
    let jobs = claims.on_jobs(jobs.map(|place| (place, &observation.jobs[place])));
    let by_name: HashMap<_, _> =
        jobs.iter().map(|(job, owner)| (name(&observation.jobs[*job].template), *owner)).collect();
    for (place, group) in groups.map(|place| (place, &observation.pod_groups[place])) {
        let of_job = group.is_job.then(|| by_name.get(&name(group))).flatten();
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
    Attribution { pods, jobs }
}

/// What one allocation has in an observation.
#[derive(Debug, Default, PartialEq)]
struct Owned {
    /// Each with the place of its group.
    pods: Vec<(usize, Pod)>,
    jobs: Vec<usize>,
}

/// An [`Attribution`] that is kept, so that a call about one allocation need not make another.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Ownership(HashMap<AllocationId, Owned>);

impl Ownership {
    pub(super) fn of(
        allocations: &[Arc<Allocation>],
        pods: &[OwnedPod<'_>],
        jobs: &[(usize, usize)],
    ) -> Self {
        let scoped = allocations.iter().filter(|it| it.workload.pods.is_some());
        let mut all: HashMap<_, _> = scoped.map(|it| (it.id, Owned::default())).collect();
        for run in pods.chunk_by(|one, next| one.owner == next.owner) {
            if let Some(owner) = run[0].owner {
                let own = all.entry(allocations[owner].id).or_default();
                own.pods.extend(run.iter().map(|it| (it.place, it.pod)));
            }
        }
        for &(job, owner) in jobs {
            all.entry(allocations[owner].id).or_default().jobs.push(job);
        }
        Self(all)
    }

    /// One that is newer than the attribution has no pods in it, unless it names a namespace.
    pub(super) fn knows(&self, allocation: &Allocation) -> bool {
        allocation.workload.pods.is_none() || self.0.contains_key(&allocation.id)
    }

    /// They name no owner.
    pub(super) fn pods<'a>(
        &self,
        id: AllocationId,
        observation: &'a Observation,
    ) -> Vec<OwnedPod<'a>> {
        let own = self.0.get(&id).into_iter().flat_map(|own| &own.pods);
        own.map(|&(place, pod)| OwnedPod {
            group: &observation.pod_groups[place],
            place,
            pod,
            owner: None,
        })
        .collect()
    }

    pub(super) fn jobs<'a>(&self, id: AllocationId, observation: &'a Observation) -> Vec<&'a Job> {
        self.0
            .get(&id)
            .into_iter()
            .flat_map(|own| &own.jobs)
            .map(|job| &observation.jobs[*job])
            .collect()
    }
}

/// A namespace, and a label that the selector insists on if it insists on any.
type Key<'a> = (&'a Namespace, Option<(&'a str, &'a str)>);

struct Claims<'a> {
    allocations: &'a [Arc<Allocation>],
    objects: &'a ClusterObjects,
    /// Spares trying every selector of a shared namespace on every pod there.
    scoped: HashMap<Key<'a>, Vec<(usize, &'a PodScope)>>,
    /// Those in which a selector insists on a label.
    namespaces: HashSet<&'a Namespace>,
}

impl<'a> Claims<'a> {
    fn new(allocations: &'a [Arc<Allocation>], objects: &'a ClusterObjects) -> Self {
        let mut scoped = HashMap::<_, Vec<_>>::new();
        for (index, allocation) in allocations.iter().enumerate() {
            if let Some(scope) = &allocation.workload.pods {
                let key = (&scope.namespace, scope.selector.equalities().next());
                scoped.entry(key).or_default().push((index, scope));
            }
        }
        let namespaces = scoped.keys().filter(|key| key.1.is_some()).map(|key| key.0).collect();
        Self { allocations, objects, scoped, namespaces }
    }

    /// A group's namespace, if that is labelled for another tenant than an allocation's.
    fn foreign(&self, index: usize, group: &PodGroup) -> Option<&'a NamespaceSettings> {
        let own = self.allocations[index].workload.tenant.as_ref().map(TenantName::as_str);
        let settings = self.objects.namespaces.read().ok()?.get(group.namespace.as_str())?;
        (Some(settings.tenant()?) != own).then_some(settings)
    }

    fn is_live(&self, index: usize) -> bool {
        self.allocations[index].state.is_live()
    }

    /// The Jobs that have an owner, oldest first. One that an allocation has had stays with it.
    fn on_jobs<'j>(&self, jobs: impl Iterator<Item = (usize, &'j Job)>) -> Vec<(usize, usize)> {
        let mut jobs = jobs.peekable();
        if jobs.peek().is_none() {
            return Vec::new();
        }
        let (mut known, mut taken) = (HashMap::new(), vec![0_u32; self.allocations.len()]);
        for (index, allocation) in self.allocations.iter().enumerate() {
            known.extend(allocation.jobs.own.iter().map(|key| (key, index)));
        }
        let mut owned = Vec::new();
        for (place, job) in jobs {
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
                owned.push((place, owner));
            }
        }
        owned
    }

    /// Those with the strongest claim on the group, in the order in which they take its pods.
    fn on(&self, group: &PodGroup) -> Vec<usize> {
        let id = group.labelled_for();
        let labelled = id.and_then(|id| self.allocations.binary_search_by_key(&id, |a| a.id).ok());
        // Any label can be put on a pod, so a tenant's cannot make it count for someone else.
        let by_label = labelled.filter(|index| {
            self.allocations[*index].workload.pods.is_none()
                && !self.foreign(*index, group).is_some_and(NamespaceSettings::is_made_by_berth)
        });
        if let Some(index) = by_label.filter(|index| self.is_live(*index)) {
            return vec![index];
        }

        let labels = group.labels.iter().take_while(|_| self.namespaces.contains(&group.namespace));
        let keys = labels.map(Some).chain([None]);
        let mut claims: Vec<_> = keys
            .filter_map(|label| self.scoped.get(&(&group.namespace, label)))
            .flatten()
            .filter(|(_, scope)| scope.covers(group))
            .filter(|(index, _)| {
                !self.allocations[*index].workload.is_confined
                    || self.foreign(*index, group).is_none()
            })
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
