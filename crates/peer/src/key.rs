//! TLS between Berth's processes, by a raw public key (RFC 7250). The operator's certificate could
//! not serve: it names the service, and not each replica's address.

use std::sync::Arc;

use berth_store::Holder;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, Error, ServerConfig, SignatureScheme};
use tonic::transport::{ClientTlsConfig, Endpoint};

/// What a process asks for in its handshake, to be shown the key and not the certificate.
pub const SERVER_NAME: &str = "peer.berth.invalid";

/// An Ed25519 key in PKCS #8 is these bytes and then its seed (RFC 8410).
const PKCS8_START: [u8; 16] = *b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// The cryptography of all the TLS that Berth serves.
#[allow(deprecated, reason = "the provider with post-quantum key exchange is a large C build")]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// A replica's key. It is made at each start, and never leaves memory.
pub struct PeerKey {
    public: Vec<u8>,
    config: Arc<ServerConfig>,
}

impl PeerKey {
    pub fn generate() -> Result<Self, Error> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|_| Error::FailedToGetRandomBytes)?;
        let provider = provider();
        let private = PrivateKeyDer::Pkcs8([&PKCS8_START[..], &seed].concat().into());
        let private = provider.key_provider.load_private_key(private)?;
        let public = private.public_key().ok_or(Error::NoCertificatesPresented)?.to_vec();
        let key = Arc::new(CertifiedKey::new(vec![public.clone().into()], private));
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self { public, config: config.into() })
    }

    /// For a handshake that asks for [`SERVER_NAME`].
    pub fn config(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.config)
    }

    /// Makes the key a part of the holder's id, and so of its lease.
    pub fn name_in(&self, holder: &mut Holder) {
        holder.id = format!("{}/{}", holder.id, hex::encode(&self.public));
    }
}

/// The way to a lease's holder: TLS if it names a key, and then to that key's owner alone.
pub fn endpoint(holder: &Holder) -> Option<Endpoint> {
    let Some((_, key)) = holder.id.split_once('/') else {
        return Endpoint::from_shared(format!("http://{}", holder.address)).ok();
    };
    let pinned = Arc::new(Pinned(hex::decode(key).ok()?));
    let endpoint = Endpoint::from_shared(format!("https://{}", holder.address)).ok()?;
    endpoint.tls_config_with_verifier(ClientTlsConfig::new().domain_name(SERVER_NAME), pinned).ok()
}

#[derive(Debug)]
struct Pinned(Vec<u8>);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verified = (shown[..] == self.0[..]).then(ServerCertVerified::assertion);
        verified.ok_or_else(|| CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("Berth's processes speak only TLS 1.3".into()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = provider().signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &self.0[..].into(), signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
