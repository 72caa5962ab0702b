//! Accepts connections, and learns from each one's handshake who is at its other end.

use std::future::ready;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use berth_access::Credential;
use berth_peer::PeerKey;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use rustls::ServerConfig;
use rustls::server::Acceptor;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use tonic::transport::server::TcpIncoming;
use x509_parser::extensions::GeneralName;

use super::socket::Socket;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 4096;

pub(super) struct Tls {
    /// For callers.
    pub(super) public: watch::Receiver<Arc<ServerConfig>>,
    /// For Berth's own processes.
    pub(super) own: PeerKey,
}

/// What each request is told of its connection.
#[derive(Clone, Default)]
pub(crate) struct Connection {
    pub(crate) address: Option<IpAddr>,
    pub(crate) certificate: Option<Arc<ClientCertificate>>,
}

/// A certificate that the handshake has verified.
pub(crate) struct ClientCertificate {
    /// Its URIs, its DNS names and its common name, in that order.
    pub(crate) names: Vec<String>,
    pub(crate) credentials: Arc<[Credential]>,
    pub(crate) end: SystemTime,
}

impl ClientCertificate {
    fn parse(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let (mut uris, mut hosts) = (Vec::new(), Vec::new());
        let extension = certificate.subject_alternative_name().ok()?;
        for name in extension.iter().flat_map(|extension| &extension.value.general_names) {
            match name {
                GeneralName::URI(uri) => uris.push(*uri),
                GeneralName::DNSName(host) => hosts.push(*host),
                _ => {}
            }
        }
        let common = certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok());
        let names: Vec<String> =
            uris.into_iter().chain(hosts).chain(common).map(Into::into).collect();
        let end =
            Duration::from_secs(certificate.validity().not_after.timestamp().try_into().ok()?);
        Some(Self {
            credentials: names
                .iter()
                .filter_map(|name| Credential::of_certificate(name).ok())
                .collect(),
            names,
            end: SystemTime::UNIX_EPOCH + end,
        })
    }
}

async fn open(stream: TcpStream, tls: Option<Arc<Tls>>) -> io::Result<Socket> {
    let address = stream.peer_addr().ok().map(|peer| peer.ip().to_canonical());
    let mut connection = Connection { address, certificate: None };
    let Some(tls) = tls else { return Ok(Socket::new(stream, connection)) };
    let begun = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
    let config = match begun.client_hello().server_name() {
        Some(berth_peer::SERVER_NAME) => tls.own.config(),
        _ => Arc::clone(&tls.public.borrow()),
    };
    let stream = begun.into_stream(config).await?;
    let shown = stream.get_ref().1.peer_certificates().and_then(|chain| chain.first());
    connection.certificate = shown.and_then(|der| ClientCertificate::parse(der)).map(Arc::new);
    Ok(Socket::new(stream, connection))
}

/// Handshakes run side by side, so that a slow one holds up no other.
pub(super) fn accept(
    listener: TcpListener,
    tls: Option<Tls>,
) -> BoxStream<'static, io::Result<Socket>> {
    let tls = tls.map(Arc::new);
    let shake = move |stream| {
        let opening = tokio::spawn(timeout(HANDSHAKE_LIMIT, open(stream, tls.clone())));
        async {
            let opened = async { opening.await?? }.await;
            Ok(opened.inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed")).ok())
        }
    };
    let accepted = TcpIncoming::from(listener).with_nodelay(Some(true));
    let opened = accepted.map_ok(shake).try_buffer_unordered(MAX_HANDSHAKES);
    opened.filter_map(|opened| ready(opened.transpose())).boxed()
}
