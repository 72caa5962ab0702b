//! Finds out who is calling: by a sealed header, a bearer token or a client certificate.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::SystemTime;

use berth_access::{ANONYMOUS, Credential};
use berth_control::Caller;
use berth_model::{Error, Reason, listed, quote};
use berth_peer::{Delegation, Rejected};
use http::header::AUTHORIZATION;

use super::Request;
use crate::api::Api;
use crate::api::access::{Identity, TokenLookup};
use crate::transport::{ClientCertificate, Connection};

/// What a call shows, before any token is looked up.
enum Presented {
    Nothing,
    Bearer(Credential),
    Certificate(Arc<ClientCertificate>),
    Forwarded(Caller, Option<String>),
    Work(Caller),
}

fn unknown(problem: impl Into<String>) -> Error {
    Error::new(Reason::Unauthenticated, problem)
}

impl Api {
    /// Returns the caller, as far as it is known, and whether it may come in. The request keeps no
    /// secret.
    pub(crate) async fn identify(
        &self,
        request: &mut Request,
    ) -> (Caller, Result<Identity, Error>) {
        let connection = request.extensions().get::<Connection>().cloned().unwrap_or_default();
        let (address, presented) = (connection.address, self.presented(request, connection));
        request.headers_mut().remove(AUTHORIZATION);
        match async { self.verify(presented?, address).await }.await {
            Ok((caller, identity)) => (caller, Ok(identity)),
            Err(error) => (Caller::new(ANONYMOUS, address), Err(error)),
        }
    }

    fn presented(&self, request: &Request, connection: Connection) -> Result<Presented, Error> {
        let (path, headers) = (request.uri().path(), request.headers());
        if path.starts_with("/grpc.health.v1.Health/") {
            return Ok(Presented::Nothing);
        }
        let sealed = headers.get(berth_peer::HEADER).map(|header| {
            let header = header.to_str().unwrap_or_default();
            Delegation::open(&self.control.store, path, header, berth_runtime::now())
        });
        match sealed {
            Some(Ok(Delegation::Work { caller })) => {
                return Ok(Presented::Work(Caller::parse(&caller)));
            }
            Some(Err(Rejected::Stale)) => {
                let problem = "the call was passed on over a minute ago, or the clocks of Berth's \
                               machines differ by that much";
                return Err(Error::new(Reason::NoLeader, problem));
            }
            _ if path.starts_with("/berth.internal.") => {
                return Err(unknown("only Berth's own processes may call this"));
            }
            Some(Ok(Delegation::Forward { caller, token })) => {
                return Ok(Presented::Forwarded(Caller::parse(&caller), token));
            }
            Some(Err(Rejected::Foreign)) | None => {}
        }

        let certificate = connection.certificate;
        match &certificate {
            // A connection can outlast the certificate that it was made with.
            Some(shown) if shown.end < SystemTime::now() => {
                return Err(unknown("the client certificate has expired"));
            }
            None if self.policy.needs_certificate => {
                return Err(unknown("a client certificate is required"));
            }
            _ => {}
        }
        match (headers.get(AUTHORIZATION), certificate) {
            _ if !self.policy.needs_token => Ok(Presented::Nothing),
            (Some(header), _) => {
                let credential = header.to_str().ok().and_then(Credential::of_header);
                let problem = "the authorization header is not `Bearer` and one of Berth's tokens";
                credential.map(Presented::Bearer).ok_or_else(|| unknown(problem))
            }
            (None, Some(certificate)) => Ok(Presented::Certificate(certificate)),
            (None, None) if sealed.is_some() => {
                Err(unknown("the call was not sealed for this RPC with one of BERTH_KEYS"))
            }
            (None, None) => Err(unknown("a token is required, as `authorization: Bearer TOKEN`")),
        }
    }

    async fn verify(
        &self,
        presented: Presented,
        address: Option<IpAddr>,
    ) -> Result<(Caller, Identity), Error> {
        let token = match presented {
            Presented::Nothing => return Ok((Caller::new(ANONYMOUS, address), Identity::Anybody)),
            Presented::Work(caller) => return Ok((caller, Identity::Worker)),
            Presented::Forwarded(caller, None) if !self.policy.needs_token => {
                return Ok((caller, Identity::Anybody));
            }
            Presented::Forwarded(caller, id) => {
                let id = id.and_then(|id| id.parse().ok());
                let id = id.ok_or_else(|| unknown("the replica that leads requires a token"))?;
                return Ok((caller, Identity::Token(self.tokens.find_again(id).await?)));
            }
            Presented::Bearer(credential) => {
                let found = self.tokens.find(&TokenLookup::Any([credential].into())).await?;
                found.ok_or_else(|| unknown("the token is unknown, or has been revoked"))?
            }
            Presented::Certificate(shown) => {
                let found =
                    self.tokens.find(&TokenLookup::Any(Arc::clone(&shown.credentials))).await?;
                found.ok_or_else(|| {
                    let names = listed(shown.names.iter().map(|name| quote(name)));
                    unknown(format!("no token gives a role to the client certificate {names}"))
                })?
            }
        };
        Ok((Caller::new(&token.name, address), Identity::Token(token)))
    }
}
