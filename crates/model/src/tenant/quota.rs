//! What a tenant may have across the fleet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::QuotaUse;
use crate::resources::Resource;
use crate::{Bytes, Invalid, Millicores, Quantity, ResourceName, check_count, quote};

const MAX_LIMITS: usize = 64;
/// By the names that a ResourceQuota has for them.
pub(super) const SERVICES: [(&str, Measure); 2] = [
    ("services.loadbalancers", Measure::LoadBalancers),
    ("services.nodeports", Measure::NodePorts),
];

/// Something that a quota can limit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(into = "String", from = "String")]
pub(super) enum Measure {
    Applications,
    Cpu,
    Memory,
    Storage,
    #[strum(serialize = "services.loadbalancers")]
    LoadBalancers,
    #[strum(serialize = "services.nodeports")]
    NodePorts,
    #[strum(transparent)]
    Extended(ResourceName),
}

impl From<String> for Measure {
    fn from(name: String) -> Self {
        match name.as_str() {
            "applications" => Self::Applications,
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "storage" => Self::Storage,
            _ => match SERVICES.into_iter().find(|(own, _)| *own == name) {
                Some((_, measure)) => measure,
                None => Self::Extended(ResourceName::trusted(name)),
            },
        }
    }
}

impl From<Measure> for String {
    fn from(measure: Measure) -> Self {
        measure.to_string()
    }
}

impl Measure {
    pub(super) fn is_of_services(&self) -> bool {
        matches!(self, Self::LoadBalancers | Self::NodePorts)
    }

    pub(super) fn is_bytes(&self) -> bool {
        match self {
            Self::Applications | Self::Cpu | Self::LoadBalancers | Self::NodePorts => false,
            Self::Memory | Self::Storage => true,
            Self::Extended(name) => Resource::Extended(name).is_bytes(),
        }
    }

    pub(super) fn quantity(&self, amount: i128) -> String {
        let amount = i64::try_from(amount).unwrap_or(i64::MAX);
        match self {
            Self::Cpu => Millicores(amount).to_string(),
            _ if self.is_bytes() => Bytes(amount).to_string(),
            _ => amount.to_string(),
        }
    }

    pub(super) fn figure(&self, amount: i128) -> f64 {
        amount as f64 / if *self == Self::Cpu { 1000.0 } else { 1.0 }
    }

    fn parse_limit(name: &str, text: &str) -> Result<(Self, i64), Invalid> {
        let measure = Self::from(name.to_owned());
        if matches!(measure, Self::Extended(_)) && name.parse::<ResourceName>().is_err() {
            return Err(Invalid(format!(
                "{} cannot be limited: use cpu, memory, storage, applications, \
                 services.loadbalancers, services.nodeports, ephemeral-storage, hugepages-<size> or \
                 a name with a domain, such as nvidia.com/gpu",
                quote(name),
            )));
        }
        let limit: Quantity = text.parse().map_err(|error| Invalid(format!("{name}: {error}")))?;
        let problem = match measure {
            Self::Cpu => return Ok((measure, limit.millicores().0)),
            _ if limit.is_whole() => return Ok((measure, limit.units())),
            _ if !measure.is_bytes() => "is not a whole number",
            _ if text.ends_with('m') && limit.units() < 1 << 20 => {
                "counts thousandths of a byte; is Mi meant?"
            }
            _ => return Ok((measure, limit.units())),
        };
        Err(Invalid(format!("{name}: {} {problem}", quote(text))))
    }
}

/// A tenant's limits. What it does not name is not limited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota(BTreeMap<Measure, i64>);

impl Quota {
    /// Reads quantities by name.
    pub fn parse(given: &BTreeMap<String, String>) -> Result<Self, Invalid> {
        check_count(given.len(), MAX_LIMITS)?;
        let limits = given.iter().map(|(name, text)| Measure::parse_limit(name, text));
        limits.collect::<Result<_, _>>().map(Self)
    }

    /// The limits, as [`Self::parse`] takes them.
    pub fn quantities(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(m, limit)| (m.to_string(), m.quantity((*limit).into()))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says, with the figures, which limits `growth` would pass on top of `used`. What does not grow
    /// passes none, so a tenant whose quota was lowered can still move and shrink.
    pub fn excess(&self, used: &QuotaUse, growth: &QuotaUse) -> Option<String> {
        let excess = |(measure, more): (&Measure, &i128)| {
            let (limit, used) = (i128::from(*self.0.get(measure)?), used.get(measure));
            (*more > 0 && used + more > limit).then(|| {
                let [more, used, limit] = [*more, used, limit].map(|n| measure.quantity(n));
                format!("{measure} ({more} more needed, {used} of {limit} used)")
            })
        };
        growth.0.iter().filter_map(excess).reduce(|all, next| format!("{all}, {next}"))
    }

    pub(super) fn limit(&self, measure: &Measure) -> Option<i64> {
        self.0.get(measure).copied()
    }

    pub(super) fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.0.keys()
    }

    pub fn limits_the_same_as(&self, other: &Self) -> bool {
        self.measures().eq(other.measures())
    }

    /// What is left once others have `taken` theirs, and no less than is `kept`.
    #[must_use]
    pub fn less(&self, taken: &QuotaUse, kept: &QuotaUse) -> Self {
        let left = |(measure, limit): (&Measure, &i64)| {
            let left = (i128::from(*limit) - taken.get(measure).max(0)).max(kept.get(measure));
            (measure.clone(), i64::try_from(left).unwrap_or(i64::MAX))
        };
        Self(self.0.iter().map(left).collect())
    }

    /// The lower of each of its limits and `other`'s.
    #[must_use]
    pub fn least(mut self, other: &Self) -> Self {
        for (measure, limit) in &mut self.0 {
            *limit = other.0.get(measure).map_or(*limit, |other| *other.min(limit));
        }
        self
    }

    /// Says, with the figures, which limits are below `need`.
    pub(crate) fn shortfall(&self, need: &QuotaUse) -> Option<String> {
        let short = |(measure, left): (&Measure, &i64)| {
            let amounts = [need.get(measure), i128::from(*left)];
            let [needed, left] = amounts.map(|amount| measure.quantity(amount));
            (amounts[0] > amounts[1]).then(|| format!("{measure} ({needed} needed, {left} left)"))
        };
        self.0.iter().filter_map(short).reduce(|all, next| format!("{all}, {next}"))
    }

    pub fn clamp(&self, mut amounts: QuotaUse) -> QuotaUse {
        amounts.0.retain(|measure, amount| {
            *amount = self.0.get(measure).map_or(*amount, |limit| i128::from(*limit).min(*amount));
            *amount != 0
        });
        amounts
    }

    /// How many times `each` fits on top of `used`, up to `most`.
    pub(crate) fn times(&self, used: &QuotaUse, each: &QuotaUse, most: u32) -> u32 {
        let fitting = each.0.iter().filter_map(|(measure, amount)| {
            Some((i128::from(*self.0.get(measure)?) - used.get(measure)).max(0) / amount)
        });
        fitting.filter_map(|count| count.try_into().ok()).fold(most, u32::min)
    }
}
