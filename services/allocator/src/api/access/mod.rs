//! What access control knows: the tokens in force, a caller's identity, and the audit log.

mod audit;
mod identity;
mod token_cache;

use std::time::SystemTime;

use berth_model::{Error, Reason};
use uuid::Uuid;

pub(crate) use self::audit::AuditEntry;
pub(crate) use self::identity::Identity;
pub(crate) use self::token_cache::{TokenCache, TokenLookup};

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|_| Error::new(Reason::Internal, "the system gave no random bytes"))?;
    Ok(bytes)
}

/// A version 7 UUID, which sorts by time even within a millisecond.
pub(crate) fn new_id() -> Result<Uuid, Error> {
    let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    let mut rest = random::<10>()?;
    rest[..2].copy_from_slice(&((micros % 1000) as u16).to_be_bytes());
    Ok(uuid::Builder::from_unix_timestamp_millis((micros / 1000) as u64, &rest).into_uuid())
}
