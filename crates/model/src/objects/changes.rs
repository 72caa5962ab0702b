//! How the objects of one kind differ from what they were.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Table;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TableChange<T> {
    /// Where either table could not be read.
    Replaced(Table<T>),
    Edited {
        set: BTreeMap<String, T>,
        removed: Vec<String>,
    },
}

impl<T: Clone + PartialEq> TableChange<T> {
    /// `None` if they are the same.
    pub(super) fn between(old: &Table<T>, new: &Table<T>) -> Option<Self> {
        let (Table::Read(before), Table::Read(after)) = (old, new) else {
            return (old != new).then(|| Self::Replaced(new.clone()));
        };
        if Arc::ptr_eq(before, after) {
            return None;
        }
        let set = after.iter().filter(|(key, object)| before.get(*key) != Some(object));
        let set: BTreeMap<_, _> = set.map(|(key, object)| (key.clone(), object.clone())).collect();
        let removed: Vec<_> =
            before.keys().filter(|key| !after.contains_key(*key)).cloned().collect();
        (set.len() + removed.len() > 0).then_some(Self::Edited { set, removed })
    }

    pub(super) fn apply_to(&self, table: &mut Table<T>) {
        match self {
            Self::Replaced(new) => table.clone_from(new),
            Self::Edited { set, removed } => {
                let set = set.iter().map(|(key, object)| (key, Some(object.clone())));
                for (key, object) in set.chain(removed.iter().map(|key| (key, None))) {
                    table.set(key.clone(), object);
                }
            }
        }
    }
}
