//! What callers ask for, and how each request is sent to its use case.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use berth_model::TenantName;
use berth_model::allocation::Workload;
use berth_model::placement::{PlacementKey, PlacementSpec, Terms};
use berth_model::tenant::{Quota, TenantPatch};
use berth_scheduler::{Fault, PlacementRequest};
use fastrand::Rng;

use crate::allocate::Allocate;
use crate::allocations::ReportFailure;
use crate::leader::LeaderState;
use crate::placements::ApplyPlacement;
use crate::tests::rig::{caller, command_for, name, no_key};
use crate::tests::simulation::CLUSTERS;
use crate::tests::simulation::application::{Application, Component, Form, Kind, Scope, pick};
use crate::tests::simulation::calls::{cluster_name, demand};
use crate::tests::simulation::cluster::Owner;
use crate::tests::simulation::size::Size;
use crate::{Audience, Control, Result};

/// The last of them stands for no tenant.
pub const TENANTS: usize = 4;
pub const NO_TENANT: usize = TENANTS - 1;

/// Identical replicas, for which the oracle can tell exactly how many fit on given nodes.
#[derive(Clone, Copy, PartialEq, Eq, derive_more::Debug)]
#[debug(
    "t{tenant} {replicas} x {size:?} at {priority}{} {only:?} {timeout:?}",
    if *is_preemptible { " preemptible" } else { "" }
)]
pub struct Spec {
    pub tenant: usize,
    pub size: Size,
    pub replicas: usize,
    pub priority: i32,
    pub is_preemptible: bool,
    /// The one cluster that it does not exclude.
    pub only: Option<usize>,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub weight: u32,
    pub millicores: Option<i64>,
}

/// Placements and plain allocations are named by numbers from one series.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    Apply(usize, Spec),
    Delete(usize, Spec),
    Allocate(usize, Spec),
    Release(Owner),
    ReportFailure(Owner),
    UpdateTenant(usize, Allowance),
    Suspend(usize),
    Resume(usize),
}

fn tenant_name(tenant: usize) -> TenantName {
    name(&format!("t{tenant}"))
}

pub fn number_of(application: &str) -> usize {
    application.trim_start_matches('p').parse().unwrap()
}

pub fn cluster_of(name: &str) -> usize {
    (0..CLUSTERS).find(|it| cluster_name(*it).as_str() == name).unwrap()
}

impl Allowance {
    /// Weights are powers of two, so that equal shares stay equal in floating point.
    pub fn random(rng: &mut Rng) -> Self {
        let millicores = pick(rng, &[None, None, None, None, Some(4000), Some(9000)]);
        Self { weight: pick(rng, &[1, 1, 2, 4]), millicores }
    }
}

impl Spec {
    pub fn random(rng: &mut Rng) -> Self {
        let cpu = pick(rng, &[500, 1000, 1000, 1000, 1500, 2000, 2000, 3000, 4000, 4000, 7000]);
        let priority = pick(rng, &[-1, 0, 0, 0, 1, 2]);
        Self {
            tenant: rng.usize(..TENANTS),
            size: Size { cpu, memory: pick(rng, &[512, 1024, 1024, 3072]) },
            replicas: pick(rng, &[1, 1, 1, 1, 2, 2, 3]),
            priority,
            is_preemptible: rng.i32(0..5) > priority,
            only: (rng.u8(..4) == 0).then(|| rng.usize(..CLUSTERS)),
            timeout: (rng.u8(..6) == 0).then(|| Duration::from_secs(pick(rng, &[30, 600]))),
        }
    }

    pub fn allows(&self, cluster: usize) -> bool {
        self.only.is_none_or(|only| only == cluster)
    }

    pub fn component(&self) -> Component {
        let Self { replicas, size, .. } = *self;
        Component { name: "worker", kind: Kind::Recreate, replicas, size, image: 0 }
    }

    fn key(&self, number: usize) -> PlacementKey {
        let tenant = (self.tenant != NO_TENANT).then(|| tenant_name(self.tenant));
        PlacementKey { tenant, name: name(&format!("p{number}")) }
    }

    fn workload(&self) -> Workload {
        let (form, scope) = (Form::LabelledComponents, Scope::AllocationLabel);
        let excluded = (0..CLUSTERS).filter(|cluster| !self.allows(*cluster));
        Workload {
            priority: self.priority,
            exclude_clusters: excluded.map(cluster_name).collect(),
            ..Workload::new(demand(&Application {
                form,
                scope,
                components: vec![self.component()],
            }))
        }
    }

    fn apply(&self, number: usize) -> ApplyPlacement {
        let key = self.key(number);
        let workload = Workload { is_preemptible: self.is_preemptible, ..self.workload() };
        let terms = Terms { wait_timeout: self.timeout, ..Terms::default() };
        let spec = PlacementSpec::new(&key, workload, terms, &[]).unwrap().into();
        let request = PlacementRequest::new(key, spec);
        ApplyPlacement {
            lacks_workload: false,
            request: Arc::new(request),
            audience: Audience::Unlimited,
        }
    }

    /// Its hold outlasts every schedule, as a placement's does.
    fn allocate(&self, number: usize) -> Box<Allocate> {
        let PlacementKey { tenant, name } = self.key(number);
        let hold_ttl = Duration::from_hours(24).try_into().unwrap();
        let workload = Workload { tenant, application: Some(name), hold_ttl, ..self.workload() };
        Box::new(Allocate { audience: Audience::Unlimited, ..*command_for(workload) })
    }
}

impl Call {
    /// A suspension goes straight to the ledger, since no worker is there to run its operation.
    pub async fn send(self, control: &Control) -> Result<()> {
        match self {
            Self::Apply(number, spec) => {
                control.apply_placement(spec.apply(number), no_key()).await.map(drop)
            }
            Self::Delete(number, spec) => {
                control.delete_placement(spec.key(number), String::new(), no_key()).await.map(drop)
            }
            Self::Allocate(number, spec) => {
                control.allocate(spec.allocate(number), caller()).await.map(drop)
            }
            Self::Release(owner) => control.release(owner.id, no_key()).await.map(drop),
            Self::ReportFailure(Owner { id, .. }) => {
                let (message, fault) = ("it crashes".into(), Fault::Application);
                let report = ReportFailure { id, message, fault, reallocate: false };
                control.report_failure(report, no_key()).await.map(drop)
            }
            Self::UpdateTenant(tenant, Allowance { weight, millicores }) => {
                let limits = millicores.map(|it| ("cpu".to_owned(), format!("{it}m")));
                let patch = TenantPatch {
                    quota: Some(Quota::parse(&limits.into_iter().collect()).unwrap()),
                    share: Some(NonZeroU32::new(weight)),
                    ..TenantPatch::default()
                };
                let tenant = tenant_name(tenant);
                control.update_tenant(tenant, String::new(), patch, no_key()).await.map(drop)
            }
            Self::Suspend(tenant) | Self::Resume(tenant) => {
                let step = move |state: &mut LeaderState| {
                    match self {
                        Self::Suspend(_) => {
                            state.ledger.suspend_tenant(&tenant_name(tenant), state.now);
                        }
                        _ => state.ledger.resume_tenant(&tenant_name(tenant), false),
                    }
                    Ok(())
                };
                control.leader.call(step).await
            }
        }
    }
}
