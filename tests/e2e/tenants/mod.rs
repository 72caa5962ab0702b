//! Tenants' quotas, and suspending and resuming them.

mod annotation;
mod calls;
mod crashes;
mod quota;
mod rig;
mod story;
mod sweep;
