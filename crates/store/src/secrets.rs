//! Secrets at rest, each sealed for one owner and one purpose.

use berth_model::ClusterId;
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QuerySelect};
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use crate::entity::or_keep;
use crate::entity::secret::{Column, Entity, Model};
use crate::keys::Sealed;
use crate::{KeyError, Store, StoreError, Write, in_time};

const KUBECONFIG: &str = "kubeconfig";
const RESEAL_PAGE: u64 = 100;

fn binding(owner: Uuid, purpose: &str) -> String {
    format!("berth/{purpose}/{owner}")
}

impl Store {
    /// A cluster's kubeconfig, unless the cluster has been deleted.
    pub async fn kubeconfig(&self, cluster: ClusterId) -> Result<Option<SecretString>, StoreError> {
        self.secret(cluster.0, KUBECONFIG).await
    }

    /// A secret. Those whose owner is a cluster's or an operation's id are deleted with it.
    pub async fn secret(
        &self,
        owner: Uuid,
        purpose: &str,
    ) -> Result<Option<SecretString>, StoreError> {
        let row =
            in_time(Entity::find_by_id((owner, purpose.to_owned())).one(&self.reader)).await?;
        Ok(row.map(|row| self.open_row(&row)).transpose()?)
    }

    /// Stores a secret, in place of any earlier one.
    pub fn put_secret(
        &self,
        owner: Uuid,
        purpose: &str,
        text: &SecretString,
    ) -> Result<Write, StoreError> {
        Ok(self.put::<Entity>(self.seal_row(owner, purpose, text)?))
    }

    /// Stores a secret, unless there is one already.
    pub fn put_secret_once(
        &self,
        owner: Uuid,
        purpose: &str,
        text: &SecretString,
    ) -> Result<Write, StoreError> {
        let row = self.seal_row(owner, purpose, text)?;
        Ok(self.write_of(Entity::insert(row.into_active_model()).on_conflict(or_keep::<Entity>())))
    }

    pub fn delete_secret(&self, owner: Uuid, purpose: &str) -> Write {
        self.write_of(Entity::delete_by_id((owner, purpose.to_owned())))
    }

    /// Seals `text` as one word, by which another of Berth's processes knows that it is from one
    /// that has the keys.
    pub fn vouch(&self, purpose: &str, text: &str) -> Result<String, StoreError> {
        let Sealed { key_id, bytes } =
            self.keys.seal(&binding(Uuid::nil(), purpose), &text.into())?;
        Ok(format!("{key_id}.{}", hex::encode(bytes)))
    }

    /// The text in a voucher, if it was made for `purpose` with one of these keys.
    pub fn read_voucher(&self, purpose: &str, voucher: &str) -> Option<String> {
        let (key_id, bytes) = voucher.split_once('.')?;
        let sealed = Sealed { key_id: key_id.into(), bytes: hex::decode(bytes).ok()? };
        let text = self.keys.open(&binding(Uuid::nil(), purpose), &sealed).ok()?;
        Some(text.expose_secret().into())
    }

    /// Seals with the first key every secret that another key sealed, and returns their number.
    /// It is safe beside running services that have the same keys, and safe to interrupt.
    pub async fn reseal(&self) -> Result<u64, StoreError> {
        let mut resealed = 0;
        loop {
            let stale = Entity::find().filter(Column::KeyId.ne(self.keys.sealing_key_id()));
            let stale = in_time(stale.limit(RESEAL_PAGE).all(&self.writer)).await?;
            if stale.is_empty() {
                return Ok(resealed);
            }
            for old in stale {
                let new = self.seal_row(old.owner, &old.purpose, &self.open_row(&old)?)?;
                // Matching the old bytes keeps this from undoing a change made meanwhile.
                let update = Entity::update_many()
                    .set(sea_orm::ActiveModelTrait::reset_all(new.into_active_model()))
                    .filter(Column::Owner.eq(old.owner))
                    .filter(Column::Purpose.eq(old.purpose))
                    .filter(Column::Sealed.eq(old.sealed));
                resealed += in_time(update.exec(&self.writer)).await?.rows_affected;
            }
        }
    }

    /// Fails now, rather than at first use, if a stored secret needs a key that was not given.
    pub(crate) async fn check_keys(&self) -> Result<(), StoreError> {
        let query = Entity::find().select_only().column(Column::KeyId).distinct();
        let ids: Vec<String> = in_time(query.into_tuple().all(&self.reader)).await?;
        Ok(ids.iter().try_for_each(|id| self.keys.check_has(id))?)
    }

    pub(crate) fn kubeconfig_row(
        &self,
        cluster: ClusterId,
        kubeconfig: &SecretString,
    ) -> Result<Model, KeyError> {
        self.seal_row(cluster.0, KUBECONFIG, kubeconfig)
    }

    fn seal_row(
        &self,
        owner: Uuid,
        purpose: &str,
        secret: &SecretString,
    ) -> Result<Model, KeyError> {
        let Sealed { key_id, bytes } = self.keys.seal(&binding(owner, purpose), secret)?;
        Ok(Model { owner, purpose: purpose.into(), key_id, sealed: bytes })
    }

    pub(crate) fn open_row(&self, row: &Model) -> Result<SecretString, KeyError> {
        let sealed = Sealed { key_id: row.key_id.clone(), bytes: row.sealed.clone() };
        self.keys.open(&binding(row.owner, &row.purpose), &sealed)
    }
}
