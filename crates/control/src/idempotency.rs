//! Replies that are kept for a day, so that a retry gets the same answer and repeats nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use berth_model::allocation::RequestKey;
use berth_model::records::IDEMPOTENCY_WINDOW;
use berth_model::{RequestId, TenantName, Timestamp};
use berth_scheduler::Ledger;
use berth_store::Receipt;

use crate::leader::LeaderState;
use crate::{Caller, Control, Result};

/// A request that has an id. Each method has ids of its own, and within it each tenant.
#[derive(Clone, Debug)]
pub struct IdempotencyKey {
    pub method: &'static str,
    pub request: RequestKey,
    /// The use case sets it, with [`Once::of`].
    pub tenant: Option<TenantName>,
}

type Encoder<T> = Arc<dyn Fn(&T) -> Vec<u8> + Send + Sync>;

/// One call of a use case whose result is a `T`: who makes it, and the key, if any, for which it
/// is to happen only once.
///
/// The reply is stored in the same commit as the change, and in the API's own form, which every
/// release can replay. So the API says how to encode it, and decodes it again.
pub struct Once<T> {
    pub(crate) caller: Caller,
    key: Option<(IdempotencyKey, Encoder<T>)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reply<T> {
    New(T),
    /// What an earlier call with the same key was told, as it was encoded then.
    Replayed(Vec<u8>),
}

impl<T> Once<T> {
    pub fn new(
        caller: Caller,
        key: Option<IdempotencyKey>,
        encode: impl Fn(&T) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        Self { caller, key: key.map(|key| (key, Arc::new(encode) as Encoder<T>)) }
    }

    /// For a call that is about a tenant.
    pub(crate) fn of(mut self, tenant: Option<&TenantName>) -> Self {
        if let Some((key, _)) = &mut self.key {
            key.tenant = tenant.cloned();
        }
        self
    }

    pub(crate) fn key(&self) -> Option<&IdempotencyKey> {
        self.key.as_ref().map(|(key, _)| key)
    }
}

impl<T> Clone for Once<T> {
    fn clone(&self) -> Self {
        Self { caller: self.caller, key: self.key.clone() }
    }
}

impl LeaderState {
    /// Does `work`, unless an earlier call with the same key has.
    pub(crate) fn once<T>(
        &mut self,
        once: Once<T>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Reply<T>> {
        if let Some(reply) = self.receipts.reply_to(once.key())? {
            return Ok(Reply::Replayed(reply));
        }
        self.caller = once.caller;
        let result = work(self)?;
        if let Some((key, encode)) = once.key {
            let ((method, _), owner) = (self.receipts.free_slot(&key), Some(key.owner().into()));
            let (key, reply) = (key.request, encode(&result));
            self.store_receipt(Receipt { method, owner, key, reply, time: self.now });
        }
        Ok(Reply::New(result))
    }
}

impl Control {
    /// Runs `step` in the decision loop, unless an earlier call with the same key has.
    pub(crate) async fn once<T: Send + 'static>(
        &self,
        once: Once<T>,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Send + 'static,
    ) -> Result<Reply<T>> {
        self.leader.call(|state| state.once(once, step)).await
    }

    /// For a use case to ask before it calls a cluster, which may have gone down since the first
    /// call, or been changed by it.
    pub(crate) async fn replay<T>(&self, once: &Once<T>) -> Result<Option<Reply<T>>> {
        match once.key() {
            Some(_) => self.replay_or_check(once, |_| Ok(())).await,
            None => Ok(None),
        }
    }

    /// Also refuses a first call that `check` dooms. Both are one step, or a retry could be refused
    /// for what its first call did in between.
    pub(crate) async fn replay_or_check<T>(
        &self,
        once: &Once<T>,
        check: impl FnOnce(&Ledger) -> Result<()> + Send + 'static,
    ) -> Result<Option<Reply<T>>> {
        let key = once.key().cloned();
        let step = move |state: &mut LeaderState| match state.receipts.reply_to(key.as_ref())? {
            None => check(&state.ledger).map(|()| None),
            earlier => Ok(earlier),
        };
        Ok(self.leader.call(step).await?.map(Reply::Replayed))
    }

    /// Like [`Self::once`], for `work` that changes a cluster and not the ledger.
    pub(crate) async fn once_in_cluster<T: Send + 'static>(
        &self,
        once: Once<T>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Reply<T>> {
        match self.replay(&once).await? {
            Some(reply) => Ok(reply),
            None if once.key().is_none() => work.await.map(Reply::New),
            None => {
                let result = work.await?;
                self.once(once, |_| Ok(result)).await
            }
        }
    }
}

type Slot = (String, RequestId);

impl IdempotencyKey {
    fn owner(&self) -> &str {
        self.tenant.as_ref().map_or("", TenantName::as_str)
    }

    /// The only one that 0.1.0 looks in. The first tenant to use an id gets it.
    fn shared_slot(&self) -> Slot {
        (self.method.into(), self.request.id.clone())
    }

    fn own_slot(&self) -> Slot {
        (format!("{}/{}", self.method, self.owner()), self.request.id.clone())
    }
}

#[derive(Default)]
pub(crate) struct Receipts {
    by_slot: HashMap<Slot, Receipt>,
    oldest_first: VecDeque<(Timestamp, Slot)>,
}

impl Receipts {
    fn reply_to(&self, key: Option<&IdempotencyKey>) -> Result<Option<Vec<u8>>> {
        let Some(key) = key else { return Ok(None) };
        // An id that 0.1.0 stored has no owner, and stays everyone's for its day.
        let is_own = |receipt: &&Receipt| {
            receipt.key == key.request || receipt.owner.as_ref().is_none_or(|it| it == key.owner())
        };
        let shared = || self.by_slot.get(&key.shared_slot()).filter(is_own);
        let receipt = self.by_slot.get(&key.own_slot()).or_else(shared);
        receipt.iter().try_for_each(|receipt| key.request.check_repeats(receipt.key.digest))?;
        Ok(receipt.map(|receipt| receipt.reply.clone()))
    }

    fn free_slot(&self, key: &IdempotencyKey) -> Slot {
        let shared = key.shared_slot();
        if self.by_slot.contains_key(&shared) { key.own_slot() } else { shared }
    }

    pub(crate) fn insert(&mut self, receipt: Receipt) {
        let slot = (receipt.method.clone(), receipt.key.id.clone());
        self.oldest_first.push_back((receipt.time, slot.clone()));
        self.by_slot.insert(slot, receipt);
    }

    pub(crate) fn forget_old(&mut self, now: Timestamp) {
        while let Some((_, slot)) =
            self.oldest_first.pop_front_if(|(time, _)| now.since(*time) > IDEMPOTENCY_WINDOW)
        {
            self.by_slot.remove(&slot);
        }
    }
}
