//! What a placement asks for.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::PlacementKey;
use crate::Error;
use crate::allocation::{Extension, Workload};
use crate::decision::{Concern, Warning};

/// What a placement says besides its workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub abandons_volumes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_timeout: Option<Duration>,
}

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
        (self.terms, &self.remarks) == (other.terms, &other.remarks)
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
        if workload.is_preemptible && workload.demand.has_volumes() && !terms.abandons_volumes {
            let problem =
                "it has volumes, whose data would stay behind: set abandon_volumes to allow that";
            return Err(Error::invalid("spec.preemptible", problem));
        }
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
        Self { workload, terms, remarks, shape: hasher.finish() }
    }

    /// What its allocations are made from.
    pub fn workload(&self) -> &Arc<Workload> {
        &self.workload
    }

    pub fn terms(&self) -> Terms {
        self.terms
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
