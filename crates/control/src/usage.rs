//! What was charged over a period. Any replica can say, from the database.

use std::collections::BTreeMap;

use berth_model::Timestamp;
use berth_model::metering::{Grouping, Period, UsageKey, UsageReport};
use berth_store::Filter;

use crate::{Control, Result};

#[derive(Clone, Debug, Default)]
pub struct UsageQuery {
    pub filter: Filter,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub grouping: Grouping,
}

pub struct Usage {
    pub period: Period,
    /// Core-hours, GiB-hours and device-hours, by resource.
    pub rows: Vec<(UsageKey, BTreeMap<String, f64>)>,
}

impl Control {
    pub(crate) async fn meter(&self) -> Result<()> {
        let _turn = self.metering.lock().await;
        Ok(self.store.meter().await?)
    }

    /// Up to `limit` rows, with all that has been acknowledged so far.
    pub async fn usage(
        &self,
        UsageQuery { filter, start, end, grouping }: UsageQuery,
        after: Option<UsageKey>,
        limit: usize,
    ) -> Result<Usage> {
        let period = Period::kept(self.settings.usage_retention, self.now()).narrowed(start, end);
        self.meter().await?;
        let first = after.clone().unwrap_or_default();
        let mut report = UsageReport::new(period, grouping, after, limit);
        self.store.scan_usage(&filter, period, &first, |hour| report.add(hour)).await?;
        Ok(Usage { period, rows: report.into_rows() })
    }
}
