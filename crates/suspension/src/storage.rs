//! Disables an object storage user with its first suspension, and enables it after its last.

use std::collections::BTreeSet;

use berth_kube::dynamic::ObjectRef;
use berth_model::{StorageUser, quote};
use berth_operations::{Failure, Run};
use berth_store::{Cause, Subject};

use super::faults::Faults;
use super::minio::{Keys, Minio};
use super::namespaces;
use super::site::{Site, Undo};

const NOTE: &str = "status";

/// A user who was disabled already is not noted, and so stays disabled.
pub(super) async fn disable(run: &Run, cause: &Cause, user: &StorageUser) -> Result<(), Failure> {
    let site = Site::open(run).await?;
    let Some(minio) = site.minio().await? else { return Ok(()) };
    if minio.signs_as(user) {
        run.warn(&format!(
            "the storage user {} is the administrator, and stays enabled",
            quote(user.as_str())
        ));
        return Ok(());
    }
    let subject = Subject::StorageUser(user.clone());
    run.apply(vec![site.restraints().add(&subject, cause)]).await?;
    if minio.is_enabled(user).await? {
        site.remember(&subject, &[(NOTE, Undo::Enable)]).await?;
        minio.set_enabled(user, false).await?;
    }
    Ok(())
}

/// Frees `user`, and any user that `cause` has disabled under another name.
pub(super) async fn enable(run: &Run, cause: &Cause, user: &StorageUser) -> Result<(), Failure> {
    let (site, mut faults) = (Site::open(run).await?, Faults::default());
    let mut users = BTreeSet::from([user.clone()]);
    for restraint in site.restraints().by(cause).await? {
        if let Subject::StorageUser(user) = restraint.subject {
            users.insert(user);
        }
    }
    for user in &users {
        faults.note(site.free(user, cause).await);
    }
    faults.finish()
}

impl Site<'_> {
    async fn minio(&self) -> Result<Option<Minio>, Failure> {
        let Some(storage) = &self.cluster.settings.object_storage else { return Ok(None) };
        let name = &storage.admin_secret;
        let reference = ObjectRef::new("v1", "Secret", Some(name.namespace.as_str()), &name.name);
        let secret = self.objects.get(&reference).await?;
        let keys = secret.as_ref().ok_or("does not exist").and_then(Keys::read);
        let keys = keys.map_err(|problem| {
            Failure::new("PREREQUISITE_MISSING", format!("MinIO's admin Secret {name} {problem}"))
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
