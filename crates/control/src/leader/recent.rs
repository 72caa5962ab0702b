//! What the leader remembers of request ids: the last few seconds, and no more.
//!
//! A call looks its id up in the database before its step, and a step sees what is newer than that
//! here. Nothing is forgotten until it has been committed, and a call whose lookup is older than that
//! commit is refused. So between the two a call misses nothing.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::records::IDEMPOTENCY_WINDOW;
use berth_model::{Error, Reason, RequestId, Timestamp};
use berth_scheduler::Ledger;
use berth_store::Receipt;
use tokio::time::Instant;

use crate::Result;

/// A call has at least this long from its lookup to its step.
const ROUND: Duration = Duration::from_secs(5);

/// A receipt's method and request id.
pub(crate) type Slot = (String, RequestId);

/// What callers' tasks can see of one term.
#[derive(Default)]
pub(super) struct Progress {
    commits: AtomicU64,
    /// Whether every allocation of the last day is in memory.
    has_every_allocation: AtomicBool,
}

/// Taken before a lookup, to show how recent that is.
#[derive(Clone)]
pub(crate) struct LookupTime {
    term: Arc<Progress>,
    commits: u64,
    /// If not, an `Allocate` needs no lookup.
    pub(crate) may_lack_allocations: bool,
}

impl Progress {
    pub(super) fn now(self: &Arc<Self>) -> LookupTime {
        // In this order, since the flag falls before the commit that a later check asks for.
        let commits = self.commits.load(SeqCst);
        let may_lack_allocations = !self.has_every_allocation.load(SeqCst);
        LookupTime { term: Arc::clone(self), commits, may_lack_allocations }
    }
}

/// What is forgotten at the end of a round.
#[derive(Default)]
struct Leaving {
    receipts: HashMap<Slot, Receipt>,
    allocations: Vec<Arc<Allocation>>,
    /// All of it is in the database from this commit on.
    commit: u64,
}

pub(crate) struct Recent {
    progress: Arc<Progress>,
    receipts: HashMap<Slot, Receipt>,
    leaving: Leaving,
    round_end: Instant,
    /// A lookup from before this commit may have missed something that is no longer here.
    horizon: u64,
    /// When an allocation was last left to the database before its day was over.
    overflow_time: Option<Timestamp>,
}

impl Recent {
    pub(super) fn new(progress: Arc<Progress>, ledger: &Ledger, now: Timestamp) -> Self {
        let overflow_time = ledger.is_at_idle_limit().then_some(now);
        progress.has_every_allocation.store(overflow_time.is_none(), SeqCst);
        let (receipts, leaving, round_end) =
            (HashMap::new(), Leaving::default(), Instant::now() + ROUND);
        Self { progress, receipts, leaving, round_end, horizon: 0, overflow_time }
    }

    pub(crate) fn check(&self, lookup: &LookupTime) -> Result<()> {
        if Arc::ptr_eq(&lookup.term, &self.progress) && lookup.commits >= self.horizon {
            return Ok(());
        }
        Err(Error::new(Reason::Overloaded, "the call waited too long for its turn"))
    }

    pub(crate) fn receipt(&self, slot: &Slot) -> Option<&Receipt> {
        self.receipts.get(slot).or_else(|| self.leaving.receipts.get(slot))
    }

    pub(super) fn insert(&mut self, receipt: Receipt) {
        self.receipts.insert((receipt.method.clone(), receipt.key.id.clone()), receipt);
    }

    /// For each batch that has been committed, or had nothing to commit.
    pub(super) fn count_commit(&self) {
        self.progress.commits.fetch_add(1, SeqCst);
    }

    /// To be called just before a batch is taken, with no commit in flight.
    pub(super) fn forget_old(&mut self, ledger: &mut Ledger, now: Timestamp) {
        if Instant::now() < self.round_end {
            return;
        }
        let left = mem::take(&mut self.leaving);
        if !left.receipts.is_empty() || !left.allocations.is_empty() {
            self.horizon = left.commit;
        }
        ledger.forget(left.allocations);

        let (receipts, allocations) = (mem::take(&mut self.receipts), ledger.surplus());
        if !allocations.is_empty() {
            self.overflow_time = Some(now);
        }
        let is_whole = self.overflow_time.is_none_or(|time| now.since(time) > IDEMPOTENCY_WINDOW);
        self.progress.has_every_allocation.store(is_whole, SeqCst);
        let commit = self.progress.commits.load(SeqCst) + 1;
        (self.leaving, self.round_end) =
            (Leaving { receipts, allocations, commit }, Instant::now() + ROUND);
    }
}
