//! Replies that are kept for a day, so that a retry gets the same answer and repeats nothing.

use std::sync::Arc;

use berth_model::allocation::RequestKey;
use berth_model::{AllocationId, TenantName};
use berth_scheduler::Ledger;
use berth_store::{Owner, Receipt};

use crate::leader::{LeaderState, LookupTime, Slot};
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

/// A call, with the receipts that the database had for its key.
pub(crate) struct LookedUp<T> {
    once: Once<T>,
    stored: Option<(LookupTime, Vec<Receipt>)>,
}

impl<T> LookedUp<T> {
    /// For a call that was looked up by its allocation.
    pub(crate) fn of(self, tenant: Option<&TenantName>) -> Self {
        Self { once: self.once.of(tenant), ..self }
    }
}

impl<T> Clone for LookedUp<T> {
    fn clone(&self) -> Self {
        Self { once: self.once.clone(), stored: self.stored.clone() }
    }
}

impl LeaderState {
    /// Does `work`, unless an earlier call with the same key has.
    pub(crate) fn once<T>(
        &mut self,
        call: LookedUp<T>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Reply<T>> {
        if let Some(reply) = self.reply_to(&call)? {
            return Ok(Reply::Replayed(reply));
        }
        self.caller = call.once.caller;
        let result = work(self)?;
        if let Some((key, encode)) = &call.once.key {
            let is_taken = self.receipt(&call, &key.shared_slot()).is_some();
            let (method, _) = if is_taken { key.own_slot() } else { key.shared_slot() };
            let (owner, key, reply) =
                (Some(key.owner().into()), key.request.clone(), encode(&result));
            self.store_receipt(Receipt { method, owner, key, reply, time: self.now });
        }
        Ok(Reply::New(result))
    }

    pub(crate) fn reply_to<T>(&self, call: &LookedUp<T>) -> Result<Option<Vec<u8>>> {
        let Some((key, (time, _))) = call.once.key().zip(call.stored.as_ref()) else {
            return Ok(None);
        };
        self.recent.check(time)?;
        // An id that 0.1.0 stored has no owner, and stays everyone's for its day.
        let is_own = |receipt: &&Receipt| {
            receipt.key == key.request || receipt.owner.as_ref().is_none_or(|it| it == key.owner())
        };
        let shared = || self.receipt(call, &key.shared_slot()).filter(is_own);
        let receipt = self.receipt(call, &key.own_slot()).or_else(shared);
        receipt.iter().try_for_each(|receipt| key.request.check_repeats(receipt.key.digest))?;
        Ok(receipt.map(|receipt| receipt.reply.clone()))
    }

    fn receipt<'a, T>(&'a self, call: &'a LookedUp<T>, slot: &Slot) -> Option<&'a Receipt> {
        let mut stored = call.stored.iter().flat_map(|(_, receipts)| receipts);
        self.recent.receipt(slot).or_else(|| stored.find(|receipt| receipt.method == slot.0))
    }
}

impl Control {
    /// To be called right before the step. A call about an `allocation` has that one's tenant.
    pub(crate) async fn look_up<T>(
        &self,
        once: Once<T>,
        allocation: Option<AllocationId>,
    ) -> Result<LookedUp<T>> {
        let Some(key) = once.key() else { return Ok(LookedUp { once, stored: None }) };
        let time = self.leader.begin_lookup().await?;
        let owner = allocation.map_or(Owner::Tenant(key.tenant.as_ref()), Owner::TenantOf);
        let receipts = self.store.receipts(key.method, owner, &key.request.id, self.now());
        Ok(LookedUp { stored: Some((time, Box::pin(receipts).await?)), once })
    }

    /// Runs `step` in the decision loop, unless an earlier call with the same key has.
    pub(crate) async fn once<T: Send + 'static>(
        &self,
        once: Once<T>,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Send + 'static,
    ) -> Result<Reply<T>> {
        let call = self.look_up(once, None).await?;
        self.leader.call(|state| state.once(call, step)).await
    }

    /// Like [`Self::once`], for a step that makes an [attempt](LeaderState::attempt).
    pub(crate) async fn once_patiently<T: Send + 'static>(
        &self,
        once: Once<T>,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Clone + Send + 'static,
    ) -> Result<Reply<T>> {
        let call = self.look_up(once, None).await?;
        self.leader.call_patiently(|state| state.once(call, step)).await
    }

    /// For a use case to ask before it calls a cluster, which may have gone down since the first
    /// call, or been changed by it.
    pub(crate) async fn replay<T: 'static>(&self, once: &Once<T>) -> Result<Option<Reply<T>>> {
        match once.key() {
            Some(_) => self.replay_or_check(once, |_| Ok(())).await,
            None => Ok(None),
        }
    }

    /// Also refuses a first call that `check` dooms. Both are one step, or a retry could be refused
    /// for what its first call did in between.
    pub(crate) async fn replay_or_check<T: 'static>(
        &self,
        once: &Once<T>,
        check: impl FnOnce(&Ledger) -> Result<()> + Send + 'static,
    ) -> Result<Option<Reply<T>>> {
        let call = self.look_up(once.clone(), None).await?;
        let step = move |state: &mut LeaderState| match state.reply_to(&call)? {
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
