//! A TCP relay in front of PostgreSQL, Redis or an API server, which breaks connections at chosen moments.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use crate::gateways::Gateway;
use crate::{ControlPlane, Port, User, postgres, redis};

const DEADLINE: Duration = Duration::from_secs(90);

/// What happens to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The connection is cut before the server has it.
    LoseRequest,
    /// The server carries it out, and the connection is cut before the client hears so.
    LoseReply,
    /// The server carries it out, and the client hears nothing until the [`Sprung`] is dropped.
    HoldReply,
}

/// Shows that a mishap has happened.
pub struct Sprung {
    _release: oneshot::Sender<()>,
}

struct Trap {
    text: &'static str,
    mishap: Mishap,
    report: oneshot::Sender<Sprung>,
}

impl Trap {
    /// Returns once the test has let go.
    async fn spring(self) {
        let (_release, released) = oneshot::channel();
        self.report.send(Sprung { _release }).ok();
        if self.mishap == Mishap::HoldReply {
            released.await.ok();
        }
    }
}

#[derive(Default)]
struct Shared {
    trap: Mutex<Option<Trap>>,
    server: watch::Sender<String>,
    strandings: watch::Sender<()>,
    is_cut: watch::Sender<bool>,
}

/// A running relay, on the caller's runtime. It ends with its handle.
pub struct Relay {
    gateway: Gateway,
    shared: Arc<Shared>,
}

impl Relay {
    pub async fn start(server: &Port) -> Result<Self> {
        let shared = Arc::new(Shared {
            server: watch::Sender::new(server.to_string()),
            ..Shared::default()
        });
        let state = Arc::clone(&shared);
        let serve = move |client| connect(client, Arc::clone(&state));
        Ok(Self { gateway: Gateway::serve(serve).await?, shared })
    }

    pub fn postgres_url(&self) -> String {
        postgres::url(&self.gateway.port)
    }

    pub fn redis_url(&self) -> String {
        redis::url(&self.gateway.port)
    }

    /// New connections go to `server`, and the others stay, as when a name has moved.
    pub fn lead_to(&self, server: &Port) {
        self.shared.server.send_replace(server.to_string());
    }

    /// From this call on, `mishap` awaits the next request that has `text` in it.
    pub fn trap(
        &self,
        text: &'static str,
        mishap: Mishap,
    ) -> impl Future<Output = Result<Sprung>> + use<> {
        let (report, sprung) = oneshot::channel();
        *self.shared.trap.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(Trap { text, mishap, report });
        async move {
            let sprung = timeout(DEADLINE, sprung).await;
            Ok(sprung.with_context(|| format!("no request had {text:?} in it"))??)
        }
    }

    /// Every connection stays open and carries nothing more, as after a failover. New ones work.
    pub fn strand(&self) {
        self.shared.strandings.send_replace(());
    }

    /// While it is cut, every connection is closed at once.
    pub fn set_cut(&self, is_cut: bool) {
        self.shared.is_cut.send_replace(is_cut);
    }
}

impl ControlPlane {
    /// A relay in front of its API server, and a kubeconfig that leads through that.
    pub async fn behind_relay(&self, user: User) -> Result<(Relay, Value)> {
        let (relay, mut kubeconfig) = (Relay::start(&self.port).await?, self.kubeconfig(user)?);
        kubeconfig["clusters"][0]["cluster"]["server"] =
            format!("https://{}", relay.gateway.port).into();
        Ok((relay, kubeconfig))
    }
}

async fn connect(mut client: TcpStream, shared: Arc<Shared>) -> Result<()> {
    let (mut stranded, server) = (shared.strandings.subscribe(), shared.server.borrow().clone());
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let mut is_cut = shared.is_cut.subscribe();
    tokio::select! {
        biased;
        _ = is_cut.wait_for(|it| *it) => return Ok(()),
        ended = carry(&mut client, &mut server, &shared) => return ended,
        _ = stranded.changed() => {}
    }
    std::future::pending().await
}

async fn carry(client: &mut TcpStream, server: &mut TcpStream, shared: &Shared) -> Result<()> {
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut caught: Option<Trap> = None;
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request @ [_, ..] = &request[..length?] else { return Ok(()) };
                caught = caught.or_else(|| shared.catch(request));
                if let Some(trap) = caught.take_if(|trap| trap.mishap == Mishap::LoseRequest) {
                    trap.spring().await;
                    return Ok(());
                }
                server.write_all(request).await?;
            }
            length = server.read(&mut reply) => {
                let reply @ [_, ..] = &reply[..length?] else { return Ok(()) };
                if let Some(trap) = caught.take() {
                    let is_cut = trap.mishap == Mishap::LoseReply;
                    trap.spring().await;
                    if is_cut {
                        return Ok(());
                    }
                }
                client.write_all(reply).await?;
            }
        }
    }
}

impl Shared {
    fn catch(&self, request: &[u8]) -> Option<Trap> {
        let mut trap = self.trap.lock().unwrap_or_else(PoisonError::into_inner);
        trap.take_if(|trap| request.windows(trap.text.len()).any(|at| at == trap.text.as_bytes()))
    }
}
