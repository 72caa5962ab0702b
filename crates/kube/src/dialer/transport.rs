//! Builds a client's connections: TCP, a proxy if there is one, and TLS.
//!
//! kube's own builder takes no TLS settings of ours, ignores a SOCKS proxy's password, and runs a
//! credential plugin three times.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::middleware::AuthLayer;
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::traced::Traced;
use crate::ClusterError;
use crate::tls::tls_config;

/// A connection keeps the buffer that a long list has grown, which unchecked is 400 KiB, and a
/// prober has thousands of connections. A reply's headers must fit in it.
const READ_BUFFER: usize = 16 << 10;

/// All of a client that lies above its route to the server.
struct Stack {
    config: Config,
    authorization: Option<AuthLayer>,
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
}

/// It blocks while a credential plugin runs.
pub(super) fn client(mut config: Config) -> Result<kube::Client, ClusterError> {
    let authorization = config.auth_layer().map_err(|error| ClusterError::of(&error, "connect"))?;
    if authorization.is_some() {
        // The plugin gave a token, so it need not be asked for a certificate too.
        config.auth_info.exec = None;
    }
    let server_name = config.tls_server_name.clone().map(ServerName::try_from).transpose();
    let server_name = server_name
        .map_err(|_| ClusterError::Tls("tls-server-name is not a host's name".into()))?;
    let proxy = config.proxy_url.clone();
    let stack = Stack { tls: tls_config(&config)?, config, authorization, server_name };

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = proxy else { return stack.over(tcp) };
    let login = proxy_login(&proxy);
    if matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) {
        let socks = SocksV5::new(proxy, tcp);
        return stack.over(match login {
            Some((user, password)) => socks.with_auth(user, password),
            None => socks,
        });
    }
    // As with kubectl, an https proxy answers to the cluster's certificate authority.
    let tunnel = Tunnel::new(proxy, stack.secured(tcp));
    let header = login.and_then(|(user, password)| {
        HeaderValue::try_from(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
            .ok()
    });
    stack.over(match header {
        Some(header) => tunnel.with_auth(header),
        None => tunnel,
    })
}

fn proxy_login(proxy: &Uri) -> Option<(String, String)> {
    let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decoded(user), decoded(password)))
}

impl Stack {
    fn secured<C>(&self, route: C) -> HttpsConnector<C> {
        let mut builder =
            HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        if let Some(name) = self.server_name.clone() {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        builder.enable_http1().wrap_connector(route)
    }

    fn over<C>(self, route: C) -> Result<kube::Client, ClusterError>
    where
        C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin,
    {
        let mut connector = TimeoutConnector::new(self.secured(route));
        connector.set_connect_timeout(self.config.connect_timeout);
        connector.set_write_timeout(self.config.write_timeout);
        let connections = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_max_idle_per_host(2)
            .http1_max_buf_size(READ_BUFFER)
            .build::<_, Body>(connector);
        let headers = self.config.extra_headers_layer().map_err(|_| {
            ClusterError::Credentials("the user to act as cannot be sent in a header".into())
        })?;
        let service = ServiceBuilder::new()
            .layer(self.config.base_uri_layer())
            .layer(DecompressionLayer::new())
            .layer_fn(Traced)
            .option_layer(self.authorization)
            .layer(headers)
            .map_err(BoxError::from)
            .service(connections);
        Ok(kube::Client::new(service, self.config.default_namespace))
    }
}
