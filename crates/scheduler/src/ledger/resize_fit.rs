//! Whether an allocation's next demand fits on its cluster, beside the pods that it has.

use std::borrow::Cow;
use std::cmp::Reverse;

use berth_model::allocation::{Allocation, NodeAssignments, Rollout, Workload};
use berth_model::decision::Warning;
use berth_model::demand::{Brought, Component, Demand};
use berth_model::{Bytes, Timestamp};

use super::ownership::OwnedPod;
use super::rollout::DemandChange;
use crate::capacity::Capacity;
use crate::cluster_entry::ClusterEntry;
use crate::node_set::NodeSet;
use crate::schedule::{self, Admitted, ExistingPods, FilterFailure, Fit, Trial};
use crate::work::{LOOKUP, Work};

/// One allocation's next demand, tried on its cluster.
pub(super) struct ResizeFit<'a> {
    pub(super) entry: &'a ClusterEntry,
    pub(super) old: &'a Allocation,
    /// The next one.
    pub(super) workload: &'a Workload,
    pub(super) admitted: &'a Admitted<'a>,
    /// The admitted demand, without the Jobs that have finished.
    pub(super) demand: &'a Demand,
    pub(super) change: DemandChange<'a>,
    pub(super) pods: &'a [OwnedPod<'a>],
    pub(super) work: &'a Work,
    pub(super) now: Timestamp,
}

pub(super) fn check_storage(
    entry: &ClusterEntry,
    old: &Allocation,
    new: &Demand,
) -> Result<(), FilterFailure<'static>> {
    let needed = Bytes(new.storage().0 - old.workload.demand.storage().0);
    let short = entry.free_storage().filter(|free| *free < needed);
    short.map_or(Ok(()), |free| Err(FilterFailure::Storage { needed, free }))
}

impl<'a> ResizeFit<'a> {
    pub(super) fn check_storage(&self) -> Result<(), FilterFailure<'a>> {
        check_storage(self.entry, self.old, self.demand)
    }

    /// `surges` are by component. One that is left out has none.
    fn sort(&self, surges: &[u32]) -> (ExistingPods, Rollout) {
        let components = self.old.demand().components().len() + self.demand.components().len();
        let groups = OwnedPod::by_group(self.pods).count();
        let has_time = self.work.spend(LOOKUP * (4 * self.pods.len() + groups * components));
        let capacity = self.entry.observed.as_ref().map(|observed| &observed.capacity);
        self.change.sort(if has_time { self.pods } else { &[] }, capacity, surges)
    }

    pub(super) fn fit(&self, surges: &[u32]) -> Result<(Fit, Rollout), FilterFailure<'a>> {
        let fit = || {
            let (existing, rollout) = self.sort(surges);
            let fit =
                self.with_trial(&existing, |trial| trial.run(self.admitted.remarks.clone()))??;
            Ok((fit, rollout))
        };
        self.work.with_half(fit).unwrap_or(Err(FilterFailure::WorkLimit))
    }

    fn with_trial<T>(
        &self,
        existing: &ExistingPods,
        judge: impl FnOnce(&Trial<'_>) -> T,
    ) -> Result<T, FilterFailure<'a>> {
        let mut capacity: Cow<'_, Capacity> =
            Cow::Borrowed(schedule::fresh_capacity(self.entry, self.now)?);
        if capacity.holds.contains_key(&self.old.id) {
            capacity.to_mut().release(self.old.id);
        }
        self.admitted.refusal.clone().map_or(Ok(()), |why| Err(FilterFailure::NotAdmitted(why)))?;
        let Self { workload, demand, old, work, .. } = *self;
        let before = Some((old.id, &*old.workload));
        let (capacity, manifests) = (&*capacity, &self.entry.manifests);
        Ok(judge(&Trial { capacity, manifests, workload, demand, before, existing, work }))
    }

    /// The components that may stop no old pod until a new one runs. Where one has more pods than
    /// it is to have, those go first.
    fn surging_first(&self, existing: &ExistingPods) -> Vec<usize> {
        let must_surge = |(index, component): &(usize, &Component)| {
            let old = existing.outgoing.iter().filter(|pod| pod.successor == Some(*index)).count();
            let before = self.change.replicas_before(*index);
            component.must_surge() == Some(true)
                && self.change.surely_rolls(*index)
                && (old > 0 && before <= component.replicas)
        };
        self.demand.components().iter().enumerate().filter(must_surge).map(|it| it.0).collect()
    }

    /// Refuses a rollout that would wait for ever. Those of different components can take turns.
    fn check_each_can_start(&self, surging_first: &[usize]) -> Result<(), FilterFailure<'a>> {
        /// Each is a whole fit.
        const MOST: usize = 8;
        let (components, mut all) = (self.demand.components(), surging_first.to_vec());
        all.sort_by_key(|it| {
            Reverse((components[*it].requests.cpu, components[*it].requests.memory))
        });
        for index in all.into_iter().take(MOST) {
            let surges: Vec<_> = (0..components.len()).map(|it| u32::from(it == index)).collect();
            match self.fit(&surges) {
                Err(FilterFailure::Misfit(at, cause)) if at == index => {
                    return Err(FilterFailure::Misfit(at, self.stuck(index, &cause)));
                }
                Err(FilterFailure::NamespaceQuota(cause)) => {
                    return Err(FilterFailure::NamespaceQuota(self.stuck(index, &cause)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn stuck(&self, index: usize, cause: &str) -> String {
        let name = &self.demand.components()[index].name;
        format!(
            "{name} would never roll, since no old pod may stop before a new one runs: set its \
             maxUnavailable to 1 or more, or change its strategy; {cause}"
        )
    }

    /// `full`, less the pods that their own rules keep off every node.
    fn possible_surges(&self, full: &[u32], existing: &ExistingPods) -> Vec<u32> {
        if existing.outgoing.is_empty() {
            return full.to_vec();
        }
        let possible = |trial: &Trial<'_>| {
            let all = self.demand.components().iter().zip(full).enumerate();
            all.map(|(index, (component, full))| match component.must_surge() {
                Some(_) => trial.possible_surge(index),
                None => *full,
            })
            .collect()
        };
        self.with_trial(existing, possible).unwrap_or_else(|_| full.to_vec())
    }

    /// How many replicas have no node in `assignments`.
    fn unheld(&self, assignments: &[NodeAssignments], node_set: Option<&NodeSet>) -> u32 {
        let unheld = |(index, (component, held)): (usize, (&Component, &NodeAssignments))| {
            let count = held.values().sum();
            match node_set {
                _ if !component.is_daemon => component.replicas.saturating_sub(count),
                None => self.change.replicas_before(index).saturating_sub(count),
                Some(node_set) => {
                    let open = node_set
                        .observation
                        .nodes
                        .iter()
                        .filter(|node| component.rules.obstacle(node).is_none());
                    open.map(|node| u32::from(!held.contains_key(&node.name))).sum()
                }
            }
        };
        self.demand.components().iter().zip(assignments).enumerate().map(unheld).sum()
    }

    /// Whether its pods and its other objects are as they were, so that a cluster that has stopped
    /// admitting them does not forbid it to shrink.
    fn asks_for_nothing_new(&self) -> bool {
        let (old, new) = (&self.old.workload.demand, &self.workload.demand);
        let is_known = |new: &Component| old.components().iter().any(|old| old.pod == new.pod);
        let has_kinds =
            |new: &Brought| old.brought.as_ref().is_some_and(|old| new.kinds.is_subset(&old.kinds));
        new.components().iter().all(is_known)
            && new.brought.as_deref().is_none_or(has_kinds)
            && !self.brings_more()
    }

    /// Whether it has more objects than it had, or larger claims.
    fn brings_more(&self) -> bool {
        let (old, new) = (&self.old.workload.demand, &self.workload.demand);
        let has_more = |(old, new): (&Brought, &Brought)| {
            new.counts.iter().any(|(namespace, counts)| {
                let had = |name| old.counts.get(namespace)?.get(name);
                counts.iter().any(|(name, count)| had(name) < Some(count))
            })
        };
        new.storage() > old.storage()
            || old.brought.as_deref().zip(new.brought.as_deref()).is_some_and(has_more)
    }

    /// What takes no more in all may go without its surge, and what only shrinks without a check,
    /// as long as its strategy lets the old pods go first.
    pub(super) fn fit_or_shrink(
        &self,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Fit, Rollout), FilterFailure<'a>> {
        let full: Vec<_> = self.workload.demand.components().iter().map(Component::surge).collect();
        let (existing, rollout) = self.sort(&[]);
        let (possible, surging_first) =
            (self.possible_surges(&full, &existing), self.surging_first(&existing));
        if let Some(&index) = surging_first.iter().find(|index| possible[**index] == 0) {
            let cause = "its anti-affinity or host port leaves no node for one more pod";
            return Err(FilterFailure::Misfit(index, self.stuck(index, cause)));
        }
        let failure = match self.fit(&full) {
            Ok(found) => return Ok(found),
            Err(failure) => failure,
        };
        let (before, workload) = (&self.old.workload, self.workload);
        if matches!(failure, FilterFailure::NotAdmitted(_)) && !self.asks_for_nothing_new() {
            return Err(failure);
        }
        if let Some(Ok(found)) = (possible != full).then(|| self.fit(&possible)) {
            warnings.push(Warning::SurgeNotHeld { cause: failure.to_string() });
            return Ok(found);
        }
        let has_same_overhead = !before.is_observed && before.pod_overhead == workload.pod_overhead;
        let only_shrinks = self.change.only_shrinks(has_same_overhead);
        if !only_shrinks && !self.old.demand().total().covers(&self.demand.total()) {
            return Err(failure);
        }
        self.check_each_can_start(&surging_first)?;
        let found = match self.fit(&[]) {
            Ok(found) => found,
            Err(over @ FilterFailure::NamespaceQuota(_)) if self.brings_more() => return Err(over),
            Err(_) if only_shrinks => {
                let node_set =
                    self.entry.observed.as_ref().map(|observed| &*observed.capacity.node_set);
                let assignments = self.change.in_place(&existing, node_set);
                if let unheld @ 1.. = self.unheld(&assignments, node_set) {
                    warnings.push(Warning::ReplicasNotHeld(unheld));
                }
                (Fit { assignments, ..Fit::default() }, rollout)
            }
            Err(_) => return Err(failure),
        };
        warnings.push(Warning::SurgeNotHeld { cause: failure.to_string() });
        Ok(found)
    }
}
