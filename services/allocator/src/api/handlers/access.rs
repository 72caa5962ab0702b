//! `AccessService`.

use std::time::Duration;

use berth_access::{Credential, Grant, Owner, TokenName};
use berth_control::messages::decode;
use berth_control::{Caller, Result, tokens};
use berth_model::{AtField, Error, quote};
use berth_proto::{timestamp, v1};
use berth_store::{AuditKeys, Store, TokenRecord};
use prost::Message;
use secrecy::{ExposeSecret, SecretString};

use super::{Call, service};
use crate::api::access::{AuditEntry, Identity, new_id, random};
use crate::api::paging::page;
use crate::api::parse;
use crate::api::status::status;

const MAX_TTL: Duration = Duration::from_hours(100 * 366 * 24);

service!(v1::AccessService { CreateToken, ListTokens, RevokeToken, ListAuditEvents });

fn render(record: &TokenRecord) -> Result<v1::Token> {
    let revoke_time = record.revoke_time.map(timestamp);
    Ok(v1::Token { revoke_time, ..decode(&record.body, "record")? })
}

/// A token that has been checked but not stored, and its secret.
fn draft(request: &v1::CreateTokenRequest, caller: Caller) -> Result<(TokenRecord, SecretString)> {
    let key = parse::request_key(&request.request_id, request)?;
    let token = request.token.clone().ok_or_else(|| Error::invalid("token", "is required"))?;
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

/// Makes an admin's token on the storage itself, for someone who has none to call with. Returns
/// its secret.
pub async fn create_first_token(store: &Store, name: &str) -> Result<SecretString> {
    let token = v1::Token { name: name.into(), role: v1::Role::Admin.into(), ..Default::default() };
    let request = v1::CreateTokenRequest { token: Some(token), ..Default::default() };
    let caller = Caller::new("berth", None);
    let (record, secret) = draft(&request, caller)?;
    let fields = [("token.name", name), ("token.role", v1::Role::Admin.as_str_name())];
    let fields = fields.into_iter().map(|(path, text)| (path.into(), text.into())).collect();
    let entry =
        AuditEntry::new("CreateToken", caller, &Identity::Anybody, Owner::default(), fields)?;
    entry.save(store).await?;
    let outcome = tokens::create(store, record, "").await;
    entry.close(store, outcome.as_ref().err().cloned().map(status).as_ref()).await;
    outcome.map(|_| secret)
}

async fn create_token(
    call: Call<'_>,
    request: v1::CreateTokenRequest,
) -> Result<v1::CreateTokenResponse> {
    let (record, secret) = draft(&request, call.caller)?;
    let certificate = request.token.unwrap_or_default().certificate;
    let token = render(&tokens::create(&call.control.store, record, &certificate).await?)?;
    let mut warnings = Vec::new();
    if !call.api.policy.needs_token {
        warnings.push("authentication is off, so tokens limit nobody yet".into());
    } else if !certificate.is_empty() && !call.api.policy.takes_certificates {
        warnings.push("BERTH_TLS_CLIENT_CA_FILE is not set, so no certificate is taken".into());
    }
    let secret = secret.expose_secret().into();
    Ok(v1::CreateTokenResponse { token: Some(token), secret, warnings })
}

async fn list_tokens(
    call: Call<'_>,
    mut request: v1::ListTokensRequest,
) -> Result<v1::ListTokensResponse> {
    let page = page!(request)?;
    let stored = call.control.store.tokens(request.show_revoked, page.after, page.limit()).await?;
    let tokens = stored.iter().map(render).collect::<Result<Vec<_>>>()?;
    let (tokens, next_page_token) = page.fill(tokens, |token| token.id.clone());
    Ok(v1::ListTokensResponse { tokens, next_page_token })
}

async fn revoke_token(
    call: Call<'_>,
    request: v1::RevokeTokenRequest,
) -> Result<v1::RevokeTokenResponse> {
    let name = request.name.parse().at("name")?;
    let request_id = parse::optional(&request.request_id, "request_id")?;
    let record = tokens::revoke(&call.control.store, &name, request_id, call.control.now()).await?;
    // So that this replica refuses it from the answer on. If this fails, it refuses every token.
    call.api.tokens.catch_up().await.ok();
    Ok(v1::RevokeTokenResponse { token: Some(render(&record)?) })
}

async fn list_audit_events(
    call: Call<'_>,
    mut request: v1::ListAuditEventsRequest,
) -> Result<v1::ListAuditEventsResponse> {
    let mut audited = berth_access::rpcs().filter(|rpc| rpc.is_audited());
    if !request.method.is_empty() && !audited.any(|rpc| rpc.name() == request.method) {
        let problem =
            format!("{} is not an audited RPC, such as DeleteCluster", quote(&request.method));
        return Err(Error::invalid("method", problem));
    }
    if request.caller.contains(|c: char| c == '@' || c.is_control()) {
        return Err(Error::invalid("caller", "must be a token's name, with no address"));
    }
    let filter = AuditKeys {
        caller: parse::optional(&request.caller, "caller")?,
        method: parse::optional(&request.method, "method")?,
        cluster: parse::optional(&request.cluster, "cluster")?,
        tenant: parse::optional(&request.tenant, "tenant")?,
    };
    let start = parse::time(request.start_time, "start_time")?.unwrap_or_default();
    let page = page!(request)?;
    let bodies = call.control.store.audit_events(&filter, start, page.after, page.limit()).await?;
    let events: Result<Vec<v1::AuditEvent>> =
        bodies.iter().map(|it| decode(it, "record")).collect();
    let (events, next_page_token) = page.fill(events?, |event| event.id.clone());
    Ok(v1::ListAuditEventsResponse { events, next_page_token })
}
