//! A private certificate authority, run by openssl.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustls::ServerConfig;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;

use crate::{output_of, tool};

/// A folder with an authority's files, and those that it has issued.
pub struct Authority(TempDir);

/// The files of a certificate and its key.
pub struct Issued {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Issued {
    /// For a server that presents this certificate.
    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor> {
        let chain = CertificateDer::pem_file_iter(&self.certificate)?.collect::<Result<_, _>>()?;
        #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
        let provider = ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(&self.key)?)?;
        Ok(Arc::new(config).into())
    }
}

impl Authority {
    /// A new one, that nobody trusts yet.
    pub fn new(name: &str) -> Result<Self> {
        let authority = Self(TempDir::with_prefix("authority-")?);
        authority.make("ca", name, &["-addext", "basicConstraints=critical,CA:TRUE"])?;
        Ok(authority)
    }

    pub fn certificate(&self) -> PathBuf {
        self.0.path().join("ca.crt")
    }

    /// For a server or a client. `other_names` are as openssl writes them: `DNS:a,IP:127.0.0.1`.
    pub fn issue(&self, common_name: &str, other_names: &str) -> Result<Issued> {
        let names = format!("subjectAltName={other_names}");
        let mut arguments = vec!["-CA", "ca.crt", "-CAkey", "ca.key"];
        arguments.extend(["-addext", "basicConstraints=critical,CA:FALSE"]);
        arguments.extend(["-addext", &names].into_iter().filter(|_| !other_names.is_empty()));
        self.make(common_name, common_name, &arguments)
    }

    fn make(&self, file: &str, common_name: &str, arguments: &[&str]) -> Result<Issued> {
        let [certificate, key] =
            ["crt", "key"].map(|kind| self.0.path().join(format!("{file}.{kind}")));
        let mut openssl = tool("openssl")?;
        openssl
            .current_dir(&self.0)
            .args(["req", "-x509", "-days", "2", "-noenc", "-newkey", "ec"]);
        openssl.args([
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-subj",
            &format!("/CN={common_name}"),
        ]);
        output_of(openssl.args(arguments).arg("-out").arg(&certificate).arg("-keyout").arg(&key))?;
        Ok(Issued { certificate, key })
    }
}
