//! The connections over which OTLP is sent. The SDK's own read no certificates from its variables.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use opentelemetry_http::{Bytes, HttpClient, HttpError};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Handle;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};

use super::destination::Destination;
use super::filter::SDK;

const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) fn grpc(to: &Destination) -> Result<Channel> {
    let mut endpoint =
        Channel::builder(to.url.clone()).timeout(to.timeout).connect_timeout(to.timeout);
    if to.is_secure() {
        // tonic would take a file with no certificate in it, and fail at each export.
        tls(to)?;
        let mut tls = ClientTlsConfig::new().timeout(to.timeout);
        tls = match &to.authority {
            Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
            None => tls.with_native_roots(),
        };
        if let Some((certificate, key)) = &to.identity {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        endpoint = endpoint.tls_config(tls)?;
    }
    Ok(endpoint.connect_lazy())
}

fn tls(to: &Destination) -> Result<ClientConfig> {
    let certificates =
        |pem| CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect::<Vec<_>>();
    let mut roots = RootCertStore::empty();
    if to.is_secure() {
        let system = || rustls_native_certs::load_native_certs().certs;
        roots.add_parsable_certificates(to.authority.as_deref().map_or_else(system, certificates));
        ensure!(
            !roots.is_empty(),
            "no authority is trusted: OTEL_EXPORTER_OTLP_CERTIFICATE must name a PEM certificate",
        );
    }
    #[expect(deprecated, reason = "ring is the one provider that Berth is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some((certificate, key)) = &to.identity else { return Ok(builder.with_no_client_auth()) };
    // The parser's errors quote the file.
    let key = PrivateKeyDer::from_pem_slice(key).ok();
    let key = key.context("OTEL_EXPORTER_OTLP_CLIENT_KEY must name a PEM private key")?;
    builder
        .with_client_auth_cert(certificates(certificate), key)
        .context("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE must name that key's PEM certificate")
}

#[derive(Debug)]
pub(super) struct Http {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    timeout: Duration,
    /// The SDK exports from threads of its own, which have no reactor.
    runtime: Handle,
}

impl Http {
    pub(super) fn new(to: &Destination) -> Result<Self> {
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls(to)?).https_or_http();
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector.enable_http1().build());
        Ok(Self { client, timeout: to.timeout, runtime: Handle::current() })
    }
}

#[tonic::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, limit) = (self.client.clone(), self.timeout);
        let exchange = async move {
            let reply = client.request(request.map(Full::new)).await.map_err(anyhow::Error::new);
            // The SDK would say no more than "network error".
            let reply = reply.inspect_err(
                |error| tracing::warn!(target: SDK, "cannot reach the collector: {error:#}"),
            );
            let (head, body) = reply?.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        self.runtime.spawn(async move { tokio::time::timeout(limit, exchange).await }).await??
    }
}
