//! Storing and revoking tokens. Any replica may, and so may `berth token init`, with no server.

use berth_access::TokenName;
use berth_model::{Error, Reason, RequestId, Timestamp, quote};
use berth_store::{Store, TokenKey, TokenRecord};

use crate::Result;

/// Returns the stored token. A retry gets the first call's token, which takes the new secret,
/// since the old one was never stored. `certificate` is the name that the token is for, if any.
pub async fn create(store: &Store, new: TokenRecord, certificate: &str) -> Result<TokenRecord> {
    if store.insert_token(new.clone()).await? {
        return Ok(new);
    }
    if let Some(key) = &new.request
        && let Some(earlier) = store.token(TokenKey::MadeBy(&key.id)).await?
    {
        key.check_repeats(earlier.request.as_ref().map_or(0, |earlier| earlier.digest))?;
        if !store.rekey_token(earlier.id, &new.credential).await? {
            let problem = "the token that this request made has been revoked since";
            return Err(Error::new(Reason::ForbiddenTransition, problem));
        }
        return Ok(earlier);
    }
    let name = &new.name;
    let problem = match store.token(TokenKey::Named(name)).await? {
        Some(TokenRecord { revoke_time: None, .. }) => {
            format!("there is already a token named {name}: revoke it, or choose another name")
        }
        _ => format!("another token is for the certificate {}", quote(certificate)),
    };
    Err(Error::new(Reason::NameTaken, problem))
}

/// A retry gets the token that the first call revoked, and spares a newer one of the same name.
pub async fn revoke(
    store: &Store,
    name: &TokenName,
    request_id: Option<RequestId>,
    now: Timestamp,
) -> Result<TokenRecord> {
    let mut earlier = None;
    if let Some(id) = &request_id {
        earlier = store.token(TokenKey::RevokedBy(id)).await?;
    }
    let mut record = match earlier {
        Some(earlier) if earlier.name != name.as_str() => {
            let problem = "was used to revoke another token";
            return Err(Error::new(Reason::RequestIdReused, problem).at("request_id"));
        }
        Some(earlier) => earlier,
        None => store.token(TokenKey::Named(name.as_str())).await?.ok_or_else(|| {
            Error::new(Reason::TokenNotFound, format!("there is no token named {name}"))
        })?,
    };
    store.revoke_token(record.id, request_id.as_ref(), now).await?;
    record.revoke_time.get_or_insert(now);
    Ok(record)
}
