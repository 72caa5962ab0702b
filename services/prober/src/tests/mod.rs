//! The prober's rules, on paused time, with a SQLite database and the in-process bus.

mod assignments;
mod reports;

use std::sync::Arc;
use std::time::Duration;

use berth_bus::{Bus, ProbeRequest, Reader};
use berth_kube::Dialer;
use berth_model::ClusterId;
use berth_model::cluster::{Cluster, ClusterSettings};
use berth_model::observation::{ProbeId, Report, ReportBody};
use berth_model::records::Records;
use berth_scheduler::{Connection, Ledger, LedgerConfig, Thresholds};
use berth_store::{Batch, Holder, Keyring, Lease, Store};
use berth_testkit::ManualClock;
use futures::FutureExt;
use tempfile::TempDir;

use crate::Shared;

const INTERVAL: Duration = Duration::from_secs(10);
const SECOND: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_millis(10);

/// The leader's side: it writes the clusters' records, and reads the reports.
struct Leader {
    clock: ManualClock,
    shared: Arc<Shared>,
    reports: Reader<Report>,
    ledger: Ledger,
    lease: Lease,
    _folder: TempDir,
}

fn holder(id: &str) -> Holder {
    Holder { id: id.into(), address: String::new() }
}

/// One that needs an observation.
fn request(cluster: ClusterId, serial: u64) -> ProbeRequest {
    ProbeRequest {
        clusters: vec![cluster],
        id: ProbeId { epoch: 1, serial },
        takes_heartbeat: false,
        takes_changes: false,
        rechecks: false,
        trace_context: String::new(),
    }
}

fn failure(report: &Report) -> &str {
    let ReportBody::Failed(cause) = &report.body else { panic!("not a failure: {report:?}") };
    cause
}

impl Leader {
    async fn start() -> Self {
        let (clock, folder) = (ManualClock::start(), tempfile::tempdir().unwrap());
        let keys = Keyring::parse(&"1".repeat(64).into()).unwrap();
        let store = Store::open_sqlite(&folder.path().join("berth.db"), keys).await.unwrap();
        let lease = store.take_lease(&holder("leader")).await.unwrap().unwrap();
        let thresholds = Thresholds::all("1".parse().unwrap());
        let ledger = Ledger::load(
            LedgerConfig {
                epoch: 1,
                seed: 1,
                thresholds,
                grace: Duration::from_mins(5),
                step_work: 0,
                moves: Default::default(),
            },
            Records::default(),
        );
        let stream = Bus::in_process().observations;
        let reports = stream.subscribe().await;
        let shared = Shared::new(store, stream, Dialer::default(), INTERVAL);
        Self { clock, shared, reports, ledger, lease, _folder: folder }
    }

    /// It has no kubeconfig, so nothing is dialled.
    async fn register(&mut self, name: &str) -> Cluster {
        let connection = Connection { fingerprint: name.into(), server: String::new() };
        let (name, settings) = (name.parse().unwrap(), ClusterSettings::default());
        let id = self.ledger.register_cluster(name, settings, connection, berth_runtime::now());
        let changes = self.ledger.take_changes();
        let cluster = changes.clusters[&id.unwrap()].clone().unwrap();
        self.commit(Batch { changes, ..Batch::default() }).await;
        cluster
    }

    async fn commit(&self, batch: Batch) {
        self.shared.store.commit(self.lease, batch).await.unwrap();
    }

    /// The next report, which must come with no time passing.
    async fn report(&mut self) -> Report {
        self.clock.without_time_passing(self.reports.next()).await
    }

    async fn report_after(&mut self, delay: Duration) -> Report {
        self.expect_silence(delay - MOMENT).await;
        tokio::time::advance(MOMENT).await;
        self.report().await
    }

    async fn expect_silence(&mut self, duration: Duration) {
        for step in [Duration::ZERO, duration] {
            tokio::time::advance(step).await;
            // SQLite has one writer, so each of these waits for a write that is under way.
            for _ in 0..4 {
                self.shared.store.incumbent().await.unwrap();
            }
        }
        assert_eq!(self.reports.next().now_or_never(), None);
    }
}
