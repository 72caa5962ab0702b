//! Amounts of cpu, memory, pod slots and extended resources.
//!
//! Arithmetic saturates, so an absurd pod or request cannot wrap around into free room.

mod extended;
mod gpus;

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

use self::extended::Extended;
pub use self::gpus::Gpus;
use crate::quantity::{BINARY_SUFFIXES, DECIMAL_SUFFIXES};
use crate::{Invalid, Quantity, ResourceName, check_count};

const MAX_RESOURCES: usize = 64;

/// Thousandths of a core. It displays as a quantity.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Millicores(pub i64);

/// Memory or storage. It displays as the shortest exact quantity.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Bytes(pub i64);

impl fmt::Display for Millicores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 % 1000 {
            0 => write!(f, "{}", self.0 / 1000),
            _ => write!(f, "{}m", self.0),
        }
    }
}

impl Bytes {
    /// The amount in the largest of `suffixes` that divides it.
    fn in_whole(self, base: i64, suffixes: [&'static str; 6]) -> (i64, &'static str) {
        let mut shortest = (self.0, "");
        for suffix in suffixes {
            if shortest.0 == 0 || shortest.0 % base != 0 {
                break;
            }
            shortest = (shortest.0 / base, suffix);
        }
        shortest
    }

    fn shortest(self) -> (i64, &'static str) {
        let forms = [self.in_whole(1024, BINARY_SUFFIXES), self.in_whole(1000, DECIMAL_SUFFIXES)];
        std::cmp::min_by_key(forms[0], forms[1], |(count, _)| count.unsigned_abs())
    }

    /// For a sentence: exact where that is short, else to one decimal place.
    pub fn readable(self) -> String {
        if self.shortest().0.unsigned_abs() < 1024 {
            return self.to_string();
        }
        let mut scaled = (self.0 as f64, "");
        for suffix in BINARY_SUFFIXES {
            if scaled.0.abs() >= 1024.0 {
                scaled = (scaled.0 / 1024.0, suffix);
            }
        }
        format!("{:.1}{}", scaled.0, scaled.1)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, suffix) = self.shortest();
        write!(f, "{count}{suffix}")
    }
}

/// One dimension of [`Resources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Resource<'a> {
    Cpu,
    Memory,
    Pods,
    #[strum(transparent)]
    Extended(&'a ResourceName),
}

impl<'a> Resource<'a> {
    pub fn named(name: &'a ResourceName) -> Self {
        match name.as_str() {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "pods" => Self::Pods,
            _ => Self::Extended(name),
        }
    }

    pub(crate) fn is_bytes(self) -> bool {
        match self {
            Self::Cpu | Self::Pods => false,
            Self::Memory => true,
            Self::Extended(name) => !name.as_str().contains('/'),
        }
    }

    /// An amount of this resource for a sentence, without its name.
    pub fn readable(self, amount: i64) -> String {
        if self.is_bytes() { Bytes(amount).readable() } else { self.exact(amount) }
    }

    fn exact(self, amount: i64) -> String {
        match self {
            Self::Cpu => Millicores(amount).to_string(),
            _ if self.is_bytes() => Bytes(amount).to_string(),
            _ => amount.to_string(),
        }
    }
}

/// What a node has, or what a pod takes. Free room can be negative.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub cpu: Millicores,
    pub memory: Bytes,
    /// Pod slots.
    pub pods: i64,
    #[serde(skip_serializing_if = "Extended::is_empty")]
    extended: Extended,
}

impl Resources {
    /// Amounts of the three resources that every pod takes.
    pub fn new(cpu: Millicores, memory: Bytes, pods: i64) -> Self {
        Self { cpu, memory, pods, extended: Extended::default() }
    }

    /// Reads quantities by resource, as a container's requests give them.
    pub fn parse(given: &BTreeMap<String, String>) -> Result<Self, Invalid> {
        check_count(given.len(), MAX_RESOURCES)?;
        let mut resources = Self::default();
        for (name, text) in given {
            let name: ResourceName = name.parse()?;
            resources
                .set(&name, text.parse().map_err(|error| Invalid(format!("{name}: {error}")))?);
        }
        Ok(resources)
    }

    /// Sets the resource that Kubernetes calls `name`.
    pub fn set(&mut self, name: &ResourceName, quantity: Quantity) {
        let resource = Resource::named(name);
        let is_cpu = resource == Resource::Cpu;
        self.put(resource, if is_cpu { quantity.millicores().0 } else { quantity.units() });
    }

    /// From quantities whose names were checked elsewhere.
    pub fn of(amounts: &BTreeMap<String, Quantity>) -> Self {
        let mut resources = Self::default();
        amounts.iter().for_each(|(name, amount)| resources.set_named(name, *amount));
        resources
    }

    /// Without zeros and pod slots.
    pub fn to_amounts(&self) -> BTreeMap<String, Quantity> {
        let all = self.quantities().into_iter();
        all.filter_map(|(name, amount)| Some((name, amount.parse().ok()?))).collect()
    }

    pub fn set_named(&mut self, name: &str, quantity: Quantity) {
        self.set(&ResourceName::trusted(name), quantity);
    }

    pub fn get_named(&self, name: &str) -> i64 {
        self.get(Resource::named(&ResourceName::trusted(name)))
    }

    pub fn set_extended(&mut self, name: &ResourceName, units: i64) {
        self.put(Resource::Extended(name), units);
    }

    /// The resources beyond cpu, memory and pod slots.
    pub fn extended(&self) -> impl Iterator<Item = (&ResourceName, i64)> {
        self.extended.iter()
    }

    /// The amounts as a pod spec would give them: no zeros, and no pod slots.
    pub fn quantities(&self) -> BTreeMap<String, String> {
        self.amounts()
            .filter(|(resource, _)| *resource != Resource::Pods)
            .map(|(resource, amount)| (resource.to_string(), resource.exact(amount)))
            .collect()
    }

    /// Raises each amount to `other`'s, where that is larger.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    pub fn get(&self, resource: Resource<'_>) -> i64 {
        match resource {
            Resource::Cpu => self.cpu.0,
            Resource::Memory => self.memory.0,
            Resource::Pods => self.pods,
            Resource::Extended(name) => self.extended.get(name),
        }
    }

    pub fn put(&mut self, resource: Resource<'_>, amount: i64) {
        match resource {
            Resource::Cpu => self.cpu.0 = amount,
            Resource::Memory => self.memory.0 = amount,
            Resource::Pods => self.pods = amount,
            Resource::Extended(name) => self.extended.set(name, amount),
        }
    }

    /// Every amount that is not zero.
    pub fn amounts(&self) -> impl Iterator<Item = (Resource<'_>, i64)> {
        [
            (Resource::Cpu, self.cpu.0),
            (Resource::Memory, self.memory.0),
            (Resource::Pods, self.pods),
        ]
        .into_iter()
        .filter(|(_, amount)| *amount != 0)
        .chain(self.extended().map(|(name, units)| (Resource::Extended(name), units)))
    }

    /// The first resource of which `need` wants more than this has. Like kube-scheduler, it
    /// ignores a deficit in a resource that is not asked for.
    pub fn lacks<'a>(&self, need: &'a Self) -> Option<Resource<'a>> {
        let is_short = |needed: i64, has: i64| needed != 0 && needed > has;
        if is_short(need.cpu.0, self.cpu.0) {
            Some(Resource::Cpu)
        } else if is_short(need.memory.0, self.memory.0) {
            Some(Resource::Memory)
        } else if is_short(need.pods, self.pods) {
            Some(Resource::Pods)
        } else if need.extended.is_empty() {
            None
        } else {
            let mut extended =
                need.extended().map(|(name, units)| (Resource::Extended(name), units));
            extended.find(|(resource, units)| *units > self.get(*resource)).map(|(short, _)| short)
        }
    }

    pub fn covers(&self, need: &Self) -> bool {
        self.lacks(need).is_none()
    }

    pub fn less(&self, other: &Self) -> Self {
        let mut difference = self.clone();
        difference -= other;
        difference
    }

    pub fn at_least_zero(&self) -> Self {
        let mut raised = Self::default();
        raised.raise_to(self);
        raised
    }

    /// The smaller of the two amounts of each resource.
    pub fn at_most(&self, limit: &Self) -> Self {
        self.less(&self.less(limit).at_least_zero())
    }

    /// How unlike two sizes are, in thousandths: relative, so that no resource drowns the others.
    pub fn distance(&self, other: &Self) -> u64 {
        let mut larger = self.clone();
        larger.raise_to(other);
        let gap = |(resource, larger): (Resource<'_>, i64)| {
            self.get(resource).abs_diff(other.get(resource)) as f64 / larger as f64
        };
        (larger.amounts().map(gap).sum::<f64>() * 1000.0).ceil() as u64
    }

    /// Each amount, `count` times over.
    #[must_use]
    pub fn times(&self, count: u32) -> Self {
        let mut product = self.clone();
        product.combine(self, |amount, _| amount.saturating_mul(count.into()));
        product
    }

    /// Applies `operation` wherever `other` is not zero.
    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        let apply = |own: i64, other: i64| if other == 0 { own } else { operation(own, other) };
        self.cpu.0 = apply(self.cpu.0, other.cpu.0);
        self.memory.0 = apply(self.memory.0, other.memory.0);
        self.pods = apply(self.pods, other.pods);
        for (name, units) in other.extended() {
            self.extended.set(name, operation(self.extended.get(name), units));
        }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl<'a> Sum<&'a Self> for Resources {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        let mut total = Self::default();
        all.for_each(|resources| total += resources);
        total
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

/// The share of a cluster's capacity that is requested or held.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Utilisation {
    pub cpu: f64,
    pub memory: f64,
    pub pods: f64,
}

impl Utilisation {
    /// A resource of which there is none counts as full.
    pub fn of(free: &Resources, allocatable: &Resources) -> Self {
        let share = |resource| match allocatable.get(resource) {
            ..=0 => 1.0,
            all => all.saturating_sub(free.get(resource)) as f64 / all as f64,
        };
        Self {
            cpu: share(Resource::Cpu),
            memory: share(Resource::Memory),
            pods: share(Resource::Pods),
        }
    }
}
