//! The Connect protocol: every unary RPC in JSON or protobuf, and streams in protobuf, by which
//! `buf curl` asks for the schema.

use std::sync::Arc;

use berth_access::Rpc;
use berth_model::Error;
use futures::stream;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use prost::bytes::Bytes;
use prost_reflect::DynamicMessage;
use serde_json::json;
use tonic::Status;
use tonic::body::Body;

use super::{JSON, as_grpc, call, call_unary, errors, respond, respond_json};
use crate::api::middleware::{
    BareMessage, ENCODING, Middleware, Request, Response, flagged, in_turn,
};
use crate::api::status::status;

const PROTO: &str = "application/proto";
const STREAM: &str = "application/connect+proto";
/// The flag of a stream's last message.
const END_OF_STREAM: u8 = 2;
/// gRPC's header has room for eight digits.
const MAX_TIMEOUT_MILLIS: u64 = 99_999_999;

fn media_type(headers: &HeaderMap) -> String {
    let given = headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    given.and_then(|it| it.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase()
}

pub(super) async fn serve(middleware: &Arc<Middleware>, request: Request) -> Response {
    let (path, kind) = (request.uri().path(), media_type(request.headers()));
    let rpc = berth_access::rpc(path);
    if rpc.is_none() && !path.starts_with("/grpc.reflection.") {
        let problem = "there is no such RPC: a path is as /berth.v1.ClusterService/ListClusters";
        return errors::not_a_call(StatusCode::NOT_FOUND, problem);
    }
    if request.method() != Method::POST {
        return errors::only(&Method::POST);
    }
    // A page may send a form or plain text to any origin, so no other type is ever taken for these.
    let unsupported = |problem| errors::not_a_call(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem);
    match (rpc.filter(|rpc| !rpc.is_watch()), kind.as_str()) {
        (Some(rpc), JSON | PROTO) => {
            let reply = unary(middleware, rpc, kind == JSON, request).await;
            reply.unwrap_or_else(|status| errors::response(&status))
        }
        (Some(_), _) => unsupported("send the header `Content-Type: application/json`"),
        (None, STREAM) => streaming(middleware, request).await,
        (None, _) => unsupported("this RPC is a stream: call it by gRPC, or with buf curl"),
    }
}

/// `encoding` is the header that names its compression.
fn translated(request: Request, encoding: &str) -> Result<Request, Status> {
    let [timeout, encoding] =
        ["connect-timeout-ms", encoding].map(|it| request.headers().get(it).cloned());
    let in_grpcs_form = |given: HeaderValue| {
        let millis = given.to_str().ok().and_then(|it| it.parse::<u64>().ok());
        let header =
            millis.and_then(|it| format!("{}m", it.min(MAX_TIMEOUT_MILLIS)).try_into().ok());
        header.ok_or_else(|| status(Error::invalid("connect-timeout-ms", "must be a whole number")))
    };
    let mut request = as_grpc(request);
    for (name, value) in
        [("grpc-timeout", timeout.map(in_grpcs_form).transpose()?), (ENCODING, encoding)]
    {
        value.into_iter().for_each(|value| drop(request.headers_mut().insert(name, value)));
    }
    Ok(request)
}

async fn unary(
    middleware: &Arc<Middleware>,
    rpc: &'static Rpc,
    is_json: bool,
    request: Request,
) -> Result<Response, Status> {
    let mut request = translated(request, header::CONTENT_ENCODING.as_str())?;
    request.extensions_mut().insert(BareMessage { rpc, is_json });
    let reply = call_unary(middleware, request).await?;
    if !is_json {
        return Ok(respond(StatusCode::OK, PROTO, Body::new(Full::new(reply))));
    }
    let json = in_turn(reply, move |reply| {
        let message = DynamicMessage::decode(rpc.output(), reply).map_err(|it| it.to_string());
        let json = message.and_then(|it| serde_json::to_string(&it).map_err(|it| it.to_string()));
        json.map_err(|problem| Status::internal(format!("the reply has no JSON form: {problem}")))
    });
    Ok(respond_json(StatusCode::OK, json.await?))
}

/// Its messages are framed as gRPC's are. Its status is the last of them.
async fn streaming(middleware: &Arc<Middleware>, request: Request) -> Response {
    let opened = async { call(middleware, translated(request, "connect-content-encoding")?).await };
    let frames = stream::unfold(Some(opened.await), |opened| async {
        let end = match opened? {
            Ok(mut messages) => match messages.message().await {
                Ok(Some(message)) => return Some((frame(message), Some(Ok(messages)))),
                end => end.err(),
            },
            Err(status) => Some(status),
        };
        let end = end.map_or_else(|| json!({}), |status| json!({"error": errors::body(&status)}));
        Some((frame(flagged(END_OF_STREAM, end.to_string().as_bytes())), None))
    });
    respond(StatusCode::OK, STREAM, Body::new(StreamBody::new(frames)))
}

fn frame(message: Bytes) -> Result<Frame<Bytes>, Status> {
    Ok(Frame::data(message))
}
