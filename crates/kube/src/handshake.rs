//! Dials one member of a control plane, and reads the certificate that it serves.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_model::Timestamp;
use berth_model::checks::{MemberAddress, TokenExpiry};
use http::{HeaderValue, Uri, header};
use kube::Config;
use kube::config::AuthInfo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::client::{DEADLINE, within};
use crate::dialer::build;
use crate::kubeconfig::token::Claims;
use crate::tls::tls_config;
use crate::{ClusterClient, ClusterError, Dialer, Kubeconfig};

/// Pods reach the API by it, so every distribution's API servers have it.
const IN_CLUSTER_NAME: &str = "kubernetes.default.svc";

/// Whom a member is asked as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Anonymous,
    /// The kubeconfig's user.
    Berth,
}

/// A kubeconfig that the dialer has accepted, for dialling its cluster by other ways than its URL.
pub struct Handshaker {
    config: Config,
    token_expiry: TokenExpiry,
}

impl Dialer {
    /// Checks the kubeconfig as [`Self::connect`] does. It dials nothing.
    pub fn handshaker(&self, kubeconfig: &Kubeconfig) -> Result<Handshaker, ClusterError> {
        let config = self.config(kubeconfig)?;
        Ok(Handshaker { config, token_expiry: token_expiry(kubeconfig.user.token.trim()) })
    }
}

impl Handshaker {
    /// The kubeconfig's certificate authorities, as DER.
    pub fn authorities(&self) -> &[Vec<u8>] {
        self.config.root_cert.as_deref().unwrap_or_default()
    }

    /// The kubeconfig's client certificate, as DER.
    pub fn client_certificate(&self) -> Option<Vec<u8>> {
        let pem = STANDARD.decode(self.config.auth_info.client_certificate_data.as_ref()?).ok()?;
        Some(CertificateDer::from_pem_slice(&pem).ok()?.to_vec())
    }

    /// When the kubeconfig's token ends.
    pub fn token_expiry(&self) -> TokenExpiry {
        self.token_expiry
    }

    /// The host and port in the kubeconfig's URL.
    pub fn server(&self) -> (&str, u16) {
        let url = &self.config.cluster_url;
        (url.host().unwrap_or_default().trim_matches(['[', ']']), url.port_u16().unwrap_or(443))
    }

    /// Whether the kubeconfig's URL is one of TLS.
    pub fn has_tls(&self) -> bool {
        self.config.cluster_url.scheme_str() == Some("https")
    }

    /// The names that a member's certificate may have, the kubeconfig's first. A member's own
    /// address is not one: the same authority signs kubelets' certificates for their addresses.
    pub fn server_names(&self) -> [&str; 2] {
        [self.config.tls_server_name.as_deref().unwrap_or(self.server().0), IN_CLUSTER_NAME]
    }

    /// A client for the member at `address`. It sends nothing until the member has shown a
    /// certificate for `server_name` from the kubeconfig's own authority, whatever
    /// `insecure-skip-tls-verify` says, and it keeps no connection open.
    pub async fn member(
        &self,
        address: &MemberAddress,
        server_name: &str,
        caller: Caller,
    ) -> Result<ClusterClient, ClusterError> {
        if self.authorities().is_empty() {
            let problem = "the kubeconfig has no certificate authority to verify a member with";
            return Err(ClusterError::Tls(problem.into()));
        }
        let mut config = self.config.clone();
        let server = format!("https://{address}").parse::<Uri>();
        config.cluster_url = server.map_err(|error| ClusterError::Name(error.to_string()))?;
        config.tls_server_name = Some(server_name.into());
        config.accept_invalid_certs = false;
        config.headers.push((header::CONNECTION, HeaderValue::from_static("close")));
        if caller == Caller::Anonymous {
            config.auth_info = AuthInfo::default();
        }
        build(config).await
    }

    /// The certificate, as DER, that is served at `address` for `server_name`. It is not verified,
    /// since an expired one is the one that most needs showing; nothing is sent to its holder.
    pub async fn serving_certificate(
        &self,
        address: (&str, u16),
        server_name: &str,
    ) -> Result<Vec<u8>, ClusterError> {
        if self.config.proxy_url.is_some() {
            return Err(ClusterError::Tls("a certificate cannot be read through a proxy".into()));
        }
        let name = ServerName::try_from(server_name.to_owned())
            .map_err(|error| ClusterError::Tls(error.to_string()))?;
        let mut unverified = Config::new(self.config.cluster_url.clone());
        unverified.accept_invalid_certs = true;
        let config = tls_config(&unverified)?;
        let failure = |error: std::io::Error| ClusterError::of_transport(&error);
        within(DEADLINE, "shake hands", async {
            let stream = TcpStream::connect(address).await.map_err(failure)?;
            let connector = TlsConnector::from(Arc::new(config));
            let stream = connector.connect(name, stream).await.map_err(failure)?;
            let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            leaf.map(|leaf| leaf.to_vec())
                .ok_or_else(|| ClusterError::Tls("the server showed no certificate".into()))
        })
        .await?
    }
}

fn token_expiry(token: &str) -> TokenExpiry {
    match Claims::of(token) {
        _ if token.is_empty() => TokenExpiry::NoToken,
        None => TokenExpiry::Opaque,
        Some(Claims { exp: None, .. }) => TokenExpiry::Never,
        Some(Claims { exp: Some(seconds), .. }) => {
            TokenExpiry::At(Timestamp((seconds * 1e3) as i64))
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;

    use super::*;

    #[test]
    fn only_a_jwt_with_an_expiry_claim_has_a_known_end() {
        let jwt = |claims: &str| token_expiry(&format!("e30.{}.x", URL_SAFE_NO_PAD.encode(claims)));
        assert_eq!(jwt(r#"{"exp":1800000000}"#), TokenExpiry::At(Timestamp(1_800_000_000_000)));
        assert_eq!(jwt(r#"{"sub":"berth"}"#), TokenExpiry::Never);
        assert_eq!(jwt("not JSON"), TokenExpiry::Opaque);
        assert_eq!(token_expiry("abcdef.0123456789abcdef"), TokenExpiry::Opaque);
        assert_eq!(token_expiry(""), TokenExpiry::NoToken);
    }
}
