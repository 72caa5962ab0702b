//! Disables an object storage user with its first suspension, and enables it after its last.

use std::collections::BTreeSet;

use berth_model::{StorageUser, quote};
use berth_operations::{Failure, FailureReason, Run};
use berth_store::{Cause, Subject};
use k8s_openapi::api::core::v1::Secret;

use super::context::{ClusterContext, Undo};
use super::failures::Failures;
use super::minio::{Keys, Minio};
use super::namespaces;

const NOTE: &str = "status";

/// A user who was disabled already is not noted, and so stays disabled.
pub(super) async fn disable(run: &Run, cause: &Cause, user: &StorageUser) -> Result<(), Failure> {
    let context = ClusterContext::open(run).await?;
    let Some(minio) = context.minio().await? else { return Ok(()) };
    if minio.signs_as(user) {
        run.warn(&format!(
            "the storage user {} is the administrator, and stays enabled",
            quote(user.as_str())
        ));
        return Ok(());
    }
    let subject = Subject::StorageUser(user.clone());
    run.apply(vec![context.restraints().add(&subject, cause)]).await?;
    if minio.is_enabled(user).await? {
        context.remember(&subject, &[(NOTE, Undo::Enable)]).await?;
        minio.set_enabled(user, false).await?;
    }
    Ok(())
}

/// Frees `user`, and any user that `cause` has disabled under another name.
pub(super) async fn enable(run: &Run, cause: &Cause, user: &StorageUser) -> Result<(), Failure> {
    let (context, mut failures) = (ClusterContext::open(run).await?, Failures::default());
    let mut users = BTreeSet::from([user.clone()]);
    for restraint in context.restraints().by(cause).await? {
        if let Subject::StorageUser(user) = restraint.subject {
            users.insert(user);
        }
    }
    for user in &users {
        failures.check(context.free(user, cause).await);
    }
    failures.finish()
}

impl ClusterContext<'_> {
    async fn minio(&self) -> Result<Option<Minio>, Failure> {
        let Some(storage) = &self.cluster.settings.object_storage else { return Ok(None) };
        let name = &storage.admin_secret;
        let secret =
            self.objects.get_as::<Secret>(Some(name.namespace.as_str()), &name.name).await?;
        let keys = secret.as_ref().ok_or("does not exist").and_then(Keys::read);
        let keys = keys.map_err(|problem| {
            Failure::new(
                FailureReason::PrerequisiteMissing,
                format!("MinIO's admin Secret {name} {problem}"),
            )
        })?;
        Minio::new(storage.endpoint.clone(), keys).await.map(Some)
    }

    async fn free(&self, user: &StorageUser, cause: &Cause) -> Result<(), Failure> {
        let (subject, name) = (Subject::StorageUser(user.clone()), quote(user.as_str()));
        for other in self.restraints().on(&subject).await? {
            let holder = match &other.cause {
                same if same == cause => continue,
                Cause::Tenant(tenant) => format!("tenant {tenant}"),
                Cause::Annotation(namespace) => {
                    // Nobody could resume a namespace that has been deleted.
                    if namespaces::read(&self.objects, namespace).await?.is_none() {
                        continue;
                    }
                    format!("namespace {namespace}")
                }
            };
            self.run.warn(&format!(
                "the storage user {name} stays disabled while {holder} is suspended"
            ));
            return self.run.apply(vec![self.restraints().remove(&subject, cause)]).await;
        }
        if self.recall(&subject).await?.contains_key(NOTE) {
            match self.minio().await? {
                Some(minio) => minio.set_enabled(user, true).await?,
                None => self.run.warn(&format!(
                    "the cluster names no object storage any more, so the user {name} stays disabled"
                )),
            }
        }
        self.run.apply(self.restraints().clear(&subject).into()).await
    }
}
