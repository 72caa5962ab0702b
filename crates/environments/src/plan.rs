//! Shows manifests, and what deploying them would change.

use std::collections::{BTreeMap, BTreeSet};

use berth_kube::objects::ObjectRef;
use berth_kube::objects::diff::{self, Change, masked};
use berth_manifest::ManifestError;
use serde_json::{Value, json};

use super::Manifests;
use super::hooks::Phase;
use super::manifests::{identity, is_claim};
use super::roles::Rights;
use super::stage::{Wave, is_run_once};

pub type Planned = diff::Planned<&'static str>;

/// The objects in a text, as the JSON of a List, with the values of Secrets masked.
pub fn masked_list(text: &str) -> Result<String, ManifestError> {
    let objects = berth_manifest::objects(text)?.into_iter().map(|object| masked(object.value));
    Ok(json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)}).to_string())
}

impl Manifests {
    /// Compared with the manifests of the `current` revision, in the order of a deploy's steps.
    pub fn changes(&self, current: Option<&Self>) -> Vec<Planned> {
        // Where a hook has the name of another object, that one counts.
        let mut before = BTreeMap::new();
        for old in current.into_iter().flat_map(Self::kept) {
            before.entry(identity(old)).or_insert(old);
        }
        let planned = |step, object: &Value, runs_anew: bool| {
            let old = before.get(&identity(object)).filter(|_| !runs_anew);
            let change = old.map_or(Change::Create, |old| Change::between(old, object));
            let manifest = Some(masked(object.clone()));
            Some(Planned { step, object: ObjectRef::of(object).ok()?, change, manifest })
        };
        let hooks = |phase: Phase| {
            self.hooks(phase)
                .filter_map(move |hook| planned(phase.step(), &hook.0, is_run_once(&hook.0)))
        };
        let mut staged: Vec<_> = self.objects().iter().collect();
        staged.sort_by_cached_key(|object| Wave::of(object));
        let staged = staged
            .into_iter()
            .filter_map(|object| planned(Wave::of(object).stage(), object, false));
        let kept: BTreeSet<_> = self.kept().map(identity).collect();
        let gone = before.values().filter(|old| !is_claim(old) && !kept.contains(&identity(old)));
        let gone = gone.flat_map(|old| ObjectRef::of(old));
        let gone = gone.map(|object| Planned {
            step: "prune",
            object,
            change: Change::Delete,
            manifest: None,
        });
        hooks(Phase::Pre).chain(staged).chain(hooks(Phase::Post)).chain(gone).collect()
    }

    /// What its Roles grant that not every cluster allows.
    pub fn unusual_rights(&self) -> Vec<String> {
        let rights = Rights::least();
        let excess = |role| Some(format!("{} {}", ObjectRef::of(role).ok()?, rights.excess(role)?));
        self.applied().filter_map(excess).collect()
    }
}
