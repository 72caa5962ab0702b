//! Verifies a server by a kubeconfig's authorities, which may include the server's own certificate.
//!
//! Go trusts a certificate that is itself in the list, whoever signed it. rustls looks for its
//! issuer, and refuses one that is marked as an authority, as a self-signed one usually is.

use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::time::ASN1Time;

use crate::ClusterError;

#[derive(Debug)]
pub(super) struct Authorities {
    /// As DER.
    listed: Vec<Vec<u8>>,
    by_issuer: Arc<WebPkiServerVerifier>,
}

impl Authorities {
    pub(super) fn new(
        listed: Vec<Vec<u8>>,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, ClusterError> {
        let mut roots = RootCertStore::empty();
        // As kubectl does, this passes over one that it cannot read.
        roots.add_parsable_certificates(listed.iter().map(|der| der.as_slice().into()));
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let problem = "the kubeconfig's certificate authority is not an X.509 certificate";
        let by_issuer = builder.build().map_err(|_| ClusterError::Tls(problem.into()))?;
        Ok(Self { listed, by_issuer })
    }
}

fn is_self_issued(der: &[u8]) -> bool {
    x509_parser::parse_x509_certificate(der).is_ok_and(|(_, it)| it.issuer() == it.subject())
}

/// All that is asked of a server's certificate besides its issuer and its name.
fn check_time_and_purpose(der: &[u8], time: UnixTime) -> Result<(), CertificateError> {
    let (_, certificate) =
        x509_parser::parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
    let unix = |time: ASN1Time| {
        UnixTime::since_unix_epoch(Duration::from_secs(time.timestamp().try_into().unwrap_or(0)))
    };
    let validity = certificate.validity();
    let (not_before, not_after) = (unix(validity.not_before), unix(validity.not_after));
    let purposes = certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before })
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after })
    } else if purposes.is_some_and(|it| !it.value.server_auth && !it.value.any) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.listed.iter().all(|listed| **listed != **leaf) {
            return match self.by_issuer.verify_server_cert(leaf, intermediates, name, ocsp, now) {
                // rustls objects to its mark before it finds that nobody vouches for it.
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if is_self_issued(leaf) =>
                {
                    Err(CertificateError::UnknownIssuer.into())
                }
                verdict => verdict,
            };
        }
        check_time_and_purpose(leaf, now)?;
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_issuer.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_issuer.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_issuer.supported_verify_schemes()
    }
}
