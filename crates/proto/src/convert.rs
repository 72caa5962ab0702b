//! Conversions for the values that both the API and the streams carry, and for the API's enums.

pub mod checks;

use std::time::{Duration, SystemTime};

use crate::v1;

/// One name for the model's types, whichever module has them.
mod model {
    pub(super) use berth_model::allocation::*;
    pub(super) use berth_model::checks::{CertificateSource, CheckStatus, Expiry};
    pub(super) use berth_model::cluster::*;
    pub(super) use berth_model::decision::*;
    pub(super) use berth_model::demand::*;
    pub(super) use berth_model::health::*;
    pub(super) use berth_model::operation::*;
    pub(super) use berth_model::placement::*;
    pub(super) use berth_model::pool::*;
    pub(super) use berth_model::*;
}

pub fn timestamp(time: model::Timestamp) -> prost_types::Timestamp {
    SystemTime::from(time).into()
}

pub fn duration(duration: Duration) -> prost_types::Duration {
    duration.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}

/// Pairs an enum of the API with its twin in the model. `known` is `None` for UNSPECIFIED.
macro_rules! twins {
    ($($name:ident { $($variant:ident),* $(,)? })*) => {$(
        impl From<model::$name> for v1::$name {
            fn from(value: model::$name) -> Self {
                match value {
                    $(model::$name::$variant => Self::$variant,)*
                }
            }
        }

        impl v1::$name {
            /// The model's value, unless this is UNSPECIFIED.
            pub fn known(self) -> Option<model::$name> {
                match self {
                    Self::Unspecified => None,
                    $(Self::$variant => Some(model::$name::$variant),)*
                }
            }
        }
    )*};
}

twins! {
    Action { Place, Adopt, Resize, Resume, Nominate, Preempt }
    AllocationState { Reserved, Active, Released, Failed, Expired, Paused }
    CertificateSource { Live, Import, Token }
    CheckStatus { Unknown, Healthy, Unhealthy, Unsupported }
    ClusterState { Active, Maintenance, Inactive }
    ComponentKind { App, Database, Redis, Rabbitmq }
    Expiry { Valid, Expiring, Expired }
    HealthStatus { Unknown, Healthy, Degraded, Unhealthy }
    OperationState { Pending, Running, Succeeded, Failed, Cancelled }
    StepState { Pending, Running, Succeeded, Failed, Skipped }
    Outcome { Placed, Refused, Unavailable, Waiting }
    PlacementChange { Created, Changed, Unchanged }
    PlacementState { Waiting, Placed, Degraded, Finished, Expired, Deleted }
    WaitReason { Room, Preemption, Quota, Cluster, Suspension, NeverFits, Turn, FailoverPaused }
    RejectionReason {
        CannotPlaceAgain, NotInPool, Excluded, SelectorMismatch, SpreadGroup, NotActive, GateClosed,
        ProbeFailed, ObservationStale, NodesNotReady, OverThreshold, InsufficientStorage,
        InsufficientResources, NoNodeFits, OverQuota, AddonDown, NotAdmitted, NamespaceQuota, NotChecked,
        DryRunRefused, DryRunFailed, NotAsked, WorkLimit, SavedRoom, SpreadBy, RecentlyLeft,
    }
    Strategy {
        WeightedResource, LeastLoaded, LeastApps, RoundRobin, WeightedRoundRobin, RegionBased, BinPack,
    }
}

impl From<&model::Resources> for v1::Resources {
    fn from(resources: &model::Resources) -> Self {
        Self {
            cpu_millicores: resources.cpu.0,
            memory_bytes: resources.memory.0,
            pods: resources.pods,
            extended: resources.extended().map(|(name, units)| (name.to_string(), units)).collect(),
        }
    }
}

impl From<v1::Resources> for model::Resources {
    fn from(message: v1::Resources) -> Self {
        let (cpu, memory) =
            (model::Millicores(message.cpu_millicores), model::Bytes(message.memory_bytes));
        let mut resources = Self::new(cpu, memory, message.pods);
        for (name, units) in message.extended {
            resources.set_extended(&model::ResourceName::trusted(name), units);
        }
        resources
    }
}

impl From<model::Health> for v1::Health {
    fn from(health: model::Health) -> Self {
        Self {
            status: v1::HealthStatus::from(health.status).into(),
            message: health.message,
            ready_nodes: health.nodes.ready,
            total_nodes: health.nodes.total,
            version: health.version,
            probe_time: health.probe_time.map(timestamp),
            latency: health.probe_time.map(|_| duration(health.latency)),
            ..Self::default()
        }
    }
}

impl From<v1::Health> for model::Health {
    fn from(message: v1::Health) -> Self {
        let probe_time = message.probe_time.and_then(|time| SystemTime::try_from(time).ok());
        Self {
            status: message.status().known().unwrap_or_default(),
            message: message.message,
            nodes: model::NodeCount { ready: message.ready_nodes, total: message.total_nodes },
            version: message.version,
            probe_time: probe_time.map(Into::into),
            latency: message
                .latency
                .and_then(|latency| latency.try_into().ok())
                .unwrap_or_default(),
        }
    }
}
