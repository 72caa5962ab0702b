//! A ledger, with stand-ins for its clock, its database and its probers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::demand::*;
use berth_model::health::*;
use berth_model::observation::*;
use berth_model::pool::*;
use berth_model::records::{Changes, Records};
use berth_model::*;
use berth_scheduler::{Connection, Ledger, LedgerConfig, Surveyor, Usage};
use proptest::test_runner::{Config as ProptestConfig, RngSeed};

pub const GRACE: Duration = Duration::from_mins(5);

pub fn name<T: std::str::FromStr<Err = Invalid>>(text: &str) -> T {
    text.parse().unwrap()
}

/// The same cases on every run.
pub fn seeded(cases: u32, seed: u64) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(seed);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

pub fn texts(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(Warning::to_string).collect()
}

pub fn labels(entries: &[(&str, &str)]) -> Labels {
    Labels::trusted(
        entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
    )
}

/// Ready nodes `n0`, `n1`... with these cores, and memory to spare.
pub fn nodes(cores: &[i64]) -> Vec<Node> {
    let node = |(index, cores): (usize, &i64)| {
        let size = Resources::new(Millicores(cores * 1000), Bytes(cores << 32), 110);
        Node {
            name: name(&format!("n{index}")),
            labels: Labels::default(),
            taints: Vec::new(),
            ready: true,
            cordoned: false,
            capacity: size.clone(),
            allocatable: size,
        }
    };
    cores.iter().enumerate().map(node).collect()
}

pub fn spec(replicas: i32, cores: i64) -> ComponentSpec {
    ComponentSpec {
        replicas: Some(replicas),
        requests: [("cpu".into(), cores.to_string())].into(),
        ..Default::default()
    }
}

pub fn workload_of(specs: Vec<ComponentSpec>) -> Workload {
    Workload::new(Demand::resolve(specs, &mut Vec::new()).unwrap())
}

pub fn workload(replicas: i32, cores: i64) -> Workload {
    workload_of(vec![spec(replicas, cores)])
}

/// One pod, the size of a replica of [`spec`], in the namespace `default`.
pub fn pod(owner: Option<AllocationId>, cores: i64, node: Option<usize>) -> PodGroup {
    PodGroup {
        namespace: name("default"),
        labels: owner.map(|id| labels(&[(ALLOCATION_LABEL, &id.to_string())])).unwrap_or_default(),
        requests: Resources::new(Millicores(cores * 1000), Bytes(128 << 20), 1),
        rules: NodeRules::default(),
        controller: "".into(),
        is_daemon: false,
        is_job: false,
        traits: None,
        pods: vec![Pod {
            create_time: Timestamp(0),
            node,
            terminating: false,
            phase: if node.is_some() { Phase::Ready } else { Phase::Pending },
        }],
    }
}

pub struct Fleet {
    pub ledger: Ledger,
    pub now: Timestamp,
    pub surveyor: Surveyor,
    /// What is in each cluster, observed or not.
    pub clusters: BTreeMap<String, Observation>,
    /// Those whose probes fail.
    pub down: BTreeSet<String>,
    config: LedgerConfig,
    committed: Changes,
    /// As the commits have recorded them.
    charges: HashMap<AllocationId, metering::Charge>,
    sequence: u64,
    observed: BTreeMap<String, ReportVersion>,
}

impl Fleet {
    /// Clusters `a`, `b`... with nodes of these cores, observed, under a threshold of 1.
    pub fn new(clusters: &[&[i64]]) -> Self {
        let config = LedgerConfig {
            epoch: 1,
            seed: 1,
            grace: GRACE,
            step_work: u64::MAX,
            moves: Default::default(),
            thresholds: berth_scheduler::Thresholds::all(name("1")),
        };
        let mut fleet = Self {
            ledger: Ledger::load(config, Records::default()),
            now: Timestamp(1_800_000_000_000),
            surveyor: Surveyor::default(),
            clusters: BTreeMap::new(),
            down: BTreeSet::new(),
            config,
            committed: Changes::default(),
            charges: HashMap::new(),
            sequence: 0,
            observed: BTreeMap::new(),
        };
        for (cluster, cores) in ('a'..).zip(clusters) {
            fleet.register(&cluster.to_string(), cores);
        }
        fleet
    }

    pub fn register(&mut self, cluster: &str, cores: &[i64]) {
        let connection = Connection { fingerprint: cluster.into(), server: String::new() };
        self.ledger
            .register_cluster(name(cluster), ClusterSettings::default(), connection, self.now)
            .unwrap();
        self.clusters
            .insert(cluster.into(), Observation { nodes: nodes(cores), ..Default::default() });
        self.observe(cluster);
    }

    pub fn update(&mut self, cluster: &str, patch: ClusterPatch) {
        self.ledger.update_cluster(&name(cluster), "", patch, None, self.now).unwrap();
    }

    pub fn add_pool(&mut self, pool: &str, clusters: &[&str], settings: PoolSettings) {
        let settings = PoolSettings {
            clusters: clusters.iter().map(|cluster| name(cluster)).collect(),
            ..settings
        };
        self.ledger.create_pool(name(pool), settings, self.now).unwrap();
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    /// Lets time pass, and the leader's timer fire.
    pub fn tick(&mut self, seconds: u64) {
        self.wait(seconds);
        self.ledger.tick(self.now);
        assert_eq!(self.ledger.audit(), [""; 0]);
    }

    /// A report that a prober would make now, in answer to this leader.
    pub fn report(&mut self, cluster: &str, body: ReportBody) -> Report {
        self.sequence += 1;
        self.now = self.now + Duration::from_millis(1);
        Report {
            cluster: self.ledger.cluster(&name(cluster)).unwrap().id,
            version: ReportVersion { epoch: 1, sequence: self.sequence },
            answers: ProbeId { epoch: self.config.epoch, serial: 0 },
            made_at: self.now,
            interval: Some(Duration::from_secs(10)),
            health: Health { status: HealthStatus::Healthy, ..Health::default() },
            body,
            checked: None,
        }
    }

    pub fn observation(&mut self, cluster: &str) -> Report {
        self.report(cluster, ReportBody::Observed(Arc::new(self.clusters[cluster].clone())))
    }

    pub fn deliver(&mut self, report: Report) {
        self.ledger.receive(report, self.now);
        assert_eq!(self.ledger.audit(), [""; 0]);
        self.check_charges();
    }

    /// No charge may have changed unrecorded.
    fn check_charges(&mut self) {
        for change in self.ledger.take_charges(self.now) {
            match change.charge {
                Some(charge) => self.charges.insert(change.allocation, charge),
                None => self.charges.remove(&change.allocation),
            };
        }
        assert_eq!(self.charges, self.ledger.charges());
    }

    pub fn observe(&mut self, cluster: &str) {
        let report = self.observation(cluster);
        self.observed.insert(cluster.into(), report.version);
        self.deliver(report);
    }

    pub fn observe_all(&mut self) {
        for cluster in self.clusters.clone().keys() {
            self.observe(cluster);
        }
    }

    pub fn heartbeat(&mut self, cluster: &str) {
        let report = self.report(cluster, ReportBody::Unchanged(self.observed[cluster]));
        self.deliver(report);
    }

    /// Changes what is in a cluster, and observes it.
    pub fn change(&mut self, cluster: &str, change: impl FnOnce(&mut Observation)) {
        change(self.clusters.get_mut(cluster).unwrap());
        self.observe(cluster);
    }

    pub fn add_pod(&mut self, cluster: &str, pod: PodGroup) {
        self.change(cluster, |cluster| cluster.pod_groups.push(pod));
    }

    pub fn decide(&mut self, workload: Workload) -> Decision {
        self.ledger.allocate(workload.into(), self.now).unwrap().decision
    }

    pub fn allocate(&mut self, workload: Workload) -> AllocationId {
        let decision = self.decide(workload);
        decision.allocation.unwrap_or_else(|| panic!("{:?}", decision.refusal()))
    }

    /// The clusters that `count` allocations of the workload go to.
    pub fn turns(&mut self, workload: &Workload, count: usize) -> String {
        (0..count).map(|_| self.decide(workload.clone()).cluster().unwrap().to_string()).collect()
    }

    pub fn dry_run(&self, workload: Workload) -> Decision {
        self.ledger.dry_run(workload.into(), self.now).unwrap()
    }

    pub fn fits(&self, workload: Workload) -> bool {
        self.dry_run(workload).outcome == Outcome::Placed
    }

    pub fn get(&self, id: AllocationId) -> Arc<Allocation> {
        self.ledger.allocation(id).unwrap()
    }

    pub fn total(&self, cluster: &str) -> Usage {
        self.ledger.cluster_usage(&name(cluster), self.now).unwrap().total
    }

    /// Requested, held and free cores.
    pub fn cores(&self, cluster: &str) -> [i64; 3] {
        let total = self.total(cluster);
        [total.requested, total.held, total.free].map(|amount| amount.cpu.0 / 1000)
    }

    pub fn free_by_node(&self, cluster: &str) -> Vec<i64> {
        let nodes = self.ledger.cluster_usage(&name(cluster), self.now).unwrap().nodes;
        nodes.iter().map(|node| node.usage.free.cpu.0 / 1000).collect()
    }

    /// Commits, and returns whether there was anything to commit.
    pub fn commit(&mut self) -> bool {
        self.check_charges();
        let changes = self.ledger.take_changes();
        let has_changes = !changes.is_empty();
        self.committed.clusters.extend(changes.clusters);
        self.committed.pools.extend(changes.pools);
        self.committed.rotations.extend(changes.rotations);
        self.committed.allocations.extend(changes.allocations);
        self.committed.tenants.extend(changes.tenants);
        self.committed.budgets.extend(changes.budgets);
        self.committed.placements.extend(changes.placements);
        has_changes
    }

    /// A leader takes over that does not know of placements. Returns them, as they stay stored.
    pub fn forget_placements(&mut self) -> Changes {
        self.commit();
        let placements = std::mem::take(&mut self.committed.placements);
        self.restart();
        self.clusters.clone().keys().for_each(|cluster| {
            let report = self.observation(cluster);
            self.ledger.receive(report, self.now);
        });
        Changes { placements, ..Changes::default() }
    }

    pub fn remember_placements(&mut self, stored: Changes) {
        self.committed.placements = stored.placements;
        self.restart();
        self.observe_all();
    }

    pub fn back_up(&mut self) -> Changes {
        self.commit();
        self.committed.clone()
    }

    pub fn restore(&mut self, backup: Changes) {
        self.commit();
        self.committed = backup;
        self.restart();
    }

    pub fn restart_with(&mut self, step_work: u64) {
        self.config.step_work = step_work;
        self.restart();
    }

    /// Commits, and loads a new leader from the records' stored form. It has observed nothing.
    pub fn restart(&mut self) {
        self.commit();
        let Changes { clusters, pools, rotations, allocations, tenants, budgets, placements } =
            self.committed.clone();
        let placements = Vec::from_iter(placements.into_values().filter(|it| !it.is_deleted));
        let placements =
            serde_json::from_str(&serde_json::to_string(&placements).unwrap()).unwrap();
        let budgets =
            serde_json::to_string(&Vec::from_iter(budgets.into_values().flatten())).unwrap();
        let budgets = serde_json::from_str(&budgets).unwrap();
        let stored = serde_json::to_string(&(
            clusters.into_values().flatten().collect::<Vec<_>>(),
            pools.into_values().flatten().collect::<Vec<_>>(),
            rotations
                .into_iter()
                .filter_map(|(pool, turns)| Some((pool, turns?)))
                .collect::<Vec<_>>(),
            allocations.values().map(|it| (it, it.extension())).collect::<Vec<_>>(),
            tenants.values().map(|it| (it, &it.pools, it.queueing)).collect::<Vec<_>>(),
        ));
        let (clusters, pools, rotations, allocations, tenants): (
            _,
            _,
            _,
            Vec<(Allocation, _)>,
            Vec<_>,
        ) = serde_json::from_str(&stored.unwrap()).unwrap();
        let allocations = allocations.into_iter().map(|(it, more)| it.extended(more)).collect();
        let tenants = tenants
            .into_iter()
            .map(|(it, pools, queueing)| tenant::Tenant { pools, queueing, ..it })
            .collect();
        self.config = LedgerConfig {
            epoch: self.config.epoch + 1,
            seed: self.config.seed + 1,
            ..self.config
        };
        self.surveyor = Surveyor::default();
        self.ledger = Ledger::load(
            self.config,
            Records { clusters, pools, rotations, allocations, tenants, budgets, placements },
        );
        self.charges = self.ledger.charges();
    }
}
