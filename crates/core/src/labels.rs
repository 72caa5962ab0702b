//! Sets of Kubernetes labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::name::{label_key, label_value};

const MAX_LABELS: usize = 64;

/// Keys and values. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Labels(Arc<BTreeMap<String, String>>);

impl Labels {
    /// Checks labels that a caller wrote.
    pub fn parse(labels: BTreeMap<String, String>) -> Result<Self, Invalid> {
        if labels.len() > MAX_LABELS {
            return Err(Invalid(format!("has {} labels; the limit is {MAX_LABELS}", labels.len())));
        }
        for (key, value) in &labels {
            label_key(key)?;
            label_value(value)?;
        }
        Ok(Self::trusted(labels))
    }

    /// Takes labels that an API server has checked.
    pub fn trusted(labels: BTreeMap<String, String>) -> Self {
        Self(Arc::new(labels))
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Keys and values, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A copy that shares nothing.
    pub fn to_map(&self) -> BTreeMap<String, String> {
        BTreeMap::clone(&self.0)
    }
}
