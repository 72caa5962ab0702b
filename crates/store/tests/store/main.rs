//! The same cases on SQLite and on PostgreSQL.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::demand::*;
use berth_model::health::*;
use berth_model::observation::*;
use berth_model::operation::*;
use berth_model::pool::*;
use berth_model::records::{IDEMPOTENCY_WINDOW, Records};
use berth_model::*;
use berth_scheduler::{Connection, Ledger, LedgerConfig};
use berth_store::*;
use berth_testkit::{Postgres, eventually};
use sea_orm::{ConnectionTrait, DatabaseConnection, Statement};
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

    async fn connect(&self) -> DatabaseConnection {
        let url = match self {
            Self::Sqlite(folder) => format!("sqlite://{}/berth.db", folder.path().display()),
            Self::Postgres(server) => server.url(),
        };
        sea_orm::Database::connect(url).await.unwrap()
    }

    async fn execute(&self, sql: &str) {
        self.connect().await.execute_unprepared(sql).await.unwrap();
    }

    /// `rows` is what follows `FROM`.
    async fn count(&self, rows: &str) -> i64 {
        let connection = self.connect().await;
        let sql = format!("SELECT count(*) FROM {rows}");
        let query = Statement::from_string(connection.get_database_backend(), sql);
        connection.query_one_raw(query).await.unwrap().unwrap().try_get_by_index(0).unwrap()
    }
}

macro_rules! on_both {
    ($($case:ident)*) => {$(
        mod $case {
            #[tokio::test]
            async fn sqlite() {
                super::$case(crate::Database::Sqlite(tempfile::tempdir().unwrap())).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$case(crate::Database::Postgres(crate::Postgres::start().await.unwrap())).await;
            }
        }
    )*};
}

mod commits;
mod indexes;
mod operations;
mod placements;
mod probers;
mod records;
mod retention;
mod usage;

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
        LedgerConfig {
            step_work: u64::MAX,
            moves: Default::default(),
            epoch: 0,
            seed: 1,
            thresholds: berth_scheduler::Thresholds::all(name("1")),
            grace: std::time::Duration::from_mins(5),
        },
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
    let body =
        ReportBody::Observed(Arc::new(Observation { nodes: vec![node], ..Default::default() }));
    let (version, answers, health) = Default::default();
    ledger.receive(
        Report {
            cluster,
            version,
            answers,
            made_at: NOW,
            interval: None,
            health,
            body,
            checked: None,
        },
        NOW,
    );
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
    let scheduled = ledger
        .allocate(berth_scheduler::AllocationRequest { key: Some(key), ..workload.into() }, NOW)
        .unwrap();
    let record = DecisionRecord::new(
        scheduled.decision.id.unwrap(),
        &scheduled.decision,
        application.into(),
    );
    (Allocation::clone(&scheduled.allocation.unwrap()), record)
}

fn batch(ledger: &mut Ledger) -> Batch {
    Batch { changes: ledger.take_changes(), ..Batch::default() }
}

fn receipt(id: &str) -> Receipt {
    let key = RequestKey { id: name(id), digest: u64::MAX };
    Receipt { method: "M".into(), owner: Some("acme".into()), key, reply: vec![0, 255], time: NOW }
}
