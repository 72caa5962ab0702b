//! Sums stored hours over a period, a page of groups at a time.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use super::{Charge, UsageHour};
use crate::tenant::QuotaUse;
use crate::{ApplicationName, ClusterName, Invalid, TenantName, Timestamp};

/// It starts with an hour, and ends with one or now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Period {
    /// All that is kept.
    pub fn kept(retention: Duration, now: Timestamp) -> Self {
        Self { start: (now - retention).max(Timestamp(0)).start_of_hour(), end: now }
    }

    /// Both times are rounded the same way, so that periods which meet neither overlap nor leave a gap.
    #[must_use]
    pub fn narrowed(self, start: Option<Timestamp>, end: Option<Timestamp>) -> Self {
        let end = end.filter(|it| *it <= self.end.start_of_hour()).map(Timestamp::start_of_hour);
        let start = start.unwrap_or(self.start).start_of_hour().max(self.start);
        Self { start, end: end.unwrap_or(self.end).max(start) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grouping {
    pub by_tenant: bool,
    /// Within each tenant.
    pub by_application: bool,
    pub by_cluster: bool,
}

/// What a sum is for. Its text is the three names, on a line each.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsageKey {
    pub tenant: Option<TenantName>,
    pub application: Option<ApplicationName>,
    pub cluster: Option<ClusterName>,
}

impl FromStr for UsageKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut lines = text.split('\n');
        let mut next = || lines.next().filter(|name| !name.is_empty());
        Ok(Self {
            tenant: next().map(str::parse).transpose()?,
            application: next().map(str::parse).transpose()?,
            cluster: next().map(str::parse).transpose()?,
        })
    }
}

pub struct UsageReport {
    period: Period,
    grouping: Grouping,
    after: Option<UsageKey>,
    limit: usize,
    sums: BTreeMap<UsageKey, QuotaUse>,
}

impl UsageReport {
    /// For the first `limit` groups that come `after` one.
    pub fn new(period: Period, grouping: Grouping, after: Option<UsageKey>, limit: usize) -> Self {
        Self { period, grouping, after, limit, sums: BTreeMap::new() }
    }

    /// Hours come in order of tenant and application. Returns whether a later one can still count.
    pub fn add(&mut self, hour: &UsageHour) -> bool {
        let Grouping { by_tenant, by_application, by_cluster } = self.grouping;
        let Charge { tenant, application, cluster, .. } = &hour.charge;
        let mut key = UsageKey {
            tenant: tenant.clone().filter(|_| by_tenant || by_application),
            application: application.clone().filter(|_| by_application),
            cluster: None,
        };
        let last = self.sums.last_key_value().filter(|_| self.sums.len() == self.limit);
        if last.is_some_and(|(last, _)| *last < key) {
            return false;
        }
        key.cluster = by_cluster.then(|| cluster.clone());
        let used = hour.within(self.period);
        if !used.is_empty() && Some(&key) > self.after.as_ref() {
            *self.sums.entry(key).or_default() += &used;
            if self.sums.len() > self.limit {
                self.sums.pop_last();
            }
        }
        true
    }

    /// In core-hours, GiB-hours and device-hours, by resource.
    pub fn into_rows(self) -> Vec<(UsageKey, BTreeMap<String, f64>)> {
        self.sums.into_iter().map(|(key, used)| (key, used.as_hours())).collect()
    }
}
