//! The request and the reply of a Connect call, each one message with no prefix, and perhaps in JSON.
//! They are converted only for a caller that is known, and within the call's admission and deadline.

use berth_access::Rpc;
use http_body_util::Full;
use prost::Message;
use prost::bytes::Bytes;
use prost_reflect::DynamicMessage;
use tokio::sync::Semaphore;
use tonic::Status;
use tonic::body::Body;

use super::{ENCODING, PREFIX, Request, Response, collect, flagged, framed, json, messages};
use crate::api::status::status;

/// A longer message is converted on another thread.
const QUICK_BYTES: usize = 4 << 10;
/// A decoded message takes many times the memory of its text. No request holds up a reply.
static READERS: Semaphore = Semaphore::const_new(2);
static WRITERS: Semaphore = Semaphore::const_new(4);

/// Marks such a request.
#[derive(Clone, Copy)]
pub(crate) enum BareMessage {
    Protobuf,
    Json(&'static Rpc),
}

async fn in_turn(
    places: &'static Semaphore,
    message: Bytes,
    convert: impl FnOnce(Bytes) -> Result<Bytes, Status> + Send + 'static,
) -> Result<Bytes, Status> {
    if message.len() <= QUICK_BYTES {
        return convert(message);
    }
    let permit = places.acquire().await;
    let converted = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        convert(message)
    });
    converted.await.map_err(|_| Status::internal("the message could not be converted"))?
}

fn to_json(rpc: &Rpc, reply: Bytes) -> Result<Bytes, Status> {
    let message = DynamicMessage::decode(rpc.output(), reply).map_err(|it| it.to_string());
    let json = message.and_then(|it| serde_json::to_string(&it).map_err(|it| it.to_string()));
    let json = json.map_err(|it| Status::internal(format!("the reply has no JSON form: {it}")))?;
    Ok((json + "\n").into())
}

impl BareMessage {
    /// Gives it the prefix of a gRPC message.
    pub(super) async fn frame(self, request: &mut Request) -> Result<(), Status> {
        let is_compressed = request.headers().get(ENCODING).is_some_and(|it| it != "identity");
        let message = collect(std::mem::take(request.body_mut())).await?;
        *request.body_mut() = Body::new(Full::new(flagged(is_compressed.into(), &message)));
        Ok(())
    }

    /// For one that has been framed and inflated. A fault in it must be found here: in the body of
    /// a forwarded call it would look like a lost leader.
    pub(super) async fn decode(self, request: &mut Request) -> Result<(), Status> {
        let mut message = Bytes::from(collect(std::mem::take(request.body_mut())).await?);
        if let Self::Json(rpc) = self {
            let convert = move |message: Bytes| {
                let decoded = json::read(rpc.input(), message.get(PREFIX..).unwrap_or_default());
                Ok(framed(&decoded.map_err(status)?.encode_to_vec()))
            };
            message = in_turn(&READERS, message, convert).await?;
        }
        *request.body_mut() = Body::new(Full::new(message));
        Ok(())
    }

    /// The body of what it returns is the bare reply.
    pub(super) async fn encode(self, response: Response) -> Result<Response, Status> {
        let reply = messages(response)?.message().await?;
        let reply = reply.ok_or_else(|| Status::internal("the call ended with no reply"))?;
        let reply = match (self, reply.slice(PREFIX..)) {
            (Self::Protobuf, reply) => reply,
            (Self::Json(rpc), reply) => in_turn(&WRITERS, reply, |it| to_json(rpc, it)).await?,
        };
        Ok(Response::new(Body::new(Full::new(reply))))
    }
}
