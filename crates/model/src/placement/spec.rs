//! What a placement asks for.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{PlacementKey, Terms};
use crate::Error;
use crate::allocation::{Extension, Workload};
use crate::decision::{Concern, Warning};
use crate::demand::{Component, Demand};

/// One cluster's replicas of each [divided](PlacementSpec::divided) component.
pub type Share = Vec<u32>;

/// The fields of a [`Warning::Manifest`].
type Remark = (Concern, Vec<String>, usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct PlacementSpec {
    workload: Arc<Workload>,
    terms: Terms,
    /// The manifests are not kept, and every later decision must still name what it did not check.
    remarks: Vec<Remark>,
    shape: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    workload: Arc<Workload>,
    extension: Extension,
    terms: Terms,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    remarks: Vec<Remark>,
}

impl From<PlacementSpec> for Stored {
    fn from(PlacementSpec { workload, terms, remarks, .. }: PlacementSpec) -> Self {
        Self { extension: Extension::of(&workload, &workload.demand), workload, terms, remarks }
    }
}

impl From<Stored> for PlacementSpec {
    fn from(Stored { mut workload, extension, terms, remarks }: Stored) -> Self {
        extension.restore_workload(Arc::make_mut(&mut workload));
        Self::of_parts(workload, terms, remarks)
    }
}

impl PartialEq for PlacementSpec {
    /// Whose token sent it is no part of what it asks for.
    fn eq(&self, other: &Self) -> bool {
        let Workload { is_confined, pays_overhead, .. } = *self.workload;
        let theirs = || Workload { is_confined, pays_overhead, ..Workload::clone(&other.workload) };
        (&self.terms, &self.remarks) == (&other.terms, &other.remarks)
            && (self.workload == other.workload || *self.workload == theirs())
    }
}

impl PlacementSpec {
    /// `warnings` are those of reading the workload's demand.
    pub fn new(
        key: &PlacementKey,
        mut workload: Workload,
        terms: Terms,
        warnings: &[Warning],
    ) -> Result<Self, Error> {
        terms.check(&workload)?;
        (workload.tenant, workload.application) = (key.tenant.clone(), Some(key.name.clone()));
        workload.is_of_placement = true;
        let remarks = warnings.iter().filter_map(|warning| match warning {
            Warning::Manifest { concern, objects, more } => {
                Some((*concern, objects.clone(), *more))
            }
            _ => None,
        });
        Ok(Self::of_parts(workload.into(), terms, remarks.collect()))
    }

    fn of_parts(workload: Arc<Workload>, terms: Terms, remarks: Vec<Remark>) -> Self {
        let nameless = Workload { application: None, ..Workload::clone(&workload) };
        let extension = Extension::of(&nameless, &nameless.demand);
        let mut hasher = DefaultHasher::new();
        // No map in them has other keys than strings, so they can always be written.
        serde_json::to_vec(&(nameless, extension, &remarks)).unwrap_or_default().hash(&mut hasher);
        (terms.min_clusters, terms.max_clusters, &terms.spread_by, &terms.divide).hash(&mut hasher);
        Self { workload, terms, remarks, shape: hasher.finish() }
    }

    /// What its allocations are made from.
    pub fn workload(&self) -> &Arc<Workload> {
        &self.workload
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    /// Whether it may leave a cluster for another.
    pub fn may_move(&self) -> bool {
        self.terms.abandons_volumes || !self.workload.demand.has_volumes()
    }

    /// Whether its clusters are chosen as a set.
    pub fn may_have_several(&self) -> bool {
        self.terms.max_clusters > 1 || self.terms.spread_by.is_some()
    }

    pub fn is_divided(&self) -> bool {
        !self.terms.divide.is_empty()
    }

    /// The components whose replicas are shared out, in the demand's order.
    pub fn divided(&self) -> impl Iterator<Item = &Component> {
        self.workload.demand.components().iter().filter(|it| self.terms.divide.contains(&it.name))
    }

    /// What all its clusters have together.
    pub fn whole(&self) -> Share {
        self.divided().map(|it| it.replicas).collect()
    }

    /// The least that each of its clusters has.
    pub fn least_share(&self) -> Share {
        self.divided().map(|it| it.replicas.min(1)).collect()
    }

    /// What an allocation with this demand has.
    pub fn share_in(&self, demand: &Demand) -> Share {
        let own = |wanted: &Component| demand.components().iter().find(|it| it.name == wanted.name);
        self.divided().map(|wanted| own(wanted).map_or(0, |it| it.replicas)).collect()
    }

    /// On how many clusters it may be at most.
    pub fn most_clusters(&self) -> usize {
        let fewest = self.divided().map(|it| it.replicas as usize).filter(|it| *it > 0).min();
        fewest.map_or(self.terms.min_clusters, |fewest| fewest.min(self.terms.max_clusters))
    }

    /// What a cluster with this share is asked for.
    pub fn workload_with(&self, share: &[u32]) -> Arc<Workload> {
        if !self.is_divided() {
            return Arc::clone(&self.workload);
        }
        let demand = self.workload.demand.changed(|_, component| {
            let own = self.divided().zip(share).find(|(it, _)| it.name == component.name);
            own.into_iter().for_each(|(_, replicas)| component.scale_to(*replicas));
        });
        Arc::new(Workload { demand, ..Workload::clone(&self.workload) })
    }

    /// With the replicas that `other` has of each component, divided or not.
    pub fn workload_scaled_as(&self, other: &Demand) -> Workload {
        let demand = self.workload.demand.changed(|_, component| {
            let own = other.components().iter().find(|it| it.name == component.name);
            let replicas = own.map_or(0, |it| it.replicas);
            if !component.is_daemon && replicas != component.replicas {
                component.scale_to(replicas);
            }
        });
        Workload { demand, ..Workload::clone(&self.workload) }
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let warning = |(concern, objects, more)| Warning::Manifest { concern, objects, more };
        self.remarks.iter().cloned().map(warning).collect()
    }

    /// Equal for a tenant's placements that fit in the same places, within one process.
    pub fn shape(&self) -> u64 {
        self.shape
    }
}
