//! Presents a client certificate of any X.509 version.
//!
//! rustls parses a client's certificate only to compare it with the key, and refuses version 1,
//! which MicroK8s issues. Judging the certificate is the server's job.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::InconsistentKeys;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::p521;

/// Both are PEM, in base64.
pub(super) fn certified_key(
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
    let load =
        |key| p521::signing_key(&key).or_else(|| provider.key_provider.load_private_key(key).ok());
    let key = key.and_then(load).ok_or(
        "the client key is not an unencrypted PEM key of RSA (2,048 to 4,096 bits), P-256, P-384, \
         P-521 or Ed25519",
    )?;
    let identity = CertifiedKey::new(chain, key);
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err("the client key does not belong to the client certificate")
        }
        _ => Ok(identity),
    }
}
