//! Reads and adds up persistent storage: claims, claim templates and generic ephemeral volumes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use berth_model::decision::Concern;
use berth_model::demand::ClaimTemplate;
use berth_model::objects::Claim;
use berth_model::{Bytes, check_count};

use crate::catalog::{Kind, owners};
use crate::field::{Field, Read};
use crate::warnings::Warnings;
use crate::workload::Workload;
use crate::{Source, brought};

/// Of one pod. No cloud attaches as many to a node.
const MAX_VOLUMES: usize = 256;

pub(crate) struct Storage<'a> {
    /// For all the replicas of each workload, in their order.
    pub(crate) of_workloads: Vec<Bytes>,
    /// The claims that no template stands for.
    pub(crate) claims: Vec<(&'a Source, Bytes)>,
}

pub(crate) fn sum(sizes: impl IntoIterator<Item = Bytes>) -> Bytes {
    Bytes(sizes.into_iter().map(|size| size.0).fold(0, i64::saturating_add))
}

pub(crate) fn read<'a>(
    workloads: &[Workload<'a>],
    claims: &[&'a Source],
    warnings: &mut Warnings<'a>,
) -> Read<Storage<'a>> {
    let mut made = Made::default();
    let of_workloads = workloads.iter().map(|w| made.add(w, warnings)).collect::<Read<_>>()?;
    let own = claims.iter().filter(|claim| !made.includes(claim));
    let claims = own.map(|claim| Ok((*claim, size(&claim.root())?))).collect::<Read<_>>()?;
    Ok(Storage { of_workloads, claims })
}

fn size(claim: &Field<'_>) -> Read<Bytes> {
    Ok(claim.get("spec.resources.requests.storage")?.quantity()?.bytes())
}

/// The claims that controllers make from the workloads' templates, by namespace.
#[derive(Default)]
struct Made<'a> {
    /// `<template>-<StatefulSet>`, and the ordinals that follow it.
    numbered: HashMap<(Option<&'a str>, String), Range<u32>>,
    /// The workloads with ephemeral volumes, whose pods own the claims.
    ephemeral: HashSet<(Option<&'a str>, &'a str)>,
}

impl<'a> Made<'a> {
    /// Returns the workload's storage.
    fn add(&mut self, workload: &Workload<'a>, warnings: &mut Warnings<'a>) -> Read<Bytes> {
        let Workload { object, mut replicas, .. } = *workload;
        let namespace = object.namespace.as_deref();
        let mut sizes = Vec::new();
        for ClaimTemplate { stem, claim } in templates(workload)? {
            sizes.push(claim.spec.size().bytes());
            if let Some((stem, first)) = stem {
                self.numbered.insert((namespace, stem), first..first.saturating_add(replicas));
            } else {
                self.ephemeral.insert((namespace, object.stem()));
            }
        }
        if workload.kind == Kind::DaemonSet {
            warnings.add_if(!sizes.is_empty(), Concern::DaemonStorage, object);
            replicas = 1;
        }
        Ok(Bytes(sum(sizes).0.saturating_mul(replicas.into())))
    }

    /// A claim that is left from a scale-down is not included: it still takes its storage.
    fn includes(&self, claim: &Source) -> bool {
        let namespace = claim.namespace.as_deref();
        let is_numbered = ClaimTemplate::split_name(&claim.name).is_some_and(|(stem, ordinal)| {
            self.numbered.get(&(namespace, stem.into())).is_some_and(|all| all.contains(&ordinal))
        });
        // A pod's name is its workload's, with at most two suffixes.
        let is_ours = |pod: &str| {
            std::iter::successors(Some(pod), |name| Some(name.rsplit_once('-')?.0))
                .take(3)
                .any(|stem| self.ephemeral.contains(&(namespace, stem)))
        };
        is_numbered || owners(claim).any(|(kind, name)| kind == "Pod" && is_ours(name))
    }
}

/// The claims that all of a workload's pods mount.
pub(crate) fn mounted(workload: &Workload<'_>) -> Read<Vec<String>> {
    // A StatefulSet's template takes the place of a volume of its name.
    let templates = stateful_templates(workload)?;
    let templates: HashSet<_> =
        templates.iter().map(|it| it.get("metadata.name")?.text()).collect::<Read<_>>()?;
    let mut names = BTreeSet::new();
    for volume in workload.pod.spec.get("volumes")?.items()? {
        let name = volume.get("persistentVolumeClaim.claimName")?.name()?;
        if volume.get("persistentVolumeClaim")?.is_set()
            && !templates.contains(volume.get("name")?.text()?)
        {
            volume.get("persistentVolumeClaim.claimName")?.required_text()?;
            names.insert(name);
            volume.check(check_count(names.len(), MAX_VOLUMES))?;
        }
    }
    Ok(names.into_iter().map(Into::into).collect())
}

fn stateful_templates<'a>(workload: &Workload<'a>) -> Read<Vec<Field<'a>>> {
    match workload.kind {
        Kind::StatefulSet => workload.object.root().get("spec.volumeClaimTemplates")?.rules(),
        _ => Ok(Vec::new()),
    }
}

/// What each of a workload's pods gets a claim of its own from.
pub(crate) fn templates(workload: &Workload<'_>) -> Read<Vec<ClaimTemplate>> {
    let read = |given: &Field<'_>, stem| {
        size(given)?;
        let claim = brought::plain::<Claim>(given)?.unwrap_or_default();
        Read::Ok(ClaimTemplate { stem, claim })
    };
    let (object, mut all) = (workload.object, Vec::new());
    for template in stateful_templates(workload)? {
        let first = workload.first_ordinal()?;
        let stem = format!("{}-{}", template.get("metadata.name")?.name()?, object.name);
        all.push(read(&template, Some((stem, first)))?);
    }
    for volume in workload.pod.spec.get("volumes")?.items()? {
        if volume.get("ephemeral")?.is_set() {
            all.push(read(&volume.get("ephemeral.volumeClaimTemplate")?, None)?);
            volume.check(check_count(all.len(), MAX_VOLUMES))?;
        }
    }
    Ok(all)
}
