//! Node groups, and a cluster's life cycle.
//!
//! A node group is a MachineDeployment, of machine-controller or of Cluster API. Berth writes those
//! objects, and their controllers make the machines. [`Fleet::open`] gives one cluster's
//! [`MachineApi`] for short calls; [`perform`] runs the operations of [`lifecycle`].

mod api;
mod credentials;
mod dialect;
mod edit;
mod error;
mod events;
mod group;

pub mod lifecycle;
mod members;
mod owner;
mod patch;
mod providers;
mod release;
mod rules;
mod secret;
mod settings;
mod spec;

pub use self::api::{Fleet, MachineApi};
pub use self::dialect::Dialect;
pub use self::edit::Changed;
pub use self::error::MachineError;
pub use self::events::{Event, EventType};
pub use self::group::{Group, Phase, Status};
pub use self::lifecycle::perform;
pub use self::members::{Fault, Member};
pub use self::patch::Patch;
pub use self::release::Release;
pub use self::rules::GroupName;
pub use self::settings::{ClusterApi, Settings};
pub use self::spec::{Cloud, Fields, Size, Spec, Template};
