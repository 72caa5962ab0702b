//! Placements, and what a watch reads of them.

use berth_model::placement::{Placement, PlacementKey, PlacementSpec, Terms};
use berth_scheduler::PlacementRequest;

use super::*;

on_both! {
    placements_are_loaded_whole_and_a_deletion_is_kept_only_for_watches
}

fn apply(ledger: &mut Ledger, key: &PlacementKey, cpu: &str) -> Placement {
    let requests = [("cpu".into(), cpu.into())].into();
    let demand =
        Demand::resolve(vec![ComponentSpec { requests, ..Default::default() }], &mut Vec::new());
    let workload =
        Workload { priority: -3, is_preemptible: true, ..Workload::new(demand.unwrap()) };
    let spec = PlacementSpec::new(key, workload, Terms::default(), &[]).unwrap().into();
    let owner = "'; DROP TABLE placements; --".into();
    ledger
        .apply_placement(
            &PlacementRequest { owner, ..PlacementRequest::new(key.clone(), spec) },
            NOW,
        )
        .unwrap();
    Placement::clone(ledger.placement(key).unwrap())
}

async fn placements_are_loaded_whole_and_a_deletion_is_kept_only_for_watches(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    let keys = [None, Some(name("ml"))].map(|tenant| PlacementKey { tenant, name: name("train") });
    let waiter = apply(&mut ledger, &keys[0], "1000");
    store.commit(lease, Batch { first_version: 1, ..batch(&mut ledger) }).await.unwrap();
    // With no cluster in it, this commit is one statement on PostgreSQL.
    let placed = apply(&mut ledger, &keys[1], "1");
    store.commit(lease, Batch { first_version: 10, ..batch(&mut ledger) }).await.unwrap();
    assert_eq!(placed.parts.len(), 1);
    assert_eq!(store.load(NOW).await.unwrap().placements, [waiter.clone(), placed]);

    ledger.delete_placement(&keys[1], "", NOW).unwrap();
    store.commit(lease, Batch { first_version: 20, ..batch(&mut ledger) }).await.unwrap();
    assert_eq!(store.load(NOW).await.unwrap().placements, [waiter]);
    assert_eq!(store.latest_placement_version().await.unwrap(), 20);
    let changed = async |tenant: Option<&str>, after| {
        let filter = Filter { tenant: tenant.map(name), ..Filter::default() };
        let page = store.changed_placements(&filter, after, 20, 9).await.unwrap();
        Vec::from_iter(page.iter().map(|(version, it)| (*version, it.is_deleted)))
    };
    assert_eq!(changed(None, 0).await, [(1, false), (20, true)]);
    assert_eq!(changed(None, 1).await, [(20, true)]);
    assert_eq!(changed(Some("ml"), 0).await, [(20, true)]);

    let day = Duration::from_hours(24);
    let retention = Retention { decisions: day, allocations: day, health: day };
    for (time, rows) in [(day, 2), (2 * day, 1)] {
        store.sweep(retention, NOW + time).await.unwrap();
        assert_eq!(database.count("placements").await, rows);
    }
}
