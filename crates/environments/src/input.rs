//! What an environment's operation is asked to do.

use std::time::Duration;

use berth_model::environment::{Environment, EnvironmentKey, EnvironmentState, Preference};
use berth_model::operation::{OperationKind, Task};
use berth_model::{AllocationId, ClusterName, OperationId, Timestamp};
use berth_proto::v1;
use serde::{Deserialize, Serialize};

use super::{PodSecurity, namespace_of};

/// The kinds of operation that work on an environment.
pub const KINDS: [OperationKind; 4] = [
    OperationKind::DeployEnvironment,
    OperationKind::PauseEnvironment,
    OperationKind::ResumeEnvironment,
    OperationKind::DeleteEnvironment,
];

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
/// A pod has 30 s to end, however quickly it starts.
const LEAST_INHERITED_TIMEOUT: Duration = Duration::from_mins(1);

/// An operation's input. A deploy's manifests are its sealed payload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnvironmentInput {
    pub key: EnvironmentKey,
    /// For each stage.
    pub timeout: Option<Duration>,
    pub pod_security: PodSecurity,
    /// Where a first deploy may go.
    pub preference: Preference,
    /// The revision whose manifests a deploy has.
    pub restores: Option<u32>,
    /// The allocation that the request made for these very manifests.
    pub allocation: Option<AllocationId>,
    /// Found when the request was checked.
    pub warnings: Vec<String>,
}

impl EnvironmentInput {
    /// The task of an operation that is to start in the lane of `cluster`.
    pub fn task(&self, kind: OperationKind, cluster: Option<ClusterName>) -> Task {
        Task {
            subject: self.key.name.to_string(),
            input: berth_operations::input(self),
            ..Task::for_tenant(kind, self.key.tenant.clone(), cluster)
        }
    }

    /// Asks for a first allocation, for the manifests' `demand`.
    pub fn allocate_request(&self, demand: String) -> v1::AllocateRequest {
        let (EnvironmentKey { tenant, name }, preference) = (&self.key, self.preference.clone());
        v1::AllocateRequest {
            tenant: tenant.to_string(),
            application: name.to_string(),
            namespace: namespace_of(tenant, name).to_string(),
            manifests: demand,
            pool: preference.pool,
            preferred_region: preference.region,
            cluster_selector: preference.selector,
            ..Default::default()
        }
    }

    /// The environment that has just been given its first allocation.
    pub fn environment(
        &self,
        allocation: AllocationId,
        cluster: ClusterName,
        operation: OperationId,
        now: Timestamp,
    ) -> Environment {
        Environment {
            key: self.key.clone(),
            id: allocation,
            cluster,
            namespace: namespace_of(&self.key.tenant, &self.key.name),
            owner: allocation,
            allocation,
            preference: self.preference.clone(),
            state: EnvironmentState::Pending,
            message: String::new(),
            operation,
            revisions: Vec::new(),
            kinds: Default::default(),
            timeout: self.deploy_timeout(),
            create_time: now,
        }
    }

    pub(super) fn deploy_timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) fn timeout_for(&self, environment: &Environment) -> Duration {
        self.timeout.unwrap_or(environment.timeout.max(LEAST_INHERITED_TIMEOUT))
    }
}
