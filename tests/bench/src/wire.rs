//! A gRPC connection with nothing above HTTP/2.
//!
//! The callers share the cores with what they measure. Like pgbench's, their own work must be small,
//! and a full client takes nearly half as long over a call as the allocator does.

use std::error::Error;

use berth_testkit::Port;
use h2::client::SendRequest;
use http::Uri;
use http::header::{CONTENT_TYPE, TE};
use prost::Message;
use prost::bytes::Bytes;
use tokio::net::TcpStream;
use tonic::{Code, Status};

/// Before a message: whether it is compressed, and its length.
const PREFIX: usize = 5;
const WINDOW: u32 = 4 << 20;

/// Calls one method.
pub(crate) struct Wire {
    sender: SendRequest<Bytes>,
    uri: Uri,
}

fn broken(error: impl Error) -> Status {
    Status::internal(error.to_string())
}

impl Wire {
    pub(crate) async fn connect(address: &Port, path: &str) -> anyhow::Result<Self> {
        let stream = TcpStream::connect(address.to_string()).await?;
        stream.set_nodelay(true)?;
        let mut builder = h2::client::Builder::new();
        let (sender, connection) =
            builder.initial_connection_window_size(WINDOW).handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Self { sender, uri: format!("http://{address}{path}").parse()? })
    }

    pub(crate) async fn call<R: Message + Default>(
        &self,
        request: &impl Message,
    ) -> Result<R, Status> {
        let length = request.encoded_len();
        let mut message = Vec::with_capacity(PREFIX + length);
        message.push(0);
        message.extend(u32::try_from(length).map_err(broken)?.to_be_bytes());
        request.encode(&mut message).map_err(broken)?;
        let head = http::Request::post(&self.uri).header(TE, "trailers");
        let head = head.header(CONTENT_TYPE, "application/grpc").body(()).map_err(broken)?;

        let mut sender = self.sender.clone().ready().await.map_err(broken)?;
        let (response, mut stream) = sender.send_request(head, false).map_err(broken)?;
        stream.send_data(message.into(), true).map_err(broken)?;
        let (head, mut body) = response.await.map_err(broken)?.into_parts();
        let mut reply = Vec::new();
        while let Some(data) = body.data().await.transpose().map_err(broken)? {
            body.flow_control().release_capacity(data.len()).map_err(broken)?;
            reply.extend_from_slice(&data);
        }
        let trailers = body.trailers().await.map_err(broken)?.unwrap_or(head.headers);
        match (Status::from_header_map(&trailers), reply.get(PREFIX..)) {
            (Some(status), _) if status.code() != Code::Ok => Err(status),
            (Some(_), Some(reply)) => R::decode(reply).map_err(broken),
            _ => Err(Status::internal("the reply lacks a status or a message")),
        }
    }
}
