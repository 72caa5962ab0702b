//! What must survive 0.1.0 rewriting an allocation's record, and so is stored beside it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Allocation, JobProgress, Workload};
use crate::ComponentName;
use crate::demand::{Brought, Component, Demand, PodTemplate};
use crate::tenant::QuotaUse;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extension {
    release_when_finished: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_strict: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_confined: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pays_overhead: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    was_adopted: bool,
    #[serde(skip_serializing_if = "is_zero")]
    priority: i32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_of_placement: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_preemptible: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_preempted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    handed_over: Option<Arc<QuotaUse>>,
    jobs: JobProgress,
    /// Each with its component's name and digest, since 0.1.0 may have resized the allocation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pods: Vec<(ComponentName, Option<u64>, Arc<PodTemplate>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    brought: Option<Arc<Brought>>,
}

fn is_zero(number: &i32) -> bool {
    *number == 0
}

impl Extension {
    /// `demand` is the workload's, or one that has all its components.
    pub(crate) fn of(workload: &Workload, demand: &Demand) -> Self {
        let pod = |it: &Component| Some((it.name.clone(), it.template, it.pod.clone()?));
        Self {
            release_when_finished: workload.release_when_finished,
            is_strict: workload.is_strict,
            is_confined: workload.is_confined,
            pays_overhead: workload.pays_overhead,
            was_adopted: workload.was_adopted,
            priority: workload.priority,
            is_of_placement: workload.is_of_placement,
            is_preemptible: workload.is_preemptible,
            is_preempted: false,
            handed_over: None,
            jobs: JobProgress::default(),
            pods: demand.components().iter().filter_map(pod).collect(),
            brought: workload.demand.brought.clone(),
        }
    }

    pub(crate) fn restore_workload(&self, workload: &mut Workload) {
        workload.release_when_finished = self.release_when_finished;
        workload.is_strict = self.is_strict;
        workload.is_confined = self.is_confined;
        workload.pays_overhead = self.pays_overhead;
        workload.was_adopted = self.was_adopted;
        workload.priority = self.priority;
        workload.is_of_placement = self.is_of_placement;
        workload.is_preemptible = self.is_preemptible;
        self.restore(&mut workload.demand);
    }

    fn restore(&self, demand: &mut Demand) {
        *demand = demand.changed(|_, component| {
            let mut all = self.pods.iter();
            let own = all.find(|it| (&it.0, it.1) == (&component.name, component.template));
            component.pod = own.map(|(.., pod)| Arc::clone(pod));
        });
        demand.brought.clone_from(&self.brought);
    }
}

impl Allocation {
    /// `None` where it has nothing to store there.
    pub fn extension(&self) -> Option<Extension> {
        // A larger demand has all the declared components too.
        let demand = self.observed.larger_demand.as_ref().unwrap_or(&self.workload.demand);
        let extension = Extension {
            jobs: self.jobs.clone(),
            is_preempted: self.is_preempted,
            handed_over: self.handed_over.clone(),
            ..Extension::of(&self.workload, demand)
        };
        (extension != Extension::default()).then_some(extension)
    }

    #[must_use]
    pub fn extended(mut self, extension: Option<Extension>) -> Self {
        let Some(extension) = extension else { return self };
        extension.restore_workload(Arc::make_mut(&mut self.workload));
        let others = self.laid.iter_mut().chain(&mut self.observed.larger_demand);
        others.for_each(|demand| extension.restore(demand));
        let Extension { jobs, is_preempted, handed_over, .. } = extension;
        Self { jobs, is_preempted, handed_over, ..self }
    }
}
