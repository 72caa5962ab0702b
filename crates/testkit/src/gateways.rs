//! Proxies that stand between Berth and an API server.
//!
//! Each leads to its own control plane, whatever address it is asked for, and runs on the caller's
//! runtime.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Request, Response, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::authority::Issued;
use crate::{ControlPlane, Port};

/// A user and a password that a proxy insists on.
pub type Login = (&'static str, &'static str);

/// A running proxy. It ends with its handle.
pub struct Gateway {
    pub port: Port,
    task: JoinHandle<()>,
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Gateway {
    /// A proxy for `proxy-url: http://...`.
    pub async fn http(plane: &ControlPlane, login: Option<Login>) -> Result<Self> {
        let server = plane.port.to_string();
        Self::serve(move |client| tunnel(client, login, server.clone())).await
    }

    /// A proxy for `proxy-url: https://...`, with the API server's certificate.
    pub async fn https(plane: &ControlPlane, login: Option<Login>) -> Result<Self> {
        let (server, tls) = (plane.port.to_string(), acceptor(plane)?);
        Self::serve(move |client| {
            let (handshake, server) = (tls.accept(client), server.clone());
            async move { tunnel(handshake.await?, login, server).await }
        })
        .await
    }

    /// A proxy for `proxy-url: socks5://...`.
    pub async fn socks5(plane: &ControlPlane, login: Option<Login>) -> Result<Self> {
        let server = plane.port.to_string();
        Self::serve(move |client| socks(client, login, server.clone())).await
    }

    /// Serves the API only under `prefix`, as Rancher does, and passes callers' tokens on.
    pub async fn under_path(plane: &ControlPlane, prefix: &'static str) -> Result<Self> {
        let (server, tls) = (kube::Client::try_from(kube_config(plane)?)?, acceptor(plane)?);
        Self::serve(move |client| {
            let (handshake, server) = (tls.accept(client), server.clone());
            let service = service_fn(move |request| forward(request, prefix, server.clone()));
            async move {
                let client = TokioIo::new(handshake.await?);
                Ok(http1::Builder::new().serve_connection(client, service).await?)
            }
        })
        .await
    }

    pub(crate) async fn serve<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let port = Port::free()?;
        let listener = TcpListener::bind(port.to_string()).await?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(handle(client));
            }
        });
        Ok(Self { port, task })
    }
}

fn chain(plane: &ControlPlane) -> Result<Vec<CertificateDer<'static>>> {
    let file = plane.folder.path().join("apiserver.crt");
    Ok(CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?)
}

/// With no credentials.
fn kube_config(plane: &ControlPlane) -> Result<kube::Config> {
    let mut config = kube::Config::new(format!("https://{}", plane.port).parse()?);
    config.root_cert = Some(chain(plane)?.iter().map(|der| der.to_vec()).collect());
    Ok(config)
}

pub(crate) fn acceptor(plane: &ControlPlane) -> Result<TlsAcceptor> {
    let [certificate, key] =
        ["apiserver.crt", "apiserver.key"].map(|it| plane.folder.path().join(it));
    Issued { certificate, key }.acceptor()
}

async fn forward(
    request: Request<Incoming>,
    prefix: &str,
    server: kube::Client,
) -> Result<Response<Body>> {
    let path = request.uri().path_and_query().and_then(|path| path.as_str().strip_prefix(prefix));
    let Some(path) = path else { return Ok(Response::builder().status(404).body(Body::empty())?) };
    let mut onward = Request::get(path);
    if let Some(token) = request.headers().get(header::AUTHORIZATION) {
        onward = onward.header(header::AUTHORIZATION, token);
    }
    Ok(server.send(onward.body(Body::empty())?).await?)
}

async fn relay(mut client: impl AsyncRead + AsyncWrite + Unpin, server: String) -> Result<()> {
    copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await?;
    Ok(())
}

async fn tunnel(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    login: Option<Login>,
    server: String,
) -> Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    ensure!(head.starts_with("CONNECT "), "not a request for a tunnel");
    let is_admitted = login.is_none_or(|(user, password)| {
        head.contains(&format!(": Basic {}\r\n", STANDARD.encode(format!("{user}:{password}"))))
    });
    let status = if is_admitted { "200 OK" } else { "407 Proxy Authentication Required" };
    client.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).await?;
    client.flush().await?;
    ensure!(is_admitted, "wrong login");
    relay(client, server).await
}

/// Bytes that follow their count.
async fn counted(client: &mut TcpStream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// RFC 1928, with the logins of RFC 1929.
async fn socks(mut client: TcpStream, login: Option<Login>, server: String) -> Result<()> {
    const VERSION: u8 = 5;
    const NO_METHOD: u8 = 0xff;
    ensure!(client.read_u8().await? == VERSION, "not SOCKS5");
    let wanted = if login.is_some() { 2 } else { 0 };
    let method = counted(&mut client).await?.into_iter().find(|method| *method == wanted);
    client.write_all(&[VERSION, method.unwrap_or(NO_METHOD)]).await?;
    method.context("no method in common")?;
    if let Some((user, password)) = login {
        client.read_u8().await?;
        let given = [counted(&mut client).await?, counted(&mut client).await?];
        let is_admitted = given == [user.as_bytes(), password.as_bytes()];
        client.write_all(&[1, (!is_admitted).into()]).await?;
        ensure!(is_admitted, "wrong login");
    }
    match client.read_u32().await?.to_be_bytes() {
        [VERSION, 1, 0, 1] => drop(client.read_u32().await?),
        [VERSION, 1, 0, 3] => drop(counted(&mut client).await?),
        _ => bail!("not a request to connect to an IPv4 address or a name"),
    }
    client.read_u16().await?;
    client.write_all(&[VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    relay(client, server).await
}
