//! Inflates a request once, so that what authorizes, forwards and serves it sees plain messages.

use berth_model::Error;
use futures::StreamExt;
use http::HeaderValue;
use http_body::Frame;
use http_body_util::StreamBody;
use prost::bytes::{Buf, Bytes};
use tonic::body::Body;
use tonic::codec::{CompressionEncoding, DecodeBuf, Decoder};
use tonic::{Code, Status, Streaming};

use super::{Request, framed, too_large};
use crate::api::status::status;

pub(crate) const ENCODING: &str = "grpc-encoding";

/// Returns whether the request was compressed. No message may grow past `limit`.
pub(super) fn inflate(request: &mut Request, limit: usize) -> Result<bool, Status> {
    match request.headers_mut().remove(ENCODING).as_ref().map(HeaderValue::as_bytes) {
        None | Some(b"identity") => return Ok(false),
        Some(b"gzip") => {}
        Some(_) => {
            let mut refusal = Status::unimplemented("a request may be compressed only with gzip");
            let accepted = tonic::metadata::MetadataValue::from_static("gzip,identity");
            refusal.metadata_mut().insert("grpc-accept-encoding", accepted);
            return Err(refusal);
        }
    }
    request.headers_mut().remove(http::header::CONTENT_LENGTH);
    let (body, gzip) = (std::mem::take(request.body_mut()), Some(CompressionEncoding::Gzip));
    let messages = Streaming::new_request(Reframe, body, gzip, Some(limit));
    let frames = messages.map(move |it| it.map(Frame::data).map_err(|it| blamed(it, limit)));
    *request.body_mut() = Body::new(StreamBody::new(frames));
    Ok(true)
}

/// tonic's codes do not say that the caller is at fault, and one is that of "nothing fits".
fn blamed(failure: Status, limit: usize) -> Status {
    match failure.code() {
        Code::ResourceExhausted | Code::OutOfRange => too_large(limit),
        Code::Internal => {
            status(Error::invalid("request", format!("is not gzip: {}", failure.message())))
        }
        _ => failure,
    }
}

/// Decodes a message into its bytes, with their prefix.
pub(super) struct Reframe;

impl Decoder for Reframe {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(framed(&message.copy_to_bytes(message.remaining()))))
    }
}
