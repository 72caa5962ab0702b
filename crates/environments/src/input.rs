//! What an environment's operation is asked to do.

use std::time::Duration;

use berth_model::environment::{Environment, EnvironmentKey, EnvironmentState, Preference};
use berth_model::operation::{OperationKind, Task};
use berth_model::{AllocationId, ClusterName, Namespace, OperationId, Timestamp};
use berth_proto::v1;
use serde::{Deserialize, Serialize};

use super::Policy;
use super::naming::namespace_of;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
/// A pod has 30 s to end, however quickly it starts.
const LEAST_INHERITED_TIMEOUT: Duration = Duration::from_mins(1);

/// An operation's input. A deploy's manifests are its sealed payload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnvironmentInput {
    pub key: EnvironmentKey,
    /// For each stage.
    pub timeout: Option<Duration>,
    #[serde(flatten)]
    pub policy: Policy,
    /// Where a first deploy or a move may go.
    pub preference: Preference,
    /// The one that a deploy's request was checked for. 0.1.0 names none.
    pub namespace: Option<Namespace>,
    /// The cluster that a move names.
    pub destination: Option<ClusterName>,
    /// Whether a move may leave volumes behind.
    #[serde(default)]
    pub leaves_data: bool,
    /// Whether a move's new copy is free of the quota, as it is unless the tenant asks for it.
    #[serde(default)]
    pub may_double: bool,
    /// The revision whose manifests a deploy has.
    pub restores: Option<u32>,
    /// The allocation that the request made for these very manifests.
    pub allocation: Option<AllocationId>,
    /// Found when the request was checked.
    pub warnings: Vec<String>,
}

impl EnvironmentInput {
    pub fn new(key: EnvironmentKey, timeout: Option<Duration>, policy: Policy) -> Self {
        Self {
            key,
            timeout,
            policy,
            preference: Preference::default(),
            namespace: None,
            destination: None,
            leaves_data: false,
            may_double: false,
            restores: None,
            allocation: None,
            warnings: Vec::new(),
        }
    }

    /// From a task's `input`.
    pub fn read(stored: &str) -> Option<Self> {
        serde_json::from_str(stored).ok()
    }

    /// The namespace of a first deploy.
    pub fn home(&self) -> Namespace {
        self.namespace.clone().unwrap_or_else(|| namespace_of(&self.key))
    }

    /// What a move leaves open is as the environment has it. A cluster's name replaces its selector.
    pub fn preference_after(&self, before: &Preference) -> Preference {
        let or = |given: &String, own: &String| if given.is_empty() { own } else { given }.clone();
        let Preference { pool, region, selector } = &self.preference;
        let selector = if self.destination.is_some() {
            selector.clone()
        } else {
            or(selector, &before.selector)
        };
        Preference { pool: or(pool, &before.pool), region: or(region, &before.region), selector }
    }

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
        self.request(&self.home(), self.preference.clone(), demand)
    }

    /// Asks for a new allocation on the environment's cluster, once its own has ended.
    pub fn reallocate_request(
        &self,
        environment: &Environment,
        demand: String,
    ) -> v1::AllocateRequest {
        let (pool, selector) =
            (environment.preference.pool.clone(), format!("name={}", environment.cluster));
        self.request(
            &environment.namespace,
            Preference { pool, region: String::new(), selector },
            demand,
        )
    }

    /// Asks for an allocation that a move may have, whichever cluster it names.
    pub fn move_request(&self, environment: &Environment, demand: String) -> v1::AllocateRequest {
        self.request(&environment.namespace, self.preference_after(&environment.preference), demand)
    }

    fn request(
        &self,
        namespace: &Namespace,
        preference: Preference,
        demand: String,
    ) -> v1::AllocateRequest {
        let EnvironmentKey { tenant, name } = &self.key;
        v1::AllocateRequest {
            tenant: tenant.to_string(),
            application: name.to_string(),
            namespace: namespace.to_string(),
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
            namespace: self.home(),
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
