//! How Berth's processes reach and recognise each other, with no certificates of their own. The
//! leader is known by a key that it names in its lease, and a caller by what it seals with
//! `BERTH_KEYS`.

mod key;
mod voucher;

pub use self::key::{PeerKey, SERVER_NAME, endpoint, provider};
pub use self::voucher::{Delegation, HEADER, Rejected};
