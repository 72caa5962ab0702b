//! The namespaces in which a bootstrap has made objects.
//!
//! Anyone can put Berth's label on an object in a namespace of their own, so the label proves nothing
//! elsewhere. The list is kept on the bootstrap's own namespaces, which no tenant can write.

use std::collections::BTreeSet;

use berth_kube::objects::{DynamicObject, ObjectError, ObjectExt, ObjectRef, Objects, ResourceExt};
use berth_model::environment::OWNER_LABEL as ALLOCATION_OWNER;
use berth_model::tenant::TENANT_LABEL;
use serde_json::json;

use crate::inventory::{is_owned, was_made_by_berth};

/// The namespaces that a bootstrap did not make, and has made objects in.
const RECORD: &str = "berth.dev/bootstrap-namespaces";

pub(crate) struct Territory {
    own: Vec<DynamicObject>,
    /// With its own.
    names: BTreeSet<String>,
    /// Whether 0.1.0 bootstrapped it and kept no record. `names` then has all that are no tenant's.
    is_guessed: bool,
}

impl Territory {
    pub(crate) async fn read(objects: &Objects) -> Result<Self, ObjectError> {
        let all = objects.list("v1", "Namespace", None, "").await?;
        let (own, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| is_owned(it) && was_made_by_berth(it));
        let records: Vec<_> = own.iter().filter_map(|it| it.annotation(RECORD)).collect();
        let is_guessed = records.is_empty() && !own.is_empty();
        let mut names: BTreeSet<_> = own.iter().map(ResourceExt::name_any).collect();
        names.extend(records.iter().flat_map(|it| it.split_terminator(',')).map(String::from));
        for other in &others {
            // A tenant may have been given the name of one that was recorded, and has gone since.
            if other.label(ALLOCATION_OWNER).is_some() {
                names.remove(&other.name_any());
            } else if is_guessed && other.label(TENANT_LABEL).is_none() {
                names.insert(other.name_any());
            }
        }
        Ok(Self { own, names, is_guessed })
    }

    pub(crate) fn is_guessed(&self) -> bool {
        self.is_guessed
    }

    /// Whether a bootstrap made this object.
    pub(crate) fn has(&self, live: &DynamicObject) -> bool {
        let is_inside = live.metadata.namespace.as_ref().is_none_or(|it| self.names.contains(it));
        is_inside && is_owned(live) && was_made_by_berth(live)
    }

    /// Adds to the record.
    pub(crate) async fn extend(
        &self,
        objects: &Objects,
        more: impl Iterator<Item = String>,
    ) -> Result<(), ObjectError> {
        self.record(objects, self.names.iter().cloned().chain(more).collect()).await
    }

    /// Replaces the record.
    pub(crate) async fn record(
        &self,
        objects: &Objects,
        mut names: BTreeSet<String>,
    ) -> Result<(), ObjectError> {
        self.own.iter().for_each(|own| _ = names.remove(&own.name_any()));
        let record = Vec::from_iter(names).join(",");
        for own in self.own.iter().filter(|it| it.annotation(RECORD) != Some(&record)) {
            let patch = json!({"metadata": {"annotations": {RECORD: record}}});
            objects.merge_patch(&ObjectRef::of_live(own), &patch).await?;
        }
        Ok(())
    }
}
