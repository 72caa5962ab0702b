//! What the command line and the operator share as callers of Berth.

mod connection;
mod failures;
mod manifests;

pub use self::connection::{Connection, Target};
pub use self::failures::{is_outage, is_tls_rejection};
pub use self::manifests::{Manifests, read_text};
