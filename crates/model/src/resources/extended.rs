//! The few resources beyond cpu, memory and pod slots that a node or a pod has.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::ResourceName;

/// Whole units, in order of name. Nearly every node has one entry, for which a map would take ten
/// times the memory. No entry is zero, so equal amounts compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Extended(Box<[(ResourceName, i64)]>);

impl Extended {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&ResourceName, i64)> {
        self.0.iter().map(|(name, units)| (name, *units))
    }

    pub(super) fn get(&self, name: &ResourceName) -> i64 {
        self.place_of(name).map_or(0, |place| self.0[place].1)
    }

    pub(super) fn set(&mut self, name: &ResourceName, units: i64) {
        match (self.place_of(name), units) {
            (Err(_), 0) => {}
            (Ok(place), 0) => self.0 = [&self.0[..place], &self.0[place + 1..]].concat().into(),
            (Ok(place), _) => self.0[place].1 = units,
            (Err(place), _) => {
                let (before, after) = self.0.split_at(place);
                self.0 = [before, &[(name.clone(), units)], after].concat().into();
            }
        }
    }

    fn place_of(&self, name: &ResourceName) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.cmp(name))
    }
}

impl Serialize for Extended {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Extended {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<ResourceName, i64>::deserialize(from)?;
        Ok(Self(entries.into_iter().filter(|(_, units)| *units != 0).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_stay_in_order_and_none_is_zero() {
        let mut extended = Extended::default();
        for (name, units) in [("b", 1), ("d", 2), ("a", 3), ("c", 4), ("e", 0), ("b", 0), ("d", 5)]
        {
            extended.set(&ResourceName::trusted(name), units);
        }
        let entries: Vec<_> = extended.iter().map(|(name, units)| (name.as_str(), units)).collect();
        assert_eq!(entries, [("a", 3), ("c", 4), ("d", 5)]);
        assert_eq!(["b", "c"].map(|name| extended.get(&ResourceName::trusted(name))), [0, 4]);
    }
}
