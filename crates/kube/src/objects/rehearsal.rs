//! Has a server validate and admit an object, and store nothing.

use berth_model::Namespace;
use http::header::WARNING;
use kube::api::{Patch, PatchParams, PostParams};

use super::{ApiKind, FIELD_MANAGER, Objects, Result, one_line};

/// It may hold secrets, so it has no `Debug`.
pub struct Rehearsed {
    /// What the server would have stored.
    pub json: String,
    /// Such as for a field that it does not know. There are none for a Secret.
    pub warnings: Vec<String>,
}

impl Objects {
    /// Given a name, `json` is applied to the object of that name. Otherwise it is created, and
    /// may have a `generateName`.
    pub async fn rehearse(
        &self,
        kind: ApiKind,
        namespace: Option<&Namespace>,
        name: Option<&str>,
        json: Vec<u8>,
    ) -> Result<Rehearsed> {
        let (verb, is_secret) = (name.map_or("create", |_| "patch"), kind.name() == "secrets");
        let request = self.collection(verb, kind, namespace.map(Namespace::as_str));
        let to = kube::core::Request::new(request.api.resource_url());
        let write = match name {
            // Its body is put in afterwards, since kube would want to serialise it.
            Some(name) => {
                let params = PatchParams::apply(FIELD_MANAGER).force().dry_run();
                to.patch(name, &params, &Patch::Apply(())).map(|write| write.map(|_| json))
            }
            None => {
                let field_manager = Some(FIELD_MANAGER.into());
                to.create(&PostParams { dry_run: true, field_manager }, json)
            }
        };
        let exchange = async {
            let write = write.map_err(kube::Error::BuildRequest)?.map(Into::into);
            let (head, body) = self.client.send(write).await?.into_parts();
            let body = body.collect_bytes().await?;
            if !head.status.is_success() {
                let status = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
                return Err(kube::Error::Api(status));
            }
            let headers = head.headers.get_all(WARNING).iter().filter(|_| !is_secret);
            let warnings = headers.filter_map(|it| text_of(it.as_bytes())).collect();
            Ok(Rehearsed { json: String::from_utf8_lossy(&body).into(), warnings })
        };
        request.send(exchange).await
    }
}

/// A server writes `299 - "text"`, with the escapes that JSON has too.
fn text_of(header: &[u8]) -> Option<String> {
    let text: String = serde_json::from_slice(header.strip_prefix(b"299 - ")?).ok()?;
    Some(one_line(&text))
}
