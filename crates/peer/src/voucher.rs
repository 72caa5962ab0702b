//! The header by which one of Berth's processes says whom it calls for. It is sealed for one RPC
//! and one minute, so a copy is soon worthless.

use std::time::{Duration, SystemTime};

use berth_model::Timestamp;
use berth_store::Store;
use serde::{Deserialize, Serialize};

pub const HEADER: &str = "berth-forwarded";
/// Either way, since the two machines' clocks differ.
const LIFETIME: Duration = Duration::from_mins(1);

/// Why one process calls another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delegation {
    /// A replica passes a call on. The leader judges it by the first caller's token.
    Forward {
        caller: String,
        /// The id of its token, if it needed one.
        token: Option<String>,
    },
    /// A worker does what was allowed when its operation was started.
    Work { caller: String },
}

/// Why a header counts for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejected {
    /// It was not sealed for this RPC with one of these keys.
    Foreign,
    /// It was, but not within a minute of now.
    Stale,
}

fn purpose(path: &str) -> String {
    format!("call to {path}")
}

impl Delegation {
    /// The header for a call, made now, to the RPC at `path`.
    pub fn seal(&self, store: &Store, path: &str) -> Option<String> {
        self.seal_at(store, path, SystemTime::now().into())
    }

    /// The same, for a call made at `time`.
    pub fn seal_at(&self, store: &Store, path: &str, time: Timestamp) -> Option<String> {
        store.vouch(&purpose(path), &serde_json::to_string(&(time, self)).ok()?).ok()
    }

    /// Reads the header of a call to the RPC at `path`.
    pub fn open(store: &Store, path: &str, header: &str, now: Timestamp) -> Result<Self, Rejected> {
        let text = store.read_voucher(&purpose(path), header).ok_or(Rejected::Foreign)?;
        let (time, delegation): (Timestamp, Self) =
            serde_json::from_str(&text).map_err(|_| Rejected::Foreign)?;
        (now.since(time).max(time.since(now)) <= LIFETIME)
            .then_some(delegation)
            .ok_or(Rejected::Stale)
    }
}
