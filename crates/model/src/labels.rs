//! Sets of Kubernetes labels.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Invalid;
use crate::name::{label_key, label_value};

const MAX_LABELS: usize = 64;

/// Keys and values, packed into one text: a fleet has hundreds of thousands of sets, and a map
/// would take five times the memory. Clones share it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<str>);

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

    /// Takes labels that an API server has checked. It allows no `=` or `,` in one.
    pub fn trusted(labels: BTreeMap<String, String>) -> Self {
        let mut packed = String::new();
        for (key, value) in &labels {
            if ![key, value].iter().any(|text| text.contains(['=', ','])) {
                packed.extend([key, "=", value, ","]);
            }
        }
        Self::from_packed(&packed)
    }

    /// Takes back what [`Self::packed`] gave.
    pub fn from_packed(packed: &str) -> Self {
        if packed.is_empty() { Self::default() } else { Self(packed.into()) }
    }

    /// Each label as `key=value,`, by key.
    pub fn packed(&self) -> &str {
        &self.0
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_terminator(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    /// Keys and values, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split_terminator(',').filter_map(|label| label.split_once('='))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `other` has every one of these.
    pub fn are_among(&self, other: &Self) -> bool {
        self.is_empty() || self.iter().all(|(key, value)| other.get(key) == Some(value))
    }

    /// The labels of both, or a key to which they give different values.
    pub fn merged<'a>(&self, other: &'a Self) -> Result<Self, &'a str> {
        let mut all = self.to_map();
        for (key, value) in other.iter() {
            if all.insert(key.into(), value.into()).is_some_and(|own| own != value) {
                return Err(key);
            }
        }
        Ok(Self::trusted(all))
    }

    /// A copy that shares nothing.
    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(from).map(Self::trusted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_only_whole_and_no_value_can_forge_another_label() {
        let given = [("app", ""), ("app.tier", "web"), ("evil", "x,gpu=yes")];
        let labels = Labels::trusted(given.map(|(k, v)| (k.to_owned(), v.to_owned())).into());
        let found = ["app", "app.tier", "ap", "tier", "gpu"].map(|key| labels.get(key));
        assert_eq!(found, [Some(""), Some("web"), None, None, None]);
        assert_eq!(Labels::from_packed(labels.packed()), labels);
    }
}
