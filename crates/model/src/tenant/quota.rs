//! What a tenant may have across the fleet, and what it has.

use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

use crate::resources::Resource;
use crate::{Bytes, Invalid, Millicores, Quantity, ResourceName, Resources, check_count, quote};

const MAX_LIMITS: usize = 64;

/// Something that a quota can limit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(into = "String", from = "String")]
enum Measure {
    Applications,
    Cpu,
    Memory,
    Storage,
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
            _ => Self::Extended(ResourceName::trusted(name)),
        }
    }
}

impl From<Measure> for String {
    fn from(measure: Measure) -> Self {
        measure.to_string()
    }
}

impl Measure {
    fn is_bytes(&self) -> bool {
        match self {
            Self::Applications | Self::Cpu => false,
            Self::Memory | Self::Storage => true,
            Self::Extended(name) => Resource::Extended(name).is_bytes(),
        }
    }

    fn quantity(&self, amount: i128) -> String {
        let amount = i64::try_from(amount).unwrap_or(i64::MAX);
        match self {
            Self::Cpu => Millicores(amount).to_string(),
            _ if self.is_bytes() => Bytes(amount).to_string(),
            _ => amount.to_string(),
        }
    }

    fn parse_limit(name: &str, text: &str) -> Result<(Self, i64), Invalid> {
        let measure = Self::from(name.to_owned());
        if matches!(measure, Self::Extended(_)) && name.parse::<ResourceName>().is_err() {
            return Err(Invalid(format!(
                "{} cannot be limited: use cpu, memory, storage, applications, ephemeral-storage, \
                 hugepages-<size> or a name with a domain, such as nvidia.com/gpu",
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
}

/// What allocations count for against a quota. Sums are exact, and no entry is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuotaUse(BTreeMap<Measure, i128>);

impl QuotaUse {
    /// One application with this storage, and no pods.
    pub fn of_application(storage: Bytes) -> Self {
        let mut share = Self::default();
        share.add(&Measure::Applications, 1);
        share.add(&Measure::Storage, storage.0.into());
        share
    }

    pub fn add_pods(&mut self, requests: &Resources, replicas: u32) {
        let times = |amount: i64| i128::from(amount) * i128::from(replicas);
        self.add(&Measure::Cpu, times(requests.cpu.0));
        self.add(&Measure::Memory, times(requests.memory.0));
        for (name, units) in requests.extended() {
            self.add(&Measure::Extended(name.clone()), times(units));
        }
    }

    /// Raises each amount to that of `requests`, where that is larger.
    pub fn raise_to(&mut self, requests: &Resources) {
        let mut other = Self::default();
        other.add_pods(requests, 1);
        *self += &other.beyond(self);
    }

    /// By how much each amount exceeds `other`'s.
    pub fn beyond(mut self, other: &Self) -> Self {
        self -= other;
        self.0.retain(|_, amount| *amount > 0);
        self
    }

    /// The amounts that are not zero, by the names that a [`Quota`] has.
    pub fn quantities(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(m, amount)| (m.to_string(), m.quantity(*amount))).collect()
    }

    fn get(&self, measure: &Measure) -> i128 {
        self.0.get(measure).copied().unwrap_or(0)
    }

    fn add(&mut self, measure: &Measure, amount: i128) {
        match self.get(measure) + amount {
            0 => self.0.remove(measure),
            sum => self.0.insert(measure.clone(), sum),
        };
    }
}

impl AddAssign<&Self> for QuotaUse {
    fn add_assign(&mut self, other: &Self) {
        other.0.iter().for_each(|(measure, amount)| self.add(measure, *amount));
    }
}

impl SubAssign<&Self> for QuotaUse {
    fn sub_assign(&mut self, other: &Self) {
        other.0.iter().for_each(|(measure, amount)| self.add(measure, -amount));
    }
}
