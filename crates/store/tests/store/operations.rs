//! Lanes, claims and cancelling.

use secrecy::ExposeSecret;

use super::*;

on_both! {
    a_lane_gives_out_one_operation_at_a_time_in_order
    a_late_worker_writes_nothing
    cancelling_ends_what_has_not_begun_and_old_operations_go_with_their_payloads
}

/// One operation for each of `tenants`, in that order.
async fn start<const N: usize>(
    database: &Database,
    tenants: [&str; N],
) -> (Store, [OperationId; N]) {
    let ((store, lease), (mut ledger, _), mut batch) =
        (database.lead().await, new_ledger(), Batch::default());
    let ids = tenants.map(|tenant| {
        let task = Task::for_tenant(OperationKind::SuspendTenant, name(tenant), None);
        let spec = ledger.new_operation(task, Origin::default(), NOW).unwrap();
        let (id, position) = (spec.id, batch.operations.len() as i64);
        batch.operations.push(NewOperation { spec, position, payload: Some("hidden".into()) });
        id
    });
    store.commit(lease, batch).await.unwrap();
    (store, ids)
}

async fn a_lane_gives_out_one_operation_at_a_time_in_order(database: Database) {
    let (store, [first, second, other]) = start(&database, ["a", "a", "b"]).await;
    assert_eq!(store.claimable_operations(None, 10).await.unwrap(), [first, other]);
    assert!(store.claim_operation(second).await.unwrap().is_none());
    let (one, two) = tokio::join!(store.claim_operation(first), store.claim_operation(first));
    let (claim, operation) = one.unwrap().xor(two.unwrap()).unwrap();
    assert_eq!(operation.state, OperationState::Running);
    assert_eq!(store.operation_payload(first).await.unwrap().unwrap().expose_secret(), "hidden");

    store.finish_operation(claim, OperationState::Succeeded, &Progress::default()).await.unwrap();
    assert_eq!(store.claimable_operations(None, 10).await.unwrap(), [second, other]);
    assert!(store.operation_payload(first).await.unwrap().is_none());
}

async fn a_late_worker_writes_nothing(database: Database) {
    let (store, [id]) = start(&database, ["a"]).await;
    let (late, _) = store.claim_operation(id).await.unwrap().unwrap();
    let progress = Progress { warnings: vec!["'; --\0".into()], ..Progress::default() };
    store.renew_claim(late, Some(&progress)).await.unwrap();
    store.release_claim(late).await.unwrap();
    let (_, resumed) = store.claim_operation(id).await.unwrap().unwrap();
    assert_eq!(resumed.progress, progress);

    let write = store.put_secret(id.0, "undo", &"late".into()).unwrap();
    assert!(matches!(store.apply_under(late, vec![write]).await, Err(StoreError::Deposed)));
    assert!(matches!(store.renew_claim(late, None).await, Err(StoreError::Deposed)));
    let finished = store.finish_operation(late, OperationState::Failed, &progress).await;
    assert!(matches!(finished, Err(StoreError::Deposed)));
    assert!(store.secret(id.0, "undo").await.unwrap().is_none());
}

async fn cancelling_ends_what_has_not_begun_and_old_operations_go_with_their_payloads(
    database: Database,
) {
    let (store, ids @ [running, waiting, _]) = start(&database, ["a", "a", "b"]).await;
    let (claim, _) = store.claim_operation(running).await.unwrap().unwrap();
    let filter = OperationFilter { tenant: Some(name("a")), ..Default::default() };
    store.apply(vec![store.cancel_operations(&filter)]).await.unwrap();
    assert!(store.renew_claim(claim, None).await.unwrap());
    let mut states = Vec::new();
    for id in ids {
        states.push(store.operation(id).await.unwrap().unwrap().state);
    }
    assert_eq!(
        states,
        [OperationState::Running, OperationState::Cancelled, OperationState::Pending]
    );

    store.sweep_operations(Timestamp(i64::MAX)).await.unwrap();
    assert!(store.operation(waiting).await.unwrap().is_none());
    assert_eq!((database.count("operations").await, database.count("secrets").await), (2, 2));
}
