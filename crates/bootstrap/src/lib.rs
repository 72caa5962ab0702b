//! Profiles, and the steps that make a cluster ready to build and pull images.
//!
//! A step keeps nothing in memory for the next: it reads what it needs from the cluster. So any
//! step can be run again, by another process, and its future can be dropped at any point.

mod claims;
mod context;
mod error;
mod facts;
mod install;
mod inventory;
mod password;
mod plan;
mod profile;
mod render;
mod step;
mod summary;
mod territory;
mod uninstall;

pub use berth_kube::objects::diff::Change;
pub use berth_kube::objects::{ObjectRef, OnWait};
pub use berth_kube::system_namespaces::BOOTSTRAP_LABEL as OWNER_LABEL;

pub use self::error::StepError;
pub use self::facts::{ClusterDns, Facts};
pub use self::install::Bootstrap;
pub use self::password::{PASSWORD_PURPOSE, check_password, generate_password};
pub use self::plan::Planned;
pub use self::profile::{Profile, ProfileError, Profiles};
pub use self::render::render;
pub use self::step::{Step, UnbootstrapStep, steps, unbootstrap_steps};
pub use self::summary::{Summary, summary};
pub use self::uninstall::{Data, Unbootstrap};
