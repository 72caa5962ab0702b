//! One request of a dry run, and what its failure means.

use std::time::Duration;

use berth_kube::objects::{ObjectError, Objects, Rehearsed};
use berth_model::Namespace;
use tokio::time::{Instant, timeout};

use super::confinement::Confinement;

/// For each request. After as long, no further one is begun.
pub(super) const DEADLINE: Duration = Duration::from_secs(10);

/// Refusals that say nothing of what would happen to the object itself, each with its meaning.
const NO_VERDICTS: [(&str, &str); 5] = [
    (
        "needs updatepsa",
        "Rancher refuses Berth a Pod Security label; apply deploy/rbac/verify.yaml",
    ),
    ("does not support dry run", "a webhook takes no dry runs"),
    ("attempting to grant RBAC permissions", "it grants rights that Berth lacks"),
    ("must have cluster-admin privileges", "it grants rights that Berth lacks"),
    ("serviceaccount \"default\" not found", "the namespace has no default ServiceAccount yet"),
];

pub(super) async fn in_time<T>(
    call: impl Future<Output = Result<T, ObjectError>>,
) -> Result<T, ObjectError> {
    let silence = |_| ObjectError::Unavailable(format!("no answer in {} s", DEADLINE.as_secs()));
    timeout(DEADLINE, call).await.map_err(silence)?
}

/// Why an object did not come back.
pub(super) enum Setback {
    NotAsked(String),
    Exists,
    UnknownKind,
    Refused(String),
    Failed(String),
}

pub(super) fn not_asked(why: &str) -> Setback {
    Setback::NotAsked(why.into())
}

/// A cluster, as far as one caller may ask it.
pub(super) struct Server<'a> {
    pub(super) objects: &'a Objects,
    pub(super) confinement: Confinement,
    /// After this no request is begun.
    pub(super) end: Instant,
}

impl Server<'_> {
    /// Creates an object or, given its name, changes it.
    pub(super) async fn send(
        &self,
        (api_version, kind): (&str, &str),
        namespace: Option<&str>,
        name: Option<&str>,
        json: impl FnOnce() -> Vec<u8>,
    ) -> Result<Rehearsed, Setback> {
        if Instant::now() >= self.end {
            return Err(not_asked("the time for the dry run ran out"));
        }
        let found = in_time(self.objects.kind(api_version, kind)).await;
        let kind =
            found.map_err(|it| Setback::Failed(it.to_string()))?.ok_or(Setback::UnknownKind)?;
        // One that is not stored is a command, which may be carried out whatever `dryRun` says.
        if !["create", "patch"].iter().all(|verb| kind.verbs.iter().any(|it| it == verb)) {
            return Err(not_asked("the kind is not one that is stored"));
        }
        let namespace = match namespace {
            _ if !kind.namespaced => None,
            None => return Err(not_asked("the request names no namespace")),
            Some(name) => {
                Some(name.parse::<Namespace>().map_err(|it| Setback::Refused(it.to_string()))?)
            }
        };
        self.confinement.check(namespace.as_ref().map(Namespace::as_str)).map_err(not_asked)?;
        let answer = in_time(self.objects.rehearse(kind, namespace.as_ref(), name, json())).await;
        answer.map_err(|error| setback(error, namespace))
    }
}

fn setback(error: ObjectError, namespace: Option<Namespace>) -> Setback {
    match (error, namespace) {
        (ObjectError::Forbidden { .. }, _) => not_asked(
            "Berth may not create the kind; deploy/rbac/verify.yaml grants the usual ones",
        ),
        (ObjectError::Conflict(_), _) => Setback::Exists,
        (ObjectError::NotFound(what), Some(name)) if what.starts_with("Namespace ") => {
            Setback::NotAsked(format!("namespace {name} does not exist yet"))
        }
        (ObjectError::NotFound(_), _) => not_asked("an object that it names does not exist yet"),
        (ObjectError::Invalid { reason, .. }, _) => {
            let known = NO_VERDICTS.iter().find(|(words, _)| reason.contains(words));
            known.map_or(Setback::Refused(reason), |(_, meaning)| not_asked(meaning))
        }
        (other, _) => Setback::Failed(other.to_string()),
    }
}
