//! What is stored, and how it is read back.

use berth_scheduler::{BudgetRequest, Fault};
use secrecy::ExposeSecret;

use super::*;

on_both! {
    what_is_committed_is_loaded_whole
    an_idle_allocation_is_found_by_its_tenant_and_any_request_id
    a_lease_has_one_holder_until_it_runs_out
    a_deposed_leader_commits_nothing
    a_batch_that_fails_leaves_nothing
    a_batch_may_exceed_the_limit_on_parameters
    lists_filter_and_page_newest_first
    no_more_large_rows_are_read_than_a_reply_can_hold
    a_deleted_cluster_takes_its_rows_and_frees_its_name
    a_secret_needs_its_key_and_its_own_row
    migrations_can_be_repeated_and_newer_ones_are_tolerated
}

async fn what_is_committed_is_loaded_whole(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    let settings = PoolSettings {
        clusters: [name("a")].into(),
        strategy: Strategy::RoundRobin,
        is_default: true,
        ..Default::default()
    };
    ledger.create_pool(name("p"), settings, NOW).unwrap();
    let (live, ended) =
        (allocate(&mut ledger, "Bob's \"shop\"", "t").0, allocate(&mut ledger, "old", "t").0);
    let ended = Allocation::clone(&ledger.release(ended.id, NOW).unwrap());
    ledger.set_budget(&BudgetRequest::new(&live, name("shop"))).unwrap();
    let receipts = vec![receipt("r")];
    let changes = ledger.take_changes();
    store
        .commit(
            lease,
            Batch { changes: changes.clone(), receipts: receipts.clone(), ..Batch::default() },
        )
        .await
        .unwrap();

    let store = database.open().await;
    let expected = Records {
        tenants: Vec::new(),
        placements: Vec::new(),
        clusters: ledger.clusters().cloned().collect(),
        pools: ledger.pools().cloned().collect(),
        rotations: changes
            .rotations
            .into_iter()
            .map(|(pool, turns)| (pool, turns.unwrap()))
            .collect(),
        allocations: vec![live.clone(), ended.clone()],
        budgets: changes.budgets.into_values().flatten().map(Arc::unwrap_or_clone).collect(),
    };
    assert_eq!(store.load(NOW + IDEMPOTENCY_WINDOW).await.unwrap(), expected);
    assert_eq!(store.receipts_under("M", NOW + IDEMPOTENCY_WINDOW).await.unwrap(), receipts);

    let later = NOW + IDEMPOTENCY_WINDOW + Duration::from_secs(1);
    assert_eq!(store.load(later).await.unwrap().allocations, [live]);
    assert_eq!(store.receipts_under("M", later).await.unwrap(), []);
    assert_eq!(store.allocation(ended.id).await.unwrap(), Some(ended));
}

async fn an_idle_allocation_is_found_by_its_tenant_and_any_request_id(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    let mut made = Vec::new();
    for id in ["plain", "ends in a comma,", r#"\","digest":1 é"#, r#""request":{"id":"plain""#] {
        for tenant in ["t", "u"] {
            let allocation = allocate(&mut ledger, id, tenant).0;
            let (failed, _) = ledger
                .report_failure(allocation.id, "\0".into(), Fault::Cluster, false, NOW)
                .unwrap();
            made.push((name::<RequestId>(id), name::<TenantName>(tenant), failed));
        }
    }
    store.commit(lease, batch(&mut ledger)).await.unwrap();
    for (id, tenant, failed) in &made {
        for owner in [Owner::Tenant(Some(tenant)), Owner::TenantOf(failed.id)] {
            let find = async |now| store.idle_allocation_of(owner, id, now).await.unwrap();
            assert_eq!(find(NOW + IDEMPOTENCY_WINDOW).await.as_ref(), Some(&**failed));
            assert_eq!(find(NOW + 2 * IDEMPOTENCY_WINDOW).await, None);
        }
        assert_eq!(store.idle_allocation_of(Owner::Tenant(None), id, NOW).await.unwrap(), None);
    }
}

async fn a_lease_has_one_holder_until_it_runs_out(database: Database) {
    let (store, first) = database.lead().await;
    assert_eq!(store.take_lease(&holder("rival")).await.unwrap(), None);
    store.renew_lease(first).await.unwrap();
    let take =
        async || store.take_lease(&holder("rival")).await?.ok_or(anyhow::anyhow!("it is held"));
    assert_eq!(eventually(take).await.unwrap().epoch, first.epoch + 1);
    assert!(matches!(store.renew_lease(first).await, Err(StoreError::Deposed)));
    store.release_leases(&holder("rival")).await.unwrap();
    let late_renewal = store.renew_lease(Lease { epoch: first.epoch + 1 }).await;
    assert!(
        matches!(late_renewal, Err(StoreError::Deposed))
            && store.incumbent().await.unwrap().is_none()
    );
    assert_eq!(store.take_lease(&holder("leader")).await.unwrap().unwrap().epoch, first.epoch + 2);
}

async fn a_deposed_leader_commits_nothing(database: Database) {
    let (store, old) = database.lead().await;
    store.take_lease(&holder("leader")).await.unwrap().unwrap();
    assert!(matches!(
        store.commit(old, batch(&mut new_ledger().0)).await,
        Err(StoreError::Deposed)
    ));
    assert_eq!(store.load(NOW).await.unwrap(), Records::default());
}

async fn a_batch_that_fails_leaves_nothing(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    let (_, decision) = allocate(&mut ledger, "shop", "t");
    let twice = Batch { decisions: vec![decision.clone(), decision], ..batch(&mut ledger) };
    assert!(matches!(store.commit(lease, twice).await, Err(StoreError::Database(_))));
    assert_eq!(store.load(NOW).await.unwrap(), Records::default());
}

async fn a_batch_may_exceed_the_limit_on_parameters(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    let allocations: Vec<_> =
        (0..10_001).map(|number| allocate(&mut ledger, &number.to_string(), "t").0).collect();
    store.commit(lease, batch(&mut ledger)).await.unwrap();
    assert!(store.load(NOW).await.unwrap().allocations == allocations);
}

async fn lists_filter_and_page_newest_first(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    let made = [("w", "one"), ("x", "two"), ("y", "one"), ("z", "one")]
        .map(|(app, tenant)| allocate(&mut ledger, app, tenant));
    let (allocations, decisions): (Vec<_>, _) = made.into_iter().unzip();
    ledger.release(allocations[2].id, NOW).unwrap();
    store.commit(lease, Batch { decisions, ..batch(&mut ledger) }).await.unwrap();

    let one = Filter { tenant: Some(name("one")), cluster: Some(name("a")), ..Filter::default() };
    let list = async |states: &[AllocationState], before, limit| {
        let which = berth_store::AllocationFilter { states, ..Default::default() };
        let page = store.allocations(&one, which, before, limit).await.unwrap();
        page.iter()
            .map(|a| a.workload.application.as_ref().unwrap().to_string())
            .collect::<String>()
    };
    assert_eq!(list(&[], None, 2).await, "zy");
    assert_eq!(list(&[], Some(allocations[2].id), 2).await, "w");
    assert_eq!(list(&[AllocationState::Reserved], None, 9).await, "zw");
    let placed = store
        .decisions(&one, Some(Outcome::Placed), Some(allocations[3].decision), 9)
        .await
        .unwrap();
    assert_eq!(placed.items, [b"y", b"w"]);
    assert!(store.decisions(&one, Some(Outcome::Refused), None, 9).await.unwrap().is_empty());
}

async fn no_more_large_rows_are_read_than_a_reply_can_hold(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    let workload = Arc::new(Workload::new(Demand::resolve(Vec::new(), &mut Vec::new()).unwrap()));
    let record = |_| {
        let decision = ledger.allocate(Arc::clone(&workload).into(), NOW).unwrap().decision;
        DecisionRecord::new(decision.id.unwrap(), &decision, vec![0; 2 << 20])
    };
    let decisions = (0..6).map(record).collect();
    store.commit(lease, Batch { decisions, ..batch(&mut ledger) }).await.unwrap();
    for (limit, expected) in [(1000, (3, true)), (2, (2, false))] {
        let page = store.decisions(&Filter::default(), None, None, limit).await.unwrap();
        assert_eq!((page.len(), page.is_cut), expected);
    }
}

async fn a_deleted_cluster_takes_its_rows_and_frees_its_name(database: Database) {
    let ((store, lease), (mut ledger, old)) = (database.lead().await, new_ledger());
    store
        .commit(lease, Batch { kubeconfigs: [(old, "old".into())].into(), ..batch(&mut ledger) })
        .await
        .unwrap();
    let health = Health {
        status: HealthStatus::Degraded,
        message: "so-so".into(),
        probe_time: Some(NOW),
        ..Health::default()
    };
    let record = HealthRecord { time: NOW, health, checks: Some(Default::default()) };
    store.record_health(old, record.clone()).await.unwrap();
    assert_eq!(store.health_history(old, None, 9).await.unwrap().items, [record]);

    ledger.delete_cluster(&name("a"), "", false, NOW).unwrap();
    let new = register(&mut ledger, "a");
    let kubeconfigs = [(old, "late".into()), (new, "new".into())].into();
    store.commit(lease, Batch { kubeconfigs, ..batch(&mut ledger) }).await.unwrap();
    assert!(store.kubeconfig(old).await.unwrap().is_none());
    assert_eq!(store.health_history(old, None, 9).await.unwrap().items, []);
    assert_eq!(store.kubeconfig(new).await.unwrap().unwrap().expose_secret(), "new");
}

async fn a_secret_needs_its_key_and_its_own_row(database: Database) {
    let ((store, lease), (mut ledger, a)) = (database.lead().await, new_ledger());
    let b = register(&mut ledger, "b");
    let kubeconfigs = [(a, "of a".into()), (b, "of b, which is longer".into())].into();
    store.commit(lease, Batch { kubeconfigs, ..batch(&mut ledger) }).await.unwrap();
    assert!(matches!(
        database.open_with("2").await,
        Err(StoreError::Key(KeyError::Missing { .. }))
    ));

    let both = database.open_with("21").await.unwrap();
    assert_eq!((both.reseal().await.unwrap(), both.reseal().await.unwrap()), (2, 0));
    let store = database.open_with("2").await.unwrap();
    assert_eq!(store.kubeconfig(a).await.unwrap().unwrap().expose_secret(), "of a");

    database.execute("UPDATE secrets SET sealed = (SELECT sealed FROM secrets ORDER BY length(sealed) LIMIT 1)").await;
    assert!(matches!(store.kubeconfig(b).await, Err(StoreError::Key(KeyError::Altered))));
}

async fn migrations_can_be_repeated_and_newer_ones_are_tolerated(database: Database) {
    let (store, lease) = database.lead().await;
    store.commit(lease, batch(&mut new_ledger().0)).await.unwrap();
    database.execute("INSERT INTO seaql_migrations VALUES ('m999_later', 0); ALTER TABLE clusters ADD later TEXT").await;
    assert_eq!(database.open().await.load(NOW).await.unwrap().clusters.len(), 1);
}

#[tokio::test]
async fn services_that_start_together_migrate_one_at_a_time() {
    let database = Database::Postgres(Postgres::start().await.unwrap());
    let (a, b, c) =
        tokio::join!(database.open_with("1"), database.open_with("1"), database.open_with("1"));
    assert_eq!(
        [a, b, c].map(|opened| opened.err().map(|error| error.to_string())),
        [None, None, None]
    );
}

#[tokio::test]
async fn a_sqlite_path_is_not_read_as_a_url() {
    let folder = TempDir::with_prefix("50%41 off?mode=ro#").unwrap();
    let file = folder.path().join("berth.db");
    let database = Database::Sqlite(folder);
    database.lead().await;
    assert!(file.exists());
}
