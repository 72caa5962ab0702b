//! What must survive 0.1.0 rewriting an allocation's record, and so is stored beside it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Allocation, JobProgress};
use crate::ComponentName;
use crate::demand::{Brought, Component, Demand, PodTemplate};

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
    jobs: JobProgress,
    /// Each with its component's name and digest, since 0.1.0 may have resized the allocation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pods: Vec<(ComponentName, Option<u64>, Arc<PodTemplate>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    brought: Option<Arc<Brought>>,
}

impl Extension {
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
        let pod = |it: &Component| Some((it.name.clone(), it.template, it.pod.clone()?));
        let extension = Extension {
            release_when_finished: self.workload.release_when_finished,
            is_strict: self.workload.is_strict,
            is_confined: self.workload.is_confined,
            pays_overhead: self.workload.pays_overhead,
            was_adopted: self.workload.was_adopted,
            jobs: self.jobs.clone(),
            pods: demand.components().iter().filter_map(pod).collect(),
            brought: self.workload.demand.brought.clone(),
        };
        (extension != Extension::default()).then_some(extension)
    }

    #[must_use]
    pub fn extended(mut self, extension: Option<Extension>) -> Self {
        let Some(extension) = extension else { return self };
        let workload = Arc::make_mut(&mut self.workload);
        workload.release_when_finished = extension.release_when_finished;
        workload.is_strict = extension.is_strict;
        workload.is_confined = extension.is_confined;
        workload.pays_overhead = extension.pays_overhead;
        workload.was_adopted = extension.was_adopted;
        let others = self.laid.iter_mut().chain(&mut self.observed.larger_demand);
        others.chain([&mut workload.demand]).for_each(|demand| extension.restore(demand));
        Self { jobs: extension.jobs, ..self }
    }
}
