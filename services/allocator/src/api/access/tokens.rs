//! Making, listing and revoking tokens.

use std::time::Duration;

use berth_access::{Credential, Grant, Owner, TokenName};
use berth_model::{AtField, Error, Reason, RequestId, quote};
use berth_proto::{timestamp, v1};
use berth_store::{Store, TokenKey, TokenRecord};
use prost::Message;
use secrecy::{ExposeSecret, SecretString};

use super::audit::Entry;
use super::{Access, Caller, Identity, decode, new_id, random};
use crate::api::paging::Page;
use crate::api::parse;
use crate::api::status::Refusal;

const MAX_TTL: Duration = Duration::from_hours(100 * 366 * 24);

fn render(record: &TokenRecord) -> Result<v1::Token, Error> {
    Ok(v1::Token { revoke_time: record.revoke_time.map(timestamp), ..decode(&record.body)? })
}

/// A token that has been checked but not stored, and its secret.
fn draft(
    request: v1::CreateTokenRequest,
    caller: Caller,
) -> Result<(TokenRecord, SecretString), Error> {
    let key = parse::request_key(&request.request_id, &request)?;
    let token = request.token.ok_or_else(|| Error::invalid("token", "is required"))?;
    let name: TokenName = token.name.parse().at("token.name")?;
    Grant::of(&token)?;
    let ttl = request.ttl.map(|ttl| Duration::try_from(ttl).unwrap_or_default());
    if ttl.is_some_and(|ttl| ttl.is_zero() || ttl > MAX_TTL) {
        return Err(Error::invalid("ttl", "must be above zero, and at most 100 years"));
    }
    let (credential, secret) = match &*token.certificate {
        "" => berth_access::new_secret(&random()?),
        name => (Credential::of_certificate(name).at("token.certificate")?, "".into()),
    };
    let (id, now) = (new_id()?, berth_runtime::now());
    let token = v1::Token {
        id: id.to_string(),
        creator: caller.to_string(),
        create_time: Some(timestamp(now)),
        expire_time: ttl.map(|ttl| timestamp(now + ttl)),
        revoke_time: None,
        ..token
    };
    let (name, credential) = (name.to_string(), credential.as_str().into());
    let body = token.encode_to_vec();
    Ok((TokenRecord { id, name, credential, request: key, revoke_time: None, body }, secret))
}

async fn insert(store: &Store, new: TokenRecord) -> Result<v1::Token, Refusal> {
    if store.insert_token(new.clone()).await? {
        return Ok(render(&new)?);
    }
    if let Some(key) = &new.request
        && let Some(earlier) = store.token(TokenKey::MadeBy(&key.id)).await?
    {
        key.check_repeats(earlier.request.as_ref().map_or(0, |earlier| earlier.digest))?;
        if !store.rekey_token(earlier.id, &new.credential).await? {
            let problem = "the token that this request made has been revoked since";
            return Err(Error::new(Reason::ForbiddenTransition, problem).into());
        }
        return Ok(render(&earlier)?);
    }
    let namesake = store.token(TokenKey::Named(&new.name)).await?;
    let problem = match namesake.filter(|other| other.revoke_time.is_none()) {
        Some(_) => format!(
            "there is already a token named {}: revoke it, or choose another name",
            new.name
        ),
        None => {
            format!("another token is for the certificate {}", quote(&render(&new)?.certificate))
        }
    };
    Err(Error::new(Reason::NameTaken, problem).into())
}

/// Makes an admin's token on the storage itself, for someone who has none to call with. Returns
/// its secret.
pub async fn create_first_token(store: &Store, name: &str) -> Result<SecretString, Error> {
    let token = v1::Token { name: name.into(), role: v1::Role::Admin.into(), ..Default::default() };
    let request = v1::CreateTokenRequest { token: Some(token), ..Default::default() };
    let caller = Caller::new("berth", None);
    let (record, secret) = draft(request, caller)?;
    let fields = [("token.name", name), ("token.role", v1::Role::Admin.as_str_name())];
    let fields = fields.into_iter().map(|(path, text)| (path.into(), text.into())).collect();
    let entry = Entry::new("CreateToken", caller, &Identity::Anybody, Owner::default(), fields)?;
    entry.save(store).await?;
    let outcome = insert(store, record).await;
    entry.close(store, outcome.clone().err().map(Into::into).as_ref()).await;
    Ok(outcome.map(|_| secret)?)
}

impl Access {
    pub(super) async fn create(
        &self,
        request: v1::CreateTokenRequest,
        caller: Caller,
    ) -> Result<v1::CreateTokenResponse, Refusal> {
        let (record, secret) = draft(request, caller)?;
        let token = insert(&self.store, record).await?;
        let mut warnings = Vec::new();
        if !self.policy.needs_token {
            warnings.push("authentication is off, so tokens limit nobody yet".into());
        } else if !token.certificate.is_empty() && !self.policy.takes_certificates {
            warnings.push("BERTH_TLS_CLIENT_CA_FILE is not set, so no certificate is taken".into());
        }
        let secret = secret.expose_secret().into();
        Ok(v1::CreateTokenResponse { token: Some(token), secret, warnings })
    }

    pub(super) async fn list(
        &self,
        request: v1::ListTokensRequest,
    ) -> Result<v1::ListTokensResponse, Refusal> {
        let query = v1::ListTokensRequest { page_size: 0, page_token: String::new(), ..request };
        let page = Page::parse(request.page_size, &request.page_token, &query)?;
        let stored = self.store.tokens(query.show_revoked, page.after, page.limit()).await?;
        let tokens = stored.iter().map(render).collect::<Result<Vec<_>, _>>()?;
        let (tokens, next_page_token) = page.fill(tokens, |token| token.id.clone());
        Ok(v1::ListTokensResponse { tokens, next_page_token })
    }

    pub(super) async fn revoke(
        &self,
        request: v1::RevokeTokenRequest,
    ) -> Result<v1::RevokeTokenResponse, Refusal> {
        let name: TokenName = request.name.parse().at("name")?;
        let request_id = parse::optional::<RequestId>(&request.request_id, "request_id")?;
        let mut found = None;
        if let Some(id) = &request_id {
            found = self.store.token(TokenKey::RevokedBy(id)).await?;
        }
        let mut record = match found {
            Some(earlier) if earlier.name != name.as_str() => {
                let problem = "was used to revoke another token";
                return Err(Error::new(Reason::RequestIdReused, problem).at("request_id").into());
            }
            Some(earlier) => earlier,
            None => self.store.token(TokenKey::Named(name.as_str())).await?.ok_or_else(|| {
                Error::new(Reason::TokenNotFound, format!("there is no token named {name}"))
            })?,
        };
        let now = berth_runtime::now();
        self.store.revoke_token(record.id, request_id.as_ref(), now).await?;
        record.revoke_time.get_or_insert(now);
        // So that this replica refuses it from the answer on. If this fails, it refuses every token.
        self.directory.catch_up().await.ok();
        Ok(v1::RevokeTokenResponse { token: Some(render(&record)?) })
    }
}
