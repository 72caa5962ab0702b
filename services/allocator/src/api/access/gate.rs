//! Finds out who is calling: by a sealed header, a bearer token or a client certificate.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::SystemTime;

use berth_access::{ANONYMOUS, Credential};
use berth_model::{Error, Reason, listed, quote};
use berth_peer::{Errand, Unusable};
use berth_store::Store;
use http::header::AUTHORIZATION;
use tonic::body::Body;

use super::directory::{Directory, Key};
use super::{Caller, Identity};
use crate::transport::{ClientCertificate, Connection, Policy};

type Request = http::Request<Body>;

pub(in crate::api) struct Gate {
    store: Store,
    directory: Arc<Directory>,
    policy: Policy,
}

/// What a call shows, before any token is looked up.
enum Claim {
    Nothing,
    Bearer(Credential),
    Certificate(Arc<ClientCertificate>),
    Forwarded(Caller, Option<String>),
    Work(Caller),
}

fn unknown(problem: impl Into<String>) -> Error {
    Error::new(Reason::Unauthenticated, problem)
}

impl Gate {
    pub(super) fn new(store: Store, directory: Arc<Directory>, policy: Policy) -> Self {
        Self { store, directory, policy }
    }

    /// Returns the caller, as far as it is known, and whether it may come in. The request keeps no
    /// secret.
    pub(in crate::api) async fn identify(
        &self,
        request: &mut Request,
    ) -> (Caller, Result<Identity, Error>) {
        let connection = request.extensions().get::<Connection>().cloned().unwrap_or_default();
        let (address, claim) = (connection.address, self.claim(request, connection));
        request.headers_mut().remove(AUTHORIZATION);
        match async { self.verify(claim?, address).await }.await {
            Ok((caller, identity)) => (caller, Ok(identity)),
            Err(error) => (Caller::new(ANONYMOUS, address), Err(error)),
        }
    }

    fn claim(&self, request: &Request, connection: Connection) -> Result<Claim, Error> {
        let (path, headers) = (request.uri().path(), request.headers());
        if path.starts_with("/grpc.health.v1.Health/") {
            return Ok(Claim::Nothing);
        }
        let sealed = headers.get(berth_peer::HEADER).map(|header| {
            let header = header.to_str().unwrap_or_default();
            Errand::open(&self.store, path, header, berth_runtime::now())
        });
        match sealed {
            Some(Ok(Errand::Work { caller })) => return Ok(Claim::Work(Caller::read(&caller))),
            Some(Err(Unusable::Stale)) => {
                let problem = "the call was passed on over a minute ago, or the clocks of Berth's \
                               machines differ by that much";
                return Err(Error::new(Reason::NoLeader, problem));
            }
            _ if path.starts_with("/berth.internal.") => {
                return Err(unknown("only Berth's own processes may call this"));
            }
            Some(Ok(Errand::Forward { caller, token })) => {
                return Ok(Claim::Forwarded(Caller::read(&caller), token));
            }
            Some(Err(Unusable::Foreign)) | None => {}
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
            _ if !self.policy.needs_token => Ok(Claim::Nothing),
            (Some(header), _) => {
                let credential = header.to_str().ok().and_then(Credential::of_header);
                let problem = "the authorization header is not `Bearer` and one of Berth's tokens";
                credential.map(Claim::Bearer).ok_or_else(|| unknown(problem))
            }
            (None, Some(certificate)) => Ok(Claim::Certificate(certificate)),
            (None, None) if sealed.is_some() => {
                Err(unknown("the call was not sealed for this RPC with one of BERTH_KEYS"))
            }
            (None, None) => Err(unknown("a token is required, as `authorization: Bearer TOKEN`")),
        }
    }

    async fn verify(
        &self,
        claim: Claim,
        address: Option<IpAddr>,
    ) -> Result<(Caller, Identity), Error> {
        let token = match claim {
            Claim::Nothing => return Ok((Caller::new(ANONYMOUS, address), Identity::Anybody)),
            Claim::Work(caller) => return Ok((caller, Identity::Worker)),
            Claim::Forwarded(caller, None) if !self.policy.needs_token => {
                return Ok((caller, Identity::Anybody));
            }
            Claim::Forwarded(caller, id) => {
                let id = id.and_then(|id| id.parse().ok());
                let id = id.ok_or_else(|| unknown("the replica that leads requires a token"))?;
                return Ok((caller, Identity::Token(self.directory.find_again(id).await?)));
            }
            Claim::Bearer(credential) => {
                let found = self.directory.find(&Key::Any([credential].into())).await?;
                found.ok_or_else(|| unknown("the token is unknown, or has been revoked"))?
            }
            Claim::Certificate(shown) => {
                let found = self.directory.find(&Key::Any(Arc::clone(&shown.credentials))).await?;
                found.ok_or_else(|| {
                    let names = listed(shown.names.iter().map(|name| quote(name)));
                    unknown(format!("no token gives a role to the client certificate {names}"))
                })?
            }
        };
        Ok((Caller::new(&token.name, address), Identity::Token(token)))
    }
}
