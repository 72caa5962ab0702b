//! Tells a refused request from a server that cannot be reached.

use std::error::Error;

use tonic::{Code, Status};

/// Only a status that the client made itself, from a broken connection, has a source.
pub(crate) fn broken_connection(status: &Status) -> Option<&(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&error| error.source()).last()
}

/// Whether one side refused the other's certificate, which waiting does not mend.
pub fn is_tls_rejection(status: &Status) -> bool {
    let cause = broken_connection(status).map(ToString::to_string).unwrap_or_default();
    cause.starts_with("invalid peer certificate") || cause.starts_with("received fatal alert")
}

/// Whether the status is about the server or the way to it, and not about the request.
pub fn is_outage(status: &Status) -> bool {
    status.code() == Code::Unavailable || broken_connection(status).is_some()
}
