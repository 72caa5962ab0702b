//! A gRPC status as the Connect protocol writes an error.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::header::{self, HeaderValue};
use http::{Method, StatusCode};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use prost_types::Any;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::{Response, respond_json};
use crate::api::middleware::name_of;

static DETAILS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut pool = DescriptorPool::global();
    pool.decode_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET).ok();
    pool
});

fn http_status(code: Code) -> StatusCode {
    match code {
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => {
            StatusCode::BAD_REQUEST
        }
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Cancelled => StatusCode::from_u16(499).unwrap_or(StatusCode::BAD_REQUEST),
        Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        Code::Ok | Code::Unknown | Code::Internal | Code::DataLoss => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
    }
}

/// `value` is for Connect's clients, and `debug` for those that have only JSON.
fn detail(Any { type_url, value }: &Any) -> Value {
    let name = type_url.rsplit('/').next().unwrap_or_default();
    let decoded =
        DETAILS.get_message_by_name(name).map(|it| DynamicMessage::decode(it, &value[..]));
    let debug = decoded.and_then(|it| serde_json::to_value(it.ok()?).ok());
    json!({"type": name, "value": STANDARD_NO_PAD.encode(value), "debug": debug})
}

pub(super) fn body(status: &Status) -> Value {
    let code = match status.code() {
        Code::Cancelled => "canceled".into(),
        code => name_of(code).to_ascii_lowercase(),
    };
    let details = tonic_types::pb::Status::decode(status.details()).unwrap_or_default().details;
    json!({"code": code, "message": status.message(), "details": Vec::from_iter(details.iter().map(detail))})
}

pub(super) fn response(status: &Status) -> Response {
    let mut response = respond_json(http_status(status.code()), body(status).to_string());
    response.headers_mut().extend(match status.code() {
        Code::Unauthenticated => {
            Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
        }
        Code::Unavailable => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
        _ => None,
    });
    response
}

/// For a request that is no call at all.
pub(super) fn not_a_call(code: StatusCode, problem: &str) -> Response {
    respond_json(code, body(&Status::unimplemented(problem)).to_string())
}

pub(super) fn only(method: &Method) -> Response {
    let mut response = not_a_call(StatusCode::METHOD_NOT_ALLOWED, &format!("use {method}"));
    response.headers_mut().extend(method.as_str().parse().ok().map(|it| (header::ALLOW, it)));
    response
}
