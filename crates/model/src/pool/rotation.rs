//! Whose turn it is, for the two round robin strategies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Strategy;
use crate::ClusterName;
use crate::cluster::Cluster;

/// The round robin state of one pool, or of the whole fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rotation {
    /// The cluster that round robin chose last. It goes in order of name.
    last: Option<ClusterName>,
    /// Smooth weighted turns: each cluster in the running earns its weight, and the one chosen
    /// pays for all.
    credits: BTreeMap<ClusterName, i64>,
}

impl Rotation {
    /// No turn has been taken.
    pub const START: Self = Self { last: None, credits: BTreeMap::new() };

    /// Whether round robin has gone past `cluster` in this round.
    pub fn has_passed(&self, cluster: &Cluster) -> bool {
        self.last.as_ref().is_some_and(|last| cluster.name <= *last)
    }

    /// The highest claim gets the next weighted turn. A weight of zero has none.
    pub fn claim(&self, cluster: &Cluster) -> f64 {
        let credit = self.credits.get(&cluster.name).copied().unwrap_or(0);
        match cluster.settings.weight.get() {
            0 => f64::from(i32::MIN),
            weight => (credit + i64::from(weight)) as f64,
        }
    }

    /// The rotation once `winner` has had its turn ahead of `rivals`, if `strategy` takes turns.
    pub fn after<'a>(
        &self,
        strategy: Strategy,
        winner: &'a Cluster,
        rivals: impl Iterator<Item = &'a Cluster>,
    ) -> Option<Self> {
        let name = || winner.name.clone();
        match strategy {
            Strategy::RoundRobin => Some(Self { last: Some(name()), ..self.clone() }),
            Strategy::WeightedRoundRobin => {
                let mut next = self.clone();
                let mut earned = 0;
                for rival in rivals {
                    let weight = i64::from(rival.settings.weight.get());
                    *next.credits.entry(rival.name.clone()).or_default() += weight;
                    earned += weight;
                }
                *next.credits.entry(name()).or_default() -= earned;
                Some(next)
            }
            _ => None,
        }
    }

    /// Drops the credits if `cluster` has a part in them, since they were earned at other weights.
    pub fn forget(&mut self, cluster: &ClusterName) -> bool {
        let has_part = self.credits.contains_key(cluster);
        if has_part {
            self.credits.clear();
        }
        has_part
    }
}
