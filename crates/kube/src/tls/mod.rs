//! TLS settings that accept what kubectl accepts, where rustls by itself would not.

mod authorities;
mod identity;
mod p521;
mod problem;
mod system_trust;

use std::sync::Arc;

use kube::Config;
use kube::client::ConfigExt;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::client::danger::ServerCertVerifier;
use rustls::sign::SingleCertAndKey;
use secrecy::ExposeSecret;

use self::authorities::Authorities;
pub(crate) use self::problem::in_words;
use crate::ClusterError;

/// Enough for three servers. A client talks to one, and rustls would set room aside for thirty-two.
const SESSIONS: usize = 24;

/// In place of kube's `rustls_client_config`. Like it, this runs the credential plugin, if any.
pub(crate) fn tls_config(config: &Config) -> Result<ClientConfig, ClusterError> {
    let mut config = config.clone();
    let user = &mut config.auth_info;
    let identity = user.client_certificate_data.take().zip(user.client_key_data.take());
    // With no list at all, kube would read the system's authorities from disk.
    let authorities = config.root_cert.replace(Vec::new());
    let mut tls =
        config.rustls_client_config().map_err(|error| ClusterError::of(&error, "connect"))?;
    tls.resumption = Resumption::in_memory_sessions(SESSIONS);
    let provider = p521::added_to(tls.crypto_provider());
    if !config.accept_invalid_certs {
        let verifier: Arc<dyn ServerCertVerifier> = match authorities {
            Some(authorities) => Arc::new(Authorities::new(authorities, provider)?),
            None => system_trust::verifier(provider)?,
        };
        tls.dangerous().set_certificate_verifier(verifier);
    }
    if let Some((certificate, key)) = identity {
        let identity = identity::certified_key(&certificate, key.expose_secret(), provider)
            .map_err(|problem| ClusterError::Credentials(problem.into()))?;
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(tls)
}
