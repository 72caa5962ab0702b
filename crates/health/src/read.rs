//! Turns a cluster's replies and failures into text that is safe to store, and does not flap.

use std::time::Duration;

use berth_kube::{ClusterError, Reply};
use berth_model::checks::Finding;
use serde::de::DeserializeOwned;

/// For a reply that may be large.
pub(crate) const LONG_DEADLINE: Duration = Duration::from_secs(30);

/// The body of a successful reply, or none if the object does not exist.
pub(crate) fn found<T: DeserializeOwned>(reply: Reply) -> Result<Option<T>, ClusterError> {
    if reply.status == 404 { Ok(None) } else { reply.json().map(Some) }
}

/// A failed read as a finding. One lasting fault must always give the same words, or it would be
/// published again and again.
pub(crate) fn unknown(error: &ClusterError) -> Finding {
    Finding::unknown(match error {
        // A dead address times out, is refused or has no route, by turns.
        ClusterError::Route(_) => "no answer".into(),
        ClusterError::Name(_) => "name: the host does not resolve".into(),
        // rustls goes on to give the time of day.
        ClusterError::Tls(problem) => {
            format!("TLS: {}", problem.split(": verification time").next().unwrap_or(problem))
        }
        other => other.to_string(),
    })
}

/// A name from a cluster, made safe to store and to print.
pub(crate) fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(128).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lasting_fault_is_always_told_in_the_same_words() {
        let route = |text: &str| unknown(&ClusterError::Route(text.into()));
        assert_eq!(route("Connection refused"), route("No route to host"));
        let expired = "invalid peer certificate: certificate expired: verification time 17 (UNIX)";
        assert_eq!(
            unknown(&ClusterError::Tls(expired.into())).reason,
            "TLS: invalid peer certificate: certificate expired"
        );
    }
}
