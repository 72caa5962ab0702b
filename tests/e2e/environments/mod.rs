//! Environments and issued credentials, on real controllers with the stand-in kubelet. Berth signs
//! in with no more than the permissions that it asks for.

mod credentials;
mod failures;
mod rig;
pub mod samples;
mod story;
