//! What a tenant has of the things that a quota can limit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{AddAssign, SubAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::quota::{Measure, Quota, SERVICES};
use crate::demand::Demand;
use crate::metering::HOUR;
use crate::{Bytes, Quantity, Resource, Resources};

/// What allocations count for against a quota. Sums are exact, and no entry is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaUse(pub(super) BTreeMap<Measure, i128>);

#[derive(Clone, Debug, PartialEq)]
pub struct Allowance {
    pub resource: String,
    pub used: f64,
    pub limit: Option<f64>,
}

impl Allowance {
    /// From 0, and above 1 where a quota was lowered. `None` if it has no limit.
    pub fn fullness(&self) -> Option<f64> {
        self.limit.map(|limit| if self.used > 0.0 { self.used / limit } else { 0.0 })
    }
}

impl QuotaUse {
    /// One application with this demand, and no pods.
    pub fn of_application(demand: &Demand) -> Self {
        let mut share = Self::lasting_of(demand);
        share.add(&Measure::Applications, 1);
        share
    }

    /// What a demand takes even while it has no pods.
    pub fn lasting_of(demand: &Demand) -> Self {
        let mut share = Self::default();
        share.add_storage(demand.storage());
        for counts in demand.brought.iter().flat_map(|brought| brought.counts.values()) {
            for (name, measure) in &SERVICES {
                share.add(measure, counts.get(*name).copied().unwrap_or(0).into());
            }
        }
        share
    }

    /// Without what pods request.
    #[must_use]
    pub fn lasting(mut self) -> Self {
        self.0.retain(|measure, _| *measure == Measure::Storage || measure.is_of_services());
        self
    }

    /// Only what is metered: what pods request, and storage.
    #[must_use]
    pub fn metered(mut self) -> Self {
        self.0.retain(|measure, _| *measure != Measure::Applications && !measure.is_of_services());
        self
    }

    /// Only the load balancers and node ports.
    #[must_use]
    pub fn services(mut self) -> Self {
        self.0.retain(|measure, _| measure.is_of_services());
        self
    }

    pub fn add_storage(&mut self, size: Bytes) {
        self.add(&Measure::Storage, size.0.into());
    }

    pub fn add_pods(&mut self, requests: &Resources, replicas: u32) {
        let times = |amount: i64| i128::from(amount) * i128::from(replicas);
        self.add(&Measure::Cpu, times(requests.cpu.0));
        self.add(&Measure::Memory, times(requests.memory.0));
        for (name, units) in requests.extended() {
            self.add(&Measure::Extended(name.clone()), times(units));
        }
    }

    /// `name` is as a ResourceQuota has it.
    pub(crate) fn add_counted(&mut self, name: &str, amount: Quantity) {
        let measure = Measure::from(name.strip_prefix("requests.").unwrap_or(name).to_owned());
        let units = if measure == Measure::Cpu { amount.millicores().0 } else { amount.units() };
        self.add(&measure, units.into());
    }

    /// As a ResourceQuota's `spec.hard`: what the tenant's `quota` limits, and the requests that are
    /// `named`. A limit of zero on anything else would only refuse the pods that others add, such
    /// as cert-manager's.
    pub(crate) fn as_hard(&self, named: &Self, quota: &Quota) -> BTreeMap<String, String> {
        let named = named.0.keys().filter(|measure| !measure.is_of_services());
        let entry = |measure: &Measure| {
            let prefix = if measure.is_of_services() { "" } else { "requests." };
            (format!("{prefix}{measure}"), measure.quantity(self.get(measure)))
        };
        named
            .chain(quota.measures())
            .filter(|it| **it != Measure::Applications)
            .map(entry)
            .collect()
    }

    /// Raises each amount to `other`'s, where that is larger.
    pub fn raise(&mut self, other: &Self) {
        *self += &other.clone().beyond(self);
    }

    /// Likewise, to what some pods request.
    pub fn raise_to(&mut self, requests: &Resources) {
        let mut other = Self::default();
        other.add_pods(requests, 1);
        self.raise(&other);
    }

    #[must_use]
    pub fn at_most(mut self, other: &Self) -> Self {
        self -= &self.clone().beyond(other);
        self
    }

    /// By how much each amount exceeds `other`'s.
    pub fn beyond(mut self, other: &Self) -> Self {
        self -= other;
        self.0.retain(|_, amount| *amount > 0);
        self
    }

    /// The whole of each amount that exceeds `other`'s.
    pub(crate) fn where_above(mut self, other: &Self) -> Self {
        self.0.retain(|measure, amount| *amount > other.get(measure));
        self
    }

    pub(crate) fn times(&self, count: impl Into<i128>) -> Self {
        let (mut product, count) = (Self::default(), count.into());
        self.0.iter().for_each(|(measure, amount)| product.add(measure, amount * count));
        product
    }

    /// In units times milliseconds.
    pub(crate) fn over(&self, time: Duration) -> Self {
        self.times(time.as_millis().cast_signed())
    }

    /// Units times milliseconds as core-hours, GiB-hours and device-hours.
    pub(crate) fn as_hours(&self) -> BTreeMap<String, f64> {
        let hours = |(measure, amount): (&Measure, &i128)| {
            let unit = if measure.is_bytes() { f64::from(1 << 30) } else { 1.0 };
            (measure.to_string(), measure.figure(*amount) / unit / HOUR.as_millis() as f64)
        };
        self.0.iter().map(hours).collect()
    }

    /// Each thing that it has or that `quota` limits, in cores, bytes or pieces.
    pub fn against(&self, quota: &Quota) -> Vec<Allowance> {
        let measures: BTreeSet<_> = self.0.keys().chain(quota.measures()).collect();
        let allowance = |measure: &Measure| Allowance {
            resource: measure.to_string(),
            used: measure.figure(self.get(measure)),
            limit: quota.limit(measure).map(|limit| measure.figure(limit.into())),
        };
        measures.into_iter().map(allowance).collect()
    }

    /// The largest share that it has of any resource of a `fleet`'s nodes.
    pub fn dominant_share(&self, fleet: &Resources) -> f64 {
        let share = |(measure, amount): (&Measure, &i128)| {
            let resource = match measure {
                Measure::Cpu => Resource::Cpu,
                Measure::Memory => Resource::Memory,
                Measure::Extended(name) => Resource::Extended(name),
                _ => return None,
            };
            Some(fleet.get(resource)).filter(|all| *all > 0).map(|all| *amount as f64 / all as f64)
        };
        self.0.iter().filter_map(share).fold(0.0, f64::max)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The amounts that are not zero, by the names that a [`Quota`] has.
    pub fn quantities(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(m, amount)| (m.to_string(), m.quantity(*amount))).collect()
    }

    pub(super) fn get(&self, measure: &Measure) -> i128 {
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
