//! One replica, and a prober that answers for made-up clusters of one node each.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Debug;
use std::str::FromStr;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use berth_bootstrap::Profiles;
use berth_bus::Bus;
use berth_kube::Dialer;
use berth_model::allocation::{Allocation, RequestKey, Workload};
use berth_model::cluster::ClusterSettings;
use berth_model::demand::{ComponentSpec, Demand};
use berth_model::health::{Health, HealthStatus};
use berth_model::observation::{Node, Observation, Report, ReportBody, ReportVersion};
use berth_model::operation::Operation;
use berth_model::{Bytes, ClusterId, Labels, Millicores, Resources, Timestamp};
use berth_scheduler::{Connection, Thresholds};
use berth_store::{Filter, Holder, Keyring, OperationFilter, Retention, Store};
use berth_testkit::ManualClock;
use tempfile::TempDir;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::allocate::Allocate;
use crate::leader::LeaderState;
use crate::{Caller, Control, IdempotencyKey, Once, Replica, Reply, Result, Settings};

pub const DAY: Duration = Duration::from_hours(24);

thread_local!(static NOW: Cell<Timestamp> = const { Cell::new(Timestamp(1_800_000_000_000)) });

/// Moves the time of day, and no timer.
pub fn pass(time: Duration) {
    NOW.set(NOW.get() + time);
}

pub fn name<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn caller() -> Caller {
    Caller::new("tester", None)
}

pub fn no_key<T>() -> Once<T> {
    Once::new(caller(), None, |_| Vec::new())
}

pub fn request_key(id: &str, digest: u64) -> RequestKey {
    RequestKey { id: name(id), digest }
}

/// Its reply is stored as the result's `Debug` text.
pub fn key<T: Debug>(id: &str, digest: u64) -> Once<T> {
    let key = IdempotencyKey { method: "Test", request: request_key(id, digest), tenant: None };
    Once::new(caller(), Some(key), |result| format!("{result:?}").into_bytes())
}

pub fn new<T: Debug>(reply: Result<Reply<T>>) -> T {
    match reply.unwrap() {
        Reply::New(result) => result,
        replayed => panic!("{replayed:?}"),
    }
}

pub fn demand(cores: i64) -> Demand {
    let requests = [("cpu".into(), cores.to_string())].into();
    Demand::resolve(vec![ComponentSpec { requests, ..Default::default() }], &mut Vec::new())
        .unwrap()
}

/// One replica, for the tenant `acme`.
pub fn command(cores: i64) -> Box<Allocate> {
    command_for(Workload { tenant: Some(name("acme")), ..Workload::new(demand(cores)) })
}

pub fn command_for(workload: Workload) -> Box<Allocate> {
    Box::new(Allocate {
        workload: workload.into(),
        replaces: None,
        inherit: None,
        key: None,
        warnings: Vec::new(),
        audience: Default::default(),
    })
}

pub fn settings() -> Settings {
    // Parsing them takes longer than starting a leader does.
    static PROFILES: LazyLock<Profiles> = LazyLock::new(|| Profiles::load(None).unwrap());
    Settings {
        thresholds: Thresholds::all(name("1")),
        replacement_grace: Duration::from_mins(5),
        queue_patience: Duration::from_mins(5),
        moves: berth_scheduler::MoveLimits::default(),
        retention: Retention { decisions: 2 * DAY, allocations: 30 * DAY, health: DAY },
        audit_retention: DAY,
        usage_retention: 3 * DAY,
        tenant_sweep_interval: Duration::from_secs(30),
        policy: Default::default(),
        profiles: PROFILES.clone(),
        step_work: crate::STEP_WORK,
        clock: || NOW.get(),
    }
}

/// The cores of each cluster that answers.
type Clusters = Arc<Mutex<HashMap<ClusterId, i64>>>;

pub struct Rig {
    pub control: Arc<Control>,
    pub bus: Bus,
    pub clusters: Clusters,
    pub clock: Option<ManualClock>,
    /// While it is set, the leader's own task gets no further.
    pub is_stuck: watch::Sender<bool>,
    shutdown: CancellationToken,
    leader: JoinHandle<anyhow::Result<()>>,
    _prober: AbortOnDropHandle<()>,
    folder: TempDir,
}

impl Rig {
    /// With the clusters `a`, `b`... of so many cores.
    pub async fn start(cores: &[i64]) -> Self {
        Self::start_with(cores, settings()).await
    }

    pub async fn start_with(cores: &[i64], settings: Settings) -> Self {
        let (clock, folder) = (ManualClock::start(), TempDir::new().unwrap());
        let keys = Keyring::parse(&Keyring::generate_key().unwrap()).unwrap();
        let store = Store::open_sqlite(&folder.path().join("berth.db"), keys).await.unwrap();
        let rig = Self::lead(store, settings, Clusters::default(), Some(clock), folder).await;
        for (cluster, cores) in ('a'..).zip(cores) {
            rig.register(&cluster.to_string(), *cores).await;
        }
        rig
    }

    async fn lead(
        store: Store,
        settings: Settings,
        clusters: Clusters,
        clock: Option<ManualClock>,
        folder: TempDir,
    ) -> Self {
        let (bus, shutdown) = (Bus::in_process(), CancellationToken::new());
        let (sender, reports) = mpsc::channel(8);
        let (mut requests, answering) = (bus.probes.subscribe().await, Arc::clone(&clusters));
        let prober = tokio::spawn(async move {
            for sequence in 1.. {
                let request = requests.next().await;
                for cluster in request.clusters {
                    let Some(cores) = answering.lock().unwrap().get(&cluster).copied() else {
                        continue;
                    };
                    let report = Report {
                        cluster,
                        version: ReportVersion { epoch: 1, sequence },
                        answers: request.id,
                        made_at: NOW.get(),
                        interval: None,
                        health: Health { status: HealthStatus::Healthy, ..Health::default() },
                        body: ReportBody::Observed(one_node(cores).into()),
                        checked: None,
                    };
                    sender.send(report).await.ok();
                }
            }
        });
        let replica = Replica {
            holder: Holder { id: "one".into(), address: "127.0.0.1:1".into() },
            store,
            bus: bus.clone(),
            dialer: Dialer { allowed_commands: Default::default(), use_ambient_proxy: false },
            reports,
            is_ready: watch::Sender::new(false),
            shutdown: shutdown.clone(),
        };
        let (control, lead) = Control::new(replica, settings);
        let is_stuck = watch::Sender::new(false);
        let leader = tokio::spawn(unless_stuck(lead, is_stuck.clone()));
        let _prober = AbortOnDropHandle::new(prober);
        control.leader.readiness().wait_for(|is_ready| *is_ready).await.unwrap();
        Self { control, bus, clusters, clock, is_stuck, shutdown, leader, _prober, folder }
    }

    pub async fn stop(&mut self) {
        self.shutdown.cancel();
        (&mut self.leader).await.unwrap().unwrap();
    }

    /// A new leader, which knows only what was committed.
    pub async fn restart(mut self) -> Self {
        self.stop().await;
        Self::lead(self.control.store.clone(), settings(), self.clusters, self.clock, self.folder)
            .await
    }

    /// The leader ends where it is, and the next starts after an `outage`.
    pub async fn crash(mut self, outage: Duration) -> Self {
        self.leader.abort();
        (&mut self.leader).await.unwrap_err();
        pass(outage);
        Self::lead(self.control.store.clone(), settings(), self.clusters, self.clock, self.folder)
            .await
    }

    pub async fn register(&self, cluster: &str, cores: i64) -> ClusterId {
        let (named, connection) =
            (name(cluster), Connection { fingerprint: cluster.into(), server: String::new() });
        let register = |state: &mut LeaderState| {
            state.ledger.register_cluster(named, ClusterSettings::default(), connection, state.now)
        };
        let id = self.control.leader.call(register).await.unwrap();
        self.clusters.lock().unwrap().insert(id, cores);
        self.control.probe(name(cluster)).await.unwrap();
        id
    }

    pub async fn allocate(&self, cores: i64) -> Arc<Allocation> {
        self.control.allocate(command(cores), caller()).await.unwrap().allocation
    }

    pub async fn free_cores(&self, cluster: &str) -> i64 {
        self.control.cluster_usage(name(cluster)).await.unwrap().total.free.cpu.0 / 1000
    }

    /// How many allocations, decisions and operations the database has.
    pub async fn rows(&self) -> [usize; 3] {
        let (store, all) = (&self.control.store, Filter::default());
        [
            store.allocations(&all, Default::default(), None, 1000).await.unwrap().len(),
            store.decisions(&all, None, None, 1000).await.unwrap().len(),
            self.operations().await.len(),
        ]
    }

    /// Newest first.
    pub async fn operations(&self) -> Vec<Operation> {
        self.control.store.operations(&OperationFilter::default(), None, 1000).await.unwrap()
    }
}

async fn unless_stuck<F: Future>(work: F, is_stuck: watch::Sender<bool>) -> F::Output {
    let (mut work, mut changes) = (Box::pin(work), is_stuck.subscribe());
    loop {
        let may_run = !*changes.borrow_and_update();
        tokio::select! {
            biased;
            _ = changes.changed() => {}
            output = &mut work, if may_run => return output,
        }
    }
}

fn one_node(cores: i64) -> Observation {
    let size = Resources::new(Millicores(cores * 1000), Bytes(1 << 40), 110);
    let node = Node {
        name: name("n0"),
        labels: Labels::default(),
        taints: Vec::new(),
        ready: true,
        cordoned: false,
        capacity: size.clone(),
        allocatable: size,
    };
    Observation { nodes: vec![node], ..Observation::default() }
}
