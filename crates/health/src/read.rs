//! Reading objects and lists, and saying in steady words why a read failed.

use std::time::Duration;

pub(crate) use berth_kube::Metadata;
use berth_kube::{Call, ClusterClient, ClusterError, Reply};
use berth_model::Timestamp;
use berth_model::checks::Finding;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PAGE: &str = "500";
/// For a reply that may be large.
pub(crate) const LONG_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    pub(crate) r#type: String,
    pub(crate) status: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) last_transition_time: Option<Time>,
}

/// One page of a list. Go writes `null` for a list with no items.
#[derive(Deserialize)]
pub(crate) struct Page<T> {
    #[serde(default)]
    metadata: PageMetadata,
    pub(crate) items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PageMetadata {
    r#continue: String,
}

pub(crate) fn timestamp(time: &Time) -> Timestamp {
    Timestamp(time.0.as_millisecond())
}

/// `path` with a query of those parameters that have a value.
pub(crate) fn with_query(path: &str, parameters: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
    format!("{path}?{}", query.finish())
}

/// Lists in pages, and keeps only what `keep` makes of each object.
pub(crate) async fn list<T: DeserializeOwned, K>(
    client: &ClusterClient,
    path: &str,
    parameters: &[(&str, &str)],
    action: &str,
    mut keep: impl FnMut(T) -> Option<K>,
) -> Result<Vec<K>, ClusterError> {
    let (mut kept, mut from) = (Vec::new(), String::new());
    loop {
        let path =
            with_query(path, &[parameters, &[("limit", PAGE), ("continue", &from)]].concat());
        let call = Call { deadline: LONG_DEADLINE, ..Call::get(path, action) };
        let page: Page<T> = client.call(call).await?.json()?;
        kept.extend(page.items.into_iter().flatten().filter_map(&mut keep));
        if page.metadata.r#continue.is_empty() {
            return Ok(kept);
        }
        from = page.metadata.r#continue;
    }
}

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
        assert_eq!(route("deadline has elapsed"), route("No route to host"));
        let expired = "invalid peer certificate: certificate expired: verification time 17 (UNIX)";
        assert_eq!(
            unknown(&ClusterError::Tls(expired.into())).reason,
            "TLS: invalid peer certificate: certificate expired"
        );
    }
}
