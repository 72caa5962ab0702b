//! Tries an admitted demand on one cluster: its claims, its nodes and its namespace's quotas.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use berth_model::allocation::Workload;
use berth_model::decision::{Subject, Warning};
use berth_model::demand::{Component, Demand, PodTemplate};
use berth_model::{AllocationId, Resources};

use super::admission::{Change, Share};
use super::claims::{Claims, Needs};
use super::{
    Applicant, ExistingPods, Fate, FilterFailure, Fit, Layout, Neighbours, Remarks, Surroundings,
    fit,
};
use crate::capacity::{Capacity, Holding};
use crate::cluster_entry::Manifests;
use crate::hold_index::Trait;
use crate::work::{LOOKUP, Work};

pub(crate) struct Trial<'a> {
    pub(crate) capacity: &'a Capacity,
    pub(crate) manifests: &'a Manifests,
    pub(crate) workload: &'a Workload,
    /// The workload's, as the cluster admits it.
    pub(crate) demand: &'a Demand,
    /// In a resize, the allocation and its workload until now.
    pub(crate) before: Option<(AllocationId, &'a Workload)>,
    pub(crate) existing: &'a ExistingPods,
    pub(crate) work: &'a Work,
}

pub(crate) fn has_claims(component: &Component) -> bool {
    component.pod.as_ref().is_some_and(|pod| pod.has_volumes() || !pod.device_claims.is_empty())
}

/// Whether its pods have volumes or devices, or it brings a claim that none of them mounts.
pub(crate) fn claims_anything(workload: &Workload) -> bool {
    workload.demand.components().iter().any(has_claims)
        || workload.demand.brought.as_ref().is_some_and(|it| it.objects.claims.has_any())
}

impl<'a> Trial<'a> {
    pub(super) fn applicant(&self) -> Applicant<'a> {
        let id = self.before.map(|(id, _)| id);
        Applicant::new(id, self.workload, &self.capacity.observation().objects)
    }

    fn pods(&self) -> impl Iterator<Item = &'a PodTemplate> {
        self.demand.components().iter().filter_map(|component| component.pod.as_deref())
    }

    /// The namespaces of its pods, unless they or their rules may be in any.
    fn namespaces(&self) -> Option<BTreeSet<&'a str>> {
        let applicant = self.applicant();
        let home = |component: &'a Component| {
            let is_local = component.pod_rules().terms().all(|term| term.is_local());
            applicant.identity(component).namespace.filter(|_| is_local)
        };
        self.demand.components().iter().map(home).collect()
    }

    /// The groups and the holds that its rules may select, or whose rules may select its pods.
    fn concerned(&self, is_whole: bool) -> (Vec<usize>, Vec<AllocationId>) {
        let Capacity { node_set, holds, hold_index, .. } = self.capacity;
        let (index, mut groups, mut held) = (&node_set.index, Vec::new(), Vec::new());
        let is_paid = |_: &AllocationId| self.work.spend(LOOKUP);
        let traits = [Trait::Repels].into_iter().chain(is_whole.then_some(Trait::Present));
        match self.namespaces() {
            Some(namespaces) => {
                groups.extend(&index.repelling_afar);
                for &namespace in &namespaces {
                    groups.extend(if is_whole {
                        index.groups_in(namespace)
                    } else {
                        index.repelling_in(namespace)
                    });
                }
                let places = || namespaces.iter().copied().map(Some).chain([None]);
                let ids = traits
                    .flat_map(|what| places().flat_map(move |it| hold_index.within(what, it)));
                held.extend(ids.take_while(is_paid));
            }
            None => {
                match is_whole {
                    true => groups.extend(0..node_set.observation.pod_groups.len()),
                    false => groups.extend(&index.repelling),
                }
                held.extend(traits.flat_map(|what| hold_index.all(what)).take_while(is_paid));
            }
        }
        if self.pods().any(|pod| !pod.rules.host_ports.is_empty()) {
            groups.extend(&index.with_ports);
            held.extend(hold_index.all(Trait::HasPorts).take_while(is_paid));
        }
        if self.pods().any(|pod| pod.rules.selects_unlabelled()) {
            held.extend(holds.keys().copied().take_while(is_paid));
        }
        groups.sort_unstable();
        groups.dedup();
        groups.retain(|group| !self.capacity.vacated.contains(group));
        (groups, held)
    }

    fn neighbours(&self) -> Neighbours<'a> {
        let node_set = &self.capacity.node_set;
        let has_selector = self.workload.pods.as_ref().is_some_and(|it| !it.selector.is_empty());
        if self.pods().next().is_none() && !has_selector && !self.capacity.repels_unlabelled() {
            return Neighbours::none(node_set, self.work);
        }
        let is_whole = self.pods().any(|pod| !pod.rules.is_empty());
        let owner =
            |group| self.applicant().id.filter(|_| self.existing.groups.contains_key(&group));
        let (groups, holds) = self.concerned(is_whole);
        let mut neighbours = Neighbours::of_pods(node_set, self.work, is_whole, &groups, owner);
        for group in groups.into_iter().take_while(|_| !self.work.is_over()) {
            let nodes = self.capacity.expected_nodes(group);
            neighbours.expect(&node_set.observation.pod_groups[group], nodes, owner(group));
        }
        let holds = holds.into_iter().take_while(|_| !self.work.is_over());
        for (id, Holding { workload, held, .. }) in self.capacity.holds_of(holds) {
            neighbours.set_hold(id, workload, held);
        }
        neighbours
    }

    /// What the cluster's pods and holds have claimed.
    fn claims(&self) -> Claims<'a> {
        let Capacity { node_set, hold_index, vacated, .. } = self.capacity;
        let fate = |group| match self.existing.groups.get(&group) {
            Some(fate) => *fate,
            None if vacated.contains(&group) => Fate::Leaves,
            None => Fate::Stays,
        };
        let mut claims = Claims::of_pods(node_set, fate);
        for &group in node_set.index.with_claims.iter().filter(|group| fate(**group) == Fate::Stays)
        {
            let nodes = self.capacity.expected_nodes(group);
            nodes.for_each(|node| claims.add_pod(&node_set.observation.pod_groups[group], node));
        }
        // A new replica whose node no longer has what it claims is still promised it somewhere.
        let mut displaced = Vec::new();
        for (id, Holding { workload, held, is_first }) in
            self.capacity.holds_of(hold_index.all(Trait::HasClaims))
        {
            if !self.work.spend(10 * LOOKUP * (1 + workload.demand.replicas() as usize)) {
                break;
            }
            let applicant = Applicant::new(Some(id), workload, &node_set.observation.objects);
            claims.bind_unmounted(applicant, &mut Remarks::default());
            for held in held.chunk_by(|one, next| one.component == next.component) {
                let component = &workload.demand.components()[held[0].component];
                let nodes =
                    held.iter().flat_map(|it| std::iter::repeat_n(it.node, it.pods as usize));
                let needs = || {
                    claims.needs(
                        applicant,
                        component,
                        nodes.clone().count(),
                        &mut Remarks::default(),
                    )
                };
                let Some(Ok(mut needs)) = has_claims(component).then(needs) else { continue };
                let lost =
                    nodes.filter(|node| !node.is_some_and(|node| claims.take(&mut needs, node)));
                if let lost @ 1.. = lost.count()
                    && *is_first
                {
                    displaced.push((component, needs, lost));
                }
            }
        }
        for (component, mut needs, mut lost) in displaced {
            let steps = 1 + needs.steps();
            for (index, node) in node_set.iter().enumerate().take_while(|_| self.work.spend(steps))
            {
                while lost > 0
                    && component.rules.obstacle(node).is_none()
                    && claims.take(&mut needs, index)
                {
                    lost -= 1;
                }
            }
        }
        claims
    }

    /// How many of each component's replicas have a pod that stays.
    fn kept(&self) -> Vec<u32> {
        let mut kept = vec![0; self.demand.components().len()];
        self.existing.kept.iter().for_each(|(component, _)| kept[*component] += 1);
        kept
    }

    /// `None` where the demand has no volumes or devices.
    pub(super) fn needs(
        &self,
        claims: impl FnOnce() -> Claims<'a>,
        remarks: &mut Remarks,
    ) -> Result<Option<(Claims<'a>, Vec<Needs<'a>>)>, FilterFailure<'static>> {
        let (components, applicant) = (self.demand.components(), self.applicant());
        if applicant.claims().next().is_none() && !components.iter().any(has_claims) {
            return Ok(None);
        }
        let replicas = self.demand.replicas() as usize;
        if !self.work.spend(Claims::steps(&self.capacity.node_set) + 10 * LOOKUP * replicas) {
            return Ok(None);
        }
        let (mut claims, nodes) = (claims(), self.capacity.free.len());
        claims.bind_unmounted(applicant, remarks);
        let needs = |(component, kept): (&'a Component, u32)| {
            let count = if component.is_daemon {
                nodes
            } else {
                component.replicas.saturating_sub(kept) as usize
            };
            claims.needs(applicant, component, count, remarks)
        };
        let needs: Result<Vec<_>, _> = components.iter().zip(self.kept()).map(needs).collect();
        let needs = needs.map_err(FilterFailure::NotAdmitted)?;
        claims.review(components, &needs, remarks);
        Ok(Some((claims, needs)))
    }

    /// `remarks` are those of its admission.
    pub(crate) fn run(&self, mut remarks: Remarks) -> Result<Fit, FilterFailure<'static>> {
        let Capacity { free, placeholders, node_set, .. } = self.capacity;
        let claims = self.needs(|| self.claims(), &mut remarks)?;
        let (mut free, mut neighbours) = (Cow::Borrowed(&free[..]), self.neighbours());
        let has_time = |_: &_| self.work.spend(LOOKUP * node_set.to_come().len());
        for (workload, daemon, nodes) in self.capacity.daemons_to_come().take_while(has_time) {
            // A node to come with a pod slot taken is thought to be on its way.
            let mut size = daemon.requests.clone();
            size.pods = 0;
            nodes.iter().for_each(|node| free.to_mut()[*node] -= &size);
            let pod = daemon.identity(workload.pods.as_ref());
            neighbours.expect_daemon(pod, daemon.pod_rules(), nodes.into_iter());
        }
        let around = Surroundings {
            free: &free,
            placeholders,
            neighbours: &neighbours,
            applicant: self.applicant(),
        };
        let layout = || Layout::new(around, self.demand.components()).with_claims(claims.clone());
        let fit = fit::fit(layout, self.existing, &mut remarks)
            .map_err(|misfit| FilterFailure::Misfit(misfit.component, misfit.sentence))?;
        self.check_quotas(&fit, &mut remarks).map_err(FilterFailure::NamespaceQuota)?;
        if self.before.is_none()
            && self.pods().any(|pod| !pod.rules.affinity.is_empty())
            && let Some(why) = layout().misleading_choice()
        {
            remarks.unchecked(Subject::Preferences, why);
        }
        if let stuck @ [_, ..] = &self.never_rolling()[..] {
            remarks.add(Warning::NeverRolls(stuck.to_vec()));
        }
        if !fit.scale_ups.is_empty() {
            remarks.known(Subject::DaemonSets, node_set.observation.objects.daemon_sets.read());
        }
        if let Some(why) = &node_set.observation.jobs_unread
            && self.workload.release_when_finished
        {
            remarks.unchecked(Subject::Jobs, &**why);
        }
        Ok(Fit { remarks, ..fit })
    }

    fn check_quotas(&self, fit: &Fit, remarks: &mut Remarks) -> Result<(), String> {
        let added = || {
            let all = self.workload.demand.components().iter().zip(self.demand.components());
            let all = all.zip(fit.assignments.iter().zip(self.kept()));
            let share =
                |((component, laid), (nodes, kept)): ((_, &Component), (&BTreeMap<_, u32>, _))| {
                    let pods = nodes.values().sum::<u32>().saturating_sub(kept);
                    Share { component, pods: pods.into(), requests: laid.requests.times(pods) }
                };
            all.map(share).collect()
        };
        let removed = self.before.map(|(_, old)| {
            let share = |(from, size): &(usize, Resources)| Share {
                component: &old.demand.components()[*from],
                pods: -1,
                requests: Resources::default().less(size),
            };
            (old, self.existing.making_way.iter().map(share).collect::<Vec<_>>())
        });
        let before = removed.as_ref().map(|(old, shares)| (*old, &shares[..]));
        let change = Change { workload: self.workload, added: &added, before };
        change.check(self.applicant(), self.capacity, self.manifests, self.work, remarks)
    }
}
