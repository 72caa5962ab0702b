//! One call through kube's `Api`: its deadline, and what its failure means.
//!
//! The server's reason for a refusal is passed on, except about a Secret.

use std::time::Duration;

use http::StatusCode;
use kube::Api;
use kube::core::Status;
use serde_json::{Value, json};

use super::error::place;
use super::{
    ApiKind, DynamicObject, ObjectError, ObjectRef, Objects, Result, apply_patch, items, one_line,
    text,
};
use crate::client::within;
use crate::{ClusterError, throttling};

/// A write may wait for admission webhooks, which have up to 30 s.
const DEADLINE: Duration = Duration::from_secs(35);
/// An applied object that does not fit its schema is answered as the server's own fault.
const MALFORMED: [&str; 2] =
    ["failed to create typed patch object", "failed to convert new object"];
/// It refuses with no more than "Unauthorized".
const RANCHER_WEBHOOK: &str = "rancher.cattle.io.namespaces";

/// kube takes a failure's code from its body, and quotes a body that is not a `Status`. A proxy's
/// answer is neither to be trusted nor repeated, so this gives kube a `Status` with the HTTP code.
pub(super) fn with_http_status(client: kube::Client) -> kube::Client {
    let send = async |client: kube::Client, request| {
        let mut response = throttling::send(&client, apply_patch::escaped(request).await?).await?;
        if !response.status().is_success() {
            // To kube, a redirect is not a failure.
            let code = std::mem::replace(response.status_mut(), StatusCode::BAD_REQUEST).as_u16();
            let (head, body) = response.into_parts();
            let sent = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
            let body = status_of(code, &sent).to_string().into_bytes();
            response = http::Response::from_parts(head, body.into());
        }
        Ok::<_, kube::Error>(response)
    };
    kube::Client::new(tower::service_fn(move |request| send(client.clone(), request)), "default")
}

/// Only what Berth reads. The server passes on a webhook's own `Status`, and kube would discard all
/// of that for one odd field.
fn status_of(code: u16, sent: &Value) -> Value {
    let cause = |it: &Value| json!({"reason": text(&it["reason"]), "field": text(&it["field"])});
    let causes: Vec<_> = items(&sent["details"]["causes"]).map(cause).collect();
    let details = json!({"kind": text(&sent["details"]["kind"]), "causes": causes});
    json!({"code": code, "message": text(&sent["message"]), "details": details})
}

pub(super) struct Request<'a> {
    pub(super) api: Api<DynamicObject>,
    pub(super) kind: ApiKind,
    /// As RBAC names it.
    verb: &'static str,
    namespace: Option<&'a str>,
    /// `None` for a list.
    name: Option<&'a str>,
}

impl Objects {
    pub(super) fn collection<'a>(
        &self,
        verb: &'static str,
        kind: ApiKind,
        namespace: Option<&'a str>,
    ) -> Request<'a> {
        let namespace = namespace.filter(|_| kind.namespaced);
        let api =
            Api::all_with(self.client.clone(), &kind.resource).constrain(namespace.unwrap_or(""));
        Request { api, kind, verb, namespace, name: None }
    }

    pub(super) async fn request<'a>(
        &self,
        verb: &'static str,
        object: &'a ObjectRef,
    ) -> Result<Request<'a>> {
        let ObjectRef { api_version, kind, namespace, name } = object;
        let unknown =
            || ObjectError::UnknownKind { api_version: api_version.clone(), kind: kind.clone() };
        let kind = self.kind(api_version, kind).await?.ok_or_else(unknown)?;
        // Any of these would address something else: a delete, the whole collection.
        let is_segment = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('/');
        if !is_segment(name) || name.contains('%') {
            Err(object.invalid("that is not a name"))
        } else if kind.namespaced && !namespace.as_deref().is_some_and(is_segment) {
            Err(object.invalid("it needs a namespace"))
        } else {
            Ok(Request { name: Some(name), ..self.collection(verb, kind, namespace.as_deref()) })
        }
    }
}

impl Request<'_> {
    pub(super) async fn send<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        // Boxed, since kube's futures are large, and every caller's would hold room for them.
        within(DEADLINE, &self.action(), Box::pin(call)).await?.map_err(|error| match error {
            kube::Error::Api(status) => self.refusal(&status),
            other => ClusterError::of(&other, &self.action()).into(),
        })
    }

    pub(super) fn action(&self) -> String {
        format!("{} {}{}", self.verb, self.kind.name(), place(self.namespace))
    }

    fn subject(&self) -> String {
        match self.name {
            Some(name) => {
                ObjectRef::new("", &self.kind.resource.kind, self.namespace, name).to_string()
            }
            None => format!("the list of {}", self.kind.name()),
        }
    }

    fn refusal(&self, status: &Status) -> ObjectError {
        let Status { code, message, details, .. } = status;
        let mut causes = details.iter().flat_map(|details| &details.causes);
        let is_about_namespace = details.as_ref().is_some_and(|about| about.kind == "namespaces");
        let invalid =
            || ObjectError::Invalid { object: self.subject(), reason: self.reason(status) };
        let namespace = self.namespace.unwrap_or_default();
        match code {
            403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => {
                ObjectError::Unavailable(format!("the namespace {namespace} is being deleted"))
            }
            403 => self.denied_verb(message).map_or_else(invalid, |verb| ObjectError::Forbidden {
                verb: verb.into(),
                resource: self.kind.name(),
                namespace: self.namespace.map(Into::into),
            }),
            404 if is_about_namespace && self.namespace.is_some() => {
                ObjectError::NotFound(format!("Namespace {namespace}"))
            }
            404 => ObjectError::NotFound(self.subject()),
            409 => ObjectError::Conflict(self.subject()),
            500 if MALFORMED.iter().any(|words| message.contains(words)) => invalid(),
            408 | 429 | 500.. => {
                let (action, why) = (self.action(), self.reason(status));
                ObjectError::Unavailable(format!("status {code} on the request to {action}: {why}"))
            }
            ..=399 | 401 | 410 => ClusterError::of_status(*code, &self.action()).into(),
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
    fn reason(&self, status: &Status) -> String {
        if self.kind.name() != "secrets" {
            let message = one_line(&status.message);
            return match message {
                _ if message.is_empty() => "no reason was given".into(),
                _ if message.contains(RANCHER_WEBHOOK) => format!(
                    "{message}; on Rancher, a Pod Security label needs updatepsa on \
                     projects.management.cattle.io, which the roles in deploy/rbac grant"
                ),
                _ => message,
            };
        }
        let fields: Vec<_> = (status.details.iter().flat_map(|details| &details.causes))
            .filter(|cause| !cause.field.is_empty())
            .map(|cause| format!("{}: {}", cause.field, cause.reason))
            .collect();
        if fields.is_empty() {
            "the server's reason is withheld, since it may quote the Secret".into()
        } else {
            one_line(&fields.join(", "))
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use kube::client::Body;

    use super::*;
    use crate::ClusterClient;

    /// A server of Deployments. `answer` is given each request's method and body, after discovery.
    pub(crate) fn serving(
        answer: impl Fn(&str, Value) -> (u16, String) + Clone + Send + 'static,
    ) -> Objects {
        let serve = move |request: http::Request<Body>| {
            let (answer, (head, body)) = (answer.clone(), request.into_parts());
            async move {
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap());
                let kind = json!({"name": "deployments", "kind": "Deployment", "namespaced": true});
                let (code, text) = match head.uri.path() {
                    "/apis/apps/v1" => {
                        (200, json!({"groupVersion": "apps/v1", "resources": [kind]}).to_string())
                    }
                    _ => answer(head.method.as_str(), body.unwrap_or_default()),
                };
                http::Response::builder().status(code).body(Body::from(text.into_bytes()))
            }
        };
        ClusterClient::new(kube::Client::new(tower::service_fn(serve), ""), String::new()).objects()
    }

    #[tokio::test]
    async fn a_proxys_answer_is_judged_by_its_http_status_and_never_quoted() {
        let web = ObjectRef::new("apps/v1", "Deployment", Some("shop"), "web");
        for (code, body, expected) in [
            (401, r#"{"error": "hunter2"}"#, "credentials: the server refused them"),
            (403, "hunter2", "permission: the user may not get deployments.apps"),
            (502, "<html>hunter2</html>", "no reason was given"),
            (302, "hunter2", "server: status 302 on the request to get"),
            (200, "hunter2", "is not the Kubernetes API's"),
        ] {
            let error = serving(move |_, _| (code, body.into())).get(&web).await.unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
            assert!(!format!("{error:?}").contains("hunter2"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_webhooks_reason_survives_whatever_else_its_status_has() {
        let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"}});
        for odd in [r#""status": "failure""#, r#""details": {"causes": null}"#, r#""code": "403""#]
        {
            let body = format!(r#"{{"message": "no latest tags", {odd}}}"#);
            let objects = serving(move |_, _| (403, body.clone()));
            let error = objects.apply(&web, crate::objects::Write::Commit).await.unwrap_err();
            assert!(
                matches!(&error, ObjectError::Invalid { reason, .. } if reason == "no latest tags"),
                "{odd}: {error}"
            );
        }
    }
}
