//! Makes what must not exist yet: an object, or a ServiceAccount's token.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::error::Attempt;
use super::{ApiKind, FIELD_MANAGER, ObjectError, ObjectRef, Objects, Write};

const JSON: &str = "application/json";

impl Objects {
    /// Makes an object. Unlike an apply, it is a [`ObjectError::Conflict`] if the name is taken.
    pub async fn create(&self, object: &Value, write: Write) -> Result<Value, ObjectError> {
        let reference = ObjectRef::of(object)?;
        let kind = self.served(&reference).await?;
        let dry_run = if write == Write::DryRun { "&dryRun=All" } else { "" };
        let path = kind.path(reference.namespace.as_deref());
        let path = format!("{path}?fieldManager={FIELD_MANAGER}{dry_run}");
        let attempt = Attempt::on("create", &kind, &reference);
        Ok(self.send(&attempt, Method::POST, path, Some((JSON, object))).await?.json()?)
    }

    /// The `status` of a TokenRequest for a ServiceAccount. The server may shorten the `lifetime`,
    /// and refuses one under ten minutes.
    pub async fn request_token(
        &self,
        account: &ObjectRef,
        lifetime: Duration,
    ) -> Result<Value, ObjectError> {
        let kind = self.served(account).await?;
        let path = format!("{}/token", kind.path_of(account)?);
        let kind = ApiKind { plural: "serviceaccounts/token".into(), ..kind };
        let request = json!({"spec": {"expirationSeconds": lifetime.as_secs()}});
        let attempt = Attempt::on("create", &kind, account);
        let mut reply: Value =
            self.send(&attempt, Method::POST, path, Some((JSON, &request))).await?.json()?;
        Ok(reply.get_mut("status").map(Value::take).unwrap_or_default())
    }
}
