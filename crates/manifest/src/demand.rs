//! Turns a manifest's workloads and claims into a demand's components.

use std::collections::HashSet;
use std::sync::Arc;

use berth_model::decision::Warning;
use berth_model::demand::{Component, Demand, Runs};
use berth_model::{Bytes, ComponentName, Resources};

use crate::catalog::{Catalog, Kind};
use crate::field::{Field, Read};
use crate::warnings::Warnings;
use crate::workload::Workload;
use crate::{ManifestError, brought, claims, objects};

/// [`Demand`]'s own limit, checked early because every workload is compared with every other.
const MAX_COMPONENTS: usize = 200;
/// More claims than this become one component.
const MAX_SEPARATE_CLAIMS: usize = 10;
const MAX_NAME_LENGTH: usize = 63;

/// What the objects in `text` ask of a cluster: a component for each workload, in order, and then
/// for the claims. Whatever affects scheduling and is not modelled adds to `warnings`.
pub fn demand(text: &str, warnings: &mut Vec<Warning>) -> Result<Demand, ManifestError> {
    let objects = objects(text)?;
    let mut noted = Warnings::default();
    let catalog = Catalog::of(&objects, &mut noted);
    if let Some((_, object)) = catalog.workloads.get(MAX_COMPONENTS) {
        let count = catalog.workloads.len();
        let problem = format_args!("there are {count} workloads; the limit is {MAX_COMPONENTS}");
        return Err(object.root().refuse(problem));
    }
    let workloads: Vec<_> = (catalog.workloads.iter())
        .map(|(kind, object)| Workload::read(*kind, object, &mut noted))
        .collect::<Result<_, _>>()?;
    let storage = claims::read(&workloads, &catalog.claims, &mut noted)?;

    let mut names = Names::default();
    let mut components = Vec::new();
    for (workload, storage) in workloads.iter().zip(storage.of_workloads) {
        let name = names.take(workload.object.stem(), &workload.object.kind);
        components.push(Component {
            storage,
            rules: workload.pod.rules.clone(),
            pod: Some(Arc::new(workload.pod_template()?)),
            is_daemon: workload.kind == Kind::DaemonSet,
            surge: Some(workload.surge),
            pod_labels: workload.pod_labels.clone(),
            template: Some(workload.template),
            runs: Some(match workload.kind {
                Kind::Job => Runs::Once,
                Kind::Pod if ends(&workload.pod.spec)? => Runs::Once,
                Kind::CronJob => Runs::OnSchedule,
                _ => Runs::Always,
            }),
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
    if workloads.is_empty() {
        warnings.push(Warning::NoWorkload);
    }
    warnings.extend(noted.finish());
    Ok(demand)
}

fn ends(pod_spec: &Field<'_>) -> Read<bool> {
    Ok(matches!(pod_spec.get("restartPolicy")?.text()?, "Never" | "OnFailure"))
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
