//! Follows a stream, and goes on from its last token when the connection breaks.

use std::time::Duration;

use anyhow::Result;
use berth_client::is_outage;
use berth_proto::{Client, v1};
use tokio::time::{sleep, timeout};
use tonic::{Response, Status, Streaming};

use super::Session;
use crate::output::note;

/// The server sends a message at least every 10 s.
const SILENCE: Duration = Duration::from_secs(35);
const PAUSE: Duration = Duration::from_millis(500);

/// A request for a stream whose messages mark their place.
pub(crate) trait Resumable: Clone {
    type Message;

    fn resume_after(&mut self, message: &Self::Message);
}

macro_rules! resumable {
    ($($request:ident => $message:ident,)*) => {$(
        impl Resumable for v1::$request {
            type Message = v1::$message;

            fn resume_after(&mut self, message: &Self::Message) {
                if !message.resume_token.is_empty() {
                    self.resume_token.clone_from(&message.resume_token);
                }
            }
        }
    )*};
}

resumable! {
    WatchAllocationsRequest => WatchAllocationsResponse,
    WatchClustersRequest => WatchClustersResponse,
    WatchPlacementsRequest => WatchPlacementsResponse,
}

impl Session {
    /// Gives each message to `each`, until that fails or the server refuses the watch. Once it has
    /// begun, it outlasts any outage.
    pub(crate) async fn watch<R: Resumable, Never>(
        &self,
        mut request: R,
        rpc: impl AsyncFn(&Client, R) -> Result<Response<Streaming<R::Message>>, Status>,
        mut each: impl AsyncFnMut(R::Message) -> Result<()>,
    ) -> Result<Never> {
        let mut stream = self.call(request.clone(), &rpc).await?;
        loop {
            let message = self.next_message(&mut stream, &request, &rpc, note).await?;
            request.resume_after(&message);
            each(message).await?;
        }
    }

    /// If the stream breaks, this tells the person and repeats `request` over new connections
    /// until the server answers, however long that takes.
    pub(crate) async fn next_message<R: Clone, T>(
        &self,
        stream: &mut Streaming<T>,
        request: &R,
        rpc: impl AsyncFn(&Client, R) -> Result<Response<Streaming<T>>, Status>,
        mut tell: impl FnMut(&str),
    ) -> Result<T> {
        loop {
            match timeout(SILENCE, stream.message()).await {
                Ok(Ok(Some(message))) => return Ok(message),
                Ok(Err(status)) if !is_outage(&status) => return Err(self.explain(&status)),
                _ => tell("The connection to Berth broke. Reconnecting..."),
            }
            *stream = loop {
                sleep(PAUSE).await;
                // A new connection, since the old one may be dead without knowing it.
                match rpc(&self.target.client(), request.clone()).await {
                    Ok(reply) => break reply.into_inner(),
                    Err(status) if is_outage(&status) => {}
                    Err(status) => return Err(self.explain(&status)),
                }
            };
        }
    }
}
