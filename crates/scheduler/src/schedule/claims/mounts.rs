//! Works out where a claim's volume is, or can come from.

use std::collections::HashSet;
use std::rc::Rc;

use berth_model::decision::Subject;
use berth_model::objects::{Claim, CsiDriver, Found, Lookup, Sharing, StorageClass, Volume};
use berth_model::quote;

use super::{Key, Place};
use crate::node_set::NodeSet;
use crate::schedule::Remarks;

const ZONE: &str = "topology.kubernetes.io/zone";

/// PersistentVolumes that no claim has had, by name. The smallest come first, as they do for a claim.
pub(super) type FreeVolumes<'a> = Rc<[(&'a str, &'a Volume)]>;

/// A claim that a pod mounts.
#[derive(Clone)]
pub(super) struct Mount<'a> {
    /// `None` where each pod gets a new one.
    pub(super) key: Option<Key>,
    pub(super) sharing: Sharing,
    pub(super) supply: Supply<'a>,
}

#[derive(Clone)]
pub(super) enum Supply<'a> {
    Bound(&'a Volume),
    Unbound {
        /// Those that suit it.
        free: FreeVolumes<'a>,
        /// Whether its volume is chosen for its pod's node, and not before.
        waits_for_pod: bool,
        /// What makes a volume if none is free.
        class: Option<&'a StorageClass>,
        selected_node: Option<&'a str>,
    },
    Unknown,
}

pub(super) fn free_volumes<'a>(
    all: impl Iterator<Item = (&'a str, &'a Volume)>,
) -> FreeVolumes<'a> {
    let mut free: Vec<_> = all.filter(|(_, volume)| !volume.was_bound()).collect();
    free.sort_by_key(|(_, volume)| volume.size());
    free.into()
}

/// The name of a claim's class, which is empty if it has none, and the class if it exists.
pub(in crate::schedule) fn class_of<'a>(
    claim: &'a Claim,
    lookup: &Lookup<'a>,
) -> Found<'a, (&'a str, Option<&'a StorageClass>)> {
    Ok(match claim.spec.storage_class_name.as_deref() {
        Some("") => ("", None),
        Some(name) => (name, lookup.get(name)?),
        None => {
            let defaults =
                lookup.all::<StorageClass>()?.filter(|(_, it)| it.default_since.is_some());
            let newest =
                defaults.max_by_key(|(name, it)| (&it.default_since, std::cmp::Reverse(*name)));
            newest.map_or(("", None), |(name, class)| (name, Some(class)))
        }
    })
}

/// Resolves one namespace's claims. Each error is a sentence about something that the cluster lacks.
pub(super) struct Resolver<'s, 'a> {
    pub(super) place: Place<'a>,
    pub(super) node_set: &'a NodeSet,
    /// Of the cluster.
    pub(super) free: &'s FreeVolumes<'a>,
    pub(super) remarks: &'s mut Remarks,
}

impl<'a> Resolver<'_, 'a> {
    pub(super) fn named(&mut self, name: &str) -> Result<Mount<'a>, String> {
        let Place { applicant, namespace } = self.place;
        let key = Some(self.place.key(name));
        let found = match applicant.lookup.immutable::<Claim>(namespace, name) {
            Ok(Some(claim)) => Ok(Some(claim)),
            lacking => self.place.made(name).map_or(lacking, |claim| Ok(Some(claim))),
        };
        match found {
            Ok(Some(claim)) => Ok(Mount { key, ..self.mount(name, claim)? }),
            Ok(None) => Err(self.place.lacks("PersistentVolumeClaim", name)),
            Err(why) => {
                self.remarks.unchecked(Subject::Volumes, format!("the claim {name}: {why}"));
                Ok(Mount { key, sharing: Sharing::Many, supply: Supply::Unknown })
            }
        }
    }

    pub(super) fn mount(&mut self, name: &str, claim: &'a Claim) -> Result<Mount<'a>, String> {
        if claim.is_terminating {
            return Err(format!("the claim {name} is being deleted"));
        }
        let supply = match claim.spec.volume_name.as_str() {
            "" => self.unbound(name, claim)?,
            volume => self.bound(name, volume)?,
        };
        Ok(Mount { key: None, sharing: claim.spec.sharing(), supply })
    }

    /// The names of the claims that a volume is kept for.
    pub(super) fn reserved_for(&self) -> Vec<&'a str> {
        let brought = self.place.applicant.lookup.brought.into_iter();
        let all = self.free.iter().copied().chain(brought.flat_map(|it| it.volumes.iter()));
        let claimants = all.filter_map(|(_, volume)| volume.claimant());
        claimants.filter(|it| self.is_ours(*it, it.1)).map(|(_, name)| name).collect()
    }

    fn is_ours(&self, (namespace, name): (&str, &str), claim: &str) -> bool {
        name == claim && self.place.namespace.is_none_or(|own| own == namespace)
    }

    fn bound(&mut self, claim: &str, name: &str) -> Result<Supply<'a>, String> {
        let lookup = self.place.applicant.lookup;
        // One that exists says who has it, which a manifest's copy does not.
        let existing = lookup.cluster.volumes.read().ok().and_then(|all| all.get(name));
        let found = existing.map_or_else(|| lookup.get::<Volume>(name), |it| Ok(Some(it)));
        let problem = match self.remarks.known(Subject::Volumes, found) {
            None => return Ok(Supply::Unknown),
            Some(Some(volume)) if volume.claimant().is_none_or(|it| self.is_ours(it, claim)) => {
                return Ok(Supply::Bound(volume));
            }
            Some(Some(_)) => "another claim has",
            Some(None) => "the cluster lacks",
        };
        Err(format!(
            "the claim {claim} names the PersistentVolume {}, which {problem}",
            quote(name)
        ))
    }

    fn unbound(&mut self, name: &str, claim: &'a Claim) -> Result<Supply<'a>, String> {
        let lookup = self.place.applicant.lookup;
        let Some((class_name, class)) =
            self.remarks.known(Subject::Volumes, class_of(claim, &lookup))
        else {
            return Ok(Supply::Unknown);
        };
        let existing = lookup.cluster.volumes.read();
        let brought = lookup.brought.into_iter().flat_map(|brought| brought.volumes.iter());
        let brought =
            brought.filter(|(name, _)| !existing.is_ok_and(|all| all.contains_key(*name)));
        let mut suitable = Vec::new();
        for (own_name, volume) in self.free.iter().copied().chain(brought) {
            match volume.claimant() {
                Some(it) if self.is_ours(it, name) && volume.can_serve(&claim.spec) => {
                    return Ok(Supply::Bound(volume));
                }
                None if volume.suits(&claim.spec, class_name) => suitable.push((own_name, volume)),
                _ => {}
            }
        }
        let free = free_volumes(suitable.into_iter());
        let waits_for_pod = class.is_some_and(StorageClass::waits_for_pod);
        match class.filter(|class| class.provisions()) {
            Some(class) => self.note_provisioning(class_name, class, claim),
            None if !free.is_empty() => {}
            None if self.remarks.known(Subject::Volumes, existing).is_none() => {
                return Ok(Supply::Unknown);
            }
            None => {
                return Err(match (claim.spec.storage_class_name.as_deref(), class) {
                    (None, None) => format!(
                        "the claim {name} names no StorageClass, and the cluster has no default one"
                    ),
                    (Some(""), _) | (_, Some(_)) => {
                        format!("no free PersistentVolume suits the claim {name}")
                    }
                    (Some(class), None) => format!(
                        "the claim {name} names the StorageClass {}, which the cluster lacks",
                        quote(class)
                    ),
                });
            }
        }
        let (class, selected_node) =
            (class.filter(|it| it.provisions()), claim.selected_node.as_deref());
        Ok(Supply::Unbound { free, waits_for_pod, class, selected_node })
    }

    fn note_provisioning(&mut self, name: &str, class: &StorageClass, claim: &Claim) {
        let allowed = self.node_set.iter().filter(|node| class.allows(node));
        let mut zones = HashSet::new();
        if !class.waits_for_pod()
            && claim.spec.sharing() != Sharing::Many
            && allowed
                .filter_map(|node| node.labels.get(ZONE))
                .any(|zone| zones.insert(zone) && zones.len() > 1)
        {
            let why = format!(
                "the StorageClass {name} makes a volume before its pod has a node, in any zone"
            );
            self.remarks.unchecked(Subject::Volumes, why);
        }
        if let Ok(Some(_)) = self.place.applicant.lookup.get::<CsiDriver>(class.driver()) {
            let why =
                format!("Berth does not read how much space the StorageClass {name} has left");
            self.remarks.unchecked(Subject::Volumes, why);
        }
    }
}
