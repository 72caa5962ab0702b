//! Profiles, and the steps that make a cluster ready to build and pull images.
//!
//! A step keeps nothing in memory for the next: it reads what it needs from the cluster. So any
//! step can be run again, by another process, and its future can be dropped at any point.

mod diff;
mod error;
mod facts;
mod install;
mod inventory;
mod password;
mod plan;
mod profile;
mod render;
mod session;
mod step;
mod summary;
mod uninstall;

pub use berth_kube::dynamic::ObjectRef;

pub use self::diff::FieldChange;
pub use self::error::{Reason, StepError};
pub use self::facts::{ClusterDns, Facts};
pub use self::install::Bootstrap;
pub use self::password::{PASSWORD_PURPOSE, check_password, generate_password};
pub use self::plan::{Change, Planned};
pub use self::profile::{Profile, ProfileError, Profiles};
pub use self::render::{OWNER_LABEL, render};
pub use self::session::OnWait;
pub use self::step::{Step, UnbootstrapStep, UnknownStep, steps, unbootstrap_steps};
pub use self::summary::{Summary, summary};
pub use self::uninstall::{Data, Unbootstrap};
