//! A caller's connection as HTTP/2 sees it. All the replies that are ready go in one write.
//!
//! h2 writes a DATA frame of over 256 bytes as a slice of its own and flushes at once, which is a
//! system call and a packet for each reply. It flushes once more when it has nothing left to send,
//! so only that flush is passed on. docs/performance.md has the gain. HTTP/1 flushes only once.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use super::Connection;

/// With this much gathered, a write waits until that is sent.
const LIMIT: usize = 32 << 10;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Duplex for T {}

/// A connection that is ready for HTTP.
pub(crate) struct Socket {
    stream: Box<dyn Duplex>,
    connection: Connection,
    gathered: Vec<u8>,
    sent: usize,
    is_after_data: bool,
    /// Known from the first write.
    is_http1: Option<bool>,
}

impl Socket {
    pub(super) fn new(stream: impl Duplex, connection: Connection) -> Self {
        let stream = Box::new(stream);
        Self {
            stream,
            connection,
            gathered: Vec::new(),
            sent: 0,
            is_after_data: false,
            is_http1: None,
        }
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let unsent @ [_, ..] = &self.gathered[self.sent..] {
            match ready!(Pin::new(&mut self.stream).poll_write(context, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.sent += written,
            }
        }
        self.sent = 0;
        self.gathered.clear();
        self.gathered.shrink_to(2 * LIMIT);
        Poll::Ready(Ok(()))
    }
}

impl Connected for Socket {
    type ConnectInfo = Connection;

    fn connect_info(&self) -> Connection {
        self.connection.clone()
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.gathered.len() >= LIMIT {
            ready!(self.poll_send(context))?;
        }
        let starts_as_http1 = || slices.first().is_some_and(|it| it.starts_with(b"HTTP/1"));
        self.is_after_data =
            !*self.is_http1.get_or_insert_with(starts_as_http1) && slices.len() > 1;
        slices.iter().for_each(|slice| self.gathered.extend_from_slice(slice));
        Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.is_after_data) {
            return Poll::Ready(Ok(()));
        }
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use prost::bytes::Bytes;

    use super::*;

    /// It fails if a new h2 leaves out the last flush.
    #[tokio::test]
    async fn data_of_any_size_arrives_though_nothing_follows_it() {
        let (near, far) = tokio::io::duplex(5000);
        let near = Socket::new(near, Connection::default());
        let (server, client) =
            tokio::join!(h2::server::handshake(near), h2::client::handshake(far));
        let (mut server, (mut client, connection)) = (server.unwrap(), client.unwrap());
        tokio::spawn(connection);
        let request = http::Request::get("http://berth/").body(()).unwrap();
        let (response, _) = client.send_request(request, true).unwrap();
        let (_, mut reply) = server.accept().await.unwrap().unwrap();
        tokio::spawn(async move { server.accept().await.is_some() });
        let mut sending = reply.send_response(http::Response::new(()), false).unwrap();
        let mut body = response.await.unwrap().into_body();

        let mut dice = 0_u8;
        for size in [1, 255, 256, 257, 1300, 16_384, 16_385, LIMIT, 65_535, 300_000] {
            let next = |_| {
                dice = dice.wrapping_mul(5).wrapping_add(1);
                dice
            };
            let (sent, mut received) = ((0..size).map(next).collect::<Bytes>(), Vec::new());
            sending.send_data(sent.clone(), false).unwrap();
            while received.len() < size {
                let data = tokio::time::timeout(Duration::from_secs(20), body.data()).await;
                let data = data.expect("the rest was held back").unwrap().unwrap();
                body.flow_control().release_capacity(data.len()).unwrap();
                received.extend(data);
            }
            assert!(received == sent, "{size} bytes were changed");
        }
    }
}
