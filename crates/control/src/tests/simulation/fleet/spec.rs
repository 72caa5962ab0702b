//! What a placement asks for, in the model's terms and in Berth's.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{PodScope, Workload};
use berth_model::demand::{Component, Demand};
use berth_model::placement::{PlacementKey, PlacementSpec, Terms};
use berth_model::{Resources, TenantName};
use berth_scheduler::PlacementRequest;
use fastrand::Rng;

use crate::tests::rig::name;
use crate::tests::simulation::application::pick;
use crate::tests::simulation::prober::namespace;
use crate::tests::simulation::size::Size;

pub const TENANTS: usize = 3;
/// Only the first may be divided.
pub const COMPONENTS: [&str; 2] = ["web", "side"];

#[derive(Clone, Copy, Default, PartialEq, Eq, derive_more::Debug)]
#[debug(
    "t{tenant} {web}+{side}{} on {min}..={max}{}{} at {priority}{} {failover_after:?}",
    if *is_divided { " divided" } else { "" },
    if *is_spread { " spread" } else { "" },
    if *needs_gold { " gold" } else { "" },
    if *is_preemptible { " preemptible" } else { "" }
)]
pub struct Spec {
    pub tenant: usize,
    pub web: usize,
    pub side: usize,
    pub is_divided: bool,
    pub min: usize,
    pub max: usize,
    /// By region.
    pub is_spread: bool,
    /// Whether it selects the clusters labelled `tier=gold`.
    pub needs_gold: bool,
    pub priority: i32,
    pub is_preemptible: bool,
    pub failover_after: Option<Duration>,
}

pub fn cores(count: usize, pod_slots: i64) -> Resources {
    Size { cpu: 1000 * count as i64, memory: 64 * pod_slots }.with_pod_slots(pod_slots)
}

pub fn tenant_name(tenant: usize) -> TenantName {
    name(&format!("t{tenant}"))
}

impl Spec {
    pub fn random(rng: &mut Rng) -> Self {
        let priority = pick(rng, &[0, 0, 1, 2, 3]);
        let mut spec = Self {
            tenant: rng.usize(..TENANTS),
            side: pick(rng, &[0, 0, 1]),
            is_divided: rng.u8(..5) < 2,
            is_spread: rng.u8(..3) == 0,
            needs_gold: rng.u8(..5) == 0,
            priority,
            is_preemptible: priority < 2 && rng.u8(..3) == 0,
            failover_after: pick(rng, &[None, Some(20), Some(20), Some(50), Some(150)])
                .map(Duration::from_secs),
            ..Self::default()
        };
        spec.choose_clusters(rng);
        spec.scale(rng);
        spec
    }

    pub fn changed(mut self, rng: &mut Rng) -> Self {
        match rng.u8(..9) {
            0 => self.needs_gold ^= true,
            1 => self.is_spread ^= true,
            2 | 3 => self.choose_clusters(rng),
            _ => self.scale(rng),
        }
        self
    }

    fn choose_clusters(&mut self, rng: &mut Rng) {
        self.min = pick(rng, &[1, 1, 1, 2, 2, 3]);
        self.max = self.min + if self.is_divided { rng.usize(..3) } else { pick(rng, &[0, 0, 1]) };
        if self.is_divided {
            self.web = self.web.max(self.min);
        }
    }

    pub fn scale(&mut self, rng: &mut Rng) {
        self.web = if self.is_divided { rng.usize(self.min..=14) } else { rng.usize(1..=3) };
    }

    /// The most clusters that it can use.
    pub fn most(&self) -> usize {
        if self.is_divided { self.max.min(self.web) } else { self.min }
    }

    pub fn cores_on(&self, clusters: usize) -> usize {
        self.side * clusters + self.web * if self.is_divided { 1 } else { clusters }
    }

    pub fn key(&self, number: usize) -> PlacementKey {
        PlacementKey { tenant: Some(tenant_name(self.tenant)), name: name(&format!("p{number}")) }
    }

    pub fn request(&self, number: usize) -> Arc<PlacementRequest> {
        let components = COMPONENTS.into_iter().zip([self.web, self.side]);
        let components = components.filter(|(_, replicas)| *replicas > 0).map(|(it, replicas)| {
            Component { surge: Some(0), ..Component::new(name(it), replicas as u32, cores(1, 1)) }
        });
        let workload = Workload {
            priority: self.priority,
            is_preemptible: self.is_preemptible,
            cluster_selector: name(if self.needs_gold { "tier=gold" } else { "" }),
            pods: Some(PodScope { namespace: namespace(number), selector: Default::default() }),
            ..Workload::new(Demand::new(components.collect()).unwrap())
        };
        let terms = Terms {
            min_clusters: self.min,
            max_clusters: self.max,
            spread_by: self.is_spread.then(|| "region".into()),
            divide: self.is_divided.then(|| name(COMPONENTS[0])).into_iter().collect(),
            failover_after: self.failover_after,
            ..Terms::default()
        };
        let key = self.key(number);
        let spec = PlacementSpec::new(&key, workload, terms, &[]).unwrap().into();
        Arc::new(PlacementRequest::new(key, spec))
    }
}
