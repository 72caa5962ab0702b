//! The leader's group commit: all that it decided since the last one, written atomically and only
//! while it holds the lease. That is one statement where PostgreSQL allows, else a transaction.

use std::collections::BTreeMap;

use berth_model::allocation::Allocation;
use berth_model::cluster::Cluster;
use berth_model::decision::Decision;
use berth_model::metering::ChargeChange;
use berth_model::records::Changes;
use berth_model::{ClusterId, DecisionId, PoolName};
use sea_orm::sea_query::OnConflict;
use sea_orm::{
    ColumnTrait, DatabaseTransaction, DbBackend, DbErr, EntityTrait, IntoActiveModel, QueryFilter,
    Value,
};
use secrecy::SecretString;
use uuid::Uuid;

use crate::entity::{
    allocation, assignment, cluster, decision, or_keep, or_replace, pool, receipt, rotation, secret,
};
use crate::placements::{placement, placement_row};
use crate::single_statement::AllocationRows;
use crate::usage::{journal, journal_row};
use crate::write::execute;
use crate::{Lease, NewOperation, Receipt, Store, StoreError, Write, in_time};

/// Rows in one statement. sea-orm does not chunk, and SQLite takes 32,766 parameters.
const CHUNK: usize = 1000;

/// A decision, ready to be stored.
#[derive(Clone, Debug)]
pub struct DecisionRecord(decision::Model);

impl DecisionRecord {
    /// `body` is what reading it back returns; `decision` gives the fields that lists filter on.
    pub fn new(id: DecisionId, decision: &Decision, body: Vec<u8>) -> Self {
        Self(decision::Model {
            id: id.0,
            cluster: text(decision.cluster()),
            pool: text(decision.pool.as_ref()),
            tenant: text(decision.workload.tenant.as_ref()),
            application: text(decision.workload.application.as_ref()),
            outcome: <&str>::from(decision.outcome).into(),
            body,
        })
    }

    pub fn size(&self) -> usize {
        self.0.body.len()
    }
}

/// Everything that one commit writes.
#[derive(Debug, Default)]
pub struct Batch {
    pub changes: Changes,
    /// For the first of its allocations and of its placements, and for its charges.
    pub first_version: i64,
    pub charges: Vec<ChargeChange>,
    /// New credentials, which are sealed before they reach the database.
    pub kubeconfigs: BTreeMap<ClusterId, SecretString>,
    /// Placements and refusals.
    pub decisions: Vec<DecisionRecord>,
    pub receipts: Vec<Receipt>,
    pub operations: Vec<NewOperation>,
    /// Other changes, which are made last and in order.
    pub writes: Vec<Write>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
            && self.charges.is_empty()
            && self.kubeconfigs.is_empty()
            && self.decisions.is_empty()
            && self.receipts.is_empty()
            && self.operations.is_empty()
            && self.writes.is_empty()
    }
}

/// A batch as rows. They are made beforehand, to keep the transaction short.
#[derive(Default)]
struct Rows {
    deleted_clusters: Vec<Uuid>,
    deleted_pools: Vec<String>,
    deleted_rotations: Vec<String>,
    clusters: Vec<cluster::Model>,
    secrets: Vec<secret::Model>,
    pools: Vec<pool::Model>,
    of_allocations: AllocationRows,
    writes: Vec<Write>,
}

impl Store {
    /// Writes all of `batch` or none of it, provided that `lease` is still the current term.
    ///
    /// After any error but [`StoreError::Deposed`], which of the two happened is unknown.
    pub async fn commit(&self, lease: Lease, batch: Batch) -> Result<(), StoreError> {
        self.refusal.note(self.commit_rows(lease, self.rows(batch)?).await)
    }

    async fn commit_rows(&self, lease: Lease, rows: Rows) -> Result<(), StoreError> {
        if self.writer.get_database_backend() == DbBackend::Postgres && rows.fit_one_statement() {
            let pool = self.writer.get_postgres_connection_pool();
            return in_time(rows.of_allocations.commit(&self.pinned, pool, lease)).await;
        }
        in_time(async {
            let transaction = self.begin().await?;
            lease.fence(&transaction).await?;
            rows.write(&transaction).await?;
            Ok::<_, StoreError>(transaction.commit().await?)
        })
        .await
    }

    fn rows(&self, batch: Batch) -> Result<Rows, StoreError> {
        let Batch { changes, mut kubeconfigs, decisions, .. } = batch;
        let mut rows = Rows::default();
        for (id, cluster) in changes.clusters {
            match cluster {
                Some(cluster) => rows.clusters.push(cluster_row(&cluster)?),
                None => {
                    rows.deleted_clusters.push(id.0);
                    kubeconfigs.remove(&id);
                }
            }
        }
        for (id, kubeconfig) in &kubeconfigs {
            rows.secrets.push(self.kubeconfig_row(*id, kubeconfig)?);
        }
        for (name, pool) in changes.pools {
            let name = name.to_string();
            match pool {
                Some(pool) => {
                    rows.pools.push(pool::Model { name, record: serde_json::to_string(&pool)? })
                }
                None => rows.deleted_pools.push(name),
            }
        }
        for (pool, rotation) in changes.rotations {
            let pool = pool.as_ref().map_or("", PoolName::as_str).to_owned();
            match rotation {
                Some(turns) => rows
                    .of_allocations
                    .rotations
                    .push(rotation::Model { pool, record: serde_json::to_string(&turns)? }),
                None => rows.deleted_rotations.push(pool),
            }
        }
        // An allocation is first stored with the decision that made it. Decisions come in order.
        let is_new = |allocation: &Allocation| {
            decisions.binary_search_by_key(&allocation.decision.0, |record| record.0.id).is_ok()
        };
        rows.of_allocations.has_updates = !changes.allocations.values().all(|row| is_new(row));
        for (allocation, version) in changes.allocations.values().zip(batch.first_version..) {
            rows.of_allocations.allocations.push(allocation_row(allocation, version)?);
        }
        for (placement, version) in changes.placements.values().zip(batch.first_version..) {
            rows.of_allocations.placements.push(placement_row(placement, version)?);
        }
        if !batch.charges.is_empty() {
            rows.of_allocations.journal.push(journal_row(batch.first_version, &batch.charges)?);
        }
        rows.of_allocations.decisions = decisions.into_iter().map(|record| record.0).collect();
        rows.of_allocations.receipts =
            batch.receipts.into_iter().map(receipt::Model::from).collect();
        for tenant in changes.tenants.values() {
            rows.writes.push(self.put_tenant(tenant)?);
        }
        for (key, budget) in &changes.budgets {
            rows.writes.push(self.put_budget(key, budget.as_deref())?);
        }
        for operation in batch.operations {
            rows.writes.extend(self.operation_writes(operation)?);
        }
        rows.writes.extend(batch.writes);
        Ok(rows)
    }
}

impl Rows {
    /// Whether they are only what calls on allocations write.
    fn fit_one_statement(&self) -> bool {
        let Self {
            deleted_clusters,
            deleted_pools,
            deleted_rotations,
            clusters,
            secrets,
            pools,
            of_allocations: _,
            writes,
        } = self;
        let deleted = deleted_clusters.len() + deleted_pools.len() + deleted_rotations.len();
        deleted + clusters.len() + secrets.len() + pools.len() + writes.len() == 0
    }

    async fn write(self, transaction: &DatabaseTransaction) -> Result<(), DbErr> {
        // Deletions go first: a new cluster may take the name of one that the batch deletes.
        delete::<secret::Entity>(transaction, secret::Column::Owner, &self.deleted_clusters)
            .await?;
        delete::<cluster::Entity>(transaction, cluster::Column::Id, &self.deleted_clusters).await?;
        delete::<pool::Entity>(transaction, pool::Column::Name, &self.deleted_pools).await?;
        delete::<rotation::Entity>(transaction, rotation::Column::Pool, &self.deleted_rotations)
            .await?;

        let unassigned = |cluster: &cluster::Model| assignment::Model {
            cluster_id: cluster.id,
            prober: String::new(),
            epoch: 0,
        };
        let assignments: Vec<_> = self.clusters.iter().map(unassigned).collect();
        upsert::<cluster::Entity>(transaction, self.clusters).await?;
        let keep = or_keep::<assignment::Entity>();
        insert::<assignment::Entity>(transaction, assignments, Some(keep)).await?;
        upsert::<secret::Entity>(transaction, self.secrets).await?;
        upsert::<pool::Entity>(transaction, self.pools).await?;
        upsert::<rotation::Entity>(transaction, self.of_allocations.rotations).await?;
        upsert::<allocation::Entity>(transaction, self.of_allocations.allocations).await?;
        upsert::<placement::Entity>(transaction, self.of_allocations.placements).await?;
        insert::<decision::Entity>(transaction, self.of_allocations.decisions, None).await?;
        upsert::<receipt::Entity>(transaction, self.of_allocations.receipts).await?;
        insert::<journal::Entity>(transaction, self.of_allocations.journal, None).await?;
        execute(transaction, self.writes).await
    }
}

async fn delete<E: EntityTrait>(
    transaction: &DatabaseTransaction,
    column: E::Column,
    keys: &[impl Clone + Into<Value>],
) -> Result<(), DbErr> {
    for keys in keys.chunks(CHUNK) {
        E::delete_many().filter(column.is_in(keys.iter().cloned())).exec(transaction).await?;
    }
    Ok(())
}

async fn insert<E: EntityTrait<Model: IntoActiveModel<E::ActiveModel>>>(
    transaction: &DatabaseTransaction,
    rows: Vec<E::Model>,
    on_conflict: Option<OnConflict>,
) -> Result<(), DbErr> {
    let mut rows = rows.into_iter();
    while rows.len() > 0 {
        let mut insert =
            E::insert_many(rows.by_ref().take(CHUNK).map(IntoActiveModel::into_active_model));
        if let Some(on_conflict) = &on_conflict {
            insert = insert.on_conflict(on_conflict.clone());
        }
        insert.exec_without_returning(transaction).await?;
    }
    Ok(())
}

pub(crate) async fn upsert<E: EntityTrait<Model: IntoActiveModel<E::ActiveModel>>>(
    transaction: &DatabaseTransaction,
    rows: Vec<E::Model>,
) -> Result<(), DbErr> {
    insert::<E>(transaction, rows, Some(or_replace::<E>())).await
}

fn text(name: Option<&impl ToString>) -> Option<String> {
    name.map(ToString::to_string)
}

fn cluster_row(cluster: &Cluster) -> Result<cluster::Model, StoreError> {
    Ok(cluster::Model {
        id: cluster.id.0,
        name: cluster.name.to_string(),
        is_probed: cluster.is_probed(),
        credentials_revision: cluster.credentials_revision.cast_signed(),
        record: serde_json::to_string(cluster)?,
        namespace_prefix: text(cluster.settings.namespace_prefix.as_ref()),
    })
}

fn allocation_row(allocation: &Allocation, version: i64) -> Result<allocation::Model, StoreError> {
    Ok(allocation::Model {
        id: allocation.id.0,
        cluster: allocation.cluster.to_string(),
        pool: text(allocation.pool.as_ref()),
        tenant: text(allocation.workload.tenant.as_ref()),
        application: text(allocation.workload.application.as_ref()),
        state: allocation.state.to_string(),
        idle_since: allocation.idle_since().map(|time| time.0),
        record: serde_json::to_string(allocation)?,
        version,
        extension: allocation.extension().as_ref().map(serde_json::to_string).transpose()?,
        is_drifted: allocation.observed.is_drifted,
    })
}
