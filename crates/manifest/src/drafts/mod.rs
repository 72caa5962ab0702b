//! What to send to an API server in a dry run: the objects, and what controllers would make of them.

mod object;
mod pod;

use std::collections::HashSet;
use std::sync::Arc;

use berth_model::ComponentName;
use berth_model::demand::{Component, Demand};

pub use self::object::Draft;
pub use self::pod::PodDraft;
use crate::catalog::Catalog;
use crate::field::Read;
use crate::object::sources;
use crate::workload::Workload;
use crate::{MAX_BYTES, Reader, Source, brought};

/// It holds the users' text, so nothing in it has a `Debug`.
#[derive(Default)]
pub struct Drafts {
    pub workloads: Vec<Draft>,
    pub others: Vec<Draft>,
    /// For the workloads as they were written.
    pub offspring: Offspring,
    /// The workloads, in their order, and then the objects that bear on their pods.
    sources: Vec<Source>,
    reader: Reader,
    /// The kind and name of each object that a pod may need before it is admitted.
    prerequisites: HashSet<(String, String)>,
}

/// What controllers would make for the workloads.
#[derive(Clone, Default)]
pub struct Offspring {
    /// The first of the demand's, which are the workloads'.
    pub components: Vec<Component>,
    /// One of each template.
    pub pods: Vec<PodDraft>,
    pub claims: Vec<Draft>,
    /// The place and name of each component whose pods an operator builds.
    pub built_by_operators: Vec<(usize, ComponentName)>,
}

impl Drafts {
    pub(crate) fn of(
        reader: &Reader,
        catalog: &Catalog<'_>,
        workloads: &[Workload<'_>],
        demand: &Demand,
    ) -> Read<Self> {
        let defined = brought::defined_kinds(&catalog.applied)?;
        let own: Vec<_> = catalog.workloads.iter().map(|(_, object)| *object).collect();
        let is_other = |object: &&&Source| !own.iter().any(|it| std::ptr::eq(*it, **object));
        let drafts =
            |all: &[&Source]| all.iter().map(|it| Draft::of(it, &defined)).collect::<Read<_>>();
        let others: Vec<_> = catalog.applied.iter().filter(is_other).copied().collect();
        let referenced: Vec<_> = workloads.iter().filter_map(|it| it.referenced).collect();
        let related = catalog.autoscalers.iter().chain(referenced.iter().filter(is_other));
        let needed = others.iter().filter(|it| pod::is_prerequisite(&it.kind));
        let prerequisites = needed.map(|it| (it.kind.clone(), it.name.clone())).collect();
        Ok(Self {
            workloads: drafts(&own)?,
            others: drafts(&others)?,
            offspring: Offspring::of(workloads, demand, &prerequisites)?,
            sources: own.iter().chain(related).map(|it| Source::clone(it)).collect(),
            reader: reader.clone(),
            prerequisites,
        })
    }

    /// `answers` are what the server sent back for each of the workloads, which admission may have
    /// changed. `None` if they no longer make the same components.
    pub fn offspring_of(&self, answers: &[Option<String>]) -> Option<Offspring> {
        let mut objects = self.sources.clone();
        for (object, answer) in objects.iter_mut().zip(answers) {
            // A bare pod is its own template, and is asked about as one.
            if let Some(answer) = answer.as_ref().filter(|_| object.kind != "Pod") {
                let admitted = sources(answer, MAX_BYTES).ok()?.pop()?;
                object.value = object.value.with("spec", admitted.value["spec"].clone());
            }
        }
        let read = |_: &Catalog<'_>, workloads: &[Workload<'_>], demand: &Demand| {
            Offspring::of(workloads, demand, &self.prerequisites)
        };
        let ((mut new, ..), old) = (self.reader.read_then(&objects, read).ok()?, &self.offspring);
        if !new.components.iter().map(|it| &it.name).eq(old.components.iter().map(|it| &it.name)) {
            return None;
        }
        // The next version is compared with what was written.
        for (new, old) in new.components.iter_mut().zip(&old.components) {
            (new.template, new.pod_labels) = (old.template, old.pod_labels.clone());
            Arc::make_mut(new.pod.as_mut()?).revision = old.pod.as_ref()?.revision;
        }
        for pod in &mut new.pods {
            old.pods.iter().find(|it| it.component == pod.component).inspect(|it| pod.follow(it));
        }
        Some(new)
    }
}

impl Offspring {
    fn of(
        workloads: &[Workload<'_>],
        demand: &Demand,
        prerequisites: &HashSet<(String, String)>,
    ) -> Read<Self> {
        let mut offspring = Self::default();
        for (index, (workload, component)) in workloads.iter().zip(demand.components()).enumerate()
        {
            if component.expects_pods() && workload.is_whole {
                offspring.pods.push(PodDraft::of(index, workload, prerequisites));
                offspring.claims.extend(Draft::of_claims(workload)?);
            } else if component.expects_pods() {
                offspring.built_by_operators.push((index, component.name.clone()));
            }
            offspring.components.push(component.clone());
        }
        Ok(offspring)
    }
}
