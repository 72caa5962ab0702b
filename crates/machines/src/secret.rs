//! The Secrets in which Berth keeps the credentials that a caller gave in the clear.

use berth_kube::objects::{ObjectError, ObjectRef, ResourceExt, Write};
use berth_model::Error;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Map, Value, json};

use crate::api::SYSTEM_NAMESPACE;
use crate::credentials::{self, Literals};
use crate::{Fields, MachineApi, MachineError};

/// On a MachineDeployment, the Secret that Berth made for it.
pub(crate) const ANNOTATION: &str = "berth.dev/credentials";

/// Unique, so that of two calls that make a group of one name, the loser harms nothing.
pub(crate) fn new_name(group: &str) -> String {
    let stem: String = group.chars().take(63).map(|c| if c == '.' { '-' } else { c }).collect();
    format!("berth-{stem}-{:08x}", fastrand::u32(..))
}

/// Leaves references to the Secret `name` in place of the credentials in a patch over a `Spec`.
pub(crate) fn take_credentials(patch: &mut Fields, name: &str) -> Result<Literals, Error> {
    if let Some(Value::Object(fields)) = patch.get("operatingSystemSettings")
        && let Some(path) = credentials::remove(&mut fields.clone()).first()
    {
        return Err(Error::invalid(
            format_args!("operatingSystemSettings.{path}"),
            "is a credential, and machine-controller takes no Secret reference here: give it in \
             machine-controller's environment",
        ));
    }
    let settings = patch.get_mut("cloud").and_then(|cloud| cloud.get_mut("settings"));
    let extract = |fields| Literals::extract(fields, SYSTEM_NAMESPACE, name);
    Ok(settings.and_then(Value::as_object_mut).map(extract).unwrap_or_default())
}

impl MachineApi {
    /// Puts `literals` into the Secret `name` first, since machine-controller's webhook tries them
    /// on the cloud. If `write` is then refused, the Secret is put back as it was.
    pub(crate) async fn with_secret<T>(
        &self,
        name: &str,
        literals: &Literals,
        write: impl Future<Output = Result<T, MachineError>>,
    ) -> Result<T, MachineError> {
        if literals.0.is_empty() {
            return write.await;
        }
        let secret = ObjectRef::new("v1", "Secret", Some(&self.namespace), name);
        let before = self.objects.get_as::<Secret>(Some(&self.namespace), name).await?;
        let content = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "namespace": self.namespace,
                "name": name,
                "labels": {"berth.dev/machine-credentials": "true"},
            },
            "stringData": literals.0,
        });
        let written = match before {
            Some(_) => self.objects.merge_patch(&secret, &content).await?,
            None => self.objects.create(&content, Write::Commit).await?,
        };
        let error = match write.await {
            Ok(done) => return Ok(done),
            // With no answer, the write may have happened, and then it needs the Secret.
            Err(error) if error.is_uncertain() => return Err(error.scrubbed(literals)),
            Err(error) => error,
        };
        let undone = match before {
            None => self.objects.delete_live(&written).await,
            Some(before) => {
                let before = before.data.unwrap_or_default();
                let old = |key: &String| (key.clone(), json!(before.get(key)));
                let data: Map<String, Value> = literals.0.keys().map(old).collect();
                let same = json!({"resourceVersion": written.resource_version()});
                let patch = json!({"metadata": same, "data": data});
                self.objects.merge_patch(&secret, &patch).await.map(drop)
            }
        };
        if let Err(error) = undone {
            tracing::warn!(%secret, %error, "the credentials of a refused change stay in a Secret");
        }
        Err(error.scrubbed(literals))
    }
}

impl MachineError {
    fn is_uncertain(&self) -> bool {
        use ObjectError::{Cluster, Unavailable};
        matches!(self, Self::Cluster(Cluster(_) | Unavailable(_)) | Self::Store(_))
    }

    pub(crate) fn scrubbed(self, literals: &Literals) -> Self {
        match self {
            Self::Cluster(ObjectError::Invalid { object, reason }) => {
                ObjectError::Invalid { object, reason: literals.scrub(&reason) }.into()
            }
            Self::Cluster(ObjectError::Unavailable(reason)) => {
                ObjectError::Unavailable(literals.scrub(&reason)).into()
            }
            other => other,
        }
    }
}
