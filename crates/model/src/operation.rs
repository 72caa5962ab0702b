//! Long work in clusters: what was asked for, and how far it has got.

mod lane;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

pub use self::lane::Lane;
use crate::{ClusterId, ClusterName, OperationId, TenantName, Timestamp};

/// What an operation does. The names are stored and shown, so they never change.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OperationKind {
    /// Installs a profile in a cluster.
    Bootstrap,
    /// Removes what a bootstrap installed.
    Unbootstrap,
    /// Applies a revision of an environment.
    DeployEnvironment,
    /// Stops an environment's services.
    PauseEnvironment,
    /// Starts a paused environment's services again.
    ResumeEnvironment,
    DeleteEnvironment,
    /// Deploys an environment on another cluster, and removes the old copy.
    MoveEnvironment,
    /// Stops all that a tenant has, on every cluster.
    SuspendTenant,
    ResumeTenant,
    /// Stops all that runs in some namespaces of one cluster.
    SuspendNamespaces,
    ResumeNamespaces,
    /// Waits for a cluster's workers.
    WaitForWorkers,
    /// Takes a cluster to another version.
    UpgradeCluster,
    /// Scales a cluster's node groups to zero.
    PauseCluster,
    /// Restores their sizes.
    ResumeCluster,
    /// Removes add-ons' objects before a cluster is retired.
    TearDownCluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum OperationState {
    /// No worker has begun it.
    Pending,
    /// A worker has it, or had it and another will go on.
    Running,
    Succeeded,
    Failed,
    /// It was stopped on request.
    Cancelled,
}

impl OperationState {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

/// The work that an operation is to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub kind: OperationKind,
    /// Where, unless that is the whole fleet.
    pub cluster: Option<ClusterName>,
    pub tenant: Option<TenantName>,
    /// A name that says to what: a profile, an environment, a version.
    pub subject: String,
    pub lane: Lane,
    /// The kind's own settings, as JSON. It is stored unsealed.
    pub input: String,
}

impl Task {
    /// Work on a cluster itself.
    pub fn on_cluster(kind: OperationKind, cluster: ClusterName) -> Self {
        let lane = Lane::Cluster(cluster.clone());
        let (subject, input) = (String::new(), "null".into());
        Self { kind, cluster: Some(cluster), tenant: None, subject, lane, input }
    }

    /// Work for a tenant, on one cluster or across the fleet.
    pub fn for_tenant(
        kind: OperationKind,
        tenant: TenantName,
        cluster: Option<ClusterName>,
    ) -> Self {
        let lane = Lane::Tenant(tenant.clone(), cluster.clone());
        let (subject, input) = (String::new(), "null".into());
        Self { kind, cluster, tenant: Some(tenant), subject, lane, input }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// As a decision names its caller.
    pub caller: String,
    /// The request's W3C `traceparent`, or empty.
    pub trace_context: String,
    /// The operation that started this one.
    pub parent: Option<OperationId>,
    /// The operation that this one does again.
    pub retry_of: Option<OperationId>,
}

/// The part of an operation that never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperationSpec {
    pub id: OperationId,
    pub task: Task,
    /// The registration that the task's cluster had, since a name can be used again.
    pub cluster_id: Option<ClusterId>,
    pub origin: Origin,
    pub create_time: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepState {
    /// It is planned.
    #[default]
    Pending,
    Running,
    /// It is done, and is not run again.
    Succeeded,
    /// It failed for good, or was cancelled.
    Failed,
    /// The operation ended without it.
    Skipped,
}

/// One repeatable part of an operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    /// Unique in its operation.
    pub name: String,
    pub state: StepState,
    /// What it waits for, or why it failed.
    pub message: String,
    /// How often it has been begun.
    pub attempts: u32,
    /// What it returned, as JSON, or the reason for which it failed.
    pub result: String,
    pub start_time: Option<Timestamp>,
    pub end_time: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperationError {
    /// The step at fault, if one is.
    pub step: String,
    pub reason: String,
    pub message: String,
}

/// What workers have recorded of an operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// In the order of running.
    pub steps: Vec<Step>,
    /// What the caller should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// Set once it has failed, or was cancelled while it ran.
    pub error: Option<OperationError>,
    /// When a worker first had it.
    pub start_time: Option<Timestamp>,
}

impl Progress {
    /// The step of this name. One that was not planned goes before those that have not begun.
    pub fn step(&mut self, name: &str) -> &mut Step {
        let index = self.steps.iter().position(|step| step.name == name).unwrap_or_else(|| {
            let begun = self.steps.iter().rposition(|step| step.state != StepState::Pending);
            let index = begun.map_or(0, |last| last + 1);
            self.steps.insert(index, Step { name: name.into(), ..Step::default() });
            index
        });
        &mut self.steps[index]
    }
}

/// An operation, as last stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    pub spec: OperationSpec,
    pub state: OperationState,
    pub is_cancel_requested: bool,
    pub progress: Progress,
    pub end_time: Option<Timestamp>,
}

impl From<OperationSpec> for Operation {
    fn from(spec: OperationSpec) -> Self {
        let (state, progress) = (OperationState::Pending, Progress::default());
        Self { spec, state, is_cancel_requested: false, progress, end_time: None }
    }
}
