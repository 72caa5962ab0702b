//! What the command line and the operator share as callers of Berth.

mod connection;
mod failures;
mod json;
mod manifests;

pub use self::connection::{Connection, Target};
pub use self::failures::{is_outage, is_tls_rejection};
pub use self::json::{canonical, descriptor, from_canonical};
pub use self::manifests::{Manifests, read_text};
