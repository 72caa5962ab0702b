//! Real servers for Berth's tests and its demo. Each runs on free loopback ports, in a folder of
//! its own, and ends with its handle or with the process that started it.

pub mod argo;
mod authority;
mod clock;
mod control_plane;
mod controllers;
pub mod gateways;
mod judge;
mod kubectl;
pub mod kubelet;
pub mod machines;
pub mod members;
mod minio;
mod objects;
pub mod otlp;
mod pgbouncer;
mod platforms;
mod ports;
mod postgres;
mod programs;
mod redis;
pub mod relay;
mod roles;
mod server;
pub mod stub_fleet;
mod wait;
mod webhook;

pub use self::authority::{Authority, Issued};
pub use self::clock::ManualClock;
pub use self::control_plane::{Borrowed, ControlPlane, User};
pub use self::judge::Judge;
pub use self::minio::Minio;
pub use self::objects::{NodeSpec, PodSpec};
pub use self::pgbouncer::PgBouncer;
pub use self::ports::Port;
pub use self::postgres::Postgres;
pub use self::programs::{built, output_of, tool};
pub use self::redis::Redis;
pub use self::roles::shipped_rules;
pub use self::server::{Server, Signal};
pub use self::wait::eventually;
pub use self::webhook::{Admission, Webhook};
