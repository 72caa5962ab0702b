//! Batches of placements alone, which PostgreSQL takes in one statement, and their versions.

use berth_testkit::relay::{Mishap, Relay};
use sea_orm::TransactionTrait;

use super::*;

on_both! {
    placements_are_written_whole_and_only_under_the_lease
    versions_rise_across_commits_and_terms
    pools_and_finished_jobs_are_not_in_the_records_that_the_first_release_rewrites
}

/// With its cluster stored, and a pool whose turns move at each placement.
async fn stored_ledger(store: &Store, lease: Lease) -> Ledger {
    let (mut ledger, _) = new_ledger();
    let settings = PoolSettings {
        clusters: [name("a")].into(),
        strategy: Strategy::RoundRobin,
        is_default: true,
        ..Default::default()
    };
    ledger.create_pool(name("p"), settings, NOW).unwrap();
    store.commit(lease, batch(&mut ledger)).await.unwrap();
    ledger
}

async fn placements_are_written_whole_and_only_under_the_lease(database: Database) {
    let (store, old) = database.lead().await;
    let mut ledger = stored_ledger(&store, old).await;
    let (allocation, decision) = allocate(&mut ledger, "Bob's {\"shop\"}, \\NULL", "t");
    let changes = ledger.take_changes();
    let with = |copies| Batch {
        changes: changes.clone(),
        decisions: vec![decision.clone(); copies],
        receipts: vec![receipt("r")],
        ..Batch::default()
    };
    let rows = async || {
        let tables = ["allocations", "decisions", "receipts", "rotations"];
        let all = tables.map(|table| format!("SELECT 1 FROM {table}")).join(" UNION ALL ");
        database.count(&format!("({all}) AS written")).await
    };

    let lease = store.take_lease(&holder("leader")).await.unwrap().unwrap();
    assert!(matches!(store.commit(old, with(1)).await, Err(StoreError::Deposed)));
    assert!(matches!(store.commit(lease, with(2)).await, Err(StoreError::Database(_))));
    assert_eq!(rows().await, 0);
    store.commit(lease, with(1)).await.unwrap();
    assert_eq!(rows().await, 4);
    assert_eq!(store.receipts_under("M", NOW).await.unwrap(), [receipt("r")]);

    let released = Allocation::clone(&ledger.release(allocation.id, NOW).unwrap());
    store.commit(lease, batch(&mut ledger)).await.unwrap();
    let filter = Filter {
        cluster: Some(name("a")),
        pool: Some(name("p")),
        tenant: Some(name("t")),
        application: allocation.workload.application.clone(),
    };
    let which = berth_store::AllocationFilter {
        states: &[AllocationState::Released],
        ..Default::default()
    };
    let found = store.allocations(&filter, which, None, 9).await;
    assert_eq!(found.unwrap().items, [released]);
    assert_eq!(store.decisions(&filter, Some(Outcome::Placed), None, 9).await.unwrap().len(), 1);
    assert_eq!(store.load(NOW + 2 * IDEMPOTENCY_WINDOW).await.unwrap().allocations, []);
}

async fn pools_and_finished_jobs_are_not_in_the_records_that_the_first_release_rewrites(
    database: Database,
) {
    let (store, lease) = database.lead().await;
    let mut ledger = stored_ledger(&store, lease).await;
    let (plain, tenant) = (allocate(&mut ledger, "train", "t").0, tenant::Tenant::new(name("t")));
    let mut written = batch(&mut ledger);
    let mut extended = plain.clone();
    Arc::make_mut(&mut extended.workload).release_when_finished = true;
    extended.jobs.components.insert(name("app"), JobState::Finished);
    let confined = tenant::Tenant { pools: [name("p")].into(), ..tenant.clone() };
    written.changes.allocations.insert(plain.id, Arc::new(extended.clone()));
    written.changes.tenants.insert(name("t"), confined.clone());
    store.commit(lease, written).await.unwrap();

    for (table, record) in
        [("allocations", serde_json::json!(plain)), ("tenants", serde_json::json!(tenant))]
    {
        database.execute(&format!("UPDATE {table} SET record = '{record}'")).await;
    }
    let loaded = store.load(NOW).await.unwrap();
    assert_eq!((loaded.allocations, loaded.tenants), (vec![extended], vec![confined]));
}

async fn versions_rise_across_commits_and_terms(database: Database) {
    let (store, old) = database.lead().await;
    let mut ledger = stored_ledger(&store, old).await;
    assert_eq!(store.latest_version().await.unwrap(), 0);
    let made = [("x", "one"), ("y", "two"), ("z", "one")]
        .map(|(app, tenant)| allocate(&mut ledger, app, tenant).0);
    store
        .commit(old, Batch { first_version: old.first_version(), ..batch(&mut ledger) })
        .await
        .unwrap();
    let before = store.latest_version().await.unwrap();

    let lease = store.take_lease(&holder("leader")).await.unwrap().unwrap();
    ledger.release(made[0].id, NOW).unwrap();
    store
        .commit(lease, Batch { first_version: lease.first_version(), ..batch(&mut ledger) })
        .await
        .unwrap();
    let latest = store.latest_version().await.unwrap();
    let changed = async |tenant: Option<&str>, after, up_to, limit| {
        let filter = Filter { tenant: tenant.map(name), ..Filter::default() };
        let page = store.changed_allocations(&filter, after, up_to, limit).await.unwrap();
        page.iter()
            .map(|(_, a)| a.workload.application.as_ref().unwrap().as_str())
            .collect::<String>()
    };
    assert_eq!(changed(None, 0, latest, 9).await, "yzx");
    assert_eq!(changed(None, 0, latest, 1).await, "y");
    assert_eq!(changed(None, 0, before, 9).await, "yz");
    assert_eq!(changed(None, before, latest, 9).await, "x");
    assert_eq!(changed(Some("one"), 0, latest, 9).await, "zx");
}

#[tokio::test]
async fn one_statement_and_a_transaction_write_the_same_rows() {
    let mut outcomes = Vec::new();
    for is_one_statement in [true, false] {
        let database = Database::Postgres(Postgres::start().await.unwrap());
        let Database::Postgres(server) = &database else { unreachable!() };
        let (store, lease) = database.lead().await;
        let (mut ledger, mut tables) = (stored_ledger(&store, lease).await, Vec::new());

        let [(first, one), (_, two)] = ["x", "y"].map(|name| allocate(&mut ledger, name, "t"));
        let inserts =
            Batch { decisions: vec![one, two], receipts: vec![receipt("r")], ..batch(&mut ledger) };

        // It changes every column, even those that the ledger never does.
        let (_, three) = allocate(&mut ledger, "z", "t");
        let mut changed = Allocation::clone(&ledger.release(first.id, NOW).unwrap());
        let workload = Arc::make_mut(&mut changed.workload);
        (workload.tenant, workload.application) = (Some(name("other")), None);
        (changed.cluster, changed.pool) = (name("b"), None);
        let key = RequestKey { id: name("r"), digest: 1 };
        let again = Receipt { key, reply: vec![1], time: Timestamp(1), ..receipt("r") };
        let mut updates = Batch {
            first_version: 10,
            decisions: vec![three],
            receipts: vec![again, receipt("s")],
            ..batch(&mut ledger)
        };
        updates.changes.allocations.insert(changed.id, Arc::new(changed));
        let rotation = updates.changes.rotations.values_mut().next().unwrap();
        *rotation = Some(Rotation::START);

        for mut batch in [inserts, updates] {
            // Any other write calls for a transaction, even one that finds no row.
            batch.writes.extend((!is_one_statement).then(|| store.postpone_grant(first.id, NOW)));
            store.commit(lease, batch).await.unwrap();
            for table in ["allocations", "decisions", "receipts", "rotations"] {
                let rows = server.query(&format!("SELECT t::text FROM {table} t ORDER BY 1"));
                tables.push(rows.unwrap());
            }
        }
        let used = "pg_stat_activity WHERE application_name = 'berth' AND query LIKE 'WITH fence%'";
        assert_eq!(database.count(used).await, i64::from(is_one_statement));
        assert_eq!(database.count("allocations WHERE cluster = 'b' AND tenant = 'other'").await, 1);
        outcomes.push(tables);
    }
    assert_eq!(outcomes[0], outcomes[1]);
}

async fn waiting_for_locks(database: &Database, sessions: i64) {
    let are_waiting = async || {
        let waiting = database.count("pg_stat_activity WHERE wait_event_type = 'Lock'").await;
        anyhow::ensure!(waiting == sessions, "{waiting} sessions are waiting");
        Ok(())
    };
    eventually(are_waiting).await.unwrap();
}

/// For a commit in one statement, and for one in a transaction.
#[tokio::test]
async fn a_commit_and_a_takeover_wait_for_each_other() {
    let database = Database::Postgres(Postgres::start().await.unwrap());
    let ((store, lease), other) = (database.lead().await, database.connect().await);
    let (mut ledger, leader) = (stored_ledger(&store, lease).await, holder("leader"));
    for (prefix, has_cluster) in [("one", false), ("several", true)] {
        let mut next_batch = |suffix| {
            let name = format!("{prefix}-{suffix}");
            let (allocation, decision) = allocate(&mut ledger, &name, "t");
            if has_cluster {
                register(&mut ledger, &name);
            }
            (allocation, Batch { decisions: vec![decision], ..batch(&mut ledger) })
        };
        let ((refused, late), (kept, early)) = (next_batch("late"), next_batch("early"));

        let lease = store.take_lease(&leader).await.unwrap().unwrap();
        let takeover = other.begin().await.unwrap();
        takeover.execute_unprepared("UPDATE leases SET epoch = epoch + 1").await.unwrap();
        let (committed, ()) = tokio::join!(store.commit(lease, late), async {
            waiting_for_locks(&database, 1).await;
            takeover.commit().await.unwrap();
        });
        assert!(matches!(committed, Err(StoreError::Deposed)), "{committed:?}");
        assert_eq!(store.allocation(refused.id).await.unwrap(), None);

        // An unfinished row with the same key stops the commit after its fence.
        let lease = store.take_lease(&leader).await.unwrap().unwrap();
        let obstacle = other.begin().await.unwrap();
        let row = format!(
            "INSERT INTO decisions (id, outcome, body) VALUES ('{}', '', '')",
            kept.decision
        );
        obstacle.execute_unprepared(&row).await.unwrap();
        let take_over = async {
            waiting_for_locks(&database, 1).await;
            store.take_lease(&leader).await.unwrap().unwrap();
            store.allocation(kept.id).await.unwrap()
        };
        let (committed, loaded, ()) = tokio::join!(store.commit(lease, early), take_over, async {
            waiting_for_locks(&database, 2).await;
            obstacle.rollback().await.unwrap();
        });
        committed.unwrap();
        assert_eq!(loaded, Some(kept));
    }
}

async fn relayed() -> (Postgres, Relay, Store) {
    let postgres = Postgres::start().await.unwrap();
    let relay = Relay::start(&postgres.port).await.unwrap();
    let keys = Keyring::parse(&"1".repeat(64).into()).unwrap();
    let store = Store::connect_postgres(&relay.postgres_url().into(), keys).await.unwrap();
    (postgres, relay, store)
}

#[tokio::test]
async fn connections_that_never_answer_again_are_replaced() {
    let (_postgres, relay, store) = relayed().await;
    let (silent, mut held) = (holder("silent"), Vec::new());
    // As many as the pool has, and one more.
    for _ in 0..5 {
        let sprung = relay.trap("silent", Mishap::HoldReply);
        tokio::select! {
            sprung = sprung => held.push(sprung.unwrap()),
            taken = store.take_lease(&silent) => panic!("{taken:?}"),
        }
    }
    assert_eq!(store.incumbent().await.unwrap().unwrap().lease.epoch, 5);
}

#[tokio::test]
async fn placements_share_one_connection_until_it_goes_silent() {
    let (postgres, relay, store) = relayed().await;
    let lease = store.take_lease(&holder("leader")).await.unwrap().unwrap();
    let commit = async |id| {
        let batch = Batch { receipts: vec![receipt(id)], ..Batch::default() };
        store.commit(lease, batch).await.unwrap();
        let used = "SELECT count(*) FROM pg_stat_activity \
                    WHERE application_name = 'berth' AND query LIKE '%WITH fence%'";
        postgres.query(used).unwrap().trim().to_owned()
    };
    for id in ["a", "b", "c"] {
        assert_eq!(commit(id).await, "1");
    }
    relay.strand();
    // Only an idle connection is checked before it is used.
    tokio::time::sleep(Duration::from_millis(600)).await;
    commit("d").await;
    assert_eq!(postgres.query("SELECT count(*) FROM receipts").unwrap().trim(), "4");
}
