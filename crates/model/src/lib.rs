//! Berth's values and stored records. Nothing here does I/O or reads a clock.
//!
//! Names, ids, quantities and errors are at the root, and each kind of record has a module. The
//! records' serde forms are what the database holds, so a field may be added (with a default) but
//! its stored name never changes.

pub mod allocation;
pub mod budget;
pub mod cluster;
pub mod decision;
pub mod demand;
pub mod environment;
mod error;
mod failure;
pub mod health;
mod id;
mod labels;
pub mod metering;
mod name;
pub mod objects;
pub mod observation;
pub mod operation;
pub mod placement;
pub mod pool;
mod quantity;
pub mod records;
mod resources;
mod selector;
pub mod tenant;
mod time;

pub use error::{AtField, Error, Invalid, Reason, check_count, free_text, listed, quote};
pub use failure::FailureReason;
pub use health::checks;
pub use id::{AllocationId, ClusterId, DecisionId, IdSource, OperationId, Ticket};
pub use labels::Labels;
pub use name::{
    ApplicationName, ClusterName, ComponentName, EnvironmentName, Namespace, NodeName, PoolName,
    Provider, Region, RequestId, ResourceName, SpreadGroup, StorageUser, TemplateName, TenantName,
    label_key, label_value,
};
pub use quantity::{Quantity, QuantityError};
pub use resources::{Bytes, Gpus, Millicores, Resource, Resources, Utilisation};
pub use selector::{Operator, Requirement, Selector};
pub use time::Timestamp;
