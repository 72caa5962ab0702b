//! Tenants, what their suspensions hold stopped, and the sealed notes for undoing that.

use std::collections::BTreeMap;

use berth_model::cluster::Cluster;
use berth_model::tenant::Tenant;
use berth_model::{ClusterName, Namespace, StorageUser, TenantName};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use self::restraint::Column;
use crate::entity::{cluster, or_keep, secret};
use crate::{Store, StoreError, Write, in_time};

tables! {
    tenant in "tenants" by (name: String) {
        pub record: String,
        /// A JSON list.
        pub pools: Option<String>,
        /// The JSON of its `Queueing`.
        pub queueing: Option<String>,
    }

    /// `cluster` is a fingerprint, so that what is stopped there can still be started after the
    /// cluster has been deleted and registered again.
    restraint in "restraints" by (cluster: String, subject: String, cause: String) {
        pub is_complete: bool,
    }
}

/// What a suspension stops in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// All that runs in the namespace of this name and UID.
    Namespace(Namespace, String),
    /// A user of the cluster's object storage.
    StorageUser(StorageUser),
}

/// Why a subject is stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// This tenant is suspended.
    Tenant(TenantName),
    /// This namespace's annotation asked for it.
    Annotation(Namespace),
}

/// A subject stays stopped for as long as it has one of these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restraint {
    pub subject: Subject,
    pub cause: Cause,
}

/// One cluster's restraints, and the notes for undoing them.
#[derive(Clone, Copy)]
pub struct Restraints<'a> {
    store: &'a Store,
    cluster: &'a str,
}

/// Neither type has a map, or anything else that can fail to be written.
fn key(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn read_tenant(row: &tenant::Model) -> Result<Tenant, StoreError> {
    let pools = row.pools.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let queueing = row.queueing.as_deref().map(serde_json::from_str).transpose()?;
    Ok(Tenant {
        pools,
        queueing: queueing.unwrap_or_default(),
        ..serde_json::from_str(&row.record)?
    })
}

impl Store {
    /// A tenant, as last committed.
    pub async fn tenant(&self, name: &TenantName) -> Result<Tenant, StoreError> {
        match in_time(tenant::Entity::find_by_id(name.to_string()).one(&self.reader)).await? {
            Some(row) => read_tenant(&row),
            None => Ok(Tenant::new(name.clone())),
        }
    }

    /// Those of them that were ever changed, in no order.
    pub async fn tenants_of(
        &self,
        names: impl Iterator<Item = &TenantName>,
    ) -> Result<Vec<Tenant>, StoreError> {
        let query = tenant::Entity::find()
            .filter(tenant::Column::Name.is_in(names.map(TenantName::as_str)));
        in_time(query.all(&self.reader)).await?.iter().map(read_tenant).collect()
    }

    pub(crate) async fn load_tenants(&self) -> Result<Vec<Tenant>, StoreError> {
        let rows = in_time(tenant::Entity::find().all(&self.writer)).await?;
        rows.iter().map(read_tenant).collect()
    }

    pub(crate) fn put_tenant(&self, tenant: &Tenant) -> Result<Write, StoreError> {
        let (record, pools) =
            (serde_json::to_string(tenant)?, Some(serde_json::to_string(&tenant.pools)?));
        Ok(self.put::<tenant::Entity>(tenant::Model {
            name: tenant.name.to_string(),
            record,
            pools,
            queueing: Some(serde_json::to_string(&tenant.queueing)?),
        }))
    }

    /// Every cluster's name, in order.
    pub async fn cluster_names(&self) -> Result<Vec<ClusterName>, StoreError> {
        let name = cluster::Column::Name;
        let query = cluster::Entity::find().select_only().column(name).order_by_asc(name);
        let names: Vec<String> = in_time(query.into_tuple().all(&self.reader)).await?;
        Ok(names.into_iter().map(ClusterName::trusted).collect())
    }

    /// What is stopped in a cluster.
    pub fn restraints<'a>(&'a self, cluster: &'a Cluster) -> Restraints<'a> {
        Restraints { store: self, cluster: &cluster.fingerprint }
    }
}

impl Restraints<'_> {
    pub async fn all(self) -> Result<Vec<Restraint>, StoreError> {
        self.find(Expr::val(true)).await
    }

    /// Those that have this cause.
    pub async fn by(self, cause: &Cause) -> Result<Vec<Restraint>, StoreError> {
        self.find(Column::Cause.eq(key(cause))).await
    }

    /// Those on this subject.
    pub async fn on(self, subject: &Subject) -> Result<Vec<Restraint>, StoreError> {
        self.find(Column::Subject.eq(key(subject))).await
    }

    /// Those that were marked as complete.
    pub async fn complete(self) -> Result<Vec<Restraint>, StoreError> {
        self.find(Column::IsComplete.eq(true)).await
    }

    async fn find(self, condition: Expr) -> Result<Vec<Restraint>, StoreError> {
        let query = restraint::Entity::find().filter(Column::Cluster.eq(self.cluster));
        let rows = in_time(query.filter(condition).all(&self.store.reader)).await?;
        let read = |row: &restraint::Model| {
            let (subject, cause) =
                (serde_json::from_str(&row.subject)?, serde_json::from_str(&row.cause)?);
            Ok(Restraint { subject, cause })
        };
        rows.iter().map(read).collect()
    }

    /// Adds a restraint, unless it is there.
    pub fn add(self, subject: &Subject, cause: &Cause) -> Write {
        let (cluster, subject, cause) = (self.cluster.into(), key(subject), key(cause));
        let row = restraint::Model { cluster, subject, cause, is_complete: false };

        let insert = restraint::Entity::insert(row.into_active_model());
        self.store.write_of(insert.on_conflict(or_keep::<restraint::Entity>()))
    }

    /// Says whether all that a cause asks for has been carried out.
    pub fn mark(self, cause: &Cause, is_complete: bool) -> Write {
        let update = restraint::Entity::update_many()
            .col_expr(Column::IsComplete, Expr::val(is_complete))
            .filter(Column::Cluster.eq(self.cluster));
        self.store.write_of(update.filter(Column::Cause.eq(key(cause))))
    }

    /// Removes one of a subject's restraints, and leaves its notes to the others.
    pub fn remove(self, subject: &Subject, cause: &Cause) -> Write {
        self.store.write_of(self.delete(subject).filter(Column::Cause.eq(key(cause))))
    }

    /// Removes all of a subject's restraints and notes.
    pub fn clear(self, subject: &Subject) -> [Write; 2] {
        let notes =
            secret::Entity::delete_many().filter(secret::Column::Owner.eq(self.owner(subject)));
        [self.store.write_of(self.delete(subject)), self.store.write_of(notes)]
    }

    fn delete(self, subject: &Subject) -> sea_orm::DeleteMany<restraint::Entity> {
        let here = restraint::Entity::delete_many().filter(Column::Cluster.eq(self.cluster));
        here.filter(Column::Subject.eq(key(subject)))
    }

    /// Seals a note on a subject. The first of each name stands.
    pub fn note(
        self,
        subject: &Subject,
        name: &str,
        text: &SecretString,
    ) -> Result<Write, StoreError> {
        self.store.put_secret_once(self.owner(subject), name, text)
    }

    pub fn strike(self, subject: &Subject, name: &str) -> Write {
        self.store.delete_secret(self.owner(subject), name)
    }

    /// A subject's notes, by name.
    pub async fn notes(
        self,
        subject: &Subject,
    ) -> Result<BTreeMap<String, SecretString>, StoreError> {
        let query = secret::Entity::find().filter(secret::Column::Owner.eq(self.owner(subject)));
        let rows = in_time(query.all(&self.store.reader)).await?;
        rows.iter().map(|row| Ok((row.purpose.clone(), self.store.open_row(row)?))).collect()
    }

    fn owner(self, subject: &Subject) -> Uuid {
        let hash = Sha256::digest(key(&(self.cluster, subject)));
        Uuid::from_bytes(hash.first_chunk().copied().unwrap_or_default())
    }
}
