//! Adds up persistent storage: claims, claim templates and generic ephemeral volumes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use berth_model::Bytes;
use berth_model::decision::Concern;

use crate::Object;
use crate::catalog::{Kind, owners};
use crate::field::{Field, Read};
use crate::warnings::Warnings;
use crate::workload::Workload;

pub(crate) struct Storage<'a> {
    /// For all the replicas of each workload, in their order.
    pub(crate) of_workloads: Vec<Bytes>,
    /// The claims that no template stands for.
    pub(crate) claims: Vec<(&'a Object, Bytes)>,
}

pub(crate) fn sum(sizes: impl IntoIterator<Item = Bytes>) -> Bytes {
    Bytes(sizes.into_iter().map(|size| size.0).fold(0, i64::saturating_add))
}

pub(crate) fn read<'a>(
    workloads: &[Workload<'a>],
    claims: &[&'a Object],
    warnings: &mut Warnings<'a>,
) -> Read<Storage<'a>> {
    let mut made = Made::default();
    let of_workloads = workloads.iter().map(|w| made.add(w, warnings)).collect::<Read<_>>()?;
    note_mounts(workloads, claims, warnings)?;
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
        if workload.kind == Kind::StatefulSet {
            let first = object.root().get("spec.ordinals.start")?.count()?.unwrap_or(0);
            for template in object.root().get("spec.volumeClaimTemplates")?.items()? {
                let stem = format!("{}-{}", template.get("metadata.name")?.text()?, object.name);
                self.numbered.insert((namespace, stem), first..first.saturating_add(replicas));
                sizes.push(size(&template)?);
            }
        }
        for volume in workload.pod.spec.get("volumes")?.items()? {
            if volume.get("ephemeral")?.is_set() {
                self.ephemeral.insert((namespace, object.stem()));
                sizes.push(size(&volume.get("ephemeral.volumeClaimTemplate")?)?);
            }
        }
        if workload.kind == Kind::DaemonSet {
            warnings.add_if(!sizes.is_empty(), Concern::DaemonStorage, object);
            replicas = 1;
        }
        Ok(Bytes(sum(sizes).0.saturating_mul(replicas.into())))
    }

    /// A claim that is left from a scale-down is not included: it still takes its storage.
    fn includes(&self, claim: &Object) -> bool {
        let namespace = claim.namespace.as_deref();
        let is_numbered = claim.name.rsplit_once('-').is_some_and(|(stem, ordinal)| {
            let ordinals = self.numbered.get(&(namespace, stem.into()));
            ordinals.zip(ordinal.parse().ok()).is_some_and(|(all, one)| all.contains(&one))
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

/// A volume can tie its pods to a zone or a node, which the fit knows nothing of.
fn note_mounts<'a>(
    workloads: &[Workload<'a>],
    claims: &[&'a Object],
    warnings: &mut Warnings<'a>,
) -> Read<()> {
    let by_name: HashMap<_, _> = claims.iter().map(|claim| (claim.name.as_str(), *claim)).collect();
    let mut mounts = BTreeMap::<&str, u32>::new();
    for workload in workloads {
        let pods = if workload.kind == Kind::DaemonSet { u32::MAX } else { workload.replicas };
        for volume in workload.pod.spec.get("volumes")?.items()? {
            match volume.get("persistentVolumeClaim.claimName")?.text()? {
                "" => {}
                name if by_name.contains_key(name) => {
                    let count = mounts.entry(name).or_default();
                    *count = count.saturating_add(pods);
                }
                _ => warnings.add(Concern::OutsideClaim, workload.object),
            }
        }
    }
    let shared = mounts.into_iter().filter(|(_, pods)| *pods > 1);
    for claim in shared.filter_map(|(name, _)| by_name.get(name)) {
        let modes = claim.root().get("spec.accessModes")?.texts()?;
        let is_for_one = !modes.iter().any(|mode| mode.ends_with("Many"));
        warnings.add_if(is_for_one, Concern::SharedClaim, claim);
    }
    Ok(())
}
