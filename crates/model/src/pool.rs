//! A pool: clusters that are placed on together, by one strategy.

mod rotation;

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

pub use self::rotation::Rotation;
use crate::{ClusterName, Invalid, PoolName, Timestamp, quote};

/// How to choose among the clusters on which an application fits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Strategy {
    /// The highest weight, then the most room.
    #[default]
    WeightedResource,
    /// The most room and the least load.
    LeastLoaded,
    /// The fewest applications.
    LeastApps,
    RoundRobin,
    /// Turns in proportion to weight.
    WeightedRoundRobin,
    /// The preferred region first.
    RegionBased,
    /// The fullest.
    BinPack,
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fraction(f64);

impl Fraction {
    /// The share of a cluster's nodes that must be ready, where its pool sets none.
    pub const DEFAULT_MIN_READY: Self = Self(0.8);

    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Fraction {
    type Error = Invalid;

    fn try_from(value: f64) -> Result<Self, Invalid> {
        if (0.0..=1.0).contains(&value) {
            Ok(Self(value))
        } else {
            Err(Invalid(format!("{value:?} is not a fraction from 0 to 1")))
        }
    }
}

impl FromStr for Fraction {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = text.parse::<f64>();
        number.map_err(|_| Invalid(format!("{} is not a number", quote(text))))?.try_into()
    }
}

/// The part of a pool that its operator sets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolSettings {
    pub description: String,
    pub clusters: BTreeSet<ClusterName>,
    pub strategy: Strategy,
    /// Without a default pool, the lowest takes requests that name none.
    pub priority: Option<i32>,
    /// Whether it takes requests that name no pool.
    pub is_default: bool,
    /// Whether it refuses placements.
    pub disabled: bool,
    /// Overrides the server's thresholds.
    pub admission_threshold: Option<Fraction>,
    /// Overrides the share of a cluster's nodes that must be ready.
    pub min_ready_fraction: Option<Fraction>,
}

/// Changes to [`PoolSettings`]. `None` leaves a field as it is.
#[derive(Clone, Debug, Default)]
pub struct PoolPatch {
    pub description: Option<String>,
    pub clusters: Option<BTreeSet<ClusterName>>,
    pub strategy: Option<Strategy>,
    pub priority: Option<Option<i32>>,
    pub is_default: Option<bool>,
    pub disabled: Option<bool>,
    pub admission_threshold: Option<Option<Fraction>>,
    pub min_ready_fraction: Option<Option<Fraction>>,
}

impl PoolPatch {
    pub fn applied_to(self, old: PoolSettings) -> PoolSettings {
        PoolSettings {
            description: self.description.unwrap_or(old.description),
            clusters: self.clusters.unwrap_or(old.clusters),
            strategy: self.strategy.unwrap_or(old.strategy),
            priority: self.priority.unwrap_or(old.priority),
            is_default: self.is_default.unwrap_or(old.is_default),
            disabled: self.disabled.unwrap_or(old.disabled),
            admission_threshold: self.admission_threshold.unwrap_or(old.admission_threshold),
            min_ready_fraction: self.min_ready_fraction.unwrap_or(old.min_ready_fraction),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub name: PoolName,
    pub settings: PoolSettings,
    /// Counts changes to its settings.
    pub revision: u64,
    /// When it was created. No two pools share one.
    pub create_time: Timestamp,
    pub update_time: Timestamp,
}

impl Pool {
    /// Changes whenever the settings do.
    pub fn etag(&self) -> String {
        crate::cluster::etag(self.create_time, self.revision)
    }
}
