//! The same cases on SQLite and on PostgreSQL.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use berth_core::ledger::{Connection, Ledger, MEMORY, Records, Term};
use berth_core::*;
use berth_store::*;
use berth_testkit::{Postgres, eventually};
use sea_orm::ConnectionTrait;
use secrecy::ExposeSecret;
use tempfile::TempDir;

const NOW: Timestamp = Timestamp(1_800_000_000_000);

enum Database {
    Sqlite(TempDir),
    Postgres(Postgres),
}

impl Database {
    /// Each of `keys` is a digit, which stands for a key of 64 of them.
    async fn open_with(&self, keys: &str) -> Result<Store, StoreError> {
        let keys: Vec<_> = keys.chars().map(|digit| digit.to_string().repeat(64)).collect();
        let keys = Keyring::parse(&keys.join(",").into()).unwrap();
        match self {
            Self::Sqlite(folder) => Store::open_sqlite(&folder.path().join("berth.db"), keys).await,
            Self::Postgres(server) => Store::connect_postgres(&server.url().into(), keys).await,
        }
    }

    async fn open(&self) -> Store {
        self.open_with("1").await.unwrap()
    }

    async fn lead(&self) -> (Store, Lease) {
        let store = self.open().await;
        let lease = store.take_lease(&holder("leader")).await.unwrap().unwrap();
        (store, lease)
    }

    async fn execute(&self, sql: &str) {
        let url = match self {
            Self::Sqlite(folder) => format!("sqlite://{}/berth.db", folder.path().display()),
            Self::Postgres(server) => server.url(),
        };
        sea_orm::Database::connect(url).await.unwrap().execute_unprepared(sql).await.unwrap();
    }
}

macro_rules! on_both {
    ($($case:ident)*) => {$(
        mod $case {
            #[tokio::test]
            async fn sqlite() {
                super::$case(super::Database::Sqlite(tempfile::tempdir().unwrap())).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$case(super::Database::Postgres(super::Postgres::start().await.unwrap())).await;
            }
        }
    )*};
}

on_both! {
    what_is_committed_is_loaded_whole
    a_lease_has_one_holder_until_it_runs_out
    a_deposed_leader_commits_nothing
    a_batch_that_fails_leaves_nothing
    a_batch_may_exceed_the_limit_on_parameters
    lists_filter_and_page_newest_first
    a_deleted_cluster_takes_its_rows_and_frees_its_name
    each_cluster_has_one_prober_and_a_rising_epoch
    a_secret_needs_its_key_and_its_own_row
    migrations_can_be_repeated_and_newer_ones_are_tolerated
}

fn holder(id: &str) -> Holder {
    Holder { id: id.into(), address: String::new() }
}

fn name<T: std::str::FromStr<Err = Invalid>>(text: &str) -> T {
    text.parse().unwrap()
}

fn register(ledger: &mut Ledger, cluster: &str) -> ClusterId {
    let settings = ClusterSettings {
        description: "'; DROP TABLE clusters; --\0".into(),
        ..Default::default()
    };
    let connection = Connection { fingerprint: cluster.into(), server: "https://example".into() };
    ledger.register_cluster(name(cluster), settings, connection, NOW).unwrap()
}

/// With one huge cluster, `a`, observed.
fn new_ledger() -> (Ledger, ClusterId) {
    let mut ledger = Ledger::load(
        Term { epoch: 0, seed: 1, thresholds: Thresholds::all(name("1")) },
        Records::default(),
    );
    let cluster = register(&mut ledger, "a");
    let size = Resources::new(Millicores(1 << 40), Bytes(1 << 60), 1 << 20);
    let (capacity, allocatable) = (size.clone(), size);
    let node = Node {
        name: name("n"),
        labels: Labels::default(),
        taints: Vec::new(),
        ready: true,
        cordoned: false,
        capacity,
        allocatable,
    };
    let sighting =
        Sighting::Observed(Arc::new(Observation { nodes: vec![node], pod_groups: Vec::new() }));
    let (stamp, answers, health) = Default::default();
    ledger.receive(Report { cluster, stamp, answers, made_at: NOW, health, sighting }, NOW);
    (ledger, cluster)
}

fn allocate(ledger: &mut Ledger, application: &str, tenant: &str) -> (Allocation, DecisionRecord) {
    let demand = Demand::resolve(Vec::new(), &mut Vec::new()).unwrap();
    let workload = Workload {
        application: Some(name(application)),
        tenant: Some(name(tenant)),
        ..Workload::new(demand)
    };
    let key = RequestKey { id: name(application), digest: u64::MAX };
    let placement =
        ledger.allocate(ledger::Order { key: Some(key), ..workload.into() }, NOW).unwrap();
    let record = DecisionRecord::new(
        placement.decision.id.unwrap(),
        &placement.decision,
        application.into(),
    );
    (Allocation::clone(&placement.allocation.unwrap()), record)
}

fn batch(ledger: &mut Ledger) -> Batch {
    Batch { changes: ledger.take_changes(), ..Batch::default() }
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
    let key = RequestKey { id: name("r"), digest: u64::MAX };
    let receipts = vec![Receipt { method: "M".into(), key, reply: vec![0, 255], time: NOW }];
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
        clusters: ledger.clusters().cloned().collect(),
        pools: ledger.pools().cloned().collect(),
        rotations: changes
            .rotations
            .into_iter()
            .map(|(pool, turns)| (pool, turns.unwrap()))
            .collect(),
        allocations: vec![live.clone(), ended.clone()],
    };
    assert_eq!(store.load(NOW + MEMORY).await.unwrap(), expected);
    assert_eq!(store.load_receipts(NOW + MEMORY).await.unwrap(), receipts);

    let later = NOW + MEMORY + Duration::from_secs(1);
    assert_eq!(store.load(later).await.unwrap().allocations, [live]);
    assert_eq!(store.load_receipts(later).await.unwrap(), []);
    assert_eq!(store.allocation(ended.id).await.unwrap(), Some(ended));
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
        let page = store.allocations(&one, states, false, before, limit).await.unwrap();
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
    assert_eq!(placed, [b"y", b"w"]);
    assert!(store.decisions(&one, Some(Outcome::Refused), None, 9).await.unwrap().is_empty());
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
    let record = HealthRecord { time: NOW, health };
    store.record_health(old, record.clone()).await.unwrap();
    assert_eq!(store.health_history(old, None, 9).await.unwrap(), [record]);

    ledger.delete_cluster(&name("a"), "", false, NOW).unwrap();
    let new = register(&mut ledger, "a");
    let kubeconfigs = [(old, "late".into()), (new, "new".into())].into();
    store.commit(lease, Batch { kubeconfigs, ..batch(&mut ledger) }).await.unwrap();
    assert!(store.kubeconfig(old).await.unwrap().is_none());
    assert_eq!(store.health_history(old, None, 9).await.unwrap(), []);
    assert_eq!(store.kubeconfig(new).await.unwrap().unwrap().expose_secret(), "new");
}

async fn each_cluster_has_one_prober_and_a_rising_epoch(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    register(&mut ledger, "idle");
    let inactive = ClusterPatch { state: Some(ClusterState::Inactive), ..Default::default() };
    ledger.update_cluster(&name("idle"), "", inactive, None, NOW).unwrap();
    store.commit(lease, batch(&mut ledger)).await.unwrap();

    let claim = async |prober| {
        let assignments = store.claim_clusters(&holder(prober)).await.unwrap();
        assignments.iter().map(|a| format!("{}@{}", a.name, a.epoch)).collect::<String>()
    };
    assert_eq!(
        [claim("first").await, claim("second").await, claim("first").await],
        ["a@1", "", "a@1"]
    );
    store.release_leases(&holder("first")).await.unwrap();
    assert_eq!([claim("second").await, claim("first").await], ["a@2", ""]);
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
