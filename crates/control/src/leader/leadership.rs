//! Where the ledger's one writer is, as far as this replica knows.

use std::sync::Arc;
use std::time::Duration;

use berth_store::Incumbent;
use tokio::sync::mpsc;
use tonic::transport::Channel;

use super::Job;
use super::recent::Progress;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Pings notice a leader that has frozen or vanished, which a quiet stream would not.
const PING_EVERY: Duration = Duration::from_secs(5);
/// All forwarded calls share a connection. Its window has room for that of every watch, so that
/// callers who stop reading cannot hold up the others' replies.
const STREAM_WINDOW: u32 = 128 << 10;
const CONNECTION_WINDOW: u32 = 1 << 30;

#[derive(Clone)]
pub(super) enum Leadership {
    Vacant,
    /// The current term's queue, and how far it has come.
    Here(mpsc::Sender<Job>, Arc<Progress>),
    Elsewhere(Peer),
}

/// Another replica, which leads.
#[derive(Clone)]
pub struct Peer {
    pub(super) holder: String,
    pub(super) epoch: i64,
    pub address: String,
    pub channel: Channel,
}

impl Peer {
    pub(super) fn of(Incumbent { holder, lease }: &Incumbent) -> Option<Self> {
        let endpoint = berth_peer::endpoint(holder)?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_EVERY)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        let (address, channel) = (holder.address.clone(), endpoint.connect_lazy());
        Some(Self { holder: holder.id.clone(), epoch: lease.epoch, address, channel })
    }
}
