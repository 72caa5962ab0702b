//! A fleet in regions, with stand-ins for a deploy tool and for clusters that go down.

use berth_model::cluster::ClusterPatch;
use berth_model::health::HealthStatus;
use berth_model::observation::{Phase, ReportBody};
use berth_scheduler::{MoveAction, MoveRequest};

use super::*;
use crate::shorthand::*;

pub fn copies(count: usize) -> Terms {
    Terms { min_clusters: count, max_clusters: count, ..Terms::default() }
}

pub fn by_region(terms: Terms) -> Terms {
    Terms { spread_by: Some("region".into()), ..terms }
}

pub fn divided(min_clusters: usize, max_clusters: usize) -> Terms {
    Terms { min_clusters, max_clusters, divide: [name("app")].into(), ..Terms::default() }
}

pub fn failing_over(seconds: u64, terms: Terms) -> Terms {
    Terms { failover_after: Some(Duration::from_secs(seconds)), ..terms }
}

/// Pods of one core, which are known by the placement's name.
pub fn app(placement: &str, replicas: i32) -> Workload {
    in_namespace(&format!("app={}", key(placement).name), workload(replicas, 1))
}

impl Fleet {
    /// Clusters `a`, `b`... of one node each, as `eu:4 us:8`.
    pub fn in_regions(clusters: &str) -> Self {
        let mut fleet = Self::new(&[]);
        for (cluster, text) in ('a'..).zip(clusters.split(' ')) {
            let (region, cores) = text.split_once(':').unwrap();
            fleet.register(&cluster.to_string(), &[cores.parse().unwrap()]);
            let region = Some(Some(region).filter(|it| !it.is_empty()).map(name));
            fleet.update(&cluster.to_string(), ClusterPatch { region, ..Default::default() });
        }
        fleet
    }

    /// Runs the queue too.
    pub fn ask(&mut self, placement: &str, workload: Workload, terms: Terms) -> String {
        self.try_to_apply(&request(placement, workload, terms)).unwrap();
        self.run_queue();
        self.standing(placement)
    }

    /// With its pods Ready.
    pub fn launch(&mut self, placement: &str, replicas: i32, terms: Terms) -> String {
        let standing = self.ask(placement, app(placement, replicas), terms);
        self.sync(placement);
        standing
    }

    /// Its state, and each cluster with its first component's replicas, as `PLACED a:2 b:1`.
    pub fn standing(&self, placement: &str) -> String {
        let PlacementStatus { placement, allocations, .. } = self.status(placement);
        let each = allocations
            .iter()
            .map(|it| format!(" {}:{}", it.cluster, it.demand().components()[0].replicas));
        let mut each = Vec::from_iter(each);
        each.sort();
        format!("{}{}", placement.state(), each.concat())
    }

    pub fn id_on(&self, placement: &str, cluster: &str) -> AllocationId {
        self.placement(placement).part_on(&name(cluster)).unwrap().allocation
    }

    /// Makes a cluster have so many of a placement's pods, of which so many are Ready.
    pub fn set_pods(&mut self, placement: &str, cluster: &str, count: u32, ready: u32) {
        let own = labels(&[("app", key(placement).name.as_str())]);
        let mut group = born(self.now, pod_of(key(placement).name.as_str(), 1, 0));
        let one = group.pods.remove(0);
        let phase = |index| if index < ready { Phase::Ready } else { Phase::Running };
        group.pods.extend((0..count).map(|index| observation::Pod { phase: phase(index), ..one }));
        self.change(cluster, |it| {
            it.pod_groups.retain(|group| group.labels != own);
            it.pod_groups.extend((count > 0).then_some(group));
        });
    }

    /// Deploys what is listed and removes what is not, on the clusters that are up, until nothing changes.
    pub fn sync(&mut self, placement: &str) -> String {
        loop {
            let (before, allocations) =
                (self.standing(placement), self.status(placement).allocations);
            for cluster in
                Vec::from_iter(self.clusters.keys().filter(|it| !self.down.contains(*it)).cloned())
            {
                let own = allocations.iter().find(|it| it.cluster.as_str() == cluster);
                let count = own.map_or(0, |it| it.demand().replicas());
                self.set_pods(placement, &cluster, count, count);
            }
            self.run_queue();
            if self.standing(placement) == before {
                return before;
            }
        }
    }

    /// The probers report and the leader's timer fires. No time passes, and the queue does not run.
    pub fn probe_all(&mut self) {
        for cluster in self.clusters.clone().keys() {
            if self.down.contains(cluster) {
                let mut report = self.report(cluster, ReportBody::Failed("no route".into()));
                report.health.status = HealthStatus::Unhealthy;
                self.deliver(report);
            } else {
                self.observe(cluster);
            }
        }
        self.tick(0);
    }

    /// `clusters` are letters. All others are up.
    pub fn lose(&mut self, clusters: &str) {
        self.down = clusters.chars().map(String::from).collect();
        self.probe_all();
    }

    pub fn pass(&mut self, seconds: u64) -> Vec<String> {
        self.wait(seconds);
        self.probe_all();
        self.run_queue()
    }

    pub fn drain(&mut self, cluster: &str) -> Vec<berth_scheduler::Reassignment> {
        self.ledger.drain_cluster(&name(cluster), ttl(60), self.now).unwrap()
    }

    /// An empty name is none.
    pub fn ask_to_move(&mut self, placement: &str, from: &str, to: &str) -> Result<String, Error> {
        let to = Some(to).filter(|it| !it.is_empty()).map(name);
        self.send_move(placement, from, MoveAction::Start { to })
    }

    pub fn send_move(
        &mut self,
        placement: &str,
        from: &str,
        action: MoveAction,
    ) -> Result<String, Error> {
        let from = Some(from).filter(|it| !it.is_empty()).map(name);
        self.ledger.move_placement(&MoveRequest { key: key(placement), from, action }, self.now)?;
        self.run_queue();
        Ok(self.standing(placement))
    }
}
