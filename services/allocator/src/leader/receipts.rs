//! Replies that are kept for a day, so that a retry gets the same answer.

use std::collections::{HashMap, VecDeque};

use berth_model::allocation::RequestKey;
use berth_model::records::IDEMPOTENCY_WINDOW;
use berth_model::{Error, Reason, RequestId, Timestamp};
use berth_store::Receipt;
use prost::Message;

/// A request that has an id.
#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    pub(crate) method: &'static str,
    pub(crate) key: RequestKey,
}

type Slot = (String, RequestId);

#[derive(Default)]
pub(super) struct Receipts {
    by_slot: HashMap<Slot, Receipt>,
    oldest_first: VecDeque<(Timestamp, Slot)>,
}

impl Receipts {
    pub(super) fn reply_to<R: Message + Default>(
        &self,
        ticket: &Ticket,
    ) -> Result<Option<R>, Error> {
        let Some(receipt) = self.by_slot.get(&(ticket.method.into(), ticket.key.id.clone())) else {
            return Ok(None);
        };
        ticket.key.check_repeats(receipt.key.digest)?;
        let reply = R::decode(&receipt.reply[..]);
        reply.map(Some).map_err(|error| {
            Error::new(Reason::Internal, format!("a stored reply cannot be read: {error}"))
        })
    }

    pub(super) fn insert(&mut self, receipt: Receipt) {
        let slot = (receipt.method.clone(), receipt.key.id.clone());
        self.oldest_first.push_back((receipt.time, slot.clone()));
        self.by_slot.insert(slot, receipt);
    }

    pub(super) fn forget_old(&mut self, now: Timestamp) {
        while let Some((_, slot)) =
            self.oldest_first.pop_front_if(|(time, _)| now.since(*time) > IDEMPOTENCY_WINDOW)
        {
            self.by_slot.remove(&slot);
        }
    }
}

impl FromIterator<Receipt> for Receipts {
    fn from_iter<I: IntoIterator<Item = Receipt>>(oldest_first: I) -> Self {
        let mut receipts = Self::default();
        oldest_first.into_iter().for_each(|receipt| receipts.insert(receipt));
        receipts
    }
}
