//! What is deleted, and when.

use super::*;

on_both! {
    each_kind_of_record_goes_at_its_own_age_and_nothing_live_does
}

const DAY: Duration = Duration::from_hours(24);
/// More than one statement deletes.
const ENDED: i64 = 2100;

async fn each_kind_of_record_goes_at_its_own_age_and_nothing_live_does(database: Database) {
    let ((store, lease), (mut ledger, cluster)) = (database.lead().await, new_ledger());
    let made = (0..ENDED + 2).map(|number| allocate(&mut ledger, &number.to_string(), "t"));
    let (allocations, decisions): (Vec<_>, _) = made.unzip();
    for allocation in &allocations[1..] {
        ledger.release(allocation.id, NOW).unwrap();
    }
    let (live, left_behind) = (allocations[0].id, allocations[1].id);
    let mut all = Batch { decisions, receipts: vec![receipt("r")], ..batch(&mut ledger) };
    Arc::make_mut(all.changes.allocations.get_mut(&left_behind).unwrap()).observed_replicas = 1;
    store.commit(lease, all).await.unwrap();
    for time in [NOW, NOW + DAY] {
        store
            .record_health(cluster, HealthRecord { time, health: Health::default(), checks: None })
            .await
            .unwrap();
    }

    let retention = Retention { decisions: 2 * DAY, allocations: 3 * DAY, health: 4 * DAY };
    let kinds =
        [("receipts", 1), ("decisions", ENDED + 2), ("allocations", ENDED), ("health_records", 1)];
    for (days, (table, old)) in (1..).zip(kinds) {
        let (due, before) = (NOW + days * DAY, database.count(table).await);
        assert_eq!(store.sweep(retention, due).await.unwrap(), 0, "{table}");
        let deleted = store.sweep(retention, due + Duration::from_secs(1)).await.unwrap();
        assert_eq!(
            (deleted.cast_signed(), database.count(table).await),
            (old, before - old),
            "{table}"
        );
    }
    store.sweep(retention, NOW + 1000 * DAY).await.unwrap();
    let kept = store.allocations(&Filter::default(), Default::default(), None, 9).await.unwrap();
    assert_eq!(
        kept.iter().map(|allocation| allocation.id).collect::<Vec<_>>(),
        [left_behind, live]
    );
}
