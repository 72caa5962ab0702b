//! The server's certificate, its key and the clients' authorities, read again when they change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use berth_runtime::Process;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use secrecy::zeroize::Zeroizing;
use tokio::sync::watch;

/// Contents are compared, since a mounted Secret changes by a swap of links and not by a write.
const READ_EVERY: Duration = Duration::from_secs(1);
const CHAIN: &str = "BERTH_TLS_CERT_FILE";
const KEY: &str = "BERTH_TLS_KEY_FILE";
const AUTHORITIES: &str = "BERTH_TLS_CLIENT_CA_FILE";

#[derive(Clone)]
pub(super) struct Files {
    pub(super) chain: PathBuf,
    pub(super) key: PathBuf,
    pub(super) authorities: Option<PathBuf>,
}

#[derive(PartialEq, Eq)]
struct Contents {
    chain: Vec<u8>,
    key: Zeroizing<Vec<u8>>,
    authorities: Option<Vec<u8>>,
}

fn read(setting: &str, file: &Path) -> Result<Vec<u8>> {
    berth_proto::read_pem(file)
        .with_context(|| format!("{setting}: cannot read {}", file.display()))
}

/// The parser's own errors quote the file, which may be a key.
fn certificates(setting: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let all = all.unwrap_or_default();
    ensure!(!all.is_empty(), "{setting} does not hold PEM certificates");
    Ok(all)
}

impl Files {
    fn read(&self) -> Result<Contents> {
        Ok(Contents {
            chain: read(CHAIN, &self.chain)?,
            key: read(KEY, &self.key)?.into(),
            authorities: self
                .authorities
                .as_ref()
                .map(|file| read(AUTHORITIES, file))
                .transpose()?,
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        self.read()?.config().map(drop)
    }

    /// The configuration that the files make now, and each good one after it.
    pub(super) fn follow(
        self,
        process: &mut Process,
    ) -> Result<watch::Receiver<Arc<ServerConfig>>> {
        let mut in_use = self.read()?;
        let (sender, receiver) = watch::channel(in_use.config()?);
        process.spawn_until_shutdown("reader of the TLS files", async move {
            let mut last_said = String::new();
            loop {
                tokio::time::sleep(READ_EVERY).await;
                let files = self.clone();
                let reload = async {
                    let contents = tokio::task::spawn_blocking(move || files.read()).await??;
                    if contents != in_use {
                        sender.send_replace(contents.config()?);
                        in_use = contents;
                        tracing::info!("reloaded the TLS files");
                    }
                    anyhow::Ok(())
                };
                let problem =
                    reload.await.err().map(|error| format!("{error:#}")).unwrap_or_default();
                if !problem.is_empty() && problem != last_said {
                    tracing::warn!("keeping the TLS files that were read before: {problem}");
                }
                last_said = problem;
            }
        });
        Ok(receiver)
    }
}

impl Contents {
    fn config(&self) -> Result<Arc<ServerConfig>> {
        let provider = Arc::new(berth_peer::provider());
        let mut clients = WebPkiClientVerifier::no_client_auth();
        if let Some(pem) = &self.authorities {
            let mut roots = RootCertStore::empty();
            for authority in certificates(AUTHORITIES, pem)? {
                roots.add(authority).context(AUTHORITIES)?;
            }
            // The gate asks for a certificate call by call, so that health checks need none.
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            clients = verifier.allow_unauthenticated().build().context(AUTHORITIES)?;
        }
        let chain = certificates(CHAIN, &self.chain)?;
        let key = PrivateKeyDer::from_pem_slice(&self.key);
        let key = key.map_err(|_| anyhow!("{KEY} does not hold an unencrypted PEM private key"))?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)
            .with_context(|| format!("{KEY} and {CHAIN} cannot be used together"))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config.into())
    }
}
