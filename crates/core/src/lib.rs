//! Berth's values, placement rules and ledger.
//!
//! Nothing here does I/O or reads a clock: the time is an argument, and what must be stored comes
//! back as [`ledger::Changes`]. The serde forms of [`Cluster`], [`Pool`], [`Tenant`],
//! [`Allocation`] and [`Rotation`] are what the database holds, so a field may be added (with a
//! default) but never renamed.

mod allocation;
mod cluster;
mod decision;
mod demand;
mod environment;
mod error;
mod health;
mod id;
mod labels;
pub mod ledger;
mod name;
mod node_rules;
mod node_template;
mod observation;
mod operation;
mod peer_rules;
mod placement;
mod pod_size;
mod pool;
mod preparation;
mod quantity;
mod quota;
mod report;
mod resources;
mod rollout;
mod room;
mod roster;
mod selector;
mod site;
mod tenant;
mod time;

pub use allocation::{
    ALLOCATION_LABEL, Allocation, AllocationState, COMPONENT_LABEL, Hold, HoldTtl, PodScope,
    RequestKey, Spots, Workload,
};
pub use cluster::{Cluster, ClusterPatch, ClusterSettings, ClusterState, Weight};
pub use decision::{Action, Candidate, Decision, Outcome, Rejection, RejectionReason, ScaleUp};
pub use demand::{Component, ComponentKind, ComponentSpec, Demand};
pub use environment::{Environment, EnvironmentKey, EnvironmentState, Preference, Revision};
pub use error::{AtField, Error, Invalid, Reason, check_count, free_text, listed, quote};
pub use health::{Health, HealthRecord, HealthStatus, HealthTracker, NodeCount, checks};
pub use id::{AllocationId, ClusterId, DecisionId, OperationId};
pub use labels::Labels;
pub use name::{
    ApplicationName, ClusterName, ComponentName, EnvironmentName, Namespace, NodeName, PoolName,
    Provider, Region, RequestId, ResourceName, SpreadGroup, StorageUser, TemplateName, TenantName,
};
pub use node_rules::{NodeRules, NodeTerm, Taint, TaintEffect, Toleration};
pub use node_template::NodeTemplate;
pub use observation::{Node, Observation, Pod, PodGroup};
pub use operation::{
    Commission, Operation, OperationError, OperationKind, OperationState, Origin, Progress, Step,
    StepState, Task,
};
pub use peer_rules::{Avoidance, PeerRules, Spread};
pub use placement::{Rotation, Thresholds};
pub use pod_size::PodSize;
pub use pool::{Fraction, Pool, PoolPatch, PoolSettings, Strategy};
pub use preparation::{Bootstrap, Installation, InstalledWorkload, Preparation};
pub use quantity::{Quantity, QuantityError};
pub use quota::{Quota, QuotaUse};
pub use report::{Ask, Checked, Report, Sighting, Stamp};
pub use resources::{Bytes, Millicores, Resources, Utilisation};
pub use rollout::Rollout;
pub use selector::{Operator, Requirement, Selector};
pub use tenant::{
    AnnotationKey, ObjectStorage, SecretName, StorageEndpoint, TENANT_LABEL, Tenant, TenantPatch,
};
pub use time::Timestamp;
