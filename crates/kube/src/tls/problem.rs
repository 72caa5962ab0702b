//! Says why a handshake failed, where rustls would print the name of an enum's variant.

use rustls::{AlertDescription, CertificateError, Error, OtherError};

/// It ends each problem that trusting the certificate itself would mend.
const WAY_OUT: &str = "give the server's own certificate as the kubeconfig's authority";

pub(crate) fn in_words(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            format!("{error}: no authority that the kubeconfig trusts has signed it")
        }
        Error::InvalidCertificate(problem) => match of_certificate(problem) {
            Some(words) => format!("the server's certificate {words}"),
            None => error.to_string(),
        },
        Error::PeerIncompatible(_)
        | Error::AlertReceived(
            AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion,
        ) => "the server ended the handshake: it may need a client certificate, or have no TLS \
              version, cipher or kind of key in common with Berth"
            .into(),
        Error::InvalidMessage(_) => "the server's answer is not TLS: check the URL's port".into(),
        _ => error.to_string(),
    }
}

fn of_certificate(problem: &CertificateError) -> Option<String> {
    Some(match problem {
        CertificateError::BadEncoding => "is malformed".into(),
        CertificateError::InvalidPurpose => "is not for a server's use".into(),
        CertificateError::BadSignature => "has a signature that does not verify: the authority \
            has another key, or an RSA key has fewer than 2,048 bits"
            .into(),
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => format!(
            "is signed in a way that Berth cannot verify, such as with SHA-1, or with SHA-512 by a \
             P-256 or P-384 key: issue it again, or {WAY_OUT}"
        ),
        CertificateError::Other(OtherError(cause)) => match cause.downcast_ref()? {
            webpki::Error::CaUsedAsEndEntity => format!(
                "is marked as an authority's (CA:TRUE), and is not one of the kubeconfig's: issue \
                 it without that mark, or {WAY_OUT}"
            ),
            webpki::Error::EndEntityUsedAsCa => {
                "is signed by a certificate that is not an authority's".into()
            }
            webpki::Error::UnsupportedCertVersion => {
                "is not of X.509 version 3, and so names no host".into()
            }
            webpki::Error::UnsupportedCriticalExtension => {
                "has a critical extension that Berth does not know".into()
            }
            webpki::Error::NameConstraintViolation => {
                "has a name that its authority may not certify".into()
            }
            other => format!("breaks a rule of X.509 ({other})"),
        },
        _ => return None,
    })
}
