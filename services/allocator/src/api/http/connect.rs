//! The Connect protocol: every unary RPC in JSON or protobuf, and streams in protobuf, by which
//! `buf curl` asks for the schema.

use std::sync::Arc;

use berth_model::Error;
use futures::stream;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::bytes::Bytes;
use serde_json::json;
use tonic::Status;
use tonic::body::Body;

use super::{JSON, as_grpc, call_unary, errors, respond};
use crate::api::middleware::{
    BareMessage, ENCODING, Middleware, Request, Response, flagged, messages,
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
        let problem = "there is no such RPC: a path is as /berth.v1.ClusterService/ListClusters, or /flux/v1/placements/TENANT/NAME";
        return errors::not_a_call(StatusCode::NOT_FOUND, problem);
    }
    if request.method() != Method::POST {
        return errors::only(&Method::POST);
    }
    // A page may send a form or plain text to any origin, so no other type is ever taken for these.
    let unsupported = |problem| errors::not_a_call(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem);
    match (rpc.filter(|rpc| !rpc.is_watch()), kind.as_str()) {
        (Some(rpc), JSON) => unary(middleware, BareMessage::Json(rpc), JSON, request).await,
        (Some(_), PROTO) => unary(middleware, BareMessage::Protobuf, PROTO, request).await,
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
    // It would be ignored, and might have asked for a dry run.
    if request.uri().query().is_some_and(|it| !it.is_empty()) {
        return Err(status(Error::invalid(
            "request",
            "takes no query: put its fields in the body",
        )));
    }
    let encoding = encoding.and_then(|it| it.as_bytes().to_ascii_lowercase().try_into().ok());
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
    form: BareMessage,
    kind: &'static str,
    request: Request,
) -> Response {
    let reply =
        async { call_unary(middleware, form, translated(request, "content-encoding")?).await };
    reply
        .await
        .map_or_else(|status| errors::response(&status), |body| respond(StatusCode::OK, kind, body))
}

/// Its messages are framed as gRPC's are. Its status is the last of them.
async fn streaming(middleware: &Arc<Middleware>, request: Request) -> Response {
    let opened = async {
        let request = translated(request, "connect-content-encoding")?;
        messages(Arc::clone(middleware).serve(request).await)
    };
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
