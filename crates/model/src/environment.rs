//! An environment as it is stored: where it is, what it was left as, and its revisions.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::operation::OperationKind;
use crate::{
    AllocationId, ClusterName, EnvironmentName, Error, Invalid, Namespace, OperationId, Reason,
    TenantName, Timestamp,
};

/// On a namespace that Berth has made, the allocation that it was made for.
pub const OWNER_LABEL: &str = "berth.dev/owner";
/// On such a namespace and on what was applied in it, the environment's name.
pub const ENVIRONMENT_LABEL: &str = "berth.dev/environment";
/// Its ServiceAccount, with its Role. A ClusterRole of this name adds to its rights.
pub const DEPLOYER: &str = "berth-deployer";
/// The RoleBindings of that Role, and of that ClusterRole.
pub const DEPLOYER_BINDINGS: [&str; 2] = [DEPLOYER, "berth-deployer-extra"];
/// The API version of roles and their bindings.
pub const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// Of the ResourceQuota and the LimitRange that Berth puts in such a namespace.
pub const LIMITS_NAME: &str = "berth";
/// Of the ResourceQuotas that keep out the pods which could harm other tenants.
pub const PRIORITY_QUOTA: &str = "berth-priority";
pub const AFFINITY_QUOTA: &str = "berth-affinity";
/// On a namespace that has only the volume claims of an environment which has moved away.
pub const LEFT_BEHIND_LABEL: &str = "berth.dev/left-behind";

/// The kinds of operation that work on an environment.
pub const OPERATION_KINDS: [OperationKind; 5] = [
    OperationKind::DeployEnvironment,
    OperationKind::MoveEnvironment,
    OperationKind::PauseEnvironment,
    OperationKind::ResumeEnvironment,
    OperationKind::DeleteEnvironment,
];

/// API versions and kinds.
pub type AppliedKinds = BTreeSet<(String, String)>;

const REVISIONS_KEPT: usize = 20;

/// Names an environment. It is written `tenant/name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{tenant}/{name}")]
pub struct EnvironmentKey {
    pub tenant: TenantName,
    pub name: EnvironmentName,
}

impl EnvironmentKey {
    /// The refusal for a call that needs the environment to exist.
    pub fn not_found(&self) -> Error {
        Error::new(Reason::EnvironmentNotFound, format!("there is no environment {self}"))
    }
}

impl FromStr for EnvironmentKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (tenant, name) =
            text.split_once('/').ok_or_else(|| Invalid("write TENANT/NAME".into()))?;
        Ok(Self { tenant: tenant.parse()?, name: name.parse()? })
    }
}

/// What its operations have left an environment as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EnvironmentState {
    /// It has room, and nothing in its cluster yet.
    Pending,
    /// A revision is being applied, or rolled back.
    Deploying,
    /// Its last good revision is applied.
    Running,
    /// Its services are being stopped.
    Pausing,
    /// It has no pods.
    Paused,
    /// Its services are being started.
    Resuming,
    Deleting,
    /// An operation ended halfway.
    Failed,
}

/// One deploy. Its manifests are sealed apart from this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// From 1.
    pub number: u32,
    pub operation: OperationId,
    /// The revision whose manifests it took.
    pub restores: Option<u32>,
    /// `None` while it is being deployed. An error says why that failed.
    pub outcome: Option<Result<(), String>>,
    pub create_time: Timestamp,
}

/// Where a first deploy or a move may go, as its request had it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preference {
    /// A pool's name, or empty.
    pub pool: String,
    /// A region, or empty.
    pub region: String,
    /// A selector of clusters, or empty.
    pub selector: String,
}

/// A tenant's named set of manifests, in a namespace of its own on one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    pub key: EnvironmentKey,
    /// Its very first allocation, which tells it from an earlier environment of the same name.
    pub id: AllocationId,
    pub cluster: ClusterName,
    pub namespace: Namespace,
    /// The allocation that brought it to this cluster, which the namespace is labelled with.
    pub owner: AllocationId,
    /// The allocation that holds its room now.
    pub allocation: AllocationId,
    /// The placement options of its first deploy, or its latest move.
    pub preference: Preference,
    pub state: EnvironmentState,
    /// Why the latest operation did not succeed.
    pub message: String,
    /// The latest operation that has begun.
    pub operation: OperationId,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// Of all that has been applied and not pruned.
    pub kinds: AppliedKinds,
    /// The last successful deploy's timeout for each stage.
    pub timeout: Duration,
    pub create_time: Timestamp,
}

impl Environment {
    /// The numbers of the revisions that succeeded, newest first.
    pub fn good_revisions(&self) -> impl Iterator<Item = u32> {
        let good = self.revisions.iter().rev().filter(|revision| revision.outcome == Some(Ok(())));
        good.map(|revision| revision.number)
    }

    /// The last good revision.
    pub fn current(&self) -> Option<u32> {
        self.good_revisions().next()
    }

    /// With no other revision. A step's result is stored with every renewal, so it is kept small.
    #[must_use]
    pub fn at_current(mut self) -> Self {
        let current = self.current();
        self.revisions.retain(|revision| Some(revision.number) == current);
        self
    }

    /// The number of `operation`'s revision, which is added unless it is there.
    pub fn revise(&mut self, operation: OperationId, restores: Option<u32>, now: Timestamp) -> u32 {
        if let Some(own) = self.revisions.iter().find(|revision| revision.operation == operation) {
            return own.number;
        }
        let number = self.revisions.last().map_or(1, |last| last.number + 1);
        self.revisions.push(Revision {
            number,
            operation,
            restores,
            outcome: None,
            create_time: now,
        });
        number
    }

    /// Records how `operation`'s revision came out, if it has one.
    pub fn conclude(&mut self, operation: OperationId, outcome: Result<(), String>) {
        if let Some(own) =
            self.revisions.iter_mut().find(|revision| revision.operation == operation)
        {
            own.outcome = Some(outcome);
        }
    }

    /// Drops old revisions, never the last good one, and returns their numbers.
    pub fn forget_old_revisions(&mut self) -> Vec<u32> {
        let (current, old) = (self.current(), self.revisions.len().saturating_sub(REVISIONS_KEPT));
        let dropped = self.revisions.extract_if(..old, |revision| Some(revision.number) != current);
        dropped.map(|revision| revision.number).collect()
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn the_last_good_revision_outlives_any_number_of_failures() {
        let (id, now) = (AllocationId(Uuid::nil()), Timestamp(0));
        let mut environment = Environment {
            key: "acme/shop".parse().unwrap(),
            id,
            cluster: "a".parse().unwrap(),
            namespace: "home".parse().unwrap(),
            owner: id,
            allocation: id,
            preference: Preference::default(),
            state: EnvironmentState::Running,
            message: String::new(),
            operation: OperationId(Uuid::nil()),
            revisions: Vec::new(),
            kinds: BTreeSet::new(),
            timeout: Duration::ZERO,
            create_time: now,
        };
        let mut forgotten = Vec::new();
        for number in 1..=24 {
            let operation = OperationId(Uuid::from_u128(number.into()));
            let twice = [(); 2].map(|()| environment.revise(operation, None, now));
            assert_eq!(twice, [number; 2]);
            forgotten.extend(environment.forget_old_revisions());
            environment.conclude(operation, if number <= 2 { Ok(()) } else { Err("no".into()) });
        }
        assert_eq!((forgotten, environment.current()), (vec![1, 3, 4], Some(2)));
    }
}
