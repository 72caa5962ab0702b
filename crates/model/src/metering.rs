//! Usage: what allocations are charged, integrated over time and kept by the hour.

mod report;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::report::{Grouping, Period, UsageKey, UsageReport};
use crate::tenant::QuotaUse;
use crate::{AllocationId, ApplicationName, ClusterName, TenantName, Timestamp};

pub const HOUR: Duration = Duration::from_hours(1);

/// What one allocation is charged, which is not nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<TenantName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<ApplicationName>,
    pub cluster: ClusterName,
    pub rate: QuotaUse,
}

/// It says what the charge is, and not by how much it has changed, so a repeat does no harm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChargeChange {
    pub allocation: AllocationId,
    pub time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
}

/// An hour in which an allocation's charge changed, and the time after it in which that did not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageHour {
    pub allocation: AllocationId,
    pub start: Timestamp,
    /// Up to `since`, in units times milliseconds.
    pub accrued: QuotaUse,
    /// The hour's last change.
    pub since: Timestamp,
    /// From `since` to `end`.
    pub charge: Charge,
    /// When the charge ended or its next hour begins; until then, [`Timestamp::NEVER`].
    pub end: Timestamp,
}

impl UsageHour {
    /// A budget can outlast the ledger's memory of its allocation, and so of the name.
    pub fn agrees_with(&self, charge: Option<&Charge>) -> bool {
        let Some(new) = charge else { return self.end != Timestamp::NEVER };
        self.end == Timestamp::NEVER
            && new.rate == self.charge.rate
            && (new.application.is_none() || new.application == self.charge.application)
    }

    fn charged_between(&self, start: Timestamp, end: Timestamp) -> QuotaUse {
        self.charge.rate.over(self.end.min(end).since(self.since.max(start)))
    }

    /// In units times milliseconds.
    fn within(&self, Period { start, end }: Period) -> QuotaUse {
        let mut used = self.charged_between(start, end);
        if (start..end).contains(&self.start) {
            used += &self.accrued;
        }
        used
    }
}

/// Takes changes into their allocations' hours.
pub struct Meter {
    latest: BTreeMap<AllocationId, UsageHour>,
    changed: BTreeMap<(AllocationId, Timestamp), UsageHour>,
}

impl Meter {
    /// `stored` has each allocation's latest hour, unless that ended in an hour before all its changes.
    pub fn new(mut stored: Vec<UsageHour>) -> Self {
        stored.sort_by_key(|hour| hour.start);
        let latest = stored.into_iter().map(|hour| (hour.allocation, hour)).collect();
        Self { latest, changed: BTreeMap::new() }
    }

    /// Changes come in the order of their commits.
    pub fn take(&mut self, ChargeChange { allocation, time, charge }: ChargeChange) {
        let fresh = |time: Timestamp, charge| UsageHour {
            allocation,
            start: time.start_of_hour(),
            accrued: QuotaUse::default(),
            since: time,
            charge,
            end: Timestamp::NEVER,
        };
        let Some(mut last) = self.latest.get(&allocation).cloned() else {
            return charge.into_iter().for_each(|charge| self.put(fresh(time, charge)));
        };
        if last.agrees_with(charge.as_ref()) {
            return;
        }
        // A new leader's clock may be behind its predecessor's.
        let time = time.max(last.since);
        let (start, end) =
            (time.start_of_hour(), charge.as_ref().map_or(time, |_| Timestamp::NEVER));
        let mut charge = charge.unwrap_or_else(|| last.charge.clone());
        charge.application = charge.application.or_else(|| last.charge.application.clone());
        let mut accrued = last.charged_between(start, time);
        if last.start == start {
            accrued += &last.accrued;
        } else if last.end > start {
            last.end = start;
            self.put(last);
        }
        self.put(UsageHour { accrued, end, ..fresh(time, charge) });
    }

    fn put(&mut self, hour: UsageHour) {
        self.changed.insert((hour.allocation, hour.start), hour.clone());
        self.latest.insert(hour.allocation, hour);
    }

    /// Each replaces any stored hour of its allocation that has the same start.
    pub fn into_changed(self) -> impl Iterator<Item = UsageHour> {
        self.changed.into_values()
    }
}
