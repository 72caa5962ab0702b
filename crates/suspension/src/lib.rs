//! Suspending and resuming tenants, and single namespaces.
//!
//! The ledger says what a tenant should be, and each cluster is brought there by an operation of
//! its own. What that changes is noted in the database first, sealed, since a tenant can edit
//! whatever is in its namespace.

mod annotation;
mod bindings;
mod cluster;
mod context;
mod drift;
mod failures;
mod fleet;
mod minio;
mod namespaces;
mod pods;
mod requests;
mod restore;
mod stop;
mod storage;
mod workloads;
mod zero_quota;

use berth_model::operation::{OperationKind, Task};
use berth_model::tenant::Tenant;
use berth_model::{ClusterName, Namespace, Reason, TenantName};
use berth_operations::{Failure, FailureReason, Run};
use berth_proto::Channel;
use berth_proto::internal::suspension_service_client::SuspensionServiceClient;

pub use self::drift::{reopened, unbarred_tenants};
pub use self::requests::{requested, reset_unknown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Suspend,
    Resume,
}

impl Direction {
    /// The direction of the latest request for a tenant.
    pub fn of(tenant: &Tenant) -> Self {
        if tenant.is_suspended { Self::Suspend } else { Self::Resume }
    }

    #[must_use]
    pub fn opposite(self) -> Self {
        if self == Self::Suspend { Self::Resume } else { Self::Suspend }
    }

    /// The kind of operation that covers the fleet.
    pub fn in_fleet(self) -> OperationKind {
        match self {
            Self::Suspend => OperationKind::SuspendTenant,
            Self::Resume => OperationKind::ResumeTenant,
        }
    }

    /// The kind that covers the namespace which is its subject or, with none, a tenant's.
    pub fn in_namespaces(self) -> OperationKind {
        match self {
            Self::Suspend => OperationKind::SuspendNamespaces,
            Self::Resume => OperationKind::ResumeNamespaces,
        }
    }

    /// One cluster's part of the work.
    pub fn on_cluster(self, tenant: TenantName, cluster: ClusterName) -> Task {
        Task::for_tenant(self.in_namespaces(), tenant, Some(cluster))
    }

    fn steps(self) -> &'static [&'static str] {
        match self {
            Self::Suspend => &stop::STEPS,
            Self::Resume => &restore::STEPS,
        }
    }
}

/// The one namespace that a task is about, unless it is about a tenant.
pub fn namespace_of(task: &Task) -> Option<Namespace> {
    task.subject.parse().ok()
}

/// Does an operation that suspends or resumes.
pub async fn perform(run: &Run) -> Result<(), Failure> {
    let task = &run.spec.task;
    match (task.kind, namespace_of(task)) {
        (OperationKind::SuspendTenant, _) => fleet::perform(run, Direction::Suspend).await,
        (OperationKind::ResumeTenant, _) => fleet::perform(run, Direction::Resume).await,
        (OperationKind::SuspendNamespaces, None) => cluster::perform(run, Direction::Suspend).await,
        (OperationKind::ResumeNamespaces, None) => cluster::perform(run, Direction::Resume).await,
        (OperationKind::SuspendNamespaces, Some(name)) => annotation::suspend(run, name).await,
        (OperationKind::ResumeNamespaces, Some(name)) => annotation::resume(run, name).await,
        (kind, _) => {
            Err(Failure::new(Reason::Internal, format!("{kind} is no operation on a tenant")))
        }
    }
}

/// The operation's tenant, provided that the latest request for it still goes this way.
async fn wanted(run: &Run, direction: Direction) -> Result<Tenant, Failure> {
    let name = run.spec.task.tenant.as_ref();
    let name =
        name.ok_or_else(|| Failure::new(Reason::Internal, "the operation names no tenant"))?;
    let tenant = run.store().tenant(name).await?;
    if Direction::of(&tenant) != direction {
        let since = if tenant.is_suspended { "suspended" } else { "resumed" };
        let message = format!("tenant {name} has been {since} since");
        return Err(Failure::new(FailureReason::Superseded, message));
    }
    Ok(tenant)
}

async fn leader(run: &Run) -> Result<SuspensionServiceClient<Channel>, Failure> {
    Ok(SuspensionServiceClient::new(run.berth().await?.channel()))
}
