//! The journal of charges, and the hours that are made from it.

use berth_model::metering::{HOUR, Period, UsageHour, UsageKey};

use super::*;

on_both! {
    each_charge_counts_once_though_two_take_the_journal_and_a_third_fails
}

const ALLOCATIONS: usize = 2100;

async fn scan(store: &Store, filter: &Filter, first: &UsageKey) -> Vec<UsageHour> {
    let (mut hours, period) = (Vec::new(), Period { start: NOW, end: NOW + 9 * HOUR });
    let take = |hour: &UsageHour| {
        hours.push(hour.clone());
        true
    };
    store.scan_usage(filter, period, first, take).await.unwrap();
    hours
}

async fn each_charge_counts_once_though_two_take_the_journal_and_a_third_fails(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    let (mut versions, mut ids) = (1.., Vec::new());
    let mut commit = async |ledger: &mut Ledger, time| {
        let (first_version, charges) = (versions.next().unwrap(), ledger.take_charges(time));
        store.commit(lease, Batch { first_version, charges, ..Batch::default() }).await.unwrap();
    };
    for number in 0..ALLOCATIONS {
        // By the rules of most locales, these would come in another order.
        let (application, tenant) = (format!("'; --{number}"), ["a", "B"][number % 2]);
        ids.push(allocate(&mut ledger, &application, tenant).0.id);
        if number % 700 == 699 {
            commit(&mut ledger, NOW).await;
        }
    }
    ledger.release(ids[0], NOW).unwrap();
    commit(&mut ledger, NOW + 2 * HOUR).await;

    database.execute("CREATE UNIQUE INDEX fault ON usage_hours (cluster)").await;
    store.meter().await.unwrap_err();
    assert_eq!(database.count("charge_journal").await, 4);
    database.execute("DROP INDEX fault").await;
    let other = database.open().await;
    tokio::try_join!(store.meter(), other.meter()).unwrap();
    assert_eq!(database.count("charge_journal").await, 0);

    let all = scan(&store, &Filter::default(), &UsageKey::default()).await;
    assert!(all.is_sorted_by_key(|it| (&it.charge.tenant, &it.charge.application)));
    let ends = all.iter().filter(|it| it.allocation == ids[0]).map(|it| it.end);
    assert_eq!((all.len(), Vec::from_iter(ends)), (ALLOCATIONS + 1, vec![NOW + 2 * HOUR; 2]));
    let of_b = Filter { tenant: Some(name("B")), ..Filter::default() };
    assert_eq!(scan(&store, &of_b, &UsageKey::default()).await.len(), ALLOCATIONS / 2);
    assert_eq!(scan(&store, &Filter::default(), &name("a")).await.len(), ALLOCATIONS / 2 + 1);

    let first = store.open_hours(None).await.unwrap();
    let rest = store.open_hours(first.last().map(|it| it.allocation)).await.unwrap();
    assert_eq!(Vec::from_iter(first.iter().chain(&rest).map(|it| it.allocation)), ids[1..]);
    assert_eq!(store.sweep_usage(NOW + 2 * HOUR).await.unwrap(), 0);
    assert_eq!(store.sweep_usage(NOW + 3 * HOUR).await.unwrap(), 2);
}
