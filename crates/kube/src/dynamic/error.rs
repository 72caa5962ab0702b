//! Why a call on an object failed. The server's words are passed on, except about a Secret.

use serde_json::Value;

use super::{ApiKind, ObjectRef, items, text};
use crate::{ClusterError, Reply};

/// An applied object that does not fit its schema is answered as the server's own fault.
const MALFORMED: [&str; 2] =
    ["failed to create typed patch object", "failed to convert new object"];

/// A failed call on an object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectError {
    /// The cluster could not be reached, or refused the credentials.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// The user lacks a permission.
    #[error("permission: the user may not {verb} {resource}{}", place(namespace.as_deref()))]
    Forbidden {
        /// As RBAC names it.
        verb: String,
        /// As kubectl names it.
        resource: String,
        /// Where.
        namespace: Option<String>,
    },
    /// The cluster does not serve the kind.
    #[error("the cluster has no kind {kind} in {api_version}")]
    UnknownKind {
        /// The version that was asked for.
        api_version: String,
        /// The kind.
        kind: String,
    },
    /// The object, or the namespace to make it in, does not exist.
    #[error("{0} does not exist")]
    NotFound(String),
    /// A precondition failed, or another write came first.
    #[error("{0} was changed meanwhile")]
    Conflict(String),
    /// Validation, a quota or an admission policy refused the object.
    #[error("{object} was refused: {reason}")]
    Invalid {
        /// Which one.
        object: String,
        /// The server's reason.
        reason: String,
    },
    /// The server cannot do it now.
    #[error("server: {0}")]
    Unavailable(String),
}

fn place(namespace: Option<&str>) -> String {
    namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default()
}

impl From<ObjectError> for berth_model::Error {
    fn from(error: ObjectError) -> Self {
        use berth_model::Reason::{ClusterRefused, ClusterUnavailable};
        let reason = if error.is_transient() { ClusterUnavailable } else { ClusterRefused };
        Self::new(reason, error.to_string())
    }
}

impl From<ClusterError> for berth_model::Error {
    fn from(error: ClusterError) -> Self {
        ObjectError::from(error).into()
    }
}

impl ObjectError {
    /// Whether the same call may succeed later, with nobody having mended anything.
    pub fn is_transient(&self) -> bool {
        use ClusterError::{Expired, Name, Route, Server};
        matches!(
            self,
            Self::Cluster(Name(_) | Route(_) | Expired(_) | Server(_))
                | Self::Conflict(_)
                | Self::Unavailable(_)
        )
    }
}

/// One line of bounded length, from text that a cluster wrote.
pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").chars().take(600).collect()
}

/// What a request tries to do.
pub(super) struct Attempt<'a> {
    pub(super) verb: &'static str,
    pub(super) kind: &'a ApiKind,
    pub(super) namespace: Option<&'a str>,
    pub(super) name: Option<&'a str>,
}

impl<'a> Attempt<'a> {
    pub(super) fn on(verb: &'static str, kind: &'a ApiKind, object: &'a ObjectRef) -> Self {
        let namespace = object.namespace.as_deref().filter(|_| kind.namespaced);
        Self { verb, kind, namespace, name: Some(&object.name) }
    }

    pub(super) fn action(&self) -> String {
        format!("{} {}{}", self.verb, self.kind.resource(), place(self.namespace))
    }

    fn subject(&self) -> String {
        match self.name {
            Some(name) => ObjectRef::new("", &self.kind.kind, self.namespace, name).to_string(),
            None => format!("the list of {}", self.kind.resource()),
        }
    }

    pub(super) fn failure(&self, reply: &Reply) -> ObjectError {
        let status: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let message = text(&status["message"]);
        let has_cause =
            |reason| items(&status["details"]["causes"]).any(|cause| cause["reason"] == reason);
        let invalid =
            || ObjectError::Invalid { object: self.subject(), reason: self.reason(&status) };
        let namespace = self.namespace.unwrap_or_default();
        match reply.status {
            403 if has_cause("NamespaceTerminating") => {
                ObjectError::Unavailable(format!("the namespace {namespace} is being deleted"))
            }
            403 => self.denied_verb(message).map_or_else(invalid, |verb| ObjectError::Forbidden {
                verb: verb.into(),
                resource: self.kind.resource(),
                namespace: self.namespace.map(Into::into),
            }),
            404 if status["details"]["kind"] == "namespaces" && self.namespace.is_some() => {
                ObjectError::NotFound(format!("Namespace {namespace}"))
            }
            404 => ObjectError::NotFound(self.subject()),
            409 => ObjectError::Conflict(self.subject()),
            500 if MALFORMED.iter().any(|words| message.contains(words)) => invalid(),
            408 | 429 | 500.. => ObjectError::Unavailable(format!(
                "status {} on the request to {}: {}",
                reply.status,
                self.action(),
                self.reason(&status)
            )),
            code @ (..=399 | 401 | 410) => ClusterError::of_status(code, &self.action()).into(),
            _ => invalid(),
        }
    }

    /// Admission answers 403 too, and an apply that would make the object also needs `create`.
    fn denied_verb(&self, message: &str) -> Option<&'static str> {
        let says = |verb: &str| message.contains(&format!(" cannot {verb} resource "));
        if says("create") || message.trim_end().ends_with("is forbidden:") {
            Some("create")
        } else {
            (says(self.verb) || message.is_empty() || self.verb == "get" || self.verb == "list")
                .then_some(self.verb)
        }
    }

    /// The server and its webhooks quote values in many forms, so none of their prose about a
    /// Secret is kept: only which fields are wrong, and in which way.
    fn reason(&self, status: &Value) -> String {
        if self.kind.resource() != "secrets" {
            let message = one_line(text(&status["message"]));
            return if message.is_empty() { "no reason was given".into() } else { message };
        }
        let fields: Vec<_> = items(&status["details"]["causes"])
            .filter(|cause| cause["field"].is_string())
            .map(|cause| format!("{}: {}", text(&cause["field"]), text(&cause["reason"])))
            .collect();
        if fields.is_empty() {
            "the server's reason is withheld, since it may quote the Secret".into()
        } else {
            one_line(&fields.join(", "))
        }
    }
}
