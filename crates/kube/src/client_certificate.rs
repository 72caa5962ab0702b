//! Presents a client certificate of any X.509 version.
//!
//! rustls parses a client's certificate only to compare it with the key, and refuses version 1,
//! which MicroK8s issues. Judging the certificate is the server's job.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::Config;
use kube::client::ConfigExt;
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys};
use secrecy::ExposeSecret;

use crate::{ClusterError, system_trust};

/// Enough for three servers. A client talks to one, and rustls would set room aside for thirty-two.
const SESSIONS: usize = 24;

/// In place of kube's `rustls_client_config`. Like it, this runs the credential plugin, if any.
pub(crate) fn tls_config(config: &Config) -> Result<ClientConfig, ClusterError> {
    let mut config = config.clone();
    let user = &mut config.auth_info;
    let identity = user.client_certificate_data.take().zip(user.client_key_data.take());
    let is_verified = !config.accept_invalid_certs;
    let trusts_system =
        is_verified && config.root_cert.is_none() && config.root_cert_file.is_none();
    // With no list at all, kube would read the system's authorities from disk.
    config.root_cert.get_or_insert_default();
    let mut tls =
        config.rustls_client_config().map_err(|error| ClusterError::of(&error, "connect"))?;
    tls.resumption = Resumption::in_memory_sessions(SESSIONS);
    if trusts_system {
        let verifier = system_trust::verifier(tls.crypto_provider()).map_err(|error| {
            ClusterError::Tls(format!(
                "the system's certificate authorities cannot be read: {error}"
            ))
        })?;
        tls.dangerous().set_certificate_verifier(verifier);
    }
    if let Some((certificate, key)) = identity {
        let identity = certified_key(&certificate, key.expose_secret(), tls.crypto_provider())
            .map_err(|problem| ClusterError::Credentials(problem.into()))?;
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(tls)
}

/// Both are PEM, in base64.
fn certified_key(
    certificate: &str,
    key: &str,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, &'static str> {
    let chain = STANDARD
        .decode(certificate)
        .ok()
        .and_then(|pem| CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok());
    let chain = chain.filter(|chain| !chain.is_empty());
    let chain = chain.ok_or("the client certificate is not a PEM certificate")?;
    let key = STANDARD.decode(key).ok().and_then(|pem| PrivateKeyDer::from_pem_slice(&pem).ok());
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok()).ok_or(
        "the client key is not an unencrypted PEM key of RSA (2,048 bits or more), P-256, P-384 \
         or Ed25519",
    )?;
    let identity = CertifiedKey::new(chain, key);
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err("the client key does not belong to the client certificate")
        }
        _ => Ok(identity),
    }
}
