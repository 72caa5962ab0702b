//! Finds the pods and Jobs that concern one workload, without a look at all of a cluster's.

use std::collections::HashMap;

use berth_model::allocation::Workload;
use berth_model::observation::{AffinityTerm, Observation};
use berth_model::{AllocationId, Namespace};

type ByNamespace = HashMap<Namespace, Vec<usize>>;

/// Each list has places in the observation, in order.
#[derive(Debug, Default)]
pub(crate) struct ObservationIndex {
    groups: ByNamespace,
    /// The groups whose pods have an anti-affinity.
    pub(crate) repelling: Vec<usize>,
    /// Those of them that look only in their own namespace, and the others.
    repelling_near: ByNamespace,
    pub(crate) repelling_afar: Vec<usize>,
    /// Whether one of them may keep out a pod with no labels.
    pub(crate) repels_unlabelled: bool,
    pub(crate) with_ports: Vec<usize>,
    /// Those that have volumes or devices.
    pub(crate) with_claims: Vec<usize>,
    pub(crate) daemons: Vec<usize>,
    jobs: ByNamespace,
    labelled_jobs: HashMap<AllocationId, Vec<usize>>,
}

fn listed<'a>(index: &'a ByNamespace, namespace: &str) -> &'a [usize] {
    index.get(namespace).map_or(&[], Vec::as_slice)
}

impl ObservationIndex {
    pub(crate) fn of(observation: &Observation) -> Self {
        let (mut index, mut first) = (Self::default(), 0);
        for run in observation.pod_groups.chunk_by(|one, next| one.namespace == next.namespace) {
            index
                .groups
                .entry(run[0].namespace.clone())
                .or_default()
                .extend(first..first + run.len());
            first += run.len();
        }
        for (place, group) in observation.pod_groups.iter().enumerate() {
            index.daemons.extend(group.is_daemon.then_some(place));
            let Some(traits) = &group.traits else { continue };
            let has_claims = !traits.claims.is_empty() || !traits.device_claims.is_empty();
            index.with_claims.extend(has_claims.then_some(place));
            index.with_ports.extend((!traits.rules.host_ports.is_empty()).then_some(place));
            if let terms @ [_, ..] = &traits.rules.anti_affinity[..] {
                index.repelling.push(place);
                index.repels_unlabelled |= traits.rules.repels_unlabelled();
                match terms.iter().all(AffinityTerm::is_local) {
                    true => {
                        index.repelling_near.entry(group.namespace.clone()).or_default().push(place)
                    }
                    false => index.repelling_afar.push(place),
                }
            }
        }
        for (place, job) in observation.jobs.iter().enumerate() {
            index.jobs.entry(job.template.namespace.clone()).or_default().push(place);
            if let Some(id) = job.template.labelled_for() {
                index.labelled_jobs.entry(id).or_default().push(place);
            }
        }
        index
    }

    pub(crate) fn groups_in(&self, namespace: &str) -> &[usize] {
        listed(&self.groups, namespace)
    }

    /// Without [`Self::repelling_afar`].
    pub(crate) fn repelling_in(&self, namespace: &str) -> &[usize] {
        listed(&self.repelling_near, namespace)
    }

    pub(crate) fn jobs_in(&self, namespace: &str) -> &[usize] {
        listed(&self.jobs, namespace)
    }

    /// The Jobs that are in an allocation's namespace or, if it names none, have its label.
    pub(crate) fn jobs_near(&self, id: AllocationId, workload: &Workload) -> &[usize] {
        match &workload.pods {
            Some(scope) => self.jobs_in(scope.namespace.as_str()),
            None => self.labelled_jobs.get(&id).map_or(&[], Vec::as_slice),
        }
    }
}
