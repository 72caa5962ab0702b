//! Turns a manifest's workloads and claims into a demand's components.

use std::collections::HashSet;
use std::sync::Arc;

use berth_model::decision::{Concern, Warning};
use berth_model::demand::{Component, Demand};
use berth_model::{Bytes, ComponentName, Resources};

use crate::autoscalers::Autoscalers;
use crate::catalog::{Catalog, Kind};
use crate::field::Read;
use crate::kinds::{Kinds, PodSet};
use crate::object::sources;
use crate::warnings::Warnings;
use crate::workload::{Context, Workload};
use crate::{Drafts, MAX_BYTES, ManifestError, Source, brought, claims, digest};

/// [`Demand`]'s own limit, checked early because every workload is compared with every other.
const MAX_COMPONENTS: usize = 200;
/// More claims than this become one component.
const MAX_SEPARATE_CLAIMS: usize = 10;
const MAX_NAME_LENGTH: usize = 63;

/// How manifests are to be read.
#[derive(Clone, Default)]
pub struct Reader {
    pub kinds: Kinds,
    /// Whether an autoscaled workload counts at its maximum, instead of its minimum.
    pub counts_max_replicas: bool,
    /// For an environment, whose cpu limits are raised to their requests before they are applied.
    pub raises_cpu_limits: bool,
    /// Whether to prepare a dry run too.
    pub wants_drafts: bool,
}

pub struct Reading {
    /// A component for each workload, in order, and then for the claims.
    pub demand: Demand,
    /// About whatever affects scheduling and is not modelled.
    pub warnings: Vec<Warning>,
    /// Empty unless they were wanted.
    pub drafts: Drafts,
}

impl Reader {
    pub fn of(kinds: &Kinds) -> Self {
        let kinds = kinds.clone();
        Self { kinds, counts_max_replicas: false, raises_cpu_limits: false, wants_drafts: false }
    }

    /// What the objects in `text` ask of a cluster.
    pub fn read(&self, text: &str) -> Result<Reading, ManifestError> {
        let drafts = |catalog: &Catalog<'_>, workloads: &[Workload<'_>], demand: &Demand| {
            self.wants_drafts.then(|| Drafts::of(self, catalog, workloads, demand)).transpose()
        };
        let (drafts, demand, warnings) = self.read_then(&sources(text, MAX_BYTES)?, drafts)?;
        Ok(Reading { demand, warnings, drafts: drafts.unwrap_or_default() })
    }

    /// Also returns what `more` makes of the workloads, which do not outlive the call.
    pub(crate) fn read_then<T>(
        &self,
        objects: &[Source],
        more: impl FnOnce(&Catalog<'_>, &[Workload<'_>], &Demand) -> Read<T>,
    ) -> Read<(T, Demand, Vec<Warning>)> {
        let mut noted = Warnings::default();
        let catalog = Catalog::of(objects, &self.kinds, &mut noted);
        let pod_sets = self.pod_sets(&catalog)?;
        let targets: Vec<_> = catalog.workloads.iter().map(|(_, object)| *object).collect();
        let autoscalers = Autoscalers::read(&catalog.autoscalers, &targets, &mut noted)?;
        let mut context = Context { reader: self, autoscalers, warnings: &mut noted };

        let mut workloads = Vec::new();
        for (&(kind, object), sets) in catalog.workloads.iter().zip(&pod_sets) {
            if object.stem().is_empty() {
                return Err(object.root().get("metadata.name")?.refuse("is required"));
            }
            if kind != Kind::Described {
                workloads.push(Workload::read(kind, object, &mut context)?);
            }
            context.warnings.add_if(
                kind == Kind::Described && sets.is_empty(),
                Concern::NoTemplate,
                object,
            );
            for set in sets {
                match set.template.node().is_null() {
                    true => context.warnings.add(Concern::NoTemplate, object),
                    false => workloads.push(Workload::described(set, object, &mut context)?),
                }
            }
        }
        let demand = demand_of(&workloads, &catalog, &mut noted)?;
        let none = workloads.is_empty().then_some(Warning::NoWorkload);
        let warnings = none.into_iter().chain(noted.finish()).collect();
        Ok((more(&catalog, &workloads, &demand)?, demand, warnings))
    }

    /// By workload. Only an operator's kind has any.
    fn pod_sets<'a>(&'a self, catalog: &Catalog<'a>) -> Read<Vec<Vec<PodSet<'a>>>> {
        let too_many = |object: &Source, count| {
            let problem =
                format_args!("there are {count} workloads; the limit is {MAX_COMPONENTS}");
            Err(object.root().refuse(problem))
        };
        if let Some((_, object)) = catalog.workloads.get(MAX_COMPONENTS) {
            return too_many(object, catalog.workloads.len().to_string());
        }
        let (mut all, mut count) = (Vec::new(), 0);
        for &(_, object) in &catalog.workloads {
            let sets = self.kinds.of(object).map(|it| it.pod_sets(object, &catalog.applied));
            let sets = sets.transpose()?.unwrap_or_default();
            count += sets.len().max(1);
            if count > MAX_COMPONENTS {
                return too_many(object, format!("at least {count}"));
            }
            all.push(sets);
        }
        Ok(all)
    }
}

fn demand_of<'a>(
    workloads: &[Workload<'a>],
    catalog: &Catalog<'a>,
    noted: &mut Warnings<'a>,
) -> Read<Demand> {
    let storage = claims::read(workloads, &catalog.claims, noted)?;

    let mut names = Names::default();
    let mut components = Vec::new();
    for (workload, storage) in workloads.iter().zip(storage.of_workloads) {
        let Workload { name, object, .. } = workload;
        // A Rollout's pods are known by its name, which the Deployment that it replaces may have too.
        let is_heir = |it: &Workload<'_>| it.kind == Kind::Described && it.name == *name;
        let name = match (workload.kind, workload.replicas) {
            (Kind::Deployment, 0) if workloads.iter().any(is_heir) => &format!("{name}-deployment"),
            _ => *name,
        };
        let name = names.take(name, &object.kind);
        components.push(Component {
            storage,
            rules: workload.pod.rules.clone(),
            pod: Some(Arc::new(workload.pod_template()?)),
            is_daemon: workload.kind == Kind::DaemonSet,
            surge: Some(workload.surge),
            pod_labels: workload.pod_labels.clone(),
            template: Some(digest::of_template(workload.pod.template)),
            runs: workload.runs,
            has_volumes: storage.0 > 0,
            ..Component::new(name, workload.replicas, workload.pod.resources.requests())
        });
    }

    let mut claims: Vec<_> = storage.claims.iter().map(|(c, size)| (c.stem(), *size)).collect();
    if claims.len() > MAX_SEPARATE_CLAIMS.min(MAX_COMPONENTS - components.len()) {
        claims = vec![("claims", claims::sum(claims.iter().map(|(_, size)| *size)))];
    }
    components
        .extend(claims.into_iter().map(|(name, size)| claim(names.take(name, "claim"), size)));

    let mut demand = Demand::new(components).map_err(ManifestError::whole)?;
    demand.resolve_peers_anywhere();
    demand.brought = Some(Arc::new(brought::read(&catalog.applied)?));
    Ok(demand)
}

fn claim(name: ComponentName, storage: Bytes) -> Component {
    let no_pods = Component::new(name, 0, Resources::default());
    Component { storage, has_volumes: true, surge: Some(0), ..no_pods }
}

/// The component names that are taken.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    /// The object's name as a label value; if that is taken, with its kind, and then a number.
    fn take(&mut self, name: &str, kind: &str) -> ComponentName {
        let kind: String = kind.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let kind = kind.to_lowercase();
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        let name = name.replace(|c| !is_edge(c) && !"._".contains(c), "-");
        let name = Some(name.trim_matches(|c| !is_edge(c))).filter(|name| !name.is_empty());
        let mut attempt = 0;
        loop {
            let suffix = match attempt {
                0 => String::new(),
                1 => format!("-{kind}"),
                _ => format!("-{kind}-{attempt}"),
            };
            let length = MAX_NAME_LENGTH - suffix.len();
            let stem: String = name.unwrap_or(&kind).chars().take(length).collect();
            let candidate = format!("{}{suffix}", stem.trim_end_matches(|c| !is_edge(c)));
            if self.0.insert(candidate.clone()) {
                return ComponentName::trusted(candidate);
            }
            attempt += 1;
        }
    }
}
