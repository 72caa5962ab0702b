//! Hourly usage, against a sum over every minute.
#![cfg(test)]

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::metering::*;
use berth_model::tenant::QuotaUse;
use berth_model::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const START: Timestamp = Timestamp(1_800_000_000_000);

fn at(minute: u64) -> Timestamp {
    START + Duration::from_mins(minute)
}

fn change(allocation: u8, minute: u64, cores: i64) -> ChargeChange {
    let mut rate = QuotaUse::default();
    rate.add_pods(&Resources::new(Millicores(cores * 1000), Bytes(0), 1), 1);
    let charge = (cores > 0).then(|| Charge {
        tenant: Some(TenantName::trusted(format!("t{}", allocation % 2))),
        application: Some(ApplicationName::trusted(format!("app {allocation}"))),
        cluster: ClusterName::trusted(format!("c{}", allocation % 3)),
        rate,
    });
    let allocation = AllocationId(uuid::Uuid::from_u128(allocation.into()));
    ChargeChange { allocation, time: at(minute), charge }
}

/// In the order that the store gives them.
fn hours<'a>(batches: impl Iterator<Item = &'a [ChargeChange]>) -> Vec<UsageHour> {
    let mut stored = BTreeMap::new();
    for batch in batches {
        let earliest = batch.iter().map(|it| it.time.start_of_hour()).min().unwrap();
        let recent = stored.values().filter(|it: &&UsageHour| it.end >= earliest);
        let mut meter = Meter::new(recent.cloned().collect());
        batch.iter().for_each(|it| meter.take(it.clone()));
        stored.extend(meter.into_changed().map(|it| ((it.allocation, it.start), it)));
    }
    let mut hours = Vec::from_iter(stored.into_values());
    hours.sort_by_key(|it| (it.charge.tenant.clone(), it.charge.application.clone()));
    hours
}

/// Core-minutes, read in pages of two.
fn report(hours: &[UsageHour], period: Period, grouping: Grouping) -> Vec<(UsageKey, i64)> {
    let mut rows = Vec::<(UsageKey, i64)>::new();
    loop {
        let mut report = UsageReport::new(period, grouping, rows.last().map(|it| it.0.clone()), 2);
        hours.iter().all(|it| report.add(it));
        let page = report.into_rows();
        if page.is_empty() {
            return rows;
        }
        rows.extend(
            page.into_iter().map(|(key, hours)| (key, (hours["cpu"] * 60.0).round() as i64)),
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_period_has_the_sum_of_its_minutes_however_the_changes_were_batched(
        steps in prop::collection::vec((0..6_u8, prop::sample::select(&[0, 0, 1, 15, 30, 60, 150][..]), 0..4_i64), 1..30),
        batch in 1..8_usize,
        (from, length, last) in (0..600_u64, 0..900_u64, 0..90_u64),
        (by_tenant, by_application, by_cluster) in any::<(bool, bool, bool)>(),
    ) {
        let (mut minute, mut changes) = (0, Vec::new());
        for (allocation, pause, cores) in steps {
            minute += pause;
            changes.push((change(allocation, minute, cores), cores));
        }
        let period = Period::kept(HOUR * 1000, at(minute + last)).narrowed(Some(at(from)), Some(at(from + length)));
        let mut expected = BTreeMap::<UsageKey, i64>::new();
        for time in (0..minute + last).map(at).filter(|it| (period.start..period.end).contains(it)) {
            let so_far = changes.iter().filter(|it| it.0.time <= time);
            for (change, cores) in BTreeMap::from_iter(so_far.map(|it| (it.0.allocation, it))).into_values() {
                let Some(charge) = change.charge.clone() else { continue };
                let key = UsageKey {
                    tenant: charge.tenant.filter(|_| by_tenant || by_application),
                    application: charge.application.filter(|_| by_application),
                    cluster: by_cluster.then_some(charge.cluster),
                };
                *expected.entry(key).or_default() += cores;
            }
        }
        let changes = Vec::from_iter(changes.into_iter().map(|it| it.0));
        let grouping = Grouping { by_tenant, by_application, by_cluster };
        prop_assert_eq!(report(&hours(changes.chunks(batch)), period, grouping), Vec::from_iter(expected));
    }
}

#[test]
fn a_steady_charge_takes_one_row_and_a_clock_that_goes_back_counts_no_minute_twice() {
    let total = |changes: &[ChargeChange]| {
        let hours = hours(changes.chunks(1));
        (
            hours.len(),
            report(&hours, Period { start: START, end: at(600) }, Grouping::default())[0].1,
        )
    };
    assert_eq!(total(&[change(1, 30, 2), change(1, 300, 2)]), (1, 2 * 570));
    assert_eq!(total(&[change(1, 0, 1), change(1, 61, 2), change(1, 59, 0)]), (2, 61));
}

#[test]
fn a_period_is_whole_hours_that_are_kept_or_ends_now() {
    let narrowed = |start: Option<u64>, end: Option<u64>| {
        let period = Period::kept(5 * HOUR, at(630)).narrowed(start.map(at), end.map(at));
        [period.start, period.end].map(|it| it.since(START).as_secs() / 60)
    };
    assert_eq!(narrowed(None, None), [300, 630]);
    assert_eq!(narrowed(Some(419), Some(599)), [360, 540]);
    assert_eq!(narrowed(Some(0), Some(600)), [300, 600]);
    assert_eq!(narrowed(Some(0), Some(610)), [300, 630]);
    assert_eq!(narrowed(Some(0), Some(60)), [300, 300]);
    assert_eq!(narrowed(Some(615), Some(9000)), [600, 630]);
    assert_eq!(narrowed(Some(900), None), [900, 900]);
}
