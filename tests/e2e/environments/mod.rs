//! Environments and issued credentials, on real controllers with the stand-in kubelet. Berth signs
//! in with no more than the permissions that it asks for.

mod bounds;
mod charts;
mod credentials;
mod failures;
mod moves;
pub mod rig;
pub mod samples;
mod story;
