//! Passes the calls that need the ledger on to the replica that leads, as they came, and only once.

use std::future::{pending, ready};

use berth_access::Rpc;
use berth_control::{Caller, Control, Peer};
use berth_model::{Error, Reason};
use berth_peer::Delegation;
use futures::{StreamExt, stream};
use http::HeaderValue;
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use tonic::Status;
use tonic::body::Body;
use tower::ServiceExt;

use super::{Request, Response};
use crate::api::Api;
use crate::api::access::Identity;
use crate::api::status::trailers;

impl Api {
    pub(super) async fn forward(
        &self,
        rpc: &Rpc,
        mut request: Request,
        caller: Caller,
        identity: &Identity,
        peer: &Peer,
    ) -> Result<Response, Error> {
        let Control { store, leader, .. } = &*self.control;
        let delegation =
            Delegation::Forward { caller: caller.to_string(), token: identity.token_id() };
        let sealed = delegation.seal(store, request.uri().path());
        let mut sealed = (sealed.and_then(|sealed| HeaderValue::try_from(sealed).ok()))
            .ok_or_else(|| Error::new(Reason::Internal, "cannot seal the caller's name"))?;
        sealed.set_sensitive(true);
        request.headers_mut().insert(berth_peer::HEADER, sealed);

        let response = tokio::select! {
            response = peer.channel.clone().oneshot(request) => response.ok(),
            () = leader.succeeded(peer) => None,
        };
        let response = response.ok_or_else(|| unanswered(peer))?;
        if response.headers().contains_key(Status::GRPC_STATUS) {
            return Ok(response);
        }
        if !rpc.is_watch() {
            return Ok(response.map(|body| relay(body, pending(), unanswered(peer))));
        }
        let problem =
            format!("the stream from the leader at {} has ended: resume it", peer.address);
        let (leader, peer) = (leader.clone(), peer.clone());
        let is_over = async move {
            leader.stopped().run_until_cancelled(leader.succeeded(&peer)).await;
        };
        Ok(response.map(|body| relay(body, is_over, Error::new(Reason::NoLeader, problem))))
    }
}

fn unanswered(peer: &Peer) -> Error {
    let problem = format!(
        "the leader at {} did not answer, and the call may or may not have taken effect: \
         retry with the same request_id",
        peer.address,
    );
    Error::new(Reason::NoLeader, problem)
}

/// Passes a reply on until `end`. One that is cut short ends with `error`, where a broken stream
/// would not tell the caller to retry.
fn relay(body: Body, end: impl Future<Output = ()> + Send + 'static, error: Error) -> Body {
    let frames = BodyStream::new(body).take_until(end).take_while(|frame| ready(frame.is_ok()));
    // A body ends at its first trailers, so these count only where the leader sent none.
    let trailers = stream::once(async { Ok(Frame::trailers(trailers(error))) });
    Body::new(StreamBody::new(frames.chain(trailers)))
}
